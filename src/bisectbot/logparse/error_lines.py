"""Whether one line of output reports an error, and of which kind."""

import re
from dataclasses import dataclass

from ..model.failures import Place, Rank

SEGFAULT = ("Fatal Python error", "Segmentation fault")
_MODULE = r"(?:\w++(?:\.<locals>)?\.)"
_EXCEPTION = re.compile(rf"{_MODULE}*(\w+(?:Error|Failure|Failed)|\w*(?:Exception|Interrupt|Timeout))(?::\s*(.*))?$")
# Where an exception is expected, any name will do.
RAISED = re.compile(rf"(?:{_MODULE}+|(?=_?[A-Z]))([A-Za-z_]\w*)(?::\s*(.*))?$")
# What vLLM and Ray add to a message when they pass it on.
WRAPPING = re.compile(
    r"^Error in model execution( \(.*?\))?: ?|^Worker failed with error '|', please check the stack trace.*|"
    r" \[repeated \d+x across cluster\].*"
)
_JAVA_PREFIX = re.compile(r'^(Exception in thread "main"|Caused by:) ')
_SEGFAULTS = re.compile(r"Segfault encountered|\*\*\* SIGSEGV |Caught signal 11 |\(signal: 11, SIGSEGV")
_NATIVE = re.compile(
    r"(what\(\)):\s*(.*)|.*?\b(Assertion) [`'](.{0,300})[`'] failed|.*?\b(\w{1,20}Sanitizer): ([\w-]+)|(panic): (.*)|"
    r"(Caused by):()$|(Fatal Python error): (.*)|thread '.*' (?:\(\d+\) )?(panic)ked at (?:\S+:$)?(.*)"
)
_IN_A_KERNEL = re.compile(r"thread: \[\d+,\d+,\d+\] Assertion `(.{0,300})` failed")
_MESSAGE = re.compile(
    r"(?:[^\s:]+(?: [\w-]+)?(?::\d+)*: )?(?:fatal error|error|fatal|fail(?:ed|ure)?)(?:\[\w+\])?:|FAIL(?:ED)? \S|"
    r".*: (?:command )?not found$|\w+_test\.go:\d+: |\S+: (?:-c: |eval: )?(?:line )?\d+: syntax error",
    re.I,
)
ERROR_LEVEL = re.compile("ERROR|CRITICAL|FATAL")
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
# One process reports that another has died.
DEATH = re.compile(
    r"(AsyncEngineDead|MQEngineDead|EngineDead|EngineGenerate|CalledProcess|ChildProcess|ChildFailed|RayTask|RayActor|"
    r"ActorDied)Error|Process\w+Exception|\w+: (Engine ?([Pp]rocess|[Cc]ore|loop)"
    r".{0,60}(failed|died|not running|fatal error)|Background loop|Task finished unexpectedly|Server exited|"
    r"Worker\w* .{0,60}(died|failed|hit an exception)|No heartbeat received|RPC call to \w+ timed out|"
    r"Executor failed|MQLLMEngine is already dead|AsyncLLM output_handler failed|Engine background task failed)"
)
_AFTERMATH = re.compile(
    rf"{DEATH.pattern}|(MQClientClosed|ZMQ|Cancelled|BrokenPipe|Connection\w*|URL|HTTP\w*|EOF)Error|"
    r"(APIConnection|InternalServer|Connect|ClientConnector|ServerDisconnected|RemoteProtocol)Error|"
    r"RemoteDisconnected|KeyboardInterrupt|SystemExit|\w*ExceptionGroup|KeyError: '/(psm_|mp-)|"
    r"Fatal Python error: (_enter_buffered_busy|PyGILState_Release)|"
    r"\w+: (cancelled$|Exception in (ASGI application|worker)|Dumping (input|scheduler)|"
    r".{0,200}Connection (closed|reset) by peer)"
)


@dataclass
class ErrorLine:
    """An `Error` while it is being read: later lines can change it."""

    rank: Rank
    kind: str
    message: str
    line: str
    caught: bool = False
    chained: bool = False
    logged: bool = False
    place: Place | None = None

    @property
    def follows_any_crash(self) -> bool:
        return self.rank > Rank.GPU_FAULT and bool(_AFTERMATH.match(f"{self.kind}: {self.message}"))


def error_on(line: str, prefix: str, exception_expected: bool = False) -> ErrorLine | None:
    """`prefix` is what a logger put in front of the line."""
    exception = (RAISED if exception_expected else _EXCEPTION).match(_JAVA_PREFIX.sub("", line))
    if exception and exception[1] == "ProbeFailure":
        return ErrorLine(Rank.VERDICT, exception[1], exception[2] or "", line)
    if kernel := _IN_A_KERNEL.search(line):
        return ErrorLine(Rank.GPU_FAULT, "CUDA", f"device-side assert: {kernel[1]}", line)
    # A passing remark may quote the words, so the line must itself report an error.
    if (fault := _ANY_GPU_FAULT.search(line.lower())) and (exception or _REPORTS.search((prefix + line).lower())):
        name = next(name for name, spellings in _GPU_FAULTS.items() if re.match(spellings, fault[0]))
        return ErrorLine(Rank.GPU_FAULT, "CUDA", name, line)
    if exception:
        return ErrorLine(Rank.EXCEPTION, exception[1], WRAPPING.sub("", exception[2] or ""), line)
    if line.startswith("assert ") and prefix.strip() == "E":
        return ErrorLine(Rank.EXCEPTION, "AssertionError", line, line)
    if _SEGFAULTS.search(line):
        return ErrorLine(Rank.EXCEPTION, *SEGFAULT, line)
    if native := _NATIVE.match(line):
        kind, message = (group for group in native.groups() if group is not None)
        return ErrorLine(Rank.EXCEPTION, kind, message, line)
    if _MESSAGE.match(line) or ERROR_LEVEL.search(prefix):
        return ErrorLine(Rank.MESSAGE, "error", line, line)
    return None
