# --- probe
# summary: With n=3 and a seed, two of the three samples are the same.
# project: vllm
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
# ---
import probekit


def test(params: probekit.Params) -> str:
    from vllm import LLM, SamplingParams

    model = probekit.model(params.text("model"))
    llm = LLM(str(model.path), skip_tokenizer_init=True, dtype="float32", max_model_len=128, enforce_eager=True)
    sampling = SamplingParams(n=3, seed=1, temperature=1.0, max_tokens=16, ignore_eos=True, detokenize=False)
    (result,) = llm.generate([{"prompt_token_ids": [5, 6, 7, 8]}], sampling)
    samples = [tuple(output.token_ids) for output in result.outputs]
    probekit.require(len(samples) == 3, f"{len(samples)} samples came back")
    if len(set(samples)) < 3:
        probekit.bad("seeded samples repeat each other")
    return "the three samples differ"


if __name__ == "__main__":
    probekit.run(test)
