"""Pairs for semantic search, and every text of a file whatever its task."""

import json

import pandas as pd
import pytest

from keras_bert.data.readers.inputs import detect_task, iter_all_texts
from keras_bert.data.readers.pairs import read_corpus, read_pairs
from keras_bert.data.readers.squad import Answer, read_questions
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions, as_source
from keras_bert.errors import InputError
from keras_bert.io import files

FLAGS = TableOptions()
QUESTIONS = [{"question": "b"}, {"question": "c"}]


@pytest.fixture
def beir(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq\td\t1\n")
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "a"}')
    documents = [{"_id": "q", "title": "b", "text": "a"}, {"_id": "d", "title": "", "text": "c"}]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, documents)))
    return str(tmp_path)


def test_a_query_shares_an_id_only_with_itself(beir, caplog):
    assert read_pairs(beir, FLAGS).documents == {"q": "b a", "d": "c"}
    rows = [{"id": 1, "query": "1", "positive": "0"}, {"id": 0, "query": "a", "positive": "1"}]
    pairs = read_pairs(rows, FLAGS)
    assert {x: pairs.documents[x] for x in pairs.queries if x in pairs.documents} == {"1": "1"}
    assert "1 queries are also among the documents" in caplog.text


def test_lists_that_were_saved_as_text_are_several_texts(tmp_path):
    rows = [
        {"query": "a", "pos": ["b", "it's"], "neg": []},
        {"query": "d", "pos": "[2026]", "neg": ["e"]},
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv")
    assert read_pairs(tmp_path / "a.csv", FLAGS).rows == [
        ("a", "b"),
        ("a", "it's"),
        ("d", "[2026]", "e"),
    ]


def test_classes_of_inference_are_not_taken_for_similarities_and_both_fixes_work(caplog):
    rows = [{"premise": "a", "hypothesis": "bcd"[label], "label": label} for label in range(3)]
    with pytest.raises(InputError, match=r"--label_column=label\..*--label_column=''"):
        read_pairs(rows, FLAGS)
    assert [x.label for x in read_pairs(rows, TableOptions(label_column="label"))] == [0, 1, 2]
    assert read_pairs(rows[:1], TableOptions(label_column="")).rows == [("a", "b")]
    rows = [{"text1": "a", "text2": "b", "label": label} for label in range(3)]
    assert len(read_pairs(rows, FLAGS)) == 3
    assert "may be classes" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "a\nb\nc\n"),
        ("a.csv", "id,query,document,negative,label\n1,a,b,c,x\n"),
        ("a.csv", "context,endings\na,\"['b', 'c']\"\n"),
        ("a.csv", "a\nb\nc\n"),
        ("a.csv", ",text,source,target\n0,a,b,c\n"),
        ("a.jsonl", '{"query": "a", "pos": ["b"]}\n{"query": "a", "neg": ["c"], "score": 1}'),
        (
            "a.json",
            json.dumps({"data": [{"paragraphs": [{"context": "a", "qas": QUESTIONS}]}]}),
        ),
        ("a.conll", "a\tB-PER\n\nb\tO\n\nc\tO\n"),
        ("a.train", "__label__x a\n__label__y b\n__label__x c\n"),
    ],
)
def test_every_text_of_every_column_is_found(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert set(iter_all_texts(tmp_path / name, FLAGS)) == set("abc")


def test_every_text_of_a_beir_folder_is_found(beir):
    assert list(iter_all_texts(beir, FLAGS)) == ["a", "b a", "c"]


def test_finding_the_task_and_reading_the_labels_open_a_file_once(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("text,label\n" + "a,x\nb,y\n" * 300)
    opened, reading = [], files.reading
    monkeypatch.setattr(files, "reading", lambda path: opened.append(path) or reading(path))
    _, table = detect_task(tmp_path / "a.csv", FLAGS)
    assert len(read_labelled(table, FLAGS, problem_type="auto")) == 600
    assert len(opened) == 1


def test_the_column_flags_name_a_questions_parts():
    flags = TableOptions(text_column="q", text_pair_column="c", label_column="a", id_column="n")
    [question] = read_questions(
        [{"n": 7, "q": "Who?", "c": "By Ada", "a": "Ada"}], flags, training=True
    )
    assert (question.id, question.question, question.answers) == ("7", "Who?", (Answer("Ada", 3),))


@pytest.mark.parametrize("cell", [["b", None, "c"], ["b", float("nan"), "c"], {"b", "c"}])
def test_a_printed_list_may_have_gaps_or_be_a_set(cell, tmp_path):
    pd.DataFrame([{"query": "a", "positive": cell}]).to_csv(tmp_path / "a.csv")
    assert sorted(read_pairs(tmp_path / "a.csv", FLAGS).documents) == ["b", "c"]


def test_a_positive_may_be_several_columns():
    rows = [{"query": "a", "title": "b", "body": "c"}]
    assert read_pairs(rows, TableOptions(text_pair_column="title,body")).rows == [("a", "b\nc")]
    with pytest.raises(InputError, match="a list can't be joined"):
        read_pairs([rows[0] | {"body": "['c', 'd']"}], TableOptions(text_pair_column="title,body"))


def test_a_beir_folder_is_no_labelled_table(beir):
    with pytest.raises(InputError, match="--reranker=RERANKER"):
        read_labelled(beir, FLAGS, problem_type="regression")


def test_copies_that_differ_in_spacing_are_one_document_or_query():
    rows = [
        {"query": "a", "title": "", "body": "b", "negative": "c  d"},
        {"query": "a ", "title": "c", "body": "d", "negative": "b"},
    ]
    pairs = read_pairs(rows, TableOptions(text_pair_column="title,body"))
    pairs = pairs.with_documents(["b", "c d", "e"])
    assert pairs.grades == {"a": {"\nb": 1, "c  d": 1}}
    assert pairs.documents.keys() == {"\nb", "c  d", "e"}


def test_a_corpus_is_read_by_the_positives_columns_or_beirs(beir):
    flags = TableOptions(text_pair_column="head,body")
    assert read_corpus(as_source([{"head": "a", "body": "b"}]), flags) == ["a\nb"]
    assert read_corpus(f"{beir}/corpus.jsonl", flags) == ["b\na", "\nc"]
    with pytest.raises(InputError, match=r"only 'x', 'y'. Call the documents' column `text`"):
        read_corpus(as_source([{"x": "a", "y": "b"}]), flags)
