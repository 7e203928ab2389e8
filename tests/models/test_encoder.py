import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import erf, softmax

import keras_bert
from keras_bert import InputError
from keras_bert.data.packing import pack
from tests.support import (
    NO_DROPOUT,
    TASKS,
    TOKENS,
    random_inputs,
    run_python,
    tiny_model,
    weights_of,
)


def reference_encoder(weights, ids, segments, heads=2):
    """The paper's encoder on one unpadded sequence, from a folder's tensors."""

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "token_type": segments, "position": np.arange(len(ids))}
    x = norm(
        sum(weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items()), "embeddings"
    )
    for scope in ("encoder.layer.0", "encoder.layer.1"):
        parts = (dense(x, f"{scope}.attention.self.{part}") for part in ("query", "key", "value"))
        split = zip(*(np.split(part, heads, axis=1) for part in parts), strict=True)
        attended = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in split])
        x = norm(
            x + dense(attended, f"{scope}.attention.output.dense"), f"{scope}.attention.output"
        )
        inner = dense(x, f"{scope}.intermediate.dense")
        inner = inner * (1 + erf(inner / np.sqrt(2))) / 2
        x = norm(x + dense(inner, f"{scope}.output.dense"), f"{scope}.output")
    return x, np.tanh(dense(x[0], "pooler.dense"))


def test_outputs_are_those_of_the_paper(tmp_path):
    encoder, rng = tiny_model(), np.random.default_rng(0)
    encoder.set_weights([w + rng.normal(0, 0.1, w.shape) for w in encoder.get_weights()])
    encoder.save_pretrained(tmp_path, keras_bert.BertTokenizer(TOKENS))
    inputs = random_inputs([7, 4])
    outputs = encoder(inputs)
    sequence, pooled = reference_encoder(
        weights_of(tmp_path), inputs["token_ids"][1, :4], inputs["segment_ids"][1, :4]
    )
    np.testing.assert_allclose(outputs["sequence_output"][1, :4], sequence, atol=1e-5)
    np.testing.assert_allclose(outputs["pooled_output"][1], pooled, atol=1e-5)


def test_hidden_states_and_attention_come_on_request():
    outputs = tiny_model()(
        random_inputs([5, 3]), return_hidden_states=True, return_attention_scores=True
    )
    assert [state.shape for state in outputs["hidden_states"]] == [(2, 5, 16)] * 3
    np.testing.assert_array_equal(outputs["hidden_states"][-1], outputs["sequence_output"])
    weights = np.array(outputs["attention_scores"])
    assert weights.shape == (2, 2, 2, 5, 5)
    np.testing.assert_allclose(weights[:, 1, :, :, :3].sum(-1), 1, atol=1e-6)


def functional(encoder, top, **call):
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in random_inputs([1])}
    return keras.Model(inputs, top(encoder(inputs, **call)["sequence_output"]))


@pytest.mark.parametrize(
    "top", [keras.layers.GlobalAveragePooling1D, lambda: keras_bert.layers.BertPooling("mean")]
)
def test_padding_changes_nothing_even_through_pooling(top):
    encoder = tiny_model()
    model = functional(encoder, top(), return_hidden_states=True)
    expected = np.mean(encoder(random_inputs([5]))["sequence_output"], axis=1)
    padded = random_inputs([5], width=32)
    np.testing.assert_allclose(model.predict(padded, verbose=0), expected, atol=1e-5)
    np.testing.assert_allclose(top()(encoder(padded)["sequence_output"]), expected, atol=1e-5)


def test_segments_and_mask_are_optional_and_the_mask_may_be_bool():
    encoder, inputs = tiny_model(), random_inputs([5])
    full = inputs | {"segment_ids": np.zeros((1, 5), int), "padding_mask": np.ones((1, 5), bool)}
    bare = encoder({"token_ids": inputs["token_ids"]})
    np.testing.assert_array_equal(bare["pooled_output"], encoder(full)["pooled_output"])


def test_a_length_past_the_positions_is_refused_with_both_numbers():
    with pytest.raises(InputError, match=r"33.*32"):
        tiny_model()(random_inputs([33]))


def loss_and_gradients(model, inputs, training=False):
    """Weighs each output that belongs to a real token by a fixed random number."""
    with tf.GradientTape() as tape:
        loss = 0.0
        for output in tf.nest.flatten(model(inputs, training=training)):
            weights = np.random.default_rng(0).normal(size=output.shape)
            if output.shape[:2] == inputs["padding_mask"].shape:
                weights = (weights.T * inputs["padding_mask"].T).T
            loss += tf.reduce_mean(tf.cast(output, tf.float32) * weights.astype(np.float32))
    gradients = tape.gradient(
        loss, [w.value for w in model.trainable_weights], unconnected_gradients="zero"
    )
    return np.concatenate([np.ravel(tf.convert_to_tensor(x)) for x in (loss, *gradients)])


@pytest.mark.parametrize("task", TASKS)
def test_a_packed_batch_gives_the_padded_batchs_loss_and_gradients(task):
    model, inputs = tiny_model(task, **NO_DROPOUT), random_inputs([9, 3, 4, 5, 9, 6])
    inputs["mask_positions"] = np.array([[1, 2]] * 6)
    layout = pack(inputs["padding_mask"])
    assert layout["packed_tokens"].size < inputs["token_ids"].size
    padded, packed = (loss_and_gradients(model, x, True) for x in (inputs, inputs | layout))
    np.testing.assert_allclose(packed, padded, atol=1e-5)


