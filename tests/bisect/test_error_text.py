"""What an error's own words say of the culprit, and of how flaky the bug may be."""

import json
from pathlib import Path

import pytest

from bisectbot.bisect.prior import error_text, own_words, weights
from bisectbot.bisect.prior.diffs import read_diffs
from bisectbot.bisect.prior.flakiness import share_of_flaky_bugs
from bisectbot.history.repository import Repository
from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import Observation
from bisectbot.probe.catalog import BUNDLED
from bisectbot.probe.probe import Probe
from bisectbot.stats.model import FLAKY_IF_A_REFUSAL, FLAKY_IF_IN_THE_CODE, FLAKY_IF_UNKNOWN
from bisectbot.userfiles.snapshots import snapshot
from support.repositories import Repo

WRAPPED = """raise ValueError(
    f"Model {name!r} has no room for "
    f"{count} images in one prompt. "
    "Raise the limit.")
"""
OLD = 'raise KeyError("the scheduler has lost a request")\n'
COMMITS = [
    {"app/old.py": OLD, "app/api.py": "def helper():\n    pass\n", "app/gone/__init__.py": "x = 1\n"},
    {"app/limits.py": WRAPPED},
    {"app/old.py": None, "app/moved.py": OLD},
    {"tests/test_it.py": 'match = "has no room for 9 images in one prompt"\n'},
    {"app/notes.py": "# it's so often that it has no room for images in one prompt\n"},
    {"app/api.py": "def renamed():\n    pass\n"},
    {"app/user.py": "from app.api import helper\n"},
    {"app/gone/__init__.py": None},
    {"app/sum.py": "def f():\n    total = sizes[rank] + 1\n"},
    {"app/options.py": "class Options:\n    swap_space: int = 4\n"},
    {"app/options.py": "class Options:\n    pass\n"},
]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("errors")
    repo = Repo(folder / "repo")
    for files in COMMITS:
        repo.commit(files)
    repo.save()
    repository = Repository(str(repo.path), folder / "cache")
    repository.sync()
    return repo, read_diffs(repository, [repo[number] for number in range(1, len(COMMITS))])


def ranked(repo, pointer):
    return [repo.number(sha) for sha in sorted(pointer.scores, key=pointer.scores.get, reverse=True)]


SAID = "Model 'a/b' has no room for 9 images in one prompt. Raise the limit."


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        (f"ValueError: {SAID}", [1]),
        ("HTTP 400: " + json.dumps({"error": {"message": f"1 error:\n{SAID}"}}), [1]),
        (f"ValueError: {SAID[:30]}", [1]),
        ("KeyError: the scheduler has lost a request", []),  # which only moved
        ("RuntimeError: the disk has no room left", []),
        ("", []),
    ],
)
def test_the_commit_that_adds_the_wording_is_the_suspect(history, message, numbers):
    repo, diffs = history
    assert ranked(repo, error_text.by_wording(diffs, [message])) == numbers


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        ("ImportError: cannot import name 'helper' from 'app.api'", [5, 6]),
        ("AttributeError: module 'app.api' has no attribute 'helper'", [5, 6]),
        ("ModuleNotFoundError: No module named 'app.gone'", [7]),
        ("vllm: error: unrecognized arguments: --swap-space 4", [10, 9]),
        ("TypeError: Options() got an unexpected keyword argument 'swap_space'", [10, 9]),
        ("NameError: name 'help' is not defined", []),
    ],
)
def test_the_commit_that_removes_a_missing_name_comes_before_one_that_uses_it(history, message, numbers):
    repo, diffs = history
    assert ranked(repo, error_text.by_missing_name(diffs, [message])) == numbers


def test_the_commit_that_writes_the_raising_line_is_a_suspect(history):
    repo, diffs = history
    places = [("sum.py", "total = sizes[rank] + 1"), ("limits.py", "raise ValueError(")]
    assert ranked(repo, error_text.by_raising_line(diffs, places)) == [8]
    assert not error_text.by_raising_line(diffs, [("other.py", places[0][1])]).scores


def test_an_ordinary_word_in_a_diff_is_no_clue(history):
    _, diffs = history
    assert not weights.by_words(diffs, dict.fromkeys(diffs, "Change"), {b"often"}).scores


def test_a_bundled_probes_words_our_paths_and_boilerplate_are_nobodys():
    probe = Probe("request", (), (snapshot(BUNDLED / "request.py", None),))
    report = (
        "### Your current environment\n\nOS: Ubuntu 22.04\n\n### Describe the bug\n\nPreemption hangs.\n"
        "### Before submitting a new issue\n- [x] Asked the chatbot"
    )
    assert own_words.of_the_user(probe, ["kv_scale"], [report]) == {b"kv_scale", b"preemption", b"hangs"}
    failure = f"the server refused a request with mrope_delta ({Path('/home/me/workspaces/1/x.py')})"
    assert own_words.of_the_failure(probe, [failure]) == {b"mrope_delta"}


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("ImportError: cannot import name 'x' from 'y'", FLAKY_IF_IN_THE_CODE),
        ("TypeError: f() got an unexpected keyword argument 'x'", FLAKY_IF_IN_THE_CODE),
        ("AttributeError: module 'y' has no attribute 'x'", FLAKY_IF_IN_THE_CODE),
        ("AttributeError: 'Worker' object has no attribute 'cache'", FLAKY_IF_UNKNOWN),
        ("TypeError: object of type 'Image' has no len()", FLAKY_IF_IN_THE_CODE),
        ("TypeError: 'NoneType' object is not iterable", FLAKY_IF_UNKNOWN),
        ("ValueError: `tools` must not be an empty array", FLAKY_IF_A_REFUSAL),
        ("ValueError: Free memory on device is less than desired", FLAKY_IF_UNKNOWN),
        ("AttributeError: 'NoneType' object has no attribute 'x'", FLAKY_IF_UNKNOWN),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", FLAKY_IF_UNKNOWN),
        ("AssertionError: expected ValueError, and got none", FLAKY_IF_UNKNOWN),
        ("KeyError: 'request-17'", FLAKY_IF_UNKNOWN),
    ],
)
def test_the_kind_of_failure_says_how_flaky_it_may_be(line, share):
    errors = errors_in(f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n{line}\n')
    failure = Observation(commit="", status=1, errors=errors)
    assert share_of_flaky_bugs(failure, errors[-1]) == share


def test_an_error_that_is_logged_and_then_raised_again_was_not_survived():
    traceback = ["Traceback (most recent call last):", '  File "a.py", line 1, in f', "ImportError: no x"]
    logged = [f"ERROR 01-02 03:04:05 [a.py:9] {line}" for line in traceback]
    assert errors_in("\n".join(logged))[-1].caught
    assert not errors_in("\n".join([*logged, *traceback]))[-1].caught
