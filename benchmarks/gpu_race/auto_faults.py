"""Plant faults of six_faults.py after the prepared history, and find each with `--probe auto` on a GPU."""

import argparse
import shlex
import signal
import sys
import tempfile
from pathlib import Path

import race
import wheel_site
from races import git

sys.path.append(str(Path(__file__).resolve().parents[1]))
import six_faults

COMMITS = 16
MOST_SECONDS_TO_COMPARE = 5 * 60


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made by prepare.py")
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(six_faults.FAULTS))
    parser.add_argument("--compare", metavar="REV", help="then time a comparison of REV with the last real commit")
    parser.add_argument("--python", type=Path, required=True, help="has vLLM's requirements")
    parser.add_argument("--model", type=Path, required=True, help="the folder of a small Llama, with its weights")
    parser.add_argument("--options", default="", help="more for the server, as --options=--enforce-eager")
    parser.add_argument("--work", type=Path, help="a short path; a second start there goes on")
    options = parser.parse_args()
    if unknown := set(options.faults) - set(six_faults.FAULTS):
        parser.error(f"there is no fault {unknown.pop()!r}")
    return options


def is_found(start: race.Start, fault: str) -> bool:
    base = git(start.clone, "rev-parse", "bad").decode().strip()
    culprit = six_faults.make_branch(start.clone, base, fault, COMMITS)
    bad = six_faults.branch_of(fault, COMMITS)
    words = ["run", "--probe", "auto", "--good", base, "--bad", bad, "--serve", start.line]
    result, seconds = race.bisectbot(start, fault, words)
    is_right = result.get("culprit") == culprit
    print(f"{fault}: {'named' if is_right else 'did NOT name'} the culprit, in {seconds:.0f} s.", flush=True)
    return is_right


def is_compared_in_time(start: race.Start, good: str) -> bool:
    words = ["compare", "--fresh", "--good", good, "--bad", "bad", "--serve", start.line]
    result, seconds = race.bisectbot(start, "compare", words)
    print(f"compare: {result.get('runs')} starts and {seconds:.0f} s.", flush=True)
    return bool(result.get("figures")) and seconds <= MOST_SECONDS_TO_COMPARE


def main() -> int:
    options = parse_options()
    folder = options.folder.resolve()
    race.require_idle_machine()
    work = Path(options.work or tempfile.mkdtemp(prefix="faults-")).resolve()
    work.mkdir(exist_ok=True)
    print(f"The clone, the caches and the logs are in {work}.", flush=True)
    line = f"vllm serve {shlex.quote(str(options.model.resolve()))} --host 127.0.0.1 {options.options}".strip()
    start = race.start_in("real", line, folder, options.python.absolute(), work)

    # Ctrl-C reaches bisectbot as well. Let it end its servers, and then report how far it got.
    signal.signal(signal.SIGINT, lambda *_: None)
    with wheel_site.serving(folder, wheel_site.FIXED_PORT) as site:
        race.write_configuration(start, site)
        met = [is_found(start, fault) for fault in options.faults]
        if options.compare:
            met.append(is_compared_in_time(start, options.compare))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
