"""`--text_column=subject,body`: several columns are one text, from training to serving."""

import csv
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError, lite
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.export import to_saved_model, to_tflite
from keras_bert.export.columns import TextColumns
from keras_bert.tasks import prediction
from tests import support

BOTH = TableOptions(text_column="subject,body")


def tickets(count, seed=0):
    """The word that decides the label is in one column or in the other."""
    rng, rows = random.Random(seed), []
    for label, words in [("praise", support.GOOD), ("blame", support.BAD)] * count:
        texts = rng.sample([rng.choice(words), rng.choice(["", "the film"])], 2)
        rows.append({"Subject": texts[0], "Body": texts[1], "label": label})
    return rows


@pytest.fixture(scope="module")
def trained(folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    options = {"init_checkpoint": folders(hidden_size=64), "effort": "quick"}
    return folder, keras_bert.train(tickets(40), folder, text_column="subject,body", **options)


def scores(results):
    return np.array([list(result["scores"].values()) for result in results])


def test_columns_are_joined_in_the_flags_order_and_empty_cells_are_counted(tmp_path, caplog):
    path = tmp_path / "a.csv"
    path.write_text("Tickets of June\nbody,subject,label\nIt broke,Help,a\nThanks,,b\n")
    examples = read_labelled(path, BOTH, problem_type=None)
    assert [x.text for x in examples] == ["Help\nIt broke", "\nThanks"]
    assert "'subject' is empty in 1 of 2 rows" in caplog.text
    assert "columns that are not read" not in caplog.text


def test_predict_counts_an_empty_column_apart_from_an_empty_row(trained, caplog):
    cells = [("good", ""), ("bad", " "), ("", ""), ("the", "film")]
    rows = [{"id": n, "Subject": x, "Body": y} for n, (x, y) in enumerate(cells)]
    prediction.run(model=trained[0], input_file=rows)
    assert "2 of 4 rows have an empty 'Body'" in caplog.text
    assert "1 of 4 rows have an empty text" in caplog.text
    assert "'Subject'" not in caplog.text
    keras_bert.tasks.evaluation.run(model=trained[0], eval_file=rows, output="")
    assert "'Body' is empty in 2 of 3 rows" in caplog.text


def test_a_column_whose_name_has_a_comma_is_one_column():
    rows = [{"subject,body": "one", "subject": "two", "body": "three", "label": "a"}]
    assert read_labelled(rows, BOTH, problem_type=None)[0].text == "one"
    with pytest.raises(InputError, match="each column once"):
        read_labelled(rows, TableOptions(text_column="body,Body"), problem_type=None)


def test_a_sheet_mends_the_row_that_has_both_of_its_texts():
    rows = [{"subject": "Hi", "body": x, "label": "a"} for x in ("one", "two")]
    sheet = [rows[1] | {"label": "b", "current_label": "a", "suggested_label": "b"}]
    assert [x.label for x in read_labelled([rows, sheet], BOTH, problem_type=None)] == ["a", "b"]


def test_the_model_remembers_its_columns(trained, tmp_path):
    folder, model = trained
    rows = tickets(20, seed=1)
    wanted = scores(model.predict([f"{row['Subject']}\n{row['Body']}" for row in rows]))
    assert model.evaluate(rows)["eval_accuracy"] == 1
    frame = pd.DataFrame(rows).replace("", np.nan)
    for table in (rows, frame, frame.to_dict("list")):
        np.testing.assert_array_equal(scores(model.predict(table)), wanted)
    assert model.predict(frame.iloc[0]) == model.predict(rows[:1])
    assert model.predict({"Subject": 404, "Body": "good"}) == model.predict("404\ngood")
    with pytest.raises(InputError, match="need 'Subject' and 'Body'"):
        model.predict([{"Body": "good"}])

    frame[["Body", "Subject"]].to_csv(tmp_path / "new.csv", index=False)
    prediction.run(model=folder, input_file=tmp_path / "new.csv", output_file=tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8-sig") as file:
        assert [x["label"] for x in csv.DictReader(file)] == [row["label"] for row in rows]


@pytest.mark.slow
def test_both_exports_take_each_column_by_name(trained, tmp_path):
    (folder, model), rows = trained, tickets(5, seed=2)
    wanted = scores(model.predict(rows))
    to_tflite(folder, tmp_path / "a.tflite")
    np.testing.assert_allclose(
        scores(lite.load(tmp_path / "a.tflite").predict(rows)), wanted, 0, 1e-4
    )
    to_saved_model(folder, tmp_path / "served")
    [version] = (tmp_path / "served").glob("**/saved_model.pb")
    serve = tf.saved_model.load(str(version.parent)).signatures["serving_default"]
    served = serve(
        **{x.lower(): tf.constant([row[x] for row in rows]) for x in ("Subject", "Body")}
    )
    np.testing.assert_allclose(served["scores"], wanted, 0, 1e-4)


def test_a_name_that_no_signature_can_have_is_numbered():
    assert TextColumns(["Ticket Subject", "body"]).names == ["ticket_subject", "body"]
    assert TextColumns(["제목", "body"]).names == ["text_1", "text_2"]


def test_a_single_column_is_remembered_by_a_model_and_by_its_baseline(folders, tmp_path):
    rng = random.Random(0)
    rows = [
        {"text": rng.choice(support.CITIES), "Body": f"{rng.choice(words)} {n}", "label": label}
        for n, (label, words) in enumerate([("praise", support.GOOD), ("blame", support.BAD)] * 40)
    ]
    options = {"init_checkpoint": folders(hidden_size=64), "effort": "quick"}
    body = keras_bert.train(rows[:60], tmp_path / "body", text_column="Body", **options)
    keras_bert.train(rows[:60], tmp_path / "text", **options)
    renamed = [{"text": row["Body"], "label": row["label"]} for row in rows[60:]]
    right = body.evaluate(renamed)["eval_accuracy"]
    assert body.evaluate(rows[60:])["eval_accuracy"] == right > 0.8
    flags = {"eval_file": rows[60:], "text_column": "text", "output": tmp_path / "report.html"}
    report = keras_bert.tasks.evaluation.run(
        model=tmp_path / "text", baseline=tmp_path / "body", **flags
    )
    gain = len(report["comparison"]["broken"]) - len(report["comparison"]["mended"])
    assert gain == round(20 * (right - report["eval_accuracy"])) > 0
    both = dict.fromkeys(["model", "baseline"], tmp_path / "body")
    report = keras_bert.tasks.evaluation.run(**both, **flags, overwrite=True)
    assert report["comparison"]["score"] == right > report["eval_accuracy"]


def test_a_report_does_not_outlive_the_model_that_it_describes(trained, folders, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "copy")
    flags = {"output": folder, "format": "huggingface", "overwrite": True}
    keras_bert.export.run(model=trained[0], **flags)
    assert keras_bert.load(folder).report["eval_accuracy"] == trained[1].report["eval_accuracy"]
    keras_bert.export.run(model=folders(hidden_size=64), **flags)
    assert keras_bert.load(folder).report is None
    assert not (folder / "README.md").exists()
    assert (folder / "report.1.json").read_text() == (trained[0] / "report.json").read_text()


def test_the_card_of_a_model_with_no_score_says_that_columns_are_joined(folders, tmp_path):
    rows = [row | {"label": ""} for row in tickets(10)]
    options = {"init_checkpoint": folders(), "text_column": "subject,body", "effort": "quick"}
    keras_bert.train(rows, tmp_path, labels=["good", "bad"], **options)
    card = (tmp_path / "README.md").read_text()
    assert "Too few texts had labels" in card
    assert "Its text is several columns" in card


def test_the_card_says_that_columns_are_joined_and_names_none(trained):
    card = (trained[0] / "README.md").read_text()
    assert "Its text is several columns" in card
    assert "subject" not in card
