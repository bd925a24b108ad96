# --- probe
# summary: A layer's compiled kernel disagrees with its plain PyTorch version.
# project: vllm
# params:
#   layer: {default: norm, help: norm or activation}
# ---
import probekit


def test(params: probekit.Params) -> str:
    import torch
    from vllm.model_executor.layers.activation import SiluAndMul
    from vllm.model_executor.layers.layernorm import RMSNorm

    layer = RMSNorm(64) if params.text("layer") == "norm" else SiluAndMul()
    torch.manual_seed(0)
    x = torch.randn(4, 64) + 1
    if not torch.allclose(layer(x), layer.forward_native(x), atol=1e-3):
        probekit.bad("the kernel's output is wrong")
    return "the kernel agrees"


if __name__ == "__main__":
    probekit.run(test)
