"""Named histories, each searched by the real command on a real repository."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from support.command import bisectbot, script, search
from support.repositories import Repo, line

# Each probe starts with this: $n is the commit's number, $run counts the runs, and `chance 50` is seeded.
PRELUDE = """
n=$(cat n)
run=$(( $(cat "$BISECTBOT_PROBE_STATE/runs" 2>/dev/null || echo 0) + 1 ))
echo $run > "$BISECTBOT_PROBE_STATE/runs"
draw=$(( 0x$(echo "$run" | sha256sum | cut -c1-6) % 100 ))
chance() { [ $draw -lt $1 ]; }
bug() { echo "ValueError: block $run at 0x7f3a$n is out of range in /tmp/x$run/cache"; exit 1; }
within() { [ $n -ge $1 ] && [ $n -le $2 ]; }
"""


def straight(path):
    return line(path, 12)


def with_a_merge(path):
    """0 - 1 - 2 - 5 - 6, with 3 and 4 on a side branch that 5 merges. A commit has the files of its ancestors."""
    repo = Repo(path)
    for number, parents in enumerate([[], [0], [1], [0], [3], [2, 4], [5]]):
        files = {"n": f"{number}\n", f"f{number}": ""} | ({"f3": "", "f4": ""} if number == 5 else {})
        repo.commit(
            files, branch="side" if number in (3, 4) else "main", parents=parents, tag={0: "good", 6: "bad"}.get(number)
        )
    return repo.save()


def with_a_release_branch(path):
    """Main is 0 to 6. The good end is 8, on a branch (7, 8) that left at 2."""
    repo = Repo(path)
    for number in range(9):
        parents = [2] if number == 7 else None
        repo.commit(
            {"n": f"{number}\n"},
            branch="release" if number > 6 else "main",
            parents=parents,
            tag={8: "good", 6: "bad"}.get(number),
        )
    return repo.save()


def with_flags(added):
    return lambda path: line(path, 12, lambda number: added.get(number, {}))


def revertible(names):
    """No two commits touch one file."""

    def history(path):
        repo = Repo(path)
        for number in range(13):
            repo.commit(
                {names.get(number, f"f{number}" if number else "n"): "0\n"}, tag={0: "good", 12: "bad"}.get(number)
            )
        return repo.save()

    return history


@dataclass
class Scenario:
    probe: str
    outcome: str = "culprit"
    commits: list[int] = field(default_factory=list)  # the culprit, or the candidates
    history: Callable = straight
    flags: tuple = ()
    ends: tuple = ("good", "bad")
    kind: str = "regression"
    says: str = ""  # somewhere in the result
    config: str = ""


SCENARIOS = {
    "steady": Scenario("[ $n -lt 7 ] || bug", commits=[7], says="; parent 0 of"),
    "first commit": Scenario("[ $n -lt 1 ] || bug", commits=[1]),
    "last commit": Scenario("[ $n -lt 12 ] || bug", commits=[12]),
    "one commit in the range": Scenario("[ $n -lt 12 ] || bug", commits=[12], ends=("bad~1", "bad")),
    "fails in half of the runs": Scenario("[ $n -ge 7 ] && chance 50 && bug", commits=[7]),
    "the good side fails now and then": Scenario("if [ $n -ge 7 ] || [ $((run % 9)) = 4 ]; then bug; fi", commits=[7]),
    "the bad end passes": Scenario(
        "true", "not_reproduced", says="fails 0 of 17, which rules out a failure rate of 25%"
    ),
    "the ends are swapped": Scenario(
        "[ $n -gt 3 ] || bug", "not_reproduced", flags=("--min-rate", "0.9"), says="swapped"
    ),
    "both ends fail": Scenario("bug", "good_fails"),
    "fails everywhere at times": Scenario("chance 40 && bug", "good_fails"),
    "the machine goes bad half-way": Scenario(
        "[ $n -lt 7 ] && [ $run -le 5 ] || bug", "inconclusive", says="changed on this machine"
    ),
    "the budget runs out": Scenario(
        "[ $n -lt 7 ] || bug", "inconclusive", list(range(1, 13)), flags=("--max-runs", "3"), says="budget"
    ),
    "an unrelated crash comes first": Scenario(
        "within 3 7 && { echo \"ImportError: cannot import name 'x'\"; exit 1; }; [ $n -lt 9 ] || bug", commits=[9]
    ),
    "an unrelated crash hides it": Scenario(
        "within 5 7 && { echo 'KeyError: 1'; exit 1; }; [ $n -lt 6 ] || bug", "range", [5, 6, 7, 8], says="KeyError"
    ),
    "skipped commits hide it": Scenario(
        "within 5 6 && exit 125; [ $n -lt 7 ] || bug", "range", [5, 6, 7], says="skipped"
    ),
    "a broken build hides it": Scenario(
        "[ $n -lt 6 ] || bug",
        "range",
        [5, 6, 7],
        with_flags({0: {"in": "ok"}, 5: {"in": "no"}, 7: {"in": "ok again"}}),
        config="build: {command: grep ok in, inputs: [in]}",
        says="the build failed",
    ),
    "the bad end can't be tested": Scenario("[ $n -lt 12 ] || exit 125", "inconclusive", says="probe.log"),
    "the good end lacks a package": Scenario(
        "[ $n = 0 ] && echo ModuleNotFoundError: six && exit 1; bug", "inconclusive", says="packages: [NAME]"
    ),
    "the good end fails in another way": Scenario("[ $n = 0 ] && exit 9; bug", "inconclusive", says="exit status 9"),
    "one CUDA fault in three spellings": Scenario(
        """
        [ $n -ge 7 ] || exit 0
        case $((run % 3)) in
          0) echo '[rank0]: RuntimeError: CUDA error: an illegal memory access was encountered';;
          1) echo 'ERROR 12-01 10:00:01 engine.py:135] RuntimeError: Triton Error [CUDA]: CUDA_ERROR_ILLEGAL_ADDRESS';;
          2) echo '  what():  CUDA error: an illegal memory access was encountered'; kill -ABRT $$;;
        esac; exit 1""",
        commits=[7],
    ),
    "a signal, and another exit status": Scenario(
        "within 3 6 && exit 1; [ $n -lt 9 ] || kill -SEGV $$", commits=[9], says="SIGSEGV"
    ),
    "only an exit status": Scenario("echo some words $run; [ $n -lt 7 ] || exit 4", commits=[7], says="exit status 4"),
    "an error that passing runs print too": Scenario(
        "echo 'OSError: no config, using defaults'; within 3 6 && exit 1; [ $n -lt 9 ] || bug", commits=[9]
    ),
    "--any-failure": Scenario("within 4 7 && exit 2; [ $n -lt 8 ] || bug", commits=[4], flags=("--any-failure",)),
    "--expect": Scenario(
        "within 5 8 && { echo 'IndexError: out of range'; exit 1; }; [ $n -lt 9 ] || bug",
        commits=[5],
        flags=("--expect", "out of r"),
    ),
    "a fix": Scenario("[ $n -ge 5 ] || bug", commits=[5], ends=("bad", "good"), kind="fix"),
    "a hang": Scenario(
        "[ $n -lt 2 ] || sleep 600",
        commits=[2],
        history=lambda path: line(path, 2),
        config="min_timeout: 1",
        says="timed out",
    ),
    "on a side branch": Scenario("[ ! -e f4 ] || bug", commits=[4], history=with_a_merge),
    "only the merge fails": Scenario("[ -e f2 ] && [ -e f4 ] && bug", commits=[5], history=with_a_merge),
    "good on a release branch": Scenario("! within 4 6 || bug", commits=[4], history=with_a_release_branch),
    "the release branch holds a fix": Scenario(
        "[ $n = 8 ] || bug",
        "inconclusive",
        history=with_a_release_branch,
        says="To find the fix: `bisectbot run --good good --bad ",
    ),
    "and the cause lies before the merge base": Scenario(
        "[ $n = 8 ] || bug", "inconclusive", history=with_a_release_branch, says="broke it: `bisectbot run --good auto"
    ),
    "a metric, and a bad end that dies": Scenario(
        "[ $n = 12 ] && bug; echo speed: 1", "inconclusive", flags=("--metric", "speed"), says="--no-metric"
    ),
    "a slowdown under noise": Scenario(
        'echo "speed: $(( (n < 7 ? 1000 : 900) + draw / 2 ))"',
        commits=[7],
        flags=("--metric", "speed"),
        says='"name": "speed"',
    ),
    "an improvement isn't blamed": Scenario(
        'echo "speed=$(( (n < 3 ? 1000 : n < 9 ? 1500 : 800) + draw / 10 ))"', commits=[9], flags=("--metric", "speed")
    ),
    "a metric that drifts": Scenario(
        'echo "speed: $((1000 - 10 * n))"', "inconclusive", flags=("--metric", "speed"), says="a little at a time"
    ),
    "a metric that moves twice": Scenario(
        'echo "speed: $((1000 - 60 * (n >= 4) - 40 * (n >= 9)))"', commits=[4], flags=("--metric", "speed"), says="60%"
    ),
    "a metric that didn't move": Scenario(
        'echo "speed: $((1000 + draw))"', "not_reproduced", flags=("--metric", "speed")
    ),
    "a revert mends the bad end": Scenario(
        "[ ! -e flag ] || bug", commits=[7], history=revertible({7: "flag"}), says="without it, the bad end fails 0 of"
    ),
    "a later commit breaks it too": Scenario(
        "[ ! -e flag ] && [ ! -e second ] || bug",
        commits=[4],
        history=revertible({4: "flag", 9: "second"}),
        says="a later commit",
    ),
    "a cold rebuild agrees": Scenario(
        "[ $(cat out) = 0 ] || bug",
        commits=[6],
        history=with_flags({0: {"in": "0"}, 6: {"in": "1"}}),
        config="build: {command: cp in out, inputs: [in], outputs: [out]}",
        flags=("--cold",),
        says="built anew, it fails",
    ),
    "a cold rebuild finds a build that can't be repeated": Scenario(
        "[ $(cat out) = 0 ] || bug",
        "inconclusive",
        [6],
        with_flags({0: {"in": "0"}, 6: {"in": "1"}}),
        config="""build: {command: 'cp in out; [ -z "$CCACHE_RECACHE" ] || echo 0 > out', inputs: [in]}""",
        flags=("--cold",),
        says="build.inputs",
    ),
    "an input was forgotten": Scenario(
        "[ $(cat out) = 0 ] || bug",
        commits=[3],
        history=with_flags({0: {"in": "a", "header": "0"}, 3: {"header": "1"}, 6: {"in": "b"}}),
        config="build: {command: cp header out, inputs: [in], outputs: [out]}",
        says="It may be header and n.",
    ),
    "an input had another name": Scenario(
        "[ $(cat out) = 0 ] || bug",
        commits=[4],
        history=with_flags({0: {"old.c": "0"}, 4: {"old.c": "1"}, 9: {"old.c": None, "new.c": "1"}}),
        config="build: {command: cat *.c > out, inputs: [new.c], outputs: [out]}",
    ),
    "a silent probe, and an earlier spell of the same exit status": Scenario(
        "[ ! -e early ] && [ ! -e late ] || exit 1",
        commits=[11],
        history=with_flags({2: {"early": ""}, 10: {"early": None}, 11: {"late": ""}}),
    ),
    "four jobs": Scenario("within 3 4 && exit 125; [ $n -lt 7 ] || bug", commits=[7], flags=("--jobs", "4")),
}


LONGEST = {
    "an unrelated crash hides it",
    "skipped commits hide it",
    "an input was forgotten",
    "a metric that drifts",
    "the good side fails now and then",
    "an improvement isn't blamed",
    "a broken build hides it",
    "a hang",
    "a cold rebuild finds a build that can't be repeated",
    "a cold rebuild agrees",
    "a metric that didn't move",
    "fails in half of the runs",
    "a slowdown under noise",
    "a later commit breaks it too",
    "only an exit status",
    "an unrelated crash comes first",
    "an error that passing runs print too",
    "a signal, and another exit status",
    "a metric that moves twice",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in LONGEST else name for name in SCENARIOS]
)
def test_scenario(name, tmp_path):
    scenario = SCENARIOS[name]
    repo = scenario.history(tmp_path / "repo")
    probe = script(tmp_path / "probe.sh", f"{PRELUDE}{scenario.probe}\nexit 0")
    (tmp_path / "bisectbot.yaml").write_text(scenario.config)

    done = bisectbot(*search(repo, "--probe", probe, *scenario.flags, good=scenario.ends[0], bad=scenario.ends[1]))

    result = done.json
    assert (result.get("outcome"), result.get("kind")) == (scenario.outcome, scenario.kind), done.err + done.out
    assert sorted(map(repo.number, result["candidates"])) == scenario.commits
    assert scenario.says in done.out
    if scenario.outcome == "culprit":
        assert (done.status, result["culprit"]) == (0, repo[scenario.commits[0]])
        assert result["confidence"] >= 0.99
    else:
        assert (done.status, result["culprit"]) == (1, None)
