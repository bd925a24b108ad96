"""What a Markdown table says of each version in it."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from .cues import stances_in
from .mentions import Mention, mentions_in, names_another, release_number
from .sentences import Role

_MOST_CELLS = 12


def is_table_row(line: str) -> bool:
    return line.lstrip().startswith("|") or line.count(" | ") > 1


def read_table(lines: Sequence[str]) -> Iterator[tuple[Mention, Role, str]]:
    """Each row is about one build, or each column is. Gives its version, its role, and the row's text."""
    rows = [
        [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")][:_MOST_CELLS]
        for line in lines
    ]
    rows = [row for row in rows if not re.fullmatch(r"[-: ]*", "".join(row))]
    builds = list(_builds(rows))
    if len(builds) == 1:
        across = list(_builds([list(column) for column in zip_longest(*rows, fillvalue="")]))
        builds = across if len(across) > 1 else builds
    numbers = {number for mention, _ in builds if (number := release_number(mention.revision))}
    for mention, row in builds:
        stances = {stance for cell in row for stance in stances_in(cell.lower())}
        is_oldest = len(numbers) > 1 and release_number(mention.revision) == min(numbers)
        yield mention, stances.pop() if len(stances) == 1 else "baseline" if is_oldest else "named", " | ".join(row)


def _builds(rows: Sequence[list[str]]) -> Iterator[tuple[Mention, list[str]]]:
    """The rows that name a version of vLLM. A hash is more exact than a release beside it."""
    for row in rows:
        cells = [cell for cell, head in zip(row, [*rows[0], *row], strict=False) if not names_another(head)]
        found = [mention for cell in cells for mention in mentions_in(cell)]
        if found and not names_another(row[0]):
            yield min(found, key=lambda mention: "." in mention.revision), row
