"""Undoings that take away a name which later code needs. The runs are pretended."""

from bisectbot.commands.run import bisect
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from support.inside import context
from support.pretending import PASS, Pretend
from support.repositories import Repo

LACKING = Error(rank=Rank.EXCEPTION, kind="NameError", text="x", line="NameError: name 'Snapshot' is not defined")


def test_one_run_shows_that_several_undoings_lack_a_name(tmp_path):
    edits = {
        0: {"bug.py": "x = 1\n", "memory.py": "from old import Size\n", "other.py": "y = 1\n"},
        2: {"bug.py": "x = FLAW\n", "memory.py": "from new import Size, Snapshot\n", "other.py": "y = 2\nz = 2\n"},
        4: {"user.py": "Snapshot()\n", "other.py": "y = 3\nz = 2\n"},
    }
    repo = Repo(tmp_path / "repo")
    for number in range(7):
        repo.commit({f"log/{number}": "x"} | edits.get(number, {}), tag={0: "good", 6: "bad"}.get(number))
    repo.save()

    def observe(commit, _):
        bug, memory, user = runner.repository.read([(commit, name) for name in ("bug.py", "memory.py", "user.py")])
        if user and "Snapshot" not in str(memory):
            return Observation(commit=commit, status=1, probe_log="log", errors=[LACKING])
        failure = Observation(commit=commit, status=1, probe_log="log", frames=[("bug.py", "f")])
        return failure if "FLAW" in str(bug) else PASS

    runner = Pretend(observe)
    result = bisect(
        Request(good="good", bad="bad", command=("true",), repo=str(repo.path)), context(open_executor=runner)
    )
    assert result.culprit == repo[2]
    assert [run.verdict for run in result.runs if run.phase == "revert"] == ["other", "pass"]
