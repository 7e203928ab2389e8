import json
import os
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import keras_bert
from keras_bert import InputError
from keras_bert.export import to_tflite
from tests import support
from tests.support import TASKS, assert_same_results, random_inputs, requests

WIDE = {"hidden_size": 128, "intermediate_size": 1024, "initializer_range": 0.05}


@pytest.mark.parametrize(
    ("task", "length"),
    [
        ("tagging", 16),
        *(pytest.param(x, 16, marks=pytest.mark.slow) for x in TASKS if x != "tagging"),
        # tests/lite/test_models.py runs each task's file of free length.
        *(pytest.param(x, None, marks=pytest.mark.exhaustive) for x in TASKS),
    ],
)
def test_every_head_gives_the_folders_answers_with_built_in_ops(folders, tmp_path, task, length):
    folder = folders(task, hidden_act="gelu_new") if length else folders(task)
    path = tmp_path / "model.tflite"
    to_tflite(folder, path, tflite_length=length)
    expected = keras_bert.load(folder, max_seq_length=length).predict(*requests(task))
    assert_same_results(keras_bert.load(path).predict(*requests(task)), expected)

    interpreter = Interpreter(str(path))
    assert list(interpreter.get_signature_list()) == ["serving_default"]
    assert b"Flex" not in path.read_bytes()
    if length:
        assert np.int64 not in {tensor["dtype"] for tensor in interpreter.get_tensor_details()}


def test_one_interpreter_takes_any_shape_and_the_file_holds_its_own_text_files(
    folders, pipelines, tmp_path
):
    to_tflite(folders("classification"), tmp_path / "model.tflite")
    run = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    ops = [x["op_name"] for x in Interpreter(str(tmp_path / "model.tflite"))._get_ops_details()]
    assert ops.count("GELU") == 2
    for inputs in map(random_inputs, ([8], [32, 20], [8])):
        np.testing.assert_allclose(
            run(**inputs)["logits"], pipelines("classification").model(inputs), atol=1e-4
        )
    with zipfile.ZipFile(tmp_path / "model.tflite") as archive:
        assert archive.read("labels.txt") == b"no\nyes\nmaybe\n"
        assert archive.read("vocab.txt").decode().splitlines() == support.TOKENS
        assert json.loads(archive.read("settings.json"))["max_seq_length"] == 32


@pytest.mark.parametrize(
    ("quantize", "share", "tolerance"), [("float16", 0.55, 0.005), ("int8", 0.35, 0.05)]
)
def test_quantised_files_are_smaller_and_close(folders, tmp_path, quantize, share, tolerance):
    folder = folders("embedding", **WIDE)
    report = to_tflite(folder, tmp_path / "model.tflite", quantize=quantize, normalize=True)
    assert report.size_bytes < share * os.path.getsize(f"{folder}/model.safetensors")
    expected = keras_bert.load(folder, normalize=True).predict(*requests("embedding"))
    assert_same_results(
        keras_bert.load(tmp_path / "model.tflite").predict(*requests("embedding")),
        expected,
        tolerance,
    )


def test_int8_bears_a_few_inputs_that_dwarf_the_rest(tmp_path):
    """Scaling a value up and its weights down changes nothing, but for rounding."""
    model, errors = support.tiny_model(**WIDE), []
    for factor in (1, 200):
        for block in model.blocks:
            qkv, projection = block.attention.qkv, block.attention.projection
            qkv.kernel.assign(qkv.kernel * np.r_[np.ones(qkv.units - 1), factor])
            projection.kernel.assign(
                projection.kernel / np.r_[np.ones(projection.units - 1), factor][:, None]
            )
        model.save_pretrained(tmp_path / str(factor), keras_bert.BertTokenizer(support.TOKENS))
        report = to_tflite(tmp_path / str(factor), tmp_path / f"{factor}.tflite", quantize="int8")
        errors.append(report.error)
    assert 0 < errors[1] < 1.5 * errors[0]


@pytest.mark.parametrize("length", [None, pytest.param(16, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_the_check_runs_the_file_in_float16_and_names_an_overflow(tmp_path, caplog, length):
    model, tokenizer = support.tiny_model("tagging"), keras_bert.BertTokenizer(support.TOKENS)
    options = {"tokenizer": tokenizer, "tflite_length": length}
    [note] = to_tflite(model, tmp_path / "sound.tflite", **options).notes
    if "unchecked" in note:
        pytest.skip("XNNPACK has no float16 on this processor")
    assert 0 < float(note.split()[-1]) < 0.02
    assert "float16" not in caplog.text

    table = model.encoder.embeddings.tokens  # Layer norm squares these, past float16's 65,504.
    table.assign(table * 50_000)
    assert "can't run in float16" in str(to_tflite(model, tmp_path / "large.tflite", **options))
    assert "wrong answers in float16" in caplog.text


def test_foreign_truncated_and_newer_files_are_refused(folders, tmp_path):
    path, texts = tmp_path / "model.tflite", tmp_path / "texts.txt"
    texts.write_text("good\nbad\n")
    assert to_tflite(folders(), path, check_file=texts).texts == 2
    with zipfile.ZipFile(path) as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
    graph = path.read_bytes().partition(b"PK\x03\x04")[0]
    newer = packed | {"settings.json": b'{"format_version": 99}'}
    for content, appended, message in [
        (graph, {}, "truncated or"),
        (graph[:999], packed, "damaged"),
        (graph, newer, "version 99"),
    ]:
        path.write_bytes(content)
        with zipfile.ZipFile(path, "a") as archive:
            for name, data in appended.items():
                archive.writestr(name, data)
        with pytest.raises(InputError, match=rf"model\.tflite.*{message}"):
            keras_bert.load(path)


def test_mediapipes_form_is_for_classifiers_and_still_loads(folders, pipelines, tmp_path):
    path = tmp_path / "model.tflite"
    with pytest.raises(InputError, match="single-label"):
        to_tflite(folders("tagging"), path, mediapipe=True)
    to_tflite(folders("classification"), path, mediapipe=True)
    texts = requests("classification")
    assert_same_results(
        keras_bert.load(path).predict(*texts), pipelines("classification").predict(*texts)
    )


IN_MEDIAPIPE = """
import json, sys
from mediapipe.tasks.python.text import TextClassifier
with TextClassifier.create_from_model_path(sys.argv[1]) as classifier:
    found = [classifier.classify(x).classifications[0].categories for x in json.load(sys.stdin)]
print(json.dumps([{category.category_name: category.score for category in row} for row in found]))
"""


@pytest.mark.peer
def test_mediapipe_gives_our_scores(folders, pipelines, tmp_path, peer_python):
    to_tflite(folders("classification"), tmp_path / "model.tflite", mediapipe=True)
    texts = [text for text, _ in support.reviews(50)]
    command = ["unshare", "-rn", peer_python, "-c", IN_MEDIAPIPE, tmp_path / "model.tflite"]
    output = subprocess.run(
        command, input=json.dumps(texts), capture_output=True, text=True, check=True
    )
    expected = [result["scores"] for result in pipelines("classification").predict(texts)]
    assert_same_results(json.loads(output.stdout), expected)
