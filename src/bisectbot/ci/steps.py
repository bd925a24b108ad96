"""How a job starts pytest, from the pipeline's files in the repository. No command is ever taken from a log."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from ..history.trees import Tree, joined
from ..system.sandbox import SECRET_NAME
from ..system.shell import Command, every_command, variables_of
from .ids import file_of

_CHECKOUT = re.compile(r"/vllm-workspace\b|\$\{?GITHUB_WORKSPACE\}?|\$\{\{ *github\.workspace *\}\}")
_ROOT = "/the-checkout"  # stands for those while a step is read
# These choose tests, share them out, repeat them or shape the output. We do all of that ourselves.
_LEFT_OUT_WITH_A_VALUE = re.compile(
    r"-[kmnr]|--(ignore(-glob)?|deselect|shard-id|num-shards|splits|group|numprocesses|dist|maxfail|junit-?xml|html|"
    r"durations(-min)?|tb|color|capture|reruns(-delay)?|count|cov(-report|-config|-fail-under)?|basetemp|rootdir)"
)
_LEFT_OUT = re.compile(r"-[svqxl]+|-[kmnr].+|--(exitfirst|verbose|quiet|lf|ff|sw|last-failed|cov-\S+|showlocals)")
_TAKES_A_PATH = ("-c", "-p", "-o", "--config-file", "--confcutdir", "--config-list-file")
_OUR_OWN = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "PATH", "PYTHONPATH", "HOME", "HF_HOME")
_INSTALLS = re.compile(r"(uv )?pip3? install|apt(-get)? install|(ba)?sh \S*install")
_OTHER_HARDWARE = re.compile(r"amd|rocm|intel|xpu|tpu|hpu|ascend|hardware")


@dataclass(frozen=True)
class Setting:
    """All that a job's step decides about a run of its tests."""

    folder: str = "."
    variables: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    gpus: int = 0  # as far as the step says


@dataclass(frozen=True)
class PytestCall:
    setting: Setting
    targets: tuple[str, ...]  # from the repository's top
    ignored: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class Step:
    name: str
    key: str
    calls: tuple[PytestCall, ...]
    installs: tuple[str, ...]  # commands that we don't run
    is_for_other_hardware: bool


def key_of(label: str) -> str:
    """A label or a job's name as a key, without its emojis and its shard's number."""
    words = re.sub(r":[\w+-]+:|%N", " ", label).lower()
    return re.sub(r"-(shard-)?\d+$", "", re.sub(r"[^a-z0-9]+", "-", words).strip("-"))


def read_steps(tree: Tree) -> list[Step]:
    """Those of Buildkite and of GitHub Actions that start pytest."""
    paths = [*tree.under(".buildkite"), *tree.under(".github/workflows")]
    paths = [path for path in paths if path.endswith((".yml", ".yaml"))]
    steps: list[Step] = []
    for path, text in zip(paths, tree.read(*paths), strict=True):
        if "pytest" not in text:
            continue
        try:
            document = _mapping(yaml.load(_CHECKOUT.sub(_ROOT, text), yaml.BaseLoader))
        except yaml.YAMLError:  # a template
            continue
        read = _of_buildkite if path.startswith(".buildkite") else _of_actions
        elsewhere = bool(_OTHER_HARDWARE.search(path))
        steps += [replace(step, is_for_other_hardware=elsewhere) for step in read(document, tree) if step.calls]
    return steps


def _of_buildkite(document: Mapping[str, Any], tree: Tree, depth: int = 0) -> Iterator[Step]:
    for step in map(_mapping, _list(document.get("steps"))):
        variables = _mapping(document.get("env")) | _mapping(step.get("env"))
        if "steps" in step and depth < 2:  # a group
            yield from _of_buildkite(step | {"env": variables}, tree, depth + 1)
        script = "\n".join(map(str, _list(step.get("commands") or step.get("command")))).replace("$$", "$")
        gpus = _number(step.get("num_devices") or step.get("num_gpus")) * (_number(step.get("num_nodes")) or 1)
        if not re.match(r"$|.*cpu", str(step.get("device") or step.get("gpu") or "")):
            gpus = gpus or 1
        # vLLM's steps start in tests/ unless they say otherwise.
        folders = [str(step["working_dir"])] if "working_dir" in step else [".", "tests"]
        readings = [calls_in(script, folder, variables, gpus, tree) for folder in folders]
        calls = max(readings, key=lambda calls: sum(len(call.targets) for call in calls))
        name = str(step.get("label") or step.get("name") or "")
        yield Step(name, str(step.get("key") or key_of(name)), tuple(calls), _installs(script), False)


