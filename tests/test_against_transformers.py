import json
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert.keras_compat.internals import sublayers
from keras_bert.task_specs.job import supervised
from tests.support import assert_same_results

pytestmark = pytest.mark.peer

TINY, BASE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-uncased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
RERANKER, EMBEDDER = "cross-encoder/ms-marco-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2"
TAGGER = "dslim/bert-base-NER"
PAIRS = {
    "texts": ["Where is the film set?", "Die Straße in 北京"],
    "pairs": ["It is set in Paris and, near its end, in Rome.", "A naïve café."],
}
NEWS = [
    "The United Nations opened an office in Nairobi, Kenya, and another in Addis Ababa.",
    "Airbus and Rolls-Royce signed at the Farnborough show; Reuters reported it in English.",
    "Ludwig van Beethoven moved from Bonn to Vienna in 1792.",
    "nothing here",
]
KINDS = {
    "classification": "AutoModelForSequenceClassification",
    "question_answering": "AutoModelForQuestionAnswering",
    "tagging": "AutoModelForTokenClassification",
    "multiple_choice": "AutoModelForMultipleChoice",
    "fill_mask": "AutoModelForPreTraining",
    "embedding": "AutoModel",
}


def ask(python, jobs):
    script = Path(__file__).with_name("transformers_side.py")
    reply = subprocess.run(
        [python, script], input=json.dumps(list(jobs.values())), capture_output=True, text=True
    )
    assert reply.returncode == 0, reply.stderr
    return dict(zip(jobs, json.loads(reply.stdout), strict=True))


@pytest.fixture(scope="module")
def theirs(peer_python):
    jobs = {
        name: ("outputs", {"model": name, "kind": "BertModel", **PAIRS})
        for name in (TINY, BASE, MULTILINGUAL)
    }
    jobs |= {
        "pretraining": (
            "outputs",
            {"model": BASE, "kind": "BertForPreTraining", "positions": [1, 3], **PAIRS},
        ),
        RERANKER: ("outputs", {"model": RERANKER, "kind": KINDS["classification"], **PAIRS}),
        TAGGER: ("entities", {"model": TAGGER, "texts": NEWS}),
        EMBEDDER: ("embeddings", {"model": EMBEDDER, "texts": [*NEWS, " ".join(NEWS * 9)]}),
    }
    return ask(peer_python, jobs)


def inputs_for(name, expected):
    inputs = keras_bert.BertTokenizer.from_pretrained(name)(*PAIRS.values())
    assert inputs["token_ids"].numpy().tolist() == expected["input_ids"]
    assert inputs["segment_ids"].numpy().tolist() == expected["token_type_ids"]
    return inputs


def assert_within(bound, found, expected):
    difference = np.abs(np.asarray(found) - expected).max()
    print(f"largest difference {difference:.1e}")
    assert difference < bound


@pytest.mark.hub
@pytest.mark.parametrize("name", [TINY, BASE, MULTILINGUAL])
def test_hidden_states_and_pooled_output(theirs, name):
    expected = theirs[name]
    outputs = keras_bert.BertEncoder.from_pretrained(name)(
        inputs_for(name, expected), return_hidden_states=True
    )
    assert_within(1e-4, outputs["hidden_states"], expected["hidden_states"])
    assert_within(1e-4, outputs["pooled_output"], expected["pooler_output"])


@pytest.mark.hub
def test_pretraining_logits_and_loss(theirs):
    expected = theirs["pretraining"]
    inputs = inputs_for(BASE, expected) | {"mask_positions": tf.constant([[1, 3]] * 2)}
    pipeline = keras_bert.load(BASE, task="fill_mask")
    outputs = pipeline.model(inputs)
    assert_within(1e-3, outputs["masked_lm_logits"], expected["prediction_logits"])
    assert_within(1e-3, outputs["next_sentence_logits"], expected["seq_relationship_logits"])
    labels = {
        "masked_ids": inputs["token_ids"][:, 1:4:2],
        "next_sentence_labels": tf.constant([0, 1]),
    }
    weights = {"mask_weights": tf.fill((2, 2), 1 / 4), "example_weights": tf.fill((2,), 1 / 2)}
    for layer in sublayers(pipeline.model):  # The objective calls the model as in training.
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    assert_within(1e-3, supervised(pipeline).loss(inputs | labels | weights), expected["loss"])


@pytest.mark.hub
def test_a_reranker_loads_as_it_is(theirs):
    results = keras_bert.load(RERANKER).predict(*PAIRS.values())
    assert_within(1e-3, [[result["score"]] for result in results], theirs[RERANKER]["logits"])


@pytest.mark.hub
def test_entities_are_those_of_the_first_strategy(theirs):
    results = keras_bert.load(TAGGER).predict(NEWS)
    found = [
        [[e[key] for key in ("label", "start", "end", "score")] for e in r["entities"]]
        for r in results
    ]
    assert found[0]
    assert_same_results(found, theirs[TAGGER])


@pytest.mark.hub
def test_embeddings_are_those_of_sentence_transformers(theirs):
    results = keras_bert.load(EMBEDDER).predict([*NEWS, " ".join(NEWS * 9)])
    assert_within(1e-4, [result["embedding"] for result in results], theirs[EMBEDDER])


def test_transformers_opens_each_of_our_folders(folders, pipelines, peer_python):
    jobs = {
        task: ("outputs", {"model": folders(task), "kind": kind, **PAIRS})
        for task, kind in KINDS.items()
    }
    for task, expected in ask(peer_python, jobs).items():
        assert expected["missing"] == []
        inputs = inputs_for(folders(task), expected)
        found = tf.nest.flatten(pipelines(task).model(inputs))[-1].numpy()
        names = ("start_logits", "prediction_logits", "logits", "last_hidden_state")
        wanted = np.reshape(next(expected[name] for name in names if name in expected), found.shape)
        is_real = inputs["padding_mask"].numpy() > 0 if found.shape[1] > 3 else ...
        assert_within(1e-4, found[is_real], wanted[is_real])
