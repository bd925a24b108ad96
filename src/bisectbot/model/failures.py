"""An error that a run printed. These are stored, so a new field needs a default."""

import re
from enum import IntEnum

from .stored import Stored

# The code, as it stands, can't be loaded or called that way. An ordinary object may lack an
# attribute, or a value be None, because another thread has yet to set it. So those aren't here.
_IN_THE_CODE = re.compile(
    r"""^(?:Import|ModuleNotFound|Syntax|Indentation|Name|NotImplemented)Error\b
    | ^AttributeError:\ (?:module|type\ object|'Namespace')
    | ^TypeError:\ (?!.*None)
    | \berror:\ (?:unrecognized\ arguments|argument\ |the\ following\ arguments)""",
    re.X,
)
_MISSING = re.compile(
    r"""(?:cannot\ import\ name | No\ module\ named | has\ no\ attribute | has\ no\ field
        | unexpected\ keyword\ argument | required\ (?:positional|keyword-only)\ arguments?:
        | NameError:\ name | KeyError: | invalid\ choice: | undefined\ symbol:
        | unrecognized\ arguments: | unknown\ (?:option|field) )
    \ \\?['"`]?-{0,2}([A-Za-z_][\w.-]{2,100})""",
    re.X,
)


def missing_names(message: str) -> set[str]:
    """The names, options and modules that an error says aren't there."""
    return {name.rstrip(".-") for name in _MISSING.findall(message)}


class Rank(IntEnum):
    """How well a kind of line names a failure's cause, best first."""

    VERDICT = 0  # the probe's own words
    GPU_FAULT = 1
    EXCEPTION = 2
    MESSAGE = 3  # any line that calls itself an error
    AFTERMATH = 4  # what follows from any crash: a dead engine, a refused connection


class Place(Stored):
    """The innermost frame of a traceback that isn't a library's."""

    file: str  # without its folder
    function: str
    line: int
    source: str


class Error(Stored):
    rank: Rank
    kind: str  # the class
    text: str  # the message, masked
    line: str  # as printed
    test: str = ""  # the failed test that it belongs to
    caught: bool = False  # a handler printed it, so the process may have gone on
    chained: bool = False  # another error stands for it: the one that it wraps, or one raised while handling it
    logged: bool = False  # by a server or an engine, apart from the program that checks its work
    place: Place | None = None

    @property
    def is_in_the_code(self) -> bool:
        """Such an error hardly ever comes and goes."""
        return bool(_IN_THE_CODE.search(self.line))
