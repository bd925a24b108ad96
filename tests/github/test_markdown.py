import re
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bisectbot.bot.commands import command_lines
from bisectbot.github.models import keys_in
from bisectbot.model.results import Cause, Check, CommitInfo, Measure, Outcome, Pin, Result, Run, Stretch
from bisectbot.reports.markdown import MAX_BYTES, result_markdown
from bisectbot.reports.scrubbing import scrub

PIECES = [
    *("@someone", "@org/team", "fixes #12", "GH-3", "a/b#4", "https://a.invalid/x", "&#64;x", "&commat;x", "$x$"),
    *("`", "``", "```", "~~~", "\n", "\r", "\n\n", " ", "    ", "\\", "*", "_", "|", "> ", "# ", "1. ", "- ", "word"),
    *("<b>", "</details>", "![a](b)", "[a](b)", "<!-- bisectbot:reply:1 -->", "/bisect cancel", "\u202e", "\u2028"),
]


def result_with(text, folder, outcome="culprit", count=1):
    """With `text` wherever a commit, a log or a user has a say."""
    (folder / "a.log").write_text(text)
    shas = [f"{number:040x}" for number in range(count)]
    return Result(
        id="abc",
        outcome=outcome,
        culprit=shas[0] if outcome == "culprit" else None,
        candidates=shas,
        **dict.fromkeys(("summary", "failure", "probe", "command"), text),
        advice=[text] * min(count, 50),
        repository="https://github.com/o/r.git",
        good=shas[0],
        size=count,
        commits={sha: CommitInfo(sha=sha, subject=text, author=text, time=0, tags=[text]) for sha in shas[:200]},
        runs=[Run(commit=sha, phase="search", verdict="fail", detail=text[:500], probe_log="a.log") for sha in shas],
        causes=[Cause(kind="env", name=text, good=text, bad=None)],
        checks=[Check(name="a check", state="noted", detail=text)],
        pins=[Pin(name=text, old=text, new=text, link=f"){text}")],
        metric=Measure(name=text, good=1, bad=2, noise=0),
        stretches=[Stretch(first=0, last=0, commit=shas[0], reason=text)],
        belief={0: 1.0},
        machine={"gpu": text},
        logs=str(folder),
    )


def assert_inert(comment):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(comment)
    inline = [child for token in blocks for child in token.children or ()]
    assert not re.search(r"@|#\d|GH-\d|://|\$", " ".join(token.content for token in inline if token.type == "text"))
    assert not {token.type for token in blocks + inline} & {
        *("image", "html_inline", "em_open", "s_open", "blockquote_open", "ordered_list_open", "table_open")
    }
    links = [token.attrs["href"] for token in inline if token.type == "link_open"]
    assert all(link.startswith("https://github.com/o/r/commit/") for link in links)
    html = "".join(token.content for token in blocks if token.type == "html_block")
    assert re.fullmatch(r"(<details><summary>[\w ,.:']+</summary>\n</details>\n)*", html)
    assert not command_lines(comment) and not keys_in(comment)


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), st.sampled_from(get_args(Outcome)))
def test_text_stays_text(tmp_path_factory, text, outcome):
    assert_inert(result_markdown(result_with(text, tmp_path_factory.getbasetemp(), outcome)))


@pytest.mark.parametrize("piece", ["😀", "`", "@a "])
def test_a_comment_stays_within_the_limit(tmp_path, piece):
    comment = result_markdown(result_with(piece * 3000, tmp_path, "range", count=300))
    assert 5000 < len(comment.encode()) <= MAX_BYTES and "and 280 more" in comment
    assert_inert(comment)


def test_a_subjects_pull_request_is_linked_in_its_own_repository_without_a_backlink(tmp_path):
    comment = result_markdown(result_with("Use `x` (#123)", tmp_path))
    assert "`` Use `x` (#123) ``" in comment and "(https://redirect.github.com/o/r/pull/123)" in comment


@pytest.mark.parametrize(
    "template",
    [
        "ghs_123456_{0}.{0}-{0}.{0}_{0}",
        *("ghp_{0}{0}", "github_pat_{0}{0}", "hf_{0}{0}{0}", "https://me:{0}@host/x", "Authorization: Bearer {0}"),
        *("--api-key={0}", "SOME_TOKEN={0}", "'password': '{0}'", "-----BEGIN RSA PRIVATE KEY-----\n{0}\n"),
        *("seen in the environment: {0}-x", "coloured: {0}\x1b[0m-x"),
    ],
)
def test_secrets_are_scrubbed(tmp_path, monkeypatch, template):
    monkeypatch.setenv("MY_SERVICE_KEY", "abc123DEF456-x")
    assert "abc123" not in result_markdown(result_with(template.format("abc123DEF456"), tmp_path))


def test_a_models_tokens_are_no_secret():
    line = "max_tokens=1000000, eos_token='<|endoftext|>', token: 151643, tokenizer='a/b', hf_overrides=None"
    assert scrub(line) == line
