"""Links that a build or a probe leaves never lead us to the user's files."""

import os

import pytest

from bisectbot.builds import outputs
from bisectbot.builds.cache import Cache, Kind
from bisectbot.probe.code_run import read_trace
from bisectbot.system import untrusted


@pytest.fixture
def root(tmp_path):
    (tmp_path / "users").mkdir()
    (tmp_path / "users/file").write_text("the user's")
    root = tmp_path / "root"
    root.mkdir()
    (root / "folder").symlink_to("../users")
    (root / "file").symlink_to(tmp_path / "users/file")
    (root / "dangling").symlink_to(tmp_path / "users/new")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    yield root
    assert {path.name: path.read_text() for path in tmp_path.glob("users/*")} == {"file": "the user's"}


NAMES = ["file", "folder", "folder/file", "folder/a/b", "dangling", "dangling/a", "loop/a", "pipe"]


@pytest.mark.parametrize("name", NAMES)
def test_nothing_outside_is_read_written_or_removed(root, name):
    assert untrusted.read_text(root, root / name) == ""
    untrusted.to_write(root, root / name).write_text("ours")
    assert untrusted.read_text(root, root / name) == "ours"


def test_a_link_that_stays_inside_is_followed(root):
    (root / "real").mkdir()
    (root / "alias").symlink_to("real")
    untrusted.to_write(root, root / "alias/a").write_text("ours")
    assert (root / "real/a").read_text() == "ours"


def test_a_builds_outputs_are_neither_taken_nor_restored_through_a_link(root, tmp_path):
    assert outputs.files_under(root, ["folder/*", "**/file"]) == {"file"}
    untrusted.to_write(tmp_path, tmp_path / "built/folder/file").write_text("built")

    def make(folder):
        return outputs.save(tmp_path / "built", ["folder/file"], folder)

    with Cache(tmp_path / "cache").use(Kind.BUILD, "a", make) as entry:
        outputs.restore(entry, root)
    assert (root / "folder/file").read_text() == "built"


def test_a_trace_is_not_read_through_a_link(root, tmp_path):
    (tmp_path / "elsewhere").write_text(f"function\t{root}/a.py\n")
    (root / "tracer").mkdir()
    (root / "tracer/record").symlink_to(tmp_path / "elsewhere")
    assert read_trace(root / "tracer", root) == {}
