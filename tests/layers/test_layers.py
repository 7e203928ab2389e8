import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax
from tensorflow.python.eager import context

import keras_bert
from keras_bert import InputError, layers
from keras_bert.keras_compat.layers import Dense, Dropout
from tests import support

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def reference_attention(layer, inputs, context, mask):
    """Vaswani et al.'s formulas, a head at a time."""
    kernels = np.split(layer.qkv.kernel.numpy(), 3, axis=1)
    biases = np.split(layer.qkv.bias.numpy(), 3)
    projected = [
        x @ w + b for x, w, b in zip((inputs, context, context), kernels, biases, strict=True)
    ]
    heads = []
    for q, k, v in zip(*(np.split(x, layer.num_heads, axis=-1) for x in projected), strict=True):
        scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])
        heads.append(softmax(np.where(mask, scores, -np.inf), axis=-1) @ v)
    return (
        np.concatenate(heads, -1) @ layer.projection.kernel.numpy() + layer.projection.bias.numpy()
    )


@pytest.fixture
def attention():
    layer = layers.MultiHeadAttention(2)
    layer.build((None, None, 8))
    layer.set_weights([normal(*weight.shape) * 0.5 for weight in layer.weights])
    return layer


PADDING = np.array([[1, 1, 1, 1], [1, 1, 0, 0]])
BLOCKS = (
    np.array([[0, 0, 1, 1], [0, 1, 1, 1]])[:, :, None]
    == np.array([[0, 0, 1, 1], [0, 1, 1, 1]])[:, None]
)


@pytest.mark.parametrize(
    ("arguments", "visible"),
    [
        ({}, True),
        ({"attention_mask": PADDING}, PADDING[:, None]),
        ({"attention_mask": BLOCKS}, BLOCKS),
        ({"use_causal_mask": True}, np.tri(4)),
        ({"use_causal_mask": True, "attention_mask": PADDING}, np.tri(4) * PADDING[:, None]),
    ],
)
def test_self_attention_follows_the_formula(attention, arguments, visible):
    x = normal(2, 4, 8)
    expected = reference_attention(attention, x, x, visible)
    np.testing.assert_allclose(attention(x, **arguments), expected, atol=1e-5)


def test_cross_attention_follows_the_formula(attention):
    x, context = normal(2, 3, 8), normal(2, 4, 8)
    expected = reference_attention(attention, x, context, PADDING[:, None])
    np.testing.assert_allclose(attention(x, context, attention_mask=PADDING), expected, atol=1e-5)


def test_a_block_honours_the_keras_mask():
    embed, block = keras.layers.Embedding(9, 8, mask_zero=True), layers.TransformerBlock(2, 16)
    short, padded = (block(embed(np.array([ids]))) for ids in ([1, 2], [1, 2, 0, 0]))
    np.testing.assert_allclose(padded[:, :2], short, atol=1e-5)


def test_query_key_and_value_start_different():
    layer = layers.MultiHeadAttention(2)
    layer.build((None, None, 8))
    kernels = [*np.split(layer.qkv.kernel.numpy(), 3, axis=1), layer.projection.kernel.numpy()]
    assert len({kernel.tobytes() for kernel in kernels}) == 4


def test_flat_tokens_without_their_padding_attend_as_the_padded_rows_do(attention):
    x, real = normal(2, 4, 8), np.flatnonzero(PADDING)
    unpadding = np.array([0, 1, 2, 3, 4, 5, 0, 0]), real
    outputs = attention(x.reshape(8, 8)[real], attention_mask=PADDING, unpadding=unpadding)
    expected = reference_attention(attention, x, x, PADDING[:, None]).reshape(8, 8)[real]
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_a_width_that_the_heads_cannot_share_is_refused():
    with pytest.raises(InputError, match=r"8.*3 heads"):
        layers.MultiHeadAttention(3).build((None, None, 8))


