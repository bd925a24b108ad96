"""What a comment gives under "To repeat it" must be enough, on a machine that has only a clone."""

import re
import shlex
from pathlib import Path

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from bisectbot.reports.html import result_html
from support.command import script
from support.inside import context, in_process
from support.pretending import BUG, PASS, Pretend
from support.repositories import git, line

SECRET = "a-very-secret-value"


def test_the_author_can_repeat_it_from_the_comment_alone(tmp_path, monkeypatch):
    repo, ours = line(tmp_path / "repo", 2), tmp_path / "my probes"
    script(ours / "limit.sh", "limit=$((LIMIT + VLLM_MORE))")
    probe = script(ours / "probe.sh", '. "$(dirname "$0")/limit.sh"\n[ "$(cat n)" -lt $limit ]')
    (ours / "my.yaml").write_text(f"env: {{LIMIT: 1, HF_TOKEN: {SECRET}}}\nprobe_dirs: [.]\nbot: {{users: [me]}}\n")
    monkeypatch.setenv("VLLM_MORE", "1")
    words = ["--repo", repo.path, "--good", "good", "--bad", "main", "--probe", probe, "--config", ours / "my.yaml"]
    search_id = in_process("run", *words, "--confidence", 0.9, "--json").json["id"]

    by_default = in_process("report", search_id, "--markdown").out
    assert "It also needs `limit.sh`" in by_default and "limit=" not in by_default and "-lt $limit" in by_default
    comment = in_process("report", search_id, "--markdown", "--embed-files").out
    in_process("report", search_id, "--html", "page.html", "--embed-files")

    to_repeat = comment.partition("**To repeat it.**")[2].partition("<details><summary>Steps")[0]
    on_the_page = Path("page.html").read_text().partition("<h2>To repeat it")[2].partition("</section>")[0]
    assert not [
        text for text in (to_repeat, on_the_page) if str(tmp_path) in text or SECRET in text or "limit=" not in text
    ]
    git(tmp_path, "clone", "-q", repo.path, "theirs")
    monkeypatch.chdir(tmp_path / "theirs")
    monkeypatch.delenv("VLLM_MORE")
    for name, text in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)\n```", to_repeat, re.M | re.S):
        Path(name).write_text(text + "\n")
    for name, value in re.findall(r"^export (\w+)=(.*)", to_repeat, re.M):
        monkeypatch.setenv(name, value)
    checks = [shlex.split(text, comments=True) for text in re.findall(r"^bisectbot (check .*)", to_repeat, re.M)]
    found = [in_process(*words, "--json").json for words in checks]
    assert [(one["commit"], one["verdict"]) for one in found] == [(repo[2], "bad"), (repo[1], "good")]


def test_a_commands_files_lose_their_folder_and_the_axes_name_commits(tmp_path):
    repo, probe = line(tmp_path / "repo", 40), script(tmp_path / "far" / "probe.sh", "true")
    runner = Pretend(lambda sha, _: BUG if int(runner.repository.read([(sha, "n")])[0]) >= 20 else PASS)
    request = Request(repo=str(repo.path), good="good", bad="bad", command=("sh", "-c", f"{probe} && true"), jobs=2)

    result = bisect(request, context(open_executor=runner))

    assert result.reproduction.search == "bisectbot run --good good --bad bad -- sh -c './probe.sh && true'"
    close_up = result_html(result).partition("Around the change")[2].partition("</figure>")[0]
    labels = re.findall(r'<text class="label"[^>]*>([^<]*)', close_up)
    assert {repo[16][:9], repo[24][:9], "2024-10-27", "2024-10-28"} <= set(labels)


def test_each_line_says_how_it_should_go_also_after_a_command(tmp_path):
    words = ["--repo", line(tmp_path / "repo", 1).path, "--good", "good", "--bad", "main", "--confidence", 0.9]
    search_id = in_process("run", *words, "--json", "--", "grep", "-q", "0", "n").json["id"]
    comment = in_process("report", search_id, "--markdown").out
    assert "# this commit: fails" in comment and "# its parent: passes" in comment
