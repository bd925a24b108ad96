"""What a probe needs on a GPU beyond its build: a driver for its CUDA, and compilers for Triton and FlashInfer."""

import json
import os
import subprocess
from urllib.parse import quote

import pytest

from bisectbot.errors import MachineFault
from bisectbot.system.gpus import driver_fault
from support import fake_gpus
from support.benches import Bench
from support.command import script
from support.fake_vllm import START, history, own_environment, requirements, torch_files, vllm_wheel
from support.inside import in_process
from support.package_index import FileServer, Index, wheel


def doctor():
    return {check["name"]: check for check in in_process("doctor", "--json").json["checks"]}


@pytest.mark.parametrize(
    ("said", "status", "fault"),
    [
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", 9, True),
        ("No devices were found", 6, True),
        ("No devices were found", 0, True),
        ("0, GPU-0, NVIDIA H100, 9.0, 80000, 580.65.06\nUnable to determine the device handle for GPU1", 15, True),
        ("0, GPU-0, NVIDIA H100, 9.0, 80000, 580.65.06\nWARNING: infoROM is corrupted", 0, False),
    ],
)
def test_an_nvidia_smi_that_fails_is_a_broken_driver(tmp_path, monkeypatch, said, status, fault):
    fake_gpus.install(tmp_path, monkeypatch)
    script(tmp_path / "nvidia-smi", f'echo "{said}"; exit {status}')
    assert driver_fault() == (said.split("\n")[-1].rstrip(".") + "." if fault else None)


def test_cuda_compat_is_used_where_it_works(lab, tmp_path, monkeypatch):
    lab.gpus.set("9.0", driver="550.54.15")
    config = {"python": own_environment(tmp_path / "own", cuda="13.0")[0]}
    repo, probe = history(tmp_path / "vllm", 1), lab.probe("import os; print(os.environ['LD_LIBRARY_PATH'])")

    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "for-a-geforce", "13.0")))
    fake_gpus.libcuda(tmp_path / "for-a-geforce/compat", error=804)
    with pytest.raises(MachineFault, match=r"needs driver 580 or later, and this one is 550.* cuda-compat-13"):
        Bench(repo, probe, config).test(0)
    assert "CUDA 12 variant" in doctor()["driver"]["detail"]

    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "cuda", "13.0")))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/own")
    compat = fake_gpus.libcuda(tmp_path / "cuda/compat")
    assert Bench(repo, probe, config).says(0) == f"{compat}:/own"
    assert doctor()["driver"]["detail"] == "550.54.15 runs CUDA 13, through cuda-compat"


@pytest.mark.slow
def test_an_older_driver_gets_the_cuda_12_variant(lab, tmp_path):
    lab.gpus.set("9.0", driver="550.54.15")
    lab.index.add(*wheel("torch", "2.11.0", torch_files("2.11.0", cuda="13.0")), START)
    lab.index.add(*wheel("kernels", "1.0", requires=["cuda-13-only; extra == 'cu13'"]), START)
    with Index() as builds, FileServer() as site:
        files = requirements("kernels[cu13]", torch="2.11.0")
        files["requirements/cpu.txt"] = f"--extra-index-url {builds.url}/cpu\n"
        repo = history(tmp_path / "vllm", 1, lambda _: files, tags={"v0.20.0": 0})
        lab.index.add(*vllm_wheel(repo, 0, "0.20.0"), START)  # the release's wheel is for CUDA 13
        name, site.pages[f"/{repo[0]}/{name}"] = vllm_wheel(repo, 0, "0.20.0+cu129", tag="cp38-abi3-linux_x86_64")
        site.pages[f"/{repo[0]}/cu129/vllm/metadata.json"] = json.dumps([{"path": f"../../{quote(name)}"}])
        bench = Bench(repo, lab.probe("import torch; print(torch.version.cuda)"), {"wheels": {"commits": site.url}})

        with pytest.raises(MachineFault, match=r"needs driver 580.*CUDA 12 variant.*torch"):
            bench.test(0)

        builds.add(*wheel("torch", "2.11.0+cu129", torch_files("2.11.0+cu129", cuda="12.9")), START)
        builds.pages["/cu129/torch/"] = builds.pages["/torch/"]
        assert bench.says(0) == "12.9" and "cu129" in bench.last.machine["wheel"] and lab.compiles == []


