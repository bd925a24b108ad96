"""A benchmark's probe, as light as a unit test: import vLLM, and run one of its compiled kernels. It should pass."""

import probekit


def test(_: probekit.Params) -> str:
    import torch
    from vllm import _custom_ops

    given, result = torch.randn(4, 64), torch.empty(4, 32)
    _custom_ops.silu_and_mul(result, given)
    expected = torch.nn.functional.silu(given[:, :32]) * given[:, 32:]
    probekit.require(torch.allclose(result, expected, atol=1e-3), "the kernel is wrong")
    return "the kernel is right"


if __name__ == "__main__":
    probekit.run(test)
