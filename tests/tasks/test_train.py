import json
import random
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.auto import defaults
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import TableOptions
from keras_bert.task_specs import TASKS
from keras_bert.task_specs.spec import LabelHints
from tests import support
from tests.export.server_loader import ServedModel

TOPICS = {"praise": support.GOOD, "blame": support.BAD, "place": support.CITIES}


def rows(count, topics=("praise", "blame"), seed=0):
    rng = random.Random(seed)
    return [
        {"text": support.sentence(rng, " ".join(rng.choices(TOPICS[x], k=3)), 3), "label": x}
        for x in topics * count
    ]


def read_as_train_does(table):
    hints = LabelHints(detects_problem_type=True)
    return TASKS["single_label"].read_training(table, TableOptions(), hints)


@pytest.fixture(scope="module")
def quick(folders):
    return {"init_checkpoint": folders(hidden_size=64), "effort": "quick"}


@pytest.fixture(scope="module")
def first(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return folder, keras_bert.train(pd.DataFrame(rows(60)), folder, target_precision=0.9, **quick)


def test_a_data_frame_becomes_a_model_a_report_and_a_card(first):
    folder, pipeline = first
    assert pipeline.evaluate(rows(50, seed=1))["eval_accuracy"] > 0.9
    assert pipeline.report["eval_examples"] == 120
    assert pipeline.report["baselines"].keys() >= {"commonest", "tfidf_words"}
    assert json.loads((folder / "report.json").read_text()) == json.loads(
        json.dumps(pipeline.report)
    )
    assert {"README.md", "report.html", "modules.json"} <= {x.name for x in folder.iterdir()}
    assert not {"checkpoints", "keras_bert_work"} & {x.name for x in folder.iterdir()}


def test_the_same_call_finds_its_work_done_and_another_is_refused(first, quick, capsys):
    folder, pipeline = first
    again = keras_bert.train(rows(60), folder, target_precision=0.9, **quick)
    assert again.report["eval_accuracy"] == pipeline.report["eval_accuracy"]
    assert "The recipe: a linear probe on the frozen encoder, as" in capsys.readouterr().err
    with pytest.raises(InputError, match="another training data"):
        keras_bert.train(rows(61), folder, target_precision=0.9, **quick)


def test_results_written_into_the_models_folder_stay_private(first, tmp_path):
    folder = shutil.copytree(first[0], tmp_path / "model")
    tables = [[{"id": "1", "text": "good"}], [{"ID": "2", "Text": "bad"}]]
    keras_bert.tasks.prediction.run(
        model=folder, input_file=tables, output_file=folder / "a [1].csv"
    )
    keras_bert.tasks.evaluation.run(model=folder, eval_file=rows(5), output=folder / "june.html")
    subprocess.run("git init -q && git add .", shell=True, check=True, cwd=folder)
    shared = subprocess.check_output(["git", "ls-files"], cwd=folder, text=True).splitlines()
    assert "config.json" in shared
    assert not {"a [1].csv", "june.html"} & set(shared)
    assert pd.read_csv(folder / "a [1].csv").iloc[:, :2].to_dict("list") == {
        "id": [1, 2],
        "text": ["good", "bad"],
    }


def test_confidence_holds_in_both_exports(first, tmp_path):
    (folder, pipeline), texts = first, ["good great fine", "dull bad poor", "the", "good bad"]
    threshold = sorted(max(x["scores"].values()) for x in pipeline.predict(texts))[1] + 1e-3
    model = keras_bert.BertClassifier.from_pretrained(folder)
    model.settings = model.settings.replace(confidence_threshold=threshold)
    model.save(tmp_path / "model.keras")
    expected = keras_bert.load(tmp_path / "model.keras").predict(texts)
    assert sum(x["confident"] for x in expected) == 2
    keras_bert.export.to_saved_model(model, tmp_path / "served")
    served = ServedModel(tmp_path / "served").predict({"text": texts})
    assert served["confident"].tolist() == [x["confident"] for x in expected]
    keras_bert.export.to_tflite(model, tmp_path / "model.tflite")
    support.assert_same_results(keras_bert.load(tmp_path / "model.tflite").predict(texts), expected)
    with pytest.raises(InputError, match="head on its embedding"):
        keras_bert.export.run(model=folder, output=tmp_path / "tf1", format="google")


def test_a_month_later_no_label_is_lost_and_no_learnt_row_is_tested(first, tmp_path, caplog):
    new = rows(30, ("place", "praise"), seed=2)
    pipeline = keras_bert.train(
        [rows(60)[::2], new], tmp_path, init_checkpoint=first[0], effort="quick"
    )
    assert pipeline.labels == ["blame", "praise", "place"]
    assert "have no rows here: 'blame'" in caplog.text
    assert pipeline.report["eval_examples"] <= len(new)
    assert pipeline.evaluate(rows(30, tuple(TOPICS), seed=3))["eval_accuracy"] > 0.8
    assert pipeline.settings.target_precision == 0.9


@pytest.mark.slow
def test_new_rows_of_a_few_labels_cannot_vouch_for_a_precision_target(quick, tmp_path, caplog):
    labels = ["blame", "other", "place", "praise"]
    model = keras_bert.BertClassifier.from_pretrained(quick["init_checkpoint"], labels=labels)
    model.settings = model.settings.replace(confidence_threshold=0.5, target_precision=0.9)
    model.save_pretrained(tmp_path / "may")
    flags = {"init_checkpoint": tmp_path / "may", "num_train_epochs": 1}
    with pytest.raises(InputError, match="--target_precision can't be measured"):
        keras_bert.train(rows(20), tmp_path / "june", target_precision=0.6, **flags)
    pipeline = keras_bert.train(rows(20), tmp_path / "june", **flags)
    assert "The precision target is dropped" in caplog.text
    assert "confident" not in pipeline.predict(["good"])[0]
    assert pipeline.report["confident"] is None


def test_run_classifier_keeps_known_rows_and_names_what_it_drops(first, tmp_path, caplog):
    keras_bert.tasks.classification.run(
        train_file=rows(8, ("place", "praise")),
        init_checkpoint=first[0],
        output_dir=tmp_path,
        learning_rate=0,
        num_train_steps=1,
    )
    old, new = (keras_bert.BertClassifier.from_pretrained(x) for x in (first[0], tmp_path))
    assert new.labels == ["praise", "place"]
    assert np.array_equal(old.head.dense.kernel[:, 1], new.head.dense.kernel[:, 0])
    assert "will never answer them: blame. The others move" in caplog.text
    assert new.settings.confidence_threshold is None


def test_label_sets_get_thresholds_that_are_served(quick, tmp_path):
    both = [
        x | {"text": x["text"] + " rome oslo", "label": x["label"] + ",place"} for x in rows(20)
    ]
    pipeline = keras_bert.train(rows(30, tuple(TOPICS)) + both, tmp_path / "model", **quick)
    assert pipeline.settings.label_thresholds.keys() == TOPICS.keys()
    assert pipeline.report["eval_f1"] > 0.8
    again = keras_bert.train(
        rows(20, tuple(TOPICS), 5),
        tmp_path / "again",
        init_checkpoint=tmp_path / "model",
        effort="quick",
    )
    assert again.settings.problem_type == "multi_label"
    keras_bert.export.to_saved_model(tmp_path / "model", tmp_path / "served")
    served = ServedModel(tmp_path / "served").predict({"text": ["good fine rome oslo"]})
    assert pipeline.to_results(served)[0]["labels"] == ["place", "praise"]


def test_numbers_come_back_on_their_own_scale(quick, tmp_path):
    prices = [
        x | {"label": 5000 + 900 * (x["label"] == "praise") + i / 7} for i, x in enumerate(rows(40))
    ]
    pipeline = keras_bert.train(prices, tmp_path, **quick)
    high, low = (x["score"] for x in pipeline.predict(["good fine great", "bad poor dull"]))
    assert 4500 < low < 5400 < high < 6400
    assert pipeline.report["eval_mean_error"] < 300


@pytest.mark.parametrize(
    ("write", "name", "task"),
    [
        (support.write_conll, "a.conll", "tagging"),
        (support.write_squad, "a.json", "question_answering"),
    ],
)
@pytest.mark.slow
@pytest.mark.usefixtures("one_fold")
def test_entities_and_questions_are_seen_and_learnt(write, name, task, folders, tmp_path):
    files = {
        "train_file": write(tmp_path / name, 96),
        "eval_file": write(tmp_path / f"dev{name}", 20, seed=1),
    }
    pipeline = keras_bert.train(
        **files, output_dir=tmp_path / "out", init_checkpoint=folders(), learning_rate=0.01
    )
    assert pipeline.task == task
    assert pipeline.report[pipeline.report["main_score"]] > 0.8 * (100 if task[0] == "q" else 1)


@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_unbroken_runs_weights(folders, tmp_path):
    table = support.write_csv(tmp_path / "a.csv", ["text", "label"], support.reviews(60))
    options = {
        "train_file": table,
        "init_checkpoint": folders(),
        "num_train_epochs": 20,
        "save_checkpoints_steps": 10,
    }
    command = ["-m", "keras_bert", "train", *support.flags(options)]
    process = support.start_python(*command, f"--output_dir={tmp_path}/broken")
    support.wait_for((tmp_path / "broken/keras_bert_work/plain_1/checkpoints/step-10.json").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert (
        "Resuming from step" in support.run_python(*command, f"--output_dir={tmp_path}/broken")[2]
    )
    assert support.run_python(*command, f"--output_dir={tmp_path}/whole")[0] == 0
    assert support.largest_difference(tmp_path / "broken", tmp_path / "whole") == 0


@pytest.mark.slow
def test_unlabelled_texts_are_tried_both_ways_and_judged(folders, tmp_path):
    texts = [{"text": row["text"]} for row in rows(100, seed=4)]
    pipeline = keras_bert.train(
        rows(25), tmp_path, init_checkpoint=folders("fill_mask"), unlabelled_file=texts
    )
    judged = [x for x in pipeline.report["choices"] if "--unlabelled_file" in x["what"]]
    assert len(judged) == 2
    for choice in judged:
        before, after = map(float, choice["why"].split()[-3::2])
        assert choice["value"] == ("kept" if after > before else "left out")


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["a", "b", "a|b"], "multi_label"),
        ([["a"], ["b"], []], "multi_label"),
        ([x / 4 for x in range(13)], "regression"),
        ([1, 2, 3, 4, 5], "single_label"),
        (["Smith, John", "Doe, Jane"], "single_label"),
    ],
)
def test_the_kind_of_label_is_seen(labels, kind):
    table = [{"text": f"text {index}", "label": label} for index, label in enumerate(labels * 2)]
    assert read_as_train_does(table).spec.name == kind


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (rows(5, ("praise",)), {}, "every row the label 'praise'"),
        (
            [x | {"label": f"id{i}"} for i, x in enumerate(rows(5))],
            {},
            "10 of 10 rows .* --label_column",
        ),
        (rows(5), {"target_precision": 0.99}, "can't be reached"),
        (rows(1), {}, "no rows to test on"),
    ],
)
def test_bad_data_is_refused_before_anything_is_written(table, options, message, quick, tmp_path):
    with pytest.raises(InputError, match=message):
        keras_bert.train(table, tmp_path / "out", **quick, **options)
    assert not (tmp_path / "out").exists()


def test_lone_classes_and_contradictions_are_counted(caplog):
    table = [*rows(5), {"text": "rome", "label": "place"}, rows(5)[0] | {"label": "blame"}]
    read_as_train_does(table)
    assert "1 classes have one row" in caplog.text
    assert "several times with different labels: 1," in caplog.text


def test_a_contradiction_is_shown_by_rows_whose_labels_differ(tmp_path, caplog):
    same = [["so good", "praise"]] * 3 + [["So\u200b good", "blame"], ["bad", "blame"]]
    read_as_train_does(path := support.write_csv(tmp_path / "a.csv", ["text", "label"], same))
    assert f"labels: 1, the first in {path}, line 2 and {path}, line 5." in caplog.text


@pytest.mark.hub
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I was charged twice, and nobody answers my emails", True),
        ("Ik ben twee keer belast en niemand beantwoordt mijn berichten", False),
        ("Me cobraron dos veces y nadie contesta mis correos", False),
        ("今天的天气很好", False),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert defaults.is_english([Example(text, None, None, None, 1)]) == expected
