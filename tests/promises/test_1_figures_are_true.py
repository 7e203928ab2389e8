"""A reported figure is true of the saved model: each is recomputed from `load(saved).predict`."""

import json

import numpy as np
import pytest

import keras_bert
from keras_bert.__main__ import COMMANDS
from keras_bert.export.formats import FORMATS
from keras_bert.task_specs import TASKS
from tests.promises import commands
from tests.promises.samples import SAMPLES, column, correlations

SCORED = [name for name, spec in TASKS.items() if spec.report]
# A masked language model is scored on random masks. tests/test_against_transformers.py checks it.
WITHOUT_SCORES_OF_ROWS = {
    *("run_pretraining", "train_vocab", "create_pretraining_data"),
    *("extract_features", "predict", "show_attention"),
}


def slow_but(names, *quick):
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in names]


def assert_true_of(saved, name, rows, figures):
    expected = SAMPLES[name].recompute(keras_bert.load(saved), rows)
    assert figures.get("intervals", {}).keys() <= expected.keys()
    names = figures.get("intervals") or expected
    assert {x: figures[x] for x in names} == pytest.approx(
        {x: expected[x] for x in names}, abs=1e-4
    )


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_task_and_command_is_walked():
    assert list(SAMPLES) == SCORED
    walked = {"evaluate", "train", "distill", "export", "run_reranker"}
    assert (
        COMMANDS.keys() == walked | {x.command for x in SAMPLES.values()} | WITHOUT_SCORES_OF_ROWS
    )


@pytest.mark.parametrize("name", SCORED)
def test_evaluate(name):
    model, rows = SAMPLES[name].save("model"), SAMPLES[name].rows(30)
    assert_true_of(model, name, rows, keras_bert.load(model).evaluate(rows))
    report = commands.run("evaluate", {"model": model, "eval_file": rows, "output": "a.json"})
    assert (report["kind"], report["eval_examples"]) == (name, 30)
    assert_true_of(model, name, rows, report)


@pytest.mark.parametrize("name", slow_but(SCORED, "single_label"))
def test_the_run_commands(name, folders):
    sample, rows = SAMPLES[name], SAMPLES[name].rows(30, seed=1)
    flags = {"init_checkpoint": folders(), "train_file": sample.rows(20), "num_train_steps": 2}
    flags |= {"eval_file": rows, "output_dir": "out", **dict(sample.flags)}
    assert_true_of("out", name, rows, commands.run(sample.command, flags))


@pytest.mark.slow
def test_run_reranker(folders):
    rows = SAMPLES["similarity"].rows(30)
    flags = {"init_checkpoint": folders(initializer_range=1.0), "train_file": rows}
    figures = commands.run(
        "run_reranker", flags | {"eval_file": rows, "output_dir": "out", "num_train_steps": 2}
    )
    results = keras_bert.load("out").predict(column(rows, "text1"), column(rows, "text2"))
    expected = correlations(column(rows, "score"), column(results, "score"))
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "name", slow_but([x for x in SCORED if TASKS[x].checkpoints], "multi_label", "regression")
)
def test_train(name, folders):
    sample, rows = SAMPLES[name], SAMPLES[name].rows(30, seed=1)
    flags = {"num_train_epochs": 0 if TASKS[name].link else 1, "eval_file": rows}
    keras_bert.train(sample.rows(30), "out", init_checkpoint=folders(), **flags)
    assert_true_of("out", name, rows, keras_bert.load("out").report)


@pytest.mark.parametrize("target", [0.3, 0.9])
def test_what_train_says_of_confident_answers(target, folders):
    sample, flags = SAMPLES["single_label"], {"init_checkpoint": folders(), "effort": "quick"}
    rows = sample.rows(200, seed=1)
    model = keras_bert.train(sample.rows(90), "a", target_precision=target, eval_file=rows, **flags)
    results = keras_bert.load("a").predict(column(rows, "text"))
    right = [x["label"] == y["label"] for x, y in zip(results, rows, strict=True) if x["confident"]]
    figures = model.report["confident"]
    assert (figures["rows"], figures["target"]) == (len(right), target)
    assert figures["accuracy"] == (np.mean(right) if right else None)
    if target == 0.9:  # Out of reach, so no fold's model may speak for the saved one.
        model = keras_bert.train(sample.rows(90), "b", target_precision=target, **flags)
        assert model.report["confident"]["rows"] == len(right) == 0


@pytest.mark.parametrize("name", slow_but([x for x in SCORED if TASKS[x].teacher], "regression"))
def test_distill(name, folders):
    sample, rows = SAMPLES[name], SAMPLES[name].rows(30, seed=1)
    flags = {"teacher": sample.save("teacher"), "init_checkpoint": folders(), "num_texts": 0}
    flags |= {"train_file": sample.rows(30), "eval_file": rows, "num_train_epochs": 1}
    figures = commands.run("distill", flags | {"output_dir": "student"})
    for model in ("teacher", "student"):
        expected = sample.recompute(keras_bert.load(model), rows)[figures[model]["main_score"]]
        assert figures[model]["score"] == pytest.approx(expected, abs=1e-4)
    if name == "regression":
        both = (keras_bert.load(x).predict(column(rows, "text")) for x in ("teacher", "student"))
        expected = correlations(*(column(x, "score") for x in both))["eval_pearson"]
        assert figures["agreement"] == pytest.approx(expected, abs=1e-4)
    report = keras_bert.load("student").report
    assert_true_of("student", name, rows, report)
    assert report["comparison"]["score"] == figures["teacher"]["score"]


EXPORTS = [("single_label", x.name, way) for x in FORMATS.values() for way in x.quantizations]
EXPORTS += [(name, "tflite", "none") for name in SCORED[1:]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "format", "quantize"), EXPORTS)
def test_an_exports_check_and_its_evaluation(name, format, quantize):
    sample, rows = SAMPLES[name], SAMPLES[name].rows(30)
    with open("rows.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    saved = "saved" if FORMATS[format].is_folder else "saved.tflite"
    flags = {"model": sample.save("model"), "format": format, "quantize": quantize}
    check = commands.run("export", flags | {"output": saved, "check_file": "rows.jsonl"})
    for model, score in (("model", check.source_score), (saved, check.score)):
        expected = next(iter(sample.recompute(keras_bert.load(model), rows).values()))
        if name != "similarity":  # Its main score is Spearman's, below.
            assert score == pytest.approx(expected, abs=1e-4)
    report = commands.run("evaluate", {"model": saved, "eval_file": rows, "output": ""})
    assert_true_of(saved, name, rows, report)
    assert report[report["main_score"]] == pytest.approx(check.score)
    if name == "single_label":
        both = (keras_bert.load(x).predict(column(rows, "text")) for x in ("model", saved))
        assert check.agreement == np.mean(np.equal(*(column(x, "label") for x in both)))
