# --- probe
# summary: A Marlin-quantized model crashes the server under concurrent requests.
# project: vllm
# needs: {gpus: 1, capability: 8.0, memory_gb: 4}
# symptoms:
#   - 'illegal memory access'
# hints:
#   - 'marlin_(utils|gemm)|marlin\.py|marlin_linear'
#   - '(crash|error|fail).{0,40}marlin|marlin.{0,40}(crash|error|fail)'
#   - 'quantization\W{1,4}(gptq|awq)_marlin'
# params:
#   model: {default: "", help: A GPTQ or AWQ model's folder or Hugging Face name; empty for a tiny seeded Llama}
#   concurrency: {default: 32, help: Requests in flight at once}
#   requests: {default: 128, help: Requests in all}
#   max_num_seqs: {default: 100, help: Most requests in one step}
#   enable_prefix_caching: {default: "true", help: Reuse the cache of a shared prefix}
#   attention_backend: {default: "", help: The attention back end}
#   flash_attn_version: {default: "", help: "2 or 3; the report's GPU has only 2"}
#   dtype: {default: "", help: Type of the activations}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import os

import probekit

SHARED, NEW_TOKENS = 32, 48


def test(params: probekit.Params) -> str:
    requests, concurrency = params.count("requests"), params.count("concurrency")
    # Ragged lengths keep the batch changing shape, and so take Marlin through its tile sizes.
    prompts = probekit.prompts([SHARED + 32 + 53 * index % 400 for index in range(requests)], shared=SHARED)
    # On an H100, vLLM prefers Machete or Humming for the same checkpoints.
    disabled = [os.environ.get("VLLM_DISABLED_KERNELS"), "MacheteLinearKernel", "HummingLinearKernel"]
    os.environ["VLLM_DISABLED_KERNELS"] = ",".join(filter(None, disabled))

    kernels = probekit.watch_kernels()
    model = probekit.model(params.text("model"), marlin=True)
    with probekit.Server(model, max_model_len=1024, **params.engine) as server:
        server.complete(prompts, NEW_TOKENS, concurrency=concurrency)
        server.require_alive()

    kernel = kernels.require(r"marlin\w*gemm", "no Marlin kernel ran")
    return f"{requests} requests were answered, {concurrency} at a time, with {kernel}"


if __name__ == "__main__":
    probekit.run(test)
