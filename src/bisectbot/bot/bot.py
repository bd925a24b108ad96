"""What the parts of the bot share: the GitHub client, the served repository and the queue."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..commands.parts import Context
from ..commands.sandboxing import sandbox_for
from ..github.api import Clock
from ..github.client import Client
from ..history.repository import Repository
from ..probe.catalog import named_probes
from ..reports.scrubbing import remember_secrets, scrub
from .queue import JobQueue
from .served_repository import ServedRepository


@dataclass(frozen=True)
class Bot:
    client: Client
    context: Context
    repository: ServedRepository
    config_file: Path | None = None  # shown in the command that repeats a search

    @property
    def jobs(self) -> JobQueue:
        return JobQueue(self.context.home, self.client, self.log)

    def log(self, text: str) -> None:
        self.context.listener.notice(scrub(text))


def open_bot(
    name: str,
    context: Context,
    repo: str | None = None,
    clone_url: str | None = None,
    config_file: Path | None = None,
    will_search: bool = True,
    clock: Clock | None = None,
) -> Bot:
    """Errors in the bot's own set-up raise here, so that they aren't posted as a commenter's mistake."""
    client, config = Client(name, clock=clock), context.config
    remember_secrets(config.env | config.build_env)
    named_probes(config.probe_dirs)
    checkout = Repository(repo, context.home.cache).local if repo else None
    if will_search:
        context = replace(context, sandbox=sandbox_for(config, context.home, checkout))
    return Bot(client, context, ServedRepository(client, repo, clone_url), config_file)
