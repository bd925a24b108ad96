import codecs

import pytest

from bisectbot.envdiff.reading import read_side
from bisectbot.errors import Mistake

YAML = """\
build_env: {TORCH_CUDA_ARCH_LIST: 8.6 8.9}
env:
  LEVEL: 1.10
  SWITCH: off
packages: [Typing_Extensions==4.9]
params: {batch: 16}
"""
SETTINGS = {
    ("build_env", "TORCH_CUDA_ARCH_LIST"): "8.6 8.9",
    ("env", "LEVEL"): "1.10",
    ("env", "SWITCH"): "off",
    ("packages", "typing-extensions"): "typing-extensions==4.9",
    ("params", "batch"): "16",
}
FREEZE = "numpy==1.26.4\nPyYAML==6.0.2\n"
PINS = {("packages", "numpy"): "numpy==1.26.4", ("packages", "pyyaml"): "pyyaml==6.0.2"}
PLAIN = """\
It printed this for me:

Collecting environment information...
PyTorch version: 2.5.1+cu124
Python version: 3.11.9 (main, Apr  2 2024) [GCC 11.2.0] (64-bit runtime)
GPU models and configuration:
GPU 0: NVIDIA L4

Versions of relevant libraries:
[pip3] numpy==1.26.4
[pip3] PyYAML==6.0.2
[conda] numpy                     1.26.3                   pypi_0    pypi
vLLM Version: 0.6.4
vLLM Build Flags:
CUDA Archs: 8.0;8.6 9.0+PTX; ROCm: Disabled; Neuron: Disabled
GPU Topology:
  X    = Self

CUDA_VISIBLE_DEVICES=3
CUDA_VISIBLE_DEVICES=3
LD_LIBRARY_PATH=/opt/lib
VLLM_PLUGINS=theirs
NCCL_NVLS_ENABLE=0

Then I started it with
VLLM_USE_V1=1
"""
BOXED = """\
==============================
       PyTorch Info
==============================
PyTorch version              : 2.5.1+cu124
Python version               : 3.11.9 (main, Apr  2 2024) [GCC 11.2.0] (64-bit runtime)
GPU models and configuration : GPU 0: NVIDIA L4
==============================
Versions of relevant libraries
==============================
[pip3] numpy==1.26.4
[pip3] PyYAML==6.0.2
[conda] Could not collect
vLLM Version                 : 0.6.4
vLLM Build Flags:
  CUDA Archs: 8.0;8.6 9.0+PTX; ROCm: Disabled
==============================
     Environment Variables
==============================
CUDA_VISIBLE_DEVICES=3
LD_LIBRARY_PATH=/opt/lib
VLLM_PLUGINS=theirs
NCCL_NVLS_ENABLE=0
"""
COLLECTED = PINS | {("build_env", "TORCH_CUDA_ARCH_LIST"): "8.0;8.6 9.0+PTX", ("env", "NCCL_NVLS_ENABLE"): "0"}
AS_SAVED = {
    "clean": str.encode,
    "Windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "from a web page": lambda text: f"```text\n{text}```\n".replace(" ", "\u00a0").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def read(tmp_path, content):
    path = tmp_path / "side"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_side(path, "good")


@pytest.mark.parametrize("saved", AS_SAVED)
def test_each_form_reads_the_same_however_it_was_saved(tmp_path, saved):
    for text, settings in ((YAML, SETTINGS), (FREEZE, PINS), (PLAIN, COLLECTED), (BOXED, COLLECTED)):
        assert read(tmp_path, AS_SAVED[saved](text)).settings == settings


@pytest.mark.parametrize(
    "text", ["", "\n\n", "# the defaults\n", "{}", "---\n", "null\n", "env:\npackages: []\n", "\ufeff"]
)
def test_an_empty_file_is_a_side(tmp_path, text):
    assert read(tmp_path, text).settings == {}


@pytest.mark.parametrize(
    "text",
    [
        "packages: {numpy: 1.26.4, PyYAML: ==6.0.2}",
        '{"packages": ["numpy==1.26.4", "PyYAML == 6.0.2"]}',
        "Package Version\n------- -------\nnumpy   1.26.4\nPyYAML  6.0.2\n\n[notice] A new release: 25\n",
        "(venv) me@box:~$ pip freeze\nWARNING: Ignoring invalid distribution -ip\n" + FREEZE,
        "# made by: a tool\nnumpy==1.26.4 \\\n    --hash=sha256:00\n    # via: x\npyyaml==6.0.2\nx==1; os_name=='nt'\n",
    ],
)
def test_other_ways_to_list_packages(tmp_path, text):
    assert read(tmp_path, text).settings == PINS


def test_variables_may_be_a_list(tmp_path):
    assert read(tmp_path, "env:\n- A=b=c\n").settings == {("env", "A"): "b=c"}


def test_what_no_index_has_is_left_out_by_name(tmp_path):
    side = read(tmp_path, FREEZE + "-e git+https://example.invalid/x@1#egg=My_Lib\ncffi @ file:///croot/cffi/work\n")
    assert side.settings == PINS
    assert set(side.left_out) == {("packages", "my-lib"), ("packages", "cffi")}


@pytest.mark.parametrize("text", [PLAIN, BOXED])
def test_collect_env_keeps_the_other_machine_apart(tmp_path, text):
    side = read(tmp_path, text)
    assert side.facts == {"Python": "3.11.9", "GPU": "NVIDIA L4", "vLLM": "0.6.4"}
    assert {name for _, name in side.left_out} == {"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "VLLM_PLUGINS"}


@pytest.mark.parametrize(
    "prefix",
    [
        "INFO 03-05 10:00:{:02} [collect_env.py:7] ",
        "(APIServer pid=81) 2026-03-05T10:00:{:02}.5Z ",
        "vllm-1  | ",
        "<{}> a logger that nobody knows (*): ",
    ],
)
@pytest.mark.parametrize("text", [PLAIN, BOXED], ids=["plain", "boxed"])
def test_collect_env_reads_the_same_behind_a_prefix(tmp_path, text, prefix):
    logged = "".join(f"{prefix.format(number)}{line}\n" for number, line in enumerate(text.splitlines()))
    side, plain = read(tmp_path, logged), read(tmp_path, text)
    assert (side.settings, side.facts, side.left_out) == (COLLECTED, plain.facts, plain.left_out)


def test_a_comment_that_quotes_collect_env_changes_nothing(tmp_path):
    assert read(tmp_path, "# [pip3] numpy==2\n# CUDA Archs: 8.0\n" + FREEZE).settings == PINS


def test_architectures_that_are_not_set_are_no_setting(tmp_path):
    assert ("build_env", "TORCH_CUDA_ARCH_LIST") not in read(
        tmp_path, PLAIN.replace("8.0;8.6 9.0+PTX", "Not Set")
    ).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evn: {A: 1}", "line 1: unknown key 'evn'. Did you mean 'env'"),
        (FREEZE + "this is prose\n", "line 3: 'this is prose' isn't a requirement"),
        ("export LEVEL=2\n", "env: {LEVEL: 2}"),
        ("numpy==1\nNumPy==2\n", "gives numpy twice"),
        ("-r other.txt\n", "names another file"),
        (PLAIN + BOXED, "2 outputs of collect_env"),
        ("a==1\n" * 250_000, "larger than the limit"),
        ("".join(f"a{number}==1\n" for number in range(2001)), "limit of 2,000 settings"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(Mistake, match=message):
        read(tmp_path, text)


def test_a_report_installs_only_well_known_packages(tmp_path):
    side = read(tmp_path, "Versions of relevant libraries:\n[pip3] torch==2.4.0\n[pip3] torch_helper==1.0\n")
    assert (side.packages(), list(side.left_out)) == ({"torch": "torch==2.4.0"}, [("packages", "torch-helper")])
