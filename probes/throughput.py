# --- probe
# summary: Prints the tokens generated per second, for --metric.
# project: vllm
# metric: tokens_per_second
# timing: true
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   batch: {default: 16, help: Prompts in the batch}
#   input_len: {default: 64, help: Tokens in each prompt}
#   output_len: {default: 64, help: Tokens generated after each}
#   rounds: {default: 5, help: Timed batches; the median counts}
#   max_num_seqs: {default: "", help: Most requests in one step}
#   dtype: {default: "", help: Type of the activations}
#   quantization: {default: "", help: The quantization method}
#   kv_cache_dtype: {default: "", help: The cache's type}
#   attention_backend: {default: "", help: The attention back end}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "", help: Do without compilation and CUDA graphs}
# ---
import os
import statistics
import time

import probekit


def test(params: probekit.Params) -> str:
    batch, rounds = params.count("batch"), params.count("rounds")
    input_len, output_len = params.count("input_len"), params.count("output_len")
    # Users run V1's core in a process of its own, and what passes between the two costs time.
    os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "1")

    rates = []
    model = probekit.model(params.text("model"))
    with probekit.Engine(model, max_model_len=max(input_len + output_len + 1, 512), **params.engine) as engine:
        for seed in range(1 + rounds):
            # New prompts each round, or prefix caching would skip the prefill.
            prompts = probekit.prompts([input_len] * batch, seed=seed)
            start = time.perf_counter()
            engine.generate(prompts, output_len)
            rates.append(batch * output_len / (time.perf_counter() - start))

    timed = rates[1:]  # The first round warms up.
    print(f"tokens_per_second: {statistics.median(timed):.1f}")
    return f"{rounds} rounds ran at {min(timed):.0f} to {max(timed):.0f} tokens a second"


if __name__ == "__main__":
    probekit.run(test)
