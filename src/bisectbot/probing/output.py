"""The errors and the numbers in what a probe printed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..failures import Error, Rank
from ..text import shorten, without_colours

_MOST_ERRORS = 8  # of each rank, from each end of the output
_LINE = 1000  # characters read of each line
_LEVEL = r"(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    r"\s*+(?:"
    r"\[(?:rank|default)\d+\]:|\([\w:.= -]{0,60}?pid=\d+[^)]{0,60}\)|"  # torchrun; vLLM's and Ray's workers
    rf"\[?(?:\d{{4}}[-/])?\d\d[-/]\d\d[ T]{_TIME}(?:Z|[+-]\d\d:?\d\d)?\]?(?: [-|])?|\[?{_TIME}\]?|"
    rf"\[?{_LEVEL}\]?(?=[\s:]):?(?:[\w.]+:(?!\s))?(?: [-|])?|\[[IWE]\d* [^\]]*\]|[IWE]\d{{4}} {_TIME}\s+\d+|"
    r"\[?[\w./-]+\.(?:py|cc|cpp):\d+\]|\[\d+(?:,\d+)?\](?:<\w+>)?:?|"
    rf"\[pod/[\w./-]+\]|[A-Z][a-z]{{2}} [ \d]\d {_TIME} [\w.-]+ [\w.-]+\[\d+\]:|"  # kubectl; the journal
    r"(?:[A-Z][\w (),-]{0,60}: +)?\d{1,3}%(?:\|[^|]*| Completed )\| [^\]]{0,200}\]|"  # a progress bar ends no line
    r"[\w.-]+ +(?:::|\|)(?= )|[|+](?= )|E(?= {2})|={9}(?= )"  # containers; exception groups; pytest; the sanitizer
    r")"
)
_PROCESS = re.compile(r"pid=\d+|\[rank\d+")
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARN(ING)?)\b|\[[IW]\d* |\b[IW]\d{4} ")
_WORTH_READING = re.compile(
    r"rror|ERROR|xception|ail|FAIL|atal|FATAL|CRITICAL|ssert|panic|what\(\)|llegal|nvalid|isaligned|Traceback|"
    r"not found|access fault"
)
_MODULE = r"(?:\w++(?:\.<locals>)?\.)"
_EXCEPTION = re.compile(rf"{_MODULE}*(\w*(?:Error|Exception|Failure|Failed|Interrupt|Timeout))(?::\s*(.*))?$")
_ENDS_A_TRACEBACK = re.compile(rf"(?:{_MODULE}+|(?=_?[A-Z]))([A-Za-z_]\w*)(?::\s*(.*))?$")
_FRAME = re.compile(r"File .{1,500}, line \d+")
_FOLLOWS = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_WRAPPING = re.compile(
    r"^Error in model execution( \(.*?\))?: ?|^Worker failed with error '|', please check the stack trace.*|"
    r" \[repeated \d+x across cluster\].*"
)
# The part that tells one such error from another is on the next line.
_GOES_ON = re.compile(r":$|validation errors? for \w+$")
_NATIVE = re.compile(
    r"(what\(\)):\s*(.*)|.*?\b(Assertion) [`'](.{0,300})[`'] failed|.*?\b(\w{1,20}Sanitizer): ([\w-]+)|(panic): (.*)|"
    r"(Fatal Python error): (.*)"
)
_IN_A_KERNEL = re.compile(r"thread: \[\d+,\d+,\d+\] Assertion `(.{0,300})` failed")
_MESSAGE = re.compile(
    r"(?:[^\s:]+(?::\d+)*: )?(?:fatal error|error|fatal|fail(?:ed|ure)?)(?:\[\w+\])?:|FAIL(?:ED)? \S|"
    r".*: (?:command )?not found$",
    re.I,
)
# CUDA reports a fault at whichever call comes next, and every library has its own words for it.
_GPU_FAULTS = {
    "illegal memory access": r"illegal memory access|cuda_?error_?illegal_?address|(cuda|warp).{0,40}illegal address|"
    r"invalid __(global|shared|local)__ (read|write|atomic)|cuda (error|failure):? \(?700\b|memory access fault by gpu",
    "illegal instruction": r"an illegal instruction was|cuda_?error_?illegal_?instruction",
    "misaligned address": r"cuda.{0,40}misaligned address|cuda_?error_?misaligned_?address",
    "device-side assert": r"device-side assert triggered|cuda_?error_?assert",
    "launch failure": r"unspecified launch failure|cuda_?error_?launch_?fail",
}
_ANY_GPU_FAULT = re.compile("|".join(_GPU_FAULTS.values()))
_REPORTS = re.compile(r"error|fail|exception|invalid __|encountered|access fault")
_AFTERMATH = re.compile(
    r"(AsyncEngineDead|MQEngineDead|EngineDead|MQClientClosed|EngineGenerate|ZMQ|Cancelled|CalledProcess|ChildProcess|"
    r"ChildFailed|BrokenPipe|Connection\w*|URL|HTTP\w*|EOF|RayTask|RayActor|ActorDied)Error|RemoteDisconnected|"
    r"Process\w+Exception|KeyboardInterrupt|SystemExit|\w*ExceptionGroup|\w+: (Engine ?([Pp]rocess|[Cc]ore|loop)"
    r".{0,60}(failed|died|not running|fatal error)|Background loop|Task finished unexpectedly|Server exited|"
    r"Worker\w* .{0,60}(died|failed|hit an exception)|No heartbeat received|RPC call to \w+ timed out|cancelled$|"
    r"Executor failed|MQLLMEngine is already dead|Exception in (ASGI application|worker)|Dumping (input|scheduler)|"
    r"AsyncLLM output_handler failed|Engine background task failed|.{0,200}Connection (closed|reset) by peer)"
)
_MASKS = (
    # A file's name says which is meant; its folder differs from one checkout to the next.
    (re.compile(r"(?<![\w/.@+-])(?:~|[\w.@+-]++)?(?:/(?![\w.@+-]+\.[a-z]{1,12}\b(?![\w/@+-]))[\w.@+-]++)+/?"), "PATH/"),
    (
        re.compile(
            r"\btmp\w{6,}|\b0x[0-9a-f]+\b|(?<![a-z\d])(?=\w{7})(?=[a-f-]{0,40}\d)[0-9a-f]{7,}(?:-[0-9a-f]{4,})*\b", re.I
        ),
        "#",
    ),
    # The digits in fp8, float16 or sm90 are part of a name.
    (
        re.compile(r"((?:\b(?:b?float|b?fp?|u?int|sm|[vV])\d\w*))|[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-?\b(?:nan|inf)\b"),
        lambda match: match[1] or "#",
    ),
    (re.compile(r"#(?:[,\s]+(?:#|\.\.\.))+"), "#"),
)


@dataclass(frozen=True)
class _Found:
    rank: Rank
    kind: str
    message: str
    line: str


@dataclass
class _Process:
    """Where one process has got to. Workers print their tracebacks through one another."""

    indent: int | None = None  # of the traceback being read
    in_frame: bool = False  # the last line named a file
    source: str = ""  # of the last frame
    has_cause: bool = False  # the last exception was more than aftermath
    secondary: bool = False  # the next exception only follows another, or was ignored
    unfinished: int | None = None  # the error that the next line belongs to


def errors_in(output: str) -> tuple[Error, ...]:
    """In the order printed, each once."""
    first: dict[tuple[str, str], _Found] = {}
    for found in dict.fromkeys(_errors(without_colours(output))):
        first.setdefault((found.kind, masked(found.message)), found)
    kept: set[tuple[str, str]] = set()
    for rank in Rank:
        keys = [key for key, found in first.items() if found.rank is rank]
        kept.update(keys[:_MOST_ERRORS], keys[-_MOST_ERRORS:])
    return tuple(
        Error(rank=found.rank, kind=found.kind, text=key[1], line=shorten(found.line, 300))
        for key, found in first.items()
        if key in kept
    )


def masked(message: str) -> str:
    for pattern, mask in _MASKS:
        message = pattern.sub(mask, message)
    return " ".join(message.split())[:300]


def without_prefixes(line: str) -> tuple[str, str]:
    """What loggers put in front of a line, and the rest."""
    end = 0
    for _ in range(12):
        if not (prefix := _PREFIX.match(line, end)):
            break
        end = prefix.end()
    return line[:end], line[end:].rstrip()


def metric_in(output: str, name: str) -> float | None:
    number = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?|[-+]?(?:nan|inf)\b"
    values = re.findall(rf"""(?<!\w){re.escape(name)}["']?[ \t]*[:=][ \t]*((?i:{number}))""", without_colours(output))
    value = float(values[-1].replace(",", "")) if values else math.nan
    return value if math.isfinite(value) else None


