"""The BERT SavedModels of TF Hub and Model Garden.

A graph may read and write files, so it is never run. What the tensors don't show is read from it.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from keras_bert.checkpoints import model_garden
from keras_bert.checkpoints.checkpoint import Checkpoint, Source
from keras_bert.checkpoints.settings import Settings
from keras_bert.checkpoints.tensor_files import UnreadableError
from keras_bert.errors import InputError
from keras_bert.io import files

_GRAPH = "saved_model.pb"
# An operation that, in a Transformer block, only the activation has.
_ACTIVATIONS = {"Pow": "gelu_new", "Erf": "gelu", "Erfc": "gelu", "Relu": "relu", "Sigmoid": "silu"}
# What leads to a classifier's logits, last first: its dense layer, the pooler, and one token.
_CLASSIFIER_OPS = ["BiasAdd", "MatMul", "Tanh", "BiasAdd", "MatMul", "StridedSlice"]
_CHANGES_OF_IDS = {"AddV2", "Const", "Fill", "Minimum", "Mul", "OnesLike", "Sub", "ZerosLike"}
# The layers whose results an encoder or a pre-trainer returns. A pooling or a norm has no weights.
_OF_BERT = re.compile("transformer/layer_|pooler_transform|embeddings/|predictions|next_sentence")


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
    functions = _functions(graph, path)
    activation = _activation(functions, path)
    config = dataclasses.replace(source.config or checkpoint.config, hidden_act=activation)
    config = dataclasses.replace(
        config, layer_norm_eps=_epsilon(functions, path) or config.layer_norm_eps
    )
    checkpoint = model_garden.with_config(checkpoint, config)
    if why := _rewiring(functions, config.num_hidden_layers):
        return checkpoint.replace(unread_head=f"{why}, unlike BERT")
    if checkpoint.count_outputs("classification"):
        return _with_checked_head(checkpoint, functions)
    lasts = (chain[0].name for chain, _ in _outputs(functions) if chain)
    if own := [name for name in lasts if not _OF_BERT.search(name)]:
        why = f"computes an output of its own ({min(own):.80}), which can't be read"
        return checkpoint.replace(unread_head=checkpoint.unread_head or why)
    return checkpoint


def _functions(graph: bytes, path: str) -> Sequence[Any]:
    from google.protobuf.message import DecodeError
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    try:
        return SavedModel.FromString(graph).meta_graphs[0].graph_def.library.function
    except (DecodeError, IndexError) as error:
        raise InputError(f"{path} {UnreadableError.damaged(error)}") from None


def _activation(functions: Sequence[Any], path: str) -> str:
    nodes = [node for function in functions for node in function.node_def]
    in_block = [node for node in nodes if "transformer/layer_0/activation" in node.name]
    activations = {_ACTIVATIONS[x.op] for x in in_block or nodes if x.op in _ACTIVATIONS}
    if len(activations) != 1:
        raise InputError(
            f"{path} doesn't show GELU, ReLU or SiLU as its activation. Choose another model or, "
            "if it was saved without traces, name its checkpoint."
        )
    return activations.pop()


def _epsilon(functions: Sequence[Any], path: str) -> float | None:
    """Keras adds a small epsilon as a constant, and gives a larger one to a fused operation."""
    from tensorflow import make_ndarray

    values = set()
    for node in (node for function in functions for node in function.node_def):
        if re.search("transformer/layer_|embeddings/layer_norm/", node.name):
            if node.op == "Const" and node.name.endswith("batchnorm/add/y"):
                values.add(float(make_ndarray(node.attr["value"].tensor)))
            elif node.op == "FusedBatchNormV3":
                values.add(node.attr["epsilon"].f)
    if len(values) > 1:
        raise InputError(
            f"{path} has several LayerNorm epsilons, and BERT one. Choose another model."
        )
    return float(f"{values.pop():.6g}") if values else None


def _rewiring(functions: Sequence[Any], layers: int) -> str | None:
    """Says how a graph changes the encoder's inputs, or picks among its layers' outputs."""
    returned = set()
    for chain, nodes in _outputs(functions):
        if chain and (block := re.search(r"transformer/layer_(\d+)/", chain[0].name)):
            returned.add(int(block[1]))
        for name, node in nodes.items():
            if re.search("(word|type)_embeddings/Reshape$", name):
                steps = (x.op for x in _leading_to(node.input[0], nodes) if x.op != "Cast")
                if next(steps, None) in _CHANGES_OF_IDS:
                    return "changes its ids before it embeds them"
    if returned not in (set(), {layers - 1}, set(range(layers))):
        return f"returns the output of layer {min(returned) + 1} of {layers}"
    return None


def _with_checked_head(checkpoint: Checkpoint, functions: Sequence[Any]) -> Checkpoint:
    """Keeps the classifier if the graph computes it as we do, and follows a final sigmoid."""
    settings, endings = checkpoint.settings, _endings(functions)
    if activations := {op.lower() for ending in endings for op in ending}:
        checkpoint = checkpoint.replace(final_activation=min(activations))
    if endings and endings <= {(), ("Softmax",)}:
        return checkpoint
    if endings - {()} == {("Sigmoid",)}:
        if settings.problem_type == "regression":
            return checkpoint.replace(settings=settings.replace(score_activation="sigmoid"))
        return checkpoint.replace(settings=settings.replace(problem_type="multi_label"))
    head = checkpoint.output_tensors("classification")
    return checkpoint.replace(
        tensors={name: x for name, x in checkpoint.tensors.items() if name not in head},
        settings=Settings(),
        final_activation=None,
        unread_head="has a head that is not a tanh pooler on the first token, a dense layer and "
        "at most a softmax or a sigmoid, so it can't be read",
    )


def _endings(functions: Sequence[Any]) -> set[tuple[str, ...]]:
    """Returns the operations between a standard classifier's logits and each output they reach."""
    from tensorflow import make_ndarray

    endings = set()
    for chain, nodes in _outputs(functions):
        names = (re.search(f"{model_garden.CLASSIFIER}/BiasAdd$", x.name) for x in chain)
        start = next((index for index, match in enumerate(names) if match), len(chain))
        head = chain[start : start + len(_CLASSIFIER_OPS)]
        if [node.op for node in head] == _CLASSIFIER_OPS:
            begin = nodes[head[-1].input[1].partition(":")[0]]
            if begin.op == "Const" and not make_ndarray(begin.attr["value"].tensor).any():
                endings.add(tuple(node.op for node in chain[:start]))
    return endings


def _outputs(functions: Sequence[Any]) -> Iterator[tuple[list[Any], Mapping[str, Any]]]:
    """Yields the last nodes before each of the model's outputs, and all nodes by name."""
    # Keras traces the whole model for inference into one function of this name.
    for function in (x for x in functions if "_wrapped_model" in x.signature.name):
        nodes = {node.name: node for node in function.node_def}
        for output in function.ret.values():
            yield list(itertools.islice(_leading_to(output, nodes), 50)), nodes


def _leading_to(tensor: str, nodes: Mapping[str, Any]) -> Iterator[Any]:
    """Yields the nodes that compute a tensor, from the last one back along each first input."""
    for _ in nodes:  # A damaged graph may have a cycle.
        if (node := nodes.get(tensor.partition(":")[0])) is None:
            return
        if node.op != "Identity":  # That is what remains of dropout.
            yield node
        tensor = node.input[0] if node.input else ""
