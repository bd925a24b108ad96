"""The searches that could reproduce a report, the likeliest first."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..probe.header import Header
from .clients import ReportedLoad
from .engines import EngineSetup, is_hub_name
from .python_code import ReportedTest
from .servers import portable_server
from .settings import settings_of

# The metrics that a general probe has besides its own, and the words that ask for each.
_METRICS = {
    "latency": {
        "ttft_ms": r"\bttft\b|first.token|\bprefill",
        "tpot_ms": r"\b(?:tpot|itl)\b|inter.token|per.(?:output.)?token",
        "tokens_per_second": r"throughput|tok(?:en)?s?/s",
    },
    "memory": {"peak_memory_mb": r"\bpeak\b|\bleak"},
}


@dataclass(frozen=True)
class ProposedSearch:
    probe: str | None = None
    params: dict[str, str] = field(default_factory=dict)
    server: EngineSetup | None = None
    pytest: Sequence[str] = ()
    metric: str | None = None  # that decides, in place of a failure
    default_metric: str | None = None  # the probe's
    warnings: Sequence[str] = ()

    @property
    def complete(self) -> bool:
        return bool(self.server.model if self.server else self.probe or self.pytest)

    def words(self) -> list[str]:
        """Its part of `run`'s arguments. They come last, since they may hold `--`."""
        words = ["--serve", self.server.shell_text()] if self.server else []
        if self.probe or not (self.server or self.pytest):
            words += ["--probe", self.probe or "FILE"]
        words += [word for pair in self.params.items() for word in ("--set", "=".join(pair))]
        if self.metric != self.default_metric:
            words += ["--metric", self.metric] if self.metric else ["--no-metric"]
        return [*words, "--", "pytest", *self.pytest] if self.pytest else words


@dataclass(frozen=True)
class ReportedSetup:
    """What a report gives to run."""

    title: str
    has_error: bool
    engine: EngineSetup | None
    loads: Sequence[ReportedLoad]  # the most telling first
    test: ReportedTest | None


def searches_for(report: ReportedSetup, fitting: Sequence[str], probes: Mapping[str, Header]) -> list[ProposedSearch]:
    engine = report.engine
    with_a_probe = [_with_its_own_engine(report, name, probes[name]) for name in fitting if not probes[name].client][:1]
    served = list(_served(report, fitting, probes))
    tested = [ProposedSearch(pytest=report.test.arguments)] if report.test else []
    # A probe that brings its own model is likelier to run than a server that we lack a part of.
    is_whole = engine and engine.source == "command" and is_hub_name(engine.model or "")
    if tested and re.search(r"\bci\b|test", report.title, re.I):
        return [*tested, *served, *with_a_probe]
    if is_whole or (served and served[0].metric and served[0].complete):
        return [*served, *with_a_probe, *tested]
    return [*with_a_probe, *served, *tested]


def search_with_probe(report: ReportedSetup, name: str, header: Header) -> ProposedSearch:
    return (_with_a_client if header.client else _with_its_own_engine)(report, name, header)


def shell_line(words: Sequence[str]) -> str:
    """As `shlex.join`, but a word with quotes of its own stays readable where a shell allows it."""
    return " ".join(
        '"' + word.replace('"', '\\"') + '"' if "'" in word and not re.search(r"[$`\\!]", word) else shlex.quote(word)
        for word in words
    )


def _served(report: ReportedSetup, fitting: Sequence[str], probes: Mapping[str, Header]) -> Iterator[ProposedSearch]:
    engine, loads = report.engine, [load.probe for load in report.loads if load.probe in probes]
    measured = next((name for name in fitting if probes[name].client), None)
    needs_one = engine and engine.model and ("request" in loads or measured in ("accuracy", "memory"))
    if not engine or not (engine.source in ("command", "log", "flags") or needs_one):
        return
    if name := measured or next(iter(loads), None):
        search = _with_a_client(report, name, probes[name])
        # With no symptom of its metric, a benchmark is only the load under which the server fails.
        yield replace(search, metric=None) if report.has_error and not measured else search
    else:
        server, warnings = portable_server(engine)
        advice = "The report shows no request, so this tests that the server starts and answers one."
        yield ProposedSearch(server=server, warnings=[*warnings, advice])


def _with_a_client(report: ReportedSetup, name: str, header: Header) -> ProposedSearch:
    server, warnings = portable_server(report.engine or EngineSetup("mention", None, []))
    sent = "latency" if name == "memory" else name  # both take a benchmark's lengths
    given = next((load.params for load in report.loads if load.probe == sent), {})
    params = {param: value for param, value in given.items() if param in header.params}
    asked = (metric for metric, words in _METRICS.get(name, {}).items() if re.search(words, report.title, re.I))
    if name == "request" and not report.has_error:
        warnings.append(
            "The report shows no error. If the reply is wrong, set `match` or `reject` to a pattern for it."
        )
    return ProposedSearch(name, params, server, (), next(asked, header.metric), header.metric, warnings)


def _with_its_own_engine(report: ReportedSetup, name: str, header: Header) -> ProposedSearch:
    engine = report.engine or EngineSetup("mention", None, [])
    given = settings_of(engine.options, engine.variables)
    if lengths := next((load.params for load in report.loads if load.probe == "latency"), None):
        given |= {"batch" if param == "concurrency" else param: value for param, value in lengths.items()}
    warnings = []
    if given.pop("trust_remote_code", "") == "true":
        warnings.append(
            "The line leaves out `trust_remote_code`, which loads the model's code. Add it if you trust that."
        )
    if engine.model and is_hub_name(engine.model):
        given["model"] = engine.model
    elif engine.model and "model" in header.params:
        given.pop("model", None)
        warnings.append("The report's model is a folder on the reporter's machine, so the probe keeps its own.")
    params = {param: given[param] for param in header.params if param in given}
    return ProposedSearch(name, params, metric=header.metric, default_metric=header.metric, warnings=warnings)
