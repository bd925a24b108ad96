"""Several runs on one GPU: whether a workload allows it, how many fit, and how each is changed.

A server's start is nearly all processor time, so a dozen start side by side as quickly as one. Each is shown only a
slice of the GPU's memory (`builds/vllm/gpu_slice.py`), and sizes its KV cache from that in every release.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..builds.vllm.gpu_slice import MOST_OF_A_SLICE
from ..model.variants import EAGER, PACKED
from ..probe.experiment import Experiment
from ..probe.probe import SERVER_CHECK, Probe
from ..serving.command import ServerCommand
from ..serving.model_size import ModelSize, model_folder, size_in
from ..system.limits import Limits
from ..userfiles.snapshots import File

_MOST_SIDE_BY_SIDE = 16
_CORES_FOR_THE_REST = 2  # the driver, checkouts and clients
_HOST_BYTES_EACH = 3e9
_LEAST_KV_BYTES, _MOST_KV_BYTES = 0.5e9, 4e9
_SHARE_THAT_VLLM_TAKES = 0.9
_CONTEXT_BYTES = 1.2e9  # CUDA's own, which lies outside the slice
_GRAPH_BYTES = 1e9  # and so may captured CUDA graphs
_TINY_MODEL_BYTES = 4e9  # all that a probe needs for probekit's own model
_ANOTHER_PORT = re.compile(r".+-port|uds|kv-(transfer|events)-config.*")


class SizeUnknown(Exception):
    """The model hasn't been downloaded yet."""


@dataclass(frozen=True)
class Packing:
    slice_bytes: float
    longest_context: int | None = None  # given to a server whose own would need too large a KV cache

    def width(self, shortcuts: Sequence[str], free_gpu_bytes: float, limits: Limits) -> int:
        each = self.slice_bytes * MOST_OF_A_SLICE + _CONTEXT_BYTES + (0 if EAGER in shortcuts else _GRAPH_BYTES)
        cores = max(limits.cores - _CORES_FOR_THE_REST, min(limits.cores, 2))
        return int(min(_MOST_SIDE_BY_SIDE, cores, limits.free_memory / _HOST_BYTES_EACH, free_gpu_bytes / each))

    def applied(self, experiment: Experiment, shortcuts: Sequence[str], port: int) -> Experiment:
        """The workload for one packed run. `port` is free."""
        server = experiment.serve
        if server is None:
            return experiment
        line = server.line.without_option("gpu-memory-utilization")  # it would be a share of the slice
        if self.longest_context:
            line = line.with_option("max-model-len", str(self.longest_context))
        if EAGER in shortcuts:
            line = line.without_option("no-enforce-eager").with_option("enforce-eager")
        line = line.with_option("host", server.host)  # loopback, unless the user named an address
        probe = experiment.probe
        if server.fixed_port:
            line = line.with_option("port", str(port))
            probe = _on_port(probe, server.fixed_port, port)
        return replace(experiment, probe=probe, serve=server.with_line(line))


def ways_to_pack(experiment: Experiment) -> list[tuple[str, ...]]:
    """The quickest first. Without compilation a start takes a third of the time, but some bugs need it."""
    return [(PACKED, EAGER), (PACKED,)] if experiment.serve else [(PACKED,)]


def packing_for(experiment: Experiment, hub_caches: Sequence[Path]) -> Packing | None:
    """None if it must run alone: it measures time or memory, or we can't bound its memory or move its port."""
    if experiment.minds_neighbours or experiment.sanitize:
        return None
    if experiment.serve:
        return _for_a_server(experiment.serve, experiment, hub_caches)
    declared, uses_the_kit = experiment.probe.declared.needs.memory_gb * 1e9, "probekit" in experiment.text
    if model := experiment.params.get("model"):
        size = _size(model, Path(), hub_caches, {}, dummy_weights=False)
        return Packing(_slice(size, _MOST_KV_BYTES)) if size and uses_the_kit else None
    return Packing(declared or _TINY_MODEL_BYTES) if declared or uses_the_kit else None


def _for_a_server(server: ServerCommand, experiment: Experiment, hub_caches: Sequence[Path]) -> Packing | None:
    model = server.line.model
    if not (server.is_vllm and model and len(server.served) == 1):
        return None
    if any(_ANOTHER_PORT.fullmatch(option.name) for option in server.options):
        return None
    if server.fixed_port and not _finds_the_port(experiment, server.fixed_port):
        return None
    download_dir = server.option("download-dir")
    caches = [Path(download_dir)] if download_dir else hub_caches
    dummy_weights = server.option("load-format") == "dummy"
    configuration = server.option("hf-config-path") or model
    size = _size(configuration, server.folder, caches, _overrides(server), dummy_weights)
    if size is None:
        return None
    if draft := server.option("speculative-model", "spec-model", "speculative-config.model"):
        folder = model_folder(draft, caches)
        drafts = size_in(folder, {}, dummy_weights) if folder else None
        size = replace(size, weight_bytes=size.weight_bytes + (drafts.weight_bytes if drafts else 0))
    given = server.option("max-model-len")
    context = int(given) if given.isdecimal() else size.longest_context
    longest = int(_MOST_KV_BYTES / size.kv_bytes_per_token)
    kv_bytes = max(_LEAST_KV_BYTES, 1.2 * min(context, longest) * size.kv_bytes_per_token)
    if (asked := server.option("kv-cache-memory-bytes")).isdecimal():
        kv_bytes = int(asked)
    return Packing(_slice(size, kv_bytes), longest if context > longest else None)


def _size(
    model: str, typed_in: Path, hub_caches: Sequence[Path], overrides: Mapping[str, object], dummy_weights: bool
) -> ModelSize | None:
    folder = model_folder(str(typed_in / model), []) or model_folder(model, hub_caches)
    if folder is None:
        raise SizeUnknown
    return size_in(folder, overrides, dummy_weights)


def _slice(size: ModelSize, kv_bytes: float) -> float:
    return (size.weight_bytes + size.activation_bytes + kv_bytes) / _SHARE_THAT_VLLM_TAKES


def _overrides(server: ServerCommand) -> Mapping[str, object]:
    try:
        return dict(json.loads(server.option("hf-overrides") or "{}"))
    except (ValueError, TypeError):  # the server will say so
        return {}


def _address(port: int) -> re.Pattern[str]:
    return re.compile(rf"((?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):|--port[ =]){port}\b")


def _finds_the_port(experiment: Experiment, port: int) -> bool:
    """A client that goes to a port of its own accord would reach another server, or none."""
    text = replace(experiment, serve=None).text.replace("--port\n", "--port ")
    is_told = experiment.probe.name == SERVER_CHECK or re.search("probekit|BISECTBOT_(URL|PORT)", text)
    return bool(is_told or _address(port).search(text))


def _on_port(probe: Probe, old: int, new: int) -> Probe:
    def moved(text: str) -> str:
        return _address(old).sub(rf"\g<1>{new}", text)

    def moved_file(file: File) -> File:
        return replace(file, data=moved(file.data.decode("latin-1")).encode("latin-1")) if file.script else file

    words: list[str | File] = []
    for word in probe.words:
        if isinstance(word, File):
            words.append(moved_file(word))
        else:
            words.append(str(new) if word == str(old) and words[-1:] == ["--port"] else moved(word))
    return replace(probe, words=tuple(words), files=tuple(map(moved_file, probe.files)))
