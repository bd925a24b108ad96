"""From what was given to `ci` (links, logs, JUnit files and reports) to red jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..ci import buildkite
from ..ci.builds import BuildReader, RedJob, RedRun
from ..ci.issues import CiReport, is_a_report, is_named_by, read_report
from ..ci.logs import MAX_BYTES, RedTest, is_junit, plain_text, read_junit_log, read_log
from ..ci.services import Link, Service, parse_link
from ..errors import MachineFault, Mistake
from ..github.actions import Actions
from ..github.api import Clock
from ..github.client import read_thread
from ..github.urls import parse_repository
from ..history.repository import without_credentials
from ..text import listed, read_bytes

_MOST_LINKS = 3  # of one report


def is_on_our_servers(link: Link) -> bool:
    """For a link that a stranger wrote. `Actions` asks only GITHUB_API_URL anyway."""
    return link.service == "actions" or link.origin == buildkite.web_origin()


@dataclass(frozen=True)
class SourceReader:
    folder: Path
    notice: Callable[[str], None]
    look_back: bool = True  # for each test's last green build
    may_follow: Callable[[Link], bool] = is_on_our_servers  # a link in a report
    wanted: Callable[[str], bool] = lambda test: True
    clock: Clock = field(default_factory=Clock)

    def read(self, sources: Sequence[str]) -> RedRun:
        run = RedRun()
        for source in dict.fromkeys(sources):
            run.add(self._source(source))
        return run

    def report(self, text: str, name: str) -> RedRun:
        """Its links say more than its words, but they expire."""
        report = read_report(text)
        run = self._linked_from(report)
        if not run.jobs and not run.set_aside:
            log = read_log(plain_text(text.encode(errors="replace")))
            printed = {test.id: test for test in log.failed}
            tests = tuple(printed.get(test) or RedTest(test) for test in report.tests)
            if not (tests or log.errors or log.machine_fault or log.ran_tests):
                raise Mistake(f"{name} names no failing test, and links to no red build that can be read.")
            run = RedRun([RedJob(name, replace(log, failed=tests), log.step_key, log.commit)], is_vllms=log.is_vllms)
        good = report.good or self._commit_of(report.good_link)
        bad = None if all(job.bad for job in run.jobs) else report.bad
        if ends := listed(f"{end} as {what}" for end, what in ((good, "green"), (bad, "red")) if end):
            self.notice(f"{name} gives {ends}.")
        run.jobs = [replace(job, good=good, bad=job.bad or bad) for job in run.jobs]
        return run

    def service(self, link: Link) -> Service:
        if link.service == "buildkite":
            return buildkite.open_buildkite(link.origin, link.project, self.clock.sleep)
        return Actions(parse_repository(f"{link.origin}/{link.project}"), self.clock)

    def _source(self, source: str) -> RedRun:
        if link := parse_link(source):
            return self._build(link, self.wanted)
        if "://" in source and "/issues/" in source:
            return self.report("\n\n".join(read_thread(source)), source)
        if "://" in source:
            raise Mistake(
                f"{without_credentials(source)} is no Buildkite build or job, no run or job of GitHub Actions, "
                "and no issue. Save its log, and give the file."
            )
        data = read_bytes(self.folder / Path(source).expanduser(), "log", MAX_BYTES)
        if data.startswith((b"PK\3\4", b"\x1f\x8b")):
            raise Mistake(f"{source} is an archive. Unpack it, and give the logs in it.")
        if is_junit(data):
            return RedRun([RedJob(source, read_junit_log(data, source))])
        text = plain_text(data)
        if is_a_report(text):
            return self.report(text, source)
        log = read_log(text)
        return RedRun([RedJob(source, log, log.step_key, log.commit)], is_vllms=log.is_vllms)

    def _build(self, link: Link, wanted: Callable[[str], bool]) -> RedRun:
        run = BuildReader(self.service(link), self.notice).read(link.number, link.part, wanted, self.look_back)
        run.is_vllms = link.project in ("vllm/ci", "vllm/amd-ci", "vllm-project/vllm")
        return run

    def _linked_from(self, report: CiReport) -> RedRun:
        def wanted(test: str) -> bool:
            return not report.tests or any(is_named_by(test, named) for named in report.tests)

        knows_good = bool(report.good or report.good_link)
        reader = replace(self, look_back=self.look_back and not knows_good)
        links = [link for link in map(parse_link, report.links) if link and self.may_follow(link)]
        for link in links[:_MOST_LINKS]:
            try:
                run = reader._build(link, wanted)
            except (Mistake, MachineFault) as error:
                self.notice(f"A link in the report can't be read: {error}")
                continue
            if report.tests:  # the build's other red jobs aren't what it is about
                run.jobs = [job for job in run.jobs if job.log.failed]
                run.set_aside = [one for one in run.set_aside if one.test != one.job]
            if run.jobs or run.set_aside:
                return run
        return RedRun()

    def _commit_of(self, address: str | None) -> str | None:
        link = parse_link(address or "")
        if not link or not self.may_follow(link):
            return None
        try:
            service = self.service(link)
            build = service.build(link.number)
            if build.commit:
                return build.commit
            passed = [job for job in service.jobs(build) if job.state == "passed"]
            return read_log(plain_text(service.log(build, passed[0]))).commit if passed else None
        except (Mistake, MachineFault) as error:
            self.notice(f"The last green build can't be read: {error}")
            return None
