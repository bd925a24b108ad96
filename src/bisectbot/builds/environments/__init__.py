"""Python environments, made with uv as they would have resolved on a commit's date. See docs/environments.md."""

from .by_commit import CommitEnvironments
from .install import flush, provide, resolved, uv
from .lines import name_of
from .pythons import default_python, describe
from .requirements import Requirements
from .resolution import Wanted
from .uv_runner import uv_program

__all__ = [
    "CommitEnvironments",
    "Requirements",
    "Wanted",
    "default_python",
    "describe",
    "flush",
    "name_of",
    "provide",
    "resolved",
    "uv",
    "uv_program",
]
