"""`shell`: a commit's checkout, build and environment, for a person."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..bisect.changes import patched, read_change
from ..config.settings import load_config
from ..executors.executor import JobHandle, Submission
from ..executors.machine import Machine, Shell
from ..history.repository import enclosing_repository
from ..model.request import Setup
from ..model.variants import Job, Purpose
from ..store.store import Store
from .origin import origins
from .parts import Context, open_parts, refuse_forks


@contextmanager
def prepared_shell(setup: Setup, revision: str, patches: Sequence[str], context: Context) -> Iterator[Shell]:
    """Outside a repository, and with no --repo, it is that of the latest search, with its configuration."""
    if setup.repo is None and not enclosing_repository(context.folder):
        store = Store(context.home)
        known = (origins(store).get(search.id) for search in store.searches())
        if origin := next((one for one in known if one and one.repository), None):
            context.listener.notice(f"Using {origin.repository}, as the latest search did.")
            config_file = setup.config or (origin.config_file if origin.config_file.exists() else None)
            setup, context = replace(setup, repo=origin.repository), replace(context, config=load_config(config_file))
    context = replace(context, config=context.config.model_copy(update={"slurm": None}))  # a person is here
    with open_parts(setup, context, [revision]) as parts:
        refuse_forks(parts.repository, patches, context)  # even from a sandbox, it could type on the terminal
        changes = [read_change(parts.repository, text, context.folder) for text in patches]
        variant = patched(parts.repository, parts.variant(parts.commits[0]), changes)
        parts.builds.check(variant, [variant.commit])
        name, machine = variant.source[:9], parts.executor.machines
        job = Job(variant, Purpose(kind="prepare"))
        submission = Submission(job, parts.workloads.own, "shell", context.home.logs("shell") / name)
        handle = JobHandle(context.cancel, lambda doing: context.listener.notice(f"{name}: {doing}"))
        assert isinstance(machine, Machine)
        with machine.shell(submission, handle) as shell:
            yield shell
