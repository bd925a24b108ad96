"""Reading builds from Buildkite and GitHub Actions."""

from pathlib import Path

import pytest

from bisectbot.ci.logs import MAX_BYTES
from bisectbot.ci.services import parse_link
from bisectbot.commands.ci_sources import SourceReader
from bisectbot.errors import MachineFault, Mistake
from bisectbot.system.sandbox import Sandbox
from support.github_stand_in import QuickClock
from support.red_ci import buildkite_log

A, B, C = (f"unit/test_a.py::test_{name}" for name in "abc")
UUID = "0190046e-e199-453b-a302-a21a4d649d31"


def sha(number):
    return f"{number:x}" * 40


def read(*sources, clock=None):
    return SourceReader(Path.cwd(), print, clock=clock or QuickClock()).read(sources)


def reasons(run):
    return {one.test: one.reason for one in run.set_aside}


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("<https://buildkite.com/vllm/ci/builds/7>", None),
        (f"buildkite.com/vllm/ci/builds/7#{UUID}/6-1234", UUID),
        (f"https://buildkite.com/vllm/ci/builds/7/steps/canvas?sid={UUID}&tab=output", UUID),
        (f"https://buildkite.com/vllm/ci/builds/7/list?sid={UUID[::-1]}&jid={UUID}", UUID),
        (f"https://buildkite.com/organizations/vllm/pipelines/ci/builds/7/jobs/{UUID}/log", UUID),
        ("https://github.com/vllm/ci/actions/runs/7/attempts/2", None),
        ("https://github.com/vllm/ci/actions/runs/7/job/99?pr=1#step:4:12", "99"),
    ],
)
def test_links_as_they_are_copied(text, part):
    link = parse_link(text)

    assert (link.project, link.number, link.part) == ("vllm/ci", 7, part)


def test_each_test_gets_the_last_nightly_in_which_it_passed(buildkite):
    buildkite.add_build(sha(1), unit=buildkite_log([C], [A, B]))
    buildkite.add_build(sha(2), unit=buildkite_log([B, C], [A]))
    buildkite.add_build(sha(3), unit=buildkite_log([], ending="toomanyrequests: Rate exceeded"))
    buildkite.add_build(sha(4), other=None)
    buildkite.add_build(sha(5), source="webhook", unit=None)

    run = read(buildkite.add_build(sha(6), lint=None, docs=None, unit=buildkite_log([A, B, C])))

    [job] = run.jobs
    assert (job.bad, job.step_key) == (sha(6), "unit")
    assert {test.id: job.last_green[test.id].commit for test in job.log.failed} == {A: sha(2), B: sha(1)}
    assert reasons(run)[C].startswith(f"Red before: it has failed since {buildkite.url}/acme/ci/builds/1")


def test_jobs_that_are_set_aside(buildkite):
    link = buildkite.add_build(sha(1))
    buildkite.add_job("unit", buildkite_log([A]), retried=True)
    buildkite.add_job("unit", None)
    buildkite.add_job("twice", buildkite_log([B, C]), retried=True)
    last = buildkite.add_job("twice", buildkite_log([B]))
    buildkite.add_job("soft", buildkite_log([C]), soft_failed=True)
    del buildkite.logs[buildkite.add_job("expired", b"x")["id"]]
    buildkite.logs[buildkite.add_job("huge", b"x")["id"]] = 200, {"Content-Length": MAX_BYTES + 1}, b""
    buildkite.add_job("lost", b"x", exit_status=-1)

    run = read(link)

    said = {test.rpartition(" ")[2]: reason for test, reason in reasons(run).items()}
    assert said.keys() == {A, C, "Soft", "Expired", "Huge"}
    assert "passed when the job was retried" in said[A] and "expired" in said["Expired"] and "64 MB" in said["Huge"]
    assert [[test.id for test in job.log.failed] or job.log.machine_fault for job in run.jobs] == [
        [B],
        "The agent was lost",
    ]
    for part in (f"#{last['id']}", f"/steps/canvas?sid={last['step']['id']}"):
        assert [test.id for job in read(link + part).jobs for test in job.log.failed] == [B]


