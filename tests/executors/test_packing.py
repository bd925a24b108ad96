import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from bisectbot.builds.vllm import import_guard
from bisectbot.executors.executor import JobHandle
from bisectbot.executors.gpu_faults import excused_by_neighbours
from bisectbot.executors.packing import SizeUnknown, packing_for
from bisectbot.executors.sharing import SharedGpus
from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import Observation
from bisectbot.model.request import Criterion
from bisectbot.model.variants import EAGER, PACKED
from bisectbot.probe.catalog import find_probe
from bisectbot.probe.experiment import Experiment
from bisectbot.probe.probe import from_command
from bisectbot.serving.command import read_server_command
from bisectbot.serving.model_size import size_of
from bisectbot.system.limits import Limits

LLAMA_8B = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
}
SMALL = LLAMA_8B | {"num_hidden_layers": 2, "hidden_size": 512, "vocab_size": 2048, "max_position_embeddings": 2048}
H100, SIXTEEN_CORES = 85e9, Limits(128e9, 120e9, 16)
CURL = ("curl", "-s", "localhost:8000/v1/models")


def experiment(options="", command=CURL, config=SMALL):
    model = Path(tempfile.mkdtemp(dir=Path.cwd()))
    (model / "config.json").write_text(json.dumps(config))
    server = read_server_command(f"vllm serve {model} {options}", None, {})
    return Experiment(from_command(command, None), serve=server)


def test_a_models_size_is_close_to_its_published_one():
    size = size_of(LLAMA_8B)
    assert (round(size.weight_bytes / 1e9), size.kv_bytes_per_token) == (16, 128 * 1024)
    assert size_of({"text_config": LLAMA_8B, "vision_config": {}}).weight_bytes > size.weight_bytes


def test_as_many_run_as_cores_and_memory_allow():
    small, large = (packing_for(experiment(config=config), []) for config in (SMALL, LLAMA_8B))
    assert [one.width((PACKED, EAGER), H100, SIXTEEN_CORES) for one in (small, large)] == [14, 2]
    assert small.width((PACKED,), H100, replace(SIXTEEN_CORES, free_memory=10e9)) == 3
    assert large.width((PACKED,), 24e9, SIXTEEN_CORES) == 0


def test_each_server_and_its_client_get_a_port_of_their_own():
    Path("ask.sh").write_text("#!/bin/sh\ncurl http://127.0.0.1:8001/v1 -d '{\"max_tokens\": 8001}'\n")
    own = experiment("--port 8001 --gpu-memory-utilization 0.05", ("sh", "ask.sh", "--port", "8001"), LLAMA_8B)

    packed = packing_for(own, []).applied(own, (PACKED, EAGER), 20_000)

    assert packed.serve.fixed_port == 20_000 and packed.probe.words[-1] == "20000"
    assert b"127.0.0.1:20000/v1 -d '{\"max_tokens\": 8001}'" in packed.probe.words[1].data
    line = packed.serve.line
    assert line.value("host") == "127.0.0.1"
    assert (line.values("enforce-eager"), line.values("gpu-memory-utilization")) == ((), None)
    assert int(line.value("max-model-len")) * 128 * 1024 <= 4e9


def test_what_measures_or_would_reach_another_server_runs_alone():
    own = experiment()
    alone = [
        replace(own, criterion=Criterion(metric="ms")),
        replace(own, probe=find_probe("latency", [])),
        replace(own, sanitize=True),
        experiment(command=("vllm", "bench", "serve")),
        experiment("--data-parallel-rpc-port 1234"),
        experiment(config={"model_type": "unheard of"}),
        Experiment(from_command(("python", "-c", "import vllm"), None)),
    ]
    assert [packing_for(one, []) for one in alone] == [None] * len(alone)
    assert packing_for(replace(experiment(), probe=find_probe("request", [])), [])
    assert packing_for(Experiment(find_probe("fp8_zero", [])), [])


def test_a_hub_model_is_sized_once_it_is_downloaded(tmp_path):
    own = replace(experiment(), serve=read_server_command("vllm serve a/b", None, {}))
    with pytest.raises(SizeUnknown):
        packing_for(own, [tmp_path])
    shutil.copytree(experiment().serve.line.model, tmp_path / "models--a--b/snapshots/123")
    assert packing_for(own, [tmp_path])


