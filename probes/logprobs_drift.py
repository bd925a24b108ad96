# --- probe
# summary: Log-probabilities leave those of transformers, on the same weights, by more than a tolerance.
# project: vllm
# symptoms:
#   - '(log.?prob|logit)\w*.{0,40}(differ|mismatch|diverge|drift|inconsistent|wrong|incorrect)'
#   - '(differ|mismatch|inconsistent|diverge).{0,40}\b(from|than|to|with|and|vs) (transformers|hugging.?face|hf)\b'
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   tolerance: {default: 0.25, help: "The largest difference allowed, in nats. Quantization needs more"}
#   batch: {default: 8, help: Prompts in the batch}
#   output_len: {default: 16, help: Tokens generated after each}
#   dtype: {default: "", help: Type of the activations}
#   quantization: {default: "", help: The quantization method}
#   kv_cache_dtype: {default: "", help: The cache's type}
#   attention_backend: {default: "", help: The attention back end}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import math

import probekit

LONGEST_PROMPT = 256


def test(params: probekit.Params) -> str:
    tolerance, output_len = params.number("tolerance"), params.count("output_len")
    prompts = probekit.prompts([8 + 35 * index % (LONGEST_PROMPT - 8) for index in range(params.count("batch"))])
    model = probekit.model(params.text("model"))
    with probekit.Engine(model, max_model_len=LONGEST_PROMPT + output_len, **params.engine) as engine:
        outputs = engine.generate(prompts, output_len, logprobs=True)

    references = probekit.reference_logprobs(model, prompts, outputs)
    gaps = [
        abs(ours - theirs)
        for output, reference in zip(outputs, references, strict=True)
        for ours, theirs in zip(output.logprobs, reference, strict=True)
    ]
    drift = math.inf if any(map(math.isnan, gaps)) else max(gaps)  # max() can pass over a NaN.
    print(f"drift: {drift:.6f}")
    if drift > tolerance:
        probekit.bad("log-probabilities differ from those of transformers by more than the tolerance")
    return f"{len(gaps)} log-probabilities are within {tolerance} of those of transformers"


if __name__ == "__main__":
    probekit.run(test)
