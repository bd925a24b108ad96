# --- probe
# summary: The server of --serve holds less or takes more. Prints kv_cache_tokens and peak_memory_mb, for --metric.
# project: vllm
# client: true
# metric: kv_cache_tokens
# params:
#   input_len: {default: 128, help: Tokens in each prompt of the load}
#   output_len: {default: 64, help: Tokens generated after each}
#   concurrency: {default: 8, help: Requests in flight at once}
# ---
import os

from probekit.memory import memory_under

import probekit

ROUNDS = 2


def test(params: probekit.Params) -> str:
    input_len, output_len, concurrency = map(params.count, ("input_len", "output_len", "concurrency"))
    server = probekit.served()
    prompts = probekit.prompts([input_len] * ROUNDS * concurrency)

    figures = memory_under(lambda: server.complete(prompts, output_len, concurrency=concurrency), server)
    for name, value in figures.items():
        print(f"{name}: {value:.0f}")
    where = "GPU" if os.environ.get("CUDA_VISIBLE_DEVICES") else "host"
    return f"the memory of the {where} was read under {len(prompts)} requests"


if __name__ == "__main__":
    probekit.run(test)
