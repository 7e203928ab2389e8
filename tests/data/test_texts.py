import subprocess
import sys

import pytest

from keras_bert.data.readers.texts import Example, iter_texts, read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


def labels(path, problem_type="single_label", **flags):
    return [x.label for x in read_labelled(path, TableOptions(**flags), problem_type=problem_type)]


def texts(path, pair=None, names=None, **flags):
    found = iter_texts(path, TableOptions(**flags), pair=pair, names=names)
    return [(x.text, x.text_pair) for x in found]


def test_headers_match_in_any_case_and_labels_lose_their_spaces(save):
    path = save("Key , Text Pair,TEXT,Label \n7,b,a, yes \n")
    found = read_labelled(path, TableOptions(id_column="key"), problem_type="single_label")
    assert found == [Example("a", "b", "yes", "7", 2)]


def test_a_pair_is_taken_demanded_or_left(save):
    path = save("premise,hypothesis\na,b\n")
    assert texts(path) == texts(path, pair=True) == [("a", "b")]
    assert texts(path, pair=False) == [("a", None)]
    with pytest.raises(InputError, match="--text_pair_column"):
        texts(save("text\na\n"), pair=True)
    assert texts(save("context,question\na,b\n"), True, ("question", "context")) == [("b", "a")]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("a,b\n1,2\n", {}, "only 'a', 'b'.*--text_column"),
        ("text,b\n1,2\n", {}, "--label_column"),
        ("text,label\n1,2\n", {"text_column": "txt"}, "no column 'txt', only 'text', 'label'"),
        ("text,text,label\n1,2,3\n", {}, "2 columns called 'text'"),
        ("text,class,intent\n1,2,3\n", {}, "'class', 'intent'.*--label_column"),
        ("label\n1\n", {}, "--text_column"),
        ("text,label\n", {}, "no rows"),
        ("text,label\na,x\nb, \n", {}, "line 3: the label is empty"),
        ("text,a,b\nx,1,0\n", {"label_column": "a,b"}, "--problem_type=multi_label"),
    ],
)
def test_unusable_tables_name_the_flag_or_line(save, content, flags, message):
    with pytest.raises(InputError, match=message):
        labels(save(content), **flags)


def test_a_json_row_without_its_text_is_refused(save):
    with pytest.raises(InputError, match="line 2: the row has no 'text'"):
        texts(save('{"text": "a"}\n{"txt": "b"}', "a.jsonl"))


def test_labels_are_strings_as_written(save):
    assert labels(save("text,label\na,1\nb,01\nc,e\u0301\n")) == ["1", "01", "é"]
    assert labels(save('{"text": "a", "label": 1}', "a.jsonl")) == ["1"]


def test_look_alike_labels_and_empty_texts_are_kept_and_pointed_out(save, caplog):
    assert labels(save("text,label\na,yes\n,Yes.\n")) == ["yes", "Yes."]
    assert "line 3: 'Yes.' and 'yes'" in caplog.text
    assert "1 of 2 texts are empty" in caplog.text


def test_a_last_row_of_totals_is_pointed_out(save, caplog):
    assert labels(save("text,label\nTotal,1\nb,2\n"), "regression") == [1, 2]
    assert not caplog.text
    assert labels(save("text,label\na,1\nb,2\nTOTAL:,3\n"), "regression") == [1, 2, 3]
    assert "line 4 is read as an example" in caplog.text


@pytest.mark.parametrize(
    "cell", ["a,b", "a; b", "a|b|a", '["a", "b"]', "['a', 'b']", "['a' 'b']", "[a, b]"]
)
def test_label_sets_are_read_in_any_common_spelling(save, cell):
    path = save(f"text\tlabels\nx\t{cell}\ny\t\nz\t[]\n", "a.tsv")
    assert labels(path, "multi_label") == [("a", "b"), (), ()]


def test_label_sets_come_from_lists_or_indicator_columns(save):
    path = save('{"text": "x", "labels": ["a,b", 2]}', "a.jsonl")
    assert labels(path, "multi_label") == [("a,b", "2")]
    with pytest.raises(InputError, match="--problem_type=multi_label"):
        labels(path)
    path = save("text,a,b\nx,1,0\ny,TRUE,1\nz,0,\n")
    assert labels(path, "multi_label", label_column="a, b") == [("a",), ("a", "b"), ()]
    with pytest.raises(InputError, match="line 2: 'b' is '2'"):
        labels(save("text,a,b\nx,1,2\n"), "multi_label", label_column="a,b")
    with pytest.raises(InputError, match="vector of 0s and 1s"):
        labels(save('{"text": "x", "labels": [0, 1, 0]}', "a.jsonl"), "multi_label")


def test_decimal_commas_are_read_when_the_column_proves_them(save):
    assert labels(save("text;score\na;1,250\nb;-0,5\nc;2\n"), "regression") == [1.25, -0.5, 2]


@pytest.mark.parametrize(
    ("first", "second"), [("12,50", "1,250 2,400"), ("12.5", "1.250 950"), ("12,50", "1.250")]
)
def test_one_files_decimal_mark_settles_nothing_in_another(save, first, second):
    paths = [
        save("text;score\n" + "".join(f"a;{cell}\n" for cell in cells.split()), name)
        for name, cells in (("a.csv", first), ("b.csv", second))
    ]
    with pytest.raises(InputError, match=r"b\.csv.*line 2: .*thousands separator"):
        labels(paths, "regression")


