"""What a comment may ask of a server."""

import json
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.bot.commands import SearchCommand, command_lines, parse_command, validate
from bisectbot.bot.suggestions import suggest
from bisectbot.config.bot import BotSettings
from bisectbot.config.settings import Config
from bisectbot.errors import Mistake

CONFIG = Config(bot=BotSettings(models=["Qwen/*", "/models/tiny"]))
REPORT = "[Bug]: 0.9.0 crashes, and 0.8.0 works\n\n"


def request(words, config=CONFIG):
    return validate(parse_command(command_lines(f"/bisect good=v1 bad=v2 {words}")), config).request()


def serve(text, config=CONFIG):
    return request(f"serve={shlex.quote(text)}", config).serve


@pytest.mark.parametrize(
    "text",
    [
        "Qwen/Qwen2.5-0.5B",
        "/models/tiny -tp 2 --max_model_len=4k --gpu-memory-utilization .9 --no-enable-prefix-caching -O3",
        "Qwen/a --served-model-name my/name-2.5 --limit-mm-per-prompt image=1,video=0 -cc.cudagraph_mode=NONE",
        """Qwen/a --speculative-config '{"method": "eagle", "model": "Qwen/b", "num_speculative_tokens": 2}'""",
    ],
)
def test_a_safe_server_reaches_the_shell_word_for_word(text):
    line = serve(text).replace("vllm serve", "printf '%s\\n'")
    printed = subprocess.run(["sh", "-c", line], env={"BISECTBOT_PORT": "9"}, capture_output=True, text=True).stdout
    assert printed.splitlines() == [*shlex.split(text), "--host", "127.0.0.1", "--port", "9"]


def test_the_command_may_be_given_whole():
    assert serve("VLLM_USE_V1=0 vllm serve --model Qwen/a").startswith("VLLM_USE_V1=0 vllm serve Qwen/a --host")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        *(
            (model, f"the model `{model}`")
            for model in ("other/a", "Qwen/a/b", "Qwen/..", "Qwen/a;id", "/models/tinier")
        ),
        ("--enforce-eager", "names no model"),
        ("Qwen/a --tokenizer other/b", "the model `other/b`"),
        ("""Qwen/a -sc '{"model": "other/b"}'""", "the model `other/b`"),
        ("Qwen/a --model other/b", "`--model` is refused"),
        *(
            (f"Qwen/a {flag} x", f"`{flag}` is refused")
            for flag in ("--config", "--chat-template", "--port", "--worker")
        ),
        ("Qwen/a --trust_remote_code", "`--trust-remote-code` is refused"),
        ("Qwen/a -dtype half", "dtype` is refused"),
        ("""Qwen/a -O '{"level": 3, "inductor_passes": {"a": "b"}}'""", "`--compilation-config.inductor-passes.a`"),
        ("Qwen/a -cc.cache_dir=x", "`--compilation-config.cache-dir`"),
        ("Qwen/a --distributed-executor-backend os.system", "never a path or a dotted name"),
        ("Qwen/a --dtype /etc", "never a path or a dotted name"),
        ("Qwen/a --generation-config folder", "known to load no code and read no file"),
        ("Qwen/a --eplb-config.initial_placement file", "known to load no code and read no file"),
        ("Qwen/a -cc.pass_config.dump_graph_dir folder", "known to load no code and read no file"),
        ("Qwen/a --eplb-config.window_size", "needs a value"),
        ("Qwen/a --dtype $(id)", "`--dtype=$(id)` is refused"),
        ("Qwen/a --dtype half ; id", "`;` is neither"),
        ("Qwen/a --dtype 'half", "isn't closed"),
        *(
            (f"{name}=1 Qwen/a", f"`{name}` is refused")
            for name in ("LD_PRELOAD", "VLLM_PLUGINS", "VLLM_USE_MODELSCOPE")
        ),
    ],
)
def test_anything_else_is_refused_by_name(text, named):
    with pytest.raises(Mistake) as refusal:
        serve(text)
    assert named in str(refusal.value)


def test_the_configuration_can_allow_more():
    allowed = ["--trust_remote_code", "--chat-template=examples/*.jinja", "MY_*", "body.messages.content.image_url.url"]
    config = Config(bot=BotSettings(models=["Qwen/*"], server_options=allowed))
    assert serve("MY_X=1 Qwen/a --trust-remote-code --chat-template examples/a_b.jinja", config)
    assert request(f"serve=Qwen/a probe=request body='{IMAGE}'", config).params == {"body": IMAGE}
    for path in ("/etc/a.jinja", "examples/../a.jinja", "other"):
        with pytest.raises(Mistake, match="--chat-template"):
            serve(f"Qwen/a --chat-template {path}", config)


