"""Shrinking with real git, store and loop, where a function says how each server goes."""

import json
from dataclasses import dataclass

from bisectbot.commands.run import bisect
from bisectbot.commands.shrink import shrink
from bisectbot.logparse.output import errors_in
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation, Reading
from bisectbot.model.request import Request, ShrinkRequest, Workload
from bisectbot.model.variants import PACKED
from bisectbot.probe.rereading import READER
from bisectbot.serving.line import ServeLine
from bisectbot.serving.model_size import overridden
from bisectbot.serving.options import json_of

from .inside import context
from .repositories import line
from .virtual_time import VirtualTime

MODEL = {
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "max_position_embeddings": 163840,
    "n_routed_experts": 256,
    "n_group": 8,
    "topk_group": 4,
    "num_experts_per_tok": 8,
    "hidden_size": 64,
    "num_attention_heads": 2,
    "vocab_size": 100,
    "moe_intermediate_size": 8,
}
SOURCE = "hf_overrides _apply_dict_overrides BooleanOptionalAction enable_prefix_caching"
CRASH = "RuntimeError: the router has no rows"
PADDING = "--seed 1 --block-size 32 --max-num-seqs 8 --dtype bfloat16 --disable-log-stats"


@dataclass
class Run:
    number: int
    line: ServeLine
    params: dict
    command: tuple
    shortcuts: tuple

    def has(self, option):
        return self.line.values(option) is not None

    @property
    def model(self):
        return overridden(MODEL, json_of(self.line.options, "hf-overrides"))

    @property
    def body(self):
        return json.loads(self.params.get("body") or "{}")

    @property
    def is_bad(self):
        return self.number >= 5


def needs_experts_and_lora(run):
    has_experts = run.model["num_hidden_layers"] > run.model["first_k_dense_replace"]
    return CRASH if run.is_bad and has_experts and run.has("enable-lora") else None


class Lab:
    """`outcome(run)` gives the line of an error, a number, or None for a pass."""

    def __init__(self, folder):
        self.repo = line(folder / "repo", 8, lambda _: {"vllm/engine/arg_utils.py": SOURCE})
        self.model = folder / "model"
        self.model.mkdir()
        (self.model / "config.json").write_text(json.dumps(MODEL))
        self.runs, self.width = [], 1

    def context(self, outcome, config=None):
        def observe(repository, job):
            (number,) = repository.read([(job.variant.commit, "n")])
            experiment = self.spec.experiment
            own = Workload(serve=experiment.serve.text, params=dict(experiment.params), command=experiment.probe.words)
            workload = job.variant.workload or own
            parts = ServeLine(workload.serve), workload.params, workload.command
            self.runs.append(Run(int(number), *parts, job.variant.shortcuts))
            return _observation(job.variant.commit, outcome(self.runs[-1]))

        self.executor = VirtualTime(observe, self.width)
        self.executor.capacity = lambda variant: self.width if PACKED in variant.shortcuts else 1

        def open_executor(spec, *others):
            self.spec = spec
            return self.executor(spec, *others)

        return context(config, open_executor=open_executor)

    def shrink(self, outcome, options, config=None, good="good", **more):
        request = ShrinkRequest(good=good, **self._workload(options), **more)
        return shrink(request, "bad", self.context(outcome, config))

    def search(self, outcome, options, **more):
        request = Request(good="good", bad="bad", shrink=True, **self._workload(options), **more)
        return bisect(request, self.context(outcome))

    def _workload(self, options):
        return {"repo": str(self.repo.path), "serve": f"vllm serve {self.model} {options}"}


def _observation(commit, outcome):
    seen = Observation(commit=commit, seconds=1.0, probe_log="probe.log", reader=READER)
    if isinstance(outcome, float):
        return seen.but(value=outcome, readings=(Reading(label="score", value=outcome),))
    if outcome and "Error" not in outcome:
        return seen.but(status=1, errors=(Error(rank=Rank.VERDICT, kind="bad", text=outcome, line=outcome),))
    return seen.but(status=1, errors=errors_in(outcome)) if outcome else seen
