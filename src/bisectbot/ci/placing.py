"""From a test's id in a log to a test of the repository, and the way to run it."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from ..history.git import git_or_none
from ..history.trees import Tree, is_test_file, joined
from ..model.request import Workload
from .ids import file_of, function_of, holds
from .logs import RedTest
from .steps import PytestCall, Setting, Step, key_of

PLUGIN = "probekit.these_tests"
_NO_TEST = "::(collection)"  # loads a file, and runs none of its tests


@dataclass(frozen=True)
class Placed:
    id: str  # as pytest prints it in the setting's folder
    setting: Setting
    step: Step | None
    files_before: tuple[str, ...]  # that CI ran ahead of it in the same pytest


def workload_of(setting: Setting, tests: Iterable[str], test_from: str | None = None) -> Workload:
    """No shell reads this command. Parameters are encoded, so that none is taken for a path or a variable."""
    before = [] if setting.folder == "." else ["-C", setting.folder]
    before += [f"{name}={value}" for name, value in setting.variables]
    ids = [function_of(test) + quote(test.removeprefix(function_of(test)), safe="[]/ +()") for test in tests]
    words = ["pytest", "-p", PLUGIN, *setting.options, *dict.fromkeys(ids)]
    return Workload(command=("env", *before, *words) if before else tuple(words), test_from=test_from)


def only_collected(file: str) -> str:
    return file + _NO_TEST


def steps_named(steps: Sequence[Step], key: str | None, name: str) -> list[Step]:
    """By key if there is one, since labels get renamed. A matrix adds its values to a job's name, in brackets."""
    names = {key_of(name), key_of(re.sub(r" \(.*\)$", "", name))} - {""}
    by_key = [step for step in steps if key and step.key == key]
    return by_key or [step for step in steps if key_of(step.name) in names]


def steps_by_command(steps: Sequence[Step], command: str) -> Iterator[tuple[Step, PytestCall]]:
    return ((step, call) for step in steps for call in step.calls if _is_printed_as(call, command))


def place(test: RedTest, own_steps: Sequence[Step], steps: Sequence[Step], tree: Tree) -> Placed | None:
    """None if the commit has no such test. `own_steps` are the job's; without any, the step is found by the test."""
    file, rest = file_of(test.id), test.id.removeprefix(file_of(test.id))
    fitting = [
        (step, call, path)
        for step in own_steps or steps
        for call in step.calls
        if own_steps or "{}" not in call.text  # `find` or `xargs` gives it tests that we don't know
        for path in (joined(call.setting.folder, file), joined(".", file))
        if _is_a_test(path, rest, tree) and _selects(call, path + rest)
    ]
    if fitting:
        step, call, path = min(fitting, key=lambda one: _rank(one[0], one[1], test.command))
        setting, own = call.setting, posixpath.relpath(path, call.setting.folder)
        earlier = _files_of_the_session(test, path) or _files_of_the_call(call, tree)
        before = [posixpath.relpath(one, setting.folder) for one in _before(path, earlier, tree)]
        return Placed(_plain(own) + rest, setting, step, tuple(map(_plain, before)))
    folder = _folder_with(file, rest, tree)
    if folder is None:
        return None
    path, gpus = joined(folder, file), max((one.setting.gpus for step in own_steps for one in step.calls), default=0)
    before = [posixpath.relpath(one, folder) for one in _before(path, _files_of_the_session(test, path), tree)]
    own = posixpath.relpath(path, folder)
    return Placed(_plain(own) + rest, Setting(folder, gpus=gpus), None, tuple(map(_plain, before)))


def with_its_file(test: RedTest, tree: Tree) -> list[RedTest]:
    """A person may give only a function's name. Each file that defines it at its top level is meant."""
    name = function_of(test.id)
    if not re.fullmatch(r"test_\w+", name) or tree.has(name) or tree.has(f"tests/{name}"):
        return [test]
    words = "grep", "-lE", f"^(async )?def {name}\\(", tree.commit, "--", "*.py"
    paths = [line.partition(":")[2] for line in (git_or_none(tree.repository.path, *words) or "").splitlines()]
    return [replace(test, id=f"{path}::{test.id}") for path in paths] or [test]


def _plain(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path  # or pytest would read it as an option


def _is_a_test(path: str, rest: str, tree: Tree) -> bool:
    if not rest:
        return path in tree.folders or (path in tree.files and path.endswith(".py"))
    if path not in tree.files:
        return False
    # A test may be inherited or generated, so its name needn't stand in the file.
    names = function_of(rest).split("::")[1:]
    return all(name.lower().startswith("test") or name in tree.read(path)[0] for name in names)


def _selects(call: PytestCall, test: str) -> bool:
    targets = call.targets or (call.setting.folder,)
    is_named = any(holds(target, test) or holds(test, target) for target in targets)
    return is_named and not any(holds(ignored, test) for ignored in call.ignored)


def _rank(step: Step, call: PytestCall, command: str) -> tuple[object, ...]:
    """Lower is likelier."""
    return not _is_printed_as(call, command), step.is_for_other_hardware, not call.targets, call.setting.gpus


def _is_printed_as(call: PytestCall, command: str) -> bool:
    """vLLM's logs cut a command short, and drop its quotes and dollars."""
    printed, own = (re.sub(r"""['"$\s]""", "", text) for text in (command, call.text))
    return bool(printed) and (own.startswith(printed) or own in printed)


def _folder_with(file: str, rest: str, tree: Tree) -> str | None:
    for folder in (".", "tests"):
        if _is_a_test(joined(folder, file), rest, tree):
            return folder
    paths = [path for path in tree.files if path.endswith(f"/{file}") and _is_a_test(path, rest, tree)]
    name = function_of(rest).rpartition("::")[2]
    paths = [path for path in paths if name in tree.read(path)[0]]  # the folder is only a guess
    return paths[0].removesuffix(f"/{file}") if len(paths) == 1 else None


def _files_of_the_session(test: RedTest, path: str) -> list[str]:
    """From the repository's top. Empty unless the log lists more than the failures."""
    folder = path.removesuffix(file_of(test.id)) if path.endswith(file_of(test.id)) else "."
    files = list(dict.fromkeys(joined(folder or ".", file_of(one)) for one in test.session))
    return files if len(files) > 1 else []


def _files_of_the_call(call: PytestCall, tree: Tree) -> list[str]:
    files: list[str] = []
    for target in map(file_of, call.targets or (call.setting.folder,)):
        files += filter(is_test_file, tree.under(target)) if target in tree.folders else [target]
    return [file for file in dict.fromkeys(files) if not any(holds(one, file) for one in call.ignored)]


def _before(path: str, files: list[str], tree: Tree) -> list[str]:
    return [one for one in files[: files.index(path)] if one in tree.files] if path in files else []
