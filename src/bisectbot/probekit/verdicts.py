"""The ways in which a probe ends other than well."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NoReturn

Kind = Literal["bad", "crash", "untestable", "fault", "mistake"]


class ProbeExit(BaseException):
    """Ends the probe. It is no Exception, so that a probe's own `except Exception` can't swallow it."""

    def __init__(self, kind: Kind, reason: str) -> None:
        self.kind: Kind = kind
        self.reason = " ".join(reason.split())
        super().__init__(self.reason)


def bad(reason: str) -> NoReturn:
    """The bug showed. The reason is the failure's signature: word it alike for every symptom of one bug."""
    raise ProbeExit("bad", reason)


def untestable(reason: str) -> NoReturn:
    """This commit says nothing about the bug."""
    raise ProbeExit("untestable", reason)


def fault(reason: str) -> NoReturn:
    """The machine or a service failed; no commit is to blame."""
    raise ProbeExit("fault", reason)


def mistake(reason: str) -> NoReturn:
    """A parameter is wrong."""
    raise ProbeExit("mistake", reason)


def crash(what: str) -> NoReturn:
    """vLLM failed, and its own log says why."""
    raise ProbeExit("crash", what)


def require(condition: object, otherwise: str) -> None:
    """Make the commit untestable unless the condition for showing the bug held."""
    if not condition:
        untestable(otherwise)


@contextmanager
def control(name: str) -> Iterator[None]:
    """Run what must work whether or not the bug is there: a failure in the block makes the commit untestable."""
    try:
        yield
    except ProbeExit as verdict:
        if verdict.kind in ("fault", "mistake"):
            raise
        untestable(f"the control ({name}) failed: {verdict.reason}")
    except Exception as error:
        traceback.print_exc()
        untestable(f"the control ({name}) failed: {type(error).__name__}: {error}")
