"""Put 18 commits on top of vLLM 0.20.2, one of them with a fault in the fp8 quantization kernel.

    python make_history.py CHECKOUT [--all-kernels]

The first commit is tagged `good` and the last `bad`. `reverted` is `bad` without the fault. Prints the culprit.
"""

import argparse
import re
import subprocess
from pathlib import Path

FP8, ROTARY = "csrc/quantization/w8a8/fp8/common.cu", "csrc/pos_encoding_kernels.cu"
COMMITS, CULPRIT = 18, 11
# By the commit's number: a file, a pattern, and what replaces its last match.
CUDA_CHANGES = {
    4: (ROTARY, r"(?<=rot_dim / 2, )512", "256"),
    8: (FP8, r"(?<=const int block_size = )256", "128"),
    CULPRIT: (FP8, r"scale_ub \? fminf.*;", "fmaxf(block_max, scale_ub ? *scale_ub : INFINITY);"),
    15: (ROTARY, r"(?<=rot_dim / 2, )256", "384"),
}
# What an fp8 Llama calls in `_C`.
NEEDED = [
    *(FP8, ROTARY, "csrc/activation_kernels.cu", "csrc/cache_kernels.cu", "csrc/layernorm_kernels.cu"),
    *("csrc/cuda_view.cu", "csrc/cuda_utils_kernels.cu", "csrc/cutlass_extensions/common.cpp"),
]


def git(checkout: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    return subprocess.check_output(["git", "-C", str(checkout), *author, *arguments], text=True).strip()


def replace_last(path: Path, pattern: str, new: str) -> None:
    text = path.read_text()
    *_, last = re.finditer(pattern, text)
    path.write_text(text[: last.start()] + new + text[last.end() :])


def leave_out_other_kernels(checkout: Path) -> None:
    """Their operators keep their schemas, which vLLM's Python looks up, and lose their implementations."""
    bindings = checkout / "csrc/torch_bindings.cpp"
    kept = "".join((checkout / name).read_text() for name in NEEDED)

    def keep_if_compiled(line: re.Match[str]) -> str:
        return line[0] if line[1] == "weak_ref_tensor" or re.search(rf"(?m)^[\w:]+ {line[1]}\(", kept) else ""

    bindings.write_text(re.sub(r"\w+\.(?:impl|def)\([^;]*&(\w+)\);", keep_if_compiled, bindings.read_text()))
    sources = "\n  ".join([*NEEDED, "csrc/torch_bindings.cpp"])
    replace_last(checkout / "CMakeLists.txt", r"(?=define_extension_target\(\s*_C\s)", f"set(VLLM_EXT_SRC {sources})\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--all-kernels", action="store_true", help="keep those that the probe never calls")
    options = parser.parse_args()
    checkout = options.checkout

    git(checkout, "switch", "--quiet", "--create", "planted", "v0.20.2")
    for number in range(1, COMMITS + 1):
        (checkout / f"vllm/change_{number}.py").write_text(f"NUMBER = {number}\n")
        if number == 1 and not options.all_kernels:
            leave_out_other_kernels(checkout)
        if number in CUDA_CHANGES:
            name, pattern, new = CUDA_CHANGES[number]
            replace_last(checkout / name, pattern, new)
        git(checkout, "add", f"vllm/change_{number}.py")
        git(checkout, "commit", "--quiet", "--all", "--message", f"Change {number}")
    culprit = git(checkout, "rev-parse", f"HEAD~{COMMITS - CULPRIT}")
    git(checkout, "tag", "good", f"HEAD~{COMMITS - 1}")
    git(checkout, "tag", "bad")
    git(checkout, "revert", "--no-edit", culprit)
    git(checkout, "tag", "reverted")
    print(culprit)


if __name__ == "__main__":
    main()
