"""`requirements` in the configuration, with real uv, git and gcc."""

import ensurepip
import shutil
from pathlib import Path

import pytest

from bisectbot.builds.cache import Kind
from bisectbot.errors import Mistake
from support.benches import Bench, search_in_process
from support.inside import in_process
from support.package_index import Index, wheel
from support.repositories import Repo

DAY, START = 86_400, 1_730_000_000
OWN = {"requirements": ["pyproject.toml"]}
CLI = "import importlib.metadata as m, lib\ndef main():\n    print(m.version('my-tool'), lib.version)\n"


def pyproject(version, *needs):
    text = f'[project]\nname = "my-tool"\nversion = "{version}"\ndependencies = {list(needs)!r}\n'
    return {
        "pyproject.toml": text + '[project.scripts]\ntool = "tool.cli:main"\n[build-system]\nrequires = ["maker"]\n'
    }


def lib(index, version, uploaded=START - DAY):
    index.add(*wheel("lib", version, {"lib.py": f"version = {version!r}"}), uploaded)


@pytest.fixture
def index(monkeypatch):
    with Index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        lib(index, "1.0")
        yield index


def history(tmp_path, *changes):
    """A commit every 30 days."""
    repo = Repo(tmp_path / "my tool")
    for number, files in enumerate(changes):
        first = {"src/tool/__init__.py": "", "src/tool/cli.py": CLI} if number == 0 else {}
        tag = {0: "good", len(changes) - 1: "bad"}.get(number)
        repo.commit(first | {"n": str(number)} | files, tag=tag, time=START + 30 * DAY * number)
    return repo.save()


def probe(tmp_path, command):
    (path := tmp_path / "probe.sh").write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)
    return path


def lose(index, filename):
    status, headers, listing = index.pages["/lib/"]
    index.pages["/lib/"] = status, headers, listing.replace(filename, "lib-0.0.1-py3-none-any.whl")


def test_each_commit_gets_its_dependencies_as_of_their_date_and_its_own_metadata_and_scripts(index, tmp_path):
    lib(index, "2.0", START + 40 * DAY)
    lib(index, "3.0", START + 400 * DAY)
    repo = history(tmp_path, pyproject("0.1", "lib"), pyproject("0.2", "lib"), pyproject("0.3", "lib>=1"))
    bench = Bench(repo, probe(tmp_path, "tool"), OWN)
    steps = [(bench.says(number), "environment" in bench.last.made) for number in range(3)]
    assert steps == [("0.1 1.0", True), ("0.2 1.0", False), ("0.3 2.0", True)]


def test_an_evicted_environment_comes_back_the_same_or_says_what_it_could_not_keep(index, tmp_path):
    bench = Bench(history(tmp_path, pyproject("0.1", "lib"), {}), probe(tmp_path, "tool"), OWN)
    assert bench.says(0) == "0.1 1.0"
    lib(index, "1.1")  # a new resolution would take this
    bench.cache.prune(0)
    assert not bench.cache.keys(Kind.ENVIRONMENT)
    assert (bench.says(0), bench.last.repairs) == ("0.1 1.0", ())
    lose(index, "lib-1.0-py3-none-any.whl")
    bench.cache.prune(0)
    assert (bench.says(0), list(map(str, bench.last.repairs))) == ("0.1 1.1", ["lib 1.1 (wanted ==1.0)"])


@pytest.mark.slow
def test_no_repair_moves_a_package_that_the_user_pinned(index, tmp_path):
    lib(index, "1.1")
    bench = Bench(history(tmp_path, pyproject("0.1"), {}), probe(tmp_path, "tool"), OWN | {"packages": ["lib==1.0"]})
    assert bench.says(0) == "0.1 1.0"
    lose(index, "lib-1.0-py3-none-any.whl")
    bench.cache.prune(0)
    assert "lib==1.0" in bench.test(0).untestable


@pytest.mark.slow
def test_a_project_with_no_dependencies_gets_an_empty_environment(index, tmp_path):
    bench = Bench(history(tmp_path, pyproject("0.1"), {}), probe(tmp_path, "python -c 'import tool; print(1)'"), OWN)
    assert (bench.says(0), index.asked) == ("1", [])


@pytest.mark.slow
def test_a_build_runs_in_the_environment_with_the_build_tools_and_packages(index, tmp_path):
    lib(index, "2.0", START + 400 * DAY)
    index.add(*wheel("maker", "1", {"maker-1.data/scripts/maker": '#!/bin/sh\npython -c "$1" > built\n'}))
    repo = history(tmp_path, pyproject("0.1", "lib"), pyproject("0.2", "lib"))
    build = {"command": "maker 'import lib; print(lib.version)'", "inputs": ["src/"]}
    bench = Bench(repo, probe(tmp_path, "cat built; tool"), OWN | {"build": build, "packages": ["lib==2.0"]})
    assert (bench.says(0), set(bench.last.made)) == ("2.0\n0.1 2.0", {"environment", "build"})
    assert (bench.says(1), set(bench.last.made)) == ("2.0\n0.2 2.0", set())


