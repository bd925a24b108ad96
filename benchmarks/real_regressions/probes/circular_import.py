"""A program fails if its first import from vLLM is the reader of model configurations."""

import vllm.transformers_utils.config  # noqa: F401
