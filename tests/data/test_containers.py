"""Workbooks and gzip give what the plain file gives, to every reader."""

import datetime
import gzip
import json
import tracemalloc
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from keras_bert.data.readers import glue
from keras_bert.data.readers.squad import Answer, read_questions
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.readers.texts import iter_texts, read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError
from keras_bert.io.text_files import read_lines, read_sheet

HEADER = ["text", "label"]
QUESTION = {"question": "Who?", "answers": [{"text": "Ada", "answer_start": 3}]}


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, name="a.xlsx", change=None, **other_sheets):
        book = openpyxl.Workbook()
        for title, content in {"Sheet": rows, **other_sheets}.items():
            sheet = book[title] if title in book else book.create_sheet(title)
            for row in content:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / name)
        return tmp_path / name

    return workbook


def examples(path, **flags):
    found = read_labelled(path, TableOptions(**flags), problem_type="single_label")
    return [(example.text, example.label, example.line) for example in found]


def texts(path):
    return [example.text for example in iter_texts(path, TableOptions())]


def sentences(path):
    return [(one.words, one.tags) for one in read_sentences(path, TableOptions(), tagged=True)]


def answers(path):
    return [question.answers for question in read_questions(path, training=True)]


def rewrite_sheet(path, *replacements):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).replace(b" />", b"/>") for name in archive.namelist()}
    for old, new in replacements:
        assert old in parts["xl/worksheets/sheet1.xml"]
        parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("name", "content", "read", "expected"),
    [
        ("a.CSV.GZ", "text;label\nhi;a\n", examples, [("hi", "a", 2)]),
        ("a.jsonl.gz", '{"text": "hi", "label": 1}\n', examples, [("hi", "1", 1)]),
        ("a.json.gz", '[{"text": "hi"}]', texts, ["hi"]),
        ("a.txt.gz", "a, b\n\nc\n", texts, ["a, b", "", "c"]),
        ("a.gz", "text\n", texts, ["text"]),
        ("a.conll.gz", "Ada B-PER\n", sentences, [(("Ada",), ("B-PER",))]),
        (
            "a.json.gz",
            json.dumps({"data": [{"paragraphs": [{"context": "By Ada", "qas": [QUESTION]}]}]}),
            answers,
            [(Answer("Ada", 3),)],
        ),
    ],
)
def test_gzip_is_read_and_a_damaged_file_is_named(tmp_path, name, content, read, expected):
    packed = gzip.compress(content.encode())
    (tmp_path / name).write_bytes(packed)
    assert read(tmp_path / name) == expected
    for damaged in (packed[:-5], packed[:-8] + bytes(8), packed[:10] + b"\xff" + packed[11:]):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match=f"{name} is damaged"):
            read(tmp_path / name)


def test_parquet_and_workbooks_may_be_gzipped(tmp_path, workbook):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["hi"]}), tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", workbook([["text"], ["hi"]])):
        packed = path.with_name(path.name + ".gz")
        packed.write_bytes(gzip.compress(path.read_bytes()))
        assert texts(packed) == ["hi"]


def test_a_sheet_is_read_under_its_title_and_with_its_row_numbers(workbook):
    rows = [[None, "Tickets, May"], [], [None, *HEADER], [None, "hi", "01"], [], [None, None, "b"]]
    assert examples(workbook(rows)) == [("hi", "01", 4), ("", "b", 6)]


def test_cells_are_read_as_they_show(workbook):
    day = datetime.datetime(2026, 3, 1)
    values = [7, 1.0, 0.1 + 0.2, True, day, day.replace(hour=9), "a_x000D_\nb"]

    def pad(book):
        book.active["A2"].number_format = "000"

    path = workbook([["text"], *([value] for value in values)], change=pad)
    assert texts(path) == ["007", "1", "0.3", "true", "2026-03-01", "2026-03-01 09:00:00", "a\r\nb"]


def test_one_of_several_sheets_must_be_named(workbook):
    path = workbook([["Notes"]], Train=[HEADER, ["hi", "a"]], Empty=[])
    for flags in ({}, {"sheet": "dev"}):
        with pytest.raises(InputError, match=r"sheets 'Sheet', 'Train'\. .*--sheet"):
            examples(path, **flags)
    assert examples(path, sheet="train") == [("hi", "a", 2)]


def test_empty_and_hidden_sheets_do_not_count(workbook, caplog):
    def hide(book):
        book["Lists"].sheet_state = "hidden"

    assert texts(workbook([], change=hide, Lists=[["x"]], Data=[["text"], ["hi"]])) == ["hi"]
    assert "hidden sheets, which are not read: Lists" in caplog.text
    with pytest.raises(InputError, match="no rows"):
        texts(workbook([]))


