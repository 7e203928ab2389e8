"""Entities as spans, in the layouts of the tools that export them."""

import json

import pandas as pd
import pytest

from keras_bert.data.readers.inputs import kind_of
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.writing import write_results
from keras_bert.errors import InputError

TEXT, PLAIN = "Ada  King, in Paris.", "No one."
PER, LOC = {"start": 0, "end": 9}, {"start": 14, "end": 19}
TRIPLES = [[14, 19, "LOC"], [0, 9, "PER"]]
LABELLED = [PER | {"label": "PER"}, LOC | {"label": "LOC", "text": "Paris", "score": 0.9}]
LISTED = [PER | {"labels": ["PER"]}, LOC | {"labels": ["LOC"], "text": "Paris"}]
OFFSETS = [{"id": 1, "start_offset": a, "end_offset": b, "label": x} for a, b, x in TRIPLES]


def task(text, *results, **more):
    annotations = [{"result": [{"value": value} for value in x], **more} for x in results]
    return {"id": 1, "data": {"text": text}, "annotations": annotations, "predictions": []}


EXPORTS = {
    "doccano": [{"text": PLAIN, "label": []}, {"text": TEXT, "label": TRIPLES, "Comments": []}],
    "doccano, old": [{"data": PLAIN, "labels": []}, {"data": TEXT, "labels": TRIPLES}],
    "doccano, relations": [{"text": PLAIN, "entities": []}, {"text": TEXT, "entities": OFFSETS}],
    "prodigy": [
        {"text": PLAIN, "tokens": [{"text": "No", "start": 0, "end": 2}], "answer": "accept"},
        {"text": TEXT, "spans": [*LABELLED, LOC | {"label": "X", "answer": "reject"}]},
        {"text": TEXT, "spans": LABELLED, "answer": "ignore"},
    ],
    "label studio": [
        task(PLAIN, []),
        task(TEXT, [], [*LISTED, {"choices": ["good"]}]),
        task(TEXT),
        task(TEXT, [], was_cancelled=True),
    ],
    "label studio, short": [{"text": PLAIN}, {"text": TEXT, "ner": LISTED}],
    "predict": [{"text": PLAIN, "entities": []}, {"text": TEXT, "entities": LABELLED}],
}


def tagged(source, **flags):
    found = read_sentences(source, TableOptions(**flags), tagged=True)
    return [" ".join(map("/".join, zip(x.words, x.tags, strict=True))) for x in found]


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name in EXPORTS for form in ("json", "jsonl", "frame")]
    + [(name, form) for name in ("doccano", "label studio, short") for form in ("csv", "tsv")]
    + [("predict", "xlsx"), ("doccano, relations", "parquet")],
)
def test_each_tools_export_gives_the_same_tags(name, form, tmp_path):
    rows, source = EXPORTS[name], tmp_path / f"a.{form}"
    frame = pd.DataFrame(rows)
    {
        "json": lambda: source.write_text(json.dumps(rows, indent=2)),
        "jsonl": lambda: source.write_text("\n".join(map(json.dumps, rows))),
        "csv": lambda: frame.to_csv(source),
        "tsv": lambda: frame.to_csv(source, sep="\t"),
        "xlsx": lambda: frame.to_excel(source, index=False),
        "parquet": lambda: frame.to_parquet(source),
        "frame": lambda: None,
    }[form]()
    source = frame if form == "frame" else source
    assert kind_of(source, TableOptions()) == "tagging"
    assert tagged(source) == ["No/O one./O", "Ada/B-PER King/I-PER ,/O in/O Paris/B-LOC ./O"]
    texts = [one.text for one in read_sentences(source, TableOptions(), tagged=False)]
    assert texts == [PLAIN] + [TEXT] * (len(rows) - 1)


