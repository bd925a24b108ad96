"""The versions said to work and to fail."""

import pytest

from bisectbot.triage.proposal import propose

ENV = "vLLM Version: 0.6.1\n"


def read(text):
    """¶ starts a comment."""
    return propose(f"Something is off\n\n{text}".split("¶"), {}, None)


def versions(text):
    proposal = read(text)
    return proposal.good, proposal.bad


@pytest.mark.parametrize(
    "text",
    [
        "works on 0.6.0, 0.6.1 crashes",
        "Good: v0.6.0 Bad: v0.6.1",
        "Last known good version: 0.6.0\nFirst bad version: 0.6.1",
        "**Working versions:**\n- 0.6.0\n\n**Broken versions:**\n- 0.6.1",
        "| version | result |\n| v0.6.0 | ✅ |\n| v0.6.1 | ❌ |",
        "v0.6.0 -> OK\nv0.6.1 -> crash",
        "This happens in 0.6.1 but not in 0.6.0.",
        "The model loads on 0.6.0 but not on 0.6.1.",
        "vllm-0.6.0 is fine for me while vllm-0.6.1 isn't.",
        "It used to work in 0.6.0 and no longer works in 0.6.1.",
        "It worked with 0.6.0. After upgrading to 0.6.1 the server hangs.",
        "I upgraded from 0.6.0 to 0.6.1 and now get an OOM.",
        "Throughput regressed between v0.6.1 and v0.6.0",
        "0.6.1 is a third slower than 0.6.0",
        "0.6.0 is faster than 0.6.1",
        "Regression: v0.6.0 -> v0.6.1",
        "The answers differ between 0.6.0 and 0.6.1.",
        "Memory use has grown since 0.6.1 (vs 0.6.0)",
        "Did the default change from 0.6.0 to 0.6.1?",
        "Start-up takes a minute longer in v0.6.1 compared to the old v0.6.0",
        "A slow-down in 0.6.1 vs 0.6.0. The fault is in batching: for one request 0.6.0 and 0.6.1 are equally slow.",
        "The new version (0.6.1) cannot load it, but the old version (0.6.0) can do that.",
        "vllm==0.6.1\nThe limit isn't applied correctly as in 0.6.0",
        "We run 0.6.0. A trial upgrade to 0.6.1 has just begun.",
        "| vLLM | flashinfer | tok/s |\n|---|---|---|\n| 0.6.1 | 0.2.2 | 40 |\n| 0.6.0 | 0.1.6 | 90 |",
        "| | v0.6.0 | v0.6.1 |\n|--|--|--|\n| xformers | 0.3.1 | 0.3.2 |\n| outcome | passes | hangs |",
        "Last good | First bad | GPU\n-- | -- | --\n0.6.0 | 0.6.1 | L4",
        "I can't reproduce it on v0.6.0, only on v0.6.1.",
        "It works in 0.6.0 with CUDA 12.1 but fails in 0.6.1+cu118 with CUDA 11.8.",
        "`vllm/vllm-openai:v0.6.0` works but `vllm/vllm-openai:v0.6.1` does not work",
        "Works in v0.6.0, broken in v0.6.1 - any idea why?",
        "We have served this model for months, and it has never once crashed on\n0.6.0. With 0.6.1 it hangs.",
        "0.6.0 可以正常运行，0.6.1 就报错了。",
        "从0.6.0升级到0.6.1之后就崩溃了",
        "vllm0.6.1无法启动，回退到0。6。0就好了",
        "在０．６．０版本没有这个问题；0.6.1版本会出现",
        "vLLM Version: 0.6.0\n0.6.0 is fine; 0.6.1 segfaults.",
        "vLLM Version: 0.6.1 (failing) vs 0.6.0 (working)",
        "It happens somewhere between 0.6.0 (works well) 0.6.1 (gibberish).",
        "This works fine until v0.6.0. But after upgrading to v0.6.1 it runs out of memory.",
        "The issue is there since 0.6.1. It works well on 0.6.0, but every later one would time out.",
        "In v 0.6.0 sleep frees 20 GB. It is broken since 0.6.1.",
        ENV + "It worked on 0.6.0 (regression)",
        ENV + "I downgraded to 0.6.0 and the problem went away.",
        "vLLM Version: 0.6.0\nThe upgrade to 0.6.1 brought a crash.",
        ENV + "¶0.6.0 is fine try that",
        ENV + "On 0.6.0 this works fine, on 0.6.1 it returns 200 OK.",
        ENV + "On 0.6.0 this works fine on 0.6.1 it returns 200",
        ENV + "We had to roll back to 0.6.0.",
        ENV + "I tried 0.6.0. It works.",
        ENV + "The crash does not seem to occur with 0.6.0",
        ENV + "The error is not raised in 0.6.0",
        ENV + "This is a regression from v0.6.0.",
        ENV + "If I use 0.6.0, there is no such error.",
        ENV + "This model crashes, while it worked on 0.6.0.",
        ENV + "¶Going back to 0.6.0 fixed it, but it is slower.",
    ],
)
def test_ways_to_say_that_one_works_and_the_next_fails(text):
    assert versions(text) == (["0.6.0"], ["0.6.1"])


