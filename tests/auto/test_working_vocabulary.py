"""`train` saves the same model whether or not it works on a trimmed vocabulary."""

import random

import pytest

import keras_bert
from keras_bert.auto import working_vocabulary
from keras_bert.checkpoints.formats import read_checkpoint
from tests import support

_rng = random.Random(0)
# The labels' names and the off-topic rows have words that no other row has.
REVIEWS = [
    {"text": support.sentence(_rng, word), "label": label}
    for word, label in [("good", "great"), ("bad", "dull"), ("paris", "other")] * 30
]
SENTENCES = [
    {"tokens": [word, "paris", "is", last], "tags": ["O", "B-LOC", "O", "O"]}
    for word in support.FILLER
    for last in ("good", "bad", "good.")
]
PROBE = {"effort": "quick", "bag_of_words": True, "out_of_scope_label": "other"}
TUNED = PROBE | {"num_train_epochs": 1, "freeze_embeddings": True}


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        pytest.param(REVIEWS, PROBE, id="probe"),
        pytest.param(SENTENCES, {"effort": "quick"}, id="tagger", marks=pytest.mark.slow),
        pytest.param(REVIEWS, TUNED, id="fine-tuned", marks=pytest.mark.slow),
    ],
)
@pytest.mark.usefixtures("one_fold")
def test_the_saved_model_is_the_same(rows, flags, folders, monkeypatch, tmp_path):
    keras_bert.train(rows, tmp_path / "whole", init_checkpoint=folders(), **flags)
    sizes, trim = [], working_vocabulary.trimmed_to

    def counting(*arguments):
        sizes.append((model := trim(*arguments)).config.vocab_size)
        return model

    monkeypatch.setattr(working_vocabulary, "trimmed_to", counting)
    monkeypatch.setattr(working_vocabulary, "_MANY_PIECES", 0)
    keras_bert.train(rows, tmp_path / "trimmed", init_checkpoint=folders(), **flags)

    whole, trimmed = (read_checkpoint(str(tmp_path / name)) for name in ("whole", "trimmed"))
    assert max(sizes) < whole.config.vocab_size
    assert (trimmed.config, trimmed.vocabulary.tokens) == (whole.config, whole.vocabulary.tokens)
    assert support.largest_difference(tmp_path / "trimmed", tmp_path / "whole") < 1e-5
    assert trimmed.settings.scope_threshold == pytest.approx(whole.settings.scope_threshold)
