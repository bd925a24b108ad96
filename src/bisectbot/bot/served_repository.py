"""The repository that the bot serves. Only commits on its own branches and tags may be tested."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..bisect.older_commits import AUTO
from ..commands.parts import Context, choose_repository
from ..errors import MachineFault, Mistake
from ..github.client import Client
from ..github.urls import web_origin
from ..history.git import use_token
from ..history.pull_requests import is_own
from ..history.repository import Repository, enclosing_repository
from ..history.revisions import resolve
from ..history.spellings import release_of
from ..reports.scrubbing import remember_secrets
from .commands import SearchCommand, header_of


@dataclass(frozen=True)
class ServedRepository:
    client: Client
    given: str | None  # --repo
    clone_url: str | None  # the event's

    def location(self) -> str | None:
        """Its path or URL, as --repo takes it. None for the current repository."""
        if self.given or enclosing_repository(Path.cwd()):
            return self.given
        return self.url

    @property
    def url(self) -> str:
        return self.clone_url or f"{web_origin()}/{self.client.repository}.git"

    def pin(self, command: SearchCommand, context: Context) -> SearchCommand:
        """Replace moving ends, such as `main`, by tags or hashes, so that a restart resumes the same search."""
        self.give_git_the_token()
        given = command.settings
        for_vllm = "serve" in given or header_of(given["probe"], context.config).project == "vllm"
        repository = choose_repository(self.location(), for_vllm, context)
        repository.sync()
        ends = {end: given[end] for end in ("good", "bad") if (end, given[end]) != ("good", AUTO)}
        pinned = {end: _pinned(repository, text) for end, text in ends.items()}
        return command.but(settings=given | pinned)

    def give_git_the_token(self) -> None:
        """For a private repository."""
        with suppress(MachineFault):  # git may work while the API is down
            token = self.client.api.retrying(self.client.api.token) or ""
            remember_secrets({"TOKEN": token})
            use_token(web_origin(), token)


def _pinned(repository: Repository, text: str) -> str:
    sha = resolve(repository, text)
    require_own(repository, sha, text)
    tags = [tag for tag, tagged in repository.tags().items() if tagged == sha]
    return text if text in tags else next(filter(release_of, tags), sha)


def require_own(repository: Repository, sha: str, text: str = "") -> None:
    if not is_own(repository, sha):
        raise Mistake(
            f"`{text or sha[:12]}` is on none of the repository's own branches or tags. The bot runs no fork's code."
        )
