"""A search that release 0.1.0 stopped must go on, so these probes keep the digests that it gave them."""

import pytest

from bisectbot.probe.catalog import find_probe
from bisectbot.probe.probe import from_command

RELEASED = {
    "fp8_kv_first_request": "101db2b30dfbbf74db24",
    "fp8_zero": "a71fb6da3506a0414c03",
    "logprobs_drift": "6c5f442a8888889d6492",
    "marlin_concurrent": "54ef51467ce9f8c311e0",
    "preempt_illegal_access": "e46df45e36eb4919c61c",
    "sparse_fp8_gemm": "5a20a16e94a77d12ffab",
    "throughput": "6032b352b86c32211425",
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_bundled_probe_keeps_its_digest(name):
    assert find_probe(name, []).digest == RELEASED[name]


def test_a_probe_of_ones_own_keeps_its_digest_until_it_is_edited(tmp_path):
    (tmp_path / "mine.py").write_text("import probekit\nprobekit.run(lambda _: None)\n")
    assert find_probe("mine.py", []).digest == "bfe9b5ef7bd24228f013"
    (tmp_path / "mine.py").write_text("import probekit\nprobekit.run(lambda _: 'good')\n")
    assert find_probe("mine.py", []).digest != "bfe9b5ef7bd24228f013"


def test_a_command_keeps_its_digest_unless_it_got_the_wrong_pytest():
    assert from_command(["make", "test"], None).digest == "d29d2390ec9c69a81a36"
    assert from_command(["pytest", "-x"], None).digest != "1d29f52db845128495f1"
