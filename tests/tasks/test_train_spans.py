"""`train` on entities and questions: its start, calibrated scores and targets, and their fate."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.auto import defaults, token_selection, trained, upper_layers
from keras_bert.auto.defaults import Choices
from keras_bert.auto.span_calibration import platt_scaling
from keras_bert.auto.working_vocabulary import WorkingVocabulary
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.data.packing import pack
from keras_bert.data.tables.sources import TableOptions, as_source
from keras_bert.task_specs.spec import LabelHints
from keras_bert.task_specs.tagging import TAGGING
from keras_bert.tasks.automatic import AutomaticCommand
from keras_bert.tasks.options.training import TrainOptions
from tests import support

SHAPE = {"hidden_size": 32, "num_hidden_layers": 1, **support.NO_DROPOUT}
TARGETS = {"target_recall": 0.9, "target_precision": 0.9}
# How often each word is an entity. The recall takes the second kind, and the precision can't.
CHANCES = dict.fromkeys(support.CITIES, 0.97) | dict.fromkeys(support.GOOD, 0.35)


def sentences(count, seed):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        words = rng.choices(support.FILLER, k=5)
        words.insert(rng.randrange(5), rng.choice(rng.choice([support.CITIES, support.GOOD])))
        tags = ["B-LOC" if rng.random() < CHANCES.get(word, 0) else "O" for word in words]
        rows.append({"tokens": words, "tags": tags})
    return rows


def served(model, rows):
    """Returns the entities that `predict` gives, each with whether it is right, and the recall."""
    results = keras_bert.load(model).predict([" ".join(row["tokens"]) for row in rows])
    entities = [
        x | {"right": row["tags"][" ".join(row["tokens"])[: x["start"]].count(" ")] != "O"}
        for row, result in zip(rows, results, strict=True)
        for x in result["entities"]
    ]
    return entities, sum(x["right"] for x in entities) / sum("B-LOC" in x["tags"] for x in rows)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def texts(rows):
    return [{"text": " ".join(row["tokens"])} for row in rows]


@pytest.fixture(scope="module")
def model(folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("redactor")
    flags = {"init_checkpoint": folders(**SHAPE), "effort": "quick", "eval_file": sentences(400, 1)}
    keras_bert.train(sentences(500, 0), folder, **flags, **TARGETS)
    return folder


def test_the_targets_hold_on_new_rows_and_the_report_is_true_of_predict(model):
    (entities, recall), report = served(model, sentences(400, 1)), keras_bert.load(model).report
    assert report["eval_word_recall"] == pytest.approx(recall)
    assert report["eval_word_recall_without_target"] < 0.85 < 0.88 < recall
    assert report["eval_word_precision"] == pytest.approx(np.mean([x["right"] for x in entities]))
    assert report["eval_word_precision"] < report["eval_word_precision_without_target"]
    sure = [x["right"] for x in entities if x["confident"]]
    assert report["confident"]["rows"] == len(sure) > 150
    assert report["confident"]["coverage"] == pytest.approx(len(sure) / len(entities))
    assert report["confident"]["accuracy"] == pytest.approx(np.mean(sure))
    assert np.mean(sure) > 0.87
    assert "Without the target, it would mark" in report.summary
    assert "Word recall" in report.html


def test_an_entitys_score_is_its_chance_of_being_right(model):
    entities, _ = served(model, sentences(400, 1))
    for words in (support.CITIES, support.GOOD):
        scores = [x["score"] for x in entities if x["text"] in words]
        assert np.mean(scores) == pytest.approx(CHANCES[words[0]], abs=0.1)


def test_platt_scaling_finds_the_line_that_made_the_data():
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(2, 3, 20_000))
    is_right = rng.random(len(odds)) < 1 / (1 + np.e * odds**-0.5)
    assert platt_scaling(odds / (1 + odds), is_right) == pytest.approx((0.5, -1), abs=0.05)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (sentences(40, 0), {"target_recall": 0.99}, r"reached: \d+ held-out texts with entities"),
        (sentences(40, 0), {"target_precision": 0.99}, r"reached: \d+ held-out entities"),
        ([{"tokens": [x, "b"], "tags": ["N", "V"]} for x in "abcdef"], {"target_recall": 0.1}, "O"),
        (
            [{"text": x, "label": y} for x, y in support.reviews(20)],
            {"target_recall": 0.1},
            "but on",
        ),
    ],
)
def test_a_target_that_cannot_be_shown_is_refused_at_once(rows, flags, message, folders, tmp_path):
    with pytest.raises(InputError, match=f"--target_.*{message}"):
        keras_bert.train(rows, tmp_path / "out", init_checkpoint=folders(**SHAPE), **flags)
    assert not (tmp_path / "out").exists()


def test_retraining_drops_a_recall_that_it_cannot_show_and_names_rare_types(
    model, tmp_path, caplog
):
    rows = [*sentences(12, 2), {"tokens": ["good", "film"], "tags": ["B-LCO", "O"]}]
    rows += [rows[0], {"tokens": ["Good", "film"], "tags": ["O", "O"]}]
    rows += [{"tokens": ["rome", "rome"], "tags": x} for x in (["B-LOC", "O"], ["O", "B-LOC"])]
    new = keras_bert.train(rows, tmp_path, init_checkpoint=model, effort="quick")
    assert "1 of the 2 types have only one example" in caplog.text
    assert "several times with different labels: 2," in caplog.text
    assert "The recall target, 0.9, is dropped" in caplog.text
    assert (new.settings.target_recall, new.settings.recall_bias) == (None, None)
    assert new.settings.score_calibration != keras_bert.load(model).settings.score_calibration


@pytest.mark.exhaustive
def test_retraining_measures_the_targets_again_and_run_tagger_drops_them(model, tmp_path):
    new = keras_bert.train(sentences(300, 3), tmp_path / "a", init_checkpoint=model, effort="quick")
    assert new.settings.target_precision == new.report["target_recall"] == 0.9
    assert served(tmp_path / "a", sentences(400, 1))[1] > 0.87
    keras_bert.tasks.tagging.run(
        train_file=sentences(8, 3), init_checkpoint=model, output_dir=tmp_path / "b"
    )
    settings = keras_bert.load(tmp_path / "b").settings
    assert settings == settings.uncalibrated()


@pytest.mark.slow
@pytest.mark.parametrize("has_labels", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_a_student_measures_the_targets_again(model, folders, tmp_path, caplog, has_labels):
    rows = sentences(1200, 4)
    keras_bert.tasks.distillation.run(
        teacher=model,
        train_file=rows if has_labels else texts(rows),
        init_checkpoint=folders(seed=1, **SHAPE),
        output_dir=tmp_path,
        num_texts=0,
        num_train_epochs=3,
        learning_rate=0.01,
    )
    entities, recall = served(tmp_path, sentences(400, 1))
    assert np.mean([x["right"] for x in entities if x["confident"]]) > 0.87
    assert ("The recall target, 0.9, is dropped" in caplog.text) != has_labels
    assert keras_bert.load(tmp_path).settings.target_recall == (0.9 if has_labels else None)
    assert recall > 0.87 or not has_labels


@pytest.mark.parametrize("has_labels", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_an_export_that_loses_entities_is_refused(model, tmp_path, has_labels):
    (kept := tmp_path / "kept.txt").write_text(" ".join(support.FILLER + support.CITIES[:1]))
    rows = sentences(150, 5)
    flags = {"model": model, "format": "huggingface", "output": tmp_path / "out"}
    flags["check_file"] = write(tmp_path / "check.jsonl", rows if has_labels else texts(rows))
    with pytest.raises(InputError, match="worse by more than chance"):
        keras_bert.export.run(**flags, trim_vocabulary_to=kept, trim_margin=0)
    report = keras_bert.export.run(**flags, max_seq_length=20)
    assert report.confident == sum(x["confident"] for x in served(model, rows)[0])
    assert ("recall target is unchecked" in str(report)) != has_labels
    assert (f"and {served(model, rows)[1]:.1%} after" in str(report)) or not has_labels


@pytest.mark.exhaustive
def test_upper_layers_train_on_cached_states_as_they_would_on_computed_ones(
    folders, tmp_path, monkeypatch
):
    start = folders(**SHAPE | {"num_hidden_layers": 6, "initializer_range": 0.1})
    rows = sentences(24, 0)
    flags = {"init_checkpoint": start, "num_train_epochs": 1}
    monkeypatch.setattr("keras_bert.auto.span_calibration._MOST_FOLDS", 2)
    keras_bert.train(rows, tmp_path / "cached", **flags)
    monkeypatch.setattr(upper_layers, "_WithFrozenOutput", lambda examples, _: examples)
    keras_bert.train(rows, tmp_path / "computed", **flags)
    before, cached, computed = (
        read_checkpoint(str(x)).tensors for x in (start, tmp_path / "cached", tmp_path / "computed")
    )
    moved = {x for x in before.keys() & cached if not np.array_equal(before[x], cached[x])}
    assert {name.split(".")[3] for name in moved} == {"3", "4", "5"}
    steps = [
        np.concatenate([(x[k] - before[k]).ravel() for k in moved]) for x in (cached, computed)
    ]
    assert np.linalg.norm(steps[0] - steps[1]) < 0.05 * np.linalg.norm(steps[1])


def test_a_tagger_that_wins_its_trial_is_used(folders, monkeypatch, tmp_path):
    narrow, wide = folders(hidden_size=2, num_attention_heads=1), folders(**SHAPE)
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: narrow)
    monkeypatch.setattr(defaults, "checkpoints_to_try", lambda *_: {wide: "base", narrow: "base"})
    model = keras_bert.train(sentences(60, 0), tmp_path, effort="quick")
    assert model.model.config.hidden_size == SHAPE["hidden_size"]
    assert model.evaluate(sentences(40, 1))["eval_f1"] > 0.6  # The narrow one finds nothing.


@pytest.mark.parametrize(
    ("flags", "tried"),
    [
        ({}, ["base"]),
        ({"effort": "thorough"}, ["base", "large"]),
        ({"effort": "thorough", "freeze_embeddings": False}, ["base"]),
    ],
)
def test_only_a_thorough_tagger_tries_a_large_model(folders, monkeypatch, tmp_path, flags, tried):
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: folders(**SHAPE))
    monkeypatch.setattr(defaults, "is_english", lambda _: True)
    options = TrainOptions(train_file=sentences(20, 0), output_dir=tmp_path, **flags)
    trials = AutomaticCommand(options)._trials(WorkingVocabulary([]))
    assert [(x.value, x.sized.config) for x in trials] == [
        (f"FacebookAI/roberta-{size}", keras_bert.BertConfig.from_size(size)) for size in tried
    ]


@pytest.mark.parametrize(
    ("size", "named", "freezes"),
    [("base", None, False), ("large", None, True), ("large", "mine", False)],
)
def test_thorough_trains_a_large_model_whole_only_if_it_is_named(folders, size, named, freezes):
    start = read_checkpoint(folders()).replace(config=keras_bert.BertConfig.from_size(size))
    flags = {"init_checkpoint": named, "freeze_embeddings": None, "unlabelled_file": None}
    assert upper_layers.may_freeze(start, Choices("thorough", flags)) == freezes


def test_the_frozen_layers_output_stands_in_for_them():
    encoder, inputs = support.tiny_model(num_hidden_layers=3), support.random_inputs([5, 2, 3])
    whole, is_real = encoder(inputs, return_hidden_states=True), inputs["padding_mask"] > 0
    encoder.blocks[0].trainable = encoder.blocks[1].trainable = False
    cached = {"token_ids": 0 * inputs["token_ids"], "frozen_output": whole["hidden_states"][2]}
    skipping = encoder(inputs | cached | pack(np.asarray(is_real)))["sequence_output"]
    np.testing.assert_allclose(skipping[is_real], whole["sequence_output"][is_real], atol=1e-5)


def test_a_default_tagger_keeps_its_head_only_for_its_own_tags(folders):
    stored = read_checkpoint(folders("tagging", num_hidden_layers=6))
    choices = Choices("normal", {"unlabelled_file": None})
    starts = [
        token_selection.default_start(stored, data, choices)
        for tag in ("B-LOC", "B-GENE")
        for rows in [[{"tokens": ["a", "b"], "tags": [tag, "O"]}]]
        for data in [TAGGING.read_training(as_source(rows), TableOptions(), LabelHints())]
    ]
    assert [(x.count_outputs("tagging"), x.config.num_hidden_layers) for x in starts] == [
        (2, 6),
        (0, 5),
    ]


@pytest.mark.exhaustive
def test_answers_to_questions_are_calibrated(folders, tmp_path):
    """Nothing tells which of the three words is the answer."""

    def questions(count, seed):
        rng, rows = random.Random(seed), []
        for _ in range(count):
            words = rng.sample(support.GOOD + support.BAD + support.CITIES, 3)
            context, answer = " ".join(words), rng.choice(words)
            answers = {"text": [answer], "answer_start": [context.index(answer)]}
            rows.append({"question": "where?", "context": context, "answers": answers})
        return rows

    flags = {"init_checkpoint": folders(**SHAPE), "num_train_epochs": 1, "target_precision": 0.9}
    model, rows = keras_bert.train(questions(200, 0), tmp_path, **flags), questions(300, 1)
    results = model.predict(["where?"] * len(rows), [row["context"] for row in rows])
    right = [[x["answer"]] == y["answers"]["text"] for x, y in zip(results, rows, strict=True)]
    assert np.mean([x["score"] for x in results]) == pytest.approx(np.mean(right), abs=0.1)
    assert not any(x["confident"] for x in results)
    assert model.settings.score_calibration != (1, 0)


def test_names_that_recur_are_said_to_flatter_the_score(folders, tmp_path):
    rows = [
        {"tokens": [first, city, last], "tags": ["O", "B-LOC", "O"]}
        for first in support.FILLER[:4]
        for city in support.CITIES
        for last in support.FILLER[4:]
    ]
    rows += [{"tokens": ["in", word], "tags": ["O", "B-LOC"]} for word in ("dull", "poor")]
    flags = {"init_checkpoint": folders(**SHAPE), "effort": "quick"}
    method = keras_bert.train(rows, tmp_path / "folds", **flags).report["method"]
    assert "96% also occur in the texts that were trained on" in method
    assert "of the other 2." in method
    new = [*rows[-4:], {"tokens": ["in", support.CITIES[0][1:]], "tags": ["O", "B-LOC"]}]
    tested = keras_bert.train(rows[:-2], tmp_path / "tested", eval_file=new, **flags)
    assert "40% also occur in the texts that were trained on" in tested.report["method"]


@pytest.mark.parametrize(("found", "new", "warns"), [(30, 30, False), (20, 30, True), (5, 5, True)])
def test_new_names_are_warned_of_unless_enough_are_found(found, new, warns):
    names = ["paris"] * 20 + ["oslo"] * new
    results = SimpleNamespace(
        rows=[SimpleNamespace(text=name) for name in names],
        decisions=[
            SimpleNamespace(row=row, wanted="LOC", span=(0, len(name)), is_right=row < 20 + found)
            for row, name in enumerate(names)
        ],
    )
    [note] = trained._seen_entities(results, lambda _: " in paris ")
    assert f"100% of those, and {found / new:.0%} of the other {new}." in note
    assert ("expect less" in note) == warns


def test_two_spellings_of_a_text_with_spans_are_a_repeat(model):
    rows = [
        {"text": f"{x} paris", "spans": [[len(x) + 1, len(x) + 6, "LOC"]]} for x in ("é", "e\u0301")
    ]
    report = keras_bert.tasks.evaluation.run(model=model, eval_file=rows, output=None)
    assert (report["repeated"], report["conflicting"]) == (1, 0)
    rows += [{"text": " É  Paris", "spans": [[4, 9, "LOC"]]}, {"text": "É PARIS", "spans": []}]
    report = keras_bert.tasks.evaluation.run(model=model, eval_file=rows, output=None)
    assert (report["repeated"], report["conflicting"]) == (2, 1)
    twice = [{"text": "paris or paris", "spans": [[x, x + 5, "LOC"]]} for x in (0, 9)]
    report = keras_bert.tasks.evaluation.run(model=model, eval_file=twice, output=None)
    assert (report["repeated"], report["conflicting"]) == (0, 1)
