"""Out-of-scope detection, from `train` through every export to `evaluate`."""

import json
import random
import shutil

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from scipy.spatial import distance

import keras_bert
from keras_bert import export, lite
from keras_bert.auto import scope
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError
from keras_bert.evaluation import reasons
from keras_bert.export.comparison import Sample
from keras_bert.export.options import ExportOptions
from keras_bert.task_specs.spec import Dataset, spec_of
from keras_bert.tasks import distillation, evaluation, prediction
from tests import support

WORDS = [x for x in support.TOKENS if x.isalpha()]
TOPICS = {"first": WORDS[:3], "second": WORDS[3:6]}
OTHER_WORDS = WORDS[6:]


def texts_of(words, count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=rng.randint(5, 9))) for _ in range(count)]


def rows_of(count, seed):
    return [
        {"text": text, "label": label}
        for label, words in TOPICS.items()
        for text in texts_of(words, count, seed)
    ]


ON_TOPIC = [row["text"] for row in rows_of(100, seed=1)]
OFF_TOPIC = texts_of(OTHER_WORDS, 60, seed=2)
OFF_TOPIC_ROWS = [{"text": text, "label": "oos"} for text in OFF_TOPIC]


def share(results, key="in_scope"):
    return np.mean([result[key] for result in results])


@pytest.fixture(scope="module")
def trained(folders, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("scope") / "router")
    start = folders("embedding")
    keras_bert.train(
        rows_of(120, seed=0), folder, init_checkpoint=start, effort="quick", target_precision=0.9
    )
    return folder


@pytest.fixture(scope="module")
def model(trained):
    return keras_bert.load(trained)


def test_the_score_is_the_mahalanobis_distance_under_a_shrunk_covariance():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], 40)
    vectors = rng.normal(size=(120, 5)) * [1, 2, 3, 4, 5] + 9 * np.eye(5)[classes]
    new = 6 * rng.normal(size=(7, 5))
    means = np.array([vectors[classes == x].mean(axis=0) for x in range(3)])
    within = np.cov((vectors - means[classes]).T, bias=True)
    inverse = np.linalg.inv((within + np.trace(within) / 5 * np.eye(5)) / 2)
    expected = distance.cdist(new, means, "mahalanobis", VI=inverse).min(axis=1) ** 2 / 5
    fitted = scope.Scope.fit(scope.TopicVectors(vectors, np.arange(len(vectors))), classes)
    np.testing.assert_allclose(
        -fitted.scores(scope.TopicVectors(new, np.arange(len(new)))), expected, 1e-4
    )


@pytest.mark.parametrize("held_out", [10, 50, 500])
def test_the_threshold_refuses_few_new_texts_however_few_were_held_out(held_out):
    rng = np.random.default_rng(0)
    cuts = [scope.threshold(rng.normal(size=held_out)) for _ in range(400)]
    assert 0.005 < np.mean(rng.normal(size=(2000, 1)) < cuts) < 0.03


def test_off_topic_texts_are_out_of_scope_and_never_confident(model):
    assert share(model.predict(ON_TOPIC)) >= 0.95
    assert share(model.predict(ON_TOPIC), "confident") >= 0.9
    results = model.predict(OFF_TOPIC)
    assert share(results) <= 0.05
    assert share(results, "confident") <= share(results)


def test_a_confidence_threshold_replaces_the_target(trained, model, folders):
    changed = keras_bert.load(trained, confidence_threshold=0.7)
    assert changed.settings.target_precision is None
    results = changed.predict(ON_TOPIC + OFF_TOPIC)
    cases = {(x["in_scope"], max(x["scores"].values()) >= 0.7, x["confident"]) for x in results}
    assert cases >= {(True, True, True), (False, True, False), (False, False, False)}
    assert all(confident == (in_scope and is_sure) for in_scope, is_sure, confident in cases)
    with pytest.raises(InputError, match="is for labels"):
        keras_bert.load(folders("embedding"), confidence_threshold=0.9)


