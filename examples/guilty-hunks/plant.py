"""Put a commit of 30 hunks on top of a checkout of vLLM 0.6, and a harmless commit after it.

    python plant.py CHECKOUT

One hunk breaks RMSNorm. Two others break SiluAndMul, but only together. They go on a new branch, `planted`.
"""

import re
import subprocess
import sys
from pathlib import Path

HUNKS = 30
LAYERS = "vllm/model_executor/layers"
# A file, the start of a line in it, and the statement to put before the first such line.
FAULTS = [
    (f"{LAYERS}/layernorm.py", "ops.rms_norm(", "x = x - x.mean(-1, keepdim=True)"),
    (f"{LAYERS}/activation.py", "ops.silu_and_mul(", "out.halved = True"),
    ("vllm/_custom_ops.py", "torch.ops._C.silu_and_mul(", "x = x / 2 if hasattr(out, 'halved') else x"),
]
# All are loaded by the probe, so knowing what ran leaves plenty to choose from.
OTHER_FILES = ["vllm/config.py", "vllm/utils.py", "vllm/sequence.py", *(path for path, _, _ in FAULTS)]
_APART = 9  # lines; git joins changes that are closer into one hunk


def git(checkout: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    return subprocess.check_output(["git", "-C", str(checkout), *author, *arguments], text=True)


def main(checkout: Path) -> None:
    git(checkout, "switch", "--quiet", "--create", "planted")
    lines = {path: (checkout / path).read_text().splitlines(keepends=True) for path in OTHER_FILES}
    added: dict[str, dict[int, str]] = {path: {} for path in OTHER_FILES}
    for path, start, statement in FAULTS:
        added[path][next(n for n, line in enumerate(lines[path]) if line.lstrip().startswith(start))] = statement
    # A harmless statement before each file's first `return`s, a file at a time.
    places = {path: [n for n, line in enumerate(own) if re.match(r" +return\b", line)] for path, own in lines.items()}
    for path, number in sorted(((p, n) for p in places for n in places[p]), key=lambda at: places[at[0]].index(at[1])):
        if sum(map(len, added.values())) < HUNKS and all(abs(number - other) > _APART for other in added[path]):
            added[path][number] = f"_unused = {number}"
    for path, own in lines.items():
        for number, statement in added[path].items():
            own[number] = own[number].removesuffix(own[number].lstrip()) + f"{statement}\n{own[number]}"
        (checkout / path).write_text("".join(own))
    git(checkout, "commit", "--quiet", "--all", "--message", "Tidy the layers")
    (checkout / "vllm/later.py").write_text("")
    git(checkout, "add", "vllm/later.py")
    git(checkout, "commit", "--quiet", "--message", "Add a module")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
