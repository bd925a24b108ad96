# --- probe
# summary: generate() changes the output_kind of the caller's SamplingParams.
# project: vllm
# ---
import probekit


def test(_: probekit.Params) -> str:
    from vllm import LLM, SamplingParams

    model = probekit.model()
    llm = LLM(str(model.path), skip_tokenizer_init=True, dtype="float32", max_model_len=128, enforce_eager=True)
    sampling = SamplingParams(max_tokens=4, detokenize=False)
    before = getattr(sampling, "output_kind", None)
    llm.generate([{"prompt_token_ids": [5, 6, 7, 8]}], sampling)
    if getattr(sampling, "output_kind", None) != before:
        probekit.bad("generate() changed the caller's SamplingParams")
    return "the parameters are as they were"


if __name__ == "__main__":
    probekit.run(test)
