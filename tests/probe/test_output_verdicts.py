"""--bad-if, --good-if and --metric-regex."""

import pytest

from support.command import search
from support.inside import in_process
from support.repositories import line


@pytest.mark.parametrize(
    ("flags", "shell", "verdict"),
    [
        (["--bad-if", "^wrong$"], r"printf 'a\n\033[31mwrong\033[0m\n'", "bad"),
        (["--bad-if", "wrong"], "echo wrong; exit 125", "bad"),
        (["--bad-if", "wrong"], "echo right", "good"),
        (["--bad-if", "wrong"], "echo 'KeyError: 1'; exit 1", "untestable"),
        (["--good-if", "right"], "echo right", "good"),
        (["--good-if", "right"], "echo wrong", "bad"),
        (["--good-if", "right"], "echo right; exit 1", "bad"),
        (["--good-if", "right"], "exit 125", "untestable"),
        (["--good-if", "right", "--bad-if", "wrong"], "echo neither", "bad"),
        (["--metric-regex", r"took (\S+) s"], "echo took long s", "untestable"),
    ],
)
def test_one_run(tmp_path, flags, shell, verdict):
    repo = line(tmp_path / "repo", 1)
    assert (
        in_process("check", "bad", "--repo", repo.path, "--json", *flags, "--", "sh", "-c", shell).json["verdict"]
        == verdict
    )


def test_the_metric_is_the_first_group_of_the_last_match(tmp_path):
    repo, table = line(tmp_path / "repo", 1), "echo '|gsm8k|flexible|0.75|'; echo '|gsm8k|strict|1,234.5|'"
    words = ["--metric-regex", r"gsm8k\|\w+\|([\d.,]+)(\|)", "--", "sh", "-c", table]
    assert in_process("check", "bad", "--repo", repo.path, "--json", *words).json["values"] == [1234.5]


def test_a_search_follows_the_match_and_not_another_failure(tmp_path):
    repo = line(tmp_path / "repo", 4)
    shell = "case $(cat n) in 1) exit 1;; 3) echo wrong; exit 1;; 4) echo wrong;; esac"
    assert in_process(*search(repo, "--bad-if", "wrong", "--", "sh", "-c", shell)).json["culprit"] == repo[3]


def test_a_search_follows_a_number_in_a_table(tmp_path):
    repo = line(tmp_path / "repo", 3, lambda number: {"table": f"|score|{0.8 if number < 2 else 0.4}|"})
    result = in_process(*search(repo, "--metric-regex", r"score\|([\d.]+)", "--", "cat", "table")).json
    assert (result["culprit"], result["metric"]["bad"]) == (repo[2], 0.4)
