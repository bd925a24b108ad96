"""The repository's way to a node, with no Ray between the two."""

import pytest

from bisectbot.executors.ray.shipping import Manifest, NodeRepository, pack
from bisectbot.history.checkouts import check_out
from bisectbot.history.repository import Repository
from support.repositories import git, line


def ship(repository, cache, commits):
    """The node's copy, and the bytes that it took."""
    manifest = Manifest.of(repository)
    received = NodeRepository(manifest, cache)
    wanted, held = received.lacking([*manifest.tags.values(), *commits])
    pieces = list(pack(repository, wanted, held)) if wanted else []
    for number, piece in enumerate(pieces):
        received.receive(piece, number == 0)
    if wanted:
        received.unpack(wanted[-1:])
    received.take_tags()
    return received, sum(map(len, pieces))


def copy_of(path, cache):
    repository = Repository(str(path), cache)
    repository.sync()
    return repository


@pytest.mark.parametrize("depth", [2, 99])
def test_a_node_gets_the_history_and_tags_and_later_only_what_is_new(tmp_path, depth):
    repo = line(tmp_path / "project", 30)
    git(tmp_path, "clone", "--quiet", f"--depth={depth}", repo.path.as_uri(), "clone")
    source = copy_of(tmp_path / "clone", tmp_path / "driver")
    node, first = ship(source, tmp_path / "node", [repo[30]])
    assert (node.key, node.tags()) == (source.key, source.tags())
    assert node.git("rev-list", repo[30]) == source.git("rev-list", repo[30])
    assert ship(source, tmp_path / "node", [repo[29]])[1] == 0

    repo.commit({"n": "new"}, tag="newer")
    git(tmp_path / "clone", "fetch", "--quiet", repo.save().path, "main:other", "tag", "newer")
    git(tmp_path / "clone", "tag", "--delete", "bad")
    node, second = ship(copy_of(tmp_path / "clone", tmp_path / "driver"), tmp_path / "node", [repo[31]])
    check_out(node, tmp_path / "checkout", repo[31])
    assert (tmp_path / "checkout" / "n").read_text() == "new" and 0 < second < first
    assert node.tags()["newer"] == repo[31] and "bad" not in node.tags()
