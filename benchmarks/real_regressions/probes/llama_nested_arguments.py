"""A Llama tool call is lost if one of its arguments is an object."""

import json

from vllm.entrypoints.openai.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.tool_parsers import ToolParserManager


class Tokenizer:
    def encode(self, text, **options):
        return [1]


arguments = {"to": {"address": {"city": "Oslo"}}}
reply = json.dumps({"name": "ship", "parameters": arguments})
parser = ToolParserManager.get_tool_parser("llama3_json")(Tokenizer())
found = parser.extract_tool_calls(reply, ChatCompletionRequest(model="m", messages=[]))
calls = [json.loads(call.function.arguments) for call in found.tool_calls]
assert calls == [arguments], f"got {calls}"
