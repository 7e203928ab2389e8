"""Runs a `.tflite` file in float16 arithmetic, which is what a phone's GPU does by default.

This happens in a process of its own, with no TensorFlow. LiteRT's `CompiledModel` prints as its
process exits, and a failure on a processor without float16 must not end the export.
"""

import copy
import pickle
import subprocess
import sys
from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

Arrays = dict[str, np.ndarray]

_FORCE_FP16 = 4  # TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16


def run(content: bytes, key: str, rows: Sequence[Arrays], like: Arrays) -> list[Arrays] | None:
    """Returns each row's outputs from the signature `key`, or None if LiteRT can't do that here.

    All rows have the same shapes, and their outputs have those of `like`.
    """
    request = pickle.dumps((content, key, rows, like))
    child = subprocess.run([sys.executable, "-P", __file__], input=request, capture_output=True)
    return None if child.returncode else pickle.loads(child.stdout)


def _run(content: bytes, key: str, rows: Sequence[Arrays], like: Arrays) -> list[Arrays]:
    from ai_edge_litert import compiled_model, options  # An older LiteRT has neither.

    content = _with_fixed_shapes(content, key, rows[0], like)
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


if __name__ == "__main__":
    pickle.dump(_run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
