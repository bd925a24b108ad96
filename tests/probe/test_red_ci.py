"""A test of the repository's own, as a CI job prints it."""

import sys

import pytest

from bisectbot.probe.probe import from_command
from bisectbot.probe.pytest_needs import pytest_needs
from support.command import script
from support.inside import in_process
from support.package_index import Index, wheel
from support.repositories import line

TEST = "import calc\n\ndef test_answer():\n    assert calc.ANSWER == 42\n"


@pytest.fixture
def checker(tmp_path):
    (tmp_path / "bisectbot.yaml").write_text(f"python: {sys.executable}")

    def make(count, files):
        repo = line(tmp_path / "repo", count, files)
        return lambda revision, *words: in_process("check", revision, "--repo", repo.path, "--json", *words).json

    return make


@pytest.mark.parametrize(
    "command",
    [["pytest", "tests/test_calc.py"], ["sh", "-c", "cd tests && pytest -v test_calc.py"], ["A=1", "pytest", "-qq"]],
)
def test_a_command_never_gets_the_shells_pytest(checker, tmp_path, monkeypatch, command):
    check = checker(1, lambda number: {"calc.py": "ANSWER = 43", "tests/test_calc.py": TEST})
    python = script(tmp_path / "own" / "python", f'exec {sys.executable} "$@"')  # with no pytest beside it
    (tmp_path / "bisectbot.yaml").write_text(f"python: {python}")
    script(tmp_path / "bin" / "pytest", "echo '1 passed in 0.1s'")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    assert "43 == 42" in check("bad", "--", *command)["failure"]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("import pytest\ndef test_it(): pytest.skip()", "untestable"),
        ("import a_package_that_is_missing", "untestable"),
        ("def test_it(no_such_fixture): pass", "untestable"),
        ("import pytest\n@pytest.fixture\ndef server(): raise OSError(1)\ndef test_it(server): pass", "bad"),
        ("raise ValueError('at import')", "bad"),
    ],
)
def test_what_counts_as_a_failure(checker, text, verdict):
    assert checker(1, lambda _: {"test_it.py": text})("bad", "--", "pytest", "test_it.py")["verdict"] == verdict


@pytest.mark.slow
def test_a_test_id_is_found_in_the_repository(checker):
    check = checker(
        2, lambda number: {"calc.py": f"ANSWER = {42 + number}", **({"tests/test_calc.py": TEST} if number else {})}
    )

    assert check("bad", "--probe", "test_calc.py::test_answer")["verdict"] == "bad"
    assert check("good", "--probe", "tests/test_calc.py::test_answer")["verdict"] == "good"  # which lacks the file
    assert "neither in this folder nor in" in check("bad", "--probe", "tests/test_other.py::test_answer")["error"]


@pytest.mark.slow
def test_collection_gets_the_versions_of_the_commits_test_requirements(checker, monkeypatch):
    plugin = "import pytest\n@pytest.fixture\ndef greeting(): return 'hello'"
    points = {"pytest_greeting-1.dist-info/entry_points.txt": "[pytest11]\ngreeting = greeting\n"}
    test = "import helper, yaml\ndef test_it(greeting):\n    raise ValueError(f'{greeting} {helper.V} {yaml.__name__}')"

    def files(number):
        pins = f"helper=={number + 1}  # via x\npytest-greeting\nenormous==9\npyyaml==0.1\n"
        return {"requirements/test.txt": pins, "tests/conftest.py": "import helper", "tests/test_it.py": test}

    check = checker(1, files)
    with Index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        for version in "123":
            index.add(*wheel("helper", version, {"helper.py": f"V = {version}"}, requires=["pyyaml"]))
        index.add(*wheel("pytest_greeting", "1", {"greeting.py": plugin, **points}, requires=["pytest"]))

        failures = [check(end, "--probe", "tests/test_it.py::test_it")["failure"] for end in ("good", "bad")]

    assert [failure.partition("ValueError: ")[2] for failure in failures] == ["hello 1 yaml", "hello 2 yaml"]


def test_only_what_is_imported_while_collecting_is_installed(tmp_path):
    files = {
        "requirements-test.txt": "tblib==3\npillow\nlibrosa\nray[cgraph]\ntimm\nlm-eval[api]==0.4\npytest-asyncio",
        "tests/conftest.py": "from tblib import x\nfrom vllm.assets import (\n  audio,\n)\ndef f():\n    import timm",
        "tests/utils.py": "import os, ray.util as u",
        "tests/a/test_a.py": "from ..utils import x\nfrom PIL import Image",
        "tests/b/test_b.py": "import lm_eval",
        "vllm/assets/audio.py": "import librosa",
    }
    for name, text in files.items():
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "checkout" / name).write_text(text)

    def packages(*words):
        return pytest_needs(from_command(["pytest", *words], None), tmp_path / "checkout").packages

    always = {"pytest", "pytest-asyncio", "tblib", "librosa"}
    assert packages("-v", "tests/a/test_a.py::test_x[1]") == always | {"ray", "pillow"}
    assert packages("b") == always | {"lm-eval"}
    assert packages() == always | {"ray", "pillow", "lm-eval"}
