"""With a model's own tokenizer class, a reply that was to be continued is closed."""

from types import SimpleNamespace

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from vllm.entrypoints.chat_utils import apply_hf_chat_template


class ModelTokenizer(PreTrainedTokenizerFast):
    def apply_chat_template(self, conversation, **options):
        return super().apply_chat_template(conversation, **options)


# The model is to go on with the last message, so the turn must stay open.
prompt = apply_hf_chat_template(
    ModelTokenizer(tokenizer_object=Tokenizer(models.BPE())),
    [{"role": "assistant", "content": "Once upon"}],
    "{% for message in messages %}{{ message.content }}<end>{% endfor %}",
    None,
    model_config=SimpleNamespace(),
    continue_final_message=True,
)
assert prompt == "Once upon", f"got {prompt!r}"
