"""On a platform for which outlines_core isn't built, the scheduler can't be imported."""

import importlib
import sys

sys.modules["outlines_core"] = None  # as if it weren't installed
importlib.import_module("vllm.v1.core.sched.scheduler")
