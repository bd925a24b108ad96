"""Test one commit, once or a few times."""

import shlex
from dataclasses import dataclass

from ..engine.journal import open_journal
from ..engine.loop import Loop
from ..engine.request import Setup
from ..engine.time_limits import timeout_for
from ..engine.trials import repeat
from ..engine.verdicts import Judge
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..executors.executor import Job
from ..model.repairs import Repair
from ..model.results import CommitInfo, Run
from ..model.variants import Purpose


@dataclass(frozen=True)
class CheckedCommit:
    id: str
    commit: CommitInfo
    runs: list[Run]
    machine: dict[str, str]
    logs: str
    repairs: tuple[Repair, ...]

    def count(self, verdict: str) -> int:
        return sum(run.verdict == verdict for run in self.runs)

    @property
    def verdict(self) -> str:
        return "bad" if self.count("fail") else "good" if self.count("pass") else "untestable"

    @property
    def summary(self) -> str:
        if self.verdict == "untestable":
            return f"{self.commit.label} is untestable: {self.runs[-1].detail}"
        return f"{self.commit.label} is {self.verdict}: it fails {self.count('fail')} of {len(self.runs)}."


def check_commit(setup: Setup, revision: str, count: int, context: Context) -> CheckedCommit:
    """Each check makes new runs, unless the same one was interrupted."""
    if count < 1:
        raise Mistake(f"--repeat must be above 0, not {count}.")
    with Workbench(setup, context, [revision]) as bench:
        (sha,), judge = bench.commits, Judge.of_single_runs(setup)
        bench.check([sha])
        key, purpose = bench.key("check", sha), Purpose(kind="check", series=f"of {count}")
        earlier = bench.store.entries(bench.store.latest_id(key) or "")
        same_check = all(one.purpose == purpose and one.observation.probe_log for one in earlier)
        resumes = same_check and 0 < len(earlier) < count
        command = shlex.join(["bisectbot", "check", revision, *setup.flags()])
        with open_journal(bench, key, f"{bench.probe.name} at {revision}", command, fresh=not resumes) as journal:
            job = Job(bench.plain(sha), purpose, timeout_for(setup, [], context.config.min_timeout))
            last = repeat(Loop(journal), job, count, judge)[-1]
            if not last.started:
                raise Mistake(f"At {journal.commit(sha).label}, {last.why_not_started}")
            runs = list(map(judge.run, journal.entries))
            logs = str(journal.logs)
            checked = CheckedCommit(journal.id, journal.commit(sha), runs, last.machine, logs, last.repairs)
            bench.store.update(journal.id, checked.summary)
            return checked
