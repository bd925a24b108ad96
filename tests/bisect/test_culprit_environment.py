"""A culprit that changes vLLM's requirements, with real environments and builds of a tiny vLLM."""

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from support import fake_vllm
from support.inside import context
from support.package_index import wheel
from support.repositories import Repo

LATER = fake_vllm.START + 40 * fake_vllm.DAY  # by when a newer transformers is out


@pytest.fixture
def search(tmp_path, monkeypatch):
    with fake_vllm.machine(tmp_path, monkeypatch) as lab:
        for version in ("1", "2"):
            lab.index.add(*wheel("extra", version))

        def search(change, check, fix=False):
            repo = Repo(tmp_path / "vllm")
            repo.commit(fake_vllm.first_files() | fake_vllm.requirements("transformers", "extra==1"))
            repo.commit(change, time=LATER)
            repo.save()
            good, bad = (repo[1], repo[0]) if fix else (repo[0], repo[1])
            probe = str(lab.probe(f"import torch, transformers\nassert {check}"))
            result = bisect(Request(good=good, bad=bad, probe=probe, repo=str(repo.path), confidence=0.8), context())
            assert (result.outcome, result.culprit) == ("culprit", repo[1])
            return result, [tuple(cause.model_dump().values()) for cause in result.causes], len(lab.compiles)

        yield search


@pytest.mark.slow
def test_a_package_that_the_culprit_does_not_even_name(search):
    change = fake_vllm.requirements("transformers", "extra==2")
    result, causes, builds = search(change, "transformers.__version__ < '4.46'")
    assert causes == [("packages", "transformers", "4.45.0", "4.46.2")]
    assert "moving transformers 4.45.0 to 4.46.2" in result.summary
    assert builds == 1


@pytest.mark.slow
def test_a_fix_that_came_with_torch(search):
    change = fake_vllm.requirements("transformers<4.46", "extra==1", torch="2.5.1")
    _, causes, builds = search(change, "torch.__version__ == '2.5.1'", fix=True)
    assert causes == [("packages", "torch", "2.5.1", "2.4.0")]
    assert builds == 2


@pytest.mark.slow
def test_packages_that_move_beside_the_real_fault_are_cleared(search):
    change = fake_vllm.requirements("transformers", "extra==2") | fake_vllm.model(2)
    result, causes, _ = search(change, "vllm.python() == 1")
    assert causes == []
    assert (result.checks[-1].name, result.checks[-1].state) == ("its environment", "confirmed")
