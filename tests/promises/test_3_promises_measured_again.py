"""Promise 3: a precision target or a calibration is measured again when its model changes.

Otherwise it is dropped, or said to be unchecked. The truth here is `load(saved).predict` on fresh
rows from a known distribution.
"""

import random

import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.settings import NEVER_CONFIDENT
from keras_bert.export.formats import FORMATS
from tests import support

TARGET, THRESHOLD = 0.9, 0.85
EXPORTS = [(x.name, quantize) for x in FORMATS.values() for quantize in x.quantizations]
# The converter quantises only tensors of 1,024 values or more.
SHAPE = {"hidden_size": 32, "num_hidden_layers": 1, "initializer_range": 0.1, **support.NO_DROPOUT}


def labelled(count, seed, noise=0.03):
    """The last word decides the label, but for `noise`. After a city, the label is a coin's."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        word = rng.choice(support.GOOD + support.BAD + support.CITIES)
        chance = 0.5 if word in support.CITIES else 1 - noise if word in support.GOOD else noise
        text = " ".join([*rng.choices(support.FILLER, k=5), word])
        rows.append({"text": text, "label": "yes" if rng.random() < chance else "no"})
    return rows


def write(path, rows, columns=("text", "label")):
    return support.write_csv(path, columns, [[row[name] for name in columns] for row in rows])


def confident_answers(model, rows):
    """Says of each confident answer whether it is right."""
    answers = zip(keras_bert.load(model).predict([x["text"] for x in rows]), rows, strict=True)
    return [answer["label"] == row["label"] for answer, row in answers if answer.get("confident")]


def assert_true_dropped_or_unchecked(model, log, noise=0.03):
    right = confident_answers(model, labelled(1000, seed=9, noise=noise))
    margin = 2 * np.sqrt(TARGET * (1 - TARGET) / max(len(right), 1))
    assert not right or np.mean(right) >= TARGET - margin or "unchecked" in log


def with_settings(model, folder, **changes):
    classifier = keras_bert.BertClassifier.from_pretrained(model)
    classifier.settings = classifier.settings.replace(**changes)
    classifier.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promise")
    keras_bert.tasks.classification.run(
        train_file=labelled(3000, seed=0),
        init_checkpoint=folders(**SHAPE),
        output_dir=folder / "trained",
        learning_rate=0.003,
        train_batch_size=64,
        num_train_steps=140,
    )
    promise = {"target_precision": TARGET, "confidence_threshold": THRESHOLD}
    with_settings(folder / "trained", folder / "model", **promise)
    right = confident_answers(folder / "model", labelled(1000, seed=9))
    assert 500 < len(right) < 750  # All but the cities.
    assert np.mean(right) > TARGET
    return folder / "model"


def export(model, folder, name, **options):
    output = folder / ("out" if FORMATS[name].is_folder else f"out.{name}")
    return output, keras_bert.export.run(model=model, output=output, format=name, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "quantize"), EXPORTS)
def test_every_export_measures_the_target_on_labelled_texts(model, tmp_path, name, quantize):
    rows = labelled(150, seed=1)
    check_file = write(tmp_path / "check.csv", rows)
    output, report = export(model, tmp_path, name, quantize=quantize, check_file=check_file)
    before, after = (confident_answers(x, rows) for x in (model, output))
    assert report.confident == len(after)
    assert report.source_precision == pytest.approx(np.mean(before))
    assert report.precision == pytest.approx(np.mean(after))
    assert report.precision > TARGET
    assert keras_bert.load(output).settings.target_precision == TARGET


@pytest.mark.slow
@pytest.mark.parametrize(("name", "quantize"), [x for x in EXPORTS if x[1] != "none"])
def test_other_arithmetic_with_no_texts_leaves_the_target_unchecked(
    model, tmp_path, caplog, name, quantize
):
    output, report = export(model, tmp_path, name, quantize=quantize)
    assert "unchecked: the check had no texts of yours" in caplog.text
    assert "the precision target is unchecked" in str(report)
    assert keras_bert.load(output).settings.confidence_threshold == THRESHOLD


@pytest.mark.parametrize(("threshold", "warns"), [(None, True), (0.6, False)])
def test_an_export_says_that_the_target_was_missed(model, tmp_path, caplog, threshold, warns):
    missed = with_settings(model, tmp_path / "missed", confidence_threshold=NEVER_CONFIDENT)
    output, _ = export(missed, tmp_path, "huggingface", confidence_threshold=threshold)
    assert ("missed its precision target" in caplog.text) == warns
    assert bool(confident_answers(output, labelled(50, seed=1))) != warns


def test_an_unchanged_model_needs_no_check(model, tmp_path, caplog):
    export(model, tmp_path, "huggingface")
    assert "unchecked" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_a_trim_that_loses_the_deciding_words_is_refused(model, tmp_path, name):
    (kept := tmp_path / "kept.txt").write_text(" ".join(support.FILLER + support.GOOD))
    options = {"trim_vocabulary_to": kept, "trim_margin": 0}
    check_file = write(tmp_path / "check.csv", labelled(300, seed=1))
    with pytest.raises(InputError, match="worse by more than chance"):
        export(model, tmp_path, name, check_file=check_file, **options)
    assert {x.name for x in tmp_path.iterdir()} == {"kept.txt", "check.csv"}


def test_a_trim_is_not_checked_by_its_own_texts(model, tmp_path, caplog):
    path = write(tmp_path / "texts.csv", labelled(50, seed=1))
    export(model, tmp_path, "huggingface", trim_vocabulary_to=path, check_file=path)
    assert "unchecked: trimming can't change" in caplog.text


@pytest.mark.parametrize(
    ("words", "columns"),
    [
        (support.GOOD + support.BAD, ("text", "label")),
        (support.GOOD + support.BAD, ("text",)),
        # Every answer then agrees with the source, which is far less sure of those for cities.
        (support.CITIES + support.BAD, ("text",)),
    ],
)
def test_a_length_that_cuts_the_deciding_words_is_refused(model, tmp_path, words, columns):
    """The export reads only the misleading start of each text, and is sure of it."""
    rows = [
        {"text": f"bad the it {x} {x} {x}", "label": "yes" if x in support.GOOD else "no"}
        for x in words * 30
    ]
    check_file = write(tmp_path / "check.csv", rows, columns)
    with pytest.raises(InputError, match="worse by more than chance"):
        export(model, tmp_path, "huggingface", check_file=check_file, max_seq_length=5)


def test_texts_without_labels_measure_the_target_against_the_source(model, tmp_path, caplog):
    rows = labelled(150, seed=1)
    check_file = write(tmp_path / "check.csv", rows, ["text"])
    output, report = export(model, tmp_path, "huggingface", check_file=check_file, max_seq_length=9)
    assert (report.confident, report.confident_agreement) == (
        len(confident_answers(output, rows)),
        1,
    )
    assert report.precision is None
    assert "unchecked" not in caplog.text


@pytest.mark.parametrize("columns", [("text", "label"), ("text",)])
def test_a_student_measures_its_teachers_target_again(model, folders, tmp_path, caplog, columns):
    """It learns so briefly that the teacher's threshold says nothing about it."""
    keras_bert.tasks.distillation.run(
        teacher=model,
        train_file=write(tmp_path / "texts.csv", labelled(600, seed=2), columns),
        init_checkpoint=folders(seed=1, **SHAPE),
        output_dir=tmp_path / "student",
        num_texts=0,
        num_train_epochs=2,
        learning_rate=0.003,
    )
    assert_true_dropped_or_unchecked(tmp_path / "student", caplog.text)
    assert keras_bert.load(tmp_path / "student").settings.confidence_threshold != THRESHOLD


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "run_classifier"])
def test_retraining_on_noisier_labels_measures_the_target_again(model, tmp_path, caplog, command):
    """The old threshold would now promise 90% and deliver 70%."""
    options = {"init_checkpoint": model, "learning_rate": 1e-5, "num_train_epochs": 1}
    options |= {"train_file": labelled(400, seed=3, noise=0.3), "output_dir": tmp_path / "again"}
    if command == "train":
        keras_bert.train(effort="quick", **options)
    else:
        keras_bert.tasks.classification.run(**options)
    assert_true_dropped_or_unchecked(tmp_path / "again", caplog.text, noise=0.3)


def test_label_thresholds_are_a_promise_too(model, tmp_path, caplog):
    changes = {"problem_type": "multi_label", "label_thresholds": {"no": 0.31, "yes": 0.37}}
    changes |= {"target_precision": None, "confidence_threshold": None}
    tuned = with_settings(model, tmp_path / "tuned", **changes)
    export(tuned, tmp_path, "huggingface", max_seq_length=6)
    assert "calibration, which is unchecked" in caplog.text
    keras_bert.tasks.classification.run(
        train_file=[x | {"label": [x["label"]]} for x in labelled(32, seed=4)],
        problem_type="multi_label",
        init_checkpoint=tuned,
        output_dir=tmp_path / "again",
        num_train_steps=1,
    )
    assert keras_bert.load(tmp_path / "again").settings.label_thresholds is None
