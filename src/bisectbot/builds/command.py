"""Any project, built by the command under `build:` in the configuration."""

import functools
import os
import platform
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ..config.settings import Build, Config
from ..errors import Mistake, did_you_mean
from ..history.contents import NO_FILES, Parents, fingerprints
from ..history.repository import Repository
from ..system.processes import ask
from ..text import digest
from . import compilers, outputs
from .cache import Entry, Facts, Kind
from .cached_builds import cached_build
from .plain import PlainRecipe
from .prerequisites import require_programs
from .recipe import BuildJob, Environment, Keys, Unbuildable
from .shared_cache import SharedCache

_BUILD_TOOLS = ("ccache", "make", "cmake", "ninja", "cc", "c++", "gcc", "g++", "clang", "nvcc", "cargo", "go")
_TOOL = "(" + "|".join(map(re.escape, _BUILD_TOOLS)) + ")"
_MISSING_TOOL = re.compile(rf": {_TOOL}: (?:(?:command )?not found|No such file or directory)")


class CommandRecipe(PlainRecipe):
    name = "build command"
    typical_seconds: Mapping[Kind, float] = {**PlainRecipe.typical_seconds, Kind.BUILD: 60}
    typical_bytes: Mapping[Kind, float] = {**PlainRecipe.typical_bytes, Kind.BUILD: 1e7}

    def __init__(
        self, repository: Repository, config: Config, own: Facts | None, build: Build, notice: Callable[[str], None]
    ) -> None:
        super().__init__(repository, config, own)
        self._build = build
        self._notice = notice
        variables = compilers.shaping(config.build_env)
        tools = [variables.get("CC", "cc"), variables.get("CXX", "c++"), *re.findall(r"\bnvcc\b", build.command)]
        versions = [compilers.version_line(tool) for tool in tools]
        self._settings = digest(repository.key, build.model_dump(), variables, versions, super().identity())
        self._compilers = digest(variables, versions, super().identity())
        self._compiler_names = ", ".join(filter(None, versions))
        python = own and {part: own[part] for part in ("version", "packages")}
        settings = compilers.without_paths(variables, config.build_env)
        self._portable = digest(build.model_dump(), settings, python, platform.machine())
        self.shared = SharedCache(config.shared_cache, notice)
        self._keys: dict[str, Keys] = {}
        self._contents: dict[str, str] = {}  # the fingerprint of each commit's inputs
        self._range: Parents = {}

    def identity(self) -> object:
        return self._settings

    def keys(self, commits: Parents) -> dict[str, Keys]:
        if not self._keys.keys() >= commits.keys():
            self._range, inputs = max(self._range, commits, key=len), self._build.inputs
            contents = fingerprints(self._repository, commits, inputs) if inputs else {sha: sha for sha in commits}
            for sha, own in super().keys(commits).items():
                # Where no input matches, nothing says what the build reads.
                self._contents[sha] = sha if contents[sha] == NO_FILES else contents[sha]
                self._keys[sha] = Keys(own.environment, self._build_key(sha, own.environment))
        return {sha: self._keys[sha] for sha in commits}

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        super().check(ends, needed)
        self._check_inputs(ends)
        # An environment may bring the tool, as it does CMake and Ninja.
        has_environment = self._config.requirements or self._config.packages
        first = re.match(rf"\s*{_TOOL}(\s|$)", self._build.command)
        if first and needed.get(Kind.BUILD) and not has_environment:
            require_programs([first[1]], self._search_path(self._existing()))

    def native(self, job: BuildJob, environment: Environment) -> Entry:
        self.keys({job.native_of: ()})
        key = self._build_key(job.native_of, environment.root.name if environment.root else None)
        make = functools.partial(self._run_build, job, self._search_path(environment))

        def misfit(facts: Facts) -> object:
            return [job.checkout] if facts["bound_to"] not in (None, str(job.checkout)) else None

        return cached_build(job, self.shared, key, make, self._compilers, misfit)

    def _check_inputs(self, ends: Sequence[str]) -> None:
        """A mistyped or renamed input would give one build to commits that differ."""
        commits, inputs = {**self._range, **{end: () for end in ends if end not in self._range}}, self._build.inputs
        lacking = {
            path: list(fingerprints(self._repository, commits, [path]).values()).count(NO_FILES) for path in inputs
        }
        for path, count in lacking.items():
            if count == len(commits):
                known = self._repository.git("ls-tree", "-r", "-t", "--name-only", ends[-1]).splitlines()[:20_000]
                message = f"build.inputs: '{path}' matches no file.{did_you_mean(path, known)}"
                if set(lacking.values()) == {count}:
                    raise Mistake(message)
                self._notice(message)
            elif count:
                self._notice(
                    f"build.inputs: '{path}' matches no file at {count:,} of the {len(commits):,} commits. "
                    "If it had another name there, list that too."
                )

    def _build_key(self, commit: str, environment: str | None) -> str:
        """A build may read anything in its environment, such as NumPy's headers."""
        return digest(self._portable, self._contents[commit], environment)

    def _search_path(self, environment: Environment) -> str:
        rest = self._config.build_env.get("PATH", os.environ.get("PATH", os.defpath))
        return os.pathsep.join([*map(str, self._first_on_path(environment)), rest])

    def _run_build(self, job: BuildJob, search_path: str, folder: Path) -> Facts:
        job.activity("building")
        with compilers.ccache(job) as ccache:
            variables = {**ccache, **self._config.build_env, "PATH": search_path, "BISECTBOT_COMMIT": job.native_of}
            done = job.run(["/bin/sh", "-c", self._build.command], variables, [compilers.ccache_folder(variables)])
        if not done.ok:
            require_programs(_MISSING_TOOL.findall(done.output), search_path)
            raise compilers.build_failure(done, folder.name, job.checkout)
        names = outputs.made_by_build(job.checkout, self._build.outputs or ["."])
        if self._build.outputs and not outputs.files_under(job.checkout, self._build.outputs):
            raise Unbuildable(f"the build made none of its outputs ({', '.join(self._build.outputs)})", folder.name)
        facts = outputs.save(job.checkout, names, folder)
        bound = _points_into(job.checkout, (folder / name for name in names))
        label = f"{Path(self._repository.name).name} {job.native_of[:9]}"
        return facts | {
            "label": label,
            "outputs": outputs.fingerprint(folder, names),
            "compiler": self._compiler_names,
            "bound_to": str(job.checkout) if bound else None,
        }


def _points_into(checkout: Path, files: Iterable[Path]) -> bool:
    """Whether a link, script or library path names this checkout: elsewhere it would load another commit's files."""
    needle = str(checkout)
    for path in files:
        if path.is_symlink():
            text = str(path.readlink())
        else:
            with path.open("rb") as file:
                start = file.read(100_000)
            if start.startswith(b"\x7fELF"):
                text = "" if path.suffix == ".o" else ask(["readelf", "--dynamic", path]) or ""
            else:
                text = "" if b"\0" in start else start.decode(errors="replace")
        if needle in text:
            return True
    return False
