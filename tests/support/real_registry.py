"""A real registry with images of our own making, and an ordinary user who has real Apptainer."""

import hashlib
import io
import json
import re
import subprocess
import sys
import sysconfig
import tarfile
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

import bisectbot

from .command import Done, wait_until
from .images import SITE
from .namespaces import Namespace, namespace, require

ADDRESS = "127.0.0.1:5000"
TEMPLATE = f"{ADDRESS}/team/calc:{{commit}}"
_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
_PYTHON = Path("/usr/bin/python3")
_LEFT_OUT = re.compile(r"/(test|idlelib|tkinter|lib2to3|ensurepip|pydoc_data|config-[^/]*)(/|$)")
_TYPE = "application/vnd.oci.image"


@dataclass
class Rig:
    machine: Namespace
    folder: Path
    python: Path  # that the user can run

    def push(self, tag, layers, variables=()):
        """Each layer is a tar file. The image's entry point always fails."""
        layout = self.folder / "layout"

        def blob(data, kind):
            digest = hashlib.sha256(data).hexdigest()
            (layout / "blobs/sha256").mkdir(parents=True, exist_ok=True)
            (layout / "blobs/sha256" / digest).write_bytes(data)
            return {"mediaType": f"{_TYPE}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

        stored = [blob(layer, "layer.v1.tar") for layer in layers]
        settings = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[sysconfig.get_platform().partition("-")[2]],
            "os": "linux",
            "config": {"Env": ["PATH=/usr/bin:/bin", *variables], "Entrypoint": ["/bin/false"]},
            "rootfs": {"type": "layers", "diff_ids": [one["digest"] for one in stored]},
        }
        config = blob(json.dumps(settings).encode(), "config.v1+json")
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_TYPE}.manifest.v1+json",
            "config": config,
            "layers": stored,
        }
        index = {
            "schemaVersion": 2,
            "manifests": [blob(json.dumps(manifest).encode(), "manifest.v1+json")],
        }
        (layout / "index.json").write_text(json.dumps(index))
        (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        target = "docker://" + TEMPLATE.format(commit=tag)
        self.machine.output(
            "skopeo",
            "--insecure-policy",
            "copy",
            "--dest-tls-verify=false",
            f"oci:{layout}",
            target,
        )

    def push_files(self, tag, base, files):
        self.push(tag, [base, layer_of(files)], [f"PYTHONPATH=/{SITE}"])

    def bisectbot(self, *words) -> Done:
        """As the user, to whom all in the folder now belongs."""
        subprocess.run(["chown", "-R", "65534:65534", self.folder], check=True)
        return self.machine.run(*_NOBODY, "env", f"--chdir={self.folder}", self.python, "-m", "bisectbot", *words)


def layer_of(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text.encode()), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def base_layer():
    """This machine's shells and Python, with the libraries that they load."""
    library = Path(_output(_PYTHON, "-c", "import os; print(os.path.dirname(os.__file__))").strip())
    programs = [Path("/bin", name) for name in ("sh", "bash", "cat", "df", "id", "ls")] + [_PYTHON]
    loaded = re.findall(r"\s(/\S+) \(0x", _output("ldd", *programs, *library.glob("lib-dynload/*.so")))
    files = [path for path in library.rglob("*") if path.is_file() and not _LEFT_OUT.search(str(path))]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as tar:
        for path in sorted({*programs, *map(Path, loaded), *files}):
            tar.add(path)
    return data.getvalue()


def _output(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def _python_for_nobody(path):
    """Ours may lie in root's home. The system's will do if it can load our packages."""
    for python in (sys.executable, _PYTHON):
        trial = [
            *_NOBODY,
            "env",
            f"PYTHONPATH={path}",
            python,
            "-c",
            "import bisectbot, pydantic_core",
        ]
        if subprocess.run(trial, capture_output=True).returncode == 0:
            return Path(python)
    return pytest.skip("opt-in: an ordinary user can't run this Python and its packages")


@contextmanager
def real_registry(folder, beside=None):
    """`beside` is a cluster's namespace, to use in place of a new one."""
    require("docker-registry", "skopeo", "apptainer", "curl", _PYTHON)
    with nullcontext(beside) if beside else namespace() as machine:
        packages = [folder for folder in sys.path if folder.endswith("-packages")]
        path = ":".join([str(Path(bisectbot.__file__).parents[1]), *packages])
        python = _python_for_nobody(path)
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": f"{folder}/registry"}},
        }
        (folder / "registry.yml").write_text(json.dumps(settings | {"http": {"addr": ADDRESS}}))
        (folder / "bisectbot.yaml").write_text("container_runtime: apptainer\n")
        (folder / "user").mkdir()
        machine.variables |= {
            "HOME": f"{folder}/user",
            "BISECTBOT_HOME": f"{folder}/home",
            "PYTHONPATH": path,
        }
        machine.variables |= {
            "USER": "nobody",
            "no_proxy": "127.0.0.1",
            "GIT_CONFIG_GLOBAL": f"{folder}/gitconfig",
        }
        machine.daemon(folder / "registry.log", "docker-registry", "serve", folder / "registry.yml")
        wait_until(lambda: machine.run("curl", "--fail", f"http://{ADDRESS}/v2/").status == 0, 60)
        yield Rig(machine, folder, python)
