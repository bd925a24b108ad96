"""MiniMax M2's tool calls lose the value of an optional argument."""

import json

from vllm.entrypoints.openai.protocol import ChatCompletionRequest
from vllm.tool_parsers import ToolParserManager


class Tokenizer:
    def get_vocab(self):
        return {"<minimax:tool_call>": 1, "</minimax:tool_call>": 2}


city = {"anyOf": [{"type": "string"}, {"type": "null"}]}
function = {"name": "weather", "parameters": {"type": "object", "properties": {"city": city}}}
tools = [{"type": "function", "function": function}]
request = ChatCompletionRequest(model="m", messages=[], tools=tools)
reply = """<minimax:tool_call>
<invoke name="weather"><parameter name="city">Oslo</parameter></invoke>
</minimax:tool_call>"""
parser = ToolParserManager.get_tool_parser("minimax_m2")(Tokenizer())
[call] = parser.extract_tool_calls(reply, request).tool_calls
assert json.loads(call.function.arguments) == {"city": "Oslo"}, f"got {call.function.arguments}"
