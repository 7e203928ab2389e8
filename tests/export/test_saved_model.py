import functools
import json
import random
import re
import shutil
import socket
import subprocess
import urllib.request

import numpy as np
import pytest
from tensorflow.core.protobuf import saved_model_pb2

import keras_bert
from keras_bert import InputError
from tests import support
from tests.export.server_loader import ServedModel, describe_server
from tests.support import TASKS, assert_same_results, requests

OUTPUTS = {
    "classification": {"label", "scores", "class_names"},
    "question_answering": {"answer", "start", "end", "score"},
    "tagging": {"count", "label", "text", "start", "end", "score"},
    "multiple_choice": {"choice", "scores"},
    "fill_mask": {"count", "token", "score"},
    "embedding": {"embedding"},
}


@pytest.fixture(scope="module")
def exported(folders, tmp_path_factory):
    @functools.cache
    def export(task):
        first, moved = (tmp_path_factory.mktemp(task) / "1" for _ in range(2))
        report = keras_bert.export.to_saved_model(
            folders(task), first, max_text_bytes=9000, max_windows=30
        )
        assert report.agreement == pytest.approx(1, abs=1e-12)  # For vectors, it is a cosine.
        return first.rename(moved)

    return export


def test_load_counts_the_rows_that_the_server_refuses(exported, caplog):
    texts = ["paris", "rome " * 1000, "x" * 9001]
    refused = ServedModel(exported("tagging")).predict({"text": texts})["status"] != b""
    assert refused.tolist() == [False, True, True]
    keras_bert.load(exported("tagging")).predict(texts)
    assert "2 of 3 texts are over this export's limits" in caplog.text


@pytest.mark.parametrize("task", TASKS)
def test_the_servers_loader_gives_the_folders_answers(exported, pipelines, task):
    pipeline, served, arguments = pipelines(task), ServedModel(exported(task)), requests(task, 60)
    assert served.warmups == 3
    outputs = served.predict(pipeline.to_tensors(*(*arguments, None)[:2]))
    assert outputs.keys() == OUTPUTS[task] | {"status"}
    assert list(outputs["status"]) == [b""] * 60
    # REST's row format: a row for each input, in types that JSON has.
    assert {len(array) for array in outputs.values()} == {60}
    assert {array.dtype.name for array in outputs.values()} <= {"object", "float32", "int32"}
    assert_same_results(pipeline.to_results(outputs), pipeline.predict(*arguments))


@pytest.mark.parametrize("task", TASKS)
def test_a_refused_or_broken_row_leaves_its_neighbours_alone(exported, pipelines, task):
    pipeline, loaded = pipelines(task), keras_bert.load(exported(task))
    arguments = [list(part) for part in requests(task, 6)]
    texts = arguments[task == "question_answering"]
    texts[3:] = ["a " * 5000, "a " * 2000, b"\xff good \xe4\xbd"]
    inputs = pipeline.to_tensors(*(*arguments, None)[:2])
    serve = loaded.engine.signatures["serving_default"]
    outputs = {name: tensor.numpy() for name, tensor in serve(**inputs).items()}
    assert b"9000 bytes" in outputs["status"][3]
    assert (b"30 windows" in outputs["status"][4]) == (
        task in ("question_answering", "tagging", "fill_mask")
    )
    assert list(outputs["status"][[0, 1, 2, 5]]) == [b""] * 4
    kept = [[part[row] for row in (0, 1, 2, 5)] for part in arguments]
    found = pipeline.to_results(outputs)
    assert_same_results([*found[:3], found[5]], pipeline.predict(*kept))
    assert_same_results(loaded.predict(*kept), pipeline.predict(*kept))
    assert {
        len(x) for x in serve(**{name: part[:0] for name, part in inputs.items()}).values()
    } == {0}


@pytest.mark.parametrize("task", TASKS)
def test_text_stays_on_the_cpu_and_the_model_is_free_to_run_on_a_gpu(exported, task):
    saved = saved_model_pb2.SavedModel.FromString((exported(task) / "saved_model.pb").read_bytes())
    functions = {x.signature.name: x for x in saved.meta_graphs[0].graph_def.library.function}

    def placed(name, is_pinned):
        """A function's ops take the device of its caller."""
        for node in functions[name].node_def:
            yield node.op, (on_cpu := is_pinned or "CPU" in node.device)
            for called in (x.func.name for x in node.attr.values() if x.func.name):
                yield from placed(called, on_cpu)

    ops = {x for name in functions if "signature_wrapper" in name for x in placed(name, False)}
    pinned, free = ({op for op, on_cpu in ops if on_cpu == wanted} for wanted in (True, False))
    assert "BatchMatMulV2" in free - pinned
    of_text = {op for op in pinned | free if re.search("String|Unicode|Wordpiece|RaggedRange", op)}
    assert of_text
    assert not of_text & free


