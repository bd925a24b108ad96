"""The recipe that builds nothing: it pulls an image, and the probe runs inside."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..builds.cache import ELSEWHERE, Cache, Entry, Facts, Kind
from ..builds.recipe import BuildJob, Environment, Keys, Project, ReadyCheckout, Unbuildable
from ..builds.recipes import known_project
from ..builds.shared_cache import SharedCache
from ..config.settings import Config
from ..errors import MachineFault, Mistake
from ..history.contents import Parents
from ..history.repository import Repository
from ..model.repairs import Repair
from ..system import faults, locks, logs
from ..system.needed_folders import named_in
from ..system.processes import Launcher
from ..text import last_line
from . import contents
from .catalog import Image, ImageCatalog
from .container import ImageContainer
from .registry import Registry
from .runtimes import Runtime, choose_runtime
from .templates import reference_for

NO_IMAGE = "it has no image, and no image was built from the same native code and requirements"
_NOT_BORROWED = "it has no image, and --no-borrow forbids a neighbour's"
_QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
_CONTENTS = "contents.json"


@dataclass(frozen=True)
class Surroundings:
    shell: Mapping[str, str]
    workload_text: str
    has_nvidia_gpus: bool
    has_amd_gpus: bool
    runs_here: bool  # False on a cluster's login node, which may have no runtime
    begins_a_search: bool
    may_borrow: bool


class ImageRecipe:
    shared = SharedCache(None, print)
    typical_seconds: Mapping[Kind, float] = {Kind.IMAGE: 180.0}

    def __init__(
        self,
        repository: Repository,
        commit: str,
        config: Config,
        around: Surroundings,
        cache: Cache,
        notice: Callable[[str], None],
    ) -> None:
        if config.packages:
            raise Mistake("`packages` can't be used with --image: an image's packages are fixed.")
        self._template = str(config.image)
        self._repository, self._config, self._around, self._notice = (
            repository,
            config,
            around,
            notice,
        )
        self._registry = Registry(around.shell)
        inputs = [*config.requirements, *(config.build.inputs if config.build else ())]
        self._catalog = ImageCatalog(self._template, repository, cache, self._registry, notice, inputs)
        if around.begins_a_search:
            self._catalog.ask_again_for_the_missing()
        package = known_project(repository.path, commit)
        self.project = Project(package=package, probe_seconds=60.0 if package else 1.0)
        self.name = f"images of {self._template}"
        self.uses_gpu = around.has_nvidia_gpus and config.target != "cpu"
        self.typical_bytes: Mapping[Kind, float] = {}

    def identity(self) -> object:
        return self._template, self._around.may_borrow

    def keys(self, commits: Parents) -> dict[str, Keys]:
        found = {}
        for sha, image in self._catalog.images(commits).items():
            built_in = (self._catalog.built_in(sha),)
            if image is None or self._is_forbidden(image, sha):
                found[sha] = Keys(compiled_against=built_in, lacks=_NOT_BORROWED if image else NO_IMAGE)
            else:
                found[sha] = Keys(compiled_against=built_in, image=image.key)
        return found

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        for sha, image in self._catalog.images(dict.fromkeys(ends, ())).items():
            if image is None or self._is_forbidden(image, sha):
                raise Mistake(
                    f"{sha[:9]} can't be tested: {_NOT_BORROWED if image else NO_IMAGE}. "
                    f"The registry was asked for {reference_for(self._template, sha)}. "
                    "Check the name, or choose a commit that has one."
                )
            with suppress(MachineFault):  # images that are here need no registry
                if self._registry.digest(image.reference) not in (image.digest, None):
                    self._notice(
                        f"{image.reference} has been pushed again, and is held to its earlier "
                        "digest. `bisectbot cache prune --all` forgets the digests."
                    )
        if self._around.runs_here:
            choose_runtime(self._around.shell, self._config.container_runtime)

    def how_each_runs(self, commits: Parents) -> dict[str, str]:
        """`own`, `borrowed` or `untestable`."""
        found = dict.fromkeys(commits, "untestable")
        for sha, image in self._catalog.images(commits).items():
            if image and not self._is_forbidden(image, sha):
                found[sha] = "own" if image.commit == sha else "borrowed"
        return found

    def download_bytes(self, commits: Sequence[str]) -> tuple[float, float]:
        """Of the first commit's image, and of what the last one's adds to it."""
        images = filter(None, self._catalog.images(dict.fromkeys(commits, ())).values())
        layers = [self._registry.layers(image.reference, image.digest) for image in images] or [{}]
        return sum(layers[0].values()), sum(size for name, size in layers[-1].items() if name not in layers[0])

    def resolve(self, job: BuildJob) -> tuple[Repair, ...]:
        return ()

    def environment(self, job: BuildJob) -> Environment:
        for image in self._images_for(job.native_of):
            try:
                entry = self._provide(job, image)
            except _PullFailed:
                if self._catalog.is_gone(image):
                    continue
                raise
            facts = json.loads((entry.path / _CONTENTS).read_text())
            return Environment(Path(facts["python"]), facts | {"image": image}, entry.path)
        raise Unbuildable(NO_IMAGE)

    def native(self, job: BuildJob, environment: Environment) -> Entry | None:
        return None

    def activate(self, job: BuildJob, environment: Environment, native: Entry | None) -> ReadyCheckout:
        held, image = environment.facts, environment.facts["image"]
        assert environment.root
        contents.link_installed(job.checkout, held, self._repository, image.commit, image.commit == job.commit)
        facts = {
            "image": image.pinned,
            "image_of": image.commit,
            "installed": " ".join(held["installed"]),
        }
        facts["torch"] = held["packages"].get("torch", "")
        return ReadyCheckout(
            environment.python,
            _QUIET | held["variables"] | {"BISECTBOT_PYTHON": str(environment.python)},
            python_path=tuple(dict.fromkeys((job.checkout / folder).parent for folder in held["installed"])),
            facts={name: value for name, value in facts.items() if value},
            packages=held["packages"],
            container=self._container(image, environment.root),
            shown=tuple(named_in(self._config.env.values())),
        )

    def _is_forbidden(self, image: Image, commit: str) -> bool:
        return image.commit != commit and not self._around.may_borrow

    def _images_for(self, commit: str) -> Iterator[Image]:
        """Another comes only if the registry has dropped the one before."""
        while image := self._catalog.images({commit: ()})[commit]:
            if self._is_forbidden(image, commit):
                raise Unbuildable(_NOT_BORROWED)
            yield image

    def _provide(self, job: BuildJob, image: Image) -> Entry:
        def make(folder: Path) -> Facts:
            self._pull(job, image, folder)
            inside = job.launcher.inside(self._container(image, folder))
            (folder / _CONTENTS).write_text(json.dumps(contents.describe(inside, self._repository, image.commit)))
            return {"label": str(image.reference), "runtime": self._runtime.program}

        entry = job.use(Kind.IMAGE, image.key, make, lambda one: one.facts["runtime"] == self._runtime.program)
        with locks.exclusive(entry.path / "pull.lock", job.launcher.cancel):
            self._pull(job, image, entry.path)  # each node has its own Docker, and a user may clear it
        return entry

    def _pull(self, job: BuildJob, image: Image, entry: Path) -> None:
        runtime = self._runtime
        if runtime.has(image.pinned, entry):
            return
        job.activity(f"pulling {image.reference}")
        words = runtime.pull(image.pinned, entry)
        logs.note(job.log, f"$ {' '.join(words)}")
        with job.cache.growing(Kind.RUNTIME, "image-layers", "layers that images share") as layers:
            folders = {"CACHEDIR": str(layers), "TMPDIR": str(entry)}
            variables = {f"{tool}_{name}": folders[name] for tool in ("APPTAINER", "SINGULARITY") for name in folders}
            launcher = Launcher(job.launcher.cancel, runtime.tool.sandbox)
            done = launcher.run(words, cwd=entry, variables=variables, log=job.log)
        if not done.ok:
            faults.require_disk(entry)
            raise _PullFailed(f"{image.reference} can't be pulled: {last_line(done.output)}\nThe log: {job.log}")
        if removal := runtime.removal(image.pinned):
            (entry / f"{ELSEWHERE}{os.uname().nodename}").write_text(json.dumps(removal))

    def _container(self, image: Image, entry: Path) -> ImageContainer:
        amd_gpus = self._around.has_amd_gpus and self._config.target != "cpu"
        local = self._runtime.local(image.pinned, entry)
        return ImageContainer(self._runtime, local, self._around.workload_text, amd_gpus)

    @cached_property
    def _runtime(self) -> Runtime:
        return choose_runtime(self._around.shell, self._config.container_runtime)


class _PullFailed(MachineFault):
    pass
