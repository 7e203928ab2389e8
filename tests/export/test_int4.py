import numpy as np
import pytest
from absl import logging
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

import keras_bert
from keras_bert.export import int4, to_tflite
from tests import support

WIDE = {"hidden_size": 64, "intermediate_size": 512, "initializer_range": 0.05}


def kernel_types(path):
    """Returns the type of each dense layer's weights, in the order in which they run."""
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(path.read_bytes()))
    graph, dense = model.subgraphs[0], schema.BuiltinOperator.FULLY_CONNECTED
    names = {x: name for name, x in vars(schema.TensorType).items() if name.isupper()}
    codes = [x.builtinCode for x in model.operatorCodes]
    return [
        names[graph.tensors[x.inputs[1]].type]
        for x in graph.operators
        if codes[x.opcodeIndex] == dense
    ]


def test_the_file_shrinks_and_a_layer_that_the_outputs_hang_on_stays_in_int8(tmp_path, caplog):
    caplog.set_level("INFO", "absl")
    model = support.tiny_model(**WIDE, vocab_size=2000)
    for block, factor in zip(model.blocks, (20, 0.1), strict=True):
        block.output_dense.kernel.assign(block.output_dense.kernel * factor)
    texts = support.write_csv(tmp_path / "a.csv", ["text", "label"], support.reviews(40))
    path, tokenizer = tmp_path / "model.tflite", keras_bert.BertTokenizer(support.TOKENS)
    report = to_tflite(model, path, tokenizer=tokenizer, quantize="int4", calibration_file=texts)
    assert logging.get_absl_logger().isEnabledFor(20)  # `distill` has more to say after exporting.
    types = kernel_types(path)
    assert [types[x] for x in (2, 6, 7)] == ["INT8", "INT4", "INT4"]  # Feed-forward layers.
    assert 0 < report.error < 0.15
    assert len(path.read_bytes().partition(b"PK\x03\x04")[0]) < model.count_params()

    inputs = support.random_inputs([9])
    without_xnnpack = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    usual, plain = (
        Interpreter(str(path), **x).get_signature_runner()(**inputs)["embedding"]
        for x in ({}, {"experimental_op_resolver_type": without_xnnpack})
    )
    np.testing.assert_allclose(plain, usual, atol=0.05)


def test_rounding_keeps_to_16_levels_and_beats_the_nearest_on_correlated_inputs():
    rng = np.random.default_rng(0)
    mixing, kernel = rng.normal(size=(20, 150)), np.float32(rng.normal(size=(150, 8)))
    seen, new = np.float32(rng.normal(size=(2, 500, 20)) @ mixing)
    rounded = int4.rounded(kernel, seen.T @ seen)
    assert max(len(set(unit)) for unit in rounded.T) <= 16
    step = np.abs(kernel).max(axis=0) / 7
    nearest = np.rint(kernel / step) * step
    assert np.linalg.norm(new @ (rounded - kernel)) < 0.6 * np.linalg.norm(new @ (nearest - kernel))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("task", "model_type", "options"),
    [
        ("fill_mask", "bert", {}),
        ("multiple_choice", "albert", {}),
        ("question_answering", "modernbert", {"tflite_length": 16}),
        ("tagging", "deberta-v2", {}),
        ("classification", "distilbert", {"signature": "transformers"}),
    ],
)
def test_other_heads_families_and_forms_pass_the_check(
    folders, tmp_path, task, model_type, options
):
    folder, path = folders(task, model_type=model_type, **WIDE), tmp_path / "model.tflite"
    assert to_tflite(folder, path, quantize="int4", **options).error < 0.15
    assert "INT4" in kernel_types(path)


def test_a_table_that_causes_most_of_the_error_hides_no_sensitive_layer(tmp_path, monkeypatch):
    model, path = support.tiny_model(**WIDE, vocab_size=2000), tmp_path / "model.tflite"

    def harms(errors, *_):
        factors = {3: 5, len(errors) - 1: 100}  # The first block's last layer, and the table.
        return {layer: x.size * factors.get(i, 1) for i, (layer, x) in enumerate(errors.items())}

    monkeypatch.setattr(int4, "_harms", harms)
    to_tflite(model, path, tokenizer=keras_bert.BertTokenizer(support.TOKENS), quantize="int4")
    assert kernel_types(path) == ["INT4"] * 3 + ["INT8"] + ["INT4"] * 4
