"""Run one side of one race, with cold caches, and print its output, its runs and its seconds."""

import argparse
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import races
import wheel_site
from races import git

VERSION = "0.20.2"
# These would lead to a warm cache, or change what a start does.
NOT_INHERITED = (
    *("BISECTBOT_", "CUDA_CACHE_", "FLASHINFER_", "TORCHINDUCTOR_", "VLLM_", "XDG_"),
    *("TRITON_CACHE_", "TRITON_HOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
)
FOR_BOTH = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_USE_DEEP_GEMM": "0",
    "no_proxy": "127.0.0.1,localhost",
}
VLLM_SCRIPT = """
from vllm.entrypoints.cli.main import main
if __name__ == "__main__":
    main()
"""
COMPILE_PACKAGES = """
import compileall, sys
for folder in filter(None, sys.path):
    compileall.compile_dir(folder, quiet=2, workers=0)
"""


@dataclass(frozen=True)
class Start:
    """What either side starts from."""

    race: str
    line: str
    folder: Path  # as prepare.py made it
    python: Path
    work: Path  # new for this side, and holds its clone, its home and its logs
    variables: dict[str, str]

    @property
    def clone(self) -> Path:
        return self.work / "vllm"


@dataclass(frozen=True)
class Finish:
    named: str | None
    runs: int | None
    seconds: float


def require_idle_machine() -> None:
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    if not shutil.which(query[0]):
        raise SystemExit("The race needs an NVIDIA GPU, and nvidia-smi isn't here.")
    users = subprocess.check_output(query, text=True).split()
    if users:
        raise SystemExit(f"Each side needs the GPU to itself. It is in use by: {', '.join(users)}.")
    try:
        socket.create_server(("127.0.0.1", races.PORT)).close()
    except OSError as error:
        raise SystemExit(f"The server needs port {races.PORT}: {error}.") from None


def start_in(race: str, line: str, folder: Path, python: Path, work: Path) -> Start:
    """In an empty folder, every cache is cold."""
    inherited = [name for name in os.environ if not name.startswith(NOT_INHERITED)]
    variables = {name: os.environ[name] for name in inherited}
    for name in ("HOME", "TMPDIR"):
        (work / name.lower()).mkdir(exist_ok=True)
        variables[name] = str(work / name.lower())
    start = Start(race, line, folder, python, work, variables | FOR_BOTH)
    if start.clone.exists():
        return start
    only_this_race = ["--single-branch", "--branch", race]
    git(work, "clone", "--quiet", *only_this_race, folder / "history.git", start.clone)
    git(start.clone, "tag", "bad")
    git(start.clone, "tag", "good", f"HEAD~{races.COMMITS}")
    return start


def timed(
    command: list[str],
    cwd: Path,
    variables: dict[str, str],
    stdout: IO[bytes] | None = None,
    is_hopeless: Callable[[str], bool] = lambda _: False,
) -> float:
    """Run the command, with a time before each line. `stdout` takes its standard output instead.

    It is interrupted after a line that `is_hopeless`.
    """
    print("$", shlex.join(command), flush=True)
    started = time.monotonic()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    if stdout:
        streams = {"stdout": stdout, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cwd, env=variables, errors="replace", **streams) as process:
        for line in process.stdout or process.stderr:
            print(f"{time.monotonic() - started:6.1f}  {line.rstrip()}", flush=True)
            if is_hopeless(line):
                process.send_signal(signal.SIGINT)
    return time.monotonic() - started


def install_once(start: Start) -> dict[str, str]:
    """Like an editable install with precompiled libraries. Returns the variables that find it."""
    shutil.copytree(start.folder / "libraries", start.clone, dirs_exist_ok=True)
    # One version for all commits lets vLLM's compile cache hit, which is git's best case.
    parts = tuple(map(int, VERSION.split(".")))
    version_file = f"__version__ = {VERSION!r}\n__version_tuple__ = {parts!r}\n"
    (start.clone / "vllm" / "_version.py").write_text(version_file)
    installed = start.work / "installed"
    metadata = installed / f"vllm-{VERSION}.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text(f"Metadata-Version: 2.1\nName: vllm\nVersion: {VERSION}\n")
    script = installed / "bin" / "vllm"
    script.parent.mkdir()
    script.write_text(f"#!{start.python}\n{VLLM_SCRIPT}")
    script.chmod(0o755)
    path = [str(script.parent), str(start.python.parent), start.variables["PATH"]]
    return {"PYTHONPATH": f"{start.clone}:{installed}", "PATH": ":".join(path)}


