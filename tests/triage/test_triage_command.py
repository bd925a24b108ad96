"""`bisectbot triage`."""

import shlex
from pathlib import Path

import pytest

from bisectbot.cli.triage import triage
from bisectbot.errors import Mistake
from support.command import bisectbot, script
from support.github_stand_in import StandIn
from support.repositories import Repo

REPORTS = Path(__file__).parent / "reports"
PROBE = """#!/bin/sh
# --- probe
# hints: ['Counter overflow']
# params: {max_num_seqs: 1}
# ---
test "$(cat n)" -lt "$BISECTBOT_PARAM_MAX_NUM_SEQS"
"""


def test_json_from_standard_input_as_windows_saves_it(tmp_path):
    (tmp_path / "in").write_bytes((REPORTS / "run-together.txt").read_text().replace("\n", "\r\n").encode("utf-16"))
    with (tmp_path / "in").open() as report:
        done = bisectbot("triage", "-", "--json", stdin=report)
    assert done.status == 0
    fixed = {key: done.json[key] for key in ("schema", "good", "bad", "probes")}
    assert fixed == {"schema": 1, "good": ["0.6.2"], "bad": ["0.6.5"], "probes": ["fp8_kv_first_request", "auto"]}
    assert "--set kv_cache_dtype=fp8_e4m3" in done.json["command"]


@pytest.mark.slow
def test_the_printed_line_finds_the_culprit_and_nothing_of_the_report_runs(tmp_path, capsys):
    repo = Repo(tmp_path / "my repo")
    for number, tag in enumerate(["v0.6.0", None, None, "v0.6.1"]):
        repo.commit({"n": str(number)}, tag=tag)
    script(tmp_path / "probes" / "overflow", PROBE)
    Path("bisectbot.yaml").write_text("probe_dirs: [probes]\n")
    Path("report.md").write_text(
        "A counter overflow in 0.6.1 \x1b]0;title\x07 [red]$(touch ran)\n\n"
        "0.6.0 is fine.\nvllm serve `touch ran` --max-num-seqs 2"
    )
    triage("report.md", repo=str(repo.save().path))
    out = capsys.readouterr().out
    assert "“0.6.0 is fine.”" in out
    assert "\\x1b]0;title\\x07" in out
    done = bisectbot(*shlex.split(out.splitlines()[-1])[1:], "--json")
    assert done.json["culprit"] == repo[2]
    assert not Path("ran").exists()


def test_an_issue_is_read_with_its_comments(monkeypatch, capsys):
    github = StandIn()
    try:
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_TOKEN", *github.tokens)
        number = github.open_issue("[Bug]: 0.6.1 is much slower with acme/Lark-7B")
        github.add_comment(number, "For me 0.6.0 is fine.", "stranger")
        triage(f"{github.url}/{github.name}/issues/{number}")
    finally:
        github.stop()
    assert capsys.readouterr().out.endswith(
        "bisectbot run --good 0.6.0 --bad 0.6.1 --serve 'vllm serve acme/Lark-7B --host 127.0.0.1' --probe auto\n"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b" \r\n", "is empty"), (b"%PDF-1.7", "isn't text"), (10_000_001, "limit of 10 MB")],
)
def test_what_is_no_report_is_refused(content, cause):
    if content:
        Path("report").write_bytes(b"x" * content if isinstance(content, int) else content)
    with pytest.raises(Mistake, match=cause):
        triage("report")
