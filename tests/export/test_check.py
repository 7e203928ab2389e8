"""Each of the check's comparisons is shown to fail, on a fault planted in the export.

Its figures are recomputed from `predict`.
"""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.evaluation import intervals
from keras_bert.export import (
    check,
    comparison,
    exporter,
    run,
    saved_model,
    tflite,
    to_saved_model,
    to_tflite,
)
from keras_bert.export.formats import FORMATS
from keras_bert.export.options import ExportOptions
from keras_bert.pipelines import bundle
from keras_bert.tasks import distillation
from tests import support
from tests.evaluation import made_up


def verify_served(pipeline, change):
    """Checks an export whose finished results are changed, under the loosest bounds."""
    texts = pipeline.sample_inputs(check.TEXTS)
    options = ExportOptions(model="model", output="out", quantize="int8")
    served = list(map(change, pipeline.results(texts)))
    check.verify(check.Written(pipeline, pipeline, "out", texts, options), pipeline.engine, served)


def shifted(item):
    return item | {"start": item["start"] + 1}


FAULTS = {
    "classification": lambda x: x | {"scores": dict.fromkeys(x["scores"], 1 / 3)},
    "question_answering": shifted,
    "tagging": lambda x: {"entities": list(map(shifted, x["entities"]))},
    "multiple_choice": lambda x: x | {"choice": 1 - x["choice"]},
    "fill_mask": lambda x: {"masks": x["masks"][1:]},
    "embedding": lambda x: {"embedding": [0.0] * len(x["embedding"])},
}


@pytest.mark.parametrize("task", FAULTS)
def test_wrong_results_fail_even_under_the_loosest_bounds(pipelines, task):
    verify_served(pipelines(task), lambda x: x)
    with pytest.raises(InputError, match="disagrees with its source"):
        verify_served(pipelines(task), FAULTS[task])


def test_a_single_wrong_label_fails(pipelines):
    wrong = iter(["never"])
    with pytest.raises(InputError, match=r"91\.7% of its answers"):
        verify_served(pipelines("classification"), lambda x: x | {"label": next(wrong, x["label"])})


def test_small_errors_that_change_every_answer_fail():
    with pytest.raises(InputError, match=r"agreement 0\.0%"):
        check.require_within(check.Likeness(error=0.01, agreement=0.0), "int8")


@pytest.mark.parametrize("quantize", check.BOUNDS)
def test_a_milder_quantize_is_advised_only_where_there_is_one(quantize):
    with pytest.raises(InputError) as refusal:
        check.require_within(check.Likeness(error=1.0, agreement=0.0), quantize)
    assert ("--quantize" in str(refusal.value)) == (quantize != "none")


def test_a_saved_model_that_serves_zeros_is_not_kept(folders, tmp_path, monkeypatch):
    serve = saved_model.serve
    monkeypatch.setattr(
        saved_model, "serve", lambda *given: tf.nest.map_structure(tf.zeros_like, serve(*given))
    )
    with pytest.raises(InputError, match="disagrees with its source"):
        to_saved_model(folders("embedding"), tmp_path / "1")
    assert not list(tmp_path.iterdir())


def test_a_tflite_file_with_other_weights_is_not_kept(folders, tmp_path, monkeypatch):
    other = keras_bert.load(folders("classification", seed=1))
    row = dataclasses.replace(FORMATS["tflite"], write=lambda _, *rest: tflite.write(other, *rest))
    monkeypatch.setitem(FORMATS, "tflite", row)
    with pytest.raises(InputError, match="disagrees with its source"):
        to_tflite(folders("classification"), tmp_path / "model.tflite", quantize="int8")
    assert not list(tmp_path.iterdir())


def test_a_tflite_file_with_other_settings_is_not_kept(folders, tmp_path, monkeypatch):
    to_files = bundle.to_files
    monkeypatch.setattr(
        bundle, "to_files", lambda words, x: to_files(words, x.replace(labels=x.labels[::-1]))
    )
    with pytest.raises(InputError, match="disagrees with its source"):
        to_tflite(folders("classification"), tmp_path / "model.tflite", quantize="int8")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["trim_vocabulary_to", "max_seq_length"])