@pytest.mark.parametrize(
    ("text", "spans", "expected", "warning"),
    [
        (
            "New York Inn",
            [[4, 8, "L"], [0, 8, "L"], [4, 7, "X"]],
            "New/B-L York/I-L Inn/O",
            "2 spans overlap",
        ),
        ("Parisian", [[0, 5, "L"]], "Paris/B-L ian/O", "1 spans cut a word"),
        ("😀😀 in Rome", [[8, 12, "L"]], "😀😀/O in/O Rome/B-L", "1 texts have spans that count"),
        (
            "We Al or Al",
            [{"start": 8, "end": 10, "label": "P", "text": "Al"}],
            "We/O Al/O or/O Al/B-P",
            "1 spans are moved",
        ),
        ("😀 Al in Rome", [[3, 6, "P"]], "😀/O Al/B-P in/O Rome/O", "count an emoji twice,"),
        ("Hi\r\n\r\nin Rome.", [[7, 11, "L"]], "Hi/O in/O Rome/B-L ./O", "count CR LF once"),
        ("😀😀😀\r\nin Rome", [[10, 14, "L"]], "😀😀😀/O in/O Rome/B-L", "twice and CR LF once"),
        ("Hi\r\nin Rome", [[7, 11, "L"]], "Hi/O in/O Rome/B-L", None),
        ("😀 in Rome", [[5, 9, "L"]], "😀/O in/O Rome/B-L", None),
        ("in Rome now", [[2, 8, "L"], [2, 8, "L"]], "in/O Rome/B-L now/O", None),
        ("在北京住", [[1, 3, "L"]], "在/O 北京/B-L 住/O", None),
    ],
)
def test_doubtful_spans_are_counted(text, spans, expected, warning, caplog):
    assert tagged([{"text": text, "spans": spans}]) == [expected]
    assert warning in caplog.text if warning else not caplog.text
    assert text not in caplog.text


def test_where_two_countings_fit_a_text_the_rest_of_the_file_decides():
    either = {"text": "😀在北京住", "spans": [[3, 5, "L"]]}
    in_utf16, in_characters = ({"text": "😀 in Rome.", "spans": [[x, x + 4, "L"]]} for x in (6, 5))
    assert tagged([either, in_utf16])[0] == "😀在/O 北京/B-L 住/O"
    assert tagged([either, in_characters])[0] == "😀在北/O 京住/B-L"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"spans": [[3, 99, "L"]]}, r"row 0 \(from 0\): the span from 3 to 99 .* of 7 characters"),
        ({"spans": [[-1, 2, "L"]]}, "lies outside"),
        ({"spans": [[2, 3, "L"]]}, "is empty"),
        ({"spans": [[0, 2, " "]]}, "label is empty"),
        ({"spans": [[0.5, 2, "L"]]}, "write each span"),
        ({"spans": [{"begin": 0}]}, "write each span"),
        ({"spans": "[[0, 2, "}, "write each span"),
        ({"spans": [{"start": 0, "end": 2, "label": "L", "text": "Oslo"}]}, "'Oslo' is not in"),
        ({"spans": [[0, 2, "L"]], "gold": [[3, 7, "L"]]}, "Choose with --label_column"),
        ({"spans": [[0, 2, "loc"], [3, 7, "LOC"]]}, "looks like"),
        (task("in Rome", [{"start": None, "end": 2, "labels": ["L"]}]), "write each span"),
        ({"label": "good"}, "has no entities"),
    ],
)
def test_bad_spans_are_refused_without_their_text(cells, message):
    with pytest.raises(InputError, match=message) as error:
        tagged([{"text": "in Rome"} | cells])
    assert "Rome" not in str(error.value)


