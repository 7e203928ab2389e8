"""Runs a `.tflite` file in float16 arithmetic, which is what a phone's GPU does by default."""

import copy
from collections.abc import Sequence

import numpy as np
from absl import logging
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_bert.engines.engine import LiteEngine
from keras_bert.io.quiet import silenced
from keras_bert.text.tensors import Tensors

from . import check

Arrays = dict[str, np.ndarray]

_FORCE_FP16 = 4  # TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16
_LARGEST_ERROR = 0.1  # Rounding alone costs about 0.01, and an overflow about 1.


def verify(content: bytes, engine: LiteEngine, inputs: Tensors, quantize: str) -> str:
    """Runs a padded batch. It returns a note for the report, and warns of an overflow."""
    rows, key = engine.single_rows(inputs), engine.interpreter.signature
    expected = list(map(engine.interpreter, rows))
    with silenced():
        try:
            fixed = _with_fixed_shapes(content, key, rows[0], expected[0])
            found = _run(fixed, key, rows, expected[0])
        except (ImportError, AttributeError, RuntimeError):  # An older LiteRT, or no delegate.
            found = expected
    pairs = [(old[k], new[k]) for old, new in zip(expected, found, strict=True) for k in old]
    if all(np.array_equal(*pair) for pair in pairs):
        return "float16 arithmetic is unchecked, as LiteRT can't run it on this machine"
    error = check.padded_error(pairs)
    # Rounding also moves int8's activations to other steps.
    if error <= max(_LARGEST_ERROR, check.BOUNDS[quantize].error):
        return f"float16 arithmetic changes the raw outputs by {error:.2g}"
    logging.warning(
        "This model gives wrong answers in float16 arithmetic, which a phone's GPU uses by "
        "default: its activations overflow. Run the file on the CPU, or set the delegate to "
        "float32."
    )
    return "it can't run in float16 arithmetic"


def _run(content: bytes, key: str, rows: Sequence[Arrays], like: Arrays) -> list[Arrays]:
    from ai_edge_litert import compiled_model, options

    chosen = options.Options()
    chosen.cpu_options.xnnpack_flags = _FORCE_FP16
    found = []
    with compiled_model.CompiledModel.from_buffer(content, options=chosen) as model:
        for row in rows:
            inputs = {name: model.create_input_buffer_by_name(key, name) for name in row}
            outputs = {name: model.create_output_buffer_by_name(key, name) for name in like}
            for name, buffer in inputs.items():
                buffer.write(np.ascontiguousarray(row[name]))
            model.run_by_name(key, inputs, outputs)
            found.append(
                {k: outputs[k].read(x.size, x.dtype.type).reshape(x.shape) for k, x in like.items()}
            )
    return found


def _with_fixed_shapes(content: bytes, key: str, inputs: Arrays, outputs: Arrays) -> bytes:
    """`CompiledModel` fills only buffers of a known size, so each output gets a fixed reshape."""
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(content))
    [signature] = [x for x in model.signatureDefs if x.signatureKey.decode() == key]
    graph, reshape = model.subgraphs[signature.subgraphIndex], schema.BuiltinOperator.RESHAPE
    model.operatorCodes.append(schema.OperatorCodeT(reshape, builtinCode=reshape))
    for output in signature.outputs:
        operator = schema.OperatorT(
            opcodeIndex=len(model.operatorCodes) - 1,
            inputs=[output.tensorIndex],
            outputs=[len(graph.tensors)],
            builtinOptionsType=schema.BuiltinOptions.ReshapeOptions,
            builtinOptions=schema.ReshapeOptionsT(list(outputs[output.name.decode()].shape)),
        )
        graph.operators.append(operator)
        graph.tensors.append(copy.copy(graph.tensors[output.tensorIndex]))
        output.tensorIndex = len(graph.tensors) - 1
    graph.outputs = [output.tensorIndex for output in signature.outputs]
    for entries, arrays in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for entry in entries:
            tensor = graph.tensors[entry.tensorIndex]
            tensor.shape, tensor.shapeSignature = list(arrays[entry.name.decode()].shape), None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
