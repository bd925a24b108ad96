"""Read a log line by line: its tracebacks, their chains of causes, and messages that go on over several lines."""

import re
from dataclasses import dataclass, field

from ..model.failures import Place, Rank
from .error_lines import ERROR_LEVEL, RAISED, WRAPPING, ErrorLine, error_on
from .log_lines import without_prefixes

_LINE = 1000  # characters read of each line
_PROCESS = re.compile(r"pid=\d+|\[rank\d+")
_BELOW_ERROR_LEVEL = re.compile(r"\b(DEBUG|INFO|WARN(ING)?)\b|\[[IW]\d* |\b[IW]\d{4} ")
_WORTH_READING = re.compile(
    r"rror|ERROR|xception|ail|FAIL|atal|FATAL|CRITICAL|ssert|panic|what\(\)|llegal|nvalid|isaligned|Traceback|"
    r"not found|fault|SIGSEGV|_test\.go|^E  |- Captured |Caused by"
)
_FRAME = re.compile(r"File (.{1,500}), line (\d{1,9})(?:, in (\S+))?")
_LIBRARY = re.compile(r"-packages/(?!vllm/)|/lib/python[\d.]+/(?!\w+-packages/)|<frozen ")
_LINK = re.compile(r"(During handling) of the above exception|The above exception was the direct cause")
# vLLM repeats a record's prefix, which ends with its place in the source, on each of the record's lines.
_NAMES_A_RECORD = re.compile(r"\.py:\d+\]")
# The part that tells one such error from another is on the next line.
_GOES_ON = re.compile(r":$|ompil\w+ (failed|error)\.?$|validation errors? for \w+$")
# Triton quotes the kernel's source, points into it, and only then gives the reason.
_QUOTES_SOURCE = re.compile(r"(^|Error: )at \d+:\d+:")
_MOST_SOURCE_LINES = 50
_FAILED_RERAISE = re.compile(r"([\w.]+\.)?__init__\(\) (missing|takes|lacks)")
_RECENT = 20  # errors among which to look for one that a new message quotes


def read_errors(output: str) -> list[ErrorLine]:
    errors: list[ErrorLine] = []
    readers: dict[str, _TracebackReader] = {}
    busy: set[str] = set()  # those whose next line matters, whatever it says
    for raw in output.splitlines():
        if not busy and not _WORTH_READING.search(raw, 0, _LINE):
            continue
        prefix, indented = without_prefixes(raw[:_LINE])
        name = "".join(_PROCESS.findall(prefix))
        reader = readers.get(name) or readers.setdefault(name, _TracebackReader(errors))
        if not _BELOW_ERROR_LEVEL.search(prefix):
            reader.read(prefix, indented)
        elif reader.indent is None:
            reader.read("", "")
        (busy.add if reader.is_busy else busy.discard)(name)
    for reader in readers.values():
        reader.read("", "")  # ends a message that went on to the last line
    return errors


