"""Whole reports, each with the difficulties of a real one."""

import json
import re
from pathlib import Path

import pytest
from packaging.version import Version

from bisectbot.probe.catalog import named_probes
from bisectbot.probe.header import read_header
from bisectbot.system.gpus import Gpu
from bisectbot.text import decode
from bisectbot.triage.proposal import propose
from bisectbot.triage.searches import search_with_probe

PROBES = {name: read_header(path.read_text(), path) for name, path in named_probes([]).items()}
NO_GOOD, FOLDER = "No good version", "model is a folder"
EXPECTED = {
    "source-build": {
        "good": [],
        "bad": ["0.5.3"],
        "probes": ["fp8_zero", "auto"],
        "params": {"quantization": "fp8", "max_num_seqs": "2"},
        "warnings": ["Contradiction: 0.5.3", NO_GOOD, "0.5.4 on", "built from source", "ARCH_LIST lacks 8.9", FOLDER],
        "found": {"gpu": "NVIDIA L4", "model": "/data/tuned-7b", "error": None},
    },
    "contradictions": {
        "good": ["0.6.3", "0.6.4.post1"],
        "bad": ["0.7.2", "0.7.0", "0.6.4"],
        "probes": ["preempt_illegal_access", "marlin_concurrent", "auto"],
        "params": {"dtype": "half"},
        "warnings": ["Contradiction: 0.6.4.post1", FOLDER],
        "found": {"gpu": "NVIDIA GeForce RTX 3090", "error": "CUDA: illegal memory access"},
    },
    "copied-page": {
        "good": [],
        "bad": ["0.7.1"],
        "probes": ["marlin_concurrent"],
        "params": {},
        "warnings": [NO_GOOD, "shows no request"],
        "found": {"gpu": "NVIDIA A10", "error": "CUDA: illegal memory access"},
    },
    "run-together": {
        "good": ["0.6.2"],
        "bad": ["0.6.5"],
        "probes": ["fp8_kv_first_request", "auto"],
        "params": {"model": "example/chat-70B", "kv_cache_dtype": "fp8_e4m3", "enforce_eager": "true"},
        "warnings": [],
        "found": {"gpu": None, "error": "AssertionError: fp8e4nv needs a newer card"},
    },
    "never-worked": {
        "good": [],
        "bad": ["c0ffee1"],
        "probes": ["sparse_fp8_gemm"],
        "params": {},
        "warnings": [NO_GOOD, "built from source"],
        "found": {"build": "source build", "error": "RuntimeError: Error Internal"},
    },
}


def report(name):
    return (Path(__file__).parent / "reports" / f"{name}.txt").read_text(encoding="utf-8")


def conclusions(*texts):
    proposal = propose(texts, PROBES, None)
    values = {(found.kind, found.value.replace(" ", "")) for found in proposal.findings}
    return proposal.good, proposal.bad, proposal.probes, proposal.search.words(), proposal.warnings, values


def gpu(name, capability):
    return Gpu("0", "GPU-0", name, Version(capability), 40, "550")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_report_gives_its_versions_probes_and_warnings(name):
    proposal, expected = propose([report(name)], PROBES, None), EXPECTED[name]
    for field in ("good", "bad", "probes"):
        assert getattr(proposal, field) == expected[field]
    assert proposal.search.params == expected["params"]
    warnings = [*proposal.warnings, *proposal.search.warnings]
    assert all(part in warning for part, warning in zip(expected["warnings"], warnings, strict=True))
    found = {finding.kind: finding.value for finding in proposal.findings}
    assert {kind: found.get(kind) for kind in expected["found"]} == expected["found"]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_finding_quotes_the_report(name):
    text = "".join(report(name).replace("，", ",").replace("：", ":").split())
    for finding in propose([report(name)], PROBES, None).findings:
        assert finding.words.strip("…").replace(" ", "") in text
        assert finding.kind not in ("good", "bad", "gpu", "model") or finding.value in finding.words


def full_width(mark):
    """With no space after it, as in Chinese. Brackets keep theirs."""
    return mark[0].translate(str.maketrans(".,:;()?!", "。，：；（）？！")).rstrip("" if mark[0][0] in "()" else " ")


