"""What `shrink` keeps, drops and refuses, from the request to the result."""

import json
import random
import shlex

import pytest

from bisectbot.commands.shrink_search import shrink_search
from bisectbot.errors import MachineFault, Mistake
from bisectbot.model.variants import EAGER, PACKED, SHRUNK
from bisectbot.reports.shrinking import shrunk_json, shrunk_markdown
from bisectbot.serving.line import ServeLine
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.command import script
from support.inside import in_process
from support.shrinking import CRASH, PADDING, needs_experts_and_lora

LINE = f"{PADDING} --enable-lora"
SAVINGS = {"load-format", "hf-overrides", "enforce-eager", "max-model-len"}
ON_A_CPU = {"target": "cpu"}  # where any number of processes fits


def options_of(shrunk):
    return {option.name for option in ServeLine(shrunk.serve).options}


def cures_of(shrunk):
    return [cure.change for cure in shrunk.cures]


def test_it_reaches_a_small_model_with_the_one_option_that_matters(lab):
    shrunk = lab.shrink(needs_experts_and_lora, f"-tp 8 {LINE}", ON_A_CPU)

    assert (shrunk.outcome, shrunk.proven, shrunk.failure) == ("shrunk", True, CRASH)
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}
    overrides = json.loads(ServeLine(shrunk.serve).value("hf-overrides"))
    assert overrides == {"num_hidden_layers": 4, "n_routed_experts": 16}
    assert {"--tensor-parallel-size", "--seed"} < set(shrunk.removed)
    assert cures_of(shrunk) == ["without --enable-lora"]
    assert shrunk.runs == len(lab.runs)
    assert in_process("status", shrunk.id, "--json").json["cures"] == ["without --enable-lora"]
    assert [one["state"] for one in in_process("status", "--json").json["searches"]] == ["finished"]


@pytest.mark.slow
def test_a_step_that_fails_alike_at_the_good_end_is_refused(lab):
    def outcome(run):
        looks_alike = not run.has("block-size") or run.has("hf-overrides")
        return CRASH if looks_alike else needs_experts_and_lora(run)

    shrunk = lab.shrink(outcome, LINE)
    assert options_of(shrunk) == SAVINGS - {"hf-overrides"} | {"enable-lora", "block-size"}


def test_another_error_is_neither_the_failure_nor_a_cure(lab):
    def outcome(run):
        return needs_experts_and_lora(run) if run.has("dtype") else "ValueError: no such type"

    shrunk = lab.shrink(outcome, LINE, good=None, any_failure=True)
    assert options_of(shrunk) == SAVINGS | {"enable-lora", "dtype"}
    assert cures_of(shrunk) == ["without --enable-lora"]


def test_options_that_need_each_other_go_together(lab):
    def outcome(run):
        is_half = run.has("seed") != run.has("dtype")
        return "ValueError: give both" if is_half else needs_experts_and_lora(run)

    assert options_of(lab.shrink(outcome, "--seed 1 --enable-lora --dtype half")) == SAVINGS | {"enable-lora"}


def test_the_usual_switches_are_cures(lab):
    def outcome(run):
        is_off = run.has("enforce-eager") or "--no-enable-prefix-caching" in run.line.text
        return CRASH if run.is_bad and not is_off else None

    cures = {cure.change: cure.subsystem for cure in lab.shrink(outcome, "").cures}
    assert cures == {
        "with --enforce-eager": "compilation or CUDA graphs",
        "with --no-enable-prefix-caching": "prefix caching",
    }


@pytest.mark.slow
def test_the_request_and_the_load_are_cut_down(lab):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "a b c d ☃ e f g"}]
    tools = [{"function": {"name": "f", "strict": True}}, {"function": {"name": "g"}}]
    body = {"messages": messages, "seed": 3, "tools": tools, "max_tokens": 500}

    def outcome(run):
        text = json.dumps(run.body, ensure_ascii=False)
        shows = "☃" in text and "strict" in text and int(run.params["concurrency"]) > 2
        return CRASH if run.is_bad and shows else None

    shrunk = lab.shrink(outcome, "", probe="request", params={"body": json.dumps(body), "concurrency": "16"})
    assert json.loads(shrunk.params["body"]) == {
        "messages": [{"role": "user", "content": "☃ "}],
        "tools": [{"function": {"strict": True}}],
        "max_tokens": 1,
    }
    assert shrunk.params["concurrency"] == "4"
    assert {"without body.tools", "with concurrency 1"} <= set(cures_of(shrunk))


