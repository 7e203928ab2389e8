"""Old clients get their answers. `transformers4/record.py` recorded that library's real ones."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_bert
from keras_bert import InputError, lite
from keras_bert.export import to_saved_model, to_tflite
from keras_bert.export.signatures import ClientSignature
from tests import support
from tests.export.server_loader import ServedModel

MODEL = Path(__file__).with_name("transformers4")
RECORDED = json.loads((MODEL / "recorded.json").read_text())
REQUEST = {name: np.int32(ids) for name, ids in RECORDED["request"].items()}
TEXTS = ["The ferry left.", "the ferrys"]
TF_HUB = {
    "token_ids": "input_word_ids",
    "padding_mask": "input_mask",
    "segment_ids": "input_type_ids",
}


def described(tensors):
    return {name: [x.dtype.name, x.shape.as_list()] for name, x in tensors.items()}


def assert_recorded_response(found, task):
    assert found.keys() == RECORDED[task]["response"].keys()
    for name, expected in RECORDED[task]["response"].items():
        np.testing.assert_allclose(found[name], expected, atol=2e-5)


@pytest.mark.parametrize("task", ["classification", "embedding"])
def test_a_saved_model_stands_in_for_that_of_transformers_4(task, tmp_path):
    to_saved_model(MODEL, tmp_path, task=task, signature="transformers")
    saved, served = keras_bert.load(tmp_path), ServedModel(tmp_path)
    for name, expected in RECORDED[task]["signatures"].items():
        ours = saved.engine.signatures[name]
        inputs, outputs = ours.structured_input_signature[1], ours.structured_outputs
        assert [described(inputs), described(outputs)] == expected
        request = {key: tf.cast(ids, inputs[key].dtype) for key, ids in REQUEST.items()}
        assert_recorded_response(served.predict(request, name), task)

    assert served.warmups == 5
    expected = keras_bert.load(MODEL, task=task).predict(TEXTS)
    support.assert_same_results(saved.predict(TEXTS), expected)
    from_text = served.predict({"text": TEXTS}, "serving_text")
    support.assert_same_results(saved.to_results(from_text), expected)


@pytest.mark.parametrize("task", ["classification", "embedding"])
def test_a_tflite_file_answers_the_recorded_request_and_lite_still_opens_it(task, tmp_path):
    to_tflite(MODEL, path := tmp_path / "model.tflite", task=task, signature="transformers")
    interpreter = Interpreter(str(path))
    assert all(x["name"].startswith("serving_default") for x in interpreter.get_input_details())
    assert_recorded_response(interpreter.get_signature_runner("serving_default")(**REQUEST), task)
    expected = keras_bert.load(MODEL, task=task).predict(TEXTS)
    support.assert_same_results(lite.load(path).predict(TEXTS), expected)
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("settings.json"))["format_version"] >= 3


def test_tf_hubs_names_give_the_encoders_outputs_from_one_copy_of_int8_weights(folders, tmp_path):
    folder, inputs = (
        folders(hidden_size=128, intermediate_size=1024, initializer_range=0.05),
        support.random_inputs([9], 12),
    )
    options = {"quantize": "int8", "tflite_length": 12}
    report = to_tflite(folder, tmp_path / "hub.tflite", signature="tf_hub", **options)
    assert report.size_bytes < 0.36 * (Path(folder) / "model.safetensors").stat().st_size
    run = Interpreter(str(tmp_path / "hub.tflite")).get_signature_runner("serving_default")
    found = run(**{theirs: inputs[ours] for ours, theirs in TF_HUB.items()})
    expected = keras_bert.BertEncoder.from_pretrained(folder)(inputs)
    assert found.keys() == {"sequence_output", "pooled_output", "default"}
    for name, tensor in found.items():
        np.testing.assert_allclose(tensor, expected.get(name, expected["pooled_output"]), atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "shapes"),
    [
        ("multiple_choice", {"logits": (2, 3)}),
        ("fill_mask", {"logits": (2, 7, len(support.TOKENS))}),
        ("tagging", {"logits": (2, 7, 3)}),
        ("question_answering", {"start_logits": (2, 7), "end_logits": (2, 7)}),
    ],
)
def test_every_head_has_transformers_shapes_and_distilbert_takes_no_segments(
    folders, tmp_path, task, shapes
):
    path = tmp_path / "model.tflite"
    to_tflite(folders(task, model_type="distilbert"), path, signature="transformers")
    ones = np.ones((2, 3, 7) if task == "multiple_choice" else (2, 7), np.int32)
    run = Interpreter(str(path)).get_signature_runner("serving_default")
    assert {k: x.shape for k, x in run(input_ids=5 * ones, attention_mask=ones).items()} == shapes


def test_a_signature_that_was_written_wrongly_fails_the_check(folders, tmp_path, monkeypatch):
    forward = ClientSignature.forward

    def wrong_in_a_graph(self, request):
        return {k: x if tf.executing_eagerly() else -x for k, x in forward(self, request).items()}

    monkeypatch.setattr(ClientSignature, "forward", wrong_in_a_graph)
    for export in (to_saved_model, to_tflite):
        with pytest.raises(InputError, match="--signature disagrees"):
            export(folders("classification"), tmp_path / "out", signature="tf_hub")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "huggingface"}, "--signature needs --format=saved_model or tflite"),
        ({"format": "tflite", "mediapipe": True}, "a signature of its own"),
        ({"trim_vocabulary_to": "texts.txt"}, "renumbers"),
    ],
)
def test_a_signature_is_refused_where_its_clients_would_break(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        keras_bert.export.run(model=MODEL, output=tmp_path / "1", signature="tf_hub", **options)
