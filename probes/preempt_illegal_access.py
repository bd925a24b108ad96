# --- probe
# summary: A batch under forced preemption, with prefix caching and chunked prefill, makes an illegal memory access.
# project: vllm
# needs: {gpus: 1, capability: 8.0, memory_gb: 4}
# symptoms:
#   - 'illegal memory access'
# hints:
#   - '\bpreempt(ed|ion|ing|s)?\b'
#   - 'num.gpu.blocks.override[ =]\d'
#   - '--enable-prefix-caching.*--enable-chunked-prefill|--enable-chunked-prefill.*--enable-prefix-caching'
#   - 'flashinfer (works|fixe[sd])'
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   batch: {default: 16, help: Prompts in the batch}
#   rounds: {default: 3, help: Batches to run}
#   attention_backend: {default: FLASH_ATTN, help: The attention back end}
#   flash_attn_version: {default: 2, help: "The report's fault is in version 2, which an H100 doesn't choose by itself"}
#   dtype: {default: "", help: Type of the activations}
#   tensor_parallel_size: {default: "", help: GPUs to split the model over}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import probekit

BLOCK, SHARED, NEW_TOKENS, LONGEST = 16, 32, 200, 320
# Before 0.7 there was only version 2, under names with no number.
FLASH_ATTENTION = {
    "2": r"_fa2_C\.|^vllm(_flash_attn_c\.|\.flash_attn_)",
    "3": r"_fa3_C\.fwd",
    "": r"_fa\d_C|flash_attn",
}


def test(params: probekit.Params) -> str:
    batch, version = params.count("batch"), params.choice("flash_attn_version", *FLASH_ATTENTION)
    # Ragged lengths end all over a block, and most take more than one chunk.
    lengths = [SHARED + 1 + 37 * index % 87 for index in range(batch)]
    kernels = probekit.watch_kernels()
    with probekit.Engine(
        probekit.model(params.text("model")),
        max_model_len=LONGEST,
        block_size=BLOCK,
        # Room to start every request, but to finish only a third of them.
        num_gpu_blocks_override=max(batch // 3, 1) * LONGEST // BLOCK + 2,
        enable_prefix_caching=True,
        enable_chunked_prefill=True,
        max_num_seqs=batch,
        max_num_batched_tokens=max(batch, 64),
        **params.engine,
    ) as engine:
        for seed in range(params.count("rounds")):
            engine.generate(probekit.prompts(lengths, shared=SHARED, seed=seed), NEW_TOKENS)
        preemptions = engine.preemptions()

    probekit.require(preemptions, "no request was preempted")
    attention = params.text("attention_backend") or "the default attention"
    if attention == "FLASH_ATTN":
        attention = kernels.require(FLASH_ATTENTION[version], f"FlashAttention {version} didn't run")
    return f"{preemptions} preemptions, with {attention}"


if __name__ == "__main__":
    probekit.run(test)
