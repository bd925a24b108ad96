"""A completion request for JSON is sampled just as one for free text is."""

from vllm.entrypoints.openai.protocol import CompletionRequest


def sampling(**fields):
    request = CompletionRequest(model="m", prompt="Hello", **fields)
    return repr(request.to_sampling_params(16, None, {}))


asked = sampling(response_format={"type": "json_object"})
assert asked != sampling(), "the format has no effect"
