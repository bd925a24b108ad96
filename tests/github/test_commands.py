import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.bot.commands import SETTINGS, SearchCommand, command_lines, parse_command
from bisectbot.errors import Mistake
from bisectbot.github.client import read_thread
from bisectbot.github.models import keys_in, marked, unmarked
from bisectbot.github.urls import IssueAddress, parse_issue

CLEAN = SearchCommand(settings={"good": "v1", "bad": "v2", "probe": "p"}, params={"batch": "4"})


@pytest.mark.parametrize(
    "body",
    [
        "/bisect good=v1 bad=v2 probe=p batch=4",
        "/bisect --good v1 --bad=v2 --probe p --set batch=4",
        "\ufeffThanks!\r\n  /Bisect\u00a0Good = v1, bad=`v2` probe=“p” batch=4  \r\nBye",
        "/bisect —good v1 —bad v2 —probe p batch＝4",
        "> /bisect cancel\n\n```\n/bisect help\n```\n/bisect good: v1 bad: v2 probe: p batch=4\n---",
        "- a list\n/bisect good=v1 bad=v2 probe=p batch=4",
    ],
)
def test_a_command_as_people_type_it(body):
    assert parse_command(command_lines(body)) == CLEAN


@pytest.mark.parametrize(
    "body",
    [
        *("> /bisect", "> quoted\n/bisect", "> > ```\n> > /bisect", "    /bisect", "\t/bisect", "`/bisect`"),
        *("```\n/bisect", "~~~sh\n/bisect\n~~~", "````\n```\n/bisect\n```\n````", "- ```\n  /bisect\n  ```"),
        *("`a\n/bisect\n`", "<!--\n\n/bisect\n\n-->", "<pre>\n\n/bisect\n</pre>", "see <code>\n/bisect\n</code>"),
        *("<blockquote>\n\n/bisect\n\n</blockquote>", "# /bisect", "use /bisect", "/bisection", "/bisect/x", ""),
    ],
)
def test_what_is_no_command(body):
    assert command_lines(body) == []


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("/bisect good=a good=b", "given twice"),
        ("/bisect good=", "has no value"),
        ("/bisect --good", "has no value"),
        ("/bisect good='a", "isn't closed"),
        ("/bisect cancel now", "stands alone"),
        ("/bisect --set batch", "KEY=VALUE"),
        ("/bisect help\n/bisect status", "2 commands"),
        ("/bisect " + "a" * 30_000, "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(body, named):
    with pytest.raises(Mistake, match=named):
        parse_command(command_lines(body))


@given(st.lists(st.sampled_from([*SETTINGS, "--", "set", "=", " ", "'", "\\", "`", "\n", ">", "\0", "x"])))
def test_any_line_is_a_command_or_a_mistake(pieces):
    if lines := command_lines("/bisect " + "".join(pieces)):
        try:
            assert all(parse_command(lines).settings.values())
        except Mistake as error:
            assert str(error).endswith((".", "?"))


@given(st.dictionaries(st.sampled_from(["batch", "metric", "a_b"]), st.from_regex(r"\A[a-z0-9]+([ ,:=][a-z]+)?\Z")))
def test_a_line_that_the_bot_offers_means_the_same_when_posted(params):
    order = SearchCommand(settings={"good": "HEAD~2", "bad": "0.5.4@abc", "probe": "p"}, params=params)
    assert parse_command(command_lines(order.line)) == order


@given(st.lists(st.text(min_size=1), unique=True))
def test_hidden_keys_come_back_as_they_went(keys):
    body = marked("```\n<!-- bisectbot:quoted -->\n```", *keys)
    assert (keys_in(body), body.count("--"), unmarked(body)[-3:]) == (keys, 2 + 2 * len(keys), "```")


@pytest.mark.parametrize(
    "text",
    [
        *("https://github.com/a/b.c/issues/7", "github.com/a/b.c/pull/7/files", "a/b.c#7"),
        *(" <https://www.github.com/a/b.c/issues/7#issuecomment-1>", "https://api.github.com/repos/a/b.c/issues/7"),
    ],
)
def test_an_issues_address_as_people_paste_it(monkeypatch, text):
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:9")  # only compared with
    assert parse_issue(text) == IssueAddress("a/b.c", 7)


def test_a_thread_is_read_without_a_token_and_only_from_the_named_server(github, monkeypatch):
    github.open_issue("Title", None)
    github.add_comment(1, "A comment", "stranger")
    github.add_comment(1, marked("The bot's own", "reply:1"), github.bot)
    with pytest.raises(Mistake, match="Set GITHUB_API_URL"):
        read_thread(f"https://elsewhere.invalid/{github.name}/issues/1")
    assert not github.requests
    monkeypatch.delenv("GITHUB_TOKEN")
    assert read_thread(f"https://github.com/{github.name}/issues/1") == ["Title\n\n", "A comment"]