def test_an_export_takes_a_batch_size_and_refuses_a_precision(exported):
    assert keras_bert.load(exported("embedding"), batch_size=3).engine.next_rows([9] * 9) == 3
    with pytest.raises(InputError, match="--precision has no effect"):
        keras_bert.load(exported("embedding"), precision="float16")


def test_a_row_of_too_many_masks_is_refused(exported):
    texts = ["[MASK] " * 129, "a [MASK]", "[MASK] " * 128]
    outputs = ServedModel(exported("fill_mask")).predict({"text": texts})
    assert list(outputs["status"]) == [b"Refused: the row needs over 128 masks.", b"", b""]
    assert list(outputs["count"]) == [0, 1, 128]


@pytest.mark.slow
def test_weights_are_stored_once(folders, tmp_path):
    folder = folders("fill_mask", hidden_size=128, intermediate_size=512)
    keras_bert.export.to_saved_model(folder, tmp_path / "1")
    stored = sum(path.stat().st_size for path in tmp_path.glob("1/variables/*"))
    assert stored <= 1.05 * sum(tensor.nbytes for tensor in support.weights_of(folder).values())
    assert (tmp_path / "1/saved_model.pb").stat().st_size < stored


@pytest.mark.slow
def test_a_pair_model_takes_a_text_pair(folders, pipelines, tmp_path):
    keras_bert.export.to_saved_model(folders("classification"), tmp_path / "1", pairs=True)
    outputs = ServedModel(tmp_path / "1").predict({"text": ["a"], "text_pair": ["b"]})
    pipeline = pipelines("classification")
    assert_same_results(pipeline.to_results(outputs), pipeline.predict(["a"], ["b"]))


@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_eight_threads_get_the_answers_of_one_in_flat_memory(exported, count):
    server, rng = ServedModel(exported("tagging")), random.Random(0)
    texts = [text.encode() for text in requests("tagging", 30)[0]] + [b"\xff\xfe", b"a " * 600_000]
    mixed = [{"text": rng.choices(texts, k=rng.choice([1, 2, 9]))} for _ in range(40)]
    alone, megabytes = server.predict_each(mixed), []
    for _ in range(count // 40):
        np.testing.assert_equal(server.predict_each(mixed, threads=8), alone)
        megabytes.append(describe_server()["megabytes"])
    halfway = megabytes[len(megabytes) // 2]
    print(f"{halfway:.0f} MB halfway, {megabytes[-1]:.0f} MB at the end")
    assert megabytes[-1] < halfway + 100


def test_nothing_is_replaced_or_left_behind_by_a_mistake(folders, exported, tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/notes.txt").write_text("mine")
    mistakes = {
        "already exists": (folders(), tmp_path / "1", {}),
        "not a model": (tmp_path / "1", tmp_path / "2", {}),
        "not a model folder": (exported("embedding"), tmp_path / "2", {}),
        "no trained head": (folders(), tmp_path / "2", {"task": "tagging"}),
        "would replace the model": (folders(), folders(), {"overwrite": True}),
    }
    for message, (model, output, options) in mistakes.items():
        with pytest.raises(InputError, match=message):
            keras_bert.export.to_saved_model(model, output, **options)
    assert [path.name for path in tmp_path.rglob("*")] == ["1", "notes.txt"]


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="TF Serving is not installed"
)
def test_the_real_server_answers_over_rest(exported, pipelines):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        grpc_port, port = first.getsockname()[1], second.getsockname()[1]
    options = {"port": grpc_port, "rest_api_port": port, "model_name": "bert"}
    options["model_base_path"] = exported("classification").parent
    [texts] = requests("classification")

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["tensorflow_model_server", *support.flags(options)]) as server:
        try:
            support.wait_for(is_listening)
            body = json.dumps({"instances": [{"text": text} for text in texts]}).encode()
            with urllib.request.urlopen(
                f"http://127.0.0.1:{port}/v1/models/bert:predict", body
            ) as reply:
                rows = json.load(reply)["predictions"]
        finally:
            server.kill()
    expected = [
        list(result["scores"].values()) for result in pipelines("classification").predict(texts)
    ]
    np.testing.assert_allclose([row["scores"] for row in rows], expected, atol=1e-4)
