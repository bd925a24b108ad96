"""A request that runs into the model's length limit ends up longer than that limit."""

from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.request import Request

LIMIT = 32
request = Request("a", [1] * 20, SamplingParams(max_tokens=100), None, eos_token_id=0)
request.append_output_token_ids(1)
while not check_stop(request, LIMIT):
    request.append_output_token_ids(1)
assert request.num_tokens == LIMIT, f"got {request.num_tokens} tokens"
