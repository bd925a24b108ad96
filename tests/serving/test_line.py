"""A serve line is read as vLLM reads it, and an edit changes nothing else."""

import random
import subprocess

import pytest

from bisectbot.errors import Mistake
from bisectbot.serving.line import ServeLine
from bisectbot.serving.options import read_options


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve a/b -tp 2",
        "vllm serve --port 8001 a/b --tensor_parallel_size=2",
        "vllm serve --enforce-eager a/b --tensor-parallel 2",
        "vllm serve -tp 4 --model=a/b -tp 2",
        "A=1 nohup python3 -m vllm.entrypoints.openai.api_server -tp 2 --model a/b > log 2>&1 &",
        "M=a/b; cd x && .venv/bin/vllm \\\n serve $M -tp ${TP:-2} # it's -tp 8",
        """bash -lc 'vllm serve "a/b" -tp 2' | tee log""",
        "cat > x <<END\nit's vllm serve c/d\nEND\nvllm serve a/b -tp 2 --seed $(echo 1 2); echo vllm serve e/f",
    ],
)
def test_every_spelling_gives_the_same_server(text):
    line = ServeLine(text)
    assert (line.model, line.value("tensor-parallel-size"), str(line)) == ("a/b", "2", text)


def test_dotted_options_are_merged_and_replace_the_json():
    line = ServeLine("""vllm serve m -cc '{"mode": 3}' -cc.custom_ops+ a,b -cc.custom_ops+=c -cc.pass_config.x true""")
    assert line.value("compilation-config") == '{"custom_ops": ["a", "b", "c"], "pass_config": {"x": true}}'
    assert (line.value("compilation-config.mode"), line.value("compilation-config.pass-config.x")) == (None, "true")
    assert ServeLine("vllm serve m --a.b --host x").value("host") is None
    assert ServeLine("vllm serve m --a.b").with_option("host", "x").value("host") == "x"


def test_a_key_is_set_and_dropped_beside_the_others():
    line = ServeLine("""vllm serve m --hf-overrides '{"a": 1}' -tp 2""").with_option("hf-overrides.text_config.n", "2")
    assert line.text == """vllm serve m --hf-overrides '{"a": 1, "text_config": {"n": 2}}' -tp 2"""
    assert line.without_option("hf-overrides.a").without_option("hf-overrides.text_config").text == "vllm serve m -tp 2"


def test_the_command_wins_over_its_configuration():
    line = ServeLine("vllm serve --config c.yaml -tp 2")
    inlined = line.with_config_inlined("model: a/b\ntensor_parallel_size: 4\nenforce-eager: true\nheadless: false")
    assert inlined.text == "vllm serve a/b -tp 2 --enforce-eager"


def test_variables_are_set_and_dropped():
    line = ServeLine("export A=1; export B=2 C=3; D=4 vllm serve m")
    assert line.without_variable("A").without_variable("B").without_variable("D").text == ":; export C=3; vllm serve m"
    assert line.with_variable("D", "a b").with_variable("A", "5").text.endswith("; A=5 D='a b' vllm serve m")


def test_an_option_is_replaced_in_any_spelling():
    line = ServeLine("vllm serve m --tensor_parallel_size=2 --enable-lora")
    assert (
        line.with_option("tp", "4").with_option("no_enable_lora").text
        == "vllm serve m --tensor-parallel-size 4 --no-enable-lora"
    )


def test_a_script_is_not_edited():
    with pytest.raises(Mistake, match="no `vllm serve` line"):
        ServeLine("./start.sh").with_option("seed", "1")


OPTIONS = ["-tp 2", "--seed=1", "--enforce-eager", "--lora-modules a=b c=d", "-cc.mode 3", "--x 'it'\\''s $x'", "-O3"]
AROUND = [("", ""), ("cd . && A='b c' ", " 2>&1 | cat # done"), ("if true; then ", "; fi"), ("(", ") &\nwait")]


@pytest.mark.parametrize("seed", range(40))
def test_bash_runs_what_an_edited_line_says(seed):
    rng = random.Random(seed)
    before, after = rng.choice(AROUND)
    words = rng.sample(OPTIONS, 4)
    words.insert(rng.choice([0, *(at + 1 for at, word in enumerate(words) if "lora" not in word)]), "a/b")
    line = ServeLine(before + rng.choice([" ", " \\\n  "]).join(["vllm serve", *words]) + after)
    if seed % 4 == 0:
        line = ServeLine("bash -c '" + line.text.replace("'", "'\\''") + "'")
    value = "x" + "".join(rng.choices("a '\"$\\;\n#`", k=5))
    line = line.with_option("seed", value).without_option("enforce-eager").with_model("c/d").with_variable("V", value)

    assert seed % 4 == 0 or (line.text.startswith(before[:7]) and line.text.endswith(after))
    assert (line.model, line.value("seed"), line.values("enforce-eager")) == ("c/d", value, None)
    assert (ServeLine(str(line)).options, line.variables["V"]) == (line.options, value)
    stand_in = """vllm() { shift; printf '%s\\0' "$V" "$@"; }; export -f vllm\n"""
    printed = subprocess.run(["bash", "-c", stand_in + line.text], capture_output=True, text=True).stdout
    variable, *arguments = printed.split("\0")[:-1]
    assert (variable, [one for one in read_options(arguments) if one.name]) == (value, line.options)
