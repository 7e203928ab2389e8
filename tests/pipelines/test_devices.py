"""What differs on a GPU, shown with stand-ins for one and by reading the graphs."""

import ctypes
import pickle
import types

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.engines.engine import DistributedEngine, Engine, KerasEngine
from keras_bert.io import gpus
from keras_bert.training.devices import Devices
from tests import support
from tests.support import assert_same_results, requests

[TEXTS] = requests("classification", 40)


@pytest.fixture
def gpu(monkeypatch):
    """A function that makes TensorFlow report a GPU of some compute capability."""

    def report(capability):
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind=None: ["GPU:0"])
        details = {"compute_capability": capability}
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)

    return report


@pytest.fixture
def shapes(monkeypatch):
    """The shape of each batch that reaches a Keras model."""
    seen, call = [], KerasEngine.__call__

    def recording(engine, inputs):
        seen.append(tuple(inputs["token_ids"].shape))
        return call(engine, inputs)

    monkeypatch.setattr(KerasEngine, "__call__", recording)
    return seen


def on_a_gpu_under_xla(forward, batch_size=None):
    devices = Devices("one_device", tf.distribute.get_strategy(), "GPU", use_xla=True)
    return DistributedEngine(None, forward, devices, batch_size, 8192)


def out_of_memory(*_):
    raise tf.errors.ResourceExhaustedError(None, None, "OOM")


def test_under_xla_a_short_text_is_not_padded_to_a_long_models_length():
    compiled = []

    def forward(inputs):
        compiled.append(tuple(inputs["token_ids"].shape))
        return {"sum": tf.reduce_sum(inputs["token_ids"], axis=1)}

    engine = on_a_gpu_under_xla(forward)
    for length in (5, 128, 129, 512, 2000, 5000):
        ids = tf.ones([1, length], tf.int32)
        assert engine({"token_ids": ids})["sum"].numpy().tolist() == [length]
    assert compiled == [(128, 128), (64, 256), (32, 512), (2, 2048), (1, 8192)]
    assert engine.next_rows(tf.constant([2000, 5, 5])) == 2


def test_evaluation_that_runs_out_of_memory_names_its_flags():
    engine = on_a_gpu_under_xla(out_of_memory, batch_size=4)
    with pytest.raises(InputError, match=r"memory on 4 sequences of 128 .*--eval_batch_size"):
        engine({"token_ids": tf.ones([1, 5], tf.int32)})


def test_an_engine_of_one_token_runs_single_sequences():
    """An export's check relies on it, as int8 outputs shift with their batch."""
    engine = Engine()
    engine.most_tokens = 1
    assert engine.next_rows(tf.fill([9], 5)) == 1


def test_a_gpu_gets_larger_batches_but_an_export_does_not(gpu):
    lengths = tf.fill([1000], 128)
    assert Engine().next_rows(lengths) == 2048 // 128
    gpu((8, 0))
    assert Engine().next_rows(lengths) == 16_384 // 128
    assert Engine().next_rows(tf.fill([9], 8192)) == 1
    assert tf.function(Engine().next_rows, autograph=False)(lengths) == 2048 // 128


@pytest.mark.parametrize(
    ("capability", "dtype"), [((6, 1), "float32"), ((7, 5), "float16"), ((9, 0), "bfloat16")]
)
def test_the_precision_follows_the_device_on_which_a_model_is_opened(
    folders, gpu, capability, dtype
):
    on_cpu = keras_bert.load(folders("classification"))
    assert on_cpu.model.compute_dtype == "float32"
    gpu(capability)
    assert pickle.loads(pickle.dumps(on_cpu)).model.compute_dtype == dtype


def test_precision_and_batch_size_are_obeyed(folders, pipelines, shapes):
    model = keras_bert.load(folders("classification"), precision="bfloat16", batch_size=16)
    found = pickle.loads(pickle.dumps(model)).predict(TEXTS)
    assert [rows for rows, _ in shapes] == [16, 16, 8]
    scores = [
        [list(result["scores"].values()) for result in results]
        for results in (found, pipelines("classification").predict(TEXTS))
    ]
    assert 1e-5 < np.abs(np.subtract(*scores)).max() < 0.05