def test_words_and_tags_win_over_spans_unless_flags_say_otherwise():
    rows = [{"text": "Al", "tokens": ["Al"], "tags": ["B-X"], "spans": [[0, 2, "Y"]]}]
    assert tagged(rows) == ["Al/B-X"]
    assert tagged(rows, text_column="text") == ["Al/B-Y"]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", "-DOCSTART- O\n\nAda B-PER\nwrote O\n", "tagging"),
        ("a.tsv", "word\ttag\n" + "It\tPRON\nis\tVERB\nso\tADV\n\n" * 3, "tagging"),
        ("a.tsv", "tag\tword\tn\nB-PER\tAda\t1\nO\twrote\t2\n", "tagging"),
        ("a.conll", "It PRON\n", "tagging"),
        ("a.csv", "sentence_id,words,labels\n0,It,PRON\n0,is,VERB\n", "tagging"),
        ("a.csv", "sentence,word,label\nIt is a bank,bank,place\n", "classification"),
        ("a.tsv", "text\tlabel\n" + "one\tO\ntwo\tAB\n" * 9, "classification"),
        ("a.csv", "tokens,tags\n\"['Al']\",\"['B-X']\"\n", "tagging"),
        ("a.tsv", "text\tlabel\n" + "good\tyes\nbad\tno\n" * 9, "classification"),
        (
            "a.txt",
            "text\tlabel\n" + "so good\tB-list\n\nnot good at all\tno\n" * 9,
            "classification",
        ),
        ("a.jsonl", '{"text": "a", "labels": ["x", "y", "z"]}', "classification"),
        ("a.json", '[{"text": "a", "label": "x"}]', "classification"),
        ("a.csv", "question,context,label\na,b,c\n", "classification"),
        ("a.csv", "Question,Context,Answer\na,b,b\n", "question_answering"),
        ("a.json", '{"version": "1.1", "data": []}', "question_answering"),
    ],
)
def test_the_format_shows_the_task(name, content, kind, tmp_path):
    (tmp_path / name).write_text(content)
    assert kind_of(tmp_path / name, TableOptions()) == kind


def test_prodigys_rows_of_one_text_are_merged(caplog):
    asked = {"text": TEXT, "_input_hash": 1, "_view_id": "ner"}
    rows = [
        asked | {"spans": LABELLED[:1], "answer": "accept"},
        {"text": PLAIN, "_input_hash": 2, "answer": "accept"},
        asked | {"spans": [LOC | {"label": "ORG"}], "answer": "reject"},
        asked | {"spans": LABELLED[1:], "answer": "accept"},
    ]
    assert tagged(rows) == ["Ada/B-PER King/I-PER ,/O in/O Paris/B-LOC ./O", "No/O one./O"]
    assert "1 rows repeat a text" in caplog.text
    assert "2 rows accept one span each" in caplog.text


def test_label_studios_choices_are_not_called_a_column(caplog):
    assert "Paris/B-LOC" in tagged([task(TEXT, [*LISTED, {"choices": ["good"]}])])[0]
    assert "1 texts also have choices" in caplog.text
    assert "columns that are not read" not in caplog.text


@pytest.mark.parametrize("start", ["@", "-", "=", "'-", "''=", "'", "\t"])
def test_texts_that_were_escaped_for_a_spreadsheet_are_read_back(start, tmp_path, caplog):
    text, at = f"{start} a a", len(start) + 3
    span = {"label": "X", "text": "a", "start": at, "end": at + 1}
    rows = [({"text": text}, {"entities": spans}) for spans in ([span], [])]
    with open(tmp_path / "a.csv", "wb") as file:
        write_results(file, ["text"], rows)
    found = read_sentences(tmp_path / "a.csv", TableOptions(), tagged=True)
    assert [(x.text, x.tags[-2:]) for x in found] == [(text, ("O", "B-X")), (text, ("O", "O"))]
    assert not caplog.text


def test_an_apostrophe_stays_in_a_table_that_holds_no_results(tmp_path):
    (tmp_path / "a.csv").write_text("""text,entities\n'@Bo,"[[2, 4, 'PER']]"\n""")
    assert tagged(tmp_path / "a.csv") == ["'@/O Bo/B-PER"]