def _errors(output: str) -> list[_Found]:
    errors: list[_Found] = []
    processes: dict[str, _Process] = {}
    busy: set[str] = set()  # those whose next line matters, whatever it says
    for raw in output.splitlines():
        if not busy and not _WORTH_READING.search(raw, 0, _LINE):
            continue
        prefix, indented = without_prefixes(raw[:_LINE])
        if not indented or _HARMLESS.search(prefix):
            continue
        name = "".join(_PROCESS.findall(prefix))
        process = processes.get(name) or processes.setdefault(name, _Process())
        _read_line(process, prefix, indented, errors)
        (busy.discard if process.indent is None and process.unfinished is None else busy.add)(name)
    return errors


def _read_line(process: _Process, prefix: str, indented: str, errors: list[_Found]) -> None:
    line = indented.lstrip()
    indent = len(indented) - len(line)
    unfinished, process.unfinished = process.unfinished, None
    after_frame, process.in_frame = process.in_frame, False
    if line.startswith(("Traceback (most recent call last)", "Exception Group Traceback")):
        process.indent, process.source = indent, ""
    elif _FOLLOWS.match(line):
        process.secondary = process.has_cause
    elif line.startswith("Exception ignored "):
        process.secondary = True
    elif process.indent is not None and _FRAME.match(line):
        process.in_frame, process.source = True, ""
    elif process.indent is not None and (
        indent > process.indent or (after_frame and not _ENDS_A_TRACEBACK.match(line))
    ):
        if after_frame:  # a pasted traceback may have lost its indents
            process.source = line
    elif unfinished is not None:
        error = errors[unfinished]
        errors[unfinished] = replace(error, message=f"{error.message} {line}", line=f"{error.line} {line}")
        errors += [found for found in _classified(line, prefix, False) if found.rank <= Rank.GPU_FAULT]
    else:
        ends_traceback, process.indent = process.indent is not None, None
        for found in _classified(line, prefix, ends_traceback):
            errors.append(_in_context(found, process))
            if errors[-1].rank is Rank.EXCEPTION and _GOES_ON.search(line):
                process.unfinished = len(errors) - 1