@pytest.mark.parametrize("cell", ["=A2", "#N/A"])
def test_a_formula_without_a_result_is_refused_only_where_it_is_read(workbook, cell):
    path = workbook([HEADER, ["hi", cell]])
    assert texts(path) == ["hi"]
    with pytest.raises(InputError, match=f"line 2: the cell '{cell}' is a formula with no result"):
        examples(path)


def test_stored_results_are_read_and_a_wrong_stored_size_cuts_nothing_off(workbook):
    path = workbook([HEADER, ['=""', "=1+1"]])
    rewrite_sheet(
        path,
        (b"1+1</f><v/>", b"1+1</f><v>2</v>"),
        (b'<c r="A2">', b'<c r="A2" t="str">'),
        (b'ref="A1:B2"', b'ref="A1"'),
    )
    assert examples(path) == [("", "2", 2)]


def test_a_damaged_workbook_is_named(workbook):
    path = workbook([HEADER, ["hi", "a"]])
    rewrite_sheet(path, (b"</sheetData>", b"<"))
    for content in (path.read_bytes(), path.read_bytes()[:-99], b"", b"text,label\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.xlsx is damaged"):
            examples(path)


@pytest.mark.parametrize(
    "rows",
    [
        [["word", "tag"], ["[", "O"], [1999, "B-X"], [], ["Ada", "B-X"]],
        [["tokens", "tags"], ["['[', '1999']", "('O', 'B-X')"], ['["Ada"]', '["B-X"]']],
    ],
)
def test_a_sheet_holds_a_word_a_row_or_a_sentence_a_row(workbook, rows):
    assert sentences(workbook(rows)) == [(("[", "1999"), ("O", "B-X")), (("Ada",), ("B-X",))]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        (["Answer"], ["Ada"]),
        (["answer", "answer_start"], ["Ada", 3]),
        (["answers"], ['{"text": ["Ada"], "answer_start": [3]}']),
    ],
)
def test_a_sheet_holds_questions(workbook, names, cells):
    path = workbook([["Question", "Context", *names], ["Who?", "By Ada", *cells]])
    assert answers(path) == [(Answer("Ada", 3),)]


def test_a_sheet_of_one_column_is_a_list_of_lines(workbook):
    assert list(read_lines(workbook([["covid"], [], [5]]))) == [(1, "covid\n"), (3, "5\n")]
    with pytest.raises(InputError, match="several columns"):
        list(read_lines(workbook([["covid", "noun"]])))


def test_glues_splits_may_be_gzipped_or_workbooks(tmp_path, workbook):
    (tmp_path / "train.tsv.gz").write_bytes(gzip.compress(b"src\t1\t\tIt rains.\n"))
    workbook([["src", 1, None, "It rains."]], "dev.xlsx")
    for split in ("train", "dev"):
        [example] = glue.read_split(glue.find_task("cola"), split, str(tmp_path))
        assert (example.text, example.label) == ("It rains.", "1")


def test_a_cell_merged_over_rows_belongs_to_each_of_them(workbook):
    def merge(book):
        book.active.merge_cells("A1:B1")
        book.active.merge_cells("B3:B4")

    path = workbook([["Tickets"], HEADER, ["a", "x"], ["b"], ["c", "y"]], change=merge)
    assert examples(path) == [("a", "x", 3), ("b", "x", 4), ("c", "y", 5)]


def test_a_far_cell_is_named_and_widens_no_row(workbook, caplog):
    def stray(book):
        book.active["XFD3"] = "note"

    path = workbook([HEADER, ["a", "x"], ["b", "y"]], change=stray)
    assert examples(path) == [("a", "x", 2), ("b", "y", 3)]
    assert "not read: 'Unnamed: 2'" in caplog.text
    assert max(len(cells) for _, cells in read_sheet(path)) < 30


@pytest.mark.parametrize(
    ("start", "read"), [(b'[{"text":\n"', texts), (b'{"data": [{"context":\n"', answers)]
)
@pytest.mark.parametrize("filling", [b"ab", b'\\"'])
def test_a_packed_text_over_the_limit_is_refused_before_it_is_unpacked(
    tmp_path, start, read, filling
):
    path = tmp_path / "a.json.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(filling * 1_000_000) * 100)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 2: a text is over the limit"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000  # It would unpack to 200 MB.
    finally:
        tracemalloc.stop()
