"""A file reads the same however it was saved, and however short it is."""

import codecs

import pytest

from bisectbot.text import decode, figure, relative_change

TEXTS = ["", "a", "{}", "GPU", "a: é\n", "“café” – 5 €", "±µ°", "\x1b[31mred\x1b[0m\n", "# coding: latin-1\né\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_short_files(encoding):
    assert [decode(text.replace("\n", "\r\n").encode(encoding)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("错误".encode("utf-16"), "错误"),
        *(("a: 错误".encode(unmarked), "a: 错误") for unmarked in ("utf-16-le", "utf-16-be")),
        (codecs.BOM_UTF16_BE + "错误".encode("utf-16-be"), "错误"),
        ("A=1".encode("utf-16") + b"\n", "A=1\ufffd"),  # a shell added a line end to PowerShell's file
        ("错误，██".encode()[:-1], "错误，█\ufffd"),  # a log that was cut short
        (b"log\0 line \xc3\xa9", "log\0 line é"),
        (codecs.BOM_UTF8 + b"caf\xe9", "caf\ufffd"),
        ("a: 1  # café".encode("cp1252"), "a: 1  # caf\ufffd"),
    ],
)
def test_damage_spoils_only_itself(data, text):
    assert decode(data) == text


@pytest.mark.parametrize(
    ("value", "shown"),
    [(8.1267887, "8.12679"), (3338752.0, "3,338,752"), (-999999.7, "-1,000,000"), (0, "0"), (2.5e15, "2.5e+15")],
)
def test_a_large_figure_is_written_out(value, shown):
    assert figure(value) == shown


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [(8, 9, "+12.5%"), (8, 0, "-100.0%"), (2, 7, "×3.5"), (8, 1.2e8, "×15,000,000"), (-2, -3, "-50.0%"), (0, 5, "")],
)
def test_a_large_change_is_a_factor(before, after, shown):
    assert relative_change(before, after) == shown