IMAGE = json.dumps({"messages": [{"content": [{"image_url": {"url": "http://pictures.invalid/a.png"}}]}]})


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (f"probe=request body='{IMAGE}'", "`body.messages.content.image_url.url` is refused"),
        ("""probe=request body='{"chat_template": "x"}'""", "`body.chat_template` is refused"),
        ("probe=request body=@/etc/passwd", "must be a JSON object"),
        ("probe=request path=/v1/load_lora_adapter", "routes for inference"),
        ("probe=accuracy include_path=tasks", "loads code"),
    ],
)
def test_a_request_that_fetches_or_loads_is_refused(words, named):
    with pytest.raises(Mistake, match=named):
        request(f"serve=Qwen/a {words}")


@given(
    st.lists(st.sampled_from([*"'\"`\\<>，“—＝ a\n", " = ", ", ", "<code>", "<!--", "\ue000", "$(id)"])).map("".join)
)
def test_a_request_survives_the_way_through_a_comment(prompt):
    params = {"body": json.dumps({"prompt": prompt.replace("\ue000", "")}, ensure_ascii=False), "match": "a, "}
    server = """Qwen/a --rope-scaling '{"factor": 2}'"""
    command = SearchCommand(settings={"good": "#12", "bad": "v2", "serve": server, "probe": "request"}, params=params)
    assert validate(parse_command(command_lines(f"It's this:\n{command.line}\nThat's `all`.")), CONFIG) == command


def proposed(text, **settings):
    return suggest(SearchCommand(settings=settings), [REPORT + text], CONFIG, compare_gpus=False)


def test_a_model_that_is_not_allowed_is_left_to_be_filled_in():
    reply = proposed("vllm serve other/a -tp 2").as_reply()
    assert '/bisect good=0.8.0 bad=0.9.0 serve="MODEL -tp 2"' in reply and "can't name the model `other/a`" in reply


def test_a_probe_with_its_own_model_stands_in_for_a_server_that_is_not_allowed():
    suggestion = proposed("vllm serve other/a --quantization fp8\n\n!!!!!!!!!!")
    assert suggestion.command.line == "/bisect good=0.8.0 bad=0.9.0 probe=fp8_zero quantization=fp8"
    assert "other/a" in suggestion.warnings[0]


@pytest.mark.parametrize(
    ("settings", "taken"),
    [
        ({"good": "v1"}, 'bad=0.9.0 serve="Qwen/a -tp 2" probe=auto input_len=9'),
        ({"serve": "Qwen/b"}, "good=0.8.0 bad=0.9.0 probe=auto input_len=9"),
        ({"probe": "memory"}, 'good=0.8.0 bad=0.9.0 serve="Qwen/a -tp 2" input_len=9'),
    ],
)
def test_what_a_comment_leaves_out_comes_from_the_issue(settings, taken):
    suggestion = proposed("vllm serve Qwen/a -tp 2\nvllm bench serve --input-len 9\nKeyError: 1", **settings)
    assert (suggestion.taken.line, suggestion.placeholders) == (f"/bisect {taken}", {})
    assert validate(suggestion.command, CONFIG).request().no_metric == ("metric=none" in taken)


def test_suspects_and_skips_may_be_listed_or_repeated():
    asked = request("serve=Qwen/a suspect=#12,vllm/lora/ --suspect abc1234 skip=v1.1..v1.2 skip=def5678")
    assert (asked.suspect, asked.skip) == (("#12", "vllm/lora/", "abc1234"), ("v1.1..v1.2", "def5678"))


@pytest.mark.parametrize("word", ["suspect=/etc", "suspect=a/../b", "suspect=a,,b", "skip=--all", "skip=a..b..c"])
def test_a_suspect_or_skip_that_is_no_revision_is_refused(word):
    with pytest.raises(Mistake, match=f"`{word.partition('=')[0]}=.*` isn't a revision"):
        request(f"serve=Qwen/a {word}")


@pytest.mark.parametrize(("settings", "suspects"), [({}, "#4321,abc1234"), ({"good": "v1"}, "#4321")])
def test_a_blamed_hash_is_only_ever_proposed(settings, suspects):
    suggestion = proposed("vllm serve Qwen/a\n\nI suspect #4321. Or commit abc1234 caused it.", **settings)
    assert suggestion.command.settings["suspect"] == suspects