@pytest.mark.slow
def test_a_setup_py_that_computes_everything_and_compiles_an_extension(index, tmp_path):
    bundled = next(Path(ensurepip.__file__).parent.glob("_bundled/setuptools-*.whl"), None)
    if not bundled or not shutil.which("gcc"):
        pytest.skip("opt-in: needs gcc, and a Python that comes with setuptools, as 3.11 does")
    index.add(bundled.name, bundled.read_bytes())
    lib(index, "2.0")
    # A backend of its own, since that setuptools needs the `wheel` package to write metadata.
    backend = """
import os, runpy
def prepare_metadata_for_build_wheel(into):
    about = runpy.run_path("about.py")
    os.mkdir(info := f"{into}/my_tool-1.dist-info")
    open(f"{info}/METADATA", "w").write(f"Name: my-tool\\nVersion: 0.7\\nRequires-Dist: {about['needs']}\\n")
    open(f"{info}/entry_points.txt", "w").write("[console_scripts]\\ntool = tool.cli:main\\n")
    open("src/tool/_version.py", "w").write("written = 'yes'")
"""
    files = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "own"\nbackend-path = ["."]',
        "own.py": backend,
        "about.py": "needs = 'lib==1.0'",
        "setup.py": "from setuptools import *\n"
        "setup(package_dir={'': 'src'}, ext_modules=[Extension('tool.c', ['c.c'])])",
        "c.c": "int answer(void) { return 42; }",
    }
    repo = history(tmp_path, files, {"about.py": "needs = 'lib==2.0'"})
    check = (
        "import ctypes, glob, tool._version as v; print(v.written, ctypes.CDLL(*glob.glob('src/tool/c.*')).answer())"
    )
    config = {"requirements": ["setup.py"], "build": {"command": "python setup.py build_ext -i", "inputs": ["c.c"]}}
    bench = Bench(repo, probe(tmp_path, f'tool; python -c "{check}"'), config)
    assert [bench.says(number) for number in (0, 1, 0)] == [f"0.7 {lib}\nyes 42" for lib in ("1.0", "2.0", "1.0")]
    assert not bench.last.made


@pytest.mark.parametrize(
    ("entry", "message"),
    [("requirement.txt", "Did you mean 'requirements.txt'"), ("pyproject.toml[tests]", "no extra 'tests'")],
)
def test_a_mistyped_file_or_extra_is_refused(tmp_path, entry, message):
    repo = history(tmp_path, pyproject("0.1") | {"requirements.txt": "lib"}, {})
    with pytest.raises(Mistake, match=message):
        search_in_process(repo, probe(tmp_path, "tool"), {"requirements": [entry]})


@pytest.mark.parametrize("command", ["python3 -m tool.cli", "tool"])
def test_without_configuration_the_message_gives_the_lines_to_add(tmp_path, command):
    repo = history(tmp_path, pyproject("0.1", "lib"), {})
    done = in_process("run", "--repo", repo.path, "--good", "good", "--bad", "bad", "--", *command.split())
    assert done.status and "requirements: [pyproject.toml]" in " ".join((done.out + done.err).split())


@pytest.mark.slow
def test_plan_resolves_without_installing_and_the_search_then_skips_what_has_no_environment(index, tmp_path):
    lines = ["lib==1.0", "lib==0.9", "lib==0.9", "unknown", "unknown", "unknown", "lib==1.0", "lib==1.0"]
    repo = history(tmp_path, *({"needs.txt": line} for line in lines))
    Path("bisectbot.yaml").write_text("requirements: [needs.txt]\n")
    words = ["--repo", repo.path, "--good", "good", "--bad", "bad", "--json", "--confidence", "0.8"]
    words += ["--", "sh", "-c", "test $(cat n) -lt 4"]
    counts = in_process("plan", "--resolve", *words).json["environments"]
    assert (counts["distinct"], counts["cached"], counts["unresolved"], counts["repaired"]) == (3, 0, 3, 2)

    index.asked.clear()
    result = in_process("run", *words).json
    assert (result["outcome"], set(result["candidates"])) == ("range", {repo[n] for n in (3, 4, 5, 6)})
    assert "/unknown/" not in index.asked and "don't resolve" in result["untestable"][0]["reason"]
    assert [(one["name"], one["wanted"], one["used"]) for one in result["repairs"]] == [("lib", "==0.9", "1.0")]


@pytest.mark.parametrize(
    ("check", "outcome", "state"),
    [
        ("lib.version == '1.0'", "environment", "contradicted"),
        pytest.param("open('n').read() == '0'", "culprit", "confirmed", marks=pytest.mark.slow),
    ],
)
def test_a_difference_in_repairs_is_tested_before_the_code_is_blamed(index, tmp_path, check, outcome, state):
    lib(index, "2.1")
    repo = history(tmp_path, pyproject("0.1", "lib==1.0"), pyproject("0.1", "lib==2.0"))
    result = search_in_process(repo, probe(tmp_path, f'python -c "import lib; assert {check}"'), OWN, confidence=0.8)
    assert (result.outcome, result.culprit) == (outcome, repo[1] if outcome == "culprit" else None)
    assert [check.state for check in result.checks if check.name == "repairs"] == [state]
    causes = [tuple(cause.model_dump().values()) for cause in result.causes]
    assert causes == [("packages", "lib", "1.0", "2.1")] * (outcome == "environment")
