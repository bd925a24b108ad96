"""Offline, a model in a local folder fails at start, where its arguments are logged."""

import os
import tempfile

with tempfile.TemporaryDirectory() as model:
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": model}

    from vllm.engine.arg_utils import EngineArgs
    from vllm.entrypoints.utils import log_non_default_args

    log_non_default_args(EngineArgs(model=model))
