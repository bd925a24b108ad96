"""A class's name says which class is meant."""

import re
from collections import Counter
from pathlib import Path

import bisectbot


def test_no_two_classes_share_a_name():
    texts = (path.read_text() for path in Path(bisectbot.__file__).parent.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"^class (\w+)", text, re.M))
    assert len(names) > 200 and [name for name, count in names.items() if count > 1] == []
