"""Fill a store with stopped work of every kind, and write it as a fixture.

    PYTHONPATH=tests python tests/store/make_fixture.py VERSION [SOURCE]

SOURCE is the `src` folder of the release that is to do the work, by default this one's. Until a
release is out, make its fixture again whenever the key changes on purpose. After that, never.
"""

import json
import os
import re
import shlex
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support import broken_server
from support import fixed_world as world
from support.ci_services import TOKEN, Buildkite
from support.command import bisectbot, finish, start, wait_until
from support.github_stand_in import StandIn
from support.red_ci import buildkite_log
from support.repositories import git

HERE = Path(__file__).resolve().parent
TODAY = HERE.parents[1] / "src"
# Finds the release's source without a variable, since that would be part of the keys.
RUN_FROM = "import sys; sys.path.insert(0, sys.argv.pop(1)); from bisectbot.cli.app import main; main()"


class Release:
    def __init__(self, name, source, folder):
        self.name, self.source, self.folder = name, source, folder
        self.repo = world.lay_out(folder)

    def start(self, words, github=None, **more):
        program = [sys.executable, "-c", RUN_FROM, self.source]
        variables = world.variables(self.folder, github) | more
        return start(*words, program=program, cwd=self.folder, env=variables)

    def run(self, *words, github=None):
        if self.source == TODAY:  # several times quicker
            os.environ.clear()
            os.environ.update(world.variables(self.folder, github))
            done = bisectbot(*words)
        else:
            done = finish(self.start(words, github))
        print(shlex.join(words), done.err[-300:], sep="\n")
        return done

    def interrupt(self, words, at, github=None):
        """Stop it while the probe runs at this commit."""
        process = self.start(words, github, BISECTBOT_HANG_AT=str(at))

        def hanging():
            assert process.poll() is None, process.communicate()
            logs = self.folder.glob("home/state/logs/*/*-probe.log")
            return [log for log in logs if "it hangs" in log.read_text()]

        try:
            for log in wait_until(hanging):
                log.unlink()
        finally:
            process.terminate()
            finish(process)


def searches(release):
    questions = list(world.QUESTIONS)
    if release.name == "0.1.0":
        del questions[questions.index("env") + 1 :]
    ids = {}
    for question in questions:
        budget = {"env": 12, "serve": 2, "changed probe": 2}.get(question, 4)
        stopped = release.run(*world.words_of(question, budget)).json
        assert stopped["outcome"] == "inconclusive" and stopped["runs"] == budget, stopped
        ids[question] = stopped["id"]
    finished = release.run(*world.words_of("scripts"), "named").json
    assert finished["culprit"] == release.repo[world.CULPRIT], finished
    ids["finished"] = finished["id"]
    if release.name != "0.1.0":
        assert release.run("mark", ids["marked"], release.repo[3], "skip").status == 0
        release.run("explain", ids["finished"], "--max-runs", "3")
    return ids


def watch(release):
    """Two nights at one speed. On the third it is slower, and the tick is stopped in its search."""
    words = shlex.split(world.WATCH)
    for head in (0, 1):
        git(release.repo.path, "branch", "--force", "nightly", release.repo[head])
        assert release.run(*words).status == 0
    git(release.repo.path, "branch", "--force", "nightly", release.repo[7])
    release.interrupt(words, at=world.CULPRIT)


def bot(release):
    """One job is done, in a sandbox. The next is stopped half way."""
    github, words = StandIn(), shlex.split(world.BOT)
    github.open_issue()
    github.add_comment(1, f"{world.COMMENT} batch=4", "maintainer")
    assert release.run(*words, "--config", "confined.yaml", github=github).status == 0
    assert release.repo[world.CULPRIT][:9] in github.said()[-1], github.said()
    github.add_comment(1, world.COMMENT, "maintainer")
    release.interrupt(words, at=world.CULPRIT, github=github)
    github.stop()


def other_results(release):
    """A red run, a comparison, a reproduction and a pipeline's night. They came with 0.3.0."""
    repo, commands = broken_server.lay_out(release.folder)
    for words in commands.values():
        assert release.run(*words).status == 0
    buildkite = Buildkite()
    buildkite.add_build(repo[0], unit=None)
    buildkite.add_build(repo[1], unit=buildkite_log([broken_server.TEST]))
    words = [
        "watch",
        "--once",
        "--pipeline",
        f"{buildkite.url}/acme/ci",
        "--repo",
        repo.path,
        "--config",
        "served.yaml",
    ]
    done = finish(release.start(words, BUILDKITE_API_URL=buildkite.url, BUILDKITE_API_TOKEN=TOKEN))
    buildkite.stop()
    assert repo[1][:9] in done.out, done.out + done.err


def main(name, source=TODAY):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        release = Release(name, source, Path(folder))
        ids = searches(release)
        watch(release)
        bot(release)
        if name not in ("0.1.0", "0.2.0"):
            other_results(release)
        path = release.folder / "home" / "state" / "bisectbot.sqlite"
        with closing(sqlite3.connect(path)) as store:
            (schema,) = store.execute("PRAGMA user_version").fetchone()
            lines = [f"-- {json.dumps(ids)}", *store.iterdump(), f"PRAGMA user_version = {schema};", ""]
    dump = "\n".join(lines).replace(folder, "/example/folder")
    dump = dump.replace(str(Path(source).parent), "/example/bisectbot")
    dump = re.sub(r'"shown":\[.*?\]', '"shown":[]', dump)  # this machine's; a sandbox lists them anew
    for python in (sys.prefix, sys.base_prefix):
        if python != "/usr":
            dump = dump.replace(python, "/example/python")
    (HERE / "fixtures" / f"release-{name}.sql").write_text(dump)


if __name__ == "__main__":
    main(*sys.argv[1:])