def _of_actions(workflow: Mapping[str, Any], tree: Tree) -> Iterator[Step]:
    for key, given in _mapping(workflow.get("jobs")).items():
        job, calls, scripts = _mapping(given), [], []
        for step in map(_mapping, _list(job.get("steps"))):
            variables = _mapping(workflow.get("env")) | _mapping(job.get("env")) | _mapping(step.get("env"))
            places = [step, *(_mapping(_mapping(one.get("defaults")).get("run")) for one in (job, workflow))]
            folder = next((str(one["working-directory"]) for one in places if "working-directory" in one), ".")
            scripts.append(re.sub(r"\$\{\{.*?\}\}", "$UNKNOWN", str(step.get("run", ""))))
            calls += calls_in(scripts[-1], folder, variables, 0, tree)
        yield Step(str(job.get("name") or key), key, tuple(calls), _installs("\n".join(scripts)), False)


def calls_in(script: str, folder: str, variables: Mapping[str, Any], gpus: int, tree: Tree) -> list[PytestCall]:
    """The commands share one shell, so a `cd` or an `export` holds for those after it."""
    exported = {name: value for name, value in variables.items() if isinstance(value, str)}
    folder, calls = _inside(".", folder), []
    for command in every_command(script, exported):
        words = command.texts
        if words[:1] == ["export"]:
            exported |= variables_of(command)
        elif words[:1] == ["cd"] and len(words) == 2:
            folder = _inside(folder, words[1])
        elif (arguments := pytest_arguments(command)) is not None and folder in tree.folders:
            own = _portable(exported | variables_of(command), folder)
            calls.append(_call(arguments, Setting(folder, own, gpus=gpus), " ".join(words), tree))
    return calls


def pytest_arguments(command: Command) -> list[str] | None:
    """None unless the command starts pytest."""
    words = command.texts
    start = next((index for index, word in enumerate(words) if re.fullmatch(r"(.*/)?py\.?test", word)), None)
    if start is None or {"install", "echo"} & set(words[:start]):
        return None
    return words[start + 1 :]


def _call(arguments: list[str], setting: Setting, text: str, tree: Tree) -> PytestCall:
    targets, ignored, options = [], [], list[str]()
    words = iter(arguments)
    for word in words:
        name, equals, value = word.partition("=")
        if _LEFT_OUT_WITH_A_VALUE.fullmatch(name):
            value = value if equals else next(words, "")
            if name == "--ignore":
                ignored.append(_inside(setting.folder, value))
        elif word in _TAKES_A_PATH:
            options += [word, next(words, "")]
        elif word.startswith("-"):
            options += [] if _LEFT_OUT.fullmatch(word) else [word]
        elif tree.has(path := _inside(setting.folder, file_of(word))):
            targets.append(path + word.removeprefix(file_of(word)))
        elif "*" in word:
            pattern = _inside(setting.folder, word)
            targets += sorted(path for path in tree.files if re.fullmatch(_as_regex(pattern), path))
        elif options and options[-1].startswith("-") and "=" not in options[-1] and ".py" not in word:
            options.append(word)
    known = tuple(_relative(word, setting.folder) for word in _without_unknowns(options))
    return PytestCall(replace(setting, options=known), tuple(targets), tuple(ignored), text)


def _without_unknowns(options: list[str]) -> list[str]:
    """An option goes if its value is a variable that only CI has."""
    kept: list[str] = []
    for word in options:
        if "$" not in word:
            kept.append(word)
        elif not word.startswith("-") and kept:
            kept.pop()
    return kept


def _portable(variables: Mapping[str, str], folder: str) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, _relative(value, folder))
        for name, value in sorted(variables.items())
        if re.fullmatch(r"[A-Za-z_]\w*", name) and name not in _OUR_OWN and not SECRET_NAME.search(name)
        if "$" not in value and not value.replace(_ROOT, ".").startswith(("/", "~"))  # a path on CI's machine
    )


def _relative(text: str, folder: str) -> str:
    return text.replace(_ROOT, posixpath.relpath("/", f"/{folder}"))


def _inside(folder: str, path: str) -> str:
    return joined(".", "." + path.removeprefix(_ROOT)) if path.startswith(_ROOT) else joined(folder, path)


def _as_regex(pattern: str) -> str:
    return "[^/]*".join(map(re.escape, pattern.split("*")))


def _installs(script: str) -> tuple[str, ...]:
    lines = (line.strip().replace(_ROOT, ".") for line in script.splitlines())
    return tuple(line for line in lines if _INSTALLS.match(line))


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _number(value: object) -> int:
    return int(str(value)) if str(value).isdecimal() else 0