@pytest.mark.slow
def test_a_shell_clients_request_is_cut_down_too(lab):
    body = json.dumps({"prompt": "it's \ud800", "seed": 1, "logit_bias": dict.fromkeys(map(str, range(5000)), 1)})
    script = f"bench --num-prompts=50 && curl $BISECTBOT_URL/v1/completions -d {shlex.quote(body)} | cat"

    def outcome(run):
        return CRASH if run.is_bad and "\\ud800" in run.command[2] and '"4321"' in run.command[2] else None

    shrunk = lab.shrink(outcome, "", command=("sh", "-c", script))
    small = """'{"prompt": "\\ud800", "logit_bias": {"4321": 1}}'"""
    assert shrunk.client[2] == f"bench --num-prompts=1 && curl $BISECTBOT_URL/v1/completions -d {small} | cat"
    assert "http://127.0.0.1:8000/v1/completions" in shrunk.request


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("curl $BISECTBOT_URL -H 'A: b'", "curl http://127.0.0.1:8000 -H 'A: b'"),
        ("curl $BISECTBOT_URL || exit 1", "sh -c 'curl http://127.0.0.1:8000 || exit 1'"),
    ],
)
def test_a_lone_curl_is_printed_without_its_shell(lab, script, printed):
    assert lab.shrink(lambda _: CRASH, "", good=None, command=("sh", "-c", script)).request == printed


@pytest.mark.parametrize("insists", [True, False])
def test_the_models_name_in_a_request_costs_one_run(lab, insists):
    def outcome(run):
        if insists and "model" not in run.body:
            return "ValueError: a field is missing"
        return CRASH if run.is_bad else None

    body = json.dumps({"model": "m", "prompt": "Hi", "seed": 1, "user": "u", "top_k": 5})
    shrunk = lab.shrink(outcome, "", good=None, probe="request", params={"body": body})
    assert set(json.loads(shrunk.params["body"])) == ({"model", "prompt"} if insists else {"prompt"})
    assert len({run.params["body"] for run in lab.runs if "model" not in run.body}) == 1


@pytest.mark.parametrize("good", ["good", None])
def test_a_wrong_answer_keeps_its_weights_and_what_the_right_answer_needs(lab, good):
    def outcome(run):
        is_right = run.has("chat-template") and "France" in run.body["prompt"] and not run.is_bad
        return None if is_right else "the reply doesn't match 'Paris'"

    params = {"body": '{"prompt": "The capital of France is"}', "match": "Paris"}
    shrunk = lab.shrink(outcome, "--chat-template x --block-size 32", good=good, probe="request", params=params)
    assert options_of(shrunk) == {"chat-template", "enforce-eager", "max-model-len"}
    assert "France" in shrunk.params["body"]
    assert not any(run.has("load-format") for run in lab.runs)


def test_without_a_good_end_a_request_keeps_what_should_be_refused(lab):
    params = {"body": '{"prompt": "Hi", "top_k": -5}', "status": "400"}
    wrong = "the reply has HTTP status 200, not 400"
    assert lab.shrink(lambda _: wrong, "", good=None, probe="request", params=params).params == params


def test_without_a_good_end_a_lack_of_memory_keeps_what_bounds_memory(lab):
    shrunk = lab.shrink(lambda _: "RuntimeError: CUDA out of memory", "--max-num-seqs 8 --seed 1", good=None)
    assert options_of(shrunk) == {"max-num-seqs", "enforce-eager"}


@pytest.mark.slow
def test_a_score_keeps_its_change_on_each_candidates_own_scale(lab):
    def outcome(run):
        scale = 3.0 if run.has("enforce-eager") else 1.0
        return scale * (2 if run.is_bad and run.has("enable-lora") else 1)

    shrunk = lab.shrink(outcome, "--seed 1 --enable-lora", metric="score", confidence=0.9)
    assert options_of(shrunk) == {"enable-lora", "enforce-eager", "max-model-len"}
    assert cures_of(shrunk) == ["without --enable-lora"]


@pytest.mark.slow
def test_an_intermittent_failure_gets_enough_runs(lab):
    rng = random.Random(1)
    shrunk = lab.shrink(lambda run: needs_experts_and_lora(run) if rng.random() < 0.5 else None, LINE)
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}
    assert cures_of(shrunk) == ["without --enable-lora"]


