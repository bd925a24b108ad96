"""A small project with a planted bug, a probe that can be held up, and the bot in this process."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bisectbot.bot import actions, poller
from bisectbot.bot.bot import open_bot
from bisectbot.bot.events import read_event
from bisectbot.commands.parts import Context
from bisectbot.config.settings import load_config
from bisectbot.system.home import Home

from . import octokit
from .command import script, wait_until
from .github_stand_in import QuickClock
from .inside import Notices
from .repositories import Repo

SEARCH = "/bisect good=v0.1.0 bad=v0.2.0 probe=small confidence=0.6"  # few runs: these tests are about the bot
PROBE = """\
# --- probe
# summary: Fails once the number is too large.
# hints: ['too large']
# params: {{batch: 1, model: ""}}
# ---
n=$(cat n)
echo "$n" >> {folder}/runs
if [ -e {folder}/hold ] && [ "$(wc -l < {folder}/runs)" -ge "$(cat {folder}/hold)" ]; then
  touch {folder}/held
  while [ -e {folder}/hold ]; do sleep 0.05; done
fi
if [ "$n" -ge 3 ]; then echo "ValueError: too large"; exit 1; fi
"""


class Project:
    def __init__(self, folder):
        self.folder, self.repo = folder, Repo(folder / "code")
        for number in range(6):
            subject = "Make it larger for @someone, fixes #9 (#42)" if number == 3 else None
            self.repo.commit({"n": f"{number}\n"}, subject, tag={0: "v0.1.0", 5: "v0.2.0"}.get(number))
        self.culprit = self.repo.save()[3]
        self.probe = script(folder / "probes" / "small.sh", PROBE.format(folder=folder))
        self.configure()

    def configure(self, sandbox="never", more="", **bot):
        section = json.dumps({"interval": 0.2, **bot})
        (self.folder / "bisectbot.yaml").write_text(f"probe_dirs: [probes]\nsandbox: {sandbox}\nbot: {section}\n{more}")

    @property
    def runs(self):
        return (self.folder / "runs").read_text().split() if (self.folder / "runs").exists() else []

    def hold(self, at_run=1):
        (self.folder / "hold").write_text(f"{at_run}\n")

    def wait_until_held(self):
        wait_until((self.folder / "held").exists)

    def release(self):
        (self.folder / "hold").unlink(missing_ok=True)


class Scene(Project):
    def __init__(self, folder, github):
        super().__init__(folder)
        self.github, self.name, self.log = github, github.name, Notices()
        github.open_issue()

    def comment(self, body=SEARCH, by="maintainer", issue=1, action="created"):
        """Posts it, and returns the file with its event."""
        event, comment = octokit.event(action), self.github.add_comment(issue, body, by)
        event |= {"comment": comment, "issue": self.github.issues[issue], "sender": comment["user"]}
        event["repository"]["clone_url"] = self.repo.path.as_uri()
        path = self.folder / f"event-{comment['id']}.json"
        path.write_text(json.dumps(event))
        return path

    def bot(self, home="home", repo=None, cancel=None):
        context = Context(Home.at(self.folder / home), load_config(), self.log, cancel=cancel or threading.Event())
        return open_bot(self.name, context, repo, self.repo.path.as_uri(), clock=QuickClock())

    def handle(self, event, home="home", repo=None, cancel=None, **options):
        trigger = read_event(event if isinstance(event, Path) else self.comment(event)).trigger()
        return trigger and actions.handle(self.bot(home, repo, cancel), trigger, **options)

    def serve_once(self):
        poller.serve(self.bot(), once=True)

    @contextmanager
    def meanwhile(self, work, at_run=1):
        """The block runs while `work` is held up in the probe. It is given the future of what that returns."""
        self.hold(at_run)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work)
            try:
                wait_until(lambda: future.done() or (self.folder / "held").exists())
                assert not future.done(), future.result()
                yield future
            finally:
                self.release()
