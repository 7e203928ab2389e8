"""Tables in memory, and several at once, are read as one file is."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from keras_bert.data.readers.choices import iter_choices
from keras_bert.data.readers.squad import Answer, read_questions
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.readers.texts import iter_texts, read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError
from keras_bert.tasks.options.inference import PredictOptions

FLAGS = TableOptions()
ROWS = [{"Text": "good", "label": 1}, {"Text": "bad", "label": 0}]
FORMS = [
    list,
    iter,
    pd.DataFrame,
    pa.Table.from_pylist,
    lambda rows: pa.Table.from_pylist(rows).to_pandas(),  # Lists become arrays.
    lambda rows: pd.DataFrame(rows).convert_dtypes().iloc[::-1].iloc[::-1],
]


def labelled(source, problem_type=None):
    return [(x.text, x.label) for x in read_labelled(source, FLAGS, problem_type=problem_type)]


@pytest.mark.parametrize("form", FORMS)
def test_every_reader_takes_a_table_in_memory(form):
    assert labelled(form(ROWS)) == [("good", "1"), ("bad", "0")]
    sets = [{"text": "a", "labels": ["x", "y"]}, {"text": None, "labels": []}]
    assert labelled(form(sets), "multi_label") == [("a", ("x", "y")), ("", ())]
    assert [x.text for x in iter_texts(form(ROWS), FLAGS)] == ["good", "bad"]

    words = [{"tokens": ["Ada", "wrote"], "tags": ["B-PER", "O"]}]
    [sentence] = read_sentences(form(words), FLAGS, tagged=True)
    assert (sentence.words, sentence.tags) == (("Ada", "wrote"), ("B-PER", "O"))
    endings = [{"context": "a", "endings": ["x", "y"], "label": "B"}]
    [choice] = iter_choices(form(endings), FLAGS, labelled=True)
    assert (choice.endings, choice.label) == (("x", "y"), 1)

    asked = {"question": "Who?", "context": "By Ada."}
    nested = [asked | {"answers": {"text": ["Ada"], "answer_start": [3]}}]
    assert read_questions(form(nested), training=True)[0].answers == (Answer("Ada", 3),)
    flat = [asked | {"answer": "Ada"}, asked | {"answer": None}]
    found = read_questions(form(flat), training=True)
    assert [(x.answers, x.is_impossible) for x in found] == [
        ((Answer("Ada", 3),), False),
        ((), True),
    ]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, np.float32("nan")])
def test_a_missing_label_names_its_row(missing):
    rows = [*ROWS, {"Text": "so so", "label": missing}]
    for source in (rows, pd.DataFrame(rows, dtype=object)):
        with pytest.raises(InputError, match=r"^the table, row 2 \(from 0\): the label is empty"):
            labelled(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "has no rows"),
        (pd.DataFrame(columns=["text", "label"]), "has no rows"),
        (pd.Series(["secret"]), "is a Series whose item 0 is no row"),
        ([("secret", "a")], "is a list whose item 0 is no row"),
        (pd.DataFrame([["secret", 1, 2]], columns=["text", "label", "label"]), "two columns"),
        (pd.DataFrame([["secret", "a"]]), "has no column 'text', only '0', '1'"),
    ],
)
def test_what_is_no_table_is_refused_without_its_texts(source, message):
    with pytest.raises(InputError, match=message) as error:
        labelled(source)
    assert "secret" not in str(error.value)


def test_options_hold_a_table_as_they_hold_a_path():
    source = PredictOptions(model="m", input_file=pd.DataFrame(ROWS)).input_file
    assert {source: bool(source)}[source]
    assert f"{source}" == "input_file"


def test_several_tables_are_joined_by_their_columns_names(tmp_path):
    old, new = tmp_path / "old.csv", tmp_path / "new.jsonl"
    old.write_text("text,label\na,1\n")
    new.write_text('{"Label": "1.0", "note": "x", "TEXT": "b"}\n{"Label": 2, "TEXT": "c"}\n')
    for source in (f"{old},{new}", f"{old}, {new}", [old, new]):
        assert labelled(source) == [("a", "1"), ("b", "1"), ("c", "2")]
    assert labelled([old, pd.DataFrame(ROWS)]) == [("a", "1"), ("good", "1"), ("bad", "0")]
    with pytest.raises(InputError, match=r"new.jsonl, line 2: the model has no label '2'"):
        read_labelled([old, new], FLAGS, problem_type="single_label", model_labels=["1"])


def test_a_column_that_only_a_later_table_has_is_not_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,x\n")
    with pytest.raises(InputError, match=r"a.csv, line 2: the row has no 'text_pair'"):
        labelled([tmp_path / "a.csv", [{"text": "b", "text_pair": "c", "label": "y"}]])


def test_a_file_with_a_comma_in_its_name_is_one_file(tmp_path):
    (tmp_path / "a, b.csv").write_text("text,label\na,x\n")
    assert labelled(str(tmp_path / "a, b.csv")) == [("a", "x")]


def test_tagged_files_of_different_formats_share_one_spelling(tmp_path):
    (tmp_path / "a.conll").write_text("Ada\tB-PER\nKing\tI-PER\n\nBo\tB-PER\n")
    sources = [tmp_path / "a.conll", [{"tokens": ["Al", "ran"], "tags": ["B_PER", "O"]}]]
    assert read_sentences(sources, FLAGS, tagged=True)[-1].tags == ("B-PER", "O")


def test_a_quoted_cell_of_a_tsv_file_may_indent_its_lines_with_tabs(tmp_path):
    (path := tmp_path / "a.tsv").write_text(
        'label\ttext\na\t"Steps:\n\t1. Open\n\t2. Close"\nb\tc\n'
    )
    assert labelled(path) == [("Steps:\n\t1. Open\n\t2. Close", "a"), ("c", "b")]
