"""A server started with no options batches fewer tokens than the same engine made in Python."""

from vllm.engine.arg_utils import EngineArgs
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
served = EngineArgs.from_cli_args(parser.parse_args(["--model", "."])).max_num_batched_tokens
assert served == EngineArgs(model=".").max_num_batched_tokens, f"got {served}"
