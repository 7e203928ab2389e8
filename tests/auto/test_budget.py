"""What `train` tries, and how it keeps to its time."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.auto import defaults, embedding_probe, model_selection, starting_model
from keras_bert.auto.budget import Budget, flop_a_row
from keras_bert.auto.cross_validation import Selection, Split
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.schedule import Schedule, Scheduler
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.data.readers.texts import Example
from tests import support


def scheduler(budget, **changes):
    split = Split(np.arange(1000) % 5, range(3), True, False)
    usual = {"has_probe": True, "keeps_epochs": False, "pretrains": False}
    return Scheduler(split=split, budget=budget, wanted=Schedule(3, 5), **usual | changes)


@pytest.mark.parametrize(
    ("rows", "expected"),  # A fold has 800 rows, and each epoch counts three times, plus one.
    [(38_400, (3, 5)), (38_399, (2, 5)), (16_000, (2, 3)), (11_200, (2, 2)), (11_199, None)],
)
def test_folds_are_given_up_before_epochs(rows, expected):
    assert scheduler(Budget(for_fine_tuning=rows)).by_arithmetic(1) == expected


def test_a_cheaper_way_takes_over_below_half_of_the_epochs():
    assert scheduler(Budget(for_fine_tuning=13_600), has_fallback=True).by_arithmetic(1) == (2, 2.5)
    assert scheduler(Budget(for_fine_tuning=13_599), has_fallback=True).by_arithmetic(1) is None
    timed = scheduler(Budget(time_limit=100), keeps_epochs=True, has_fallback=True)
    assert timed.fitted(1, lambda: 500) is None  # And it isn't refused yet.


def test_a_time_limit_is_planned_from_timed_steps():
    budget = Budget(time_limit=24 + 100.5)  # Twelve seconds go to each model, and to the report.
    assert scheduler(budget).fitted(1, lambda: 50) == (1, 2.5)
    assert scheduler(budget).fitted(1, lambda: 500) is None
    with pytest.raises(InputError, match=r"too short for any model.*--time_limit=9m"):
        scheduler(budget, has_probe=False).fitted(1, lambda: 500)


def test_arithmetic_is_counted_for_each_window(folders):
    start = read_checkpoint(folders(hidden_size=8, intermediate_size=16, num_hidden_layers=2))
    start = start.replace(settings=start.settings.replace(max_seq_length=10))
    rows = [Example(text="the " * 18, text_pair=None, label=None, id=None, line=1)]
    a_window = 2 * 10 * 2 * (4 * 8 * 8 + 2 * 8 * 16 + 2 * 10 * 8)
    assert flop_a_row(start, rows) == a_window
    windows = start.replace(settings=start.settings.replace(long_text="windows"))
    assert flop_a_row(windows, rows) == 3 * a_window


def rows(count, seed=0, padding=0):
    rng, topics = random.Random(seed), {"praise": support.GOOD, "blame": support.BAD}
    return [
        {"text": "the " * padding + support.sentence(rng, rng.choice(words), 4), "label": label}
        for label, words in [*topics.items()] * count
    ]


@pytest.mark.parametrize(("limit", "message"), [("1s", "too short"), ("10", "is no time")])
def test_a_bad_time_limit_is_refused_before_training(limit, message, folders, tmp_path):
    with pytest.raises(InputError, match=message):
        keras_bert.train(rows(20), tmp_path / "out", init_checkpoint=folders(), time_limit=limit)
    assert not (tmp_path / "out/config.json").exists()
    keras_bert.train(rows(20), tmp_path / "out", init_checkpoint=folders(), effort="quick")


@pytest.mark.slow
def test_a_time_limit_cuts_the_fine_tuning_short(folders, monkeypatch, tmp_path):
    """The timed steps are slowed on paper, so that the plan is the same on any machine."""
    timed = FineTuning.seconds_an_epoch
    monkeypatch.setattr(FineTuning, "seconds_an_epoch", lambda x: timed(x) + 18_000)
    table = [row | {"text_pair": "the film"} for row in rows(400)]
    model = keras_bert.train(table, tmp_path, init_checkpoint=folders(), time_limit="6.2h")
    [epochs] = [x for x in model.report["choices"] if x["what"] == "--num_train_epochs"]
    # One fold has four fifths of the rows, so each of its epochs takes four hours.
    assert (float(epochs["value"]), epochs["why"]) == (1.5, "more would take too long")


def test_long_texts_are_read_to_where_their_label_is(folders, tmp_path):
    options = {"init_checkpoint": folders(), "effort": "quick", "max_seq_length": 16}
    model = keras_bert.train(rows(40, padding=20), tmp_path, **options)
    assert model.settings.long_text in ("windows", "head_tail")
    assert model.evaluate(rows(50, seed=1, padding=20))["eval_accuracy"] > 0.9


def test_a_checkpoint_that_wins_its_trial_is_used_and_named(folders, monkeypatch, tmp_path):
    narrow, wide = folders(hidden_size=2, num_attention_heads=1), folders(hidden_size=64)
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: narrow)
    monkeypatch.setattr(
        defaults, "checkpoints_to_try", lambda *_: {f"{tmp_path}/absent": "base", wide: "base"}
    )
    model = keras_bert.train(rows(60), tmp_path / "out", effort="quick", bag_of_words=False)
    assert model.model.config.hidden_size == 64
    named = [x["value"] for x in model.report["choices"] if x["what"] == "--init_checkpoint"]
    assert named == [Path(wide).name]


def test_one_pass_gives_the_vectors_of_each_readout(folders):
    start = read_checkpoint(folders(num_hidden_layers=4, initializer_range=0.3))
    start = start.replace(settings=start.settings.replace(max_seq_length=8, long_text="windows"))
    by_cls = start.replace(settings=start.settings.replace(pooling="cls"))
    readouts, texts = (start, start.lowest_layers(3), by_cls), ["good", "the bad film " * 4]
    each = [starting_model.embedder_of(x).embed(texts) for x in readouts]
    together = starting_model.embedder_of(*readouts).embed(texts)
    np.testing.assert_allclose(together, np.hstack(each), atol=1e-5)


def test_a_trial_drops_top_layers_that_have_lost_the_label(folders, monkeypatch, tmp_path):
    narrow = folders(hidden_size=2, num_attention_heads=1)
    encoder = support.tiny_model(hidden_size=64, num_hidden_layers=4)
    norm = encoder.blocks[-1].output_norm
    norm.set_weights([np.eye(64)[0], np.ones(64)])  # Only one unit still depends on the text.
    encoder.save_pretrained(
        deep := str(tmp_path / "deep"), keras_bert.BertTokenizer(support.TOKENS)
    )
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: narrow)
    monkeypatch.setattr(defaults, "checkpoints_to_try", lambda *_: {deep: "base"})
    model = keras_bert.train(rows(60), tmp_path / "out", effort="quick", bag_of_words=False)
    assert (model.model.config.hidden_size, model.model.config.num_hidden_layers) == (64, 3)
    assert model.evaluate(rows(50, seed=1))["eval_accuracy"] > 0.9
    [read] = [x["value"] for x in model.report["choices"] if x["what"] == "The head reads"]
    assert read == "the tokens' mean in layer 3"
    assert "mean in layer 3" in (tmp_path / "out/README.md").read_text()


def test_a_fine_tuning_that_is_left_out_is_not_described(folders, monkeypatch, tmp_path):
    monkeypatch.setattr(model_selection.ModelSelection, "_schedule", lambda *_: None)
    model = keras_bert.train(rows(60), tmp_path, init_checkpoint=folders())
    chosen = {x["what"]: x["value"] for x in model.report["choices"]}
    assert (chosen["The recipe"], chosen["Fine-tuning"]) == (defaults.PROBE, "left out")
    card = (tmp_path / "README.md").read_text()
    assert defaults.PROBE in card
    assert "epochs" not in card


@pytest.mark.slow
@pytest.mark.usefixtures("one_fold")
def test_a_fine_tuning_that_was_asked_for_is_warned_of_if_it_harms(
    folders, monkeypatch, tmp_path, caplog
):
    logits = FineTuning._outputs_of
    monkeypatch.setattr(FineTuning, "_outputs_of", lambda *x: 0 * logits(*x))
    flags = {"init_checkpoint": folders(hidden_size=64), "bag_of_words": False}
    report = keras_bert.train(rows(60), tmp_path, num_train_epochs=0.2, **flags).report
    before, after = re.search(r"as you asked.* from (\S+) to (\S+)\. ", caplog.text).groups()
    assert float(before) > 0.8 > float(after)
    mistakes = [row for x in report["confusions"] for row in x["rows"]]
    assert {key for row in mistakes for key in ("row", "line") if key in row} == {"line"}


def test_the_report_says_where_its_score_is_of_recipes_that_lost(folders, monkeypatch, tmp_path):
    select = embedding_probe.select

    def unsteady(*arguments):
        """A quarter of the rows get the answer of a row of the other label."""
        best = select(*arguments).estimator
        answers = dict(zip(best.on_all_rows.rows.tolist(), best.on_all_rows.answers, strict=True))
        return Selection(best, {row: answers[row ^ 1] for row in range(30)})

    monkeypatch.setattr(embedding_probe, "select", unsteady)
    report = keras_bert.train(rows(60), tmp_path, init_checkpoint=folders(), effort="quick").report
    own, nested = map(float, re.search(r"scores (\S+) and not (\S+),", report["method"]).groups())
    assert nested == pytest.approx(report["eval_accuracy"], abs=1e-3)
    assert own > nested + 0.15


@pytest.mark.slow
def test_the_upper_layers_train_where_all_would_take_too_long(folders, monkeypatch, tmp_path):
    start, table = folders(num_hidden_layers=8), rows(750)
    examples = [Example(row["text"], None, None, None, 1) for row in table]
    # Two folds of two epochs take 7 passes over four fifths of the rows with all layers, or 3.25.
    allowance = 2 * 800 * 3.5 * flop_a_row(read_checkpoint(start), examples)
    monkeypatch.setattr("keras_bert.tasks.automatic._FLOP_FOR_FINE_TUNING", allowance)
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: start)
    monkeypatch.setattr(defaults, "checkpoints_to_try", lambda *_: {})
    monkeypatch.setattr(model_selection.ModelSelection, "_tuned_or_frozen", lambda *x: x[1])
    # Or the probe would leave nothing to gain.
    noisy = [row | {"label": "blame"} if place % 9 == 0 else row for place, row in enumerate(table)]
    model = keras_bert.train(noisy, tmp_path, bag_of_words=False)
    before, after = (read_checkpoint(str(x)).tensors for x in (start, tmp_path))
    moved = {x for x in before.keys() & after if not np.array_equal(before[x], after[x])}
    assert {name.split(".")[3] for name in moved} == {"5", "6", "7"}
    assert model.evaluate(rows(50, seed=1))["eval_accuracy"] > 0.9


@pytest.mark.slow
def test_a_winner_that_is_too_slow_to_fine_tune_is_not_named(folders, monkeypatch, tmp_path):
    narrow, wide = folders(hidden_size=2, num_attention_heads=1), folders(hidden_size=64)
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: narrow)
    monkeypatch.setattr(defaults, "checkpoints_to_try", lambda *_: {wide: "base"})
    monkeypatch.setattr(model_selection, "_OUT_OF_REACH", np.inf)
    monkeypatch.setattr(
        model_selection.ModelSelection,
        "_schedule",
        lambda _, tuning, __: Schedule(1, 0.3) if tuning.start.source == str(narrow) else None,
    )
    model = keras_bert.train(rows(60), tmp_path, num_train_epochs=0.3, bag_of_words=False)
    assert model.model.config.hidden_size == 2
    [named] = [x for x in model.report["choices"] if x["what"] == "--init_checkpoint"]
    assert named["value"] == Path(narrow).name
    assert "the winner of the trials" in named["why"]


@pytest.mark.slow
def test_the_saved_model_is_the_mean_of_the_folds(folders, monkeypatch, tmp_path):
    from keras_bert.auto.run_cache import RunCache

    tuned, fine_tuned = {}, RunCache.fine_tuned

    def recorded(cache, name, *arguments):
        tuned[name] = fine_tuned(cache, name, *arguments)
        return tuned[name]

    monkeypatch.setattr(RunCache, "fine_tuned", recorded)
    keras_bert.train(rows(800), tmp_path, init_checkpoint=folders(), num_train_epochs=0.2)
    assert tuned.keys() == {"plain_0", "plain_1"}
    name = "bert.encoder.layer.0.output.dense.weight"
    first, second = (x.tensors[name] for x in tuned.values())
    assert np.abs(first - second).max() > 1e-4
    np.testing.assert_allclose(
        read_checkpoint(tmp_path).tensors[name], (first + second) / 2, atol=1e-7
    )