@dataclass
class _TracebackReader:
    """Reads one process's lines. Workers print their tracebacks through one another."""

    errors: list[ErrorLine]  # of all processes
    last_prefix: str = ""
    last_error: ErrorLine | None = None  # if the last line was one
    indent: int | None = None  # of the traceback being read
    in_frame: bool = False  # the last line named a file
    source: str = ""  # of the last frame
    frame: re.Match[str] | None = None  # the last one that isn't a library's
    frame_source: str | None = None  # None until it has been read
    logged: bool = False  # the traceback being read was printed by a handler
    group_margin: int | None = None  # of an exception group that a handler printed; its members stand further in
    captured: bool = False  # pytest is showing what the test printed
    ignored: bool = False  # Python ignored the next exception
    link: re.Match[str] | None = None  # how the next exception follows the last
    chain: list[ErrorLine] = field(default_factory=list)
    head: ErrorLine | None = None  # the exception that stands for the chain
    uncaught: ErrorLine | None = None  # the head of the last traceback that no handler printed
    unfinished: ErrorLine | None = None  # the error whose message goes on
    quoted: list[str] | None = None  # the source that it quotes

    @property
    def is_busy(self) -> bool:
        return bool(self.indent is not None or self.unfinished or self.last_error or self.last_prefix.strip() == "E")

    def read(self, prefix: str, indented: str) -> None:
        line = indented.lstrip()
        if not (self.unfinished and self._go_on(self.unfinished, prefix, line)):
            self.last_error = self._read(prefix, line, len(indented) - len(line)) if line else None
        self.last_prefix = prefix

    def _read(self, prefix: str, line: str, indent: int) -> ErrorLine | None:
        after_frame, self.in_frame = self.in_frame, False
        if line.startswith(("Traceback (most recent call last)", "Exception Group Traceback")):
            # The last line of a logged traceback announces nothing: its error may be raised again.
            last = self.last_error
            announced = bool(last and not last.place and ERROR_LEVEL.search(self.last_prefix))
            if self.group_margin is not None and len(prefix) + indent <= self.group_margin:
                self.group_margin = None
            self.indent, self.source = indent, ""
            self.logged = self.logged or announced or self.group_margin is not None
            self.frame = None
        elif link := _LINK.match(line):
            self.link = link
        elif line.startswith("Exception ignored "):
            self.ignored = True
        elif line.startswith(("Exception in thread Thread", "Task exception was never retrieved")):
            self.logged = True
        elif line.startswith("-") and "- Captured " in line:
            self.captured = True
        elif self.indent is not None and (frame := _FRAME.match(line)):
            self.in_frame, self.source = True, ""
            if _LIBRARY.search(frame[1]):
                self.frame_source = self.frame_source or ""
            else:
                self.frame, self.frame_source = frame, None
        elif self.indent is not None and (indent > self.indent or (after_frame and not RAISED.match(line))):
            if after_frame:  # a pasted traceback may have lost its indents
                self.source = line
                if self.frame_source is None:
                    self.frame_source = line
        else:
            return self._read_error(prefix, line, indent)
        return None

    def _read_error(self, prefix: str, line: str, indent: int) -> ErrorLine | None:
        ends_traceback, self.indent = self.indent is not None, None
        by_pytest, same_prefix = prefix.strip() == "E", prefix == self.last_prefix
        in_a_record = same_prefix and (by_pytest or bool(_NAMES_A_RECORD.search(prefix)))
        error = error_on(line, prefix, ends_traceback or (by_pytest and not same_prefix))
        if error is None:
            return None
        if error.rank is Rank.MESSAGE and (in_a_record or (same_prefix and indent > 2 and ERROR_LEVEL.search(prefix))):
            return self.last_error  # a continuation line
        error.caught = self.captured or bool(ERROR_LEVEL.search(prefix))
        error.logged = bool(ERROR_LEVEL.search(prefix) and _PROCESS.search(prefix))
        error.place = self._place() if ends_traceback else None
        if error.follows_any_crash or (self.ignored and error.rank is Rank.EXCEPTION):
            self._add_to_chain(error, Rank.AFTERMATH, ends_traceback)
        elif in_a_record and not ends_traceback and self.last_error and self.last_error.rank is Rank.EXCEPTION:
            error.chained = True  # a part of that error's message
        elif error.rank is not Rank.MESSAGE:
            self._add_to_chain(error, error.rank, ends_traceback)
        if error.caught and error.kind.endswith("ExceptionGroup") and self.group_margin is None:
            self.group_margin = len(prefix) + indent
        self.errors.append(error)
        return error

    def _place(self) -> Place | None:
        if not (self.frame and self.frame[3]):
            return None
        file = self.frame[1].strip('"').rpartition("/")[2]
        source = (self.frame_source or "")[:200]
        return Place(file=file, function=self.frame[3], line=int(self.frame[2]), source=source)

    def _add_to_chain(self, error: ErrorLine, rank: Rank, ends_traceback: bool) -> None:
        link, source = self.link, self.source
        if not link:
            self.chain, self.head = [], None
        error.rank, error.caught = rank, error.caught or self.logged or any(one.caught for one in self.chain)
        self.link, self.source, self.logged, self.ignored = None, "", False, False
        # Every bare `assert` raises the same error, so its condition stands in for a message.
        if error.kind == "AssertionError" and not error.message and source.startswith("assert"):
            error.message, error.line = source, f"AssertionError: {source}"
        if rank is Rank.EXCEPTION:
            self._find_its_place(error, handling=bool(link and link[1]), ends_traceback=ends_traceback)
            if _QUOTES_SOURCE.search(error.message):
                self.unfinished, self.quoted = error, []
            elif _GOES_ON.search(error.line):
                self.unfinished = error
        self.chain.append(error)

    def _find_its_place(self, error: ErrorLine, handling: bool, ends_traceback: bool) -> None:
        """`raise ... from` passes an error on. Any other error in a handler is a new failure, unless it quotes one."""
        quotes = any(
            " " in other.message and other.message in error.message
            for other in self.errors[-_RECENT:]
            if other.rank is Rank.EXCEPTION and (other.kind, other.message) != (error.kind, error.message)
        )
        passed_on = WRAPPING.match(error.line.partition(": ")[2]) and (quotes or self.head)
        if passed_on or (self.head and _FAILED_RERAISE.match(error.message)):
            error.rank = Rank.AFTERMATH
        elif quotes or (self.head and not (handling and self.chain[-1].rank is Rank.EXCEPTION)):
            error.chained = True
        else:
            if self.head:
                self.head.chained = True
            self.head = error
            if ends_traceback and not error.caught:
                if self.uncaught and self.uncaught is not next(iter(self.chain), None):
                    self.uncaught.caught = True  # the process went on after it
                self.uncaught = error

    def _go_on(self, error: ErrorLine, prefix: str, line: str) -> bool:
        """Whether the line belongs to the unfinished message."""
        quoted = self.quoted
        if quoted is None and not line:
            return True
        ended = bool(_LINK.match(line) or line.startswith("Traceback (most"))
        if quoted is not None and not ended and len(quoted) < _MOST_SOURCE_LINES and quoted[-1:] != ["^"]:
            quoted.append(line)
            return True
        self.unfinished = self.quoted = None
        if line and not ended:
            # Not the source, which changes while the bug stays.
            start = error.message if quoted is None else "at #:#:"
            error.message, error.line = f"{start} {line}".strip(), f"{error.line} {line}"
            if (fault := error_on(line, prefix)) and fault.rank <= Rank.GPU_FAULT:
                self.errors.append(fault)
            if quoted is None and _QUOTES_SOURCE.search(line):
                self.unfinished, self.quoted = error, []
            return True
        if quoted and error.chained:
            error.rank = Rank.AFTERMATH  # its cause gives the reason
        elif quoted:
            error.message = " ".join([error.message, *quoted[-2:]])
        return False
