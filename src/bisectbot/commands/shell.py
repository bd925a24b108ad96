"""`shell`: a commit's checkout, build and environment, for a person."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..bisect.changes import patched, read_change
from ..config.settings import load_config
from ..engine.request import Setup
from ..engine.workbench import Context, Workbench
from ..executors.executor import JobHandle
from ..executors.local import LocalRunner, Shell
from ..history.repository import enclosing_repository
from ..store.origin import origins
from ..store.store import Store


@contextmanager
def prepared_shell(setup: Setup, revision: str, patches: Sequence[str], context: Context) -> Iterator[Shell]:
    """Outside a repository, and with no --repo, it is that of the latest search, with its configuration."""
    if setup.repo is None and not enclosing_repository(Path.cwd()):
        store = Store(context.home)
        if origin := next(filter(None, (origins(store).get(search.id) for search in store.searches())), None):
            context.listener.notice(f"Using {origin.repository}, as the latest search did.")
            config_file = setup.config or (origin.config_file if origin.config_file.exists() else None)
            setup, context = replace(setup, repo=origin.repository), replace(context, config=load_config(config_file))
    with Workbench(setup, context, [revision]) as bench:
        changes = [read_change(bench.repository, text) for text in patches]
        variant = patched(bench.repository, bench.plain(bench.commits[0]), changes)
        bench.check([variant.commit])
        notice, logs = context.listener.notice, context.home.logs("shell") / variant.source[:9]
        handle = JobHandle("shell", logs, context.cancel, lambda doing: notice(f"{variant.source[:9]}: {doing}"))
        assert isinstance(bench.runner, LocalRunner)
        with bench.runner.shell(variant, handle) as shell:
            yield shell
