"""Make the parts that a command works with. Only commands see them together: all else is handed what it uses."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..builds.cache import Cache
from ..builds.recipes import known_project
from ..config.settings import Config
from ..engine.build_catalog import BuildCatalog
from ..engine.journal import Journal
from ..engine.loop import Loop
from ..engine.progress import Listener
from ..engine.rules import Rules
from ..engine.scopes import Scopes
from ..engine.timings import Timings
from ..errors import BisectbotError, Cancelled, Mistake
from ..executors.choosing import OpenExecutor, check_machine, open_executor, spec_for
from ..executors.executor import Executor, MachineSpec
from ..history.pull_requests import first_fork
from ..history.repository import UPSTREAM_VLLM, Repository, enclosing_repository
from ..history.revisions import resolve
from ..model.request import SearchSetup, Setup
from ..model.results import Result
from ..model.variants import Settings, Variant
from ..probe.loading import WorkloadLoader, is_for_vllm, needs_repository
from ..probe.probe import Probe
from ..reports.public import private_values
from ..reports.scrubbing import remember_secrets
from ..serving.needs import config_for
from ..store.migrations.released_keys import ReleasedKeys
from ..store.private_values import PrivateValues
from ..store.store import Store
from ..system import locks
from ..system.home import Home
from ..system.sandbox import Sandbox
from ..system.shell_variables import variable_digests
from ..text import decode, digest, printable

Revisions = Sequence[str] | Callable[[Repository], list[str]]  # as typed, or a way to choose the commits
_READ_FOR_SECRETS = 100_000  # bytes of each file


@dataclass(frozen=True)
class Context:
    """Where a command runs, and for whom."""

    home: Home
    config: Config
    listener: Listener = field(default_factory=Listener)
    sandbox: Sandbox = field(default_factory=Sandbox)
    cancel: threading.Event = field(default_factory=threading.Event)
    open_executor: OpenExecutor = open_executor
    folder: Path = field(default_factory=Path.cwd)  # relative paths in a request start here
    probe: Probe | None = None  # as a stored search had it, in place of what its files hold now
    within: str = ""  # the id of the `ci` that these searches are part of
    is_isolated: bool = False  # for a fork's code: no run is taken from the run log, or offered to other searches


@dataclass(frozen=True)
class Parts:
    setup: Setup
    context: Context
    repository: Repository
    commits: list[str]  # the revisions that the command named
    workloads: WorkloadLoader
    executor: Executor
    builds: BuildCatalog
    timings: Timings
    rules: Rules
    scopes: Scopes
    store: Store
    released: ReleasedKeys

    def variant(self, commit: str) -> Variant:
        return Variant(source=commit, builds=self.setup.builds)

    def key(self, *question: object) -> str:
        """Equal only if an old verdict would still hold. Confidence, budgets and jobs don't change one."""
        experiment = self.workloads.own
        if self.context.within:
            question = (*question, self.context.within)
        return digest(self.scopes.surroundings, experiment.digest, experiment.criterion, self.setup.builds, question)

    def journal(self, search_id: str) -> Journal:
        return Journal(search_id, self.store, self.scopes, self.repository, self.context.listener)

    def described(self, result: Result) -> Result:
        """With what was tested, and where."""
        experiment = self.workloads.own
        return result.but(
            repository=result.repository or self.repository.name,
            probe=experiment.probe.name,
            params=dict(experiment.params),
            machine=result.machine or self.executor.machines.hardware(),
        )


def choose_repository(repo: str | None, for_vllm: bool, context: Context) -> Repository:
    if repo is None:
        here = enclosing_repository(context.folder)
        repo = UPSTREAM_VLLM if for_vllm and not (here and known_project(here, "HEAD")) else "."
    return Repository(repo, context.home.cache, context.listener.notice)


def clone_at_hand(repo: str | None, context: Context) -> Path | None:
    """Of vLLM, to be read without fetching anything. It may not exist yet."""
    with suppress(BisectbotError):
        repository = choose_repository(repo, True, context)
        return repository.local or repository.path
    return None


def refuse_forks(repository: Repository, texts: Sequence[str], context: Context) -> None:
    """Unless `forks.py` has isolated the command, so that one which forgets to runs no stranger's code."""
    if not context.is_isolated and context.config.sandbox != "never" and (fork := first_fork(repository, texts)):
        raise Mistake(
            f"{fork.text} comes from a fork, whose code this command can't keep in a sandbox. Use `check`, "
            "or if you trust it, put `sandbox: never` in bisectbot.yaml."
        )