@pytest.mark.parametrize(
    "line",
    [
        "torch.OutOfMemoryError: CUDA out of memory.",
        "AssertionError: Error in memory profiling.",
        "torch.distributed.DistNetworkError: The server socket has failed to listen. code: -98, name: EADDRINUSE",
        "OSError: [Errno 98] Address already in use",
    ],
)
def test_a_lack_of_memory_or_a_port_beside_other_runs_is_no_verdict(line):
    def judged(output):
        return excused_by_neighbours(Observation(commit="c", status=1, errors=errors_in(output), probe_log="l"))

    assert judged(line).skipped and judged("ValueError: no").failed


def test_packed_runs_hold_a_gpu_together_until_the_last_has_ended():
    lent = []

    @contextmanager
    def take(*_):
        lent.append(name := len(lent))
        yield [name]
        lent.remove(name)

    shared, handle = SharedGpus(take), JobHandle(threading.Event(), print)
    with ExitStack() as first, ExitStack() as later:
        gpus = [stack.enter_context(shared.join(2, "commit", handle)) for stack in (first, later, later)]
        first.close()
        assert (gpus, lent) == ([[0], [0], [1]], [0, 1])
    assert lent == []


def in_a_checkout(checkout, code, **variables):
    site = Path("site")
    site.mkdir(exist_ok=True)
    shutil.copy(import_guard.__file__, site / "sitecustomize.py")
    for hook in ("bytecode_cache.py", "gpu_slice.py"):
        shutil.copy(Path(import_guard.__file__).with_name(hook), site / f"_bisectbot_{hook}")
    own = {"PYTHONPATH": f"{site.absolute()}:{checkout}", "BISECTBOT_CHECKOUT": str(checkout), **variables}
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | own, text=True).strip()


def test_a_packed_run_sees_only_its_slice(tmp_path):
    (tmp_path / "torch/cuda").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").write_text("from . import cuda")
    source = """
import types
def mem_get_info(device=None): return 5, 80
def memory_reserved(device=None): return 3
def current_device(): return 0
def get_device_properties(device): return types.SimpleNamespace(total_memory=4e9)
def set_per_process_memory_fraction(share): print(round(share, 2))
"""
    (tmp_path / "torch/cuda/__init__.py").write_text(source)
    code = "import torch; print(torch.cuda.mem_get_info(), torch.cuda.mem_get_info(device=0))"

    assert in_a_checkout(tmp_path, code, BISECTBOT_GPU_SLICE="10") == "0.25\n(7, 10) (7, 10)"
    assert in_a_checkout(tmp_path, code) == "(5, 80) (5, 80)"


def test_a_packed_run_keeps_large_blocks_whole_unless_the_user_has_set_the_allocator(tmp_path):
    code = "import os; print(os.environ.get('PYTORCH_CUDA_ALLOC_CONF'))"
    users = [{}, {"PYTORCH_CUDA_ALLOC_CONF": "own"}, {"PYTORCH_ALLOC_CONF": "own"}]
    said = [in_a_checkout(tmp_path, code, BISECTBOT_GPU_SLICE="10", **own) for own in users]
    assert said == ["max_split_size_mb:256", "own", "None"]


def test_bytecode_is_shared_by_content_and_names_the_right_file(tmp_path):
    said = []
    for name, value in (("a", 1), ("b", 1), ("c", 2)):
        (tmp_path / name / "vllm").mkdir(parents=True)
        (tmp_path / name / "vllm/__init__.py").write_text(f"def f(): return {value}")
        code = "from vllm import f; print(f(), f.__code__.co_filename.split('/')[-3])"
        said.append(in_a_checkout(tmp_path / name, code, BISECTBOT_BYTECODE=str(tmp_path / "bytecode")))

    assert (said, len(list(tmp_path.glob("bytecode/*")))) == (["1 a", "1 b", "2 c"], 2)


@pytest.mark.parametrize(
    ("part", "metric", "is_packed"),
    [
        ("stream", None, True),
        ("logprobs", "perplexity", True),
        ("load", "load_tpot_ms", False),
        ("memory", "kv_cache_tokens", False),
        ("stream,load", None, False),
        ("", None, False),
    ],
)
def test_the_battery_is_packed_unless_its_part_measures_time_or_memory(part, metric, is_packed):
    battery = replace(experiment(), probe=find_probe("battery", []), criterion=Criterion(metric=metric))
    assert bool(packing_for(battery.with_params({"part": part}), [])) == is_packed
