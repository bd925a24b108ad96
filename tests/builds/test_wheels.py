"""Native code from wheels: which may be used, and what happens when there is none."""

import platform

import pytest

from bisectbot.builds.cache import Kind
from bisectbot.errors import MachineFault, Mistake
from support.benches import Bench, search_in_process
from support.fake_vllm import history, kernel, model, own_environment, vllm_wheel
from support.package_index import FileServer

SHOW = "print(vllm.native(), vllm.python(), vllm.architectures())"
WHEELS = "8.0 8.6 8.9 9.0"  # a source build is for 9.0 alone
DEV_WHEEL = "vllm-1.0.0.dev-cp38-abi3-manylinux1_x86_64.whl"


@pytest.fixture
def own(lab, tmp_path):
    return {"python": own_environment(tmp_path / "own")[0]}


@pytest.fixture
def repo(tmp_path):
    """Commits 0 to 2 share their native code, and 1 is a release."""
    changes = {1: model(2), 2: model(3), 3: kernel(2)}
    return history(tmp_path / "vllm", 3, lambda n: changes.get(n, {}), tags={"v0.6.1": 1})


@pytest.mark.slow
def test_a_releases_wheel_serves_exactly_the_commits_with_its_native_inputs(lab, repo):
    lab.index.add(*vllm_wheel(repo, 1, "0.6.1"))
    lab.index.add(*vllm_wheel(repo, 3, "0.6.2.dev9"))
    bench = Bench(repo, lab.probe(SHOW))
    assert [bench.says(number) for number in (0, 2)] == [f"1 1 {WHEELS}", f"1 3 {WHEELS}"]
    assert (bench.last.built_from, bench.last.machine["wheel"], lab.compiles) == ("wheel", "vllm 0.6.1", [])
    assert (bench.says(3), bench.last.built_from) == ("2 3 9.0", "source")
    assert bench.says(2, builds="source") == "1 3 9.0"
    assert "no wheel" in bench.test(3, builds="wheels").untestable
    assert not any("dev9" in path for path in lab.index.asked)


@pytest.mark.parametrize("changes", [None, model("another commit's"), kernel("({ int gone(void); gone(); })")])
def test_a_wheel_that_is_missing_or_foreign_or_does_not_load_gives_way_to_source(lab, repo, own, changes):
    if changes:
        lab.index.add(*vllm_wheel(repo, 1, "0.6.1", changes))
    bench = Bench(repo, lab.probe(SHOW), own)
    assert bench.recipe.keys({repo[0]: ()})[repo[0]].wheel
    assert (bench.says(0), bench.cache.keys(Kind.WHEEL)) == ("1 1 9.0", set())
    assert not bench.recipe.keys({repo[0]: ()})[repo[0]].wheel  # so the search prices it as a build


def test_a_wrong_hash_is_the_machines_fault(lab, repo, own):
    lab.index.add(*vllm_wheel(repo, 1, "0.6.1"), sha256="0" * 64)
    bench = Bench(repo, lab.probe(SHOW), own)
    with pytest.raises(MachineFault, match="published hash"):
        bench.test(1)
    assert not bench.cache.keys(Kind.WHEEL)


@pytest.mark.parametrize(
    "config", [{"build_env": {"CFLAGS": "-O1"}}, {"packages": ["torch==2.5.1"]}, {"target": "cpu"}]
)
def test_settings_that_a_wheel_would_ignore_rule_it_out(lab, repo, config):
    with pytest.raises(Mistake, match="no wheel fits"):
        Bench(repo, lab.probe(""), config, builds="wheels").check([repo[1]])


def test_wheels_can_come_from_a_folder(lab, repo, own, tmp_path):
    name, data = vllm_wheel(repo, 1, "0.6.1")
    (folder := tmp_path / "my wheels").mkdir()
    (folder / name).write_bytes(data)
    assert Bench(repo, lab.probe(SHOW), own | {"wheels": {"index": str(folder)}}).says(2) == f"1 3 {WHEELS}"
    assert lab.index.asked == []


@pytest.mark.slow
def test_a_commits_wheel_serves_its_twins_and_lasts_when_the_site_is_down(lab, repo, own):
    if platform.machine() != "x86_64":
        pytest.skip("the wheels here are for x86_64")
    with FileServer(missing=403) as site:
        site.pages[f"/{repo[2]}/{DEV_WHEEL}"] = vllm_wheel(repo, 2, "1.0.0.dev")[1]
        config = own | {"wheels": {"commits": site.url}}
        bench = Bench(repo, lab.probe(SHOW), config)
        bench.recipe.keys({repo[number]: () for number in range(4)})
        assert (bench.says(0), bench.last.machine["wheel"]) == (f"1 1 {WHEELS}", f"{site.url}/{repo[2]}/{DEV_WHEEL}")

    with pytest.raises(MachineFault, match="Can't get wheels"):
        bench.test(3, builds="wheels")
    assert (bench.says(3), bench.says(1)) == ("2 3 9.0", f"1 2 {WHEELS}")
    assert sum("Going on without per-commit wheels" in notice for notice in bench.notices) == 1
    assert Bench(repo, lab.probe(""), config).recipe.keys({repo[3]: ()})[repo[3]].wheel  # it is asked again


@pytest.mark.slow
def test_a_bug_of_source_builds_alone_is_blamed_on_the_build_and_not_a_commit(lab, own, tmp_path):
    repo = history(tmp_path / "vllm", 3, lambda n: kernel(2) if n == 2 else {}, tags={"v0.6.1": 0})
    lab.index.add(*vllm_wheel(repo, 0, "0.6.1"))
    probe = lab.probe("assert '8.9' in vllm.architectures()")
    result = search_in_process(repo, probe, own, confidence=0.9)
    assert (result.outcome, result.culprit) == ("environment", None)
    assert [(cause.name, cause.good, cause.bad) for cause in result.causes] == [("built_from", "wheel", "source")]


@pytest.mark.slow
def test_a_culprit_from_a_wheel_is_confirmed_from_source_as_its_parent_was(lab, own, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda n: kernel(n), tags={"v0.6.1": 1})
    lab.index.add(*vllm_wheel(repo, 1, "0.6.1"))
    result = search_in_process(repo, lab.probe("assert vllm.native() == 0"), own, confidence=0.9)
    assert (result.culprit, len(lab.compiles)) == (repo[1], 2)
    assert ("same kind of build", "confirmed") in [(check.name, check.state) for check in result.checks]

    passing = search_in_process(repo, lab.probe("", name="passes"), own, confidence=0.5, min_rate=1)
    assert passing.outcome == "not_reproduced"
    assert any("--builds source" in line and "bisectbot env" in line for line in passing.advice)