@pytest.mark.parametrize(
    "text",
    [
        "I downgraded to 0.6.0 but the problem persists.",
        "Downgrading to 0.6.0 didn't help.",
        "I went from 0.6.1 back to 0.6.0 and it still crashes.",
        "| 0.6.1 | crash |\n| 0.6.0 | crash |",
        "I also tried 0.6.0. Same error.",
        "I also tried downgrading to 0.6.0, no luck.",
        "¶Same problem here.\nversoin: 0.6.0",
        "¶我也遇到了，我的vllm版本是0.6.0。",
    ],
)
def test_ways_to_say_that_another_fails_too(text):
    assert versions(ENV + text) == ([], ["0.6.1", "0.6.0"])


@pytest.mark.parametrize(
    "text",
    [
        "¶Does 0.6.0 work for you?",
        "¶Try downgrading to 0.6.0.",
        "¶Downgrade to 0.6.0.",
        "¶This should be fixed in 0.6.2.",
        "¶We are working on the 0.6.2 release.",
        "¶Good catch, 0.6.0 added this flag.",
        "¶> 0.6.0 works\n\nNot for me.",
        "¶/bisect good=0.6.0 bad=0.6.2",
        "¶I get sound output.\nvLLM Version: 0.6.2",
        "The crash dump mentions a model saved by vllm 0.6.0.",
        "I haven't tested whether 0.6.0 works.",
        "I downgraded to 0.6.0 and saw no difference at all",
        "0.6.0 works with --enforce-eager.",
        "On vllm 0.6.0 Llama works, but Qwen crashes.",
        "It works with torch 2.3.1, xformers 0.0.27 and triton 0.4.1.",
        "Downgrading outlines from 0.1.1 to 0.0.46 fixed it.",
        "With flashinfer 0.1.6，there were no issues.",
        "FlashInfer works for me on 0.2.2.",
        "vllm-flash-attn 0.5.4 works, and so does vllm-ascend==0.7.3.",
        "Version 0.5.4 of somelib works.",
        "Upgrading somelib to 0.5.4 fixed it.",
        "somelib回退到0.5.4就正常了",
        "It works with a temperature of 0.7, and crashes at 0.9 on 127.0.0.1.",
        "WARNING 01-02 03:04:05 old.py:6] This fails since v0.5.0",
    ],
)
def test_what_is_no_report_on_a_vllm_version_is_not_taken(text):
    assert versions(ENV + text) == ([], ["0.6.1"])


@pytest.mark.parametrize(
    ("text", "bad"),
    [
        ("vLLM Version                 : 0.10.1.1", "0.10.1.1"),
        ("vLLM Version: 0.5.4@" + "9b" * 20, "0.5.4"),
        ("vLLM Version: 0.1.dev12+gabc1234.d20250103", "abc1234"),
        ("vLLM Version: 0.6.2.dev0 (git sha: abc1234)", "abc1234"),
        ("INFO 01-02 03:04:05 llm.py:6] Initializing a V1 LLM engine (v0.9.0rc1) with config:", "0.9.0rc1"),
        ("vllm            0.5.3.post1\nvllm-flash-attn    2.5.9.post1", "0.5.3.post1"),
        ("docker run vllm/vllm-openai:v0.15.1-cu130 --port 80", "0.15.1"),
        ("It crashes since vLLM0.6.4post1", "0.6.4.post1"),
        ("It crashes on main at abc1234, that is commit abc1234def.", "abc1234def"),
        ("vllm 0.8 crashes. I have vllm==0.8.5", "0.8.5"),
        ("vLLM Version: 0.6.2.dev0", None),
        ("vLLM Version: N/A\nPyTorch version: 2.5.1", None),
    ],
)
def test_spellings(text, bad):
    assert versions(text) == ([], [bad] if bad else [])


def test_the_version_in_use_stays_bad_when_a_newer_one_fails_too():
    assert versions(ENV + "I upgraded, and 0.6.2 crashes too.") == ([], ["0.6.1", "0.6.2"])


def test_an_older_version_fails_too_if_the_report_insists():
    assert versions(ENV + "It has been broken since 0.5.4.") == ([], ["0.6.1", "0.5.4"])