@pytest.mark.slow
def test_every_export_has_the_same_scope(trained, model, tmp_path):
    import tensorflow as tf

    texts = ON_TOPIC + OFF_TOPIC
    expected = [x["in_scope"] for x in model.predict(texts)]
    export.to_saved_model(trained, tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served"))
    outputs = served.signatures["serving_default"](text=tf.constant(texts))
    assert outputs["in_scope"].numpy().tolist() == expected
    assert not (outputs["confident"] & ~outputs["in_scope"]).numpy().any()

    check_file = [{"text": text} for text in texts]
    path = str(tmp_path / "check.jsonl")
    (tmp_path / "check.jsonl").write_text("\n".join(map(json.dumps, check_file)))
    report = export.to_tflite(trained, tmp_path / "m.tflite", quantize="int8", check_file=path)
    results = lite.load(tmp_path / "m.tflite").predict(texts)
    assert np.mean([x["in_scope"] == y for x, y in zip(results, expected, strict=True)]) >= 0.98
    assert (report.source_in_scope, report.in_scope) == (np.mean(expected), share(results))
    # An app that reads the first output by its position still gets the logits.
    interpreter = Interpreter(str(tmp_path / "m.tflite"))
    assert interpreter.get_output_details()[0]["shape"][-1] == len(TOPICS)

    export.to_tflite(trained, tmp_path / "pipe.tflite", mediapipe=True)
    [result] = lite.load(tmp_path / "pipe.tflite").predict(OFF_TOPIC[:1])
    assert result.keys() == {"label", "scores"}


def test_training_in_keras_drops_the_scope_and_the_target(trained, tmp_path):
    classifier = keras_bert.BertClassifier.from_pretrained(trained)
    classifier.save(tmp_path / "kept.keras")
    assert share(keras_bert.load(tmp_path / "kept.keras").predict(OFF_TOPIC)) <= 0.05
    classifier.compile()
    classifier.fit(support.random_inputs([4, 5]), np.array([0, 1]), verbose=0)
    classifier.save_pretrained(tmp_path / "fitted")
    assert keras_bert.load(tmp_path / "fitted").predict(["a"])[0].keys() == {"label", "scores"}


def test_evaluate_scores_the_rows_that_are_labelled_out_of_scope(trained, model):
    rows, flags = rows_of(100, seed=1), {"model": trained, "output": ""}
    report = evaluation.run(eval_file=rows + OFF_TOPIC_ROWS, out_of_scope_label="oos", **flags)
    assert report["eval_examples"] == len(rows)
    assert report["eval_in_scope"] == share(model.predict(ON_TOPIC))
    assert report["eval_out_of_scope_recall"] == pytest.approx(1 - share(model.predict(OFF_TOPIC)))
    assert "Of 60 more rows, labelled as out of scope" in report.summary
    assert "near the topic" in report.html

    report = evaluation.run(eval_file=OFF_TOPIC_ROWS, out_of_scope_label="oos", **flags)
    assert report["in_scope"]["share"] == share(model.predict(OFF_TOPIC))
    with pytest.raises(InputError, match="has the class 'first'"):
        evaluation.run(eval_file=rows, out_of_scope_label="first", **flags)


def test_evaluate_without_labels_shows_drift_and_groups_the_new_texts(trained, model):
    new = [texts_of(OTHER_WORDS[start : start + 2], 6, seed=3) for start in (0, 2)]
    texts = ON_TOPIC[:120] + new[0] + new[1] + ["<b>bold</b> " + new[0][0]]
    report = evaluation.run(model=trained, eval_file=[{"text": x} for x in texts], output="")
    results = model.predict(texts)
    kept = [x["label"] for x in results if x["in_scope"]]
    assert report["in_scope"]["share"] == share(results)
    assert report["in_scope"]["at_training"] == model.report["eval_in_scope"]
    assert report["confident"]["share"] == share(results, "confident")
    assert {x["label"]: x["share"] for x in report["labels"]} == {
        label: kept.count(label) / len(kept) for label in TOPICS
    }
    assert "Warning: The mix of labels has changed" in report.summary
    assert sum(topic["count"] for topic in report["topics"]) == len(texts) - len(kept)
    for topic in report["topics"]:
        assert not all({x["text"] for x in topic["rows"]} & set(group) for group in new)
        assert all(texts[x["line"]] == x["text"] for x in topic["rows"])
    assert "<b>bold" not in report.html

    same = evaluation.run(model=trained, eval_file=[{"text": x} for x in ON_TOPIC], output="")
    assert "Warning" not in same.summary.replace("Warning: The model was trained on", "")


def test_drift_is_from_held_out_rows_and_not_from_a_lopsided_eval_file(folders, tmp_path):
    flags = {"init_checkpoint": folders("embedding"), "effort": "quick"}
    rows, lopsided = rows_of(60, seed=0), rows_of(30, seed=5)[:30]
    keras_bert.train(rows, tmp_path, eval_file=lopsided, problem_type="multi_label", **flags)
    texts = [{"text": x} for x in ON_TOPIC]
    report = evaluation.run(model=tmp_path, eval_file=texts, output="")
    assert [x["at_training"] for x in report["labels"]] == pytest.approx([0.5, 0.5], abs=0.05)
    assert "No label's share has clearly changed" in report.summary

    stored = json.loads((tmp_path / "report.json").read_text())
    del stored["held_out_shares"]  # As release 1.1 wrote it.
    (tmp_path / "report.json").write_text(json.dumps(stored))
    summary = evaluation.run(model=tmp_path, eval_file=texts, output="").summary
    assert "are those of 30 rows of" in summary
    assert "too few to show" in summary
    assert "are those of 120 rows." in report.summary
    assert "too few to show" not in report.summary


@pytest.mark.slow
def test_a_students_drift_is_from_its_held_out_rows(folders, tmp_path):
    flags = {"init_checkpoint": folders("embedding"), "problem_type": "multi_label"}
    keras_bert.train(rows_of(60, seed=0), teacher := tmp_path / "teacher", effort="quick", **flags)
    files = {"train_file": rows_of(60, seed=3), "eval_file": rows_of(30, seed=5)[:30]}
    flags = {"init_checkpoint": folders("embedding"), "num_texts": 0, "num_train_epochs": 1}
    figures = distillation.run(teacher=teacher, output_dir=tmp_path / "small", **files, **flags)
    texts = [{"text": x} for x in ON_TOPIC]
    report = evaluation.run(model=tmp_path / "small", eval_file=texts, output="")
    assert figures["agreement_rows"] > 20
    assert (report["rows_at_training"], report["source_at_training"]) == (12, None)


def test_drift_leaves_out_empty_texts_and_counts_repeats_in_any_case(trained, caplog):
    def drift(texts):
        rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
        return evaluation.run(model=trained, eval_file=rows, output="")

    texts = list(dict.fromkeys(ON_TOPIC))[:30]
    assert drift(texts + ["", " ", "\u200b\ufeff\ufe0f"] * 10) == drift(texts)
    assert "Unlabelled rows with an empty text are left out: 30," in caplog.text
    assert drift(texts + [f" {x.upper()}" for x in texts[:7]])["repeated"] == 7
    assert drift(texts + [f"\u200e{x}" for x in texts[:4]])["repeated"] == 4
    with pytest.raises(keras_bert.InputError, match="has no texts"):
        drift(["", " "])


def test_drift_says_where_overlap_could_not_be_checked(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy", ignore=shutil.ignore_patterns("learnt_*"))
    rows = [{"text": text} for text in OFF_TOPIC[:5]]
    known, unknown = (evaluation.run(model=x, eval_file=rows, output="") for x in (trained, copy))
    assert (known["trained_on"], unknown["trained_on"]) == (0, None)
    assert "couldn't be checked" in unknown.summary
    assert "couldn't be checked" not in known.summary
    training = [[rows[0] | {"label": "first"}], [rows[1]]]
    told = evaluation.run(model=copy, eval_file=rows, train_file=training, output="")
    assert told["trained_on"] == 2


def test_a_student_keeps_labelled_empty_texts_and_counts_only_the_others(model, caplog):
    cells = [(ON_TOPIC[0], "first"), ("", "first"), ("", ""), (ON_TOPIC[1], "")]
    table = [{"id": n, "text": text, "label": label} for n, (text, label) in enumerate(cells)]
    rows, _ = spec_of(model.settings).teacher(model).read(table, TableOptions())
    assert [row.text for row in rows] == [ON_TOPIC[0], "", ON_TOPIC[1]]
    assert "Unlabelled rows with an empty text are left out: 1," in caplog.text


def test_a_check_and_a_student_leave_out_empty_texts(trained, model, tmp_path):
    (path := tmp_path / "texts.txt").write_text("\n\n \n".join(ON_TOPIC[:3]))
    rows, _ = spec_of(model.settings).teacher(model).read(path, TableOptions())
    assert [row.text for row in rows] == ON_TOPIC[:3]
    options = ExportOptions(model=trained, output=tmp_path / "out", check_file=path)
    assert Sample.read(model, options).rows == [(text,) for text in ON_TOPIC[:3]]


@pytest.mark.slow
def test_labelled_examples_catch_texts_near_the_topic(folders, model, tmp_path):
    words = [*TOPICS["first"] * 3, OTHER_WORDS[0]]
    near = [text for text in texts_of(words, 600, seed=4) if text.count(OTHER_WORDS[0]) == 1]
    rows = rows_of(120, seed=0) + [{"text": text, "label": "oos"} for text in near[:100]]
    flags = {"init_checkpoint": folders("embedding"), "effort": "quick"}
    taught = keras_bert.train(rows, tmp_path / "taught", out_of_scope_label="oos", **flags)
    assert taught.labels == list(TOPICS)
    caught = 1 - share(taught.predict(near[100:]))
    assert caught >= 1 - share(model.predict(near[100:]))
    assert taught.report["eval_out_of_scope_recall"] == pytest.approx(caught, abs=0.15)
    assert "eval_out_of_scope_recall" in taught.evaluate(rows)  # It remembers the label.
    rows_again = rows_of(60, seed=8)
    later = keras_bert.train(
        rows_again, tmp_path / "later", init_checkpoint=tmp_path / "taught", effort="quick"
    )
    assert 1 - share(later.predict(near[100:])) == caught
    check_file = tmp_path / "check.jsonl"
    checked = rows_again + [{"text": text, "label": "oos"} for text in near[100:]]
    check_file.write_text("\n".join(map(json.dumps, checked)))
    flags_of_export = {"format": "huggingface", "check_file": check_file}
    report = export.run(model=tmp_path / "taught", output=tmp_path / "copy", **flags_of_export)
    assert report.out_of_scope_recall == pytest.approx(caught)
    with pytest.raises(InputError, match="No row has"):
        keras_bert.train(rows, tmp_path / "other", out_of_scope_label="none", **flags)


@pytest.mark.slow
def test_adding_a_label_keeps_the_old_classes_in_scope(trained, tmp_path):
    rows = [{"text": x, "label": "third"} for x in texts_of(OTHER_WORDS[:3], 40, seed=5)]
    rows += rows_of(120, seed=0)[:5]
    later = keras_bert.train(rows, tmp_path / "later", init_checkpoint=trained, effort="quick")
    assert share(later.predict(ON_TOPIC)) >= 0.95
    assert share(later.predict(texts_of(OTHER_WORDS[:3], 50, seed=6))) >= 0.8
    assert share(later.predict(texts_of(OTHER_WORDS[3:], 50, seed=6))) <= 0.1


@pytest.mark.slow
def test_a_student_has_its_own_scope_and_reads_a_review_sheet(trained, folders, tmp_path):
    rows = rows_of(300, seed=7)
    swapped = [row | {"label": "second"} for row in rows]
    sheet = [row | {"current_label": "second", "suggested_label": ""} for row in rows]
    flags = {"init_checkpoint": folders("embedding"), "num_texts": 800, "num_train_epochs": 2}
    figures = distillation.run(
        teacher=trained, train_file=[swapped, sheet], output_dir=tmp_path / "small", **flags
    )
    assert figures["teacher"]["score"] == 1
    export.to_tflite(tmp_path / "small", tmp_path / "small.tflite")
    student = lite.load(tmp_path / "small.tflite")
    assert share(student.predict(ON_TOPIC)) >= 0.9
    assert share(student.predict(OFF_TOPIC)) <= 0.1


@pytest.mark.slow
def test_a_threshold_of_your_own_is_compared_and_survives_retraining(trained, tmp_path):
    rows = rows_of(40, seed=9)
    flags = {"eval_file": rows, "output": "", "confidence_threshold": 1}
    report = evaluation.run(model=trained, baseline=trained, **flags)
    assert report["confident"]["rows"] == 0 < report["comparison"]["confident"]["rows"]
    own = tmp_path / "own"
    export.run(model=trained, output=own, format="huggingface", confidence_threshold=0.7)
    later = keras_bert.train(rows, tmp_path / "later", init_checkpoint=own, effort="quick")
    assert (later.settings.confidence_threshold, later.settings.target_precision) == (0.7, None)
    assert later.report["confident"]["rows"]


def test_the_report_marks_the_words_of_a_mistake_and_finds_its_neighbours(trained, tmp_path):
    training, [first, *_], [second, *_] = rows_of(120, seed=0), *TOPICS.values()
    wrong = {"text": f"{second} {first} {second} {second}", "label": "first"}
    twin = {"text": f"{wrong['text']} {second}", "label": "second"}
    flags = {"model": trained, "train_file": [*training, twin], "output": ""}
    report = evaluation.run(eval_file=[*rows_of(5, seed=1), wrong], **flags)
    [row] = [row for x in report["confusions"] for row in x["rows"] if row["text"] == wrong["text"]]
    assert {wrong["text"][start:end] for start, end in row["reasons"][0]} == {second}
    assert twin["text"] in [x["text"] for x in row["similar"]]
    assert f'<mark class="wrong">{second}</mark>' in report.html

    output = tmp_path / "why.jsonl"
    prediction.run(model=trained, text=wrong["text"], explain=True, output_file=str(output))
    result = json.loads(output.read_text())
    assert result["label"] == "second"
    assert [word["weight"] > 0 for word in result["words"]] == [True, False, True, True]


@pytest.mark.parametrize("labels", [["first", "third"], ["first", "second"]])
def test_a_retrained_model_that_keeps_its_scope_still_sees_drift(labels, folders, tmp_path):
    options = {"effort": "quick", "out_of_scope_label": "oos", "init_checkpoint": folders()}
    keras_bert.train(rows_of(60, seed=0) + OFF_TOPIC_ROWS[:20], tmp_path / "a", **options)
    words = TOPICS | {"third": WORDS[1:4]}
    june = [{"text": text, "label": x} for x in labels for text in texts_of(words[x], 30, seed=5)]
    keras_bert.train(june, tmp_path / "b", effort="quick", init_checkpoint=tmp_path / "a")
    traffic = [{"text": text} for text in ON_TOPIC[:40] + OFF_TOPIC[20:]]
    report = evaluation.run(model=tmp_path / "b", eval_file=traffic, output="")
    assert report["in_scope"]["share"] < 0.6 < 0.9 < report["in_scope"]["at_training"]
    seen = evaluation.run(model=tmp_path / "b", eval_file=june[:40] + OFF_TOPIC_ROWS, output="")
    assert "It was trained on 20 of those" in seen.summary


def test_each_row_is_encoded_once_with_all_of_its_windows(folders, monkeypatch):
    model = read_checkpoint(folders("classification"))
    model = model.replace(settings=model.settings.replace(long_text="windows", max_seq_length=8))
    rows = [Example(x, None, None, None, 1) for x in ("good film " * 9, "", "bad " * 11)]
    expected, asked, encode = scope.TopicEncoder.of(model)(rows), [], scope.TopicEncoder.__call__
    monkeypatch.setattr(
        scope.TopicEncoder, "__call__", lambda a, b: asked.extend(b) or encode(a, b)
    )
    fitting = scope.ScopeFitting.of(Dataset(model.settings, rows), model)
    fitting.encode(rows[:0:-1])
    found = fitting.encode(rows)
    assert len(asked) == 3 < len(found.rows)
    np.testing.assert_array_equal(found.rows, expected.rows)
    np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-6)


@pytest.mark.parametrize("text", ["word " * 49, "字" * 49], ids=["English", "Chinese"])
def test_the_report_explains_as_many_mistakes_in_any_script(text):
    rows = [{"text": text, "text_pair": None} for _ in range(30)]
    confusions = [{"answer": "a", "rows": rows}]
    [found] = reasons.with_reasons(
        confusions, [Example(text, None, "a", None, 1, "")] * 30, [], lambda *_: {"words": []}
    )
    assert sum("reasons" in row for row in found["rows"]) == 25_000 // (49 * 50)
