"""The user's options for `sbatch`, with those taken out that differ from one job to the next."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...errors import Mistake

_SHORT = {
    "-a": "--array",
    "-c": "--cpus-per-task",
    "-e": "--error",
    "-G": "--gpus",
    "-H": "--hold",
    "-J": "--job-name",
    "-M": "--clusters",
    "-N": "--nodes",
    "-o": "--output",
    "-p": "--partition",
    "-t": "--time",
    "-w": "--nodelist",
    "-W": "--wait",
    "-x": "--exclude",
}
_REFUSED = {
    **dict.fromkeys(("--job-name", "--output", "--error"), "bisectbot finds its jobs by them"),
    **dict.fromkeys(("--wrap", "--array", "--wait", "--hold", "--test-only"), "it submits jobs"),
    **dict.fromkeys(("--export", "--export-file", "--get-user-env"), "set variables under `env:`"),
    **dict.fromkeys(("--clusters", "--cluster"), "start bisectbot on that cluster"),
}
_COUNTS_GPUS = ("--gpus", "--gpus-per-node", "--gpus-per-task")
_NEEDS_GPUS = ("--cpus-per-gpu", "--mem-per-gpu", "--gpu-bind", "--gpu-freq", "--gres-flags")
_READ = {*_SHORT.values(), *_COUNTS_GPUS, *_NEEDS_GPUS, "--gres"}
_GPUS = re.compile(r"(?:(?P<kind>(?!\d+$)[\w.-]+):?)?(?P<count>(?<![\w.-])\d+)?")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


@dataclass
class SlurmOptions:
    words: list[str] = field(default_factory=list)  # for every job
    gpu_words: list[str] = field(default_factory=list)  # only for a job with GPUs
    gpus: int = 0  # the least that a run gets
    gpu_kind: str = ""
    other_resources: list[str] = field(default_factory=list)  # the rest of --gres
    minutes: float | None = None
    partition: str = ""
    nodes: str = ""
    excluded: str = ""

    def gres(self, gpus: int) -> str:
        """The value of --gres for a job with this many."""
        own = [":".join(filter(None, ["gpu", self.gpu_kind, str(gpus)]))] if gpus else []
        return ",".join([*self.other_resources, *own])


def read_options(text: str) -> SlurmOptions:
    options = SlurmOptions()
    for name, value in _pairs(text):
        if name in _COUNTS_GPUS:
            _take_gpus(options, value)
        elif name == "--gres":
            _take_resources(options, value)
        elif name == "--time":
            options.minutes = minutes_in(value)
        elif name == "--nodelist":
            options.nodes = value
        elif name == "--exclude":
            options.excluded = value
        elif name == "--nodes":
            if value not in ("1", "1-1"):
                raise Mistake(f"--slurm: a run takes one node, so --nodes can't be {value}.")
        elif name in _NEEDS_GPUS:
            options.gpu_words.append(f"{name}={value}")
        else:
            options.words.append(f"{name}={value}" if name in _READ else name)
        if name == "--partition":
            options.partition = value
    return options


def minutes_in(text: str) -> float:
    """Slurm's forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if text.lower() in ("0", "infinite", "unlimited"):
        return float("inf")
    match = _TIME.fullmatch(text)
    if not match:
        raise Mistake(f"--slurm: '{text}' isn't a time such as 90 or 1:30:00.")
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] or match[4]:
        return 1440 * days + 60 * first + second + third / 60
    return first + second / 60


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    """Each option that we read, by its long name and with its value. Other words come alone."""
    try:  # the head of a batch script may have been pasted
        words = shlex.split(text.replace("#SBATCH", " ").replace("\\\n", " "), comments=True)
    except ValueError as error:
        raise Mistake(f"--slurm: {error}.") from error
    if words and not words[0].startswith("-"):
        raise Mistake(f"--slurm takes options of sbatch, such as '--partition={words[0]}'.")
    rest = iter(words)
    for word in rest:
        if word[:2] in _SHORT:
            name, value = _SHORT[word[:2]], word[2:]
        else:
            name, _, value = word.partition("=")
        if name in _REFUSED:
            raise Mistake(f"--slurm can't hold {name}: {_REFUSED[name]}.")
        if name not in _READ:
            yield word, ""
            continue
        value = value or next(rest, "")
        if not value or value.startswith("-"):
            raise Mistake(f"--slurm: {name} needs a value.")
        yield name, value


def _take_resources(options: SlurmOptions, text: str) -> None:
    for resource in text.split(","):
        name, _, amount = resource.removeprefix("gres/").partition(":")
        if name == "gpu":
            _take_gpus(options, amount)
        else:
            options.other_resources.append(resource)


def _take_gpus(options: SlurmOptions, text: str) -> None:
    match = _GPUS.fullmatch(text)
    if not match:
        raise Mistake(f"--slurm: '{text}' isn't a number of GPUs such as 2 or h100:2.")
    options.gpu_kind = match["kind"] or ""
    options.gpus = int(match["count"] or 1)
