"""Test one commit, once or a few times."""

import shlex
from dataclasses import dataclass

from ..engine.trials import repeat
from ..engine.verdicts import Judge
from ..errors import Mistake
from ..model.repairs import Repair
from ..model.request import Setup
from ..model.results import CommitInfo, Run
from ..model.variants import Job, Purpose
from .parts import Context, open_loop, open_parts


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
    with open_parts(setup, context, [revision]) as parts:
        (sha,), store = parts.commits, parts.store
        judge, variant = Judge.of_single_runs(parts.rules.criterion), parts.variant(sha)
        parts.builds.check(variant, [sha])
        key, purpose = parts.key("check", sha), Purpose(kind="check", series=f"of {count}")
        parts.released.adopt(key, "check", sha)
        earlier = store.runs.entries(store.latest_id(key) or "")
        same_check = all(one.purpose == purpose and one.observation.probe_log for one in earlier)
        resumes = same_check and 0 < len(earlier) < count
        title = f"{parts.workloads.own.probe.name} at {revision}"
        command = shlex.join(["bisectbot", "check", revision, *setup.flags()])
        with open_loop(parts, key, title, command, anew=not resumes) as loop:
            journal = loop.journal
            last = repeat(loop, Job(variant, purpose, parts.rules.time_limit([])), count, judge)[-1]
            if not last.started:
                raise Mistake(f"At {journal.commit(sha).label}, {last.why_not_started}")
            runs = list(map(judge.run, journal.entries))
            logs = str(journal.logs)
            checked = CheckedCommit(journal.id, journal.commit(sha), runs, last.machine, logs, last.repairs)
            store.update(journal.id, checked.summary)
            return checked
