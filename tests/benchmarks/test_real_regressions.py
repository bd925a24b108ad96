"""The benchmark of real regressions counts and judges rightly. It needs no vLLM here."""

import re
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from real_regressions import regressions


def test_each_case_has_a_probe():
    probes = {case.probe for case in regressions.read_cases().values()}
    assert probes == set((regressions.HERE / "probes").glob("*.py"))


def test_blind_cases_are_held_out_and_the_others_alternate():
    cases = sorted(regressions.read_cases().values(), key=lambda case: case.culprit)
    others = [case for case in cases if not case.blind]
    assert {case.half for case in cases if case.blind} == {"held_out"}
    assert {case.half for case in others[0::2]} == {"tuning"}
    assert {case.half for case in others[1::2]} == {"held_out"}


def test_the_readme_counts_how_the_cases_were_found():
    readme = (regressions.HERE / "README.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\| (\d+) \|$", readme, re.M)
    found = Counter(case.found for case in regressions.read_cases().values())
    assert {way: int(count) for way, count in rows} == found


@pytest.mark.slow
def test_pull_requests_are_found_and_gits_runs_are_counted(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    titles = ['Revert "Early (#5)" (#1)', *(f"Change (#{number})" for number in range(2, 10))]
    for title in titles:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        regressions.git(tmp_path, *author, "commit", "--allow-empty", "--message", title)
    history = regressions.History(tmp_path)
    case = replace(next(iter(regressions.read_cases().values())), good=1, culprit=5, bad=9)

    assert history.commit(5) == regressions.git(tmp_path, "rev-parse", "HEAD~4")
    assert history.suspects(case) == 8
    assert history.git_bisect_runs(case) == 3
