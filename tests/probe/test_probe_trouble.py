"""A failure that is the probe's own, or its set-up's."""

import shutil
import sys

import pytest

from bisectbot.logparse.output import errors_in
from bisectbot.probe.probe_trouble import missing_module
from support.command import bisectbot, script, search
from support.repositories import line

TYPOS = {
    "bash": "#!/bin/bash\nfor x in; done\n",
    "an open quote": "#!/bin/bash\necho 'a\n",
    "reached only at the bad end": "#!/bin/sh\n[ $(cat n) = 0 ] && exit 0\nif then\n",
    "python": f"#!{sys.executable}\nif True:\npass\n",
    "perl": f"#!{shutil.which('perl')}\nif (1) {{ ) }}\n",
    "inline python": f"#!/bin/sh\n{sys.executable} -c 'def ('\n",
    "inline shell": "#!/bin/sh\nbash -c 'case'\n",
}


@pytest.mark.parametrize("name", TYPOS)
def test_a_syntax_error_in_the_probe_is_a_mistake(name, tmp_path):
    done = bisectbot(*search(line(tmp_path / "repo", 1), "--probe", script(tmp_path / "probe", TYPOS[name])))
    assert done.status == 2, done.out
    assert "syntax" in done.json["error"].lower()


def test_a_syntax_error_in_a_commit_is_its_bug(tmp_path):
    repo = line(tmp_path / "repo", 1, lambda number: {"lib/probe.sh": ["true", "if then"][number]})
    done = bisectbot(*search(repo, "--probe", script(tmp_path / "probe.sh", "bash lib/probe.sh")))
    assert done.json["culprit"] == repo[1]


def test_no_bytecode_is_kept_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    repo = line(tmp_path / "repo", 2, lambda number: {"m.py": f"assert {number} < 2\n"})
    # Python tells two versions of a file apart by their size and their second.
    probe = script(tmp_path / "probe.sh", f"touch -d 2020-01-01 m.py; {sys.executable} -S -c 'import m'")
    assert bisectbot(*search(repo, "--probe", probe)).json["culprit"] == repo[2]


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ("ModuleNotFoundError: No module named 'six'", "six"),
        ("ModuleNotFoundError: No module named 'vllm._C'", None),
        ("importlib.metadata.PackageNotFoundError: No package metadata was found for flash-attn", "flash-attn"),
        ("ImportError: This needs bitsandbytes: `pip install bitsandbytes>=0.45`", "bitsandbytes"),
        ("ImportError: cannot import name 'x' from 'six'", None),
    ],
)
def test_a_missing_module_is_named(error, name):
    assert missing_module(errors_in(error)[0]) == name
