"""The steps that make a server cheaper: a smaller model, and fewer GPUs and options."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ..serving.line import ServeLine
from ..serving.options import json_of
from .candidates import Candidate, Speller
from .model_cut import fewer_experts, fewer_layers
from .reducer import Round, Step
from .symptoms import Symptom

SHORT_CONTEXT = 2048
MORE_LAYERS = 3  # times the fewest, where those are too few
PARALLEL_SIZES = (
    *("decode-context-parallel-size", "prefill-context-parallel-size", "data-parallel-size-local"),
    *("data-parallel-size", "pipeline-parallel-size", "tensor-parallel-size"),
)
_MODEST_SHARE = 0.8  # of a GPU; a lower one may be there because the GPU is shared
# Without one of these a server would listen elsewhere, download more or take more.
_ALWAYS_KEPT = re.compile(
    r"host|port|ssl-.*|VLLM_HOST_IP|VLLM_NO_USAGE_STATS|DO_NOT_TRACK|(?i:\w+_proxy)|"
    r"download-dir|(code-|tokenizer-)?revision|hf-token|HF_\w+|VLLM_USE_MODELSCOPE|"
    r"enforce-eager|kv-cache-memory-bytes|VLLM_CPU_KVCACHE_SPACE"
)
_ABOUT_MEMORY = re.compile(
    r"(?i).*(memory|offload|swap|alloc|blocks|cache|quantization|dtype|parallel|max-|limit-|"
    r"chunked|graph).*"
)
# These change how an answer is worked out, but not what the right one is.
_LEAVE_THE_ANSWER = re.compile(
    r"(?i).*(parallel|cach|prefill|schedul|compil|graph|backend|all-reduce|block|swap|"
    r"log-|logging|stats|max-num-|memory|eplb|dbo|speculative|nccl_|omp_|cuda_|vllm_use_).*"
)


@dataclass(frozen=True)
class ServerSteps:
    speller: Speller
    symptom: Symptom
    has_good_end: bool

    def rounds(self) -> list[Round[Candidate]]:
        return [self.bold, self.milder, self.options, self.keys_of_options]

    def bold(self, candidate: Candidate) -> list[Step[Candidate]]:
        steps = []
        if self._may_change_the_model():
            steps.append(Step("dummy weights", _with_dummy_weights))
            steps.append(Step("fewer layers", self.with_fewer_layers))
            steps.append(Step("fewer experts", self.with_fewer_experts))
        for name in PARALLEL_SIZES:
            if candidate.line.values(name) is not None and self._may_drop(name):
                steps.append(_dropping_an_option(name))
        steps.append(Step("no compilation", _eager, cure="with --enforce-eager"))
        if self._may_drop("max-model-len") or self.symptom is Symptom.WRONG_ANSWER:
            steps.append(Step("a shorter context", self.with_a_short_context))
        return [replace(step, is_risky=True) for step in steps]

    def milder(self, candidate: Candidate) -> list[Step[Candidate]]:
        """For the bold steps that were refused."""
        steps = []
        if self._may_change_the_model():
            steps.append(Step("some fewer layers", partial(self.with_fewer_layers, times=MORE_LAYERS)))
        for name in PARALLEL_SIZES:
            if parallel_size(candidate.line, name) > 2 and self._may_drop(name):
                steps.append(Step(f"--{name} 2", partial(_with_two, name)))
        return [replace(step, is_risky=True) for step in steps]

    def options(self, candidate: Candidate) -> list[Step[Candidate]]:
        line = candidate.line
        variables = [name for name in line.variables if self._is_spare(line, name) and not _is_used(line, name)]
        names = dict.fromkeys(option.name.partition(".")[0] for option in line.options)
        options = [name for name in names if self._is_spare(line, name)]
        return [*map(_dropping_a_variable, variables), *map(_dropping_an_option, options)]

    def keys_of_options(self, candidate: Candidate) -> list[Step[Candidate]]:
        line, steps = candidate.line, []
        for name in dict.fromkeys(option.name.partition(".")[0] for option in line.options):
            keys = json_of(line.options, name)
            if len(keys) > 1 and self._is_spare(line, name):
                steps += [_dropping_an_option(f"{name}.{key}") for key in keys]
        return steps

    def with_fewer_layers(self, candidate: Candidate, times: int = 1) -> Candidate:
        return candidate.with_cut(fewer_layers(self.speller.config_of(candidate), times))

    def with_fewer_experts(self, candidate: Candidate) -> Candidate:
        return candidate.with_cut(fewer_experts(self.speller.config_of(candidate)))

    def with_a_short_context(self, candidate: Candidate) -> Candidate:
        if self._has_a_short_context(candidate.line):
            return candidate
        config = self.speller.config_of(candidate)
        longest = (config.get("text_config") or config).get("max_position_embeddings")
        is_short_anyway = isinstance(longest, int) and longest <= SHORT_CONTEXT
        return candidate if is_short_anyway else candidate.with_option("max-model-len", str(SHORT_CONTEXT))

    def _has_a_short_context(self, line: ServeLine) -> bool:
        given = line.value("max-model-len") or ""
        return given.isdecimal() and int(given) <= SHORT_CONTEXT

    def _may_change_the_model(self) -> bool:
        return self.symptom is Symptom.ERROR or (self.symptom is Symptom.MEMORY and self.has_good_end)

    def _may_drop(self, name: str) -> bool:
        """Only a good end shows that a wrong answer or a lack of memory isn't our own doing."""
        if self.has_good_end or self.symptom is Symptom.ERROR:
            return True
        if self.symptom is Symptom.MEMORY:
            return not _ABOUT_MEMORY.fullmatch(name)
        return bool(_LEAVE_THE_ANSWER.fullmatch(name))

    def _is_spare(self, line: ServeLine, name: str) -> bool:
        """Whether the server would be no dearer, and no more open, without it."""
        if name in PARALLEL_SIZES or _ALWAYS_KEPT.fullmatch(name) or not self._may_drop(name):
            return False
        if name == "load-format":
            return line.value(name) != "dummy"
        if name == "max-model-len":
            return not self._has_a_short_context(line)
        if name == "gpu-memory-utilization":
            share = line.value(name) or ""
            return not (re.fullmatch(r"0?\.\d+", share) and float(share) < _MODEST_SHARE)
        if name in ("api-key", "VLLM_API_KEY"):
            return line.value("host") in ("127.0.0.1", "localhost", "::1")
        return True


def parallel_size(line: ServeLine, name: str) -> int:
    given = line.value(name) or ""
    return int(given) if given.isdecimal() else 1


def _is_used(line: ServeLine, variable: str) -> bool:
    return bool(re.search(rf"\$\{{?{variable}\b", line.text))


def _with_dummy_weights(candidate: Candidate) -> Candidate:
    is_dummy = candidate.line.value("load-format") == "dummy"
    return candidate if is_dummy else candidate.with_option("load-format", "dummy")


def _eager(candidate: Candidate) -> Candidate:
    is_eager = candidate.line.values("enforce-eager") is not None
    return candidate if is_eager else candidate.with_option("enforce-eager")


def _with_two(name: str, candidate: Candidate) -> Candidate:
    return candidate.with_option(name, "2")


def _dropping_an_option(name: str) -> Step[Candidate]:
    return dropping(f"--{name}", lambda candidate: candidate.without_option(name))


def _dropping_a_variable(name: str) -> Step[Candidate]:
    return dropping(name, lambda candidate: candidate.with_line(candidate.line.without_variable(name)))


def dropping(part: str, apply: Callable[[Candidate], Candidate]) -> Step[Candidate]:
    return Step(part, apply, removes=True, cure=f"without {part}")
