"""The reporter's server as it can run on another machine, and what a maintainer should know before it does."""

import re
from dataclasses import replace

from ..probe.variables import is_portable
from ..serving.options import CommandOption
from ..text import listed, printable, shorten
from .engines import MODEL_PLACEHOLDER, EngineSetup, is_hub_name, is_unknown

# Where it listens, who may call it, and where it keeps files. None of these is likely to be the bug.
_OF_THEIR_MACHINE = re.compile(
    r"host|port|uds|root-path|api-key|hf-token|https|ssl-.*|enable-ssl-.*|download-dir|otlp-.*|log-config-file|device-ids"
)
_LOADS_CODE = re.compile(
    r"trust-r.*|.*(?:plugin|-cls|-class|class-overrides|module-path|inductor-passes)(?:\..*)?|middleware|config|"
    r"logits-processor.*|chat-template|tool-server|speculative-config\.custom-method"
)
_IMPORT_PATH = re.compile(r"[A-Za-z_]\w+(?:\.[A-Za-z_]\w*)+")
_FILE = re.compile(r"(?:^|=)(?:[/~]|\.\.?/)|\.(?:jinja|json|ya?ml|py)$")
_ON_SEVERAL_MACHINES = re.compile(r"nnodes|node-rank|master-addr|headless|data-parallel-address|kv-transfer-config")
# Nobody would look for a bug in these, so it isn't worth a warning that they are left out.
_UNREMARKABLE = re.compile(r"\w*(?:VISIBLE_DEVICES|TOKEN|KEY|HOME|PROXY)|HF_\w+|VLLM_USAGE\w+|TZ|[^A-Z].*", re.I)


def portable_server(theirs: EngineSetup) -> tuple[EngineSetup, list[str]]:
    """The server and the warnings."""
    options = [one for one in theirs.options if not _OF_THEIR_MACHINE.fullmatch(one.name)]
    unknown = [one for one in options if any(map(is_unknown, one.values))]
    options = [one for one in options if one not in unknown]
    variables = {
        name: text for name, text in theirs.variables.items() if is_portable(name, text) and not is_unknown(text)
    }
    left_out = [name for name in theirs.variables if name not in variables and not _UNREMARKABLE.fullmatch(name)]
    code = [one for one in options if loads_code(one)]
    files = [one for one in options if one not in code and any(_FILE.search(text) for _, text in one.leaves())]
    spread = [one for one in options if _ON_SEVERAL_MACHINES.fullmatch(one.name)]
    notes = {
        "The server's command loads code of the reporter's choosing through {}. Check that before you run it.": code,
        "The server's command names files on the reporter's machine, in {}.": files,
        "The server's command is one of several that work together ({}), and `--serve` starts only it.": spread,
        "The line leaves out {}, whose value is a variable or a placeholder.": unknown,
    }
    warnings = [note.format(_names([one.flag for one in found])) for note, found in notes.items() if found]
    if left_out:
        warnings.append(f"The line leaves out {_names(left_out)}, which may name a file or load code, or isn't vLLM's.")
    if not theirs.model:
        warnings.append(f"The report doesn't name the server's model. Put one in place of {MODEL_PLACEHOLDER}.")
    elif not is_hub_name(theirs.model):
        warnings.append("The server's model is a folder on the reporter's machine. Put your copy's name in its place.")
    if theirs.source != "command":
        origin = "its log" if theirs.source == "log" else "the settings in the report"
        warnings.append(f"The report shows no server's command, so this one is put together from {origin}.")
    if theirs.said_to_work:
        warnings.append("The report says that this command works. Check that it isn't the workaround.")
    return replace(theirs, options=options, variables=variables), warnings


def loads_code(option: CommandOption) -> bool:
    """Known options do, and so may any whose value is a dotted name: vLLM imports those in several places."""
    return any(
        _LOADS_CODE.fullmatch(name) or (_IMPORT_PATH.fullmatch(value) and not _FILE.search(value))
        for name, value in option.leaves()
    )


def _names(names: list[str]) -> str:
    return listed((f"`{printable(shorten(name, 60))}`" for name in dict.fromkeys(names)), most=20)