def test_an_overflow_in_float16_is_no_answer(folders):
    model = keras_bert.load(folders("classification"), precision="float16")
    kernel = model.model.encoder.blocks[0].intermediate_dense.kernel
    kernel.assign(kernel * 1e6)
    with pytest.raises(InputError, match="--precision=float32"):
        model.predict(["good"])


@pytest.mark.parametrize("flag", [{"precision": "float16"}, {"batch_size": 2}])
def test_a_tflite_file_refuses_both_flags(flag):
    with pytest.raises(InputError, match=f"--{min(flag)} has no effect"):
        keras_bert.load("model.tflite", **flag)


def test_prediction_that_runs_out_of_memory_takes_smaller_batches(pipelines, monkeypatch):
    pipeline, texts, call = pipelines("classification"), ["good " * 28] * 60, KerasEngine.__call__
    expected = pipeline.predict(texts)

    def with_room_for(tokens):
        def run(engine, inputs):
            fits = tf.size(inputs["token_ids"]) <= tokens
            return (call if fits else out_of_memory)(engine, inputs)

        monkeypatch.setattr(KerasEngine, "__call__", run)

    monkeypatch.setattr(pipeline.engine, "most_tokens", 2048)
    with_room_for(600)
    assert_same_results(pipeline.predict(texts), expected, 1e-5)
    with_room_for(10)
    with pytest.raises(InputError, match=r"out of memory\. Lower --max_seq_length"):
        pipeline.predict(texts)


def test_a_tokenizers_ops_all_stay_on_the_cpu():
    tokenizer = keras_bert.BertTokenizer(support.TOKENS)
    call = tf.function(lambda x: (tokenizer(x, x), tokenizer.tokenize(x)), autograph=False)
    graph = call.get_concrete_function(tf.TensorSpec([None], tf.string)).graph.as_graph_def()
    nodes = [node for function in graph.library.function for node in function.node_def]
    assert len(nodes) > 100
    assert {node.op for node in nodes if "CPU" not in node.device} <= {"Identity", "NoOp"}


def test_tensorflow_takes_a_gpus_memory_as_it_needs_it():
    code = "import os, keras_bert; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    name = "TF_FORCE_GPU_ALLOW_GROWTH"
    assert (
        support.run_python("-c", f"import os; os.environ.pop({name!r}, 0); {code}")[1] == "true\n"
    )
    assert support.run_python("-c", code, env={name: "false"})[1] == "false\n"


@pytest.fixture
def warnings(monkeypatch, tmp_path):
    """A function that returns what is said on a machine that has a GPU's device file."""
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(gpus, "_SIGNS_OF_A_GPU", [str(tmp_path / "nvidia[0-9]*")])
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def said():
        lines = []
        monkeypatch.setattr(gpus.logging, "warning", lambda text, *x: lines.append(text % x))
        gpus._warn_once.cache_clear()
        gpus.visible_gpus(), gpus.visible_gpus()
        return lines

    return said


@pytest.mark.parametrize(
    ("missing", "error", "reason"),
    [
        ("libcuda.so.1", 0, "libcuda.so.1 can't be opened"),
        ("", 803, "CUDA error 803"),
        ("libcudnn.so.9", 0, 'can\'t open libcudnn.so.9. Run pip install "keras3-bert[gpu]"'),
        ("", 0, "TF_CPP_MIN_LOG_LEVEL=0"),
    ],
)
def test_a_gpu_that_tensorflow_cannot_use_gets_a_reason(
    warnings, monkeypatch, missing, error, reason
):
    def library(name):
        if name == missing:
            raise OSError(name)
        return types.SimpleNamespace(cuInit=lambda flags: error)

    monkeypatch.setattr(ctypes, "CDLL", library)
    [line] = warnings()
    assert reason in line
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert warnings() == []


@pytest.mark.parametrize(
    ("capability", "cudnn", "count"),
    [((7, 0), (9, 11), 1), ((7, 0), (9, 10), 0), ((7, 5), (9, 11), 0)],
)
def test_volta_is_warned_of_a_cudnn_that_dropped_it(
    warnings, gpu, monkeypatch, capability, cudnn, count
):
    gpu(capability)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0"])
    monkeypatch.setattr(gpus, "_cudnn_version", lambda: cudnn)
    assert len(warnings()) == count