def test_recomputed_activations_give_the_same_gradients_with_dropout_on():
    plain, frugal, inputs = tiny_model(), tiny_model(), random_inputs([9, 4])
    frugal.recompute_activations = True
    first = loss_and_gradients(plain, inputs, True)
    np.testing.assert_allclose(loss_and_gradients(frugal, inputs, True), first, atol=1e-5)
    assert np.abs(loss_and_gradients(frugal, inputs, True) - first).max() > 1e-3  # New masks.


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
def test_half_precision_stays_finite_and_close_with_an_all_padding_row(dtype):
    inputs = random_inputs([6, 0])
    model = tiny_model("classification", dtype=dtype)
    assert model(inputs).dtype == tf.float32
    assert np.isfinite(loss_and_gradients(model, inputs, True)).all()
    np.testing.assert_allclose(model(inputs)[0], tiny_model("classification")(inputs)[0], atol=0.05)


def test_fit_leaves_a_frozen_encoder_alone():
    model = tiny_model("classification")
    model.encoder.trainable = False
    before = model.get_weights()
    model.compile("sgd")
    model.fit(random_inputs([4, 5, 6]), np.array([0, 1, 2]), verbose=0)
    changed = [
        w.path for w, old in zip(model.weights, before, strict=True) if (w.numpy() != old).any()
    ]
    assert changed == [weight.path for weight in model.head.weights]


@pytest.mark.parametrize("task", ["question_answering", "tagging", "multiple_choice"])
def test_fit_lowers_each_heads_default_loss(task):
    inputs = random_inputs([6, 5, 4, 6])
    targets = {
        "question_answering": {"start_logits": np.arange(4), "end_logits": np.arange(4)},
        "tagging": np.where(inputs["padding_mask"], inputs["token_ids"] % 3, -100),
        "multiple_choice": np.array([0, 1]),
    }[task]
    if task == "multiple_choice":
        inputs = {name: ids.reshape(2, 2, 6) for name, ids in inputs.items()}
    model = tiny_model(task, **NO_DROPOUT)
    model.compile(keras.optimizers.SGD(0.05))
    losses = model.fit(inputs, targets, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


LOAD_ELSEWHERE = """
import json, sys
import keras_bert
import keras, numpy as np
inputs = {name: np.array(ids) for name, ids in json.loads(sys.argv[1]).items()}
models = [keras.saving.load_model(path) for path in sys.argv[2:]]
outputs = [[np.ravel(x).tolist() for x in keras.tree.flatten(model(inputs))] for model in models]
sizes = [model.count_params() for model in models]
print(json.dumps([outputs, sizes, models[0].vocabulary.tokens]))
"""


@pytest.mark.slow
def test_keras_files_load_in_a_new_process_with_shared_and_tied_weights(tmp_path, folders):
    inputs = random_inputs([5, 3])
    symbolic = {name: keras.Input((None,), dtype="int32", name=name) for name in inputs}
    one, other = tiny_model(seed=1), tiny_model(seed=2)
    models = [
        keras_bert.BertPretrainer.from_pretrained(folders("fill_mask")),
        keras.Model(
            symbolic,
            [keras_bert.BertClassifier(one, labels=x)(symbolic) for x in (["a"], ["b", "c"])],
        ),
        keras.Model(symbolic, one(symbolic)["pooled_output"] * other(symbolic)["pooled_output"]),
    ]
    paths = [tmp_path / f"{index}.keras" for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    lists = json.dumps({name: ids.tolist() for name, ids in inputs.items()})
    status, output, errors = run_python("-c", LOAD_ELSEWHERE, lists, *paths)
    assert status == 0, errors
    outputs, sizes, tokens = json.loads(output)
    assert sizes == [model.count_params() for model in models]
    assert tokens == TOKENS
    for model, found in zip(models, outputs, strict=True):
        expected = [np.ravel(x) for x in keras.tree.flatten(model(inputs))]
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-5)


ON_JAX = """
import json, sys
sys.modules["tensorflow"] = None
import keras_bert, numpy as np
model = keras_bert.BertClassifier.from_pretrained(sys.argv[1], recompute_activations=True)
inputs = {name: np.array(ids) for name, ids in json.loads(sys.argv[2]).items()}
logits = model(inputs).tolist()
model.compile("sgd")
losses = model.fit(inputs, np.array([0, 1]), epochs=9, verbose=0).history["loss"]
print(json.dumps([logits, losses]))
"""


@pytest.mark.slow
def test_models_run_on_jax_without_tensorflow(folders):
    inputs, folder = random_inputs([5, 3]), folders("classification", **NO_DROPOUT)
    lists = json.dumps({name: ids.tolist() for name, ids in inputs.items()})
    status, output, errors = run_python("-c", ON_JAX, folder, lists, env={"KERAS_BACKEND": "jax"})
    assert status == 0, errors
    logits, losses = json.loads(output)
    np.testing.assert_allclose(
        logits, keras_bert.BertClassifier.from_pretrained(folder)(inputs), atol=1e-5
    )
    assert losses[-1] < losses[0]
