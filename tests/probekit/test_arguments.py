import os
from unittest import mock

import pytest

from bisectbot.probekit.arguments import Release, as_flags, fit
from bisectbot.probekit.verdicts import ProbeExit

BACK_END, VERSION = "VLLM_ATTENTION_BACKEND", "VLLM_FLASH_ATTN_VERSION"
V0_6 = Release({"enable_prefix_caching": False, "enforce_eager": None}, [BACK_END], cpu=False)
V0_8 = Release({"enable_prefix_caching": None, "enforce_eager": None}, [BACK_END, VERSION], cpu=False)
V0_20 = Release(dict.fromkeys(["attention_backend", "attention_config", "kv_cache_memory_bytes"]), [], cpu=False)


@pytest.fixture(autouse=True)
def _own_variables():
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize(
    ("release", "arguments", "variables"),
    [
        (V0_6, {}, ["FLASH_ATTN", None]),
        (V0_8, {}, ["FLASH_ATTN", "2"]),
        (V0_20, {"attention_backend": "FLASH_ATTN", "attention_config": {"flash_attn_version": 2}}, [None, None]),
    ],
)
def test_attention_is_chosen_in_each_releases_own_way(release, arguments, variables):
    assert fit({"attention_backend": "FLASH_ATTN", "flash_attn_version": 2}, release, tiny=False) == arguments
    assert [os.environ.get(name) for name in (BACK_END, VERSION)] == variables


@pytest.mark.parametrize(
    ("release", "wanted"),
    [
        (V0_6, {"flash_attn_version": 3}),
        (V0_20, {"swap_space": 4}),
        (Release({}, [], False), {"attention_backend": "X"}),
    ],
)
def test_what_a_release_lacks_is_never_dropped(release, wanted):
    with pytest.raises(ProbeExit) as raised:
        fit(wanted, release, tiny=False)
    assert raised.value.kind == "untestable"


def test_a_probes_own_value_beats_an_economy():
    release = Release({"num_gpu_blocks_override": None, "dtype": "auto"}, [], cpu=False)
    assert fit({}, release, tiny=True)["num_gpu_blocks_override"] > 64
    assert fit({"num_gpu_blocks_override": 64}, release, tiny=True)["num_gpu_blocks_override"] == 64
    assert fit({"dtype": "half"}, Release(release.defaults, [], cpu=True), tiny=True) == {"dtype": "half"}


@pytest.mark.parametrize(
    ("release", "arguments", "flags"),
    [
        (V0_6, {"enable_prefix_caching": True, "max_num_seqs": 1}, ["--enable-prefix-caching", "--max-num-seqs", "1"]),
        (V0_6, {"enable_prefix_caching": False, "enforce_eager": False}, []),
        (V0_8, {"enable_prefix_caching": False}, ["--no-enable-prefix-caching"]),
        (V0_20, {"attention_config": {"flash_attn_version": 2}}, ["--attention-config", '{"flash_attn_version": 2}']),
    ],
)
def test_arguments_become_the_servers_flags(release, arguments, flags):
    assert as_flags(arguments, release) == flags
