"""`predict` with `top_k`, on tables in memory, and into a table."""

import csv
import gzip
import io
import json
import re

import pandas as pd
import pytest

from keras_bert import InputError
from keras_bert.data.tables.writing import write_results
from keras_bert.tasks import prediction

TEXTS = ["the film is good", "in [MASK]\n“你好”, it"]


def written(given, result, **options):
    file = io.BytesIO()
    write_results(file, list(given), [(given, result)], **options)
    assert file.getvalue().startswith(b"\xef\xbb\xbf")
    [row] = csv.DictReader(io.StringIO(file.getvalue().decode("utf-8-sig"), newline=""))
    return row


@pytest.fixture
def predict(pipelines, monkeypatch, tmp_path):
    monkeypatch.setattr(prediction, "open_quickly", lambda task, *_: pipelines(task))

    def predict(task, name="out.csv", **options):
        prediction.run(model=task, output_file=tmp_path / name, **options)
        return tmp_path / name

    return predict


@pytest.mark.parametrize("count", [1, 2, 9])
def test_top_k_keeps_the_best_first(pipelines, count):
    classifier, filler = pipelines("classification"), pipelines("fill_mask")
    [whole], [best] = classifier.predict("a"), classifier.predict("a", top_k=count)
    ranked = sorted(whole["scores"].items(), key=lambda pair: -pair[1])
    assert (best["label"], list(best["scores"].items())) == (whole["label"], ranked[:count])

    [tokens] = filler.predict("a [MASK]", top_k=count)[0]["masks"]
    [usual] = filler.predict("a [MASK]")[0]["masks"]
    assert (len(tokens), len(usual), tokens[:5]) == (count, 5, usual[:count])


@pytest.mark.parametrize(
    ("task", "count"), [("classification", 0), ("classification", 1.5), ("tagging", 2)]
)
def test_a_top_k_that_means_nothing_is_refused(pipelines, task, count):
    with pytest.raises(InputError, match="top_k"):
        pipelines(task).predict("a", top_k=count)


@pytest.mark.parametrize(
    ("rows", "line"), [("a,1\n,\nb,2\n", 4), (",\na,1\n,\nb,2\n", 3), ('"a\nb",1\nb,2\n,\n', None)]
)
@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_an_empty_row_that_shifts_the_results_is_named(
    predict, tmp_path, caplog, rows, line, output
):
    (path := tmp_path / "in.csv").write_text("text,n\n" + rows)
    predict("classification", output, input_file=path)
    message = r"Empty rows and repeated headers get no result, as the one above (.+?)\. Match"
    assert re.findall(message, caplog.text) == ([f"{path}, line {line}"] if line else [])


@pytest.mark.parametrize(("second", "warns"), [("good", False), ("", True), ("  ", True)])
def test_empty_texts_are_counted(predict, caplog, second, warns):
    frame = pd.DataFrame({"id": [1, 2, 3], "text": ["bad", second, "film"]})
    predict("classification", "out.csv", input_file=frame)
    assert ("1 of 3 rows have an empty text" in caplog.text) == warns


@pytest.mark.parametrize("count", [1, 2])
def test_an_encoding_that_applies_to_several_files_is_named(predict, tmp_path, caplog, count):
    paths = [tmp_path / "excel.csv", tmp_path / "other.csv"][:count]
    for path in paths:
        path.write_text("text\ncafé\n", "cp1252")
    predict("classification", input_file=paths, encoding="cp1252")
    assert ("--encoding=cp1252 applies to all of" in caplog.text) == (count > 1)


def test_a_text_with_several_endings_is_counted_once_as_cut(pipelines, caplog):
    pipelines("multiple_choice").predict(["film " * 600, "a"], [["a", "b", "x"]] * 2)
    assert "1 of 2 texts are too long" in caplog.text


