"""A log keeps what is looked for, however long the output."""

import random
import re

import pytest

from bisectbot.system import logs

NOISE = b"DEBUG waiting for work, nothing in the queue, sleeping for now\n"
SIZE = logs.HEAD_BYTES + logs.TAIL_BYTES + 1_500_000


@pytest.mark.parametrize("place", [logs.HEAD_BYTES, logs.HEAD_BYTES + 700_000, SIZE - logs.TAIL_BYTES])
def test_a_match_is_kept_wherever_the_output_is_cut(tmp_path, place):
    noise, sign = NOISE * (SIZE // len(NOISE) + 1), b"\n\x1b[31mlogits\x1b[0m contain\nNaN: 7\n"
    start = place - len(sign) // 2
    output = (noise[:start] + sign + noise)[:SIZE]
    path, chance, written = tmp_path / "probe.log", random.Random(place), 0
    with logs.appending(path, [r"^logits contain\nNaN"]) as write:
        while written < SIZE:
            piece = output[written : written + chance.randint(1, 200_000)]
            write(piece)
            written += len(piece)

    assert re.search(r"^logits contain\nNaN: 7$", path.read_text(), re.M)
    assert path.stat().st_size < logs.HEAD_BYTES + logs.TAIL_BYTES + 1000
