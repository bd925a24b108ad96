"""The vLLM recipe's three layers, on a tiny project in vLLM's shape."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from bisectbot.builds.cache import Kind
from bisectbot.builds.recipe import BuildJob, prepare
from bisectbot.errors import MachineFault, Mistake
from bisectbot.system.processes import Launcher
from support.benches import Bench
from support.command import bisectbot, search
from support.fake_vllm import DAY, START, history, kernel, machine, model, own_environment, requirements, torch_files
from support.package_index import FileServer, wheel

VERSIONS = "import torch, transformers; print(torch.__version__, transformers.__version__)"


@pytest.mark.slow
def test_the_command_finds_a_native_culprit_with_no_configuration(tmp_path, monkeypatch):
    folder = tmp_path / "with spaces"
    monkeypatch.setenv("BISECTBOT_HOME", str(folder / "home"))
    with machine(folder, monkeypatch, gpus=()) as lab:
        repo = history(folder / "vllm", 5, lambda n: {1: model(2), 3: kernel(2)}.get(n, {}))
        probe = lab.probe("assert vllm.architectures() == 'cpu' and 'cpu' in vllm.__version__\n1 / (vllm.native() - 2)")
        done = bisectbot(*search(repo, "--probe", probe))
    assert (done.status, done.json["culprit"], done.json["builds"]) == (0, repo[3], 2)
    assert len(lab.compiles) == 2


@pytest.mark.slow
def test_each_layer_is_made_only_when_its_own_inputs_change(lab, tmp_path):
    changes = {
        1: model(2),
        2: kernel(2),
        3: requirements("transformers == 4.43.0"),
        4: kernel(1) | requirements("# as before", "transformers >= 4.43"),
        5: requirements(torch="2.5.1"),
    }
    repo = history(tmp_path / "vllm", 5, lambda n: changes.get(n, {}))
    bench = Bench(repo, lab.probe(f"print(vllm.native(), vllm.python(), vllm.architectures(), end=' '); {VERSIONS}"))

    def step(number):
        return bench.says(number), set(bench.last.made) - {"tool"}

    assert step(0) == ("1 1 9.0 2.4.0 4.45.0", {"environment", "build"})
    asked = len(lab.index.asked)
    assert step(1) == ("1 2 9.0 2.4.0 4.45.0", set())
    assert (len(lab.compiles), len(lab.index.asked)) == (1, asked)
    assert step(2) == ("2 2 9.0 2.4.0 4.45.0", {"build"})
    assert step(3) == ("2 2 9.0 2.4.0 4.43.0", {"environment"})
    assert step(4) == ("1 2 9.0 2.4.0 4.45.0", set())
    assert step(5) == ("1 2 9.0 2.5.1 4.45.0", {"environment", "build"})


@pytest.mark.slow
def test_one_run_takes_its_environment_its_build_and_its_source_from_three_commits(lab, tmp_path):
    changes = {1: requirements("transformers == 4.43.0"), 2: kernel(2) | requirements(), 3: kernel(3) | model(3)}
    repo = history(tmp_path / "vllm", 3, lambda n: changes.get(n, {}))
    bench = Bench(repo, lab.probe(""))
    for made in ({"environment", "build"}, set()):
        with ExitStack() as held:
            site = BuildJob(
                bench.repository, bench.cache, Launcher(), tmp_path / "log", print, held, repo[3], repo[1], repo[2]
            )
            python = prepare(bench.recipe, site).python
            done = site.run([python, "-c", f"import vllm; print(vllm.native(), vllm.python(), end=' '); {VERSIONS}"])
            assert (done.output.splitlines()[-1], set(site.made)) == ("2 3 2.4.0 4.43.0", made)


@pytest.mark.slow
def test_a_pin_is_exempt_from_the_date_and_nothing_else_is(lab, tmp_path):
    for version, uploaded in (("1.0", START - DAY), ("2.0", START + 20 * DAY)):
        lab.index.add(*wheel("tokenizers", version, {"tokenizers.py": f"version = {version}"}), uploaded)
    repo = history(tmp_path / "vllm", 1, lambda _: requirements("transformers < 4.46", "tokenizers"))
    probe = lab.probe(f"import tokenizers; print(tokenizers.version, end=' '); {VERSIONS}")
    assert Bench(repo, probe, {"packages": ["transformers==4.46.2"]}).says(0) == "1.0 2.4.0 4.46.2"
    with pytest.raises(Mistake, match=r"transformers==9\.9 can't be installed"):
        Bench(repo, probe, {"packages": ["transformers==9.9"]}).test(0)


@pytest.mark.slow
def test_a_lost_torch_is_untestable_until_a_pin_replaces_it(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda _: requirements(torch="2.4.1"))
    seen = Bench(repo, lab.probe(VERSIONS)).test(0)
    assert "don't resolve" in seen.untestable and "torch==2.4.1" in seen.untestable and seen.surely_broken
    assert Bench(repo, lab.probe(VERSIONS), {"packages": ["torch==2.5.1"]}).says(0) == "2.5.1 4.45.0"


@pytest.mark.slow
def test_a_second_index_with_no_upload_times_supplies_its_package_or_is_made_up_for(lab, tmp_path):
    lab.index.add(*wheel("flashinfer_cubin", "0.6.13"))
    body = "import importlib.metadata as m, os\n"
    probe = lab.probe(body + "print(m.version('flashinfer-cubin'), 'FLASHINFER_DISABLE_VERSION_CHECK' in os.environ)")
    with FileServer() as second:
        name, data = wheel("flashinfer_cubin", "0.6.14")
        page = 200, {"Content-Type": "text/html"}, f'<a href="/{name}">{name}</a>'
        second.pages |= {"/flashinfer-cubin/": page, f"/{name}": data}
        lines = [f"--extra-index-url {second.url}", "flashinfer-cubin==0.6.14"]
        repo = history(tmp_path / "vllm", 1, lambda n: requirements(*lines, *["transformers"] * n))
        assert Bench(repo, probe).says(0) == "0.6.14 False"
        assert Bench(repo, probe, {"named_indexes": False}).says(1) == "0.6.13 True"


@pytest.mark.slow
def test_requirements_in_the_configuration_add_to_the_recipes_own(lab, tmp_path):
    lab.index.add(*wheel("helper", "1", {"helper.py": ""}))
    repo = history(tmp_path / "vllm", 1, lambda _: {"test.txt": "helper\ntorch==2.5.1\n"})
    assert (
        Bench(repo, lab.probe(f"import helper; {VERSIONS}"), {"requirements": ["test.txt"]}).says(0) == "2.4.0 4.45.0"
    )


@pytest.mark.slow
def test_a_pin_may_land_days_before_its_release(lab, tmp_path):
    lab.index.add(*wheel("torch", "2.6.0", torch_files("2.6.0")), START + 5 * DAY)
    repo = history(tmp_path / "vllm", 1, lambda _: requirements(torch="2.6.0"))
    assert Bench(repo, lab.probe(VERSIONS)).says(0) == "2.6.0 4.45.0"


@pytest.mark.slow
def test_a_build_is_never_used_with_another_torch_than_its_own(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda n: requirements(torch=("2.4.0", "2.5.1")[n]))
    bench = Bench(repo, lab.probe(VERSIONS), {"packages": ["torch>=2"]})
    assert (bench.says(0), bench.says(1), len(lab.compiles)) == ("2.4.0 4.45.0", "2.5.1 4.45.0", 2)


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((503, {}, ""), "The network failed"),
        ((401, {}, ""), "refused"),
        ((200, {"Content-Type": "text/html"}, '<a href="/files/torch-2.4.0-py3-none-any.whl">x</a>'), "upload times"),
    ],
)
def test_a_failing_index_is_not_the_commits_fault(lab, tmp_path, monkeypatch, page, message):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    lab.index.pages["/torch/"] = page
    bench = Bench(history(tmp_path / "vllm", 1), lab.probe(""))
    with pytest.raises(MachineFault, match=message):
        bench.test(0)
    assert not bench.cache.keys(Kind.ENVIRONMENT)


def test_the_users_own_environment_is_used_and_left_alone(lab, tmp_path):
    python, packages = own_environment(tmp_path / "own")
    before = sorted(path.name for path in packages.iterdir())
    body = "import subprocess, sys; print(sys.prefix, vllm.native(), flush=True); subprocess.run(['vllm'], check=True)"
    repo = history(tmp_path / "vllm", 2, tags={"v0.6.1": 0})
    bench = Bench(repo, lab.probe(body), {"python": python}, builds="source")
    assert bench.says(0) == f"{tmp_path / 'own'} 1\n0.6.1"
    assert bench.says(2).endswith(f"0.6.2.dev2+g{bench.repo[2][:9]}")
    assert lab.index.asked == [] and sorted(path.name for path in packages.iterdir()) == before

    shutil.rmtree(packages / "torch-2.4.0.dist-info")
    with pytest.raises(Mistake, match="has no torch"):
        Bench(bench.repo, lab.probe(""), {"python": python})


@pytest.mark.slow
def test_build_settings_are_in_the_key_but_those_for_speed_are_not(lab, tmp_path):
    repo, (python, _) = history(tmp_path / "vllm", 1), own_environment(tmp_path / "own")

    def built_for(**variables):
        config = {"python": python, "build_env": variables}
        return Bench(repo, lab.probe("print(vllm.architectures())"), config).says(0), len(lab.compiles)

    assert built_for() == ("9.0", 1)
    assert built_for(MAX_JOBS="1") == ("9.0", 1)
    assert built_for(TORCH_CUDA_ARCH_LIST="8.6") == ("8.6", 2)
    with pytest.raises(Mistake, match="VLLM_USE_PRECOMPILED"):
        built_for(VLLM_USE_PRECOMPILED="1")


def test_a_build_that_fails_or_does_not_load_is_untestable_and_is_not_cached(lab, tmp_path):
    missing_symbol = {"csrc/kernel.c": "int gone(void); int f(void) { return gone(); }"}
    repo = history(tmp_path / "vllm", 2, lambda n: {1: kernel("1 +"), 2: missing_symbol}.get(n, {}))
    bench = Bench(repo, lab.probe(""), {"python": own_environment(tmp_path / "own")[0]})
    broken, unloadable = bench.test(1), bench.test(2)
    assert broken.untestable.startswith("the build failed: csrc/kernel.c:") and broken.surely_broken
    assert "doesn't load" in unloadable.untestable and "undefined symbol: gone" in unloadable.untestable
    assert not bench.cache.keys(Kind.BUILD)


@pytest.mark.slow
def test_two_searches_at_once_make_each_entry_once(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda n: model(n))
    benches = [Bench(repo, lab.probe("print(vllm.native(), vllm.python())")) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(Bench.says, benches, (0, 1))) == ["1 0", "1 1"]
    assert sorted(kind for bench in benches for kind in bench.last.made) == ["build", "environment"]


def test_run_time_caches_belong_to_one_commit_unless_they_are_keyed_by_content(lab, tmp_path):
    body = """
import os, pathlib
for name in ("VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
    compiled = pathlib.Path(os.environ[name], "compiled")
    print("hit" if compiled.exists() else "miss", end=" ")
    compiled.mkdir(parents=True, exist_ok=True)
"""
    bench = Bench(history(tmp_path / "vllm", 1), lab.probe(body), {"python": own_environment(tmp_path / "own")[0]})
    assert [bench.says(number) for number in (0, 1, 0)] == ["miss miss miss", "miss hit miss", "hit hit hit"]
    assert bench.says(1, cold="anew") == "miss miss miss"


def test_the_limit_evicts_old_builds_but_never_the_one_in_use(lab, tmp_path):
    repo = history(tmp_path / "vllm", 1, lambda n: kernel(n))
    config = {"python": own_environment(tmp_path / "own")[0], "cache_limit_gb": 1e-9}
    bench = Bench(repo, lab.probe("print(vllm.native())"), config)
    assert [bench.says(number) for number in (0, 1, 1)] == ["0", "1", "1"]
    assert bench.cache.keys(Kind.BUILD) == {bench.recipe.keys({repo[1]: ()})[repo[1]].incremental}
    assert len(lab.compiles) == 2
