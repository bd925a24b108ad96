# --- probe
# summary: With fp8 quantization the output collapses to token 0, or the logits are NaN.
# project: vllm
# needs: {gpus: 1, capability: 8.9, memory_gb: 4}
# shows_on: [8.9]
# symptoms:
#   - '!{8,}'
#   - '(\b0, ){8,}'
#   - '(fp8|scaled_mm).{0,60}(garbage|gibberish|nonsense|\bnan\b)'
#   - '(garbage|gibberish|nonsense|\bnan\b).{0,60}fp8'
# hints:
#   - 'quantization\W{1,4}fp8'
#   - '\bfp8\b'
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   quantization: {default: fp8, help: The fp8 method}
#   batch: {default: 8, help: Prompts in the batch}
#   max_num_seqs: {default: "", help: Most requests in one step}
#   dtype: {default: "", help: Type of the activations}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import math

import probekit

NEW_TOKENS = 32
# No healthy text repeats token 0 this often.
ZEROS = [0] * 8
# The fp8 product has a kernel for each range of row counts, so each of these prompts goes in alone.
LONE_PROMPTS = (7, 24, 50, 100, 200, 400)


def collapsed(output: probekit.Output) -> bool:
    zeros = any(output.tokens[start : start + len(ZEROS)] == ZEROS for start in range(len(output.tokens)))
    return zeros or not all(map(math.isfinite, output.logprobs))


def test(params: probekit.Params) -> str:
    batches = [[prompt] for prompt in probekit.prompts(LONE_PROMPTS)]
    batches.append(probekit.prompts([16] * params.count("batch"), seed=1))
    kernels = probekit.watch_kernels()
    with probekit.Engine(probekit.model(params.text("model")), max_model_len=512, **params.engine) as engine:
        outputs = [output for batch in batches for output in engine.generate(batch, NEW_TOKENS, logprobs=True)]

    kernel = "no quantization"
    if params.text("quantization"):
        kernel = kernels.require(r"\(.*float8", "no kernel took an fp8 tensor")
    if broken := list(filter(collapsed, outputs)):
        print(f"{len(broken)} of {len(outputs)} outputs collapsed, such as {broken[0]}")
        probekit.bad("the output collapses to token 0, or its logits are NaN")
    return f"{len(outputs)} outputs are sound, with {kernel}"


if __name__ == "__main__":
    probekit.run(test, control={"quantization": ""})