def _in_context(found: _Found, process: _Process) -> _Found:
    aftermath = found.rank > Rank.GPU_FAULT and bool(_AFTERMATH.match(f"{found.kind}: {found.message}"))
    if found.rank is not Rank.MESSAGE:
        secondary, source = process.secondary, process.source
        process.has_cause, process.secondary, process.source = secondary or not aftermath, False, ""
        aftermath |= secondary and found.rank is Rank.EXCEPTION
        # Every bare `assert` raises the same error, so its condition stands in for a message.
        if found.kind == "AssertionError" and not found.message and source.startswith("assert"):
            found = replace(found, message=source, line=f"AssertionError: {source}")
    return replace(found, rank=Rank.AFTERMATH) if aftermath else found


def _classified(line: str, prefix: str, ends_traceback: bool) -> Iterator[_Found]:
    """The error that the line reports, if any."""
    exception = (_ENDS_A_TRACEBACK if ends_traceback else _EXCEPTION).match(line)
    if exception and exception[1] == "ProbeFailure":
        yield _Found(Rank.VERDICT, exception[1], exception[2] or "", line)
    elif kernel := _IN_A_KERNEL.search(line):
        yield _Found(Rank.GPU_FAULT, "CUDA", f"device-side assert: {kernel[1]}", line)
    # A passing remark may quote the words, so the line must itself report an error.
    elif (fault := _ANY_GPU_FAULT.search(line.lower())) and (exception or _REPORTS.search((prefix + line).lower())):
        name = next(name for name, spellings in _GPU_FAULTS.items() if re.match(spellings, fault[0]))
        yield _Found(Rank.GPU_FAULT, "CUDA", name, line)
    elif exception and exception[1] not in ("Error", "Failure", "Failed"):
        yield _Found(Rank.EXCEPTION, exception[1], _WRAPPING.sub("", exception[2] or ""), line)
    elif line.startswith("assert ") and prefix.strip() == "E":
        yield _Found(Rank.EXCEPTION, "AssertionError", line, line)
    elif native := _NATIVE.match(line):
        kind, message = (group for group in native.groups() if group is not None)
        yield _Found(Rank.EXCEPTION, kind, message, line)
    elif _MESSAGE.match(line) or re.search("ERROR|CRITICAL|FATAL", prefix):
        yield _Found(Rank.MESSAGE, "error", line, line)
