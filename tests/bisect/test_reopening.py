import json
import os
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest
from pydantic import TypeAdapter

from bisectbot.commands.reopening import reopen
from bisectbot.commands.run import key_of
from bisectbot.errors import Mistake
from bisectbot.model.request import Request
from bisectbot.store.migrations.run_log import _request
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.command import script
from support.inside import context, in_process
from support.repositories import line

SECRET = "a-very-secret-value"


def request_of(command):
    """As the migration reads a released search's command."""
    return TypeAdapter(Request).validate_python(_request(command))


def test_every_released_option_comes_back_from_its_command_line():
    plain = Request(good="v1", bad="a b", command=("sh", "-c", "echo '--set' $x"), params={"a": "b=c d"})
    assert request_of(plain.command_line()) == plain
    examples = {"bool": True, "tuple[str, ...]": ("--one", "t w o"), "float": 0.75, "int": 7, "Path": Path("a b")}
    released = json.loads((Path(__file__).parents[1] / "cli/released/0.2.0.json").read_text())
    flags = released["options"]["bisectbot run"].replace("=", "").split()
    for field in (one for one in fields(Request) if f"--{one.name.replace('_', '-')}" in flags):
        kind = (
            str(get_args(field.type)[0]).removeprefix("<class '").removeprefix("pathlib.").split("'")[0].split(" |")[0]
        )
        if field.name in ("command", "params", "fresh", "builds", "probe"):
            continue
        request = Request(good="v1", bad="v2", probe="p")
        object.__setattr__(request, field.name, examples.get(kind, "(x)"))
        if request.flags() != Request(good="v1", bad="v2", probe="p").flags():
            assert getattr(request_of(request.command_line()), field.name) == getattr(request, field.name)


@pytest.fixture
def searched(tmp_path, monkeypatch):
    """A search that was typed with relative paths and a moving end, and then a change of folder."""
    repo = line(tmp_path / "work" / "repo", 2)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("VLLM_FLAVOUR", "then")
    script(Path("probe.sh"), "# --- probe\n# params: {limit: 2}\n# ---\ntest $(cat n) -lt 2")
    Path("bisectbot.yaml").write_text(f"env: {{HF_TOKEN: {SECRET}, MODE: fast}}\n")
    words = ["--repo", "repo", "--good", "good", "--bad", "main", "--probe", "probe.sh", "--max-runs", 1, "--json"]
    search_id = in_process("run", *words).json["id"]
    repo.commit({"n": "3\n"})
    repo.save()
    monkeypatch.chdir(tmp_path)
    return search_id


def test_a_search_opens_as_it_was_from_another_folder(searched, tmp_path, monkeypatch):
    (tmp_path / "work/probe.sh").unlink()
    (tmp_path / "work/bisectbot.yaml").write_text(f"env: {{HF_TOKEN: {SECRET}, MODE: slow}}\n")
    monkeypatch.setenv("VLLM_FLAVOUR", "now")
    with reopen(searched[:5], context(), jobs=2) as (search, parts, space):
        assert (key_of(parts, space), space.request.bad, space.request.jobs) == (search.key, "main", 2)
        assert parts.context.config.env == {"HF_TOKEN": SECRET, "MODE": "fast"}
    assert (os.environ["VLLM_FLAVOUR"], Path.cwd()) == ("now", tmp_path)
    assert SECRET.encode() not in Store(Home.default()).path.read_bytes()


def test_a_secret_that_is_gone_is_asked_for_only_if_something_will_run(searched, tmp_path, monkeypatch):
    (tmp_path / "work/bisectbot.yaml").unlink()
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with reopen(searched, context(), will_run=False) as (_, _, space):
        assert space.span.size == 2
    with pytest.raises(Mistake, match=r"needs env\.HF_TOKEN"), reopen(searched, context()):
        pass
