"""Put commits on top of a vLLM checkout's HEAD, one of them with a fault, and print that one's hash.

    python make_history.py CHECKOUT [--fault fp8-overflow] [--commits 16] [--culprit 11]

They go on a new branch, `planted`. Nothing but its diff tells the culprit from the rest.
"""

import argparse
import subprocess
from pathlib import Path

from faults import FAULTS, plant


def git(checkout: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    return subprocess.check_output(["git", "-C", str(checkout), *author, *arguments], text=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--fault", choices=FAULTS, default="fp8-overflow")
    parser.add_argument("--commits", type=int, default=16)
    parser.add_argument("--culprit", type=int, default=11, help="counting from 1")
    options = parser.parse_args()
    if not 1 <= options.culprit <= options.commits:
        parser.error("--culprit must be between 1 and --commits")
    if git(options.checkout, "status", "--porcelain", "--untracked-files=no"):
        parser.error("the checkout has uncommitted changes")

    package = options.checkout / "vllm"
    git(options.checkout, "switch", "--quiet", "--create", "planted")
    for number in range(1, options.commits + 1):
        # A file for each, so that the culprit can be reverted at the last commit.
        (package / f"change_{number}.py").write_text(f"NUMBER = {number}\n")
        git(options.checkout, "add", f"vllm/change_{number}.py")
        if number == options.culprit:
            plant(options.fault, package)
        git(options.checkout, "commit", "--quiet", "--all", "--message", f"Change {number}")
    print(git(options.checkout, "rev-parse", f"HEAD~{options.commits - options.culprit}"))


if __name__ == "__main__":
    main()
