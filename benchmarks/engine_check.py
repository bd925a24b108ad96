"""A benchmark's probe: start vLLM's engine on a tiny model, and generate. It should pass."""

import probekit


def test(_: probekit.Params) -> str:
    from vllm import LLM, SamplingParams

    model = probekit.model("")
    llm = LLM(str(model.path), skip_tokenizer_init=True, dtype="float32", max_model_len=128, enforce_eager=True)
    sampling = SamplingParams(temperature=0, max_tokens=16, ignore_eos=True, detokenize=False)
    (result,) = llm.generate([{"prompt_token_ids": [5, 6, 7, 8]}], sampling)
    probekit.require(len(result.outputs[0].token_ids) == 16, "too few tokens came back")
    return "it generates"


if __name__ == "__main__":
    probekit.run(test)
