environment_variables = {"VLLM_ATTENTION_BACKEND": None}
