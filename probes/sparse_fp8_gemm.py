# --- probe
# summary: The 2:4 sparse fp8 or int8 product, with bias, raises or differs from the dense one.
# project: vllm
# needs: {gpus: 1, capability: 9.0, max_capability: 9.0, memory_gb: 2}
# symptoms:
#   - 'Error Internal'
#   - 'sparse_mm'
#   - '(spars|2:4).{0,60}(wrong|incorrect|garbage|gibberish)'
# hints:
#   - '\b2:4\b|2of4'
#   - 'cutlass.{0,20}spars|compressed_tensors_24'
#   - '\bsparsity\b'
# params:
#   operands: {default: both, help: "fp8, int8 or both"}
#   outputs: {default: 1024, help: Rows of the weight; a multiple of 16}
#   inputs: {default: 512, help: Columns of the weight; a multiple of 128}
# ---
import torch
from vllm import _custom_ops as ops

import probekit

TYPES = {"fp8": torch.float8_e4m3fn, "int8": torch.int8}
# A kernel for each range of token counts. With more tokens than outputs, a bias on the wrong axis is overrun.
TOKENS = (1, 16, 48, 100, 256, 4096)


def check(dtype: torch.dtype, tokens: int, outputs: int, inputs: int, *, with_bias: bool) -> None:
    torch.manual_seed(0)
    # Small whole numbers are exact in both types, so only the result's rounding needs a tolerance.
    x, weight = (torch.randint(-3, 4, (rows, inputs), device="cuda").float() for rows in (tokens, outputs))
    fours = weight.view(-1, 4)
    fours.scatter_(1, torch.rand_like(fours).argsort()[:, :2], 0)
    x_scale, weight_scale = torch.full((1, 1), 0.25, device="cuda"), torch.full((1, 1), 0.125, device="cuda")
    bias = (4 * torch.randn(outputs, device="cuda")).bfloat16() if with_bias else None

    packed = ops.cutlass_sparse_compress(weight.to(dtype))
    sparse = ops.cutlass_scaled_sparse_mm(x.to(dtype), *packed, x_scale, weight_scale, torch.bfloat16, bias)
    dense = x @ weight.t() * x_scale * weight_scale + (0 if bias is None else bias)
    if not torch.allclose(sparse.float(), dense, rtol=0.02, atol=0.1):
        print(f"{dtype}, {tokens} tokens: off by up to {(sparse - dense).abs().max():.3g}")
        probekit.bad("the sparse product differs from the dense one")


def test(params: probekit.Params) -> str:
    operands = params.choice("operands", "both", *TYPES)
    outputs, inputs = params.count("outputs"), params.count("inputs")
    if outputs % 16 or inputs % 128:
        probekit.mistake("outputs must be a multiple of 16, and inputs of 128")
    probekit.require(hasattr(ops, "cutlass_scaled_sparse_mm"), "the sparse operator exists only from 0.6.6 to 0.18")

    cases = [
        (TYPES[name], tokens, outputs, inputs) for name in TYPES if operands in (name, "both") for tokens in TOKENS
    ]
    # The control goes first, as nothing runs in this process after a CUDA error.
    with probekit.control("no bias"):
        for case in cases:
            check(*case, with_bias=False)
    for case in cases:
        check(*case, with_bias=True)
    return f"{len(cases)} sparse products match the dense ones, with and without bias"


if __name__ == "__main__":
    probekit.run(test)
