"""The benchmark of real regressions counts and judges rightly. It needs no vLLM here."""

import subprocess
from dataclasses import replace

import pytest

from real_regressions import regressions


def test_each_case_has_a_probe_and_the_halves_alternate():
    cases = sorted(regressions.read_cases().values(), key=lambda case: case.culprit)
    assert {case.probe for case in cases} == set((regressions.HERE / "probes").glob("*.py"))
    assert {case.half for case in cases[0::2]} == {"tuning"}
    assert {case.half for case in cases[1::2]} == {"held_out"}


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
