"""Run a messy history's Python inside this process, which is a tenth of the cost of a real run.

The commit's own files are executed, and bisectbot's own code reads what they print. Checkouts, sockets and the
build's cache are stood in for: commits share a build exactly when the real recipe gives them one key.
"""

import functools
import importlib.abc
import importlib.util
import itertools
import linecache
import os
import subprocess
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from bisectbot.builds.cache import Cache, Kind
from bisectbot.executors.executor import Executor, JobHandle, MachineSpec, Submission
from bisectbot.executors.machine import Machine
from bisectbot.executors.threads import ThreadExecutor
from bisectbot.history.repository import Repository
from bisectbot.model.observations import Observation
from bisectbot.probe.experiment import Stage, Transcript
from bisectbot.probe.outcome import observe
from bisectbot.system.processes import Finished
from bisectbot.text import digest

from . import project

CHECKOUT = Path("/checkout")
PROBE = Path(__file__).with_name("probe.py")
_SECONDS = 20.0  # that each run and build is said to take
_compiled = functools.lru_cache(maxsize=4000)(compile)


class Checkout(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """A commit's files, which can be imported. All that they print is kept."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = {**files, "probe.py": PROBE.read_text()}
        self._printed: list[str] = []
        self.ran: dict[str, set[str]] = defaultdict(set)

    def run(self, settings: Mapping[str, Any], number: int, traced: bool = False) -> Transcript:
        with self._importable(traced):
            if settings["kind"].startswith("server"):
                return self._with_a_server(settings, number)
            done = self._finish(lambda: importlib.import_module("probe").main(settings, number, None))
            return Transcript(done, done.output, done.output)

    def _with_a_server(self, settings: Mapping[str, Any], number: int) -> Transcript:
        os.environ["FAULT"] = settings["kind"].removeprefix("server ")
        start = self._finish(lambda: importlib.import_module("serve").main.startup())
        if not start.ok:
            return Transcript(start, "", start.output, server_failed=True, while_starting=start.output)
        status, body = sys.modules["serve"].reply()
        log = self._take_output()
        client = self._finish(lambda: importlib.import_module("probe").main(settings, number, lambda: body))
        return Transcript(
            Finished(client.status, False, _SECONDS, f"{log}\n{client.output}"),
            client.output,
            f"{start.output}{log}\n{client.output}",
            while_starting=start.output,
            while_serving=log,
            replies={str(status): 1},
        )

    def _finish(self, program: Callable[[], int | None]) -> Finished:
        try:
            status = program() or 0
        except Exception as error:
            frames = [one for one in traceback.extract_tb(error.__traceback__) if str(CHECKOUT) in one.filename]
            self._printed += ["Traceback (most recent call last):\n", *traceback.format_list(frames)]
            self._printed += traceback.format_exception_only(error)
            status = 1
        return Finished(status, False, _SECONDS, self._take_output())

    def _take_output(self) -> str:
        text, self._printed = "".join(self._printed), []
        return text

    @contextmanager
    def _importable(self, traced: bool) -> Iterator[None]:
        linecache.clearcache()  # or tracebacks would quote the lines of another commit
        sys.meta_path.insert(0, self)
        sys.setprofile(self._note_a_call if traced else None)
        try:
            yield
        finally:
            sys.setprofile(None)
            sys.meta_path.remove(self)
            for name in [name for name in list(sys.modules) if name.split(".")[0] in _OWN_MODULES]:
                del sys.modules[name]

    def _note_a_call(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(f"{CHECKOUT}/"):
            self.ran[frame.f_code.co_filename.removeprefix(f"{CHECKOUT}/")].add(frame.f_code.co_name)

    def _path(self, name: str) -> str:
        return "app/__init__.py" if name == "app" else name.replace(".", "/") + ".py"

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if self._path(name) not in self._files:
            return None
        return importlib.util.spec_from_loader(name, self, is_package=name == "app")

    def get_source(self, name: str) -> str:
        return self._files[self._path(name)]

    def exec_module(self, module: ModuleType) -> None:
        file = str(CHECKOUT / self._path(module.__name__))
        vars(module).update(__file__=file, print=lambda text: self._printed.append(f"{text}\n"))
        code: CodeType = _compiled(self.get_source(module.__name__), file, "exec")
        exec(code, vars(module))


_OWN_MODULES = ("app", "built", "probe", "serve")


def built_from(files: Mapping[str, str]) -> str | None:
    """What the project's build command makes. None if it fails."""
    text = files["include/header.py"] + files.get("native/kernel.py", files.get("csrc/kernel.py", ""))
    return None if "BROKEN" in text else text


class InProcess:
    """An `open_executor`, for all the commands of one history."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._numbers = itertools.count(1)
        self._builds: dict[str, str] = {}

    def __call__(
        self,
        spec: MachineSpec,
        repository: Repository,
        commits: Sequence[str],
        cache: Cache,
        notice: Callable[[str], None],
        cancel: threading.Event,
    ) -> Executor:
        builds, pipe = self._builds, subprocess.PIPE

        class WithOurBuilds(Machine):
            def ready(self) -> Mapping[Kind, set[str]]:
                return {**super().ready(), Kind.BUILD: set(builds)}

        self._machine = WithOurBuilds(spec, repository, commits[-1], cache, notice)
        self._git = subprocess.Popen(["git", "-C", repository.path, "cat-file", "--batch"], stdin=pipe, stdout=pipe)
        return ThreadExecutor(self._machine, 1, self._run, self._close)

    def _close(self) -> None:
        self._git.communicate()

    def _files(self, commit: str) -> dict[str, str]:
        assert self._git.stdin and self._git.stdout
        self._git.stdin.write("".join(f"{commit}:{path}\n" for path in project.PATHS).encode())
        self._git.stdin.flush()
        files = {}
        for path in project.PATHS:
            size = self._git.stdout.readline().split()[-1]
            if size.isdigit():
                files[path] = self._git.stdout.read(int(size) + 1)[:-1].decode()
        return files

    def _run(self, submission: Submission, _: JobHandle) -> Observation:
        variant, log = submission.job.variant, submission.log("probe")
        files, native = self._files(variant.commit), variant.native or variant.commit
        about: dict[str, Any] = {}
        if key := self._machine.recipe(variant.settings).keys({native: ()})[native].build:
            if key not in self._builds:
                about = {"made": {"build": _SECONDS}, "build_log": submission.log("build").name}
                if (text := built_from(self._files(native))) is None:
                    return Observation(commit=variant.commit, untestable="the build failed", broken_entry=key, **about)
                self._builds[key] = text
            files["built.py"] = self._builds[key]
            about |= {"built_from": "source", "outputs": digest(self._builds[key])}
        if submission.job.build_only:
            return Observation(commit=variant.commit, **about)
        checkout = Checkout(files)
        transcript = checkout.run(self._settings, next(self._numbers), variant.traced)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(transcript.everything)
        stage = Stage(variant.commit, CHECKOUT, log.parent, log.parent, Path(sys.executable), {}, (), (), ())
        seen = observe(submission.experiment, stage, transcript, log.with_name("no report"), log)
        return seen.but(ran={path: tuple(sorted(names)) for path, names in checkout.ran.items()}, **about)
