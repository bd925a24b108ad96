"""Prepare the races in a new folder: the two histories, the libraries and the model's shape."""

import argparse
import fnmatch
import zipfile
from pathlib import Path

import races
from races import git

# What vLLM's build adds to its tracked files.
BUILT = ("vllm/*.so", "vllm/vllm_flash_attn/*", "vllm/third_party/*")
MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer*.json",
]


def data_block(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def copied_commit(clone: Path, commit: str, branch: str) -> bytes:
    """A commit for git fast-import, with its own people, dates, message and files."""
    header, _, message = git(clone, "cat-file", "commit", commit).partition(b"\n\n")
    lines = header.split(b"\n")
    tree = lines[0].removeprefix(b"tree ")
    people = [line + b"\n" for line in lines if line.startswith((b"author ", b"committer "))]
    return b"".join(
        [
            f"commit refs/heads/{branch}\n".encode(),
            *people,
            data_block(message),
            b'M 040000 %s ""\n' % tree,
            b"D docs/assets\n",  # pictures, which are half of the history's size
        ]
    )


def planted_change(clone: Path, commit: str) -> bytes:
    source = git(clone, "cat-file", "blob", f"{commit}:{races.PLANTED_FILE}")
    if source.count(races.PLANTED_OLD) != 1:
        raise SystemExit(f"The line to change isn't in {races.PLANTED_FILE} once at {commit}.")
    changed = source.replace(races.PLANTED_OLD, races.PLANTED_NEW)
    return f"M 100644 inline {races.PLANTED_FILE}\n".encode() + data_block(changed)


def write_history(clone: Path, last: str, history: Path) -> None:
    """A repository that stands alone, with a branch for each race. Its root is the good end."""
    count = f"--max-count={races.COMMITS + 1}"
    commits = git(clone, "rev-list", "--first-parent", "--reverse", count, last).decode().split()
    culprit = commits.index(races.commit_of(clone, last, races.RACES["planted"].pull_request))
    stream = [copied_commit(clone, commit, "real") for commit in commits]
    for position, commit in enumerate(commits):
        stream.append(copied_commit(clone, commit, "planted"))
        if position >= culprit:
            stream.append(planted_change(clone, commit))

    git(history.parent, "init", "--quiet", "--bare", "--initial-branch=real", history)
    borrowed = history / "objects" / "info" / "alternates"
    borrowed.write_bytes(git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects"))
    git(history, "fast-import", "--quiet", feed=b"".join(stream))
    git(history, "repack", "-a", "-d", "-q")
    borrowed.unlink()


def write_libraries(wheel: Path, history: Path, leave_out: list[str], libraries: Path) -> None:
    """The wheel's built files. Its Python is of a later commit, and stays behind."""
    ever_tracked = git(history, "log", "--format=", "--name-only", "real", "--", "vllm")
    tracked = set(ever_tracked.decode().split("\n"))
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            built = any(fnmatch.fnmatch(name, pattern) for pattern in BUILT)
            unwanted = any(fnmatch.fnmatch(name, pattern) for pattern in leave_out)
            if built and not unwanted and name not in tracked and not name.endswith("/"):
                archive.extract(name, libraries)


def write_model(model: Path) -> None:
    """The configuration and the tokenizer. The server makes up the weights."""
    from huggingface_hub import snapshot_download  # only this step needs it

    snapshot_download(races.MODEL, allow_patterns=MODEL_FILES, local_dir=model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vllm", type=Path, required=True, help="a clone, on its main branch")
    parser.add_argument("--wheel", type=Path, required=True, help="vLLM 0.20.2's published wheel")
    parser.add_argument(
        "--leave-out",
        action="append",
        default=[],
        metavar="GLOB",
        help="files of the wheel that this GPU doesn't need",
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists():
        parser.error(f"{folder} exists already")
    if not zipfile.is_zipfile(options.wheel):
        parser.error(f"{options.wheel} isn't a wheel")
    last = races.commit_of(options.vllm, "HEAD", races.LAST_PULL_REQUEST)

    folder.mkdir(parents=True)
    history = folder / "history.git"
    write_model(folder / "model")
    write_history(options.vllm, last, history)
    write_libraries(options.wheel, history, options.leave_out, folder / "libraries")
    for name, race in races.RACES.items():
        print(f"{name}: the culprit is {races.commit_of(history, name, race.pull_request)}")


if __name__ == "__main__":
    main()