@contextmanager
def open_parts(setup: Setup, context: Context, revisions: Revisions, will_run: bool = True) -> Iterator[Parts]:
    """Whatever is wrong with the request or the machine shows here. The last of `revisions` decides the recipe."""
    config, notice, folder = context.config, context.listener.notice, context.folder
    repository = choose_repository(setup.repo, not context.probe and is_for_vllm(setup, config, folder), context)

    def load(commits: Sequence[str]) -> tuple[WorkloadLoader, MachineSpec]:
        workloads = WorkloadLoader(setup, config, repository, commits, folder, context.probe)
        needed = config_for(config, workloads.own.serve, workloads.own.params)
        return workloads, spec_for(setup, workloads.own, needed, context.sandbox, will_run)

    check_early = not (context.probe or needs_repository(setup, config, folder))
    if check_early:  # before the repository is copied, which can take minutes
        check_machine(load([])[1], notice)
    repository.sync()
    if will_run:
        refuse_forks(repository, setup.added_code, context)
    commits = revisions(repository) if callable(revisions) else [resolve(repository, text) for text in revisions]
    workloads, spec = load(commits)
    if not check_early:
        check_machine(spec, notice)
    executor = context.open_executor(spec, repository, commits, Cache(context.home.cache), notice, context.cancel)
    with closing(executor):
        store, experiment, machines = Store(context.home), workloads.own, executor.machines
        recipe = machines.recipe(Settings())
        timings = Timings(store, recipe, repository.key, experiment.digest)
        executor.durations = timings
        rules = Rules(experiment.criterion, setup.timeout, config.min_timeout, timings.of_a_run())
        if isinstance(setup, SearchSetup):
            rules = replace(rules, confidence=setup.confidence, min_rate=setup.min_rate)
        variables = config.env, variable_digests(context.sandbox.inherited(), experiment.text)
        surroundings = digest(repository.key, variables, setup.timeout, recipe.identity(), machines.hardware())
        scopes = Scopes(surroundings, workloads, not context.is_isolated)
        builds = BuildCatalog(machines, config, timings)
        released = ReleasedKeys(store, setup, spec, machines, repository, folder, context.probe)
        yield Parts(
            setup, context, repository, commits, workloads, executor, builds, timings, rules, scopes, store, released
        )


@contextmanager
def open_loop(
    parts: Parts,
    key: str,
    title: str,
    command: str,
    anew: bool = False,
    max_runs: float = math.inf,
    max_time: float | None = None,
) -> Iterator[Loop]:
    """The loop of the search with this key. Unless it starts `anew`, its journal holds the runs of earlier starts."""
    store, context = parts.store, parts.context
    search_id = store.open_search(key, title, command, anew)

    def waiting() -> None:
        context.listener.notice(f"Search {search_id} is running in another process. Waiting for it.")

    with locks.exclusive(context.home.search_lock(search_id), context.cancel, waiting):
        journal = parts.journal(search_id)
        journal.private_values = _private_values(parts, command)
        loop = Loop(journal, parts.executor, parts.workloads, parts.timings, context.cancel, max_runs, max_time)
        try:
            with closing(loop):
                yield loop
        except (BisectbotError, KeyboardInterrupt) as error:
            _note_the_stop(journal, error)
            raise


def _private_values(parts: Parts, command: str) -> PrivateValues:
    config, own = parts.context.config, parts.workloads.own
    remember_secrets(config.env | config.build_env)
    files = [file.data for file in (*own.probe.files, *(own.serve.files if own.serve else ()))]
    patches = [parts.context.folder / Path(text).expanduser() for text in parts.setup.added_code]
    files += [path.read_bytes() for path in patches if path.is_file()]
    return private_values(command, (decode(data[:_READ_FOR_SECRETS]) for data in files))


def _note_the_stop(journal: Journal, error: BaseException) -> None:
    if isinstance(error, Mistake):  # so that a mended probe gets its try
        journal.forget(lambda entry: not entry.observation.started)
    journal.count_time()
    result = journal.store.search(journal.id).result
    if result and len(result.runs) == len(journal.entries):
        note = result.summary
    elif isinstance(error, Cancelled | KeyboardInterrupt):
        note = "interrupted"
    else:
        note = printable(f"stopped: {error}".partition("\n")[0])
    journal.store.update(journal.id, note)
