"""A server turns prefix caching on unasked, where the same engine made in Python doesn't."""

from vllm.engine.arg_utils import EngineArgs
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
served = EngineArgs.from_cli_args(parser.parse_args(["--model", "."])).enable_prefix_caching
assert served == EngineArgs(model=".").enable_prefix_caching, f"got {served}"