def test_the_figures_compare_with_the_model_that_was_named(folders, tmp_path, change):
    texts = [text for text, _ in support.reviews(80)]
    (tmp_path / "kept.txt").write_text(" ".join(support.FILLER[:6] + support.GOOD))
    options = {"max_seq_length": 5}
    if change == "trim_vocabulary_to":
        options = {change: tmp_path / "kept.txt", "trim_margin": 0}
    check_file = support.write_csv(tmp_path / "check.csv", ["text"], zip(texts))
    model, output = folders("classification", initializer_range=0.6), tmp_path / "out"
    report = run(model=model, output=output, format="huggingface", check_file=check_file, **options)

    before, after = (keras_bert.load(x).predict(texts) for x in (model, output))
    same = [(a, b) for a, b in zip(before, after, strict=True) if a["label"] == b["label"]]
    old, new = np.array([[list(x["scores"].values()) for x in pair] for pair in same]).swapaxes(
        0, 1
    )
    assert report.agreement == len(same) / 80 < 1
    assert report.error == pytest.approx(np.linalg.norm(new - old) / np.linalg.norm(old))


def test_the_check_says_which_rows_it_reads_and_which_were_trained_on(
    folders, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(comparison, "_MOST_ROWS", 10)
    rows = [{"text": text, "label": label} for text, label in dict(support.reviews(40)).items()]
    keras_bert.train(rows, tmp_path / "model", init_checkpoint=folders(), effort="quick")
    for columns in (["text", "label"], ["text"]):
        caplog.clear()
        table = [[row[name] for name in columns] for row in rows]
        check_file = support.write_csv(tmp_path / "check.csv", columns, table)
        output = tmp_path / columns[-1]
        report = run(
            model=tmp_path / "model", output=output, format="huggingface", check_file=check_file
        )
        assert f"reads 10 of the {len(rows)} rows" in caplog.text
        assert "trained on 10 of these 10" in caplog.text
        assert (report.texts, report.metric) == (10, "accuracy" if columns[1:] else None)
    records = [
        json.loads((x / "learnt_rows.json").read_text()) for x in (tmp_path / "model", output)
    ]
    assert records[1]["rows"] == records[0]["rows"]
    assert records[1]["is_complete"] == records[0]["is_complete"]
    assert "learnt_rows.json" in (output / ".gitignore").read_text()

    # The record of a model that is replaced goes with it.
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy")
    (copy / "learnt_rows.json").write_text(json.dumps(records[0] | {"rows": []}))
    run(model=tmp_path / "model", output=copy, format="huggingface", overwrite=True)
    assert json.loads((copy / "learnt_rows.json").read_text())["rows"] == records[0]["rows"]


@pytest.mark.parametrize(("shift", "rises"), [(0.3, True), (0.01, False)])
def test_a_shift_that_no_correlation_sees_is_a_risen_error(shift, rises):
    gold, noise = np.random.default_rng(0).normal(size=(2, 300))
    before, after = (made_up.regression(gold, gold + 0.1 * noise + x) for x in (0, shift))
    assert after.main.value == pytest.approx(before.main.value)
    assert bool(comparison._risen_errors(before, after)) == rises


@pytest.mark.parametrize(
    ("task", "content", "texts"),
    [
        ("multiple_choice", "text,A,B,label\na,b,x,0", ("a", ("b", "x"))),
        ("question_answering", "question,context,answer\na,in rome,rome", ("a", "in rome")),
    ],
)
def test_a_labelled_check_file_gives_its_texts_too(
    pipelines, tmp_path, monkeypatch, task, content, texts
):
    (path := tmp_path / "a.csv").write_text(content)
    monkeypatch.delattr(comparison, "read_inputs")  # It would read the file again.
    options = exporter.ExportOptions(model="model", output="out", check_file=path)
    sample = comparison.Sample.read(pipelines(task), options)
    assert (sample.rows, len(sample.labelled)) == ([texts], 1)


@pytest.mark.parametrize(("factor", "is_worse"), [(0.5, False), (1.001, False), (1.2, True)])
def test_a_main_metric_that_is_an_error_is_worse_when_it_rises(factor, is_worse):
    errors = np.random.default_rng(0).exponential(size=300)
    before, after = (
        dataclasses.replace(
            made_up.regression(errors, errors), metrics={"eval_error": intervals.mean(x, np.inf)}
        )
        for x in (errors, factor * errors)
    )
    assert comparison._falls(before.main, after.main) == is_worse
    assert distillation._is_far_below(after, before) == is_worse


@pytest.mark.parametrize(("stored", "compared"), [(2.0, 2.0), (None, -9.0)])
def test_a_null_threshold_that_replaces_the_models_is_under_test(folders, stored, compared):
    named = read_checkpoint(folders("question_answering"))
    named = named.replace(settings=named.settings.replace(null_threshold=stored))
    options = ExportOptions(model="a", output="b", null_threshold=-9.0)
    assert exporter._source_settings(named, named.settings, options).null_threshold == compared


WRITERS = {
    "tagging": (support.write_conll, "a.conll"),
    "question_answering": (support.write_squad, "a.json"),
    "multiple_choice": (support.write_choices, "a.csv"),
}


@pytest.mark.parametrize("task", WRITERS)
def test_a_labelled_file_of_any_task_gives_the_exports_own_score(folders, tmp_path, task):
    path = WRITERS[task][0](tmp_path / WRITERS[task][1], 20)
    output, name = (
        (tmp_path / "a.tflite", "tflite") if task == "tagging" else (tmp_path / "a", "google")
    )
    report = run(model=folders(task), output=output, format=name, check_file=path)
    expected = keras_bert.load(output).evaluate(path)
    [score] = (x for name, x in expected.items() if name.removeprefix("eval_") == report.metric)
    assert (report.texts, report.score) == (20, pytest.approx(score))


@pytest.mark.parametrize("prompts", [{"query": "good "}, None])
def test_a_search_score_says_that_it_needs_the_prompts(folders, tmp_path, prompts):
    model = keras_bert.BertEmbedder.from_pretrained(folders("embedding"))
    model.settings = model.settings.replace(prompts=prompts)
    model.save_pretrained(tmp_path / "model")
    path = support.write_csv(
        tmp_path / "a.csv", ["query", "document"], [["a", "good"], ["b", "bad"]]
    )
    options = {"format": "huggingface", "check_file": path}
    report = run(model=tmp_path / "model", output=tmp_path / "out", **options)
    assert ("its own --prompt" in str(report)) == bool(prompts)


def test_labels_that_are_not_the_models_leave_a_check_of_the_texts(folders, tmp_path, caplog):
    path = support.write_csv(tmp_path / "a.csv", ["text", "label"], [["good", "x"], ["bad", "y"]])
    options = {"format": "huggingface", "check_file": path}
    report = run(model=folders("classification"), output=tmp_path / "out", **options)
    assert (report.texts, report.score) == (2, None)
    assert "gives no score" in caplog.text


def test_a_saved_model_holds_none_of_the_checks_texts(folders, tmp_path, caplog):
    (path := tmp_path / "check.txt").write_text("my secret is good\n" + "a long secret " * 20)
    to_saved_model(folders("classification"), tmp_path / "1", check_file=path, max_text_bytes=99)
    assert not [x for x in tmp_path.glob("1/**/*") if x.is_file() and b"secret" in x.read_bytes()]
    assert "1 of the check's texts are over a limit" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "google", "max_windows": 3}, "--max_windows needs --format=saved_model"),
        ({"format": "tflite", "max_text_bytes": 9}, "--max_text_bytes needs"),
        ({"tflite_length": 9}, "--tflite_length needs --format=tflite"),
        ({"format": "huggingface", "quantize": "float16"}, "needs --format=saved_model or tflite"),
        ({"trim_margin": 5}, "--trim_margin has no effect"),
        ({"text_column": "body"}, "--text_column has no effect"),
        ({"max_masks": 3}, "fills no masks"),
        ({"format": "tflite", "tflite_length": 9, "max_seq_length": 8}, "Leave out --max_seq"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(folders, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(model=folders("classification"), output=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
