"""What probes import, as `probekit`, inside the tested environment.

bisectbot isn't installed there, so imports in this package are relative, and everything
outside the standard library (all of it among vLLM's own requirements) is imported late.
It keeps to Python 3.10, which the containers of older releases have.
"""

from .battery.own_request import read_body, read_path
from .client import served
from .engine import Engine, Output
from .kernels import watch_kernels
from .main import run
from .models import model
from .params import Params
from .prompts import prompts
from .reference import reference_logprobs
from .replies import Reply
from .server import Server
from .verdicts import bad, control, fault, mistake, require, untestable

__all__ = [
    "Engine",
    "Output",
    "Params",
    "Reply",
    "Server",
    "bad",
    "control",
    "fault",
    "mistake",
    "model",
    "prompts",
    "read_body",
    "read_path",
    "reference_logprobs",
    "require",
    "run",
    "served",
    "untestable",
    "watch_kernels",
]
