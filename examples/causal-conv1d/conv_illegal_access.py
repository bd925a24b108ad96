# --- probe
# summary: causal_conv1d_fwd makes an illegal memory access on a sequence just longer than one chunk.
# needs: {gpus: 1, memory_gb: 1}
# ---
import torch

import probekit

CHANNELS, WIDTH, CHUNK = 64, 4, 1024
NO_PADDING = -1


def convolve(length: int) -> None:
    x = torch.randn(1, CHANNELS, length, dtype=torch.bfloat16, device="cuda")
    weight = torch.randn(CHANNELS, WIDTH, dtype=torch.bfloat16, device="cuda")
    expected = torch.einsum("bctw,cw->bct", torch.nn.functional.pad(x, (WIDTH - 1, 0)).unfold(2, WIDTH, 1), weight)
    # No bias, cached states, batch offsets or activation. The result replaces x.
    torch.ops.conv.forward(x, weight, None, None, None, None, None, False, NO_PADDING)
    torch.cuda.synchronize()
    if not torch.allclose(x, expected, rtol=0.02, atol=0.05):
        probekit.bad("the convolution is wrong")


def test(_: probekit.Params) -> str:
    # The control goes first, as nothing runs in this process after a CUDA error.
    with probekit.control("exactly one chunk"):
        torch.ops.load_library("conv.so")
        convolve(CHUNK)
    convolve(CHUNK + 1)
    return f"lengths {CHUNK} and {CHUNK + 1} give the right result"


if __name__ == "__main__":
    probekit.run(test)