@pytest.mark.parametrize(
    ("mode", "expected"), [("cls", -1), ("mean", -2), ("max", -1), ("weightedmean", -7 / 3)]
)
def test_pooling_leaves_out_padding(mode, expected):
    x = np.array([[[-1.0], [-3.0], [50.0]]])
    assert layers.BertPooling(mode)(x, mask=np.array([[1, 1, 0]])).numpy().item() == pytest.approx(
        expected
    )


def test_a_model_of_our_layers_survives_a_keras_file(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    x = layers.TransformerBlock(2, 16, activation="gelu_new")(layers.BertEmbeddings(9, 8)(ids))
    x = layers.MultiHeadAttention(4)(x, x)
    model = keras.Model(ids, layers.ClassificationHead(3)(layers.BertPooling("max")(x)))
    model.save(tmp_path / "model.keras")
    batch = np.array([[1, 2, 3]])
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras")(batch), model(batch)
    )


def optimized_nodes(function, inputs):
    with context.collect_graphs(optimized=True) as graphs:
        tf.function(function)(inputs)
    return graphs[-1].node


@pytest.mark.parametrize("units", [384, 1024])
def test_a_float32_product_stays_apart_from_its_bias(units):
    layer, inputs = Dense(units, activation="relu", bias_initializer="ones"), normal(3, 8)
    outputs = layer(inputs)
    np.testing.assert_allclose(outputs, np.maximum(inputs @ layer.kernel.numpy() + 1, 0), atol=1e-6)
    assert not any("FusedMatMul" in x.op for x in optimized_nodes(layer, inputs))
    stock = keras.layers.Dense(units, activation="relu")
    assert any("FusedMatMul" in x.op for x in optimized_nodes(stock, inputs))


def test_training_sums_the_three_embeddings_in_a_fixed_order():
    """`AddN` starts from whichever input it may overwrite, which a backward pass makes a race."""
    model, inputs = support.tiny_model(), support.random_inputs([4])

    def widest_sum(training):
        ids = tf.constant(inputs["token_ids"][0])
        nodes = optimized_nodes(
            lambda x: model.embeddings(x, segment_ids=x % 2, position_ids=x, training=training), ids
        )
        return max((x.attr["N"].i for x in nodes if x.op == "AddN"), default=2)

    assert (widest_sum(training=False), widest_sum(training=True)) == (3, 2)


@pytest.mark.parametrize("has_avx512", [False, True])
def test_only_an_engine_that_answers_here_fuses_its_products(has_avx512, folders, monkeypatch):
    monkeypatch.setattr("keras_bert.engines.engine.cpu_has", lambda _: has_avx512)
    engine = keras_bert.load(folders("classification")).engine
    inputs = {name: tf.constant(x, tf.int32) for name, x in support.random_inputs([5, 2]).items()}
    with context.collect_graphs(optimized=True) as graphs:
        logits = engine(inputs)["logits"]
    assert any("FusedMatMul" in x.op for graph in graphs for x in graph.node) == has_avx512
    assert not any("FusedMatMul" in x.op for x in optimized_nodes(engine, inputs))  # An export's.
    np.testing.assert_allclose(logits, tf.function(engine)(inputs)["logits"], atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_dropout_drops_its_rate_of_units_independently(dtype):
    layer, ones = Dropout(0.1, dtype=dtype, seed=0), np.ones((1999, 1001), np.float32)
    first, second = (np.asarray(layer(ones, training=True), np.float32) for _ in range(2))
    assert np.mean(first == 0) == pytest.approx(0.1, abs=7e-4)  # Three standard errors.
    assert first.mean(dtype=float) == pytest.approx(1, abs=3e-3)
    for a, b in ((first, second), (first[:, 1:], first[:, :-1])):
        assert np.mean((a == 0) & (b == 0)) == pytest.approx(0.01, abs=3e-4)
    np.testing.assert_array_equal(np.asarray(layer(ones), np.float32), ones)
