"""The searches that could reproduce a report, the likeliest first."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..probe.catalog import AUTO_PROBE
from ..probe.header import Header
from .clients import ReportedLoad
from .engines import NO_ENGINE, EngineSetup
from .python_code import ReportedTest
from .servers import in_code, portable_server
from .settings import settings_of

_MEDIA = re.compile(r'"(?:image|video|audio)_url"|"input_audio"')


@dataclass(frozen=True)
class ProposedSearch:
    probe: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    server: EngineSetup | None = None
    pytest: Sequence[str] = ()  # the whole command
    metric: str | None = None  # the probe's own, which decides in place of a failure
    warnings: Sequence[str] = ()
    for_ci: bool = False  # `bisectbot ci` reads the report itself

    @property
    def complete(self) -> bool:
        return bool(self.server.model if self.server else self.probe or self.pytest or self.for_ci)

    def words(self) -> list[str]:
        """Its part of `run`'s arguments. They come last, since they may hold `--`."""
        words = ["--serve", self.server.shell_text()] if self.server else []
        if self.probe or not (self.server or self.pytest):
            words += ["--probe", self.probe or "FILE"]
        words += [word for pair in self.params.items() for word in ("--set", "=".join(pair))]
        return [*words, "--", *self.pytest] if self.pytest else words


@dataclass(frozen=True)
class ReportedSetup:
    """What a report gives to run."""

    has_error: bool
    engine: EngineSetup | None
    test: ReportedTest | None
    clients: dict[str, ReportedLoad]  # the `request`, `load` and `evaluation` that it has


def searches_for(
    report: ReportedSetup, fitting: Sequence[str], probes: Mapping[str, Header], has_good_end: bool
) -> list[ProposedSearch]:
    """`fitting` are the probes whose own symptoms the report has."""
    engine, test = report.engine, report.test
    specific = [search_with_probe(report, name, probes[name]) for name in fitting[:1]]
    tested = [ProposedSearch(pytest=test.words, warnings=test.warnings)] if test and test.words else []
    if test and test.is_about_ci:
        return [ProposedSearch(for_ci=True), *tested] if test.needs_ci else tested
    # With nothing else to go on, a comparison is worth proposing even if its model must be filled in.
    can_serve = engine or (has_good_end and not specific and not tested)
    served = _served(report, probes, has_good_end) if can_serve else []
    # A probe that brings its own model is likelier to run than a server that we lack a part of.
    if engine and engine.source == "command" and engine.model and not engine.given_as:
        return [*served, *specific, *tested]
    return [*specific, *tested, *served]


def shell_line(words: Sequence[str]) -> str:
    """As `shlex.join`, but a word with quotes of its own stays readable where a shell allows it."""
    return " ".join(
        '"' + word.replace('"', '\\"') + '"' if "'" in word and not re.search(r"[$`\\!]", word) else shlex.quote(word)
        for word in words
    )


def _served(report: ReportedSetup, probes: Mapping[str, Header], has_good_end: bool) -> list[ProposedSearch]:
    """The comparison finds the symptom by itself. Another probe comes first only where the report is exact."""
    request = report.clients.get("request")
    names = [AUTO_PROBE]
    if "evaluation" in report.clients:
        names.insert(0, "accuracy")
    elif request:
        # The battery can't tell a right description of the reporter's picture from a wrong one.
        is_exact = report.has_error or "status" in request.params or _MEDIA.search(request.params["body"])
        names.insert(0 if is_exact and request.lost is None else 1, "request")
    elif report.has_error and not report.clients and not has_good_end:
        server, warnings = portable_server(report.engine or NO_ENGINE)
        advice = "The report shows no request, so this tests that the server starts and answers one."
        return [ProposedSearch(server=server, warnings=[*warnings, advice])]
    return [search_with_probe(report, name, probes[name]) for name in names if name in probes]


def search_with_probe(report: ReportedSetup, name: str, header: Header) -> ProposedSearch:
    if not header.client:
        return _with_its_own_engine(report, name, header)
    server, warnings = portable_server(report.engine or NO_ENGINE)
    kinds = ("evaluation",) if name == "accuracy" else ("load", "request")
    sent = [client.params for kind, client in report.clients.items() if kind in kinds]
    params = {param: value for one in sent for param, value in one.items() if param in header.params}
    if "body" in params and (lost := report.clients["request"].lost):
        warnings.append(f"The request lacks {in_code(lost)}, which the script works out. Add what the bug needs.")
    if name == "request" and not report.has_error and "status" not in params:
        warnings.append("The report shows no error. If the reply is wrong, set `match` or `reject` to a pattern.")
    return ProposedSearch(name, params, server, metric=header.metric, warnings=warnings)


def _with_its_own_engine(report: ReportedSetup, name: str, header: Header) -> ProposedSearch:
    engine = report.engine or NO_ENGINE
    given = settings_of(engine.options, engine.variables)
    if load := report.clients.get("load"):
        given |= {"batch" if param == "concurrency" else param: value for param, value in load.params.items()}
    warnings = []
    if given.pop("trust_remote_code", "") == "true":
        warnings.append("The line leaves out `trust_remote_code`, which loads code. Add it if you trust the model.")
    given.pop("model", None)
    if engine.model and not engine.given_as:
        given["model"] = engine.model
    elif "model" in header.params:
        why = "model is a folder, or has no Hugging Face name" if engine.given_as else "model isn't named"
        warnings.append(f"The report's {why}, so the probe runs a small model of its own. `--set model=` changes that.")
    params = {param: given[param] for param in header.params if param in given}
    return ProposedSearch(name, params, metric=header.metric, warnings=warnings)
