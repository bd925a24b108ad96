"""Make a checkout look installed, without installing, and make sure that it is what gets imported."""

import json
import re
import shutil
import tomllib
from pathlib import Path

from ...system import untrusted
from ...system.untrusted import remove_tree
from ...text import last_line
from ..cache import Facts
from ..environments import as_installed
from ..environments.projects import Metadata
from ..recipe import BuildJob, Environment, Unbuildable

_ABOUT_TORCH = """
import json, os, torch
print(json.dumps({
    "version": torch.__version__, "cuda": torch.version.cuda, "root": os.path.dirname(torch.__file__),
    "cxx11_abi": torch._C._GLIBCXX_USE_CXX11_ABI,
    "architectures": torch.version.cuda and torch._C._cuda_getArchFlags() or "",
}))
"""
_OLD_SCRIPTS = {"vllm": "vllm.scripts:main"}


def describe_torch(job: BuildJob, python: Path) -> Facts:
    done = job.run([python, "-c", _ABOUT_TORCH])
    if not done.ok:
        raise Unbuildable(f"its torch can't be imported: {last_line(done.output)}")
    # Warnings can come before it, and after.
    facts: Facts = json.loads(re.findall(r'^\{"version".*\}$', done.output, re.M)[-1])
    return facts


def install(job: BuildJob, target: str) -> Path:
    """Write the version, the package's metadata, its scripts and the import guard. Returns their folder."""
    # vLLM picks the CPU only if "cpu" is in its version.
    version = as_installed.version_from_tags(job.checkout, job.commit, "cpu" if target == "cpu" else "")
    untrusted.to_write(job.checkout, job.checkout / "vllm/commit_id.py").write_text(f"__commit__ = {job.commit!r}\n")
    as_installed.write_version_file(untrusted.to_write(job.checkout, job.checkout / "vllm/_version.py"), version)

    folder = job.workspace / "site"
    remove_tree(folder)
    project = _project_table(job.checkout)
    groups = {"console_scripts": project.get("scripts", _OLD_SCRIPTS), **project.get("entry-points", {})}
    as_installed.write_metadata(folder, Metadata("vllm", str(version), entry_points=groups))
    shutil.copy(Path(__file__).with_name("import_guard.py"), folder / "sitecustomize.py")
    for hook in ("bytecode_cache.py", "gpu_slice.py"):
        shutil.copy(Path(__file__).with_name(hook), folder / f"_bisectbot_{hook}")
    return folder


def make_up_for_repairs(folder: Path, environment: Environment) -> dict[str, str]:
    """Two repairs would stop vLLM although it needs nothing that they took. Returns variables for the probe."""
    # Up to 0.6.3 its server imports this lost package, through outlines, at every request.
    if environment.root and "pyairports" not in environment.facts["packages"]:
        (folder / "pyairports").mkdir()
        (folder / "pyairports" / "airports.py").write_text("AIRPORT_LIST = []\n")
    # FlashInfer refuses to be imported beside another release's kernels. Those that it lacks, it fetches or compiles.
    mismatched = any(repair.name.startswith("flashinfer-") for repair in environment.repairs)
    return {"FLASHINFER_DISABLE_VERSION_CHECK": "1"} if mismatched else {}


def _project_table(checkout: Path) -> Facts:
    try:
        return dict(
            tomllib.loads(untrusted.to_read(checkout, checkout / "pyproject.toml").read_text()).get("project", {})
        )
    except (OSError, ValueError):
        return {}
