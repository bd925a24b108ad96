"""The reasoning parser `deepseek_v3` can't be loaded."""

from vllm.reasoning import ReasoningParserManager

ReasoningParserManager.get_reasoning_parser("deepseek_v3")