@pytest.mark.parametrize(
    "text",
    [
        "Before:\ndocker run vllm/vllm-openai:v0.6.0 a/b\nAfter:\ndocker run vllm/vllm-openai a/b",
        "We ran 0.6.0 for months. After pulling the latest image it fails.",
        "We serve it on 0.6.0 all day, but in the latest release it crashes.",
        "Unlike 0.6.0, the new release throws an OOM.",
        "Memory: 20 GB on 0.6.0, OOM on main",
        "The only way to avoid the error is to use 0.6.0.",
    ],
)
def test_the_only_version_with_a_number_may_be_the_good_one(text):
    assert versions(text)[1] in ([], ["main"])


@pytest.mark.parametrize(
    "text",
    [
        "vllm==0.6.1\nThe latest version hangs.",
        "0.6.1 hangs, and the nightly still does.",
        "Just using Docker image 0.6.1\n\nimage: vllm/vllm-openai:latest",
        "I have 0.6.1 and torch.\n\n# Take the latest token.",
        "My work is done in vllm/vllm-openai:v0.6.1.",
    ],
)
def test_the_latest_may_be_the_one_with_the_number(text):
    assert versions(text) == ([], ["0.6.1"])


def test_any_word_may_stand_before_a_version_in_the_title():
    proposal = propose(["Marlin slowdown 0.6.0 -> 0.6.1 with xgrammar 0.1.7"], {}, None)
    assert (proposal.good, proposal.bad) == (["0.6.0"], ["0.6.1"])


def test_a_table_gives_the_hash_of_each_build():
    table = "| Build | Commit | |\n|-|-|-|\n| 0.6.0 | `abc1234` | no error |\n| 0.6.1.dev9 | def5678 | ❌ |"
    assert versions(table) == (["abc1234"], ["def5678"])


def test_an_upgrade_that_cured_it_makes_the_newer_good():
    assert versions("Upgrading from 0.6.0 to 0.6.1 fixed it.") == (["0.6.1"], ["0.6.0"])


def test_praise_for_the_newer_of_two_makes_neither_bad():
    text = "0.6.0 is faster than 0.5.4, and the drop is between 0.6.0 and 0.6.1."
    assert versions(text) == (["0.6.0"], ["0.6.1"])


def test_a_good_end_with_no_verdict_is_called_a_guess():
    proposal = read("We run 0.6.0. A trial upgrade to 0.6.1 has just begun.")
    assert "doesn't say that 0.6.0 works" in proposal.warnings[0]


def test_one_word_against_another_gives_neither():
    proposal = read(ENV + "¶0.6.0 works.¶0.6.0 crashes too.")
    assert (proposal.good, proposal.bad) == ([], ["0.6.1"])
    assert proposal.warnings[0].startswith("Contradiction: 0.6.0")


def test_the_good_version_that_leaves_least_to_search_comes_first():
    assert versions(ENV + "0.5.4, 0.6.0 and 0.7.0 work.")[0] == ["0.6.0", "0.5.4", "0.7.0"]


def test_a_later_good_version_makes_it_a_search_for_the_fix():
    proposal = read(ENV + "¶Upgrading to 0.6.2 solved it for me.")
    assert proposal.good == ["0.6.2"]
    assert "finds the fix" in proposal.warnings[0]


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("It came between `abc1234` (starts fine) and `def5678` (crashes).", ["abc1234"], ["def5678"]),
        ("0.7.1 hangs. Going back to 0.6.x solves it.", ["0.6.0"], ["0.7.1"]),
        ("0.7.1 hangs. Going back to v0.6.* solves it.", ["0.6.0"], ["0.7.1"]),
        ("It is slow on v0.7.1 compared to our builds like 0.1.dev9+gabc1234", ["abc1234"], ["0.7.1"]),
        ("0.6.0 works. The main branch is broken.", ["0.6.0"], ["main"]),
        ("The nightly of 2026-03-09 works, but that of 2026-03-11 hangs.", ["2026-03-09"], ["2026-03-11"]),
        ("It broke between 2026-03-09 and 2026-03-11.", ["2026-03-09"], ["2026-03-11"]),
        ("[CI Failure]: x\n- Last green: 2026-03-09\n- First red: 2026-03-10", ["2026-03-09"], ["2026-03-10"]),
        ("It has failed since #4321.", [], ["#4321"]),
        (ENV + "It has failed since #4321, and I saw it on 2026-03-11.", [], ["0.6.1"]),
        (
            "[CI Failure]: x\nLast green: #4710 at 3fd2b0d21\nFirst red: 9ab2b0d21",
            ["3fd2b0d21"],
            ["9ab2b0d21"],
        ),
        ("From 0.6.1 to 0.6.2 it is slower than 0.6.0.", ["0.6.0"], ["0.6.1", "0.6.2"]),
        ("0.6.0 works. 0.6.4, 0.6.2 and 0.7.0 crash.", ["0.6.0"], ["0.6.2", "0.6.4", "0.7.0"]),
    ],
)
def test_hashes_dates_main_and_pull_requests_as_ends(text, good, bad):
    assert versions(text) == (good, bad)