@pytest.mark.slow
def test_flashinfer_gets_an_nvcc_on_a_wheel_and_keeps_its_kernels_for_the_same_files(lab, tmp_path, monkeypatch):
    for version in ("0.6.8", "0.6.9"):
        lab.index.add(*wheel("flashinfer_python", version, {"flashinfer/__init__.py": f"v = {version!r}"}), START)
    changes = [["flashinfer-python==0.6.8"], ["flashinfer-python==0.6.8", "transformers"], ["flashinfer-python==0.6.9"]]
    repo = history(tmp_path / "vllm", 2, lambda number: requirements(*changes[number]), tags={"v0.20.0": 0})
    lab.index.add(*vllm_wheel(repo, 0, "0.20.0"), START)
    monkeypatch.setenv("CUDA_PATH", str(fitting := lab.folder / "cuda-12.4"))
    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "cuda-13", "13.0")))
    body = "import os, shutil, flashinfer; e = os.environ\n"
    body += (
        "print(e['CUDA_HOME'], shutil.which('nvcc'), flashinfer.v, e['FLASHINFER_WORKSPACE_BASE'], flashinfer.__file__)"
    )
    bench = Bench(repo, lab.probe(body))

    first, same_flashinfer, newer = (bench.says(number).split() for number in range(3))

    assert first[:3] == [str(fitting), str(fitting / "bin/nvcc"), "0.6.8"] and lab.compiles == []
    assert first == same_flashinfer and all(old != new for old, new in zip(first[2:], newer[2:], strict=True))


def test_flashinfers_kernels_are_dropped_when_one_version_is_installed_with_other_sources(lab, tmp_path):
    python, packages = own_environment(tmp_path / "own")
    (packages / "flashinfer_python-0.6.8.dist-info").mkdir()
    (packages / "flashinfer_python-0.6.8.dist-info/METADATA").write_text("Name: flashinfer-python\nVersion: 0.6.8\n")
    (packages / "flashinfer").mkdir()
    (packages / "flashinfer/__init__.py").touch()
    kernel = packages / "flashinfer/kernel.cu"
    kernel.write_text("old")
    probe = lab.probe("import os, flashinfer; print(os.environ['FLASHINFER_WORKSPACE_BASE'])")
    bench = Bench(history(tmp_path / "vllm", 1), probe, {"python": python, "target": "cuda"}, builds="none")

    def kernels_at(number):
        return bench.says(number).splitlines()[-1]

    before = kernels_at(0)
    assert kernels_at(1) == before
    kernel.write_text("new")
    os.utime(kernel, (START, START))  # older than any compiled kernel, so Ninja would keep those
    assert kernels_at(1) != before


def test_what_triton_and_flashinfer_lack_is_found_before_any_run(lab, tmp_path):
    python, packages = own_environment(tmp_path / "own", cuda="11.8")
    repo, probe = history(tmp_path / "vllm", 1), lab.probe(f"open('{tmp_path}/ran', 'w')")
    (tmp_path / "wheels").mkdir()
    name, data = vllm_wheel(repo, 0, "0.20.0")
    (tmp_path / "wheels" / name).write_bytes(data)
    subprocess.run(["git", "-C", repo.path, "tag", "v0.20.0", "good"], check=True)
    config = {"python": str(python), "wheels": {"index": str(tmp_path / "wheels")}}
    (packages / "flashinfer_python-0.6.8.dist-info").mkdir()
    (packages / "flashinfer_python-0.6.8.dist-info/METADATA").write_text("Name: flashinfer-python\nVersion: 0.6.8\n")
    with pytest.raises(MachineFault, match=r"FlashInfer compiles kernels.*nvcc of CUDA 11"):
        Bench(repo, probe, config).test(0)

    (packages / "no_headers.pth").write_text("import sysconfig; sysconfig.get_path = lambda *_, **__: '/nowhere'")
    with pytest.raises(MachineFault, match=r"Triton.* needs Python\.h.*install python3-dev"):
        Bench(repo, probe, config).test(0)
    (tmp_path / "bisectbot.yaml").write_text(json.dumps(config))
    assert "install python3-dev" in doctor()["Python.h"]["fix"] and not (tmp_path / "ran").exists()
