"""A project whose branch grows, and ticks of the watch on it, in this process."""

import functools
import json

from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import Observation

from .command import script
from .inside import in_process
from .pretending import Pretend
from .repositories import Repo, git

# The file `bug` holds the error to fail with.
PROBE = 'echo "$BISECTBOT_COMMIT" >> {log}\nif [ -f {file} ]; then echo "ValueError: $(cat {file})"; exit 1; fi'


class Branch:
    def __init__(self, folder):
        self.folder, self.repo, self.flags = folder, Repo(folder / "project"), []
        self._count, self._files, self._log = 0, {}, folder / "runs.log"
        self._log.touch()
        (folder / "bisectbot.yaml").write_text("sandbox: never\n")  # the probes write to that log
        self.runner = None
        self.probes = [self.probe("probe.sh")]
        self.push({})

    def probe(self, name, file="bug"):
        self._files[name] = file
        return script(self.folder / name, PROBE.format(log=self._log, file=file)).name

    def push(self, *changes, onto=None, subject=None):
        """One commit for each change, and their hashes. With `onto`, it is a force-push."""
        parents, numbers = None if onto is None else [self.repo.number(onto)], []
        for files in changes:
            self._count += 1
            numbers.append(self.repo.commit({f"file{self._count}": "x", **files}, subject, parents=parents))
            parents = None
        self.repo.save()
        return [self.repo[number] for number in numbers]

    def without_processes(self, *files):
        """For tests that aren't about running. The probe fails on the first of `files` that is there, or on its own."""

        @functools.cache
        def outcome(path, probe, commit):
            there = git(path, "ls-tree", "--name-only", commit).split()
            name = next((name for name in files or [self._files[probe]] if name in there), None)
            return errors_in(f"ValueError: {git(path, 'show', f'{commit}:{name}')}") if name else ()

        def observe(commit, assignment):
            self._log.write_text(f"{self._log.read_text()}{commit}\n")
            errors = outcome(self.runner.repository.path, assignment.experiment.probe.name, commit)
            return Observation(commit=commit, status=len(errors), errors=errors, probe_log="none.log")

        self.runner = Pretend(observe)

    @property
    def head(self):
        return git(self.repo.path, "rev-parse", "main")

    @property
    def runs(self):
        return self._log.read_text().split()

    def words(self, *more):
        probes = [word for probe in self.probes for word in ("--probe", probe)]
        return ["watch", "--repo", str(self.repo.path), "--branch", "main", *probes, "--once", *self.flags, *more]

    def command(self, *more):
        return in_process(*self.words(*more), open_executor=self.runner)

    def tick(self, *more):
        """Each probe's status, and the commit that it names."""
        done = self.command("--json", *more)
        assert done.status == 0, done.out
        return [(one["status"], one["result"] and one["result"]["culprit"]) for one in json.loads(done.out)["checks"]]
