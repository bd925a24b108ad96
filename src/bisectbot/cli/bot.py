"""`bot handle` and `bot serve`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from . import options

app = Typer(
    no_args_is_help=True,
    help="Answer /bisect comments on GitHub.\n\n\b\nExample:\n  bisectbot bot serve --github vllm-project/vllm",
)
Repo = Annotated[
    str | None,
    Option(metavar="PATH|URL", help="The code. By default the current repository, else a clone of GitHub's."),
]


@app.command()
def handle(
    event: Annotated[Path, Option(metavar="FILE", envvar="GITHUB_EVENT_PATH", help="The event, as JSON.")],
    repo: Repo = None,
    config: options.Config = None,
    gate: Annotated[bool, Option("--gate", help="Do all but search, and set the step's output `search`.")] = False,
    logs: Annotated[Path | None, Option(metavar="FOLDER", help="Copy the search's logs here, scrubbed.")] = None,
    keep_trying: Annotated[float, Option(metavar="SECONDS", min=0, help="While GitHub is down.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Answer one event of GitHub Actions: a comment, or a manual run.

    \b
    Example:
      bisectbot bot handle --event "$GITHUB_EVENT_PATH"
    """
    from ..bot.events import read_event
    from ..github.models import unmarked
    from ..text import printable
    from .output import print_json

    content = read_event(event)
    if not (trigger := content.trigger(lambda reason: print(printable(reason), file=sys.stderr))):
        print_json({"action": "ignored", "result": None}) if as_json else print("The event holds no command to answer.")
        return

    from ..bot import actions
    from ..bot.bot import open_bot
    from ..errors import Mistake
    from ..reports.as_json import result_json
    from .live import plain_context

    name, clone_url = content.repository_name, content.repository.clone_url
    bot = open_bot(name, plain_context(config), repo, clone_url, config, will_search=not gate)
    done = actions.handle(bot, trigger, gate, logs, keep_trying)
    if not trigger.issue and done.action in ("mistake", "proposal"):  # nobody would see the reply
        raise Mistake(unmarked(done.reply))
    if as_json:
        print_json({"action": done.action, "result": result_json(done.result) if done.result else None})
    elif done.result:
        print(done.result.summary)
    elif done.action == "repeat":
        print("This command has been answered already.")


@app.command()
def serve(
    github: Annotated[str, Option(metavar="OWNER/REPO", envvar="GITHUB_REPOSITORY", help="Whose comments to answer.")],
    repo: Repo = None,
    config: options.Config = None,
    once: Annotated[bool, Option("--once", help="Exit when every command has been answered.")] = False,
) -> None:
    """Poll a repository for commands, and run its searches in turn. It needs no inbound port.

    \b
    Example:
      GITHUB_TOKEN=... bisectbot bot serve --github vllm-project/vllm
    """
    from ..bot import poller
    from ..bot.bot import open_bot
    from .live import plain_context

    poller.serve(open_bot(github, plain_context(config), repo, config_file=config), once)
