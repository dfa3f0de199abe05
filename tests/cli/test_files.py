"""Turning a file's bytes into text."""

import codecs

import pytest

from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.management.cli.files import read_text

# Short, or odd, in the ways that lead a guess at the encoding astray.
TEXTS = ["7", "[]", '"€5"', '"Ã©"', '"~{ab~}"', '{"to": "日本語 😀"}', "# €5 \x1b[2J\n@daily ./manage.py check\n"]


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "file").write_bytes(data)
        return read_text(str(tmp_path / "file"))

    return read


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_reads_exactly_with_or_without_a_byte_order_mark(read, encoding, mark):
    assert [read((mark + text).encode(encoding)) for text in TEXTS] == TEXTS


def test_a_second_mark_windows_line_ends_and_a_closing_ctrl_z_are_dropped(read):
    assert read("\ufeffé\r\n\x1a".encode("utf-8-sig")) == "é\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("#\n# Köln".encode("cp1252"), "not UTF-8 text: line 2 has the byte 0xf6"),
        (codecs.BOM_UTF8 + "#\n€".encode("cp1252"), "not UTF-8 text: line 2 has the byte 0x80"),
        ("#\n#\nx".encode("utf-16-le")[:-1], "not UTF-16-LE text: line 3 has the byte 0x78"),
        ("\ufeff#\n".encode("utf-32-be") + b"\xff" * 4, "not UTF-32-BE text: line 2 has the byte 0xff"),
    ],
)
def test_other_bytes_are_refused_at_their_line_and_never_guessed_at(read, data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(data)
