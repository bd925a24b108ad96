"""What a build needs of the machine: found before it starts, and the right CUDA chosen or fetched."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.version import Version

from bisectbot.builds.cache import Kind
from bisectbot.builds.vllm import source, toolkits
from bisectbot.builds.vllm.layout import oldest_gcc
from bisectbot.errors import MachineFault
from bisectbot.system import limits
from bisectbot.system.gpus import Gpu
from support import fake_gpus
from support.benches import Bench, search_in_process
from support.command import script
from support.fake_vllm import START, history, kernel, own_environment, requirements, torch_files
from support.package_index import wheel

NEEDS_GCC = 'message(FATAL_ERROR\n  "GCC >= {} is required to build vLLM with CUDA (found ${{VERSION}}). ")\n'


@pytest.fixture(autouse=True)
def _no_toolkits_but_ours(monkeypatch):
    monkeypatch.setattr(toolkits, "_USUAL_FOLDERS", ())
    folders = os.environ["PATH"].split(os.pathsep)
    monkeypatch.setenv("PATH", os.pathsep.join(f for f in folders if f == "/usr/bin" or not Path(f, "nvcc").exists()))


def only_on_path(monkeypatch, folder, *programs):
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder))


def conda(lab, version, gcc):
    """A micromamba that installs as conda does, with the headers under targets/. Returns the log of its calls."""
    payload = fake_gpus.toolkit(lab.folder / "payload", version)
    (payload / "targets" / "linux").mkdir(parents=True)
    (payload / "include").rename(payload / "targets" / "linux" / "include")
    script(payload / "bin" / "x86_64-conda-linux-gnu-g++", f"echo {gcc}")
    script(payload / "lib" / "libstdc++.so.6", "")
    calls = lab.folder / "calls"
    script(lab.folder / "bin" / "micromamba", f'echo "$@" >> "{calls}"; cp -r "{payload}/." "$4"')
    return calls


def test_missing_programs_are_named_with_their_command_before_any_work(lab, tmp_path, monkeypatch):
    repo = history(tmp_path / "vllm", 1)
    only_on_path(monkeypatch, lab.folder / "bin", "git", "cat")
    with pytest.raises(MachineFault, match=r"needs g\+\+, ccache.* install g\+\+ ccache"):
        search_in_process(repo, lab.probe(""))
    assert lab.index.asked == []


@pytest.mark.parametrize(
    ("cmake", "message"),
    [
        ("list(APPEND LIBS dnnl numa)", r"numa\.h, dnnl\.h.*install (libnuma-dev libdnnl-dev|numactl-devel)"),
        ("FetchContent_Declare(oneDNN)\nlist(APPEND LIBS dnnl)", r"needs numa\.h, which"),
        ('message(FATAL_ERROR "this needs gcc/g++ >= 99.1")', r"needs gcc 99\.1 or later"),
    ],
)
def test_what_a_cpu_build_lacks_is_found_before_it(lab, tmp_path, monkeypatch, cmake, message):
    monkeypatch.delenv("CPLUS_INCLUDE_PATH")
    repo = history(tmp_path / "vllm", 1, lambda _: {"cmake/cpu_extension.cmake": cmake})
    bench = Bench(repo, lab.probe(""), {"target": "cpu", "build_env": {"CPPFLAGS": "-nostdinc"}})
    with pytest.raises(MachineFault, match=message):
        bench.check([repo[0]])


def test_too_little_disk_and_nothing_to_build_for_are_found_before_any_work(lab, tmp_path, monkeypatch):
    repo = history(tmp_path / "vllm", 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4e9))
    with pytest.raises(MachineFault, match=r"4 GB free .* 8 GB needed\. Run `bisectbot cache prune"):
        Bench(repo, lab.probe("")).check([repo[0]])
    lab.gpus.set()
    with pytest.raises(MachineFault, match="no GPU to build for"):
        Bench(repo, lab.probe(""), {"target": "cuda"}).check([repo[0]])


def test_a_broken_driver_does_not_turn_into_a_cpu_search(lab, tmp_path):
    script(
        lab.folder / "bin" / "nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
    )
    repo = history(tmp_path / "vllm", 1)
    with pytest.raises(MachineFault, match="nvidia-smi fails: Failed to initialize NVML"):
        Bench(repo, lab.probe(""))
    assert Bench(repo, lab.probe(""), {"target": "cpu"}).recipe.name == "vLLM for CPU"


def test_too_new_a_gpu_is_the_machines_fault_with_nothing_compiled(lab, tmp_path):
    lab.gpus.set("10.0")
    config = {"python": own_environment(tmp_path / "own")[0]}
    with pytest.raises(MachineFault, match=r"B200 \(compute capability 10\.0\) is too new for this commit's torch"):
        search_in_process(history(tmp_path / "vllm", 1), lab.probe(""), config)
    assert lab.compiles == []


@pytest.mark.parametrize(
    ("capability", "driver", "cuda", "architectures", "message"),
    [
        ("8.9", "550", "12.1", "sm_80 sm_86 sm_90", None),
        ("12.0", "580", "12.8", "sm_90a sm_100 sm_120", None),
        ("12.0", "580", "12.8", "sm_90 compute_90", None),
        ("12.0", "580", "12.4", "sm_80 sm_90", "too new"),
        ("7.0", "580", "13.0", "sm_75 sm_80", "too old"),
        ("9.0", "550.54", "13.0", "sm_90", "driver 580 or later"),
        ("9.0", "580", None, "", "without CUDA"),
    ],
)
def test_whether_a_torch_runs_on_a_gpu(capability, driver, cuda, architectures, message):
    gpus = [Gpu("0", "GPU-0", "card", Version(capability), 80, driver)]
    torch = {"version": "2", "cuda": cuda, "architectures": architectures}
    if message is None:
        assert toolkits.check_gpus(gpus, torch) is None
    else:
        with pytest.raises(MachineFault, match=message):
            toolkits.check_gpus(gpus, torch)


@pytest.mark.parametrize(
    ("torch", "architectures", "chosen"),
    [("13.0", "9.0", "13.0"), ("12.1", "9.0", "12.4"), ("12.8", "9.0", "12.4"), ("12.8", "8.0 10.0a+PTX", "12.9")],
)
def test_the_first_installed_toolkit_that_fits_is_chosen(tmp_path, torch, architectures, chosen):
    limits = {"13.0": 99, "12.2": 8, "12.4": 99, "12.9": 99}  # of gcc
    folders = [fake_gpus.toolkit(tmp_path / version, version, gcc) / "bin" for version, gcc in limits.items()]
    script(folders[0] / "g++", "echo 12.2.0")
    variables = {"PATH": os.pathsep.join(map(str, folders)), "TORCH_CUDA_ARCH_LIST": architectures}
    toolkit, _ = toolkits.choose(None, Version(torch), Version("9"), variables, may_fetch=False)
    assert toolkit.root == tmp_path / chosen


def test_the_host_compiler_suits_both_nvcc_and_the_commit(tmp_path):
    folder = fake_gpus.toolkit(tmp_path / "cuda", "12.4", newest_gcc=13) / "bin"
    for name, version in (("g++", "14.2.0"), ("g++-12", "12.3.0"), ("g++-11", "11.4.0")):
        script(folder / name, f"echo {version}")
    variables = {"PATH": str(folder), "TORCH_CUDA_ARCH_LIST": "9.0"}
    assert toolkits.choose(None, Version("12.1"), Version("11.3"), variables, False)[1] == folder / "g++-12"
    with pytest.raises(MachineFault, match=r"gcc from 13 on .* 12\.4 \(gcc up to 13\)"):
        toolkits.choose(None, Version("12.1"), Version("13"), variables, False)
    with pytest.raises(MachineFault, match=r"capability 11\.0 needs CUDA 13\.0"):
        toolkits.choose(None, Version("12.8"), Version("9"), variables | {"TORCH_CUDA_ARCH_LIST": "11.0"}, True)


def test_only_a_fatal_limit_on_gcc_for_this_target_counts():
    text = NEEDS_GCC.format(13) + 'message(WARNING "needs gcc/g++ >= 14")\nmessage(FATAL_ERROR "GCC >= 11.3 is needed")'
    assert [str(oldest_gcc(text, target)) for target in ("cuda", "cpu")] == ["13", "11.3"]


@pytest.mark.slow
def test_with_only_cuda_13_a_cuda_12_is_fetched_once(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "cuda-13", "13.0")))
    script(lab.folder / "bin" / "micromamba", "echo 'nothing provides cuda-version'; exit 1")
    bench = Bench(history(tmp_path / "vllm", 1, kernel), lab.probe("print(vllm.native())"))
    with pytest.raises(MachineFault, match=r"Installed: 13\.0 .* Fetching CUDA 12\.4 from conda-forge failed"):
        bench.test(0)
    assert not bench.cache.keys(Kind.TOOLKIT)

    calls = conda(lab, "12.4", gcc="12.4.0")
    assert (bench.says(0), bench.says(1), bench.last.machine["nvcc"]) == ("0", "1", "12.4")
    fetched = bench.cache.root / "toolkits" / "cuda-12.4-gcc-12"
    assert lab.compiles == [str(fetched / "bin" / "nvcc")] * 2
    assert (fetched / "include" / "cuda_runtime.h").exists() and (fetched / "lib64").is_dir()
    assert len(calls.read_text().splitlines()) == 1 and "cuda-version=12.4" in calls.read_text()

    own = Bench(bench.repo, lab.probe(""), {"python": own_environment(tmp_path / "own")[0]})
    with pytest.raises(MachineFault, match="nothing is fetched"):
        own.test(0)


@pytest.mark.slow
def test_a_commit_that_needs_a_newer_gcc_gets_it_and_its_cxx_library(lab, tmp_path):
    lab.index.add(*wheel("torch", "2.14.0", torch_files("2.14.0", cuda="13.2")), START)
    files = requirements(torch="2.14.0") | {"CMakeLists.txt": NEEDS_GCC.format(40)}
    calls = conda(lab, "13.2", gcc="40.1.0")
    body = "import os; print(*os.listdir(os.environ['LD_LIBRARY_PATH'].split(':')[0]))"
    assert Bench(history(tmp_path / "vllm", 1, lambda _: files), lab.probe(body)).says(0) == "libstdc++.so.6"
    assert "cuda-version=13.2" in calls.read_text() and calls.read_text().endswith("=40\n")


def test_the_build_gets_ccache_and_never_sccache_or_a_precompiled_wheel(lab, tmp_path, monkeypatch):
    script(lab.folder / "bin" / "sccache", "")
    for name in source.PRECOMPILED:
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(available=7e9, total=7e9))
    setup = """
import os, shutil, sys
precompiled = [name for name, value in os.environ.items() if "PRECOMPILED" in name and value]
found = [name for name in ("ccache", "sccache", "nvidia-smi") if shutil.which(name)]
sys.exit(f"error: {precompiled} {found} {os.environ['MAX_JOBS']} {os.environ['CCACHE_MAXSIZE']}")
"""
    repo = history(tmp_path / "vllm", 1, lambda _: {"setup.py": setup})
    seen = Bench(repo, lab.probe(""), {"python": own_environment(tmp_path / "own")[0]}).test(0)
    assert seen.untestable == "the build failed: error: [] ['ccache', 'nvidia-smi'] 1 20G"


@pytest.mark.parametrize("free", [13e9, 21e9, 96e9, 500e9])
def test_the_hungriest_cuda_compilers_fit_in_memory_side_by_side(free):
    peak = 8.3e9  # nvcc 12.4 on vLLM 0.6.1's scaled_mm_c3x.cu
    assert 1 <= limits.Limits(free, free, 128).parallel_jobs(source.BYTES_PER_JOB["cuda"]) <= free / peak
