"""A long job moves to LiteRT, and its answers stay the same."""

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert.engines import switching
from keras_bert.engines.engine import LiteEngine
from keras_bert.io.cpus import cpu_has
from keras_bert.text.tensors import TOKEN_INPUTS
from tests import support

pytestmark = pytest.mark.skipif(not cpu_has("avx2"), reason="No job moves on this processor.")


@pytest.fixture
def lite_rows(monkeypatch):
    """Makes any call of 20 tokens a long job, and lists the size of each batch in LiteRT."""
    for name, value in {"_FEWEST_TOKENS": 20, "_FIXED_FLOP": 0, "_FLOP_A_BYTE": 0}.items():
        monkeypatch.setattr(switching, name, value)
    monkeypatch.setattr(switching, "usable_cores", lambda: 2)
    monkeypatch.setattr(switching, "visible_gpus", list)
    sizes, call = [], LiteEngine.__call__

    def recording(engine, inputs):
        sizes.append(len(inputs["token_ids"]))
        return call(engine, inputs)

    monkeypatch.setattr(LiteEngine, "__call__", recording)
    return sizes


@pytest.mark.parametrize(
    "task", [pytest.param(x, marks=[pytest.mark.slow] * (x != "tagging")) for x in support.TASKS]
)
def test_the_answers_are_those_of_tensorflow(task, folders, pipelines, request):
    texts = support.requests(task)
    expected, sizes = pipelines(task).predict(*texts), request.getfixturevalue("lite_rows")
    support.assert_same_results(keras_bert.load(folders(task)).predict(*texts), expected)
    assert sum(sizes[1:]) >= len(texts[0])


def test_it_waits_until_it_pays_and_follows_new_weights(folders, lite_rows, monkeypatch):
    model, texts = keras_bert.load(folders()), ["the film is good"] * 10
    kernels = sum(np.prod(x.shape) for x in model.model.weights if x.name == "kernel")
    monkeypatch.setattr(switching, "_FIXED_FLOP", 2 * kernels * 100)  # Each call has 60 tokens.
    before = model.embed(texts)
    assert not lite_rows
    model.embed(texts)
    assert lite_rows == [2, 10]
    model.embed(texts[:1])
    bias = model.model.encoder.blocks[-1].output_norm.beta
    bias.assign(np.arange(bias.shape[0]))
    after = model.embed(texts)
    assert lite_rows == [2, 10]
    np.testing.assert_allclose(after[:1], model.embed(texts[:1]), atol=1e-5)
    assert np.abs(after - before).max() > 0.1


def test_it_stays_where_memory_is_short(folders, lite_rows, monkeypatch):
    monkeypatch.setattr(switching, "memory_limit", lambda: 2e9)
    keras_bert.load(folders()).embed(["the film is good"] * 10)
    assert not lite_rows


@pytest.mark.parametrize(("op", "error"), [(tf.math.lgamma, 0), (tf.square, 1)])
def test_it_stays_if_litert_lacks_an_op_or_answers_otherwise(op, error, lite_rows, monkeypatch):
    def forward(inputs):
        return {"logits": op(tf.cast(inputs["token_ids"], tf.float32) + 1)}

    monkeypatch.setattr(
        LiteEngine, "__call__", lambda _, x: {"logits": forward(x)["logits"] + error}
    )
    engine = switching.SwitchingEngine(support.tiny_model(), forward, TOKEN_INPUTS)
    inputs = dict.fromkeys(TOKEN_INPUTS, tf.ones([5, 8], tf.int32))
    assert engine.for_job(inputs) is engine
    monkeypatch.delattr(switching.SwitchingEngine, "_fingerprint")  # It spends no more on trying.
    assert engine.for_job(inputs) is engine


def test_a_job_that_has_moved_takes_litert_s_batches_or_the_user_s(folders, lite_rows):
    texts = ["the film is good the film"] * 100  # Of 8 tokens.
    keras_bert.load(folders()).embed(texts)
    keras_bert.load(folders(), batch_size=70).embed(texts)
    assert lite_rows == [2, 64, 36, 2, 70, 30]
