"""Complete a partial `/bisect` from the issue's text. Anyone can write that text, so it is validated too."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..config.settings import Config
from ..errors import MachineFault, Mistake
from ..probe.header import Header
from ..reports.escaping import block, code, folded, prose
from ..system.gpus import visible_gpus
from ..triage.engines import MODEL_PLACEHOLDER, EngineSetup
from ..triage.findings import ReportFinding
from ..triage.proposal import Proposal, propose
from ..triage.searches import ProposedSearch, search_with_probe
from .commands import MAX_LINE, NO_METRIC, SearchCommand, missing_from, probe_headers, validate_param
from .questions import is_revision
from .server_rules import check_model, check_option, check_variable

_MOST_LISTED = 10
_LONGEST_VALUE = MAX_LINE // 3  # so that a server and a request fit in one line


@dataclass(frozen=True)
class Suggestion:
    command: SearchCommand
    taken: SearchCommand
    placeholders: dict[str, str]  # for the settings that are still missing
    warnings: Sequence[str]
    findings: Sequence[ReportFinding]

    @property
    def note(self) -> str:
        """For the comments of a search that goes ahead."""
        taken = f"Taken from the issue: {code(self.taken.line.removeprefix('/bisect '), 1000)}"
        return "\n\n".join(filter(None, [taken, self._evidence(self._warnings())]))

    def as_reply(self) -> str:
        line = SearchCommand(settings=self.command.settings | self.placeholders, params=self.command.params).line
        missing = " or ".join(f"`{name}`" for name in self.placeholders)
        if not missing:
            lead = "**Proposed from the issue.** To start this search, post:"
        elif self.placeholders == {"good": "auto"}:
            lead = "**The issue gives no `good` end.** To look for one among older releases, post:"
        else:
            lead = f"**The issue doesn't say what to use for {missing}.** Fill in the capitals, and post:"
        probes = "`/bisect help` lists the probes." * ("probe" in self.placeholders)
        return "\n\n".join(filter(None, [lead, block(line, MAX_LINE), probes, self._warnings(), self._evidence()]))

    def _warnings(self) -> str:
        return "\n".join(f"- {prose(warning, 300)}" for warning in self.warnings[:_MOST_LISTED])

    def _evidence(self, first: str = "") -> str:
        lines = (f"{found.kind} {found.value}: {found.words}" for found in self.findings[: 2 * _MOST_LISTED])
        content = "\n\n".join(filter(None, [first, block("\n".join(lines), 2000) if self.findings else ""]))
        return content and folded("What was read in the issue", content)


def suggest(
    given: SearchCommand, texts: Sequence[str], config: Config, compare_gpus: bool, clone: Path | None = None
) -> Suggestion:
    """With `compare_gpus`, warn if this machine's GPUs differ from the reporter's."""
    probes, gpus = probe_headers(config), None
    with suppress(MachineFault):
        gpus = visible_gpus() if compare_gpus else None
    proposal = propose(texts, probes, gpus, clone)
    searches = _searches(given, proposal, probes)
    suggestions = [_suggestion(given, proposal, search, probes, config) for search in searches]
    # Where the reporter's model isn't allowed, a probe that brings its own may do.
    best = next((one for one in suggestions if "serve" not in one.placeholders), suggestions[0])
    refusals = [] if best is suggestions[0] else suggestions[0].warnings[:1]
    tests = ["The issue names a test. A comment can't run one, but `bisectbot triage` prints a line that does."]
    return replace(best, warnings=[*refusals, *best.warnings, *tests * bool(proposal.report.test), *proposal.warnings])


def _searches(given: SearchCommand, proposal: Proposal, probes: dict[str, Header]) -> list[ProposedSearch]:
    """Those that go with what the comment gave. There is always one."""
    if name := given.settings.get("probe"):
        return [search_with_probe(proposal.report, name, probes[name])]
    found = [
        search for search in proposal.searches if search.server or (search.probe and "serve" not in given.settings)
    ]
    return found or [ProposedSearch()]


def _suggestion(
    given: SearchCommand, proposal: Proposal, search: ProposedSearch, probes: dict[str, Header], config: Config
) -> Suggestion:
    refusals: list[str] = []

    def is_allowed(what: str, check: Callable[[], object]) -> bool:
        try:
            check()
        except Mistake as error:
            refusals.append(f"The issue's {what} is left out. {error}")
            return False
        return True

    ends = given.settings.get("good"), given.settings.get("bad")
    found = {
        name: next((text for text in revisions if is_revision(text) and text not in ends), None)
        for name, revisions in (("good", proposal.good), ("bad", proposal.bad))
    }
    # An unknown hash stops a search, so one from the issue goes only into a line that someone will read first.
    suspects = [one for one in proposal.suspects if one.startswith("#") or not (given.settings or given.params)]
    found |= {"probe": search.probe, "suspect": ",".join(suspects)}
    serve = MODEL_PLACEHOLDER
    if search.server and "serve" not in given.settings:
        server = _allowed_part(search.server, config, is_allowed)
        serve = server.shell_text(program=())
        found["serve"] = serve if server.model else None
    settings = {name: value for name, value in found.items() if value and name not in given.settings}
    typed = {name.replace("-", "_") for name in given.params}
    params = {
        name: value
        for name, value in search.params.items()
        if search.probe and name not in typed
        if is_allowed(f"`{name}`", partial(_check_param, name, value, probes[search.probe], config))
    }
    command = SearchCommand(settings=given.settings | settings, params=given.params | params)
    has_metric = command.settings.get("metric", search.metric) not in (None, NO_METRIC)
    placeholders = {"good": "REV" if has_metric else "auto", "bad": "REV", "probe": "NAME", "serve": serve}
    missing = missing_from(command, config)
    missing = ["serve" if name == "probe" and search.server else name for name in missing]
    return Suggestion(
        command,
        SearchCommand(settings=settings, params=params),
        {name: placeholders[name] for name in missing},
        [*refusals, *search.warnings],
        proposal.findings,
    )


def _allowed_part(
    server: EngineSetup, config: Config, is_allowed: Callable[[str, Callable[[], object]], bool]
) -> EngineSetup:
    rules = config.bot
    has_model = server.model and is_allowed("model", partial(check_model, server.model, rules))
    options = [one for one in server.options if is_allowed(f"`{one.flag}`", partial(check_option, one, rules))]
    variables = {
        name: value
        for name, value in server.variables.items()
        if is_allowed(f"`{name}`", partial(check_variable, name, value, rules))
    }
    allowed = replace(server, model=server.model if has_model else None, options=options, variables=variables)
    fits = is_allowed("server", partial(_check_length, allowed.shell_text()))
    return allowed if fits else EngineSetup("command", None, [])


def _check_param(name: str, value: str, header: Header, config: Config) -> None:
    _check_length(value)
    validate_param(name, value, header, config)


def _check_length(value: str) -> None:
    if len(SearchCommand(settings={}, params={"": value}).line) > _LONGEST_VALUE:
        raise Mistake("It is too long for a comment, but `bisectbot triage` prints it.")
