# --- probe
# summary: The server, with an fp8 KV cache and chunked prefill, dies or fails on its first request.
# project: vllm
# needs: {gpus: 1, capability: 8.0, memory_gb: 4}
# shows_on: [8.0, 8.6]
# symptoms:
#   - 'fp8e4nv'
#   - 'prefix_prefill|context_attention_fwd'
#   - '(crash|die[sd]|fail).{0,40}\b(first|any) request'
# hints:
#   - 'kv.cache.dtype\W{1,4}fp8'
#   - 'fp8 kv|kv.cache.{0,20}\bfp8'
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   kv_cache_dtype: {default: fp8, help: The cache's type}
#   attention_backend: {default: "", help: The attention back end}
#   dtype: {default: "", help: Type of the activations}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import probekit

# A prompt longer than a step's budget can only be served in chunks, and the later ones read the cache.
CHUNK, PROMPT = 64, 200


def test(params: probekit.Params) -> str:
    with probekit.Server(
        probekit.model(params.text("model")),
        max_model_len=512,
        enable_chunked_prefill=True,
        max_num_batched_tokens=CHUNK,
        max_num_seqs=8,
        **params.engine,
    ) as server:
        server.complete(probekit.prompts([PROMPT]), max_tokens=10)
        server.require_alive()
        cache = server.cache_config().get("cache_dtype", "of unknown type")

    if params.text("kv_cache_dtype"):
        probekit.require(cache.startswith("fp8"), f"the server's KV cache is {cache}, not fp8")
    return f"a prompt of {PROMPT} tokens was served in chunks of {CHUNK}, from a cache in {cache}"


if __name__ == "__main__":
    probekit.run(test, control={"kv_cache_dtype": ""})
