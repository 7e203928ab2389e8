import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

import keras_bert
from keras_bert import InputError
from keras_bert.__main__ import COMMANDS
from keras_bert.tasks import evaluation
from tests import support
from tests.promises.samples import SAMPLES

LABELS = ["no", "yes", "maybe"]


def classifier(folder, labels=LABELS, seed=0, **arguments):
    model = keras_bert.BertClassifier(support.tiny_model(seed=seed), labels, **arguments)
    model.save_pretrained(folder, keras_bert.BertTokenizer(support.TOKENS))
    return str(folder)


def table(path, rows):
    return support.write_csv(path, ["text", "label"], rows)


@pytest.fixture
def dev(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return table(tmp_path / "dev.csv", support.reviews(40, 1))


def assert_scores_as_the_pipeline(model, pipeline, path):
    report = evaluation.run(model=model, eval_file=path, train_file=path, baseline=model)
    expected = pipeline.evaluate(path)
    assert report["main_score"] in expected
    for name in report["intervals"].keys() & expected.keys() | {"eval_examples"}:
        assert report[name] == pytest.approx(expected[name], abs=1e-6)
    for name, (low, high) in report["intervals"].items():
        assert low <= report[name] <= high
        assert low < high
    assert report["shared"] == {"rows": expected["eval_examples"], "score_without": None}
    assert report["is_record_partial"]  # --train_file says nothing of the models before this one.
    same = {"difference": 0, "p_value": 1, "mended": [], "broken": []}
    assert {key: report["comparison"][key] for key in same} == same
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert Path("report.html").read_text("utf-8") == report.html
    return report


@pytest.mark.parametrize(
    ("task", "write", "name"),
    [
        ("classification", lambda path, n: table(path, support.reviews(n)), "dev.csv"),
        ("tagging", support.write_conll, "dev.conll"),
        ("multiple_choice", support.write_choices, "dev.csv"),
        ("question_answering", lambda *x: support.write_squad(*x, unanswerable=True), "dev.json"),
    ],
)
def test_each_task_scores_as_its_pipeline(task, write, name, folders, pipelines, dev):
    assert_scores_as_the_pipeline(folders(task), pipelines(task), write(Path(name), 30))


@pytest.mark.parametrize(
    ("problem_type", "labels", "cells"),
    [
        ("multi_label", LABELS, ["no", "yes;maybe", "no;yes"]),
        ("regression", ["score"], [0.5, 2, 3.25]),
    ],
)
def test_each_problem_scores_as_its_pipeline(problem_type, labels, cells, dev):
    model = classifier("model", labels, problem_type=problem_type)
    rows = [(text, cells[index % 3]) for index, (text, _) in enumerate(support.reviews(30))]
    report = assert_scores_as_the_pipeline(model, keras_bert.load(model), table("dev.csv", rows))
    assert report["baselines"].keys() >= {"tfidf_words", "tfidf_characters"}


def test_last_months_model_is_compared_by_the_names_of_its_labels(folders, pipelines, dev, caplog):
    old = classifier("old", ["maybe", "no"], seed=3)
    texts, gold = map(list, zip(*support.reviews(40, 1), strict=True))
    gold[:5] = ["maybe"] * 5
    frame = pd.DataFrame({"text": texts, "label": gold})
    report = evaluation.run(
        model=folders("classification"), eval_file=frame, baseline=old, output=None
    )
    new, before = (
        [result["label"] for result in pipeline.predict(texts)]
        for pipeline in (pipelines("classification"), keras_bert.load(old))
    )
    found = report["comparison"]
    assert found["score"] == metrics.accuracy_score(gold, before)
    mended = [row for row in range(40) if new[row] == gold[row] != before[row]]
    broken = [row for row in range(40) if new[row] != gold[row] == before[row]]
    assert [[x["row"] for x in found[key]] for key in ("mended", "broken")] == [mended, broken]
    assert mended
    assert broken
    assert "can't answer 'yes'" in caplog.text
    assert not Path("report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["serving/1", "model.tflite"])
def test_an_export_is_compared_with_its_folder(name, folders, dev):
    export = keras_bert.export.to_tflite if "." in name else keras_bert.export.to_saved_model
    export(folders("classification"), name)
    report = evaluation.run(model=name, baseline=folders("classification"), eval_file=dev)
    assert report["model"] == name
    assert report["comparison"]["mended"] == report["comparison"]["broken"] == []
    assert report["eval_accuracy"] == report["comparison"]["score"] > 0


def test_the_command_prints_no_text_and_writes_the_figures(folders, dev, capsys):
    flags = {"model": folders("classification"), "eval_file": dev, "output": "figures.json"}
    evaluation.run(**COMMANDS["evaluate"].parse(support.flags(flags)))
    figures, printed = json.loads(Path("figures.json").read_text()), capsys.readouterr().out
    assert printed.startswith(f"Accuracy: {figures['eval_accuracy']:.1%} on 40 rows")
    assert figures["suspects"]
    assert not any(x["text"] in printed for x in figures["suspects"])
    assert figures["source"] == "dev.csv"
    assert str(Path.cwd()) not in json.dumps(figures)


def test_nothing_is_lost_and_that_is_said_before_a_model_is_opened(dev):
    Path("report.html").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        evaluation.run(model="./absent", eval_file=dev)
    with pytest.raises(InputError, match="is an input"):
        evaluation.run(model="./absent", eval_file=dev, output=dev, overwrite=True)
    assert Path("report.html").read_text() == "mine"


def test_models_that_cannot_be_scored_or_compared_are_refused(folders, dev):
    with pytest.raises(InputError, match="keras-bert train"):
        evaluation.run(model=folders("fill_mask"), eval_file=dev)
    flags = {"model": folders("classification"), "eval_file": dev}
    with pytest.raises(InputError, match="task=tagging"):
        evaluation.run(**flags, baseline=folders("tagging"))
    with pytest.raises(InputError, match="none of --model's"):
        evaluation.run(**flags, baseline=classifier("other", ["a", "b"]))
    assert not Path("report.html").exists()


def test_a_flag_that_changes_the_model_leaves_the_baseline_as_it_is(folders, dev):
    rows = SAMPLES["retrieval"].rows(30)
    flags = {"model": folders(), "eval_file": rows, "output": ""}
    stored = evaluation.run(**flags)["eval_ndcg_at_10"]
    report = evaluation.run(**flags, truncate_dim=2, baseline=folders())
    assert report["comparison"]["score"] == stored != report["eval_ndcg_at_10"]


def test_each_model_reads_the_columns_that_it_was_trained_on(dev):
    rows = SAMPLES["regression"].rows(60)
    table = [
        {"shop": "rome", "title": x["text"], "body": y["text"], "label": x["label"]}
        for x, y in zip(rows, rows[::-1], strict=True)
    ]
    for name in ("title", "body"):
        model = SAMPLES["regression"].model()
        model.settings = model.settings.replace(text_columns=("shop", name))
        model.save_pretrained(name, keras_bert.BertTokenizer(support.TOKENS))
    report = evaluation.run(model="title", baseline="body", eval_file=table, output="")
    alone = keras_bert.load("body").evaluate(table)["eval_pearson"]
    assert report["comparison"]["tests"]["eval_pearson"]["baseline_value"] == pytest.approx(alone)
    assert report["eval_pearson"] != pytest.approx(alone)


def test_a_report_anywhere_in_a_runs_folder_is_kept_out_of_uploads(dev):
    SAMPLES["single_label"].save("model")
    Path("model/run.json").write_text("{}")
    Path("model/reports").mkdir()
    evaluation.run(model="model", eval_file=dev, output="model/reports/june.html")
    assert "/reports/june.html" in Path("model/.gitignore").read_text().split()
