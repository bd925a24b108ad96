"""A command line with a switch that used to work is refused."""

from vllm.engine.arg_utils import EngineArgs
from vllm.utils import FlexibleArgumentParser

parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
parser.parse_args(["--disable-mm-preprocessor-cache"])