SAVED_AS = {
    "Windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Chinese punctuation": lambda text: re.sub(r"\. |[,:;()?!] ?(?=\S)", full_width, text).encode(),
    "other spaces": lambda text: text.replace(" ", "\u00a0").replace("\n", " \n").encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_report_reads_the_same_however_it_was_saved(name, way):
    assert conclusions(decode(SAVED_AS[way](report(name)))) == conclusions(report(name))


def test_a_megabyte_of_log_hides_nothing():
    log = "".join(f"INFO 02-10 07:00:00 metrics.py:4] Generation: {n}.5 tokens/s, cache: 0.6%\n" for n in range(14_000))
    text = report("contradictions")
    assert len(log) > 1_000_000
    assert conclusions(text.replace("vllm serve", log + "vllm serve")) == conclusions(text)


def test_a_thread_too_long_to_read_says_so():
    comments = [f"Same error on 0.6.1 with machine {number} of ours." for number in range(3000)]
    assert any("wasn't read" in warning for warning in propose(["Crash", *comments], {}, None).warnings)


def test_what_gh_prints_reads_as_the_issue():
    issue = {"title": "Crash in 0.6.1", "body": None, "comments": [{"body": "0.6.0 works."}]}
    assert conclusions(json.dumps(issue))[:2] == (["0.6.0"], ["0.6.1"])


def test_settings_from_a_comment_without_an_author_are_flagged():
    proposal = propose(["It is much slower", "vllm serve example/m -tp 2"], PROBES, None)
    assert proposal.search.server.shell_text() == "vllm serve example/m -tp 2 --host 127.0.0.1"
    assert "comment 1, which may not be the reporter's" in proposal.warnings[-1]


@pytest.mark.parametrize(
    ("text", "params"),
    [
        ("vllm serve a/b --max_num_seqs=4 -q awq", {"model": "a/b", "max_num_seqs": "4", "quantization": "awq"}),
        ('args: ["--dtype", "half", "--no-enforce-eager"]', {"dtype": "half", "enforce_eager": "false"}),
        ("args:\n  - --kv-cache-dtype\n  - fp8", {"kv_cache_dtype": "fp8"}),
        ("export VLLM_ATTENTION_BACKEND=XFORMERS\nLLM('a/b')", {"model": "a/b", "attention_backend": "XFORMERS"}),
        (
            "LLM('a/b', dtype=torch.float16, max_num_seqs=count, quantization=None)",
            {"model": "a/b", "dtype": "float16"},
        ),
        ("INFO non-default args: {'model': 'a/b', 'max_num_seqs': 8}", {"model": "a/b", "max_num_seqs": "8"}),
        pytest.param("INFO args: Namespace(" + "other=None, " * 300 + "dtype='half')", {"dtype": "half"}, id="long"),
        ("It works with --enforce-eager.", {}),
        ("vllm serve $MODEL --dtype ${TYPE} --max-num-seqs 4$(id) --quantization 'x;rm' --model `id`", {}),
    ],
)
def test_settings_as_people_give_them(text, params):
    report = propose([f"It is much slower\n\n{text}"], PROBES, None).report
    assert search_with_probe(report, "throughput", PROBES["throughput"]).params == params


@pytest.mark.parametrize(
    ("gpus", "lacks"),
    [
        ([gpu("NVIDIA L40S", "8.9")], []),
        ([gpu("NVIDIA H100", "9.0")], ["report's GPU is NVIDIA L4"]),
        ([], ["this machine has no GPU"]),
    ],
)
def test_hardware_that_this_machine_lacks(gpus, lacks):
    usual = len(propose([report("source-build")], PROBES, None).warnings)
    warnings = propose([report("source-build")], PROBES, gpus).warnings[usual:]
    assert all(part in warning for part, warning in zip(lacks, warnings, strict=True))


def test_a_report_that_fits_no_probe_gets_none():
    proposal = propose(["The docs have a typo"], PROBES, None)
    assert (proposal.probes, proposal.is_complete(proposal.search)) == ([], False)
    assert proposal.line(proposal.search) == "bisectbot run --good auto --bad REV --probe FILE"


@pytest.mark.parametrize(
    ("text", "probes"),
    [
        ("vllm serve /m --kv-cache-dtype fp8\nModuleNotFoundError: No module named 'x'", []),
        ("vllm serve /m --kv-cache-dtype fp8\nIt dies on the first request.", ["fp8_kv_first_request"]),
        ("With --quantization fp8 the system prompt is ignored.", []),
        ("Every answer is !!!!!!!!!!!!", []),
        ("With --quantization fp8 every answer is !!!!!!!!!!!!", ["fp8_zero"]),
        ("We see preemptions with --num-gpu-blocks-override 64, and answers are cut short.", []),
        ("It was slower, too, before this:\nKeyError: 'rope'", []),
    ],
)
def test_a_probe_is_proposed_only_for_its_symptom(text, probes):
    proposed = propose([f"Something is off\n\n{text}"], PROBES, None).probes
    assert [name for name in proposed if name != "auto"] == probes


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("Error:\n[E101 09:00:00.1 store.cpp:9] [c10d] waited too long", "[c10d] waited too long"),
        ('ERROR 01-01 09:00:00 [a.py:1]   File "/a.py", line 1, in f\nERROR 01-01 09:00:00 [a.py:1]     raise', None),
        ("Successful requests:  64\nFailed requests:  0", None),
        ("The log ends in `KeyError: 'rope'` and nothing more.", "KeyError: 'rope'"),
        ('TypeError: Traceback (most recent call last):\n  File "/a.py", line 1\n    f()\nOSError: no', "OSError: no"),
    ],
)
def test_the_error_in_a_log_that_was_cut_or_quoted(text, error):
    findings = propose([f"It fails\n\n{text}"], {}, None).findings
    assert next((found.value for found in findings if found.kind == "error"), None) == error


@pytest.mark.parametrize(
    ("text", "warning"),
    [("ROCM Version                 : 6.3.1", "from ROCm"), ("ROCM Version : Could not collect", None)],
)
def test_a_report_from_another_platform_is_pointed_out(text, warning):
    warnings = [one for one in propose([f"Crash\n\n{text}"], PROBES, []).warnings if "report is from" in one]
    assert [warning in one for one in warnings] == ([True] if warning else [])
