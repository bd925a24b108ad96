"""With the outlines back end, the first structured request fails on the tokenizer."""

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from vllm.v1.structured_output.utils import get_outlines_vocabulary

letters = Tokenizer(models.BPE({"a": 0, "b": 1, "</s>": 2}, []))
get_outlines_vocabulary(PreTrainedTokenizerFast(tokenizer_object=letters, eos_token="</s>"))
