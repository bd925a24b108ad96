"""A result as one page that loads nothing and runs nothing."""

import functools
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from ..model.analyses import Analysis
from ..model.results import Result, Run
from ..text import duration, plural, printable
from . import analysis_phrases, comparison, diffs, phrases
from .charts import charts
from .public import Public
from .scrubbing import scrub

_LOG_BYTES = 20_000  # the end of each log
_ALL_LOGS_BYTES = 2_000_000
_LONGEST_REVERT = 200_000
_TITLES = {
    "probe": "Probes",
    "build": "Builds",
    "environment": "Environments",
    "wheel": "Wheels",
    "toolkit": "CUDA toolkits",
}


def result_html(result: Result, analysis: Analysis | None = None, embed_files: bool = False) -> str:
    public = Public(result, embed_files)
    result, analysis = public.result, public.masked(analysis)
    total = sum(result.seconds.values()) or 1.0
    spent = [
        (_TITLES.get(kind, kind.capitalize()), seconds, seconds / total) for kind, seconds in result.seconds.items()
    ]
    revert = (analysis and analysis.revert) or ""
    return template("page.html").render(
        result=result,
        analysis=analysis,
        revert_is_whole=len(revert) <= _LONGEST_REVERT and _shown(revert) == revert,  # or it would no longer apply
        phrases=phrases,
        analysis_phrases=analysis_phrases,
        diffs=diffs,
        comparing=comparison,
        charts=charts(result),
        logs=_logs(public),
        spent=spent,
        home=phrases.github_page(result),
    )


@functools.cache  # compiling it takes longer than filling it in
def template(name: str) -> jinja2.Template:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_filled_in,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"sentence": _sentence, "duration": duration, "plural": plural}
    return pages.get_template(name)


def _filled_in(value: object) -> object:
    is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
    return _shown(str(value)) if is_plain_text else value


def _shown(text: str) -> str:
    return printable(scrub(text))


def _sentence(text: str) -> Markup:
    parts = (escape(part) for part in _shown(text).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def _logs(public: Public) -> dict[int, dict[str, str]]:
    """By the run's number, and then by name. When there are too many, those nearest to the answer come first."""
    result = public.result

    def rank(numbered: tuple[int, Run]) -> tuple[bool, bool]:
        run = numbered[1]
        return run.commit not in (result.culprit, *result.parents), run.verdict == "pass"

    logs: dict[int, dict[str, str]] = {}
    room = _ALL_LOGS_BYTES
    for number, run in sorted(enumerate(result.runs), key=rank):
        if room <= 0:
            break
        for name in filter(None, (run.build_log, run.server_log, run.probe_log)):
            text = public.log(name, 2 * _LOG_BYTES)[-_LOG_BYTES:]
            text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
            if text:
                logs.setdefault(number, {})[name] = text
                room -= len(text)
    return logs
