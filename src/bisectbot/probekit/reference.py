"""What transformers makes of the same weights."""

from collections.abc import Sequence

from .engine import Output
from .models import Model
from .verdicts import control, require


def reference_logprobs(model: Model, prompts: Sequence[Sequence[int]], outputs: Sequence[Output]) -> list[list[float]]:
    """The log-probability of each of vLLM's tokens, in float32 on the CPU.

    It follows vLLM's tokens rather than choosing its own, as one near tie would part the two texts for good.
    """
    with control("transformers"):
        import torch
        from transformers import AutoModelForCausalLM

        network = AutoModelForCausalLM.from_pretrained(model.path).float().eval()
        results = []
        for prompt, output in zip(prompts, outputs, strict=True):
            with torch.no_grad():
                logits = network(torch.tensor([[*prompt, *output.tokens[:-1]]])).logits[0, len(prompt) - 1 :]
            require(logits.isfinite().all(), "its logits aren't finite")
            results.append(logits.log_softmax(-1).gather(1, torch.tensor(output.tokens)[:, None])[:, 0].tolist())
        return results
