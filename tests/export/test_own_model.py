import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_bert
from keras_bert import InputError
from keras_bert.export import to_saved_model, to_tflite
from tests import support
from tests.export.server_loader import ServedModel

TEXTS, PRICES = ["good film", "it was very dull in Rome"], [[0.5], [-2.0]]


@pytest.fixture(scope="module")
def tokenizer():
    return keras_bert.BertTokenizer(support.TOKENS, max_length=32)


def with_price(tokens, *others):
    """Returns the input `price`, and an output that depends on it and on the text."""
    price = keras.Input((1,), name="price")
    features = [support.tiny_model()(tokens)["pooled_output"], price, *others]
    return price, keras.layers.Dense(2, activation="softmax")(keras.ops.concatenate(features, -1))


def test_an_output_called_status_is_refused(tokenizer, tmp_path):
    text = keras.Input((), dtype="string", name="review")
    model = keras.Model(text, {"status": tokenizer(text)["token_ids"]})
    with pytest.raises(InputError, match="an output `status` of its own"):
        to_saved_model(model, tmp_path / "1")


def test_a_model_on_ids_is_served_text_beside_its_other_inputs(tokenizer, tmp_path):
    tokens = {name: keras.Input((None,), dtype="int32", name=name) for name in tokenizer(TEXTS)}
    city = keras.Input((), dtype="string", name="city")
    lookup = keras.layers.StringLookup(vocabulary=support.CITIES, output_mode="one_hot")
    price, risk = with_price(tokens, keras.ops.cast(lookup(city), "float32"))
    model = keras.Model(tokens | {"price": price, "city": city}, {"risk": risk})
    to_saved_model(model, tmp_path / "1", tokenizer=tokenizer, max_text_bytes=999)

    others = {"price": tf.constant(PRICES), "city": tf.constant(["rome", "oslo"])}
    served = ServedModel(tmp_path / "1")
    found = served.predict({"text": TEXTS} | others)
    np.testing.assert_allclose(found["risk"], model(tokenizer(TEXTS) | others)["risk"], atol=1e-5)
    status = served.predict({"text": ["a", "a" * 999]} | others)["status"]
    assert list(status) == [b"", b"Refused: the row has over 999 bytes."]
    with pytest.raises(InputError, match=r"tf\.saved_model\.load"):
        keras_bert.load(tmp_path / "1")
    with pytest.raises(InputError, match="string inputs must go"):
        to_tflite(model, tmp_path / "model.tflite", tokenizer=tokenizer)
    with pytest.raises(InputError, match="--pooling is for"):
        to_saved_model(model, tmp_path / "2", tokenizer=tokenizer, pooling="max")


def test_a_keras_file_on_raw_text_goes_into_both_exports(tokenizer, tmp_path):
    text = keras.Input((), dtype="string", name="review")
    price, risk = with_price(tokenizer(text))
    model = keras.Model([text, price], risk)
    model.save(path := tmp_path / "own.keras")
    expected = model([tf.constant(TEXTS), tf.constant(PRICES)])

    keras_bert.export.run(model=path, output=tmp_path / "1")
    found = ServedModel(tmp_path / "1").predict({"review": TEXTS, "price": PRICES})
    np.testing.assert_allclose(found["output"], expected, atol=1e-5)

    keras_bert.export.run(model=path, output=tmp_path / "own.tflite")
    run = Interpreter(str(tmp_path / "own.tflite")).get_signature_runner()
    found = run(**tokenizer(TEXTS), price=np.float32(PRICES))
    np.testing.assert_allclose(found["output"], expected, atol=1e-5)
    with pytest.raises(InputError, match="a Keras model of your own"):
        keras_bert.load(path)


@pytest.mark.slow
def test_one_of_our_models_keeps_its_pipeline_in_memory_and_as_a_keras_file(
    folders, pipelines, tmp_path
):
    model = keras_bert.BertClassifier.from_pretrained(folders("classification"))
    model.save(tmp_path / "model.keras")
    to_tflite(model, tmp_path / "model.tflite")
    for name in ("model.keras", "model.tflite"):
        found = keras_bert.load(tmp_path / name).predict(TEXTS)
        support.assert_same_results(found, pipelines("classification").predict(TEXTS))
