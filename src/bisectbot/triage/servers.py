"""The reporter's server as it can run on another machine, and what a maintainer should know before it does."""

import re
from dataclasses import replace
from itertools import starmap

from ..probe.variables import is_portable
from ..serving.safe_options import MODEL_OPTIONS, names_no_file
from ..text import listed, printable, shorten
from .engines import MODEL_PLACEHOLDER, EngineSetup, is_unknown
from .models import is_hub_name

# Where it listens, who may call it, and where it keeps files. None of these is likely to be the bug.
_OF_THEIR_MACHINE = re.compile(
    r"host|port|uds|root-path|api-key|hf-token|https|ssl-.*|enable-ssl-.*|download-dir|otlp-.*|log-config-file|device-ids"
)
# vLLM takes the start of an option's name for the whole, so `--tru` is `--trust-remote-code`.
_TRUSTS = re.compile(r"(?:^|\.)(?:tru|tr?$)")
_NUMBER_OR_SWITCH = re.compile(r"-?\d+(?:\.\d+)?[kmg]?|true|false|", re.I)
_ON_SEVERAL_MACHINES = re.compile(r"nnodes|node-rank|master-addr|headless|data-parallel-address|kv-transfer-config")
# Nobody would look for a bug in these, so it isn't worth a warning that they are left out.
_UNREMARKABLE = re.compile(r"\w*(?:VISIBLE_DEVICES|TOKEN|KEY|HOME|PROXY)|HF_\w+|VLLM_\w*USAGE\w+|TZ|[^A-Z].*", re.I)


def portable_server(theirs: EngineSetup) -> tuple[EngineSetup, list[str]]:
    """The server and the warnings."""
    options = [one for one in theirs.options if not _OF_THEIR_MACHINE.fullmatch(one.name)]
    unknown = [one for one in options if one.lacks_value or any(map(is_unknown, one.values))]
    risky = [one for one in options if one not in unknown and not all(starmap(_is_safe, one.leaves()))]
    spread = [one for one in options if _ON_SEVERAL_MACHINES.fullmatch(one.name)]
    options = [one for one in options if one not in unknown + risky]
    variables = {
        name: text for name, text in theirs.variables.items() if is_portable(name, text) and not is_unknown(text)
    }
    notes = {
        "The line leaves out {}, which may load code or name a file. Add what you trust and the bug needs.": risky,
        "The server's command is one of several that work together ({}), and `--serve` starts only it.": spread,
        "The line leaves out {}, whose value is a variable or a placeholder.": unknown,
    }
    warnings = [note.format(in_code([one.flag for one in found])) for note, found in notes.items() if found]
    if unset := [name for name in theirs.variables if name not in variables and not _UNREMARKABLE.fullmatch(name)]:
        warnings.append(f"The line leaves out {in_code(unset)}, which may name a file or load code, or isn't vLLM's.")
    given = in_code([theirs.given_as or ""])
    if theirs.given_as and theirs.model:
        warnings.append(f"The report's model is {given}. Its Hugging Face name is a guess.")
    elif theirs.given_as:
        warnings.append(f"The server's model, {given}, is a folder. Put your copy in place of {MODEL_PLACEHOLDER}.")
    elif not theirs.model:
        warnings.append(f"The report doesn't name the server's model. Put one in place of {MODEL_PLACEHOLDER}.")
    if theirs.source != "command" and (theirs.model or options):
        origin = "its log" if theirs.source == "log" else "the settings in the report"
        warnings.append(f"The report shows no server's command, so this one is put together from {origin}.")
    if theirs.said_to_work:
        warnings.append("The report says that this command works. Check that it isn't the workaround.")
    return replace(theirs, options=options, variables=variables), warnings


def _is_safe(name: str, value: str) -> bool:
    """It is known to load no code and read no file, or its value is too plain to name either."""
    if f"--{name}" in (*MODEL_OPTIONS, "--lora-modules"):
        return value in ("ngram", "[ngram]") or is_hub_name(value.rpartition("=")[2])
    is_plain = _NUMBER_OR_SWITCH.fullmatch(value) and not _TRUSTS.search(name)
    is_dotted_name = re.search(r"\.[A-Za-z_]", value) and name != "served-model-name"  # vLLM may import it
    return bool(is_plain) or (names_no_file(f"--{name}", value) and not is_dotted_name)


def in_code(names: list[str]) -> str:
    return listed((f"`{printable(shorten(name, 60))}`" for name in dict.fromkeys(names)), most=20)
