"""A project whose tests fail by the files in `bugs/`, logs in CI's forms, and a pytest that is a function call."""

import sys
from pathlib import Path
from urllib.parse import unquote

from bisectbot.ci.ids import holds
from bisectbot.logparse.junit import Case, outcomes_of
from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import Observation

from .pretending import Pretend
from .repositories import Repo

PIPELINE = """\
steps:
- label: Unit %N
  key: unit
  commands:
  - export MODE=fast
  - pytest -v -s -x unit --shard-id=$$BUILDKITE_PARALLEL_JOB
- label: Distributed
  key: distributed
  num_devices: 4
  commands:
  - pytest -v -s distributed
"""
FILES = ["unit/test_a.py", "unit/test_b.py", "distributed/test_tp.py"]


def project(path, count, changes, files=None):
    """`changes` maps a commit's number to the bugs that come (`name`) or go (`-name`) there."""
    Path("bisectbot.yaml").write_text(f"python: {sys.executable}\nenv: {{PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}\n")
    repo = Repo(path)
    first = {".buildkite/tests.yaml": PIPELINE} | {f"tests/{name}": "" for name in FILES}
    for number in range(count + 1):
        own = {f"bugs/{bug.lstrip('-')}": None if bug[0] == "-" else "" for bug in changes.get(number, "").split()}
        own |= (files or {}).get(number, {})
        own = own if number else first | own
        repo.commit({f"notes/{number}": "", **own}, tag={0: "good", count: "bad"}.get(number))
    return repo.save()


class PretendPytest(Pretend):
    """`tests` maps each id to a function of the commit's bugs and the tests that ran before.

    That gives whether it fails, an error's line, "skip", or "crash".
    """

    def __init__(self, tests):
        super().__init__(self._run)
        self.tests, self.commands = tests, []

    def _run(self, commit, spec):
        probe = spec.experiment.probe
        self.commands.append(probe.name)
        bugs = {name[5:] for name in self.repository.git("ls-tree", "--name-only", commit, "bugs/").split()}
        bugs |= {"pinned"} if probe.files else set()
        wanted, cases = [unquote(word) for word in probe.words], []
        for test in (test for test in self.tests if any(holds(word, test) for word in wanted)):
            how = self.tests[test](bugs, [case.test for case in cases])
            error = how if isinstance(how, str) else "AssertionError: wrong"
            outcome = "skipped" if how == "skip" else "failed" if how else "passed"
            cases.append(Case(test, outcome, error, finished=how != "crash"))
            if how == "crash":
                break
        status = -11 if not all(case.finished for case in cases) else int(any(c.outcome == "failed" for c in cases))
        facts = {"tests": outcomes_of(cases), "errors": errors_in("", cases), "status": status}
        return Observation(commit=commit, seconds=1.0, probe_log="probe.log", **facts)


def fails_with(bug):
    return lambda bugs, before: bug in bugs


def buildkite_log(failed, passed=(), commit=None, error="AssertionError: wrong", ending=""):
    """As the agent stores it: with times, colours inside the ids, and doubled carriage returns."""
    lines = ["~~~ Preparing working directory"]
    lines += [f"\x1b[90m$\x1b[0m git checkout -f {commit}"] if commit else []
    if failed or passed:
        lines.append("\x1b[1m===== test session starts =====\x1b[0m")
        for test in sorted([*passed, *failed]):
            lines += [f"{test} \x1b_bk;t=1780000000001\x07INFO [core.py:1] starting", ""]
            lines.append("\x1b[31mFAILED\x1b[0m" if test in failed else "\x1b[32mPASSED\x1b[0m")
        lines.append("\x1b[36m\x1b[1m===== short test summary info =====\x1b[0m")
        for test in failed:
            coloured = test.replace("::", "::\x1b[1m", 1)
            lines.append(f"\x1b[31mFAILED\x1b[0m {coloured}\x1b[0m - {error}")
        lines.append(f"\x1b[31m===== {len(failed)} failed, {len(passed)} passed in 61.20s (0:01:01) =====\x1b[0m")
    lines += [ending, "^^^ +++", "\x1b[31m🚨 Error: The command exited with status 1\x1b[0m"]
    return "".join(f"\x1b_bk;t={1780000000000 + number}\x07{line}\r\r\n" for number, line in enumerate(lines)).encode()
