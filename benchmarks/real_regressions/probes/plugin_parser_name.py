"""The server refuses the name of a tool parser that comes from a plugin."""

from vllm.entrypoints.openai.cli_args import make_arg_parser
from vllm.utils import FlexibleArgumentParser

parser = make_arg_parser(FlexibleArgumentParser())
parser.parse_args(["--tool-parser-plugin", "mine.py", "--tool-call-parser", "mine"])
