"""How much a running server holds in its KV cache, and how much memory it takes."""

import math
import os
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from .client import ServerClient

USUAL_BLOCK_SIZE = 16


def memory_under(load: Callable[[], object], server: ServerClient) -> dict[str, float]:
    """`kv_cache_tokens` and `peak_memory_mb`, or as much of them as can be read here."""
    gpus, peak = os.environ.get("CUDA_VISIBLE_DEVICES"), 0.0
    with ThreadPoolExecutor(1) as pool:
        running, finished = pool.submit(load), False
        while not finished:
            finished = bool(wait([running], timeout=0.1).done)
            peak = max(peak, gpu_memory_mb(gpus) if gpus else host_memory_mb())
        running.result()

    log = Path(os.environ.get("BISECTBOT_SERVER_LOG", os.devnull)).read_text(errors="replace")
    found = {"kv_cache_tokens": kv_cache_tokens(server.cache_config(), log), "peak_memory_mb": peak}
    return {name: value for name, value in found.items() if value}


def kv_cache_tokens(cache: dict[str, str], log: str) -> int | None:
    """How many tokens of context the cache holds.

    In a hybrid model a token takes room in several blocks, so counting the blocks says too much.
    Elsewhere that count is preferred, since it is exact and means the same in every release.
    """
    in_blocks, usable = tokens_in_blocks(cache, log), usable_tokens(cache, log)
    if in_blocks and usable and math.isclose(in_blocks, usable, rel_tol=0.01):
        return in_blocks
    return usable or in_blocks


def usable_tokens(cache: dict[str, str], log: str) -> int | None:
    """The log comes first. The metric is recent, and the commit that added it must not move the figure."""
    logged = re.search(r"Maximum concurrency for ([\d,]+) tokens per request: ([\d.]+)x", log)
    if logged:
        return round(int(logged[1].replace(",", "")) * float(logged[2]))
    reported = cache.get("kv_cache_size_tokens", "")
    return int(reported) if reported.isdecimal() else None


def tokens_in_blocks(cache: dict[str, str], log: str) -> int | None:
    blocks, size = cache.get("num_gpu_blocks", ""), cache.get("block_size", "")
    if blocks.isdecimal() and size.isdecimal():
        return int(blocks) * int(size)
    # Early V1 didn't report its blocks, and --disable-log-stats reports nothing.
    if tokens := re.search(r"KV cache size: ([\d,]+) tokens", log):
        return int(tokens[1].replace(",", ""))
    logged = re.search(r"# \w+ blocks: (\d+)", log)
    return int(logged[1]) * (int(size) if size.isdecimal() else USUAL_BLOCK_SIZE) if logged else None


def gpu_memory_mb(gpus: str) -> float:
    """Less what other programs held before the server started, if bisectbot has said how much was free then."""
    free_before = os.environ.get("BISECTBOT_GPU_FREE_MB")
    field = "memory.free" if free_before else "memory.used"
    query = ["nvidia-smi", f"--id={gpus}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    mebibytes = re.findall(r"^\s*(\d+)\s*$", subprocess.run(query, capture_output=True, text=True).stdout, re.M)
    now = sum(map(int, mebibytes)) * 2**20 / 1e6
    return float(free_before) - now if free_before and mebibytes else now


def host_memory_mb() -> float:
    """The sum of the most that each of the server's processes has held."""
    statuses = [Path(f"/proc/{pid}/status") for pid in os.environ.get("BISECTBOT_SERVER_PIDS", "").split()]
    text = "".join(status.read_text() for status in statuses if status.exists())
    return sum(map(int, re.findall(r"^VmHWM:\s*(\d+) kB", text, re.M))) * 1024 / 1e6
