"""A result as a file for `git bisect replay`."""

from collections import defaultdict

from ..errors import Mistake
from ..model.results import Result, Run
from ..text import printable


def git_bisect_log(result: Result) -> str:
    """Git believes every mark, so one is made only where the whole search bears it out. The rest are comments."""
    if result.good == result.bad:
        raise Mistake(f"Search {result.id} held one commit still, so there is nothing for git to replay.")
    fix = result.kind == "fix"
    old, new = ("broken", "fixed") if fix else ("good", "bad")
    old_end, new_end = (result.bad, result.good) if fix else (result.good, result.bad)
    runs: dict[str, list[Run]] = defaultdict(list)
    for run in result.runs:
        if run.phase in ("ends", "search", "proof"):
            runs[run.commit].append(run)

    marks = {new_end: new, old_end: old}
    if result.outcome in ("culprit", "range"):
        marks |= dict.fromkeys(result.parents, old)
        marks |= dict.fromkeys((sha for sha in result.candidates if sha not in marks), "skip")
        marks.pop(after := result.after or new_end, None)
        marks[after] = new  # last: git keeps only the latest of these

    def described(sha: str) -> str:
        verdicts = [run.verdict for run in runs.get(sha, [])]
        counts = f"fails {verdicts.count('fail')} of {verdicts.count('fail') + verdicts.count('pass')}"
        subject = result.commits[sha].subject if sha in result.commits else ""
        return printable(f"[{sha}] {subject} ({counts if {'pass', 'fail'} & set(verdicts) else 'untestable'})")

    lines = ["git bisect start" + (f" '--term-old={old}' '--term-new={new}'" if fix else "")]
    for sha, mark in marks.items():
        lines += [f"# {mark}: {described(sha)}", f"git bisect {mark} {sha}"]
    lines += [f"# also tested: {described(sha)}" for sha in runs if sha not in marks]
    return "\n".join(lines) + "\n"
