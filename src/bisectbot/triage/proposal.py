"""What to bisect, as far as a report says."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ..ci.issues import CiReport, read_report
from ..probe.catalog import AUTO_PROBE
from ..probe.header import Header
from ..system.gpus import Gpu
from .clients import evaluation_in, load_in, request_in
from .engines import NO_ENGINE, engine_in
from .findings import ReportFinding, quote
from .hardware import build_warnings, gpu_in, platform_warnings, shortfalls, source_build_in
from .hints import fitting_probes
from .mentions import release_number
from .posts import MOST_POSTS, MOST_PROSE, Post, read_posts
from .python_code import ReportedScript, failing_test_in, script_in
from .root_error import root_error
from .searches import ProposedSearch, ReportedSetup, searches_for, shell_line
from .settings import settings_of
from .shell import commands_in, failing_first
from .suspects import suspects_in
from .versions import ends_in, is_older

_POSTS_READ_FOR_COMMANDS = 100
_OLDEST_BUILT = "0.5.4"
_NOT_IN_THE_BATTERY = re.compile(r"\b(?:videos?(?! memory)|audio|whisper|lora)\b", re.I)


@dataclass(frozen=True)
class Proposal:
    """Each list has the most trusted first."""

    good: list[str]
    bad: list[str]
    suspects: list[str]
    probes: list[str]
    searches: list[ProposedSearch]
    report: ReportedSetup
    script: ReportedScript | None
    findings: list[ReportFinding]
    warnings: Sequence[str] = ()  # besides those of each search
    source: str = "REPORT"  # the file or the address, for a command that reads it again

    @property
    def search(self) -> ProposedSearch:
        return [*self.searches, ProposedSearch()][0]

    def ends(self, search: ProposedSearch) -> tuple[str | None, str | None]:
        """`auto` can't tell whether an older release's metric is better or worse."""
        return next(iter(self.good), None if search.metric else "auto"), next(iter(self.bad), None)

    def is_complete(self, search: ProposedSearch) -> bool:
        return search.for_ci or (search.complete and all(self.ends(search)))

    def line(self, search: ProposedSearch, flags: Sequence[str] = ()) -> str:
        """For a shell. Unless it is complete, REV, MODEL or FILE stands for what is missing."""
        if search.for_ci:
            return shell_line(["bisectbot", "ci", self.source, *flags])
        good, bad = self.ends(search)
        ends = ["--good", good or "REV", "--bad", bad or "REV"]
        flags = [*(word for suspect in self.suspects for word in ("--suspect", suspect)), *flags]
        rest = [*flags, *search.words()] if search.pytest else [*search.words(), *flags]
        return shell_line(["bisectbot", "run", *ends, *rest])

    def search_with_script(self, saved_as: Path) -> ProposedSearch:
        server = next((search.server for search in self.searches if search.server), None)
        return ProposedSearch(str(saved_as), server=server if self.script and self.script.is_client else None)


def propose(
    texts: Sequence[str], probes: Mapping[str, Header], gpus: Sequence[Gpu] | None, clone: Path | None = None
) -> Proposal:
    """`texts` are the report, title first, and its comments. With `gpus` None the hardware isn't judged.

    `clone` is of vLLM, whose files complete the name of a model.
    """
    posts = read_posts(texts or [""])
    ci = read_report(posts[0].typed)
    versions = ends_in(posts, ci)
    error, gpu, suspects = root_error(posts), gpu_in(posts), suspects_in(posts)
    report = _reproduction(posts, ci, versions.good, bool(error), clone)
    fitting = fitting_probes(posts, probes)
    searches = searches_for(report, list(fitting), probes, has_good_end=bool(versions.good))
    proposed = dict.fromkeys([*(search.probe for search in searches if search.probe), *fitting])
    names = sorted(proposed, key=lambda name: name == AUTO_PROBE)
    script = script_in(posts)
    if script and script.is_client and not any(search.server for search in searches):
        script = None
    build = source_build_in(posts)
    findings = [*versions.findings, *suspects, *filter(None, [gpu, build]), *_findings(report)]
    findings = list(dict.fromkeys([*findings, *filter(None, [error]), *chain(*fitting.values())]))
    blamed = [one.value for one in suspects]
    proposal = Proposal(versions.good, versions.bad, blamed, names, searches, report, script, findings)

    warnings = [*versions.warnings, *_gaps(proposal), *(build_warnings(posts[0], gpu) if build else ())]
    sources = [report.engine, *report.clients.values()] if searches else []
    if unsigned := [source.post for source in sources if source and not posts[source.post].by_reporter]:
        warnings.append(f"Some of the set-up is from comment {min(unsigned)}, which may not be the reporter's.")
    unasked = _NOT_IN_THE_BATTERY.search(posts[0].prose)
    if unasked and proposal.search.probe == AUTO_PROBE and "body" not in proposal.search.params:
        warnings.append(f"The report says “{unasked[0]}”, but the comparison sends no video, sound or LoRA request.")
    if len(posts) > MOST_POSTS or sum(len(post.prose) for post in posts) == MOST_PROSE:
        warnings.append("The thread is so long that its end wasn't read.")
    if gpus is not None:
        warnings += [*platform_warnings(posts[0]), *shortfalls(gpu, proposal.search, gpus)]
    return replace(proposal, warnings=warnings)


def _reproduction(
    posts: Sequence[Post], ci: CiReport, good: Sequence[str], has_error: bool, clone: Path | None
) -> ReportedSetup:
    read = posts[:_POSTS_READ_FOR_COMMANDS]
    commands = failing_first([command for post in read for command in commands_in(post)], good)
    engine = engine_in(read, commands, clone)
    # A client goes with the server of the same person.
    authors = {posts[0].author, posts[engine.post].author if engine else ""}
    commands = [command for command in commands if command.post.author in authors or command.post.may_be_by_reporter]
    serves_adapters = any(one.name == "lora-modules" for one in (engine.options if engine else ()))
    clients = {
        "request": request_in(read, commands, serves_adapters),
        "load": load_in(posts[0], commands),
        "evaluation": evaluation_in(commands),
    }
    found = {kind: client for kind, client in clients.items() if client}
    test = failing_test_in(ci, commands)
    # A report about two releases may link to the reporter's own CI.
    only_links = test and not test.tests and any(map(release_number, good))
    return ReportedSetup(has_error, engine, None if only_links else test, found)


def _gaps(proposal: Proposal) -> Iterator[str]:
    if proposal.search.for_ci:
        return
    if not proposal.bad:
        yield "No bad version was found. Ask the reporter which version of vLLM fails."
    if not proposal.good and proposal.search.metric:
        yield "No good version was found. Ask the reporter which version of vLLM was better."
    elif not proposal.good:
        yield "No good version was found. `--good auto` looks for one among earlier releases."
    if any(is_older(end, _OLDEST_BUILT) for end in proposal.good[:1] + proposal.bad[:1]):
        yield f"bisectbot builds vLLM from {_OLDEST_BUILT} on, and an end is older."
    if not proposal.searches and not proposal.script:
        yield "The report shows no command, and no probe fits it. `bisectbot probes new NAME` starts one."


def _findings(report: ReportedSetup) -> Iterator[ReportFinding]:
    engine = report.engine or NO_ENGINE
    if model := engine.given_as or engine.model:
        yield ReportFinding("model", quote(model), engine.words, engine.post)
    for name, value in settings_of(engine.options, engine.variables).items():
        yield ReportFinding("setting", f"{name}={value}", engine.words, engine.post)
    for kind, client in report.clients.items():
        yield ReportFinding("client", kind, client.words, client.post)
    for test in report.test.tests if report.test else ():
        yield ReportFinding("test", quote(test), quote(test), 0)