@pytest.mark.parametrize(("outcome", "ending"), [(lambda _: None, "not_reproduced"), (lambda _: CRASH, "good_fails")])
def test_nothing_is_shrunk_unless_the_ends_differ(lab, outcome, ending):
    shrunk = lab.shrink(outcome, LINE)
    assert (shrunk.outcome, shrunk.serve) == (ending, "")


@pytest.mark.slow
def test_the_budget_gives_the_best_so_far_and_the_same_request_goes_on(lab):
    early = lab.shrink(needs_experts_and_lora, LINE, max_runs=6)
    assert (early.outcome, early.proven) == ("unfinished", False)
    assert "hf-overrides" in options_of(early) and "isn't confirmed" in early.summary

    whole = lab.shrink(needs_experts_and_lora, LINE)
    made = len(lab.runs)
    assert (whole.id, whole.runs) == (early.id, made)
    assert lab.shrink(needs_experts_and_lora, LINE) == whole and len(lab.runs) == made
    assert lab.shrink(needs_experts_and_lora, LINE, fresh=True).runs == made


def test_candidates_run_side_by_side_and_the_result_alone(lab):
    lab.width = 8
    shrunk = lab.shrink(needs_experts_and_lora, LINE)
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}
    assert max(map(len, lab.executor.waves)) == 8
    assert {run.is_bad for run in lab.runs if run.line.text == shrunk.serve and not run.shortcuts} == {True, False}


@pytest.mark.slow
@pytest.mark.parametrize("beside_others", [lambda _: None, lambda run: CRASH if run.is_bad else None])
def test_runs_side_by_side_that_mislead_change_nothing(lab, beside_others):
    lab.width = 8
    shrunk = lab.shrink(lambda run: beside_others(run) if run.shortcuts else needs_experts_and_lora(run), LINE)
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}


def test_a_server_that_is_too_large_is_built_up_from_its_configuration(lab):
    def outcome(run):
        if run.model["n_routed_experts"] < 256:
            return "ValueError: another bug" if run.is_bad else None
        return needs_experts_and_lora(run)

    shrunk = lab.shrink(outcome, f"-tp 8 {LINE}", hint_texts=(f"It says:\n{CRASH}\n",))
    assert (shrunk.failure, shrunk.original_ran) == (CRASH, False)
    assert "The original was never run: it needs 8 GPUs" in shrunk.summary
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}
    assert all(run.line.value("load-format") == "dummy" for run in lab.runs)


def test_a_small_model_runs_alone_only_as_the_result_and_its_cure(lab):
    lab.width = 4
    shrunk = lab.shrink(needs_experts_and_lora, f"-tp 8 {LINE}", hint_texts=(CRASH,))
    assert options_of(shrunk) == SAVINGS | {"enable-lora"}
    assert [job.variant.shortcuts for job in lab.executor.waves[0]] == [(PACKED, EAGER)] * 3
    alone = [(run.is_bad, run.has("enable-lora")) for run in lab.runs if not run.shortcuts]
    assert alone == [(True, True), (False, True), (True, False)]

    made = len(lab.runs)
    result = lab.search(needs_experts_and_lora, f"-tp 8 {LINE}", hint_texts=(CRASH,))
    assert (result.culprit, result.reused_runs > 0) == (lab.repo[5], True)
    assert {run.line.text for run in lab.runs[made:]} == {shrunk.serve}


@pytest.mark.parametrize("beside_others", [lambda _: None, lambda run: CRASH if run.is_bad else None])
def test_a_small_model_whose_runs_side_by_side_mislead_is_shrunk_alone(lab, beside_others):
    def outcome(run):
        return beside_others(run) if run.shortcuts else needs_experts_and_lora(run)

    lab.width = 4
    shrunk = lab.shrink(outcome, "-tp 8 --seed 1 --enable-lora", hint_texts=(CRASH,))
    assert (shrunk.proven, options_of(shrunk)) == (True, SAVINGS | {"enable-lora"})


def test_too_large_a_server_needs_the_reports_error(lab):
    with pytest.raises(Mistake, match="--hint FILE"):
        lab.shrink(needs_experts_and_lora, f"-tp 8 {LINE}")
    with pytest.raises(MachineFault, match=r"none of .* small versions shows the report's error"):
        lab.search(needs_experts_and_lora, f"-tp 8 {LINE}", hint_texts=("KeyError: 'another bug'",))


