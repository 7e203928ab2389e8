"""What `predict` wrote is never taken for labels in silence."""

import numpy as np
import pandas as pd
import pytest

from keras_bert.data.readers.inputs import detect_task
from keras_bert.data.readers.pairs import read_pairs
from keras_bert.data.readers.squad import read_questions
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.writing import with_results, write_results
from keras_bert.errors import InputError

SCORES = np.random.default_rng(0).uniform(0.5, 1, 8).astype(np.float32).tolist()
RESULTS = {
    "regression": lambda p: {"score": p},
    "single_label": lambda p: {"label": "a", "scores": {"a": p, "b": 1 - p}, "confident": True},
    "multi_label": lambda p: {"labels": ["a"], "scores": {"a": p, "b": 1 - p}, "confident": True},
}
COLUMNS = {"regression": "score", "single_label": "label", "multi_label": "labels"}


@pytest.fixture(params=["csv", "tsv", "ranked", "resaved", "frame"])
def predicted(request, tmp_path):
    def predicted(result, **cells):
        rows, form = [cells or {"text": "so it is"}] * len(SCORES), request.param
        results, path = (
            list(map(result, SCORES)),
            tmp_path / f"a.{'tsv' if form == 'tsv' else 'csv'}",
        )
        if form == "frame":
            return with_results(pd.DataFrame(rows), results)
        with open(path, "wb") as file:
            pairs, delimiter = zip(rows, results, strict=True), "\t" if form == "tsv" else ","
            write_results(file, list(rows[0]), pairs, delimiter=delimiter, ranked=form == "ranked")
        if form == "resaved":  # A spreadsheet saves the digits that it shows.
            pd.read_csv(path).to_csv(path, index=False, float_format="%.9f")
        return path

    return predicted


def labels(source, kind, **flags):
    return [x.label for x in read_labelled(source, TableOptions(**flags), problem_type=kind)]


@pytest.mark.parametrize("kind", RESULTS)
def test_predictions_are_labels_only_by_name(predicted, kind):
    source = predicted(RESULTS[kind])
    for problem_type in (kind, "auto"):
        with pytest.raises(InputError, match=f"predictions.*--label_column={COLUMNS[kind]}\\."):
            labels(source, problem_type)
    assert len(labels(source, kind, label_column=COLUMNS[kind])) == len(SCORES)


@pytest.mark.parametrize(
    ("kind", "column", "cell", "label"),
    [
        ("regression", "rating", "4", 4.0),
        ("regression", "label", "0.25", 0.25),
        ("regression", "score", "4", 4.0),
        ("single_label", "category", "b", "b"),
        ("single_label", "label", "b", "b"),
        ("multi_label", "category", "b", ("b",)),
        ("multi_label", "labels", "b", ("b",)),
    ],
)
def test_true_labels_beside_predictions_are_read(predicted, kind, column, cell, label):
    assert set(labels(predicted(RESULTS[kind], text="so it is", **{column: cell}), kind)) == {label}


@pytest.mark.parametrize("scores", [[0.5, 0.75], [1 / 3, 2 / 7], np.float32([0.38, 0.26]).tolist()])
def test_scores_that_people_gave_are_no_predictions(scores):
    rows = [{"text": "so it is", "label": "a", "score": score} for score in scores]
    assert labels(rows, "single_label") == ["a", "a"]
    assert labels([{"text": "so", "score": score} for score in scores], "regression") == scores


def test_a_rerankers_scores_are_no_labels_of_pairs(predicted):
    with pytest.raises(InputError, match="predictions"):
        read_pairs(predicted(RESULTS["regression"], query="a", passage="b"), TableOptions())


def test_predicted_answers_and_entities_are_named(predicted, caplog):
    source = predicted(
        lambda p: {"answer": "b", "start": 0, "end": 1, "score": p}, question="a", context="b"
    )
    assert not any(x.answers for x in read_questions(source, training=False))
    assert "--label_column=answer" in caplog.text
    assert len(read_questions(source, TableOptions(label_column="answer"), training=True)) == 8

    source = predicted(lambda p: {"entities": [{"label": "X", "start": 0, "end": 2, "score": p}]})
    read_sentences(source, TableOptions(), tagged=True)
    assert "8 texts have spans with a score" in caplog.text


@pytest.mark.parametrize(
    ("row", "read"),
    [
        ("question,context,answer\na,b,b", lambda *x: read_questions(*x, training=True)),
        ("tokens,tags\n['a'],['O']", lambda *x: read_sentences(*x, tagged=True)),
    ],
)
def test_the_table_that_shows_the_task_is_not_opened_again(row, read, tmp_path):
    (path := tmp_path / "a.csv").write_text(row + "\n")
    _, table = detect_task(path, TableOptions())
    path.unlink()
    assert len(read(table, TableOptions())) == 1
