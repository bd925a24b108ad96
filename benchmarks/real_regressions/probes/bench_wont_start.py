"""`vllm bench serve` crashes before it reads its command line."""

from vllm.benchmarks.serve import add_cli_args
from vllm.utils.argparse_utils import FlexibleArgumentParser

add_cli_args(FlexibleArgumentParser())
