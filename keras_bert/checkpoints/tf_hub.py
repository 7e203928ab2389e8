"""The BERT SavedModels of TF Hub, which Model Garden exports. Their graph is never run."""

import dataclasses

from keras_bert.checkpoints import model_garden
from keras_bert.checkpoints.checkpoint import Checkpoint, Source
from keras_bert.checkpoints.tensor_files import UnreadableError
from keras_bert.errors import InputError
from keras_bert.io import files

_GRAPH = "saved_model.pb"
# An operation that, in a Transformer block, only the activation has.
_ACTIVATIONS = {"Pow": "gelu_new", "Erf": "gelu", "Erfc": "gelu", "Relu": "relu", "Sigmoid": "silu"}


def recognises(source: Source) -> bool:
    return _GRAPH in source.names


def read(source: Source) -> Checkpoint:
    path = files.join(source.folder, _GRAPH)
    prefix = files.join(source.folder, "variables/variables")
    if not files.exists(f"{prefix}.index"):
        raise InputError(f"{path} has no variables beside it. Name a whole SavedModel of BERT.")
    checkpoint = model_garden.read_variables(source, prefix, path)
    graph = files.read_bytes(path)
    # Keras describes its layers in JSON: in the graph, or since TensorFlow 2.5 in a file beside it.
    metadata = files.join(source.folder, "keras_metadata.pb")
    if b'"norm_first": true' in (files.read_bytes(metadata) if files.exists(metadata) else graph):
        raise InputError(f"{path} sets norm_first, which BERT doesn't have. Choose another model.")
    config = dataclasses.replace(
        source.config or checkpoint.config, hidden_act=_activation(graph, path)
    )
    return model_garden.with_config(checkpoint, config)


def _activation(graph: bytes, path: str) -> str:
    from google.protobuf.message import DecodeError
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    try:
        functions = SavedModel.FromString(graph).meta_graphs[0].graph_def.library.function
    except (DecodeError, IndexError) as error:
        raise InputError(f"{path} {UnreadableError.damaged(error)}") from None
    nodes = [node for function in functions for node in function.node_def]
    in_block = [node for node in nodes if "transformer/layer_0/activation" in node.name]
    activations = {_ACTIVATIONS[x.op] for x in in_block or nodes if x.op in _ACTIVATIONS}
    if len(activations) != 1:
        raise InputError(
            f"{path} has an activation other than GELU, ReLU and SiLU. Choose another model."
        )
    return activations.pop()
