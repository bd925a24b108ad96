"""The reporter's server as it can run on another machine, and what a maintainer should know before it does."""

import re
from dataclasses import replace

from ..probe.variables import is_portable
from ..serving.options import CommandOption
from ..serving.safe_options import names_no_file
from ..text import listed, printable, shorten
from .engines import MODEL_PLACEHOLDER, EngineSetup, is_unknown
from .models import is_hub_name

# Where it listens, who may call it, and where it keeps files. None of these is likely to be the bug.
_OF_THEIR_MACHINE = re.compile(
    r"host|port|uds|root-path|api-key|hf-token|https|ssl-.*|enable-ssl-.*|download-dir|otlp-.*|log-config-file|device-ids"
)
_LOADS_CODE = re.compile(
    r"(?:.*\.)?(?:trust-r.*|.*(?:plugin|-cls|-class|class-overrides|module-path|inductor-passes)|middleware|"
    r"logits-processor.*|chat-template|tool-server|custom-method|auto-map|code-revision)(?:\..*)?|config"
)
# vLLM takes the start of an option's name for the whole.
_NEVER_SHORTENED = (
    *("trust-remote-code", "trust-request-chat-template", "middleware", "chat-template", "tool-server"),
    *("tool-parser-plugin", "reasoning-parser-plugin", "io-processor-plugin", "logits-processors"),
    *("worker-cls", "worker-extension-cls", "scheduler-cls", "allowed-local-media-path"),
)
_IMPORT_PATH = re.compile(r"[A-Za-z_]\w+(?:\.[A-Za-z_]\w*)+(?::\w+)?")
_FILE = re.compile(r"/|(?:^|=)~|\.(?:jinja|jsonl?|ya?ml|py|txt|pt|bin|gguf|safetensors)$")
_TAKES_A_FILE = re.compile(r".*(?<!hf-config)[.-](?:path|file|dir|folder|uri|placement)|generation-config")
_TAKES_A_MODEL = re.compile(r".*model|tokenizer|hf-config-path|lora-modules(?:\.path|\.base-model-name)?")
_ON_SEVERAL_MACHINES = re.compile(r"nnodes|node-rank|master-addr|headless|data-parallel-address|kv-transfer-config")
# Nobody would look for a bug in these, so it isn't worth a warning that they are left out.
_UNREMARKABLE = re.compile(r"\w*(?:VISIBLE_DEVICES|TOKEN|KEY|HOME|PROXY)|HF_\w+|VLLM_USAGE\w+|TZ|[^A-Z].*", re.I)


def portable_server(theirs: EngineSetup) -> tuple[EngineSetup, list[str]]:
    """The server and the warnings."""
    options = [one for one in theirs.options if not _OF_THEIR_MACHINE.fullmatch(one.name)]
    unknown = [one for one in options if any(map(is_unknown, one.values)) or _lacks_value(one)]
    code = [one for one in options if one not in unknown and loads_code(one)]
    files = [one for one in options if one not in unknown + code and names_a_file(one)]
    options = [one for one in options if one not in unknown + code + files]
    variables = {
        name: text for name, text in theirs.variables.items() if is_portable(name, text) and not is_unknown(text)
    }
    left_out = [name for name in theirs.variables if name not in variables and not _UNREMARKABLE.fullmatch(name)]
    spread = [one for one in options if _ON_SEVERAL_MACHINES.fullmatch(one.name)]
    notes = {
        "The line leaves out {}, which loads code of the reporter's choosing. Add it if you trust that code.": code,
        "The line leaves out {}, which names a file on the reporter's machine. Add it with your own copy.": files,
        "The server's command is one of several that work together ({}), and `--serve` starts only it.": spread,
        "The line leaves out {}, whose value is a variable or a placeholder.": unknown,
    }
    warnings = [note.format(_names([one.flag for one in found])) for note, found in notes.items() if found]
    if left_out:
        warnings.append(f"The line leaves out {_names(left_out)}, which may name a file or load code, or isn't vLLM's.")
    if not theirs.model:
        warnings.append(f"The report doesn't name the server's model. Put one in place of {MODEL_PLACEHOLDER}.")
    elif theirs.guessed_from:
        warnings.append(f"The report's model is {_names([theirs.guessed_from])}. Its Hugging Face name is a guess.")
    elif not is_hub_name(theirs.model):
        warnings.append(
            f"The server's model, {_names([theirs.model])}, is a folder on the reporter's machine. "
            f"Put your copy's name in place of {MODEL_PLACEHOLDER}."
        )
    if theirs.source != "command":
        origin = "its log" if theirs.source == "log" else "the settings in the report"
        warnings.append(f"The report shows no server's command, so this one is put together from {origin}.")
    if theirs.said_to_work:
        warnings.append("The report says that this command works. Check that it isn't the workaround.")
    model = theirs.model if is_hub_name(theirs.model or "") else None
    return replace(theirs, model=model, options=options, variables=variables), warnings


def loads_code(option: CommandOption) -> bool:
    """Known options do, and so may any whose value is a dotted name: vLLM imports those in several places."""
    is_shortened = any(name.startswith(option.name) and name != option.name for name in _NEVER_SHORTENED)
    if is_shortened and not names_no_file(f"--{option.name}"):
        return True
    return any(
        _LOADS_CODE.fullmatch(name) or (_IMPORT_PATH.fullmatch(value) and not _FILE.search(value))
        for name, value in option.leaves()
    )


def names_a_file(option: CommandOption) -> bool:
    for name, value in option.leaves():
        if name == "served-model-name" or names_no_file(f"--{name}", value):
            continue
        if _TAKES_A_MODEL.fullmatch(name):
            if value not in ("ngram", "[ngram]") and not is_hub_name(value.rpartition("=")[2]):
                return True
        elif _TAKES_A_FILE.fullmatch(name) or _FILE.search(value):
            return True
    return False


def _lacks_value(option: CommandOption) -> bool:
    """A dotted option takes whatever follows it, so another option may hide in its value."""
    return option.lacks_value or ("." in option.name and option.value.startswith("--"))


def _names(names: list[str]) -> str:
    return listed((f"`{printable(shorten(name, 60))}`" for name in dict.fromkeys(names)), most=20)
