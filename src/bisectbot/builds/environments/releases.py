"""Which releases of a package the index has, and which of them lie nearest to one that it lacks."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ...errors import MachineFault
from .lines import name_of
from .resolver import ResolverInput
from .uv_runner import Uv, complaint

_IMPOSSIBLE = "bisectbot-impossible"


def list_releases(uv: Uv, question: ResolverInput, prereleases: bool = False) -> list[Version]:
    """Those that meet the question's one line and can be installed, oldest first. Yanked ones are left out.

    uv has no command for this, and only uv knows how to reach the index. So it is told that every release requires
    something impossible. It then tries each in turn, in one process and with no download, and logs what it tried.
    """
    name = name_of(question.lines[0])
    settings = ["[[dependency-metadata]]", f'name = "{name}"', f'requires-dist = ["{_IMPOSSIBLE}>1,<1"]']
    # uv adds a uv.toml in its folder to the user's settings, unless a variable tells it not to look for one.
    variables = {} if uv.launcher.sandbox.confine else os.environ  # in a sandbox it gets neither
    if named := variables.get("UV_CONFIG_FILE"):
        settings.insert(0, Path(named).read_text())
    file = uv.write("listing/uv.toml", settings)
    words: list[str | Path] = ["--directory", file.parent, "--verbose", "pip", "compile"]
    words += [uv.write("wanted.txt", question.lines), f"--prerelease={'allow' if prereleases else 'disallow'}"]
    words += ["--config-file", file] if named or variables.get("UV_NO_CONFIG") else []
    done = uv.run(*words, *(option for option in question.options() if option != "--no-deps"))
    found = {Version(version) for version in re.findall(rf"Selecting: {re.escape(name)}==(\S+)", done.output)}
    if done.status != 1 or (_IMPOSSIBLE in done.output and not found):  # 1 is uv's status for "no solution"
        raise MachineFault(f"uv can't list the releases of {name}: {complaint(done.output)}")
    return sorted(found)


def versions_named(specifier: SpecifierSet) -> list[Version]:
    named = []
    for clause in specifier:
        try:
            named += [] if clause.operator == "!=" else [Version(clause.version.removesuffix(".*"))]
        except InvalidVersion:  # === takes any text
            continue
    return named


def nearest_first(releases: Iterable[Version], wanted: SpecifierSet, anchors: Sequence[Version]) -> list[Version]:
    """Those that meet `wanted` come first. Of two that are equally far off, the later is likelier to have a feature."""

    def distance(release: Version, anchor: Version) -> tuple[object, ...]:
        pairs = list(zip_longest(release.release, anchor.release, fillvalue=0))
        place = next((place for place, (one, other) in enumerate(pairs) if one != other), None)
        earlier = release < Version(anchor.public)
        gap = (-99, 0) if place is None else (-place, abs(pairs[place][0] - pairs[place][1]))
        return *gap, earlier, -rank[release] if earlier else rank[release]

    rank = {release: number for number, release in enumerate(sorted(releases))}
    return sorted(
        rank,
        key=lambda release: (
            not wanted.contains(release, prereleases=True),
            min((distance(release, anchor) for anchor in anchors), default=()),
        ),
    )
