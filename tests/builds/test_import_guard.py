"""Only the tested commit's vLLM, with its own native code, ever gives a verdict."""

import pytest

from support.benches import Bench
from support.fake_vllm import history, own_environment

# What `pip install -e` leaves: a finder that supplies any module of the package that the others can't find.
EDITABLE = """
import importlib.machinery, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name.startswith("vllm."):
            return importlib.machinery.PathFinder.find_spec(name, [{folder!r}])
sys.meta_path.append(Finder)
"""


@pytest.fixture
def bench_for(lab, tmp_path):
    """The user's environment has another vLLM installed."""
    python, packages = own_environment(tmp_path / "own")
    (packages / "vllm").mkdir()
    (packages / "vllm" / "__init__.py").write_text("def python(): return 'installed'")
    (packages / "vllm" / "_moe_C.py").touch()
    (packages / "vllm-9.9.dist-info").mkdir()
    (packages / "vllm-9.9.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: vllm\nVersion: 9.9\n")
    repo = history(tmp_path / "vllm", 1, tags={"v0.6.1": 0})

    def bench_for(body, finder=None):
        if finder:
            (packages / f"{finder}.py").write_text(EDITABLE.format(folder=str(packages / "vllm")))
            (packages / "finder.pth").write_text(f"import {finder}\n")
        (probe := tmp_path / "probe.py").write_text(f"PACKAGES = {str(packages)!r}\n{body}")
        return Bench(repo, probe, {"python": python})

    return bench_for


def test_the_commit_wins_over_an_installed_vllm_in_child_processes_too(bench_for):
    child = "import importlib.metadata as m, vllm; print(vllm.python(), m.version('vllm'))"
    body = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], cwd='/', check=True)"
    assert bench_for(body).says(0) == "1 0.6.1"


def test_a_probe_that_reaches_another_vllm_gives_no_verdict_even_if_it_passes(bench_for):
    seen = bench_for("import sys; sys.path.insert(0, PACKAGES)\ntry: import vllm\nexcept ImportError: pass").test(0)
    assert "which isn't this commit's" in seen.untestable


def test_an_editable_vllm_never_supplies_a_library_that_the_commit_lacks(bench_for):
    body = "import importlib.util; print(importlib.util.find_spec('vllm._moe_C'))"
    assert bench_for(body, finder="__editable___vllm_0_9_finder").says(0) == "None"
    assert "vllm._moe_C would be imported from" in bench_for(body, finder="some_other_finder").test(0).untestable


def test_a_library_that_was_left_behind_or_damaged_is_never_used(bench_for, lab):
    body = """
import pathlib, vllm
print(vllm.native(), *sorted(path.name for path in pathlib.Path("vllm").glob("*.so")))
pathlib.Path("vllm/_C.cpython-311-x86_64-linux-gnu.so").write_text("stale")
"""
    bench = bench_for(body)
    assert bench.says(0) == bench.says(0) == bench.says(1) == "1 _C.abi3.so"
    (cached,) = bench.cache.root.glob("builds/*/vllm/_C.abi3.so")
    cached.write_bytes(b"")
    assert (bench.says(1), len(lab.compiles)) == ("1 _C.abi3.so", 2)
