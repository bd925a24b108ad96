"""The CUDA recipe's plan, against vLLM's real releases. Nothing is installed or compiled.

Set BISECTBOT_VLLM_RELEASES to a repository that has the tags below. It asks the package index.
"""

import functools
import itertools
import os
import posixpath
import re
import sys
from collections import defaultdict
from contextlib import ExitStack

import pytest
from packaging.version import Version

from bisectbot.builds import compilers, environments
from bisectbot.builds.cache import Cache
from bisectbot.builds.environments.lines import versions_in
from bisectbot.builds.recipe import BuildJob
from bisectbot.builds.vllm import layout, loading, source
from bisectbot.builds.vllm.inputs import native_inputs
from bisectbot.builds.vllm.requirements import add_vllm_files
from bisectbot.config.settings import Config
from bisectbot.history.git import git_or_none
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import resolve
from bisectbot.system.processes import Launcher

RELEASES = os.environ.get("BISECTBOT_VLLM_RELEASES")
WHY_NOT = "opt-in: set BISECTBOT_VLLM_RELEASES to a repository with vLLM's release tags"
pytestmark = [pytest.mark.real_index, pytest.mark.skipif(not RELEASES, reason=WHY_NOT)]

OLD = {"requirements-cuda.txt", "requirements-common.txt"}
NEW = {"requirements/cuda.txt", "requirements/common.txt"}
# The requirement files, torch, and the oldest gcc.
EXPECTED = {
    "v0.6.1": (OLD, "2.4.0", "9"),
    "v0.8.5": (NEW | {"requirements/build.txt"}, "2.6.0", "9"),
    "v0.11.0": (NEW | {"requirements/build.txt"}, "2.8.0", "9"),
    "v0.20.2": (NEW | {"requirements/build/cuda.txt"}, "2.11.0", "9"),
    "v0.35.0": (NEW | {"requirements/build/cuda.txt"}, "2.14.0", "13"),
}
SET_BY_THE_RECIPE = {*source.PRECOMPILED, "VLLM_TARGET_DEVICE", "VLLM_DISABLE_SCCACHE"}
# These concern other devices, the version's name, the choice of a precompiled wheel, or where Python and tools are.
HARMLESS = re.compile(
    r".*ROCM.*|VLLM_CPU_.*|.*VERSION.*|VLLM_(TEST_USE_)?PRECOMPILED_.*|VLLM_DOCKER_BUILD_CONTEXT|G\w+_TOKEN|"
    r"PYTHONPATH|LD_LIBRARY_PATH|VLLM_KERNEL_SYMBOL_MAP"
)
each_release = pytest.mark.parametrize("tag", EXPECTED)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repository = Repository(RELEASES, tmp_path_factory.mktemp("releases"))
    repository.sync()
    return repository


def found_in(repository, tag, pattern, *paths):
    return set((git_or_none(repository.path, "grep", "-hoP", pattern, tag, "--", *paths) or "").splitlines())


@each_release
def test_its_requirements_resolve_as_of_their_date_with_all_that_setup_imports(repository, tag, tmp_path):
    commit, (files, torch, _) = resolve(repository, tag), EXPECTED[tag]
    fill = functools.partial(add_vllm_files, "cuda", ())
    by_commit = environments.CommitEnvironments(repository, Config(named_indexes=False), fill)
    requirements = by_commit.requirements.at(commit)
    assert layout.is_vllm(repository.path, commit) and (set(requirements.files), requirements.torch) == (files, torch)

    cache, log = Cache(tmp_path / "cache"), tmp_path / "log"
    site = BuildJob(repository, cache, Launcher(), log, print, ExitStack(), commit, commit, commit)
    resolution = environments.resolved(site, tag, lambda: by_commit.wanted(commit))
    print(tag, "as of", resolution.as_of, "with", resolution.repairs)
    resolved = versions_in(resolution.pins)
    print(len(resolved), "packages:", {name: resolved[name] for name in ("torch", "transformers", "cmake")})

    imported = found_in(repository, tag, r"^(from|import) \K\w+", "setup.py") - sys.stdlib_module_names
    assert resolved["torch"] == torch and {"ninja", *map(environments.name_of, imported)} <= resolved.keys()
    (cmake,) = found_in(repository, tag, r"cmake_minimum_required\(VERSION \K[\d.]+", "CMakeLists.txt")
    assert Version(resolved["cmake"]) >= Version(cmake)


