"""Choosing the vision encoder's attention back end by name crashes."""

from vllm.config.multimodal import MultiModalConfig

MultiModalConfig(mm_encoder_attn_backend="TORCH_SDPA")
