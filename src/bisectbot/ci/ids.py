"""pytest's ids, such as `lora/test_x.py::TestA::test_b[fp8-a b]`."""

import re

_START = re.compile(r"[\w./+-]{1,300}\.py(?!\w)(?:::\w[\w.]{0,199}(?<!\.)){0,6}")
_LONGEST = 2000


def id_at(text: str, start: int = 0, followed_by: str = r"\s|$") -> str | None:
    """The id that begins there. Its parameters may hold spaces, dashes and brackets."""
    name = _START.match(text, start)
    if not name:
        return None
    after = re.compile(followed_by)
    if not text.startswith("[", name.end()):
        return name[0] if after.match(text, name.end()) else None
    line = text[start : start + _LONGEST].partition("\n")[0]
    ends = [found.end() for found in re.finditer(r"\]", line) if after.match(line, found.end())]
    balanced = [end for end in ends if line.count("[", 0, end) == line.count("]", 0, end)]
    return line[: (balanced or ends)[0]] if ends else None


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """The id without its parameters."""
    return test.partition("[")[0]


def holds(wide: str, test: str) -> bool:
    """Whether `wide`, which may be a folder, a file, a class or a function, selects the test."""
    return wide in (".", test) or test.startswith((f"{wide}/", f"{wide}::", f"{wide}["))
