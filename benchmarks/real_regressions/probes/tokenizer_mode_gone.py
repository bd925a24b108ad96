"""The tokenizer mode that DeepSeek V3.2's instructions give is refused."""

import tempfile

from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import PreTrainedTokenizerFast
from vllm.tokenizers import get_tokenizer

words = Tokenizer(WordLevel({"hello": 0, "?": 1}, unk_token="?"))
with tempfile.TemporaryDirectory() as model:
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(model)
    tokenizer = get_tokenizer(model, tokenizer_mode="deepseek_v32")
assert tokenizer.encode("hello") == [0]
