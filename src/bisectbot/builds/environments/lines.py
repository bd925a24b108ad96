"""Single lines of a requirements file."""

import re
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


def name_of(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def parsed(line: str) -> Requirement | None:
    """None for an option, and for what only pip and uv can read, such as a bare URL."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def applies(line: str, python: str | None = None) -> bool:
    """Whether its marker holds on this machine, with this minor version of Python."""
    requirement = parsed(line) if ";" in line else None
    versions = {"python_version": python, "python_full_version": f"{python}.99"} if python else None
    return requirement is None or requirement.marker is None or requirement.marker.evaluate(versions)


def with_specifier(line: str, specifier: str) -> str:
    """The same package, extras and marker, with other versions allowed."""
    if not (requirement := parsed(line)):
        return line
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}{specifier}" + (f"; {requirement.marker}" if requirement.marker else "")


def never(name: str) -> str:
    """An override that keeps the package out, whoever requires it."""
    return f'{name}; sys_platform == "never"'


def versions_in(lines: Iterable[str]) -> dict[str, str]:
    """The version of each package in uv's output, or its URL."""
    found = (re.match(r"[\w.-]+(?:==| @ )(\S+)", line) for line in lines)
    return {name_of(match[0]): match[1] for match in found if match}


def option_values(lines: Iterable[str], *spellings: str) -> list[str]:
    pattern = rf"(?:{'|'.join(spellings)})[ =]\s*(\S+)"
    return [match[1] for line in lines if (match := re.match(pattern, line))]


def plain_lines(text: str) -> list[str]:
    """Without comments, hashes, blank lines and extra spaces."""
    joined = re.sub(r"\\\r?\n", " ", text.removeprefix("\ufeff"))
    lines = (" ".join(re.sub(r"(^|\s)#.*|\s--hash[ =]\S+", "", line).split()) for line in joined.splitlines())
    return [line for line in lines if line]
