"""Copied into a traced run as sitecustomize: each Python process notes the checkout's functions and files that it uses.

It must work in any tested environment, so it needs only the standard library of Python 3.8.
"""

# This runs at every call, where pathlib is too slow.
# ruff: noqa: PTH100, PTH118, PTH120, PTH123
from __future__ import annotations

import dis
import importlib.machinery
import importlib.util
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any


def _start(checkout: str, record: str) -> None:
    roots = tuple(os.path.join(root, "") for root in (checkout, os.path.realpath(checkout)))
    noted: dict[str, set[str] | None] = {}  # by file; None for one outside the checkout

    def note(path: str, function: str) -> None:
        try:
            if path not in noted:
                noted[path] = set() if not path.startswith("<") and os.path.abspath(path).startswith(roots) else None
            functions = noted[path]
            if functions is not None and function not in functions:
                functions.add(function)
                # At once, since the process may crash or be killed. Short appends of several processes don't mix.
                with open(record, "ab", buffering=0) as file:
                    file.write(os.fsencode(f"{function}\t{os.path.abspath(path)}\n"))
        except Exception:  # it would surface in the traced program
            return

    def on_call(frame: FrameType, _event: str, _value: Any) -> None:
        if noted.get(frame.f_code.co_filename, True) is not None:
            note(frame.f_code.co_filename, frame.f_code.co_name)

    def on_first_call(code: CodeType, _offset: int) -> Any:
        note(code.co_filename, code.co_name)
        return monitoring.DISABLE

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            path = os.fsdecode(arguments[0])
            if not path.endswith((".py", ".pyc")) and ".pyc." not in path and path != record:
                note(path, "")

    def get_instructions(code: Any, *arguments: Any, **options: Any) -> Any:
        """torch.compile never calls a function that it inlines. It reads its instructions instead."""
        if isinstance(code, CodeType):
            note(code.co_filename, code.co_name)
        return plain_get_instructions(code, *arguments, **options)

    plain_get_instructions = dis.get_instructions
    dis.get_instructions = get_instructions  # type: ignore[assignment]
    sys.addaudithook(on_event)
    monitoring: Any = getattr(sys, "monitoring", None)  # from 3.12: it costs nothing after a function's first call
    if monitoring:
        monitoring.use_tool_id(4, "bisectbot")
        monitoring.register_callback(4, monitoring.events.PY_START, on_first_call)
        monitoring.set_events(4, monitoring.events.PY_START)
    else:
        threading.settrace(on_call)
        sys.settrace(on_call)


if __name__ == "sitecustomize":
    _folder = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != _folder]
    _hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path)
    if _hidden and _hidden.loader:
        _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
    if "BISECTBOT_CHECKOUT" in os.environ:
        _start(os.environ["BISECTBOT_CHECKOUT"], os.path.join(_folder, "record"))
