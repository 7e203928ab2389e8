import subprocess
import sys

import pytest

from keras_bert.errors import InputError
from keras_bert.io.text_files import parse_json, read_json, read_lines, write_json

# Reads a file in a process that may use 256 MB and 5 s of CPU, and prints the refusal.
CAPPED_READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
from keras_bert.data.readers.texts import iter_texts
from keras_bert.errors import InputError
from keras_bert.data.tables.sources import TableOptions
try:
    print(sum(1 for _ in iter_texts(sys.argv[1], TableOptions())), "rows")
except InputError as error:
    print(error)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")


def read_capped(path):
    command = [sys.executable, "-c", CAPPED_READER, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_lines_end_at_line_breaks_only_and_lose_the_first_byte_order_mark(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeffa\r\n\ufeffb\u2028c\x0c\rd".encode())
    assert list(read_lines(path)) == [(1, "a\r\n"), (2, "\ufeffb\u2028c\x0c\r"), (3, "d")]


@pytest.mark.parametrize("read", [lambda path: list(read_lines(path)), read_json])
@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1), ("utf-16-be", 1)]
)
def test_another_encoding_is_refused_with_its_line_and_the_flag(tmp_path, read, encoding, line):
    path = tmp_path / "a.json"
    path.write_bytes(('[\n"café"]' if line == 2 else '[\n"tea"]').encode(encoding))
    with pytest.raises(InputError, match=f"a.json, line {line}: .*--encoding"):
        read(path)
    assert read_json(path, encoding=encoding) in (["café"], ["tea"])


def test_an_unknown_encoding_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    with pytest.raises(InputError, match="--encoding=utf-9"):
        list(read_lines(tmp_path / "a.txt", encoding="utf-9"))


def test_json_survives_a_round_trip(tmp_path):
    write_json(tmp_path / "a.json", {"猫": ["\ud83d", 1.5]})
    assert read_json(tmp_path / "a.json") == {"猫": ["\ud83d", 1.5]}


def test_bad_json_names_its_line_in_the_file():
    with pytest.raises(InputError, match="a, line 11: not valid JSON"):
        parse_json("[1,\n,]", "a", 10)


def test_json_may_nest_100_levels_and_no_more():
    assert parse_json("[" * 100 + "]" * 100, "a")
    with pytest.raises(InputError, match="limit of 100 levels"):
        parse_json("[" * 101 + "]" * 101, "a")


def test_a_number_of_thousands_of_digits_is_refused():
    with pytest.raises(InputError, match="number is too long"):
        parse_json("1" * 5000, "a")


@linux_only
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_a_gigabyte_line_is_refused_under_a_memory_cap(tmp_path, name):
    with open(tmp_path / name, "wb") as file:
        file.write(b'{"text": "')
        file.truncate(1 << 30)  # Sparse, so it takes no disk.
    assert "line 1: the line is over the limit of 10,000,000" in read_capped(tmp_path / name)


@linux_only
@pytest.mark.parametrize("opening", ["[", '{"text":'])
def test_deep_json_is_refused_under_a_memory_cap(tmp_path, opening):
    (tmp_path / "a.jsonl").write_text(opening * 1_000_000)
    assert "limit of 100 levels" in read_capped(tmp_path / "a.jsonl")


@linux_only
def test_an_unclosed_quote_stops_at_the_size_limit_under_a_memory_cap(tmp_path):
    (tmp_path / "a.csv").write_text('text\n"' + ("word " * 200 + "\n") * 11_000)
    assert "line 2: a quote is not closed" in read_capped(tmp_path / "a.csv")
