"""The configuration, as people really save and type it."""

import codecs
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.config.documents import MAX_BYTES, parse
from bisectbot.config.settings import Config, load_config
from bisectbot.errors import Mistake

CLEAN = """\
# café
build:
  command: make -j
  inputs: [csrc/, setup.py]
build_env: {TORCH_CUDA_ARCH_LIST: 9.0}
env:
  NAME: naïve
"""
VARIANTS = {
    "a byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "Windows line ends": CLEAN.replace("\n", "\r\n").encode(),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252 in a comment": CLEAN.encode().replace("é".encode(), "é".encode("cp1252")),
    "no last line end": CLEAN.rstrip().encode(),
    "trailing spaces": CLEAN.replace("\n", "  \n").encode(),
    "no-break spaces": CLEAN.replace("  ", "\u00a0\u00a0").encode(),
    "document markers": f"---\n{CLEAN}...\n".encode(),
    "empty sections": f"{CLEAN}packages:\nprobe_dirs: ~\nwheels:\nbot:\nwatch: null\n".encode(),
}


def loaded(tmp_path, content):
    (path := tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(tmp_path, variant):
    config = loaded(tmp_path, VARIANTS[variant])

    assert config == loaded(tmp_path, CLEAN)
    assert config.env == {"NAME": "naïve"}


def test_a_value_in_another_encoding_is_refused(tmp_path):
    with pytest.raises(Mistake, match="line 7: this isn't a text file in UTF-8"):
        loaded(tmp_path, CLEAN.encode("cp1252"))


@pytest.mark.parametrize(
    "typed", ["9.0", "8.10", "on", "no", "0123456", "1e3", "0x10", "1_000", "12:30", "2024-01-01", "null"]
)
def test_a_value_stays_the_text_that_was_typed(tmp_path, typed):
    assert loaded(tmp_path, f"env:\n  VALUE: {typed}").env == {"VALUE": typed}


@pytest.mark.slow
@given(
    st.dictionaries(
        st.from_regex(r"[A-Z_]{1,5}", fullmatch=True),
        st.text(st.characters(codec="ascii", min_codepoint=32, max_codepoint=126)),
    )
)
def test_any_variables_come_back_as_written(variables):
    assert parse(yaml.safe_dump({"env": variables}), Config, Path("config.yaml")).env == variables


def test_paths_are_relative_to_the_file(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()

    assert loaded(folder, "probe_dirs: mine").probe_dirs == [folder / "mine"]


LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 8}]\n" for n in range(1, 12))
WRONG = {
    "line 3: 'A' is given twice (first on line 2)": "env:\n  A: 1\n  A: 2",
    "line 3: unknown key 'build.input'. Did you mean 'inputs'?": "build:\n  command: make\n  input: [a]",
    "line 1: 'build.command' is missing": "build: {inputs: [a]}",
    "Did you mean 'cuda'?": "target: cude",
    "line 2: this isn't valid YAML": "env:\n\tA: 1",
    "must hold `key: value` pairs": "env: [A=1]",
    "'../x' must be a path inside the checkout": "build: {command: make, outputs: [../x]}",
    "isn't a requirement": "packages: [torch=2.4]",
    "a second YAML document": "env: {}\n---\ntarget: cpu",
    "isn't a text file": b"\x89PNG\x01\x02",
    "larger than the limit of 1 MB": "#" * (MAX_BYTES + 1),
    "deeper than the limit": "env: " + "[" * 100_000,
    "more than the limit of 50,000 values": LAUGHS,
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_file_gets_a_message_that_names_the_cause(tmp_path, message):
    with pytest.raises(Mistake) as refusal:
        loaded(tmp_path, WRONG[message])

    assert message in str(refusal.value)
