"""Tell a side's three forms apart, and read the YAML and the output of `pip freeze`."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..config.documents import MAX_BYTES, parse
from ..errors import Mistake
from ..text import read_text, shorten, without_colours
from .collect_env import is_collect_env, read_collect_env
from .sides import KINDS, Side, SideFile

MAX_SETTINGS = 2000
_LONGEST_LINE = 2000
_FORMS = "A side is YAML (build_env, env, packages, params), `pip freeze` output or vLLM's collect_env text."
_FENCE = re.compile(r"^[ \t]*(```|~~~).*$", re.M)
# Any key will do, so that a mistyped one gets YAML's error. A requirement has a colon only in its URL.
_YAML = re.compile(r"""^(---[ \t]*$|[ \t]*(\{|["']?[\w.-]+["']?[ \t]*:(?!//)))""", re.M)
_PIP_SAYS = re.compile(
    r"^(WARNING|DEPRECATION|ERROR): .*|^\[notice\].*|^Using Python .*|^.{0,200}pip3? (freeze|list)\b.*", re.M
)
_TABLE_ROW = re.compile(r"([\w.-]+)\s+(\d\S*)(\s+\S.*)?")


def read_side(path: Path, which: str) -> Side:
    text = without_colours(read_text(path, f"{which} side", MAX_BYTES)).replace("\u00a0", " ")
    text = _FENCE.sub("", text)
    listing = _PIP_SAYS.sub("", text)
    if is_collect_env(text):
        side = read_collect_env(text, path)
    elif _YAML.search(listing) or listing.strip() in ("~", "null"):
        side = _from_yaml(text, path)
    else:
        side = _from_freeze(listing, path)
    if len(side.settings) > MAX_SETTINGS:
        raise Mistake(f"{path} holds more than the limit of {MAX_SETTINGS:,} settings.")
    return side


def _from_yaml(text: str, path: Path) -> Side:
    try:
        side, file = Side(path, "yaml"), parse("" if text.strip() in ("~", "null") else text, SideFile, path)
    except Mistake as error:
        raise Mistake(f"{error} {_FORMS}") from error
    for kind in KINDS:
        if kind != "packages":
            side.settings |= {(kind, name): value for name, value in getattr(file, kind).items()}
    for requirement in file.packages:
        side.add_package(Requirement(requirement))
    return side


def _from_freeze(text: str, path: Path) -> Side:
    """Also `pip list`, and a compiled requirements file."""
    side = Side(path, "freeze")
    for number, raw in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)(#|--hash\b).*", "", raw[:_LONGEST_LINE]).strip().removesuffix("\\").strip()
        if re.match(r"(-e|--editable)\b", line):
            egg = re.search(r"[#&]egg=([\w.-]+)", line)
            name = canonicalize_name(egg[1]) if egg else shorten(line.rstrip("/").rpartition("/")[2], 60)
            side.leave_out(("packages", name), "it is an editable install")
        elif re.match(r"-[rc]|--(requirement|constraint)", line):
            raise Mistake(f"{path}, line {number}: '{shorten(line, 80)}' names another file. Give `pip freeze` output.")
        elif line and not re.match(r"-|Package\s+Version", line):
            row = _TABLE_ROW.fullmatch(line)
            requirement = _requirement(f"{row[1]}=={row[2]}" if row else line, f"{path}, line {number}")
            if requirement.url or (row and "/" in (row[3] or "")):
                side.leave_out(("packages", canonicalize_name(requirement.name)), "it didn't come from an index")
            else:
                side.add_package(requirement)
    return side


def _requirement(line: str, place: str) -> Requirement:
    try:
        return Requirement(line)
    except InvalidRequirement:
        variable = re.fullmatch(r"(?:export )?([A-Z_][A-Z\d_]*)=(?!=)(.*)", line)
        hint = (
            f"Write a variable in YAML: `env: {{{variable[1]}: {shorten(variable[2], 40)}}}`." if variable else _FORMS
        )
        raise Mistake(f"{place}: '{shorten(line, 80)}' isn't a requirement such as numpy==1.26.4. {hint}") from None