@each_release
def test_each_variable_that_its_build_reads_is_set_keyed_or_harmless(repository, tag, monkeypatch):
    pattern = r'(ENV\{|envs\.|getenv\("|environ\.get\(")\K[A-Z_0-9]+'
    read = found_in(repository, tag, pattern, "setup.py", "CMakeLists.txt", "cmake", "tools/build_*.py")
    assert "MAX_JOBS" in read
    with monkeypatch.context() as shell:
        for name in read:
            shell.setenv(name, "1")
        keyed = compilers.shaping({}).keys()
    matter = compilers.configured(dict.fromkeys(read, "")).keys()
    assert [name for name in matter - keyed - SET_BY_THE_RECIPE if not HARMLESS.fullmatch(name)] == []


def named_by_the_build(repository, tag, target):
    """Each file that the target's CMake files or setup.py name, and each header that those include, in turn."""
    tracked = set(repository.git("ls-tree", "-r", "--name-only", tag).splitlines())
    scripts = ["cmake/cpu_extension.cmake"] if target == "cpu" else ["CMakeLists.txt", "cmake/external_projects"]
    named = found_in(repository, tag, r"^[^#]*?\K\b[\w.-]+(/[\w.-]+)+\.\w+", *scripts) & tracked
    loaded = found_in(repository, tag, r"""join\(ROOT_DIR, ["']\K\w+["'], ["']\w+\.py""", "setup.py")
    named |= {re.sub(r"""["'], ["']""", "/", path) for path in loaded}
    # CMakeLists.txt names these under `if` for other targets.
    files = [path for path in named if not re.match(r"csrc/rocm/|cmake/cpu_extension", path)]
    headers = defaultdict(list)
    for line in repository.git("grep", "-oP", r"""^\s*#\s*include\s*["<]\K[^">]+""", tag, "--", "csrc").splitlines():
        _, path, header = line.split(":", 2)
        headers[path].append(header)
    for path in files:
        for header, folder in itertools.product(headers[path], (posixpath.dirname(path), "csrc")):
            if (found := posixpath.normpath(f"{folder}/{header}")) in tracked and found not in files:
                files.append(found)
    return set(files) & tracked


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_no_file_that_a_releases_build_reads_is_left_out_of_its_key(repository, target):
    empty = repository.git("hash-object", "-t", "tree", "--stdin")
    for tag in repository.tags():
        named = named_by_the_build(repository, tag, target)
        keyed = repository.git("diff-tree", "-r", "--name-only", empty, tag, "--", *native_inputs(target, rust=True))
        # setup.py reads only the variables above through envs.py, and writes the version files.
        left_out = named - set(keyed.splitlines()) - {"vllm/envs.py", *layout.VERSION_FILES}
        assert len(named) > 10 and not left_out, tag


@each_release
def test_its_outputs_are_under_vllm_and_its_limits_are_known(repository, tag):
    names = found_in(repository, tag, r'CMakeExtension\(\s*name="\K[\w.]+', "setup.py")
    assert all(name.startswith("vllm.") for name in names)
    assert {f"vllm.{name}" for name in loading.CORE_LIBRARIES} & names
    (text,) = repository.read([(tag, "CMakeLists.txt")])
    assert layout.oldest_gcc(text, "cuda") == Version(EXPECTED[tag][2])
    assert re.search(r'PYTHON_SUPPORTED_VERSIONS .*"3\.11" "3\.12"', text)