def test_a_table_holds_the_inputs_columns_and_the_answers(predict, pipelines):
    frame = pd.DataFrame({"Label": ["x", None], "text": TEXTS, "sum": [-1.5, None]})
    found = pd.read_csv(predict("classification", "a.csv.gz", input_file=frame, top_k=2))
    assert list(found) == [*frame, "predicted_label", "score", "label_2", "score_2"]
    pd.testing.assert_frame_equal(found[["text", "sum"]], frame[["text", "sum"]])
    results = pipelines("classification").predict(TEXTS)
    assert list(found.predicted_label) == [result["label"] for result in results]
    assert list(found.score) == pytest.approx([max(x["scores"].values()) for x in results])


@pytest.mark.parametrize(
    ("task", "row", "added"),
    [
        ("question_answering", {"question": "a", "context": "b"}, "answer start end score"),
        ("multiple_choice", {"text": "a", "A": "b", "B": "x"}, "choice score"),
        ("tagging", {"text": "in rome"}, "entities"),
        ("fill_mask", {"text": "a [MASK]"}, "masks"),
        ("embedding", {"text": "a"}, " ".join(f"embedding_{index}" for index in range(16))),
    ],
)
def test_every_task_has_its_columns(predict, task, row, added):
    found = pd.read_csv(predict(task, "a.tsv", input_file=[row | {"note": "n"}]), sep="\t")
    assert list(found) == [*row, "note", *added.split()]
    assert found.iloc[0, : len(row)].to_dict() == row


def test_a_taggers_table_can_be_read_back(predict, pipelines):
    rows = [{"text": "@ a film in rome is very good it was"}, {"text": "=it is the film, x b"}]
    path = predict("tagging", input_file=rows)
    assert any(map(json.loads, pd.read_csv(path).entities))
    assert pipelines("tagging").evaluate(path)["eval_examples"] == 2


@pytest.mark.parametrize(
    ("task", "row", "message"),
    [
        ("classification", {"text": "the film is good"}, "holds a model's predictions"),
        ("question_answering", {"question": "a", "context": "in rome"}, "has no answers"),
        ("multiple_choice", {"text": "a", "A": "b", "B": "x"}, "has no column 'label'"),
    ],
)
def test_a_model_is_not_scored_on_its_own_answers(predict, pipelines, task, row, message):
    with pytest.raises(InputError, match=message):
        pipelines(task).evaluate(predict(task, input_file=[row]))


def test_plain_text_becomes_a_column_and_json_lines_can_be_packed(predict, tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\n")
    assert list(pd.read_csv(predict("classification", input_file=tmp_path / "in.txt")).text) == [
        *"ab"
    ]
    packed = predict("classification", "a.jsonl.gz", text="a", top_k=1).read_bytes()
    assert len(json.loads(gzip.decompress(packed))["scores"]) == 1


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+A1", "-1+2", "@SUM(1)", "\t=1", "\r=1", " =1", "\uff1d1", "-", "=5", "-1\n=2"],
)
def test_nothing_in_a_table_runs_as_a_formula(text):
    row = written({text: text}, {"label": text, "scores": {text: 1.0}})
    assert row == {"'" + text: "'" + text, "label": "'" + text, "score": "1.0"}


def test_numbers_stay_numbers_and_labels_keep_their_scores():
    result = {"labels": ["a", "b"], "scores": {"a": 0.9, "b": 0.6}, "confident": True}
    common = {"n": "-3e-2", "labels": "a, b", "confident": "true"}
    assert written({"n": "-3e-2"}, result) == common | {"score_a": "0.9", "score_b": "0.6"}
    ranks = {"label_1": "a", "score_1": "0.9", "label_2": "b", "score_2": "0.6"}
    assert written({"n": "-3e-2"}, result, ranked=True) == common | ranks
    assert written({"score": 1}, {"score": -0.5}) == {"score": "1", "predicted_score": "-0.5"}


def test_a_file_of_several_chunks_gets_one_count_of_its_cut_texts(predict, caplog, monkeypatch):
    monkeypatch.setattr("keras_bert.data.readers.inputs.CHUNK_TEXTS", 4)
    rows = [{"text": "good " * count} for count in (1, 99, 99, 1, 1, 1, 1, 1, 99)]
    predict("classification", input_file=rows)
    assert [x[:25] for x in caplog.messages if "too long" in x] == ["3 of 9 texts are too long"]
