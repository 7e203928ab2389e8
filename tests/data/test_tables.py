import csv
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.table import read_table
from keras_bert.errors import InputError

ROWS = [{"text": 'Très "bon", oui', "label": "01"}, {"text": "NA", "label": "null"}]
CSV = 'text,label\n"Très ""bon"", oui",01\nNA,null\n'
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
cells = st.text(st.sampled_from('",;|\t\r\n \\') | st.characters(codec="utf-8"), max_size=12)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="a.csv", **flags):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_table(folder / name, TableOptions(**flags), ["text"]).rows)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.CSV", CSV),
        ("bom.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("semicolons.csv", 'text;label\n"Très ""bon"", oui";01\nNA;null\n'),
        ("tabs.tsv", 'text\tlabel\n"Très ""bon"", oui"\t01\nNA\tnull'),
        ("padded.csv", 'label, text\n01, "Très ""bon"", oui"\nnull, NA\n'),
        ("empty_rows.csv", "\n" + CSV.replace("01\n", "01\n\n,\n  \n") + ",\n"),
        ("trailing.csv", CSV.replace("\n", ",,\n")),
        ("title.csv", "Reviews of May,\n\n" + CSV),
        ("sep.csv", "sep=,\n" + CSV),
        ("a.jsonl", "\ufeff" + JSON_LINES + "\n"),
        ("lines.json", JSON_LINES),
        ("array.JSON", json.dumps(ROWS, indent=2)),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(read, name, content):
    assert [row.cells for row in read(content, name)] == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac-roman"])
def test_other_encodings_need_the_flag(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CSV.encode(encoding))
    assert [row.cells for row in read(CSV.encode(encoding), encoding=encoding)] == ROWS


def test_parquet_is_read_and_a_cut_file_is_refused(read, tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    content = (tmp_path / "a.parquet").read_bytes()
    assert [row.cells for row in read(content, "a.parquet")] == ROWS
    with pytest.raises(InputError, match="not a whole Parquet file"):
        read(content[:-9], "a.parquet")


def test_a_row_knows_the_line_where_it_starts(read):
    assert [row.line for row in read('Title\ntext,n\n"a\nb",1\n\nc,2\n')] == [3, 6]
    assert [row.line for row in read('[\n{"text":\n"a"},\n\n{"text": "]"}]', "a.json")] == [2, 5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,n\na,1\n"b,2\nc,3\n', "line 3: a quote is not closed.*--quoting=none"),
        ("a.csv", 'text,n\n"a,1\n"b",2\n', "line 2: a quote is not closed"),
        ("a.tsv", 'text\tn\n"a\t1\nb\t2\nc"\t3\n', "line 2: a quote joins.*--quoting=none"),
        ("a.csv", "text,n\na, b,1\n", "line 2: expected 2 cells .* found 3"),
        ("a.csv", "text,n\na\n", "line 2: expected 2 cells .* found 1"),
        ("a.csv", "Title\ntext\na\n", "line 2: .*--text_column"),
        ("a.csv", "\n", "no rows"),
        ("a.jsonl", '{"text": "a"}\n{"text": }\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n"b"\n', "line 2: a row must be an object"),
        ("a.json", '{\n"text": "a"\n}', "one object a line"),
        ("a.json", '[{"text": "a"},\n]', "line 2: not valid JSON"),
        ("a.json", '[{"text": "a"}\n{"text": "b"}]', "line 2: not valid JSON"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "line 2: not valid JSON"),
        ("a.json", '[{"text": "a"}', "line 1: not valid JSON"),
        ("a.json", "[ ]", "no rows"),
        ("a.xlsx", "PK", "as CSV"),
        ("a.csv.gz", CSV, "not compressed with gzip"),
        ("a.zip", "PK", "Unpack it"),
        ("a.ods", "PK", "Save it as .xlsx"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "line 1: .*'text' twice"),
        ("a.json", '[{},\n{"text": "a", "text": "b"}]', "line 2: .*'text' twice"),
    ],
)
def test_bad_files_are_refused_with_place_and_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_named_column_settles_a_title_above_one_column(read):
    assert [row.cells for row in read("Title\ntext\na\n", text_column="text")] == [{"text": "a"}]


def test_stray_quotes_in_csv_are_warned_of_and_can_be_text(read, caplog):
    content = 'text,n\n"a,1\nb",2\n'
    assert len(read(content)) == 1
    assert "line 2: a quote joins" in caplog.text
    assert [row.text("text") for row in read(content, quoting="none")] == ['"a', 'b"']


@pytest.mark.parametrize(
    "cell", ["Hello,\nit broke", "Hi, Bob\nit broke", "Hello,\r\n\r\nit broke"]
)
def test_a_letter_in_a_cell_is_no_stray_quote(read, caplog, cell):
    [row] = read(f'text,label\n"{cell}",bug\n')
    assert (row.cells, caplog.text) == ({"text": cell, "label": "bug"}, "")


def test_any_delimiter_can_be_named(read):
    assert read("text^n\na,b^1\n", delimiter="^")[0].cells == {"text": "a,b", "n": "1"}
    with pytest.raises(InputError, match="--delimiter=ab"):
        read(CSV, delimiter="ab")


def test_json_values_read_as_a_csv_would_hold_them(read):
    [row] = read('{"a": 1, "b": 1.0, "c": true, "d": null, "e": NaN, "f": "x\\ud83d"}', "a.jsonl")
    assert list(map(row.text, "abcdef")) == ["1", "1", "true", "", "", "x\ufffd"]


@seeded
@given(st.lists(cells, min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([("n", "text", "m"), *((n, text, n) for n, text in enumerate(texts))])
    assert [row.text("text") for row in read_table(path, TableOptions(), ["text"]).rows] == texts


@seeded
@given(
    st.binary(max_size=30) | st.text('text,"\t\n\r[]{}:1\0', max_size=30).map(str.encode),
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.parquet"]),
)
def test_any_bytes_give_rows_or_a_message_that_names_the_file(read, content, name):
    try:
        outcome = [row.place for row in read(content, name)]
    except InputError as error:
        outcome = [str(error)]
    assert all(name in text for text in outcome)


def test_a_row_knows_its_number_in_a_spreadsheet(read):
    rows = read('"Two\nlines",\ntext,label\n"a\nb\nc",1\n\nd,2\n')
    assert [(row.line, row.sheet_row) for row in rows] == [(4, 3), (8, 5)]
    assert rows[1].place.endswith("a.csv, line 8 (row 5 in a spreadsheet)")
    assert read(CSV)[0].place.endswith("a.csv, line 2")


def test_columns_of_one_name_all_keep_their_cells(read):
    [row] = read("text,note,,note,note.1\na,b,c,d,e\n")
    assert row.cells == {"text": "a", "note": "b", "Unnamed: 2": "c", "note.2": "d", "note.1": "e"}
