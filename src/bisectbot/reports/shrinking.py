"""What `shrink` found, for the terminal, as JSON and as a comment."""

import shlex
from typing import Any

from rich.console import Console

from ..model.results import Result
from ..model.shrinking import Cure, Shrunk
from ..text import listed, plural
from . import phrases
from .escaping import block, code, folded, prose, whole_block
from .public import Public, with_texts_changed
from .scrubbing import MASK
from .terminal import plain, print_rows, sentence

_LONGEST_SCRIPT = 40_000  # characters, in a comment
_MOST_LISTED = 30


def script(shrunk: Shrunk) -> str:
    """Shell text that starts the server, sends the request and stops the server."""
    if not shrunk.request:
        return shrunk.check
    health = shlex.quote(f"{shrunk.url}/health")
    return "\n".join(
        [
            f"{shrunk.plain_serve} &",
            "server=$!",
            f"until curl -fs {health}; do kill -0 $server || break; sleep 1; done",
            shrunk.request,
            "kill $server",
        ]
    )


def shrunk_json(shrunk: Shrunk) -> dict[str, Any]:
    """It stays on this machine, so only what is surely a secret is masked."""
    shown = _masked(shrunk, only_secrets=True)
    left_out = {"plain_serve", "url", "request", "resume"}
    return shown.model_dump(mode="json", exclude=left_out) | {
        "command": script(shown),
        "cures": [cure.change for cure in shown.cures],
        "subsystems": list(dict.fromkeys(cure.subsystem for cure in shown.cures if cure.subsystem)),
    }


def print_shrunk(console: Console, shrunk: Shrunk) -> None:
    console.print()
    console.print(sentence(shrunk.summary, "bold green" if shrunk.proven else "bold yellow"), soft_wrap=True)
    if shrunk.has_a_workload:
        console.print()
        for line in script(shrunk).splitlines():
            console.print(plain(line), soft_wrap=True)
    console.print()
    rows = [("Failure", shrunk.failure or ""), *(("Cures", _cure(cure)) for cure in shrunk.cures)]
    rows += [("Removed", ", ".join(shrunk.removed)), ("Changed", ", ".join(shrunk.changed))]
    rows += [("Check", shrunk.check if shrunk.request else ""), ("Runs", str(shrunk.runs))]
    rows += [("Machine", phrases.hardware(shrunk.machine)), ("Logs", shrunk.logs)]
    print_rows(console, [(label, plain(text)) for label, text in rows if text])
    for line in shrunk.advice:
        console.print(sentence(line), soft_wrap=True)


def shrunk_markdown(shrunk: Shrunk) -> str:
    shown = _masked(shrunk, only_secrets=False)
    parts = ["### A smaller reproduction" if shown.has_a_workload else "### No smaller reproduction"]
    parts.append(prose(shown.summary))
    if shown.has_a_workload:
        text = script(shown)
        needs = "vLLM" if shown.request else "bisectbot, since the client is one of its probes,"
        parts.append(f"With {needs} at {code(shown.commit[:12])}:")
        parts.append(whole_block(text, _LONGEST_SCRIPT, "sh") or block(text, _LONGEST_SCRIPT, "sh"))
        if MASK in text:
            parts.append(f"{code(MASK)} stands for a value that may be private. Fill in your own.")
    if shown.failure:
        parts.append(f"The failure: {code(shown.failure)}")
    if shown.cures:
        cures = [f"- {code(cure.change)}{_pointing_at(cure)}" for cure in shown.cures[:_MOST_LISTED]]
        parts += ["Each of these changes alone makes it go:", "\n".join(cures)]
    elif shown.proven and shown.outcome == "shrunk":
        parts.append("No single change that was tried makes it go.")
    if shown.removed:
        parts.append(folded("What isn't needed", listed(map(code, shown.removed), _MOST_LISTED)))
    parts.append(prose(f"{plural(shown.runs, 'run')} on {phrases.hardware(shown.machine)}."))
    return "\n\n".join(parts) + "\n"


def _cure(cure: Cure) -> str:
    return cure.change + _pointing_at(cure)


def _pointing_at(cure: Cure) -> str:
    return f" (it points at {cure.subsystem})" if cure.subsystem else ""


def _masked(shrunk: Shrunk, only_secrets: bool) -> Shrunk:
    """The typed command goes first, so that a dropped value is still masked in an error."""
    public = Public(Result(id=shrunk.id, outcome="inconclusive", command=shrunk.resume, logs=shrunk.logs))
    masker = public.masker
    if only_secrets:
        masked: Shrunk = with_texts_changed(shrunk, masker.only_secrets)
        return masked
    lines = {name: masker.command(getattr(shrunk, name)) for name in ("plain_serve", "request", "check", "serve")}
    lines = {name: masker.only_secrets(line) for name, line in lines.items()}
    return public.masked(shrunk).but(**lines, url=masker.value("url", shrunk.url))
