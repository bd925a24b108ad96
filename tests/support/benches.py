"""Test single commits in this process, through the real recipe and machine."""

import threading
from pathlib import Path

from bisectbot.builds.cache import Cache
from bisectbot.commands.parts import open_parts
from bisectbot.commands.run import bisect
from bisectbot.executors.executor import JobHandle, Submission
from bisectbot.model.request import Request, Setup
from bisectbot.model.variants import Job, Purpose

from .inside import context


def search_in_process(repo, probe, config=None, **flags):
    return bisect(Request(repo=str(repo.path), probe=str(probe), good="good", bad="bad", **flags), context(config))


class Bench:
    """It calls the machine itself, so it needs no open executor."""

    def __init__(self, repo, probe, config=None, **flags):
        self.setup, self.context = Setup(repo=str(repo.path), probe=str(probe), **flags), context(config)
        with open_parts(self.setup, self.context, ["bad"]) as parts:
            self.parts, self.machine = parts, parts.executor.machines
        self.repository, self.recipe, self.plain = parts.repository, parts.builds.recipe, parts.variant
        self.keys_of, self.unmade = parts.builds.keys_of, parts.builds.unmade
        self.repo, self.notices, self.doings = repo, self.context.listener.heard, []
        self.cache, self.logs = Cache(self.context.home.cache), Path(self.context.home.logs("test"))
        self.cancel = threading.Event()

    def check(self, ends, commits=None):
        self.parts.builds.check(self.plain(""), ends, commits)

    def test(self, number, build_only=False, **variant):
        job = Job(self.plain(self.repo[number]).but(**variant), Purpose(kind="check"), build_only=build_only)
        submission = Submission(job, self.parts.workloads.load(job.variant.workload), "test", self.logs / str(number))
        return self.machine.run(submission, JobHandle(self.cancel, self.doings.append))

    def says(self, number, **job):
        """What a passing probe printed there."""
        log = self.logs / f"{number}-probe.log"
        log.unlink(missing_ok=True)
        self.last = seen = self.test(number, **job)
        assert seen.passed, seen
        return log.read_text().strip()
