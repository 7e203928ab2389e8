"""`train` on pairs, from a model that already does natural language inference."""

import random

import numpy as np
import pandas as pd
import pytest

import keras_bert
from keras_bert.auto import defaults, pair_selection
from keras_bert.auto.calibration import head_names
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.readers.texts import Example
from keras_bert.task_specs.classification import nli_relations
from keras_bert.task_specs.spec import MANY_ROWS, NLI_MDEBERTA, Dataset
from tests import support

RELATIONS = ["neutral", "entailment", "contradiction"]
_rng = random.Random(0)
# Each first text comes with several second ones, so that only the pair tells rows apart.
FIRSTS = [support.sentence(_rng, "good") for _ in range(60)] * 5
SECONDS = [support.sentence(_rng, "bad") for _ in FIRSTS]


def dataset(labels, pairs=True):
    settings = Settings(task="classification", labels=tuple(labels), pairs=pairs)
    return Dataset(
        settings, [Example("你好", "再见" if pairs else None, x, None, 1) for x in labels]
    )


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A random model, whose three answers are about equally common."""
    encoder = support.tiny_model(hidden_size=32, initializer_range=0.3)
    model, tokenizer = (
        keras_bert.BertClassifier(encoder, RELATIONS),
        keras_bert.BertTokenizer(support.TOKENS),
    )
    kernel, _ = model.head.get_weights()
    model.head.set_weights([kernel, -np.mean(model(tokenizer(FIRSTS, SECONDS)), axis=0)])
    model.save_pretrained(folder := tmp_path_factory.mktemp("nli"), tokenizer)
    return str(folder)


@pytest.mark.parametrize(
    ("labels", "pairs", "is_nli"),
    [
        (["Contradiction", "ENTAILMENT", "neutral"], True, True),
        (["entailment", "not entailment"], True, True),
        (["negative", "neutral"], True, False),
        (["0", "1"], True, False),
        (["entailment", "neutral"], False, False),
    ],
)
def test_many_pairs_start_from_an_nli_model_only_if_they_have_its_labels(labels, pairs, is_nli):
    data = dataset(labels, pairs)
    assert bool(nli_relations(data)) == is_nli
    for rows, expected in ((data, pairs), (data.subset([0] * MANY_ROWS), is_nli)):
        assert (data.spec.checkpoints(rows).multilingual[1] == NLI_MDEBERTA) == expected


def test_not_entailment_starts_between_the_other_two_relations(published):
    stored, data = read_checkpoint(published), dataset(["entailment", "not_entailment"])
    start = pair_selection.default_start(stored, data, defaults.Choices("quick", {}))
    for name in head_names(stored):
        neutral, entailment, contradiction = stored.tensors[name]
        np.testing.assert_allclose(start.tensors[name], [entailment, (neutral + contradiction) / 2])


def test_a_few_rows_keep_what_the_model_knew(published, monkeypatch, tmp_path):
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: published)
    labels = [x["label"].title() for x in keras_bert.load(published).predict(FIRSTS, SECONDS)]
    rows = [
        {"premise": a, "hypothesis": b, "label": label}
        for a, b, label in zip(FIRSTS, SECONDS, labels, strict=True)
    ]
    model = keras_bert.train(rows[:20] + rows[60:80], tmp_path, effort="quick")
    results = model.predict(FIRSTS, SECONDS)
    assert np.mean([x["label"] == y for x, y in zip(results, labels, strict=True)]) > 0.9
    assert np.mean([x["in_scope"] for x in results]) > 0.8
    assert model.report["eval_accuracy"] > 0.85


def test_a_number_for_each_pair_is_learnt_on_its_own_scale(published, monkeypatch, tmp_path):
    monkeypatch.setattr(defaults, "checkpoint_for", lambda *_: published)
    scores = [x["scores"] for x in keras_bert.load(published).predict(FIRSTS, SECONDS)]
    numbers = np.array([500 + 40 * np.log(x["entailment"] / x["neutral"]) for x in scores])
    table = {"sentence1": FIRSTS, "sentence2": SECONDS, "score": numbers}
    model = keras_bert.train(pd.DataFrame(table)[:200], tmp_path, effort="quick")
    answers = [x["score"] for x in model.predict(FIRSTS[200:], SECONDS[200:])]
    assert np.abs(answers - numbers[200:]).mean() < 0.2 * numbers.std()
