"""With thinking switched off, GLM-4.5's answer comes back with no content."""

from vllm.entrypoints.openai.protocol import ChatCompletionRequest
from vllm.reasoning import ReasoningParserManager


class Tokenizer:
    def get_vocab(self):
        return {"<think>": 1, "</think>": 2, "<|assistant|>": 3}


options = {"chat_template_kwargs": {"enable_thinking": False}}
parser = ReasoningParserManager.get_reasoning_parser("glm45")(Tokenizer(), **options)
request = ChatCompletionRequest(model="m", messages=[], **options)
_, content = parser.extract_reasoning("Oslo.", request)
assert content == "Oslo.", f"got {content!r}"
