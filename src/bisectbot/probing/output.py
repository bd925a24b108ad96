"""The errors and the numbers in what a probe printed."""

import math
import re
from collections.abc import Iterator

from ..observations import Error, Rank
from ..text import shorten, without_colours

_MOST_ERRORS = 8  # of each rank
_LINE = 1000  # characters read of each line
_LEVEL = r"(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    r"\s*(?:"
    r"\[rank\d+\]:|\([\w:. -]*pid=\d+[^)]*\)|"  # torchrun; vLLM's and Ray's workers
    rf"\[?(?:\d{{4}}[-/])?\d\d[-/]\d\d[ T]{_TIME}(?:Z|[+-]\d\d:?\d\d)?\]?(?: [-|])?|\[?{_TIME}\]?|"
    rf"\[?{_LEVEL}\]?(?=[\s:]):?(?:[\w.]+:(?!\s))?(?: [-|])?|\[[IWE]\d* [^\]]*\]|[IWE]\d{{4}} {_TIME}\s+\d+|"
    r"\[?[\w./-]+\.(?:py|cc|cpp):\d+\]|\[\d+(?:,\d+)?\](?:<\w+>)?:?|"
    r"[\w.-]+ +(?:::|\|)(?= )|[|+](?= )|E(?= {2})|={9}(?= )"  # containers; exception groups; pytest; the sanitizer
    r")"
)
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARN(ING)?)\b|\[[IW]\d* |\b[IW]\d{4} ")
_WORTH_READING = re.compile(
    r"rror|ERROR|xception|ail|FAIL|atal|FATAL|CRITICAL|ssert|panic|what\(\)|llegal|nvalid|isaligned|Traceback|not found"
)
_EXCEPTION = re.compile(
    r"(?:\w+(?:\.<locals>)?\.)*(\w*(?:Error|Exception|Failure|Failed|Interrupt|Timeout))(?::\s*(.*))?$"
)
_ENDS_A_TRACEBACK = re.compile(r"(?:\w+(?:\.<locals>)?\.)*([A-Za-z_]\w*)(?::\s*(.*))?$")
_FOLLOWS = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_REWRAPPED = re.compile(r"^(Error in model execution( \(.*?\))?: |Worker failed with error ')")
_NATIVE = re.compile(r"(what\(\)):\s*(.*)|.*\b(Assertion) [`'](.*)' failed|.*\b(\w+Sanitizer): ([\w-]+)|(panic): (.*)")
_MESSAGE = re.compile(
    r"(?:[^\s:]+(?::\d+)*: )?(?:fatal error|error|fatal|fail(?:ed|ure)?)(?:\[\w+\])?:|FAIL(?:ED)? \S|"
    r".*: (?:command )?not found$",
    re.I,
)
# CUDA reports a fault at whichever call comes next, and every library has its own words for it.
_GPU_FAULTS = {
    "illegal memory access": r"illegal memory access|cudaErrorIllegalAddress|CUDA_ERROR_ILLEGAL_ADDRESS|"
    r"illegal address|Invalid __(global|shared|local)__ (read|write|atomic)|CUDA (error|failure):? \(?700\b",
    "illegal instruction": r"an illegal instruction was|cudaErrorIllegalInstruction|CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "misaligned address": r"CUDA.*misaligned address|cudaErrorMisalignedAddress|CUDA_ERROR_MISALIGNED_ADDRESS",
    "device-side assert": r"device-side assert triggered|cudaErrorAssert|CUDA_ERROR_ASSERT",
    "launch failure": r"unspecified launch failure|cudaErrorLaunchFailure|CUDA_ERROR_LAUNCH_FAILED",
}
_AFTERMATH = re.compile(
    r"(AsyncEngineDead|MQEngineDead|EngineDead|MQClientClosed|EngineGenerate|ZMQ|Cancelled|CalledProcess|ChildProcess|"
    r"ChildFailed|BrokenPipe|Connection\w*|URL|HTTP\w*|EOF|RayTask|RayActor|ActorDied)Error|RemoteDisconnected|"
    r"Process\w+Exception|KeyboardInterrupt|SystemExit|\w*ExceptionGroup|\w+: (Engine (process|core|loop).*"
    r"(failed|died|not running)|Background loop|Task finished unexpectedly|Server exited|Worker\w* .*(died|failed))"
)
_MASKS = (
    (re.compile(r"(?<![\w/])(?:~|[\w.@+-]+)?(?:/[\w.@+-]+)+/?"), "PATH"),
    (re.compile(r"\btmp\w{6,}|\b0x[0-9a-f]+\b|\b(?=[a-f-]*\d)[0-9a-f]{7,}(?:-[0-9a-f]{4,})*\b", re.I), "#"),
    (re.compile(r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-?\b(?:nan|inf)\b"), "#"),
    (re.compile(r"#(?:[,\s]+(?:#|\.\.\.))+"), "#"),
)


def errors_in(output: str) -> tuple[Error, ...]:
    """In the order printed, each once."""
    found: dict[tuple[str, str], Error] = {}
    room = dict.fromkeys(Rank, _MOST_ERRORS)
    for rank, kind, message, line in _error_lines(without_colours(output)):
        key = kind, masked(message)
        if key not in found and room[rank]:
            room[rank] -= 1
            found[key] = Error(rank=rank, kind=kind, text=key[1], line=shorten(line, 300))
    return tuple(found.values())


def masked(message: str) -> str:
    for pattern, mask in _MASKS:
        message = pattern.sub(mask, message)
    return " ".join(message.split())[:160]


def without_prefixes(line: str) -> tuple[str, str]:
    """What loggers put in front of a line, and the rest."""
    end = 0
    while prefix := _PREFIX.match(line, end):
        end = prefix.end()
    return line[:end], line[end:].rstrip()


def metric_in(output: str, name: str) -> float | None:
    number = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?|[-+]?(?:nan|inf)\b"
    values = re.findall(rf"""(?<!\w){re.escape(name)}["']?[ \t]*[:=][ \t]*((?i:{number}))""", without_colours(output))
    value = float(values[-1].replace(",", "")) if values else math.nan
    return value if math.isfinite(value) else None


def _error_lines(output: str) -> Iterator[tuple[Rank, str, str, str]]:
    follows_another = False
    traceback_indent: int | None = None
    for raw in output.splitlines():
        if traceback_indent is None and not _WORTH_READING.search(raw, 0, _LINE):
            continue
        prefix, indented = without_prefixes(raw[:_LINE])
        line = indented.lstrip()
        indent = len(indented) - len(line)
        if not line or _HARMLESS.search(prefix):
            continue
        if line.startswith("Traceback (most recent call last)"):
            traceback_indent = indent
        elif _FOLLOWS.match(line):
            follows_another = True
        elif traceback_indent is None or indent <= traceback_indent:  # else it is a frame
            ends_traceback, traceback_indent = traceback_indent is not None, None
            if error := _classified(line, prefix, ends_traceback):
                rank, kind, message = error
                if rank is Rank.EXCEPTION and (follows_another or _AFTERMATH.match(f"{kind}: {message}")):
                    rank = Rank.AFTERMATH
                follows_another &= rank is Rank.MESSAGE
                yield rank, kind, message, line


def _classified(line: str, prefix: str, ends_traceback: bool) -> tuple[Rank, str, str] | None:
    exception = (_ENDS_A_TRACEBACK if ends_traceback else _EXCEPTION).match(line)
    if exception and exception[1] == "ProbeFailure":
        return Rank.VERDICT, exception[1], exception[2] or ""
    # A probe's source or a passing remark may quote the words, so the line must itself report an error.
    reports = exception or re.search(r"error|fail|exception|^Invalid __|encountered", prefix + line, re.I)
    for name, spellings in _GPU_FAULTS.items() if reports else ():
        if re.search(spellings, prefix + line if line.startswith("Invalid") else line, re.I):
            return Rank.GPU_FAULT, "CUDA", name
    if exception and exception[1] not in ("Error", "Failure", "Failed"):
        return Rank.EXCEPTION, exception[1], _REWRAPPED.sub("", exception[2] or "")
    if line.startswith("assert ") and prefix.strip() == "E":
        return Rank.EXCEPTION, "AssertionError", line
    if native := _NATIVE.match(line):
        kind, message = (group for group in native.groups() if group is not None)
        return Rank.EXCEPTION, kind, message
    if _MESSAGE.match(line) or re.search("ERROR|CRITICAL|FATAL", prefix):
        return Rank.MESSAGE, "error", line
    return None
