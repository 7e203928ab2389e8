"""scikit-learn's tools, DataFrames and pickles."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import keras_bert
from keras_bert import InputError
from keras_bert.data.tables.writing import with_results
from keras_bert.sklearn import TextClassifier, TextEmbedder, TextRegressor
from tests import support
from tests.tasks.test_train import rows

FRAME = pd.DataFrame(rows(30))
IS_PRAISE = (FRAME.label == "praise").to_numpy()


@pytest.fixture(scope="module")
def quick(folders):
    return {"init_checkpoint": folders(hidden_size=64), "effort": "quick"}


def test_a_classifier_keeps_its_classes_types_and_order_through_a_pickle(quick):
    classes = np.where(IS_PRAISE, 10, -1)
    model = pickle.loads(pickle.dumps(TextClassifier(**quick).fit(FRAME[["text"]], classes)))
    assert model.score(FRAME.text, classes) > 0.9
    probabilities = model.predict_proba(FRAME.text)
    assert model.classes_.tolist() == [-1, 10]
    assert model.pipeline_.labels == ["-1", "10"]
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(FRAME.text)).all()
    assert model.report_["eval_examples"] == len(FRAME)


@pytest.mark.slow
@pytest.mark.usefixtures("one_fold")
def test_a_label_that_only_the_starting_model_has_is_never_answered(folders):
    start = keras_bert.load(folders("classification"))
    assert "maybe" in start.labels
    model = TextClassifier(init_checkpoint=start.source, num_train_epochs=0.1)
    model.fit(FRAME.text, np.where(IS_PRAISE, "yes", "no"))
    assert set(model.predict(FRAME.text)) <= {"yes", "no"}
    np.testing.assert_allclose(model.predict_proba(FRAME.text).sum(axis=1), 1)


@pytest.mark.slow
def test_grid_search_label_matrices_and_numbers(quick):
    search = GridSearchCV(TextClassifier(**quick), {"random_seed": [1, 2]}, cv=2)
    assert search.fit(FRAME.text, FRAME.label).best_score_ > 0.8
    marks = np.column_stack([IS_PRAISE, ~IS_PRAISE, np.zeros(len(FRAME))]).astype(int)
    assert TextClassifier(**quick).fit(FRAME.text, marks).score(FRAME.text, marks) > 0.8
    prices = 500 + 100 * IS_PRAISE
    assert cross_val_score(TextRegressor(**quick), FRAME.text, prices, cv=2).min() > 0.3


def test_an_embedder_is_a_step_of_a_pipeline(quick):
    steps = make_pipeline(TextEmbedder(quick["init_checkpoint"]), LogisticRegression())
    assert cross_val_score(steps, FRAME.text, FRAME.label, cv=2).min() > 0.8
    with pytest.raises(InputError, match="None, which is no text"):
        steps.fit(["good", None], ["a", "b"])


@pytest.mark.parametrize("task", support.TASKS)
def test_a_pipeline_that_has_answered_pickles_without_its_folder(task, folders, tmp_path):
    model, arguments = (
        keras_bert.load(shutil.copytree(folders(task), tmp_path / "a")),
        support.requests(task),
    )
    expected, content = model.predict(*arguments), pickle.dumps(model)
    shutil.rmtree(tmp_path / "a")
    assert pickle.loads(content).predict(*arguments) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["served", "model.tflite"])
def test_an_export_pickles_with_its_options(name, folders, tmp_path):
    keras_bert.export.run(model=folders("classification"), output=tmp_path / name)
    model, texts = keras_bert.load(tmp_path / name, max_seq_length=6), ["it is a very good film"]
    expected = model.predict(texts)
    assert pickle.loads(pickle.dumps(model)).predict(texts) == expected
    assert expected != keras_bert.load(tmp_path / name).predict(texts)


def test_a_result_column_means_the_same_in_every_row(pipelines):
    model = pipelines("classification")
    rows = model.predict_table([{"text": "good"}, {"text": "bad", "label": "mine"}])
    assert [row.get("label") for row in rows] == [None, "mine"]
    assert [row["predicted_label"] for row in rows] == [
        result["label"] for result in model.predict(["good", "bad"])
    ]
    numbered = pd.DataFrame([["good", "bad"]])
    for column in (0, 1):
        [expected] = model.predict(numbered[column])
        scores = model.predict_table(numbered, text_column=column).score.tolist()
        assert scores == [max(expected["scores"].values())]


def test_an_estimator_refuses_other_columns_than_it_was_fitted_on(folders):
    frame = pd.DataFrame({"subject": ["good"], "body": ["bad"]})
    embedder = TextEmbedder(folders("embedding")).fit(frame)
    assert embedder.feature_names_in_.tolist() == ["subject", "body"]
    with pytest.raises(ValueError, match="feature names"):
        embedder.transform(frame[["body", "subject"]])
    vectors = embedder.set_output(transform="pandas").transform(frame[:0])
    assert vectors.shape == (0, 2 * embedder.pipeline_.model.width)
    with pytest.raises(InputError, match="X has 2 columns, and had 1"):
        embedder.fit(["good"]).transform([["good", "bad"]])


def test_labels_with_a_comma_make_a_column_of_lists():
    scores = {"food, drink": 0.5, "wifi": 0.5}
    results = [{"labels": x, "scores": scores} for x in (["food, drink"], ["wifi"], [])]
    table = with_results(pa.table({"text": ["a", "b", "c"]}), results)
    assert table["labels"].to_pylist() == [["food, drink"], ["wifi"], []]


def test_predict_table_returns_the_kind_of_table_that_it_got(pipelines):
    model, frame = pipelines("classification"), FRAME[:4].set_axis([7, 7, 3, 1])
    results = model.predict(frame.text)
    answered = model.predict_table(frame)
    assert list(frame) == ["text", "label"]
    assert list(answered) == ["text", "label", "predicted_label", "score"]
    assert answered.index.tolist() == [7, 7, 3, 1]
    assert answered.predicted_label.tolist() == [x["label"] for x in results]
    assert answered.score.tolist() == [max(x["scores"].values()) for x in results]
    records = frame.to_dict("records")
    assert model.predict_table(records) == answered.to_dict("records")
    assert model.predict_table(pa.Table.from_pylist(records)).to_pylist() == answered.to_dict(
        "records"
    )
