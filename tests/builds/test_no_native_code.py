"""`--builds none`: a commit gets its environment and its Python, and nothing is compiled or unpacked."""

import pytest

from bisectbot.builds.cache import Kind
from support.benches import Bench, search_in_process
from support.command import script
from support.fake_vllm import history, kernel, model, own_environment, requirements, vllm_wheel
from support.repositories import Repo

SHOW = """\
import importlib.metadata
print(vllm.python(), hasattr(vllm, "_C"), importlib.metadata.version("vllm"))
"""
NO_COMPILER = {"build_env": {"CC": "no-such-cc", "CXX": "no-such-c++"}}


def test_vllm_runs_for_the_cpu_with_no_wheel_and_no_compiler(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, model, tags={"v0.6.1": 1})
    lab.index.add(*vllm_wheel(repo, 1, "0.6.1"))
    config = {"python": own_environment(tmp_path / "own")[0], **NO_COMPILER}
    bench = Bench(repo, lab.probe(SHOW), config, builds="none")
    bench.check([repo[0], repo[1]])
    assert bench.says(1).splitlines()[-1] == "1 False 0.6.1+cpu"
    assert (bench.last.built_from, lab.compiles, lab.index.asked) == (None, [], [])


def test_only_a_change_of_requirements_costs_anything(lab, tmp_path):
    changes = {1: kernel(2), 2: requirements("transformers >= 4.44")}
    repo = history(tmp_path / "vllm", 2, lambda n: changes.get(n, {}))
    bench = Bench(repo, lab.probe(""), builds="none")
    keys = [bench.keys_of(bench.plain(repo[number])) for number in range(3)]
    assert keys[0] == keys[1] != keys[2]
    assert bench.unmade(bench.plain(repo[2])) == {Kind.ENVIRONMENT}


@pytest.fixture
def project(tmp_path):
    repo = Repo(tmp_path / "project")
    for number, text in enumerate(["ok", "ok", "BUG"]):
        repo.commit({"text": text, "notes": str(number)}, tag={0: "good", 2: "bad"}.get(number))
    repo.save()
    return repo


def test_another_projects_build_command_is_left_out_even_by_cold(project, tmp_path):
    probe = script(tmp_path / "probe", "! grep -q BUG text")
    config = {"build": {"command": "exit 1", "inputs": ["text"]}}
    result = search_in_process(project, probe, config, builds="none", cold=True, confidence=0.9)
    assert (result.culprit, result.builds) == (project[2], 0)


def test_a_bug_that_does_not_show_gets_a_reminder(project, tmp_path):
    probe = script(tmp_path / "probe", "true")
    result = search_in_process(project, probe, builds="none", confidence=0.5, min_rate=1)
    assert result.outcome == "not_reproduced"
    assert any("without `--builds none`" in line for line in result.advice)
