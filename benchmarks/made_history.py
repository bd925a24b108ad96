"""A straight history for the benchmarks that run the real command."""

import subprocess
from pathlib import Path


def make_history(folder: Path, commits: int, native_every: int) -> Path:
    """Its ends are `good` and `bad`. The file `n` holds the commit's number, and `native` changes now and then."""
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", folder], check=True)
    stream = []
    for number in range(commits + 1):
        stream.append(
            f"commit refs/heads/main\ncommitter B <b@example.invalid> {1_700_000_000 + number} +0000\ndata 0\n"
        )
        for name, value in (("n", number), ("native", number // native_every)):
            stream.append(f"M 644 inline {name}\ndata {len(str(value))}\n{value}\n")
        if number in (0, commits):
            stream.append(f"reset refs/tags/{'bad' if number else 'good'}\nfrom refs/heads/main\n")
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    return folder
