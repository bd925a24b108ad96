"""From diffs, tracebacks, traces and words to the commits that they point to."""

import os
import subprocess
import sys

import pytest

from bisectbot.bisect.prior import weights
from bisectbot.bisect.prior.diffs import read_diffs, words_in
from bisectbot.bisect.prior.user_hints import suspected_commits
from bisectbot.errors import Mistake
from bisectbot.history.hunks import TOP_LEVEL
from bisectbot.history.repository import Repository
from bisectbot.probe.code_run import frames_in, install_tracer, read_trace
from support.repositories import Repo

ENGINE = """LIMIT = {}


class Engine:
    size = {}

    def step(self):
        return {}

    async def stop(self):
        return {}


RETRIES = {}
"""


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Commits 1 to 5 each change one place in the engine."""
    folder = tmp_path_factory.mktemp("clues")
    repo = Repo(folder / "repo")
    for number in range(6):
        text = ENGINE.format(*(int(place < number) for place in range(5)))
        repo.commit({"src/pkg/engine.py": text, "quiet/file": ""}, f"Change (#{100 + number})")
    repo.commit({"csrc/scale kernel.cu": "int kv_scale;\n" * 2000, "pkg/other/engine.py": "x = 1\n"})
    repo.commit({"logo.png": b"\0\1", "notes/é.md": "diff --git a/x b/x\n" + "f" * 40 + "\n"}, "Add preemption")
    repo.commit({"side": "1"}, branch="side", parents=[5])
    repo.commit({"side": "1"}, "Merge pull request #7 from side", parents=[7, 8])
    repo.save()
    (repository := Repository(str(repo.path), folder / "cache")).sync()
    diffs = read_diffs(repository, [repo[number] for number in range(1, 10)])
    return repo, repository, diffs, {sha: commit.subject for sha, commit in repository.commits(diffs).items()}


def numbered(repo, scores):
    return {repo.number(sha): score for sha, score in scores.items()}


def test_a_diff_has_its_files_functions_and_size(history):
    repo, _, diffs, _ = history
    changed = [diffs[repo[number]].files["src/pkg/engine.py"] for number in range(1, 6)]
    assert changed == [{TOP_LEVEL}, {TOP_LEVEL}, {"step"}, {"stop"}, {"stop", TOP_LEVEL}]
    assert [diffs[repo[number]].lines for number in (3, 6, 7, 9)] == [2, 2001, 2, 0]
    assert set(diffs[repo[7]].files) == {"logo.png", "notes/é.md"}
    assert set(diffs[repo[6]].files) == {"csrc/scale kernel.cu", "pkg/other/engine.py"}


def test_a_diff_is_the_same_alone_as_among_others(history):
    _, repository, diffs, _ = history
    for sha, diff in diffs.items():
        alone = read_diffs(repository, [sha])[sha]
        assert (alone.files, alone.lines) == (diff.files, diff.lines)
        assert set(alone.words.split()) == set(diff.words.split())


def test_frames_are_read_as_python_pytest_and_compilers_print_them():
    text = """(Worker pid=1) ERROR 07-01 [core.py:586]   File "C:\\env\\pkg\\engine.py", line 8, in step
        \x1b[1m\x1b[31mtests/test_it.py\x1b[0m:12: in test_it
        check failed at ./csrc/kernel.cu:44; see https://example.invalid:80"""
    assert frames_in(text) == [
        ("C:/env/pkg/engine.py", "step"),
        ("tests/test_it.py", "test_it"),
        ("csrc/kernel.cu", ""),
    ]


@pytest.mark.parametrize("prefix", ["WARNING 11-15 16:43:50 sampler.py:57]", "INFO 07-01 16:43:50 [v1/core.py:586]"])
def test_the_place_that_a_logger_prints_is_no_frame(prefix):
    assert frames_in(f"{prefix} Using None for EOS") == []
    assert frames_in(f'{prefix}   File "pkg/engine.py", line 8, in step') == [("pkg/engine.py", "step")]


def test_another_machines_traceback_points_to_the_function_and_less_to_its_file(history):
    repo, _, diffs, _ = history
    found = weights.by_traceback(diffs, [("/usr/lib/site-packages/pkg/engine.py", "step")], "the hint")
    assert numbered(repo, found.scores) == {1: 0.3, 2: 0.3, 3: 1, 4: 0.3, 5: 0.3}
    assert found.reasons[repo[3]] == "changes step in src/pkg/engine.py, in the hint"


def test_a_trace_points_to_what_ran_and_to_what_it_cannot_see(history):
    repo, _, diffs, _ = history
    found = weights.by_trace(diffs, {"src/pkg/engine.py": (TOP_LEVEL, "step"), "side": ()}, {repo[6]})
    assert numbered(repo, found.scores) == {1: 1, 2: 1, 3: 1, 4: 0.3, 5: 1, 6: 1, 8: 1}
    assert not weights.by_trace(diffs, {}, {repo[6]}).scores


def test_only_rare_words_count(history):
    repo, _, diffs, subjects = history
    found = weights.by_words(diffs, subjects, words_in(b"The engine's KV_SCALE is wrong after preemption"))
    assert set(numbered(repo, found.scores)) == {6, 7}
    assert "kv_scale" in found.reasons[repo[6]]


@pytest.mark.parametrize(
    ("suspect", "numbers"),
    [("#103", [3]), ("#7", [8, 9]), ("#999", []), ("./csrc/", [6]), ("*.png", [7]), ("main~2", [6]), ("quiet", [])],
)
def test_a_suspect_is_a_pull_request_a_path_or_a_revision(history, suspect, numbers):
    repo, *rest = history
    assert sorted(map(repo.number, suspected_commits(*rest, suspect))) == numbers


def test_a_mistyped_suspect_is_refused(history):
    with pytest.raises(Mistake, match=r"Did you mean 'logo\.png'"):
        suspected_commits(*history[1:], "logo.pgn")


def test_the_tracer_follows_threads_and_children_and_survives_a_kill(tmp_path):
    checkout, tracer, other = tmp_path / "check out", tmp_path / "tracer", tmp_path / "other"
    checkout.mkdir()
    other.mkdir()
    (other / "sitecustomize.py").write_text("print('the other one ran')")
    (checkout / "table.json").write_text("{}")
    (checkout / "code_.py").write_text(
        "".join(f"def {name}(): pass\n" for name in ("thread", "fork", "child", "never"))
    )
    program = """if True:
        import code_, os, subprocess, sys, threading
        (one := threading.Thread(target=code_.thread)).start(); one.join()
        os.wait() if os.fork() else (code_.fork(), os._exit(0))
        subprocess.run([sys.executable, "-c", "import code_; code_.child()"])
        open("table.json"); os.kill(os.getpid(), 9)"""
    install_tracer(tracer)
    variables = os.environ | {"PYTHONPATH": f"{tracer}:{other}:{checkout}", "BISECTBOT_CHECKOUT": str(checkout)}
    done = subprocess.run([sys.executable, "-uc", program], cwd=checkout, env=variables, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("the other one ran\n" * 2, "")
    assert read_trace(tracer, checkout) == {"code_.py": (TOP_LEVEL, "child", "fork", "thread"), "table.json": ()}


def test_the_tracer_notes_a_function_that_is_read_and_never_called(tmp_path):
    """As torch.compile does with one that it inlines."""
    (tmp_path / "layer.py").write_text("def inlined(): pass\ndef unused(): pass\n")
    tracer = install_tracer(tmp_path / "tracer")
    variables = os.environ | {"PYTHONPATH": str(tracer), "BISECTBOT_CHECKOUT": str(tmp_path)}
    program = "import dis, layer; assert list(dis.get_instructions(layer.inlined.__code__))"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=variables, check=True)
    assert read_trace(tracer, tmp_path)["layer.py"] == (TOP_LEVEL, "inlined")
