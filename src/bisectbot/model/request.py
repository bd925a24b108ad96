"""What the user asked for, from the command line, a comment or the schedule.

Each option is declared once, here: its field gives the flag, the help text and the stored form.
A criterion's options enter a search's key by themselves, and a workload's through `Experiment.digest`.
"""

import math
import re
import shlex
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast, get_args

from ..errors import Mistake, did_you_mean

MAX_JOBS = 64
BuildMode = Literal["auto", "source", "wheels", "none"]
Part = TypeVar("Part")


@dataclass(frozen=True)
class Flag:
    """Makes a field an option of the command line, named as the field is."""

    value: str  # what the help calls its value; empty for a switch
    help: str


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What runs at a commit: a probe or a command, and perhaps a server whose client that is."""

    probe: Annotated[str | None, Flag("NAME|FILE", "A named probe, a script, or a pytest id.")] = None
    command: Annotated[tuple[str, ...], Flag("[-- COMMAND...]", "A command to use as the probe.")] = ()
    serve: Annotated[
        str | None, Flag("COMMAND", "Start this server at each commit. Any probe or command is its client.")
    ] = None
    params: Annotated[dict[str, str], Flag("KEY=VALUE", "A parameter of the probe. May be repeated.")] = field(
        default_factory=dict, hash=False
    )
    sanitize: Annotated[bool, Flag("", "Run the probe under compute-sanitizer.")] = False
    test_from: Annotated[
        str | None, Flag("REV", "Run this revision's tests at every commit. Alone, those that it changes.")
    ] = None

    @property
    def added_code(self) -> tuple[str, ...]:
        """The revisions and files, as typed, whose code runs on top of the tested commits."""
        return tuple(filter(None, (self.test_from, *getattr(self, "patch", ()))))

    def check_workload(self) -> None:
        if self.probe and self.command:
            raise Mistake(f"There is both a --probe and a command ({shlex.join(self.command)}). Give one of them.")
        if not self.probe and not self.command and self.serve is None and self.test_from is None:
            raise Mistake("Give a probe: --probe NAME, --probe FILE, a command after `--`, or a server with --serve.")
        asks_for_help = any(word.startswith(("--help", "-h")) for word in self.command)
        if self.command[:2] == ("vllm", "serve") and not asks_for_help:
            server = shlex.quote(shlex.join(self.command))
            raise Mistake(f"A server never exits, so it can't be the probe. Give it as --serve {server}.")
        _require_text("--serve", self.serve)
        _require_text("--test-from", self.test_from)


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """What makes a run bad. By default, it is failing as the bad end does."""

    metric: Annotated[str | None, Flag("NAME", "Follow the number that the probe prints as `NAME: 12.3`.")] = None
    expect: Annotated[str | None, Flag("REGEX", "Only a failure whose output matches is bad.")] = None
    bad_if: Annotated[str | None, Flag("REGEX", "Output that matches is the failure, whatever the exit status.")] = None
    good_if: Annotated[str | None, Flag("REGEX", "A run whose output doesn't match is a failure.")] = None
    metric_regex: Annotated[str | None, Flag("REGEX", "Follow the number in the first group of the last match.")] = None
    any_failure: Annotated[bool, Flag("", "Every failure is bad, not only the bad end's.")] = False
    tolerate: Annotated[
        tuple[str, ...], Flag("ERROR", "A failure with this class or line passes. May be repeated.")
    ] = ()
    no_metric: Annotated[bool, Flag("", "Follow a failure, not the probe's own metric.")] = False
    follow_test: Annotated[
        str | None, Flag("ID", "Judge a run of many tests by this one. As in CI, a skip is no failure.")
    ] = None

    @property
    def sought_output(self) -> str | None:
        """The pattern that a failure's output must match to count."""
        return self.expect or (None if self.good_if else self.bad_if)

    def for_probe(self, declared_metric: str | None) -> "Criterion":
        """The criterion alone, with `metric` set whenever a number is followed."""
        follows_a_failure = self.expect or self.any_failure or self.no_metric or self.bad_if or self.good_if
        metric = self.metric
        if not metric and self.metric_regex:
            metric = "metric"
        elif not metric and not follows_a_failure:
            metric = declared_metric
        return replace(part_of(self, Criterion), metric=metric, no_metric=False)

    def check_criterion(self) -> None:
        _require_text("--metric", self.metric)
        _require_pattern("--expect", self.expect)
        _require_pattern("--bad-if", self.bad_if)
        _require_pattern("--good-if", self.good_if)
        _require_pattern("--metric-regex", self.metric_regex, with_a_group=True)
        rivals = {
            "--metric-regex" if self.metric_regex else "--metric": self.metric or self.metric_regex,
            "--expect": self.expect,
            "--bad-if": self.bad_if,
            "--any-failure": self.any_failure,
            "--follow-test": self.follow_test,
        }
        given = [flag for flag, value in rivals.items() if value]
        if len(given) > 1:
            raise Mistake(f"{' and '.join(given)} each say what counts as bad. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class Setup(Criterion, Workload):
    """All that it takes to test one commit: a workload, a criterion, and where to run."""

    repo: Annotated[
        str | None, Flag("PATH|URL", "By default the current repository, or upstream vLLM for its probes.")
    ] = None
    config: Annotated[Path | None, Flag("FILE", "By default ./bisectbot.yaml.")] = None
    timeout: Annotated[float | None, Flag("SECONDS", "For one run. By default ten times the good end's time.")] = None
    builds: Annotated[BuildMode, Flag("auto|source|wheels|none", "Where native code comes from.")] = "auto"
    jobs: Annotated[int | None, Flag("N", "Commits to test at once. By default 1, and 4 on Slurm.")] = None
    ray: Annotated[str | None, Flag("ADDRESS", "Build and probe on this Ray cluster.")] = None
    slurm: Annotated[
        str | None, Flag("OPTIONS", "Each run is a Slurm job, with these options of sbatch. May be ''.")
    ] = None
    image: Annotated[str | None, Flag("TEMPLATE", "Run each commit in its image, such as REGISTRY/NAME:{commit}.")] = (
        None
    )

    def __post_init__(self) -> None:
        self.check_workload()
        self.check_criterion()
        build_mode(self.builds)
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise Mistake(f"--jobs must be from 1 to {MAX_JOBS}, not {self.jobs}.")
        _require_positive("--timeout", self.timeout)
        _require_text("--repo", self.repo)
        _require_text("--image", self.image)
        if self.ray is not None and self.slurm is not None:
            raise Mistake("--ray and --slurm each say where to run. Give one of them.")

    def flags(self) -> list[str]:
        """As they would be typed. --fresh and --keep-runs are left out, so that the line resumes."""
        words: list[str] = []
        for option in sorted(fields(self), key=lambda one: (one.name != "rev", one.name not in ("good", "bad"))):
            value = getattr(self, option.name)
            if option.name not in ("command", "hint_texts", "fresh", "keep_runs") and value != option.default:
                words += _typed(flag_of(option.name), value)
        return [*words, "--", *self.command] if self.command else words


@dataclass(frozen=True, kw_only=True)
class SearchSetup(Setup):
    """A set-up, and when a search with it may stop."""

    confidence: Annotated[float, Flag("P", "How sure to be before naming anything.")] = 0.99
    min_rate: Annotated[float, Flag("P", "The failure rate to rule out before saying `not_reproduced`.")] = 0.25
    max_runs: Annotated[int, Flag("N", "Stop after this many runs in all.")] = 1000
    max_time: Annotated[float | None, Flag("SECONDS", "Stop after this long.")] = None
    fresh: Annotated[bool, Flag("", "Start again, and use no stored run.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_confidence(self.confidence)
        if not 0.01 <= self.min_rate <= 1:
            raise Mistake(f"--min-rate must be from 0.01 to 1, not {self.min_rate:g}.")
        _require_positive("--max-runs", self.max_runs)
        _require_positive("--max-time", self.max_time)


@dataclass(frozen=True, kw_only=True)
class Request(SearchSetup):
    """A search of commits, as `run` and `plan` take it."""

    good: Annotated[str, Flag("REV", "Passes the probe: a tag, hash, version or date, or `auto`.")]
    bad: Annotated[str, Flag("REV", "Fails the probe. If it is the older, the fix is found.")]
    cold: Annotated[bool, Flag("", "Also confirm on new builds of the culprit and its parent.")] = False
    no_borrow: Annotated[bool, Flag("", "Run each commit only on its own build and environment.")] = False
    no_pack: Annotated[bool, Flag("", "Never run several servers on one GPU.")] = False
    shrink: Annotated[bool, Flag("", "Search with a small workload, and prove with the original.")] = False
    hint: Annotated[tuple[str, ...], Flag("FILE", "A traceback or report: where to look first. May be repeated.")] = ()
    hint_texts: tuple[str, ...] = ()  # for a caller that has no file
    suspect: Annotated[
        tuple[str, ...], Flag("REV|PATH", "A commit, #123 or path to look at first. May be repeated.")
    ] = ()
    skip: Annotated[tuple[str, ...], Flag("REV|A..B", "Never test these commits. May be repeated.")] = ()
    patch: Annotated[
        tuple[str, ...], Flag("FILE|REV", "Apply this at each commit that lacks it. May be repeated.")
    ] = ()
    keep_runs: Annotated[
        str | None, Flag("ID", "Keep the runs that this search made before an edit of its probe or the shell.")
    ] = None

    def command_line(self) -> str:
        return shlex.join(["bisectbot", "run", *self.flags()])


@dataclass(frozen=True, kw_only=True)
class EnvRequest(SearchSetup):
    """A search among the differences of two set-ups, as `env` takes it."""

    rev: Annotated[str, Flag("REV", "The commit to hold still.")]
    good: Annotated[str, Flag("FILE", "A set-up that passes the probe.")]
    bad: Annotated[str, Flag("FILE", "A set-up that fails it.")]

    def command_line(self) -> str:
        return shlex.join(["bisectbot", "env", *self.flags()])


@dataclass(frozen=True, kw_only=True)
class ShrinkRequest(SearchSetup):
    """A search for a cheaper workload with the same failure, as `shrink` takes it."""

    good: Annotated[str | None, Flag("REV", "A commit at which each smaller workload must pass.")] = None
    hint: Annotated[
        tuple[str, ...], Flag("FILE", "The report's traceback, for a server that is too large to run here.")
    ] = ()
    hint_texts: tuple[str, ...] = ()  # for a caller that has no file
    patch: Annotated[
        tuple[str, ...], Flag("FILE|REV", "Apply this at each commit that lacks it. May be repeated.")
    ] = ()
    no_pack: Annotated[bool, Flag("", "Never run several servers on one GPU.")] = False

    def command_line(self, revision: str) -> str:
        return shlex.join(["bisectbot", "shrink", revision, *self.flags()])


def part_of(request: object, part: type[Part]) -> Part:
    """Only those of a request's options that one of its base classes declares."""
    names = [option.name for option in fields(cast(Any, part))]
    return part(**{name: getattr(request, name) for name in names})


def flag_of(name: str) -> str:
    return "--set" if name == "params" else "--" + name.replace("_", "-")


def _typed(flag: str, value: object) -> list[str]:
    if value is True:
        return [flag]
    if isinstance(value, dict):
        value = tuple(f"{name}={text}" for name, text in value.items())
    if isinstance(value, tuple):
        return [word for text in value for word in (flag, text)]
    return [flag, f"{value:.10g}" if isinstance(value, float) else str(value)]


def check_confidence(confidence: float) -> None:
    if not 0.5 <= confidence <= 0.999999:
        hint = f" Did you mean {confidence / 100:g}?" if 50 <= confidence < 100 else ""
        raise Mistake(f"--confidence must be from 0.5 to 0.999999, not {confidence:g}.{hint}")


def parse_params(pairs: list[str]) -> dict[str, str]:
    params = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(r"[\w.-]+", name.strip()):
            raise Mistake(f"--set '{pair}' isn't KEY=VALUE.")
        params[name.strip()] = value
    return params


def build_mode(text: str) -> BuildMode:
    modes = get_args(BuildMode)
    if text not in modes:
        raise Mistake(f"--builds must be auto, source, wheels or none, not '{text}'.{did_you_mean(text, modes)}")
    return cast(BuildMode, text)


def _require_text(flag: str, text: str | None) -> None:
    if text is not None and not text.strip():
        raise Mistake(f"{flag} is empty.")


def _require_pattern(flag: str, text: str | None, with_a_group: bool = False) -> None:
    _require_text(flag, text)
    try:
        groups = re.compile(text or "").groups
    except (re.error, RecursionError, OverflowError) as error:
        raise Mistake(f"{flag} '{text}' isn't a regular expression: {error}.") from error
    if text and with_a_group and not groups:
        raise Mistake(f"{flag} '{text}' needs a group around the number, as in 'took ([0-9.]+) s'.")


def _require_positive(flag: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise Mistake(f"{flag} must be above 0, not {value:g}.")
