"""Complete a partial `/bisect` from the issue's text. Anyone can write that text, so it is validated too."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..config.settings import Config
from ..errors import MachineFault, Mistake
from ..reports.escaping import block, code, folded, prose
from ..system.gpus import visible_gpus
from ..triage.findings import Finding
from ..triage.proposal import propose
from .commands import REQUIRED, SearchCommand, is_revision, probe_headers, validate_param

_MOST_LISTED = 10
_PLACEHOLDERS = {"good": "auto", "bad": "REV", "probe": "NAME"}


@dataclass(frozen=True)
class Suggestion:
    command: SearchCommand
    taken: SearchCommand
    warnings: Sequence[str]
    findings: Sequence[Finding]

    @property
    def missing(self) -> list[str]:
        return [name for name in REQUIRED if name not in self.command.settings]

    @property
    def note(self) -> str:
        """For the comments of a search that goes ahead."""
        taken = f"Taken from the issue: {code(self.taken.line.removeprefix('/bisect '), 1000)}"
        return "\n\n".join(filter(None, [taken, self._evidence(self._warnings())]))

    def as_reply(self) -> str:
        line = SearchCommand(settings=_PLACEHOLDERS | self.command.settings, params=self.command.params).line
        missing = " or ".join(f"`{name}`" for name in self.missing)
        if not missing:
            lead = "**Proposed from the issue.** To start this search, post:"
        elif self.missing == ["good"]:
            lead = "**The issue gives no `good` end.** To look for one among older releases, post:"
        else:
            lead = f"**The issue doesn't say what to use for {missing}.** Fill in the capitals, and post:"
        probes = "`/bisect help` lists the probes." * ("probe" in self.missing)
        return "\n\n".join(filter(None, [lead, block(line, 3000), probes, self._warnings(), self._evidence()]))

    def _warnings(self) -> str:
        return "\n".join(f"- {prose(warning, 250)}" for warning in self.warnings[:_MOST_LISTED])

    def _evidence(self, first: str = "") -> str:
        lines = (f"{found.kind} {found.value}: {found.words}" for found in self.findings[: 2 * _MOST_LISTED])
        content = "\n\n".join(filter(None, [first, block("\n".join(lines), 2000) if self.findings else ""]))
        return content and folded("What was read in the issue", content)


def suggest(given: SearchCommand, texts: Sequence[str], config: Config, compare_gpus: bool) -> Suggestion:
    """With `compare_gpus`, warn if this machine's GPUs differ from the reporter's."""
    probes, gpus = probe_headers(config), None
    with suppress(MachineFault):
        gpus = visible_gpus() if compare_gpus else None
    proposal = propose(texts, probes, gpus)
    ends = given.settings.get("good"), given.settings.get("bad")
    choices = {
        name: [text for text in found if is_revision(text) and text not in ends]
        for name, found in (("good", proposal.good), ("bad", proposal.bad))
    }
    choices["probe"] = proposal.probes
    settings = {name: found[0] for name, found in choices.items() if found and name not in given.settings}
    params, warnings = {}, list(proposal.warnings)
    if header := probes.get((settings | given.settings).get("probe", "")):
        typed = {name.replace("-", "_") for name in given.params}
        for name in (name for name in proposal.params if name in header.params and name not in typed):
            try:
                params[name] = validate_param(name, proposal.params[name], header, config)[1]
            except Mistake as error:
                warnings.insert(0, f"The issue's `{name}` is left out. {error}")
    command = SearchCommand(settings=given.settings | settings, params=given.params | params)
    return Suggestion(command, SearchCommand(settings=settings, params=params), warnings, proposal.findings)
