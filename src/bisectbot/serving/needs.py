"""What a server's options ask of the build and the environment."""

from collections.abc import Mapping

from ..config.settings import Config
from .command import ServerCommand

_SHAPE_THE_BUILD = ("VLLM_USE_RUST_FRONTEND", "VLLM_REQUIRE_RUST_FRONTEND")
_BACK_ENDS = ("distributed-executor-backend", "data-parallel-backend")
# The first adds Ray to the requirements, which vLLM has left out since 2026. The second undoes our own
# 127.0.0.1: Ray names its node by the machine's address, and vLLM would wait for ever for another node.
_WITH_RAY = {"BISECTBOT_NEEDS_RAY": "1", "VLLM_HOST_IP": ""}


def config_for(config: Config, server: ServerCommand | None, params: Mapping[str, str]) -> Config:
    """`params` are the probe's, which may start an engine of its own. What the user configured stays."""
    back_ends = [params.get(name.replace("-", "_")) for name in _BACK_ENDS]
    variables = {}
    if server:
        back_ends += [server.option(name) for name in _BACK_ENDS]
        variables = {name: "1" for name in _SHAPE_THE_BUILD if server.variables.get(name, "0") not in ("", "0")}
    if "ray" in back_ends:
        variables |= _WITH_RAY
    return config.model_copy(update={"env": variables | config.env}) if variables else config
