"""What each part of the bot works with."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..engine.workbench import Context
from ..github.client import Client
from ..history.repository import Repository
from ..probing.catalog import named_probes
from ..reports.scrubbing import scrub
from ..system.sandbox import why_unusable
from .queue import Jobs
from .safety import sandbox_for
from .sources import Source


@dataclass(frozen=True)
class Bot:
    client: Client
    context: Context
    source: Source
    config_file: Path | None = None  # only to repeat a search's command

    @property
    def jobs(self) -> Jobs:
        return Jobs(self.context.home, f"{self.client.api.url}/{self.client.repository}")

    def log(self, text: str) -> None:
        self.context.listener.notice(scrub(text))


def open_bot(
    name: str,
    context: Context,
    repo: str | None = None,
    clone_url: str | None = None,
    config_file: Path | None = None,
    will_search: bool = True,
) -> Bot:
    """Raises now for a mistake of whoever runs the bot, which no commenter could mend."""
    client, config = Client(name), context.config
    named_probes(config.probe_dirs)
    checkout = Repository(repo, context.home.cache).local if repo else None
    if will_search:
        context = replace(context, sandbox=sandbox_for(config, context.home, checkout))
        if config.sandbox == "auto" and not context.sandbox.confine:
            context.listener.notice(f"Builds and probes run without a sandbox: {why_unusable()}")
    return Bot(client, context, Source(client, repo, clone_url), config_file)
