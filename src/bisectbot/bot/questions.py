"""The lines `/bisect ci` and `/bisect test`."""

import re
import shlex
from collections.abc import Sequence

from ..ci import buildkite
from ..ci.issues import read_report
from ..ci.services import Link, parse_link
from ..config.bot import BotSettings
from ..errors import Mistake, did_you_mean
from ..github.urls import parse_repository
from ..history.spellings import parse_pull_request
from ..model.request import build_mode
from ..model.stored import Stored
from ..reports.escaping import block
from ..text import shorten

_OF_CI = ("good", "bad", "builds", "fresh")
_MOST_LINKS = 10
_MOST_REVISIONS = 10
_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_REVISION = re.compile(r"\w[\w./+@~^:=-]{0,199}|#[0-9]{1,9}")


class CiCommand(Stored):
    links: tuple[str, ...] = ()  # without any, the issue itself is read
    settings: dict[str, str] = {}

    @property
    def line(self) -> str:
        pairs = [f"{name}={shlex.quote(value)}" for name, value in self.settings.items() if name != "fresh"]
        return " ".join(["/bisect ci", *self.links, *pairs])


class CheckCommand(Stored):
    revisions: tuple[str, ...] = ()
    releases: bool = False
    heads: dict[str, str] = {}  # for a pull request, the commit that the commenter has read

    @property
    def line(self) -> str:
        words = [word for text in self.revisions for word in (text, self.heads.get(text)) if word]
        return " ".join(["/bisect test", *words, *(["releases"] if self.releases else [])])


def is_revision(text: str) -> bool:
    return bool(_REVISION.fullmatch(text)) and ".." not in text


def parse_ci(words: Sequence[str]) -> CiCommand:
    links, settings = [], {}
    for word in words:
        name, equals, value = word.removeprefix("--").partition("=")
        address = re.search(r"(?:https?://|buildkite\.com/|github\.com/)[\w./:?#&=%-]+", word, re.A)
        if name == "fresh" and not equals:
            settings[name] = "true"
        elif name in _OF_CI and equals and name != "fresh":
            settings[name] = build_mode(value) if name == "builds" else _revision(value)
        elif address and parse_link(address[0].rstrip(".")):
            links.append(address[0].rstrip("."))
        else:
            hint = did_you_mean(name, _OF_CI)
            raise Mistake(f"`{shorten(word, 80)}` is no link to a build or a job of Buildkite or GitHub Actions.{hint}")
    if len(links) > _MOST_LINKS:
        raise Mistake(f"A comment may give {_MOST_LINKS} links. Link to the whole build instead.")
    return CiCommand(links=tuple(dict.fromkeys(links)), settings=settings)


def parse_check(words: Sequence[str]) -> CheckCommand:
    revisions: list[str] = []
    heads, releases = {}, False
    for word in ",".join(words).split(","):
        if word in ("", "and"):
            continue
        number = parse_pull_request(word)
        if word.lower().lstrip("-") == "releases":
            releases = True
        elif _FULL_HASH.fullmatch(word) and revisions and revisions[-1].startswith("#"):
            heads[revisions[-1]] = word
        else:
            revisions.append(f"#{number}" if number else _revision(word))
    if not revisions and not releases:
        raise Mistake("Say what to test: `/bisect test main`, `/bisect test #123` or `/bisect test releases`.")
    if len(revisions) > _MOST_REVISIONS:
        raise Mistake(f"A comment may name {_MOST_REVISIONS} revisions.")
    return CheckCommand(revisions=tuple(dict.fromkeys(revisions)), releases=releases, heads=heads)


def is_our_ci(link: Link, settings: BotSettings, repository: str) -> bool:
    if link.service == "buildkite":
        return link.origin == buildkite.web_origin() and link.project in settings.pipelines
    try:
        return parse_repository(f"{link.origin}/{link.project}").lower() == repository.lower()
    except Mistake:  # it is on another server
        return False


def check_links(command: CiCommand, settings: BotSettings, repository: str) -> None:
    for address in command.links:
        link = parse_link(address)
        if not link or not is_our_ci(link, settings, repository):
            listed = ", ".join(f"`{name}`" for name in settings.pipelines) or "none"
            raise Mistake(
                f"`{shorten(address, 200)}` isn't fetched. The bot reads only this repository's Actions, "
                f"and the Buildkite pipelines that the configuration's `bot.pipelines` lists: {listed}."
            )


def ci_proposal(texts: Sequence[str], settings: BotSettings, repository: str) -> str | None:
    """The reply to a bare `/bisect`, if the issue is about a red CI run."""
    report = read_report("\n\n".join(texts))
    links = [one for one in report.links if (link := parse_link(one)) and is_our_ci(link, settings, repository)]
    if not report.is_about_ci or not (links or report.tests):
        return None
    ends = {"good": report.good, "bad": None if links else report.bad}
    command = CiCommand(links=tuple(links[:1]), settings={name: end for name, end in ends.items() if end})
    parts = [
        "**This is about a red CI run.** To find a culprit for each failing test, post:",
        block(command.line, 2000),
    ]
    if links and report.tests:
        parts.append("Without the link, only the tests that the issue names are searched.")
    if not links:
        tests = block("\n".join(report.tests[:20]), 4000)
        parts.append(f"It links to no build that the bot may read, so these tests are taken from its text:\n\n{tests}")
        parts += [] if report.good else ["If you know a commit at which they passed, add `good=REV`."]
    return "\n\n".join(parts)


def _revision(text: str) -> str:
    if not is_revision(text):
        raise Mistake(f"`{shorten(text, 80)}` isn't a tag, branch, hash, version, date or pull request.")
    return text
