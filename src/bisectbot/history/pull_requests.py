"""Revisions as they are now: an open pull request's head, and a remote's branch."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from ..errors import MachineFault, Mistake
from .git import git_or_none
from .repository import Repository, commit_id
from .revisions import main_line, resolve
from .spellings import parse_pull_request


@dataclass(frozen=True)
class Revision:
    text: str  # as typed
    commit: str
    base: str | None = None  # of an open pull request: where it left the main line


def resolve_now(repository: Repository, text: str) -> Revision:
    """As `resolve`, but `#123` may be open, and `origin/main` is fetched first."""
    if commit := _fetched_branch(repository, text):
        return Revision(text, commit)
    number = parse_pull_request(text)
    try:
        return Revision(text, resolve(repository, text))
    except Mistake as error:
        head = _fetch_first(repository, _addresses(repository), f"refs/pull/{number}/head") if number else None
        if not head:
            raise Mistake(f"{error} No open pull request has that number." if number else str(error)) from error
    # The user's own main may be far behind the one that the pull request is for.
    newest = _fetch_first(repository, _addresses(repository), "HEAD") or main_line(repository)
    base = git_or_none(repository.path, "merge-base", head, newest)
    return Revision(text, head, base if base != head else None)


def first_fork(repository: Repository, texts: Iterable[str | None]) -> Revision | None:
    """Among these words, an open pull request with a stranger's commits."""
    pulls = (resolve_now(repository, text) for text in texts if text and parse_pull_request(text))
    return next((pull for pull in pulls if pull.base and not is_own(repository, pull.commit)), None)


def is_own(repository: Repository, sha: str) -> bool:
    """In a clone, such as that of a job in Actions, most branches exist only under origin/."""
    if repository.is_published(sha):
        return True
    if not repository.local:
        return False
    origins = ["--exclude=origin/pull/*", "--exclude=origin/pr/*", "--remotes=origin"]
    if git_or_none(repository.local, "rev-list", "-1", sha, "--not", *origins) == "":
        return True
    names = git_or_none(repository.local, "config", "--name-only", "--get-regexp", r"^remote\..*\.url$") or ""
    fetched = [f"--glob=refs/upstream/{n}/*" for n, name in enumerate(names.split()) if name == "remote.origin.url"]
    return not repository.git("rev-list", "-1", sha, "--not", *fetched)


def as_on_origin(repository: Repository, text: str) -> str:
    """For a clone that nobody pulls into, such as the bot's: `main` becomes `origin/main`."""
    names = (f"refs/remotes/origin/{text}", f"refs/heads/{text}")
    is_a_branch = repository.local and any(commit_id(repository.local, name) for name in names)
    return f"origin/{text}" if is_a_branch and "origin" in _remotes(repository) else text


def note_if_behind(repository: Repository, revision: Revision) -> None:
    """`main` in a clone is the user's own branch, which may not be what they mean."""
    words = "rev-parse", "--abbrev-ref", "--end-of-options", f"{revision.text}@{{upstream}}"
    found = git_or_none(repository.local, *words) if repository.local else None
    upstream = found.split()[-1] if found else ""
    newest = _fetched_branch(repository, upstream)
    if newest and repository.git("rev-list", "-1", newest, f"^{revision.commit}"):
        repository.notice(f"Your {revision.text} is behind. `{upstream}` tests it as it is now.")


def _remotes(repository: Repository) -> dict[str, str]:
    """Each one's address, by name."""
    if not repository.local:
        return {}
    keys = git_or_none(repository.local, "config", "--name-only", "--get-regexp", r"^remote\..*\.url$") or ""
    names = [key.removeprefix("remote.").removesuffix(".url") for key in keys.split()]
    return dict(zip(names, repository.remotes, strict=False))


def _addresses(repository: Repository) -> list[str]:
    """Where pull requests are. With `upstream`, `origin` is a fork, whose numbers are its own."""
    remotes = _remotes(repository)
    for name in ("upstream", "origin"):
        if name in remotes:
            return [remotes[name]]
    return repository.addresses


def _fetched_branch(repository: Repository, text: str) -> str | None:
    remote, _, branch = text.partition("/")
    address = _remotes(repository).get(remote) if branch else None
    if not address or not repository.local or git_or_none(repository.path, "check-ref-format", text) is None:
        return None
    commit = _fetch_first(repository, [address], "HEAD" if branch == "HEAD" else f"refs/heads/{branch}")
    when = git_or_none(repository.local, "log", "-1", "--format=%cs", f"refs/remotes/{text}", "--")
    if not commit and when:
        repository.notice(f"{text} can't be fetched, so this is your last copy of it, with commits up to {when}.")
    return commit


def _fetch_first(repository: Repository, addresses: list[str], ref: str) -> str | None:
    for address in addresses:
        with suppress(Mistake, MachineFault):
            return repository.fetch_commit(address, ref)
    return None