def run_git(start: Start) -> Finish:
    variables = start.variables | install_once(start)
    logs = start.work / "logs"
    logs.mkdir()
    git(start.clone, "bisect", "start", "bad", "good")
    step = [sys.executable, str(Path(__file__).resolve().with_name("git_step.py"))]
    command = ["git", "bisect", "run", *step, start.race, start.line, str(logs)]
    seconds = timed(command, start.clone, variables)
    named = None
    if b"# first bad commit" in git(start.clone, "bisect", "log"):
        named = git(start.clone, "rev-parse", "refs/bisect/bad").decode().strip()
    return Finish(named, len(list(logs.iterdir())), seconds)


def write_configuration(start: Start, site: str) -> None:
    """It says only where the environment and the wheels are."""
    no_releases = start.work / "releases"
    no_releases.mkdir(exist_ok=True)
    settings = {"python": str(start.python), "wheels": {"index": str(no_releases), "commits": site}}
    (start.work / "bisectbot.yaml").write_text(json.dumps(settings))


def probe_options(start: Start) -> list[str]:
    race = races.RACES[start.race]
    options = [
        "--serve",
        start.line,
        "--probe",
        "request",
        "--set",
        f"body={json.dumps(race.body)}",
    ]
    if race.match:
        options += ["--set", f"match={race.match}"]
    return options


def bisectbot(
    start: Start, name: str, words: list[str], is_hopeless: Callable[[str], bool] = lambda _: False
) -> tuple[dict[str, Any], float]:
    """A verb and its options, in the clone. Gives the result, which is also kept in the logs, and the seconds."""
    command = [sys.executable, "-m", "bisectbot", words[0], "--repo", str(start.clone), "--json", *words[1:]]
    result_file = start.work / "logs" / f"{name}.json"
    result_file.parent.mkdir(exist_ok=True)
    with result_file.open("wb") as output:
        seconds = timed(command, start.work, start.variables, output, is_hopeless)
    result = json.loads(result_file.read_text() or "{}")
    print(result.get("summary") or result.get("error") or "bisectbot gave no result.")
    return result, seconds


def run_bisectbot(start: Start, extra: list[str]) -> Finish:
    words = ["run", "--good", "good", "--bad", "bad", *probe_options(start), *extra]
    with wheel_site.serving(start.folder) as site:
        write_configuration(start, site)
        result, seconds = bisectbot(start, "run", words)
    return Finish(result.get("culprit"), result.get("runs"), seconds)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made by prepare.py")
    parser.add_argument("race", choices=races.RACES)
    parser.add_argument("side", choices=["git", "bisectbot"])
    parser.add_argument("--python", type=Path, required=True, help="has vLLM's requirements")
    parser.add_argument("--compiled", action="store_true", help="its packages have their bytecode")
    parser.add_argument(
        "--extra",
        type=shlex.split,
        default=[],
        help="options for bisectbot, as --extra=--no-pack",
    )
    options = parser.parse_args()
    if not (options.folder / "libraries").is_dir():
        parser.error(f"{options.folder} wasn't made by prepare.py")
    if not options.python.is_file():
        parser.error(f"there is no {options.python}")
    return options


def main() -> int:
    options = parse_options()
    folder, python = options.folder.resolve(), options.python.absolute()
    require_idle_machine()
    if not options.compiled:  # or the side that runs first would compile them for the other
        subprocess.run([python, "-I", "-c", COMPILE_PACKAGES], check=True)
    # Its path is short, because vLLM makes sockets in TMPDIR.
    work = Path(tempfile.mkdtemp(prefix="race-"))
    print(f"The clone, the caches and the logs are in {work}.", flush=True)
    start = start_in(options.race, races.server_line(folder), folder, python, work)
    culprit = races.commit_of(start.clone, "bad", races.RACES[options.race].pull_request)

    # Ctrl-C reaches the side as well. Let it end its server, and then report how far it got.
    signal.signal(signal.SIGINT, lambda *_: None)
    finish = run_git(start) if options.side == "git" else run_bisectbot(start, options.extra)
    if finish.named == culprit:
        outcome = "named the culprit"
    elif finish.named:
        outcome = f"named {finish.named[:9]}, which is WRONG"
    else:
        outcome = "named no commit"
    runs = "an unknown number of" if finish.runs is None else finish.runs
    print(f"{options.race}: {options.side} {outcome}, in {runs} runs and {finish.seconds:.1f} s.")
    return 0 if finish.named == culprit else 1


if __name__ == "__main__":
    sys.exit(main())
