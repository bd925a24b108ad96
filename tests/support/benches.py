"""Test single commits in this process, through the real recipe and runner."""

import threading
from pathlib import Path

from bisectbot.commands.run import bisect
from bisectbot.engine.request import Request, Setup
from bisectbot.engine.workbench import Workbench
from bisectbot.executors.executor import Job, JobHandle
from bisectbot.model.variants import Purpose

from .inside import context


def search_in_process(repo, probe, config=None, **flags):
    return bisect(Request(repo=str(repo.path), probe=str(probe), good="good", bad="bad", **flags), context(config))


class Bench(Workbench):
    def __init__(self, repo, probe, config=None, **flags):
        super().__init__(Setup(repo=str(repo.path), probe=str(probe), **flags), context(config), ["bad"])
        self.repo, self.notices, self.doings = repo, self.context.listener.heard, []
        self.logs = Path(self.context.home.logs("test"))
        self.cancel = threading.Event()

    def test(self, number, build_only=False, **variant):
        handle = JobHandle("test", self.logs / str(number), self.cancel, self.doings.append)
        job = Job(self.plain(self.repo[number]).but(**variant), Purpose(kind="check"), build_only=build_only)
        return self.runner.run(job, handle)

    def says(self, number, **job):
        """What a passing probe printed there."""
        log = self.logs / f"{number}-probe.log"
        log.unlink(missing_ok=True)
        self.last = seen = self.test(number, **job)
        assert seen.passed, seen
        return log.read_text().strip()
