"""The `bot:` section."""

from pydantic import PositiveFloat, PositiveInt

from .documents import Section


class BotSettings(Section):
    users: list[str] = []  # may command the bot, besides everyone with write permission
    models: list[str] = []  # that a comment may name; `Qwen/*` is a pattern
    server_options: list[str] = []  # that a comment may give a server, besides those known to be safe
    pipelines: list[str] = []  # of Buildkite, such as vllm/ci, whose builds a comment may link to
    forks: bool = False  # `/bisect test` may run a fork's pull request, in the sandbox
    max_queue: PositiveInt = 10  # searches, waiting or running
    max_time: PositiveFloat = 12 * 3600  # seconds for one search; the token of a job in Actions lasts twice that
    explain: bool = False  # each culprit, without being asked
    mention_author: bool = False  # of the culprit's pull request
    draft_reverts: bool = False  # open a draft pull request with each tested revert
    jobs: PositiveInt | None = None  # as --jobs
    interval: PositiveFloat = 20  # seconds between looks at GitHub, and between edits of the progress comment
