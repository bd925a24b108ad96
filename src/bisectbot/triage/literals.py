"""The plain data in a report's Python, such as a call's arguments. It is parsed, and never run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

UNKNOWN = "…"
_TOKEN = re.compile(r'''("""|\'\'\')(?s:.*?)\1|(["'])(?:\\.?+|[^\\\n])*?(?:\2|(?=\n)|$)|#.*|[][(){}\n]|$''')
_LONGEST = 20_000
_MOST_VALUES, _VALUES_FOR_A_VARIABLE = 2000, 100  # in one call, since a list of lists can grow without end
_UNREADABLE = (SyntaxError, ValueError, TypeError, LookupError, StopIteration, RecursionError, MemoryError)


def entries_at(text: str, start: int) -> dict[str, Any]:
    """Of the dict or the call that starts there. A call's first unnamed argument has the name ""."""
    entries, budget = {}, iter(range(_MOST_VALUES))
    with suppress(*_UNREADABLE):
        for name, node in _named(_expression_at(text, start)):
            entries[name] = UNKNOWN
            with suppress(*_UNREADABLE):
                entries[name] = json.loads(json.dumps(_value(node, text[max(start - _LONGEST, 0) : start], budget)))
    return entries


def _expression_at(text: str, start: int) -> ast.expr:
    source, depth = text[start : start + _LONGEST].partition("\n```")[0], 0
    for token in _TOKEN.finditer(source):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth <= 0 and token[0] in (")", "]", "}", "\n", ""):
            break
    with warnings.catch_warnings(action="ignore"):  # a log prints an enum as <Mode.AUTO: 'auto'>
        return ast.parse(re.sub(r"<[\w.]+: ([^<>]*)>", r"\1", source[: token.end()]), mode="eval").body


def _named(node: ast.expr) -> list[tuple[str, ast.expr]]:
    if isinstance(node, ast.Call):
        return [*(("", first) for first in node.args[:1]), *((one.arg, one.value) for one in node.keywords if one.arg)]
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]


def _value(node: ast.expr, before: str, budget: Iterator[int]) -> object:
    """A variable has the value that it was last given in the text `before`."""
    next(islice(budget, _VALUES_FOR_A_VARIABLE if isinstance(node, ast.Name) else 0, None))
    if isinstance(node, ast.Name):
        given = list(re.finditer(rf"^[ \t]*{node.id} *= *", before, re.M))[-1]
        return _value(_expression_at(before, given.end()), before[: given.start()], budget)
    if isinstance(node, ast.Dict):
        return {name: _value(value, before, budget) for name, value in _named(node)}
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item, before, budget) for item in node.elts]
    return node.attr if isinstance(node, ast.Attribute) and "float" in node.attr else ast.literal_eval(node)  # a dtype
