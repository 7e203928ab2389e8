"""Each family's published checkpoints, from text to logits, against transformers in float32."""

import json

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from tests.models.test_families_against_transformers import THEIR_NAMES, peer
from tests.support import HEADS
from tests.test_against_transformers import NEWS, PAIRS

pytestmark = [pytest.mark.peer, pytest.mark.hub]

SHORT, LONG = tuple(PAIRS.values()), ([" ".join(NEWS * 40)], None)
JOBS = [
    ("distilbert/distilbert-base-uncased", "fill_mask", *SHORT),
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classification", *SHORT),
    ("distilbert/distilbert-base-cased-distilled-squad", "question_answering", *SHORT),
    ("FacebookAI/roberta-base", "fill_mask", *SHORT),
    ("distilbert/distilroberta-base", "fill_mask", *SHORT),
    ("FacebookAI/xlm-roberta-base", "fill_mask", *SHORT),
    ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "embedding", *SHORT),
    ("sentence-transformers/all-mpnet-base-v2", "embedding", [" ".join(NEWS * 3), NEWS[0]], None),
    ("albert/albert-base-v2", "fill_mask", *SHORT),
    ("MoritzLaurer/mDeBERTa-v3-base-mnli-xnli", "classification", *SHORT),
    ("answerdotai/ModernBERT-base", "fill_mask", *SHORT),
    ("answerdotai/ModernBERT-base", "embedding", *LONG),
]


@pytest.fixture(scope="module")
def theirs(peer_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    (folder / "jobs.json").write_text(json.dumps(JOBS))
    return peer(peer_python, "hub", folder)


@pytest.mark.parametrize("index", range(len(JOBS)), ids=[" ".join(job[:2]) for job in JOBS])
def test_hidden_states_and_logits(theirs, index):
    (name, task, texts, pairs), expected = JOBS[index], np.load(theirs / f"{index}.npz")
    length = expected["input_ids"].shape[1]
    inputs = keras_bert.BertTokenizer.from_pretrained(name)(texts, pairs, max_length=length)
    np.testing.assert_array_equal(inputs["token_ids"], expected["input_ids"])
    is_real = expected["attention_mask"] > 0
    model = getattr(keras_bert, HEADS.get(task, ["BertEncoder"])[0]).from_pretrained(name)
    encoded = getattr(model, "encoder", model)(inputs, return_hidden_states=True)
    states, wanted = np.array(encoded["hidden_states"]), expected["hidden_states"]
    errors = np.abs(states - wanted)[:, is_real].max(axis=(1, 2))
    sizes = np.abs(wanted)[:, is_real].max(axis=(1, 2))
    print(
        f"{name}, {length} tokens: last {errors[-1]:.1e}, any {errors.max():.1e} in {sizes.max()}"
    )
    # ModernBERT's residual reaches tens of thousands, where float32's own steps are over the bound.
    # On 2,000 tokens, transformers itself is 3.4e-4 from its own float64, and 2.6e-4 on mDeBERTa.
    slack = 3 if length > 1000 or "mDeBERTa" in name else 1
    assert (
        errors < slack * np.maximum(1e-4 if "distilbert-" in name else 2e-4, 1e-5 * sizes)
    ).all()
    if task == "embedding":
        return

    if task == "fill_mask":
        inputs["mask_positions"] = tf.constant([list(range(1, 9))] * len(texts))
    outputs = model(inputs)
    for key, found in (outputs if isinstance(outputs, dict) else {"logits": outputs}).items():
        errors = np.abs(found.numpy() - expected[THEIR_NAMES.get(key, key)])
        error = errors[is_real if errors.shape == is_real.shape else ...].max()
        print(f"{key}: {error:.1e}")
        assert error < 2e-4
