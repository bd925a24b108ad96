"""What a release left half done goes on under the same id. No key of a fixture is rewritten here.

If only the fixture of the coming release fails, then today's key has changed. If that is meant,
make that fixture again with `make_fixture.py`. If a released one fails, mend store/migrations/.
"""

import json
import os
import platform
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bisectbot.commands.origin import origins
from bisectbot.store.store import Store
from bisectbot.store.tracks import tracks_in
from bisectbot.system.home import Home
from bisectbot.system.processes import why_no_sandbox
from support import fixed_world as world
from support.github_stand_in import StandIn
from support.inside import in_process
from support.repositories import git

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = ("0.1.0", "0.2.0", "0.3.0")
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the keys name that processor")


def ids_in(release):
    """Each question's search, from the fixture's first line."""
    with (FIXTURES / f"release-{release}.sql").open() as file:
        return json.loads(file.readline().removeprefix("--"))


class Upgraded:
    """The user's folder, with the store as the release left it."""

    def __init__(self, release, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.repo, self.ids = world.lay_out(folder), ids_in(release)
        self.culprit = self.repo[world.CULPRIT]
        self.set_variables()
        self.store = Store(Home.default())
        self.store.path.parent.mkdir(parents=True)
        dump = (FIXTURES / f"release-{release}.sql").read_text()
        with closing(sqlite3.connect(self.store.path)) as file:
            file.executescript(dump.replace("/example/folder", str(folder)))

    def set_variables(self, github=None):
        for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
            self.monkeypatch.delenv(name)
        for name, value in world.variables(self.folder, github).items():
            self.monkeypatch.setenv(name, value)

    def runs(self, search_id):
        return [entry for entry in self.store.runs.entries(search_id) if entry.purpose.is_a_run]

    def all_ids(self):
        return {search.id for search in self.store.searches(limit=100)}


@pytest.fixture
def old(release, tmp_path, monkeypatch):
    return Upgraded(release, tmp_path, monkeypatch)


STOPPED = [(release, one) for release in RELEASES[:2] for one in world.QUESTIONS if one in ids_in(release)]
TO_THE_END = [("0.1.0", "build"), ("0.1.0", "metric"), ("0.2.0", "auto"), ("0.2.0", "marked")]
OF_TODAY = [("0.3.0", one) for one in ("command", "named probe", "build", "env", "files", "serve")]


@pytest.mark.parametrize(("release", "question"), [*STOPPED, *OF_TODAY])
def test_a_stopped_search_is_found_by_its_question(old, question):
    before = old.runs(old.ids[question])

    done = in_process(*world.words_of(question, max_runs=len(before)))

    assert done.json["id"] == old.ids[question], done.err
    assert f"going on after {len(before)} runs" in done.err
    assert [run.number for run in old.runs(done.json["id"])] == [run.number for run in before]


@pytest.mark.slow
@pytest.mark.parametrize(("release", "question"), TO_THE_END)
def test_it_goes_on_to_the_culprit_without_testing_its_ends_anew(old, question):
    before = len(old.runs(old.ids[question]))

    result = in_process(*world.words_of(question)).json

    assert (result["id"], result["culprit"]) == (old.ids[question], old.culprit)
    later = old.runs(result["id"])[before:]
    if question != "metric":  # four runs don't yet show that the ends differ
        assert old.repo[8] not in [run.variant.source for run in later if run.purpose.kind == "ends"]
    if question == "marked":
        assert old.repo[3] not in [run.variant.source for run in later]


@pytest.mark.parametrize("release", RELEASES[:2])
def test_env_goes_on_to_the_cause_and_knows_the_mixtures_that_it_tried(old):
    result = in_process(*world.words_of("env")).json

    assert result["id"] == old.ids["env"]
    assert [cause["name"] for cause in result["causes"]] == ["MODE"]
    names = {name for run in old.runs(result["id"]) for name in run.variant.settings.env}
    assert names == {"MODE", "COLOUR", "SIZE"}


@pytest.mark.parametrize("release", ["0.2.0"])
def test_the_numbers_of_a_probe_that_now_counts_otherwise_are_kept_but_not_used(old):
    search_id = old.ids["changed probe"]
    in_process(*world.words_of("changed probe", max_runs=3))

    assert [run.purpose.is_search for run in old.runs(search_id)] == [False, False, True]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("change", ["probe", "variable"])
def test_another_question_gets_another_search(old, change, monkeypatch):
    if change == "probe":
        Path("plain.sh").write_text("#!/bin/sh\nexit 0\n")
    else:
        monkeypatch.setenv("VLLM_LOGGING_LEVEL", "DEBUG")

    assert in_process(*world.words_of("scripts", max_runs=1)).json["id"] not in old.ids.values()


@pytest.mark.parametrize("release", RELEASES[:2])
def test_a_finished_search_is_explained_and_a_stopped_explanation_goes_on(old, release):
    before = old.all_ids()

    done = in_process("explain", old.ids["finished"], "--json")

    assert [hunk["path"] for hunk in done.json["hunks"]] == ["n"]
    if release == "0.2.0":
        assert "going on after 3 runs" in done.err and old.all_ids() == before


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_search_that_stored_only_its_command_is_reopened_only_with_its_probe(old, monkeypatch):
    search_id, probe = old.ids["probe file"], Path("plain.sh")
    text = probe.read_text()
    probe.write_text("#!/bin/sh\nexit 0\n")
    assert "from an older bisectbot" in in_process("mark", search_id, old.repo[2], "good").err

    probe.write_text(text)
    assert in_process("mark", search_id, old.repo[2], "good").status == 0
    monkeypatch.chdir(old.repo.path)  # from now on it has all that it needs
    assert in_process("mark", search_id, old.repo[3], "good").status == 0


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_search_that_ran_in_a_sandbox_is_explained_in_todays(old):
    if why_no_sandbox():
        pytest.skip("bubblewrap doesn't work here")
    (search_id,) = [one for one, origin in origins(old.store).all().items() if origin.sandbox.confine]

    done = in_process("explain", search_id, "--json")

    assert [hunk["path"] for hunk in done.json["hunks"]] == ["n"]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[:2])
def test_the_bot_finishes_the_job_that_it_had_begun(old):
    github, before = StandIn(), old.all_ids()
    github.open_issue()
    old.set_variables(github)

    done = in_process(*shlex.split(world.BOT))
    github.stop()

    assert done.status == 0 and "going on after" in done.err, done.err
    assert old.culprit[:9] in github.said()[-1]
    assert old.all_ids() == before


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_the_watch_finishes_its_tick_and_keeps_its_history(old):
    git(old.repo.path, "branch", "nightly", old.repo[7])
    before = old.all_ids()

    done = in_process(*shlex.split(world.WATCH))

    (check,) = done.json["checks"]
    assert (check["status"], check["result"]["culprit"]) == ("regressed", old.culprit)
    assert old.all_ids() == before
    (track,) = tracks_in(old.store).all().values()
    assert [point.commit for point in track.history] == [old.repo[0], old.repo[1], old.repo[7]]
    assert (track.setting_since, track.baseline.commit) == (0, old.repo[0])
