"""What the user asked for, from the command line, a comment or the schedule."""

import math
import re
import shlex
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import cast, get_args

from ..errors import Mistake, did_you_mean
from ..model.variants import BuildMode

MAX_JOBS = 64


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What to run at a commit, and how. Each field has the flag of its name."""

    probe: str | None = None
    command: tuple[str, ...] = ()
    serve: str | None = None
    repo: str | None = None
    config: Path | None = None  # only to repeat the command: the context holds what it says
    params: dict[str, str] = field(default_factory=dict)
    timeout: float | None = None
    metric: str | None = None
    expect: str | None = None
    bad_if: str | None = None
    good_if: str | None = None
    metric_regex: str | None = None
    any_failure: bool = False
    tolerate: tuple[str, ...] = ()  # failures that count as passes
    no_metric: bool = False  # follow a failure, though the probe declares a metric
    sanitize: bool = False
    builds: BuildMode = "auto"
    jobs: int = 1
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.probe and self.command:
            raise Mistake(f"There is both a --probe and a command ({shlex.join(self.command)}). Give one of them.")
        if not self.probe and not self.command and self.serve is None:
            raise Mistake("Give a probe: --probe NAME, --probe FILE, a command after `--`, or a server with --serve.")
        asks_for_help = any(word.startswith(("--help", "-h")) for word in self.command)
        if self.command[:2] == ("vllm", "serve") and not asks_for_help:
            server = shlex.quote(shlex.join(self.command))
            raise Mistake(f"A server never exits, so it can't be the probe. Give it as --serve {server}.")
        build_mode(self.builds)
        if not 1 <= self.jobs <= MAX_JOBS:
            raise Mistake(f"--jobs must be from 1 to {MAX_JOBS}, not {self.jobs}.")
        _require_positive("--timeout", self.timeout)
        patterns = {"--expect": self.expect, "--bad-if": self.bad_if, "--good-if": self.good_if}
        patterns |= {"--metric-regex": self.metric_regex}
        for flag, text in (patterns | {"--metric": self.metric, "--repo": self.repo, "--serve": self.serve}).items():
            if text is not None and not text.strip():
                raise Mistake(f"{flag} is empty.")
        judging = {
            "--metric-regex" if self.metric_regex else "--metric": self.metric or self.metric_regex,
            "--expect": self.expect,
            "--bad-if": self.bad_if,
            "--any-failure": self.any_failure,
        }
        if len(given := [flag for flag, on in judging.items() if on]) > 1:
            raise Mistake(f"{' and '.join(given)} each say what counts as bad. Give one of them.")
        for flag, text in patterns.items():
            try:
                groups = re.compile(text or "").groups
            except (re.error, RecursionError, OverflowError) as error:
                raise Mistake(f"{flag} '{text}' isn't a regular expression: {error}.") from error
            if flag == "--metric-regex" and text and not groups:
                raise Mistake(f"{flag} '{text}' needs a group around the number, as in 'took ([0-9.]+) s'.")

    @property
    def sought_output(self) -> str | None:
        """The pattern that a failure's output must match to count."""
        return self.expect or (None if self.good_if else self.bad_if)

    def flags(self) -> list[str]:
        """As they would be typed. --fresh and --keep-runs are left out, so that the line resumes."""
        words: list[str] = []
        for option in sorted(fields(self), key=lambda one: (one.name != "rev", one.name not in ("good", "bad"))):
            value, flag = getattr(self, option.name), "--" + option.name.replace("_", "-")
            if option.name == "params":
                words += [word for pair in value.items() for word in ("--set", "=".join(pair))]
            elif option.name in ("command", "hint_texts", "fresh", "keep_runs"):
                continue
            elif option.default == ():
                words += [word for name in value for word in (flag, name)]
            elif value != option.default:
                text = f"{value:.10g}" if isinstance(value, float) else str(value)
                words += [flag] if value is True else [flag, text]
        return [*words, "--", *self.command] if self.command else words


@dataclass(frozen=True, kw_only=True)
class Request(Setup):
    good: str
    bad: str
    confidence: float = 0.99
    min_rate: float = 0.25
    max_runs: int = 1000
    max_time: float | None = None  # seconds, from this start
    cold: bool = False
    no_borrow: bool = False
    hint: tuple[str, ...] = ()  # files
    hint_texts: tuple[str, ...] = ()  # for a caller that has no file; not on the command line
    suspect: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    patch: tuple[str, ...] = ()
    keep_runs: str | None = None  # the id of this search before its probe was edited
    fresh: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_confidence(self.confidence)
        if not 0.01 <= self.min_rate <= 1:
            raise Mistake(f"--min-rate must be from 0.01 to 1, not {self.min_rate:g}.")
        _require_positive("--max-runs", self.max_runs)
        _require_positive("--max-time", self.max_time)

    def command_line(self) -> str:
        return shlex.join(["bisectbot", "run", *self.flags()])


@dataclass(frozen=True, kw_only=True)
class Comparison(Request):
    """What `env` is asked. Here `good` and `bad` are files."""

    rev: str

    def command_line(self) -> str:
        return shlex.join(["bisectbot", "env", *self.flags()])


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
    if text not in (modes := get_args(BuildMode)):
        raise Mistake(f"--builds must be auto, source, wheels or none, not '{text}'.{did_you_mean(text, modes)}")
    return cast(BuildMode, text)


def _require_positive(flag: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise Mistake(f"{flag} must be above 0, not {value:g}.")