def test_a_search_runs_the_small_workload_and_proves_with_the_original(lab):
    lab.width = 4
    result = lab.search(needs_experts_and_lora, LINE)
    assert result.culprit == lab.repo[5]
    assert {run.shortcuts[:2] for run in result.runs if run.phase == "search"} == {(SHRUNK, PACKED)}
    assert {4, 5} <= {run.number for run in lab.runs if not run.shortcuts and not run.has("load-format")}

    shrunk = shrink_search(result.id, lab.context(needs_experts_and_lora))
    assert (shrunk.commit, shrunk.good, cures_of(shrunk)) == (lab.repo[8], lab.repo[4], ["without --enable-lora"])


@pytest.mark.slow
def test_a_small_workload_that_broke_earlier_blames_no_commit(lab):
    def outcome(run):
        return CRASH if run.has("hf-overrides") and run.number >= 2 else needs_experts_and_lora(run)

    assert lab.search(outcome, LINE).culprit == lab.repo[5]


def test_a_search_whose_original_is_too_large_says_that_it_never_ran(lab):
    result = lab.search(needs_experts_and_lora, f"-tp 8 {LINE}", hint_texts=(CRASH,))
    assert result.culprit == lab.repo[5]
    assert "The original was never run" in result.summary and "--shrink" in result.command


def test_a_comment_holds_the_whole_line_and_no_secret(lab):
    secret = "sk-9fJ2kQ7xLm4Vb8Tz"
    shrunk = lab.shrink(
        lambda run: f"{CRASH} for {secret}" if needs_experts_and_lora(run) else None,
        f"--api-key {secret} --port $BISECTBOT_PORT --enable-lora",
    )
    comment = shrunk_markdown(shrunk)
    assert secret not in comment + json.dumps(shrunk_json(shrunk))
    assert """--hf-overrides '{"num_hidden_layers": 4, "n_routed_experts": 16}'""" in comment
    assert "BISECTBOT" not in comment and "`without --enable-lora` (it points at LoRA)" in comment
    assert "http://127.0.0.1:8000/v1/completions" in comment and '"prompt": "Hello"' in comment


def test_a_later_report_hides_what_only_the_shrinks_own_shell_knew_for_a_secret(lab, monkeypatch):
    secret = "correct-horse-battery"
    monkeypatch.setenv("HF_TOKEN", secret)

    def crash(run):
        log = Home.default().logs(Store(Home.default()).searches()[0].id) / "probe.log"
        if not log.exists():  # all pretended runs share it
            script(log, f"{CRASH} for {secret}")
        return f"{CRASH} for {secret}" if needs_experts_and_lora(run) else None

    shrunk = lab.shrink(crash, "--enable-lora")
    comment = shrunk_markdown(shrunk)
    monkeypatch.delenv("HF_TOKEN")

    assert secret in shrunk.failure and secret not in comment
    assert in_process("report", shrunk.id, "--markdown").out == comment
    assert in_process("report", shrunk.id, "--markdown", "--json").json["markdown"] == comment
    for command in ("report", "status"):
        shown = in_process(command, shrunk.id, "--json")
        assert shown.json["cures"] == ["without --enable-lora"] and secret not in shown.out
    assert "has no page" in in_process("report", shrunk.id, "--html", "page.html").err


def test_a_client_after_the_dashes_is_not_taken_for_the_commit(lab):
    done = in_process("shrink", "nowhere", "--repo", lab.repo.path, "--serve", "vllm serve m", "--", "sh", "-c", "true")
    assert "There is no revision 'nowhere'" in done.err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["bad"], "--serve"),
        (["bad", "--serve", "./start.sh"], "Only a `vllm serve` line"),
        (["bad", "worse", "--serve", "vllm serve m"], "not also worse"),
        (["--serve", "vllm serve m", "--", "curl", "url"], "Give a commit"),
        (["--search", "abc", "--", "curl"], "leave out the command after --"),
        (["--search", "abc", "--serve", "vllm serve m"], "leave out --serve"),
        (["--search", "abc", "--max-runs", "5"], "There is no search 'abc'"),
    ],
)
def test_mistakes_are_named(words, complaint):
    done = in_process("shrink", *words)
    assert done.status == 2 and complaint in done.err
