"""The page, in a real browser, and the log, in real git."""

import os
import re
import shutil
import subprocess

import pytest

from support.command import script, search
from support.inside import in_process
from support.repositories import Repo, git, line

SCRIPT = "<script>document.title = 'ran'</script><img src=x onerror=\"document.title = 'ran'\"></pre>"


def searched(tmp_path, repo, probe, *flags, **ends):
    words = search(
        repo, "--confidence", 0.9, "--probe", script(tmp_path / "probe.sh", f"n=$(cat n)\n{probe}"), *flags, **ends
    )
    return in_process(*words).json


def page(tmp_path, result):
    assert in_process("report", result["id"], "--html", "page.html").status == 0
    return (tmp_path / "page.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_chromium_a_logs_script_stays_text(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"n": "0"}, tag="good")
    repo.commit({"n": "1", "<b>.py": ""}, subject=SCRIPT, tag="bad")
    (tmp_path / "log").write_bytes(f"OSError: {SCRIPT}\nghp_{'a' * 36} \x1b]0;x\x07".encode() + b"\xff\n")
    text = page(tmp_path, searched(tmp_path, repo.save(), f'[ $n = 0 ] || ! cat "{tmp_path}/log"'))
    # The page's own policy would stop a script, and so hide a fault in the escaping.
    (tmp_path / "open.html").write_text(re.sub('<meta http-equiv="Content-Security-Policy".*>', "", text))

    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    words = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/profile", "--dump-dom", *quiet]
    dom = subprocess.run(["chromium", *words, (tmp_path / "open.html").as_uri()], capture_output=True, text=True).stdout

    assert "is the first bad commit.</title>" in dom
    assert re.search(r"<pre class=\"log\">OSError: &lt;script&gt;document.title = 'ran'&lt;/script&gt;", dom)
    assert not re.search(r"<(script|img|b|link)\b|ghp_a|\x1b", dom)
    assert not re.search(r"""(href|src)=["']|url\((?!#)|@import""", text)


@pytest.mark.slow
def test_the_page_of_a_range_draws_what_happened(tmp_path):
    repo = line(tmp_path / "repo", 30)
    (tmp_path / "bisectbot.yaml").write_text("build: {command: 'true'}")
    result = searched(tmp_path, repo, "[ $n = 20 -o $n = 21 ] && exit 125; [ $n -lt 21 ]")

    text = page(tmp_path, result)

    assert text.index("one of 3 commits") < text.index(repo[22][:9]) < text.index("<svg")
    close_up = text.partition("Around the change")[2].partition("</figure>")[0]
    assert [close_up.count(f'class="{kind}"') for kind in ("belief", "untestable")] == [3, 1]
    assert re.search(rf"{repo[19][:9]} passes (\d+) of \1<", close_up)
    assert f"{repo[22][:9]} was built" in close_up

    (tmp_path / "log").write_text(in_process("report", result["id"], "--git-bisect-log").out)
    said = subprocess.run(["git", "bisect", "replay", "../log"], cwd=repo.path, capture_output=True, text=True).stdout
    assert set(re.findall(r"^[0-9a-f]{40}$", said, re.M)) == set(result["candidates"])


def test_the_page_of_a_metric_has_each_value(tmp_path):
    result = searched(tmp_path, line(tmp_path / "repo", 2), "echo speed: $((n < 2 ? 100 : 80))", "--metric", "speed")

    text = page(tmp_path, result)

    assert len(re.findall(r": (100|80)</title>", text)) == result["runs"]
    assert "-20.0%" in in_process("report", result["id"], "--markdown").out


@pytest.mark.slow
@pytest.mark.parametrize(("ends", "word"), [({}, "bad"), ({"good": "bad", "bad": "good"}, "fixed")])
def test_git_replays_the_log_to_the_same_commit(tmp_path, ends, word):
    repo = line(tmp_path / "repo", 5)
    result = searched(tmp_path, repo, f"[ $n {'-ge' if ends else '-lt'} 3 ]", **ends)

    (tmp_path / "log").write_text(in_process("report", result["id"], "--git-bisect-log").out)

    assert f"{repo[3]} is the first {word} commit" in git(repo.path, "bisect", "replay", tmp_path / "log").replace(
        "'", ""
    )


def test_a_search_that_stopped_at_its_ends_still_has_a_page(tmp_path):
    result = searched(tmp_path, line(tmp_path / "repo", 1), "exit 125")

    assert "can&#39;t be tested" in page(tmp_path, result)
    assert "Can't write" in in_process("report", result["id"], "--html", "no/folder/page.html").err
