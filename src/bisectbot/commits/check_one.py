"""Test one commit, once or a few times."""

import shlex
from dataclasses import dataclass

from ..engine.journal import open_journal
from ..engine.request import Setup
from ..engine.verdicts import Judge, timeout_for
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..observations import Entry
from ..results import CommitInfo, Run
from ..runners.runner import Job


@dataclass(frozen=True)
class Checkup:
    id: str
    commit: CommitInfo
    runs: list[Run]
    machine: dict[str, str]
    logs: str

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


def check_commit(setup: Setup, revision: str, repeat: int, context: Context) -> Checkup:
    if repeat < 1:
        raise Mistake(f"--repeat must be above 0, not {repeat}.")
    bench = Workbench(setup, context, [revision])
    (sha,) = bench.commits
    bench.check([sha])
    command = shlex.join(["bisectbot", "check", revision, *setup.flags()])
    judge = Judge.of_single_runs(setup)
    with open_journal(
        bench, bench.key("check", sha), f"{bench.probe.name} at {revision}", command, fresh=True
    ) as journal:
        for number in range(1, repeat + 1):
            journal.tell(stage=f"run {number} of {repeat}")
            seen = journal.observe(
                Job(sha, setup.builds, timeout_for(setup, [], context.config.min_timeout)), context.cancel
            )
            if not seen.started:
                raise Mistake(f"At {journal.commit(sha).label}, {seen.why_not_started}")
            journal.add(entry := Entry(observation=seen, phase="check"))
            journal.announce(judge.run(entry))
            if not seen.probe_log:
                break
        checkup = Checkup(
            journal.id, journal.commit(sha), list(map(judge.run, journal.entries)), seen.machine, str(journal.logs)
        )
        bench.store.update(journal.id, checkup.summary)
    return checkup