def test_without_a_token_the_public_pages_are_read(buildkite, monkeypatch):
    monkeypatch.delenv("BUILDKITE_API_TOKEN")

    [job] = read(buildkite.add_build(sha(1), docs=None, unit=buildkite_log([A], commit=sha(1)))).jobs

    assert (job.bad, [test.id for test in job.log.failed]) == (sha(1), [A])


def test_the_token_goes_to_no_other_server_no_redirect_and_no_tested_code(buildkite, monkeypatch):
    link = buildkite.add_build(sha(1))
    buildkite.logs[buildkite.add_job("unit", b"x")["id"]] = 302, {"Location": "/store/log"}, b""
    buildkite.files["/store/log"] = buildkite_log([A])

    assert read(link).jobs[0].log.failed and ("/store/log", None) in buildkite.requests

    buildkite.requests.clear()
    monkeypatch.setenv("BUILDKITE_API_URL", Path("elsewhere").absolute().as_uri())
    assert read(link).jobs and not any(token for _, token in buildkite.requests)
    assert "BUILDKITE_API_TOKEN" not in Sandbox().inherited()


def test_limits_and_outages_are_waited_for(buildkite, monkeypatch):
    link, clock = buildkite.add_build(sha(1), unit=buildkite_log([A])), QuickClock()
    limits = {"RateLimit-Remaining": 80, "RateLimit-Reset": 55, "RateLimit-User-Remaining": 0}
    buildkite.faults += [(429, limits | {"RateLimit-User-Reset": 42}, {}), (502, {}, b"")]

    assert read(link, clock=clock).jobs and clock.slept == 42 + 2

    buildkite.faults += [(503, {}, b"")] * 5
    with pytest.raises(MachineFault, match="answered 503"):
        read(link)
    with pytest.raises(Mistake, match="has expired, or the link is wrong"):
        read(link + "9")
    monkeypatch.setenv("BUILDKITE_API_TOKEN", "a-wrong-token")
    with pytest.raises(MachineFault, match="needs the scopes"):
        read(link)


def test_a_report_is_read_through_its_link_or_else_by_its_words(buildkite):
    buildkite.add_build(sha(1), unit=None)
    link = buildkite.add_build(sha(2), unit=buildkite_log([A, B]), other=b"make: Error 2")
    Path("report.md").write_text(f"### Name of failing test\n\n`tests/{A}`\n\n### History\n\nFirst seen in {link}.")

    [job] = read("report.md").jobs
    assert [test.id for test in job.log.failed] == [A] and job.last_green[A].commit == sha(1)

    del buildkite.jobs[2]
    assert [test.id for job in read("report.md").jobs for test in job.log.failed] == [f"tests/{A}"]


def test_a_run_of_github_actions(github, buildkite):
    lines = [
        "##[group]Run pytest unit",
        "=== test session starts ===",
        f"FAILED {A} - KeyError: 1",
        "=== 1 failed in 2s ===",
    ]
    log = ("\ufeff" + "".join(f"2026-07-02T06:00:00.1234567Z {line}\n" for line in lines)).encode()
    github.add_run(sha(1), ("test (3.12)", 1, None))
    link = github.add_run(sha(2), ("lint", 1, b"oops"), ("lint", 2, None), ("test (3.12)", 1, log))

    run = read(link)

    [job] = run.jobs
    assert (job.bad, job.last_green[A].commit, job.log.failed[0].errors[0].kind) == (sha(2), sha(1), "KeyError")
    assert "Flaky" in reasons(run)["lint"]
    assert buildkite.requests == [("/signed/200", None), ("/signed/202", None)]
    assert not read(f"{link}/job/202").set_aside
