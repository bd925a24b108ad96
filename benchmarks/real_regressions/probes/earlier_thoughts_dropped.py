"""A chat template no longer sees what the model thought in its earlier turns."""

from types import SimpleNamespace

import jinja2
from vllm.entrypoints.chat_utils import parse_chat_messages

TEMPLATE = "{% for m in messages %}{{ m.reasoning_content }}|{{ m.content }}{% endfor %}"
model = SimpleNamespace(
    multimodal_config=None, allowed_local_media_path="", allowed_media_domains=None
)
sent = [{"role": "assistant", "content": "Oslo.", "reasoning": "Norway."}]
messages = parse_chat_messages(sent, model, content_format="string")[0]
prompt = jinja2.Template(TEMPLATE).render(messages=messages)
assert prompt == "Norway.|Oslo.", f"got {prompt!r}"