def test_a_number_that_is_stored_as_one_has_no_separator():
    assert labels([{"text": "a", "score": x} for x in (950, 1.005)], "regression") == [950, 1.005]


def test_a_text_cell_among_stored_amounts_may_have_a_thousands_separator():
    with pytest.raises(InputError, match=r"'12\.500' may have .* thousands separator"):
        labels([{"text": "a", "score": x} for x in (9500, 14000.0, "12.500")], "regression")
    assert labels([{"text": "a", "score": x} for x in (2, "1.500")], "regression") == [2, 1.5]


@pytest.mark.parametrize(
    ("cells", "is_doubtful"), [("60.900 31.000", True), ("3.800 0.500", False)]
)
def test_points_that_may_all_separate_thousands_are_named(save, cells, is_doubtful, caplog):
    path = save("text;score\n" + "".join(f"a;{cell}\n" for cell in cells.split()))
    assert labels(path, "regression") == list(map(float, cells.split()))
    assert ("if they separate thousands" in caplog.text) == is_doubtful


@pytest.mark.parametrize("cells", ["5 2.125", "950 1.005 0.125", "950.0 1.005"])
def test_three_decimals_are_read_unless_the_column_looks_grouped(save, cells):
    path = save("text;score\n" + "".join(f"a;{cell}\n" for cell in cells.split()))
    assert labels(path, "regression") == list(map(float, cells.split()))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("2 1,250", "thousands separator"),
        ("950 1.005 12.500", "thousands separator"),
        ("6051 3.164", "thousands separator"),
        ("0,5 1.250", "thousands separator"),
        *((f"1 {cell}", "not a finite number") for cell in ("nan", "inf", "high", "1e999")),
    ],
)
def test_doubtful_numbers_are_refused_with_their_line(save, cells, message):
    path = save("text;score\n" + "".join(f"a;{cell}\n" for cell in cells.split()))
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        labels(path, "regression")


def test_every_line_of_plain_text_is_an_input(save):
    path = save('\ufeff"a, b\r\n\r\nc\td', "a.txt")
    assert texts(path) == [('"a, b', None), ("", None), ("c\td", None)]


def test_a_txt_file_is_a_table_once_a_column_is_named(save, caplog):
    path = save("id\tdocument\n1\t좋다\n2\t\n", "a.txt")
    assert texts(path, text_column="document") == [("좋다", None), ("", None)]
    assert len(texts(path)) == 3
    assert "--text_column" in caplog.text


def test_the_only_column_is_the_text_and_an_unusual_header_is_pointed_out(save, caplog):
    assert texts(save('Phrase\na\n""\n\nb\n')) == [("a", None), ("", None), ("b", None)]
    assert "'Phrase' is read as the header" in caplog.text


def test_texts_come_before_the_rest_of_the_file_is_read(save):
    found = iter_texts(save("text\n" + "a\n" * 100 + '"unclosed'), TableOptions())
    assert next(found).text == "a"
    with pytest.raises(InputError, match="line 102"):
        list(found)


@pytest.mark.parametrize(("cell", "problem_type"), [("c", "single_label"), ("a|c", "multi_label")])
def test_an_unseen_label_is_named_with_its_line(save, cell, problem_type):
    path = save(f"text,label\nx,a\ny,{cell}\n")
    with pytest.raises(InputError, match=r"a.csv, line 3: .* 'c', only 'a', 'b'"):
        read_labelled(path, TableOptions(), problem_type=problem_type, model_labels=["a", "b"])


def test_the_readers_import_no_large_library():
    code = (
        "import sys; from keras_bert.data.readers import choices, glue, squad, tagged, texts; "
        "print(*{'tensorflow', 'keras', 'openpyxl', 'pyarrow', 'tensorflow_datasets'}"
        " & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.real_data
def test_nsmc_has_50000_reviews_and_three_are_empty(real_data):
    path = real_data / "nsmc/ratings_test.txt"
    examples = read_labelled(path, TableOptions(), problem_type="single_label")
    assert (len(examples), sum(not x.text for x in examples)) == (50_000, 3)


def test_queries_and_documents_are_pairs(save):
    path = save("query,document\na,b\n")
    assert texts(path) == [("a", "b")]
    assert texts(path, pair=False) == [("b", None)]


def test_columns_that_are_not_read_are_named_once_and_the_fix_reads_them(save, caplog):
    path = save(",id,subject,text,label\n0,7,a,b,x\n1,8,c,d,y\n")
    assert labels(path) == ["x", "y"]
    [message] = caplog.messages
    assert "not read: 'subject'. The text is 'text'." in message
    assert "--text_pair_column" in message
    assert texts(path, text_pair_column="subject") == [("b", "a"), ("d", "c")]
    assert caplog.messages == [message]


def test_a_key_that_only_a_later_row_has_is_named(save, caplog):
    assert len(texts(save('{"text": "a"}\n{"text": "b", "body": "c"}', "a.jsonl"))) == 2
    assert "not read: 'body'" in caplog.text
