"""Where a checkpoint's sizes and tensors belong in KerasHub's models."""

from collections.abc import Mapping

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import TOKEN_TABLE, Checkpoint
from keras_bert.config import TANH_GELUS, BertConfig
from keras_bert.errors import InputError

POOLER = "bert.pooler.dense"

# BertConfig's names, and BertBackbone's.
SIZES = {
    "vocab_size": "vocabulary_size",
    "hidden_size": "hidden_dim",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_heads",
    "intermediate_size": "intermediate_dim",
    "hidden_dropout_prob": "dropout",
    "max_position_embeddings": "max_sequence_length",
    "type_vocab_size": "num_segments",
}

# The scopes of a block's tensors, and the names of the layers in a TransformerEncoder.
_BLOCK = {
    "attention.self.query": "query",
    "attention.self.key": "key",
    "attention.self.value": "value",
    "attention.output.dense": "attention_output",
    "attention.output.LayerNorm": "self_attention_layer_norm",
    "intermediate.dense": "feedforward_intermediate_dense",
    "output.dense": "feedforward_output_dense",
    "output.LayerNorm": "feedforward_layer_norm",
}

# BertBackbone has no argument for this, nor for its activation, which is GELU's tanh form.
_LAYER_NORM_EPS = 1e-12
_PROBE = "The ferry left at 7, and nobody on the quay saw where it went."


def build_backbone(config: BertConfig) -> keras.Model:
    import keras_hub

    sizes = {theirs: getattr(config, ours) for ours, theirs in SIZES.items()}
    return keras_hub.models.BertBackbone(**sizes, dtype="float32")


def _layers(backbone: keras.Model) -> dict[str, keras.Layer]:
    """Returns the dense and LayerNorm layers by the scope of their tensors."""
    layers = {"bert.embeddings.LayerNorm": backbone.embeddings_layer_norm}
    for index, block in enumerate(backbone.transformer_layers):
        parts = {layer.name: layer for layer in block._flatten_layers()}
        layers |= {f"bert.encoder.layer.{index}.{ours}": parts[x] for ours, x in _BLOCK.items()}
    return layers | {POOLER: backbone.pooled_dense}


def named_weights(
    backbone: keras.Model, classifier: keras.Model | None
) -> dict[str, keras.Variable]:
    weights = {
        TOKEN_TABLE: backbone.token_embedding.weights[0],
        "bert.embeddings.token_type_embeddings.weight": backbone.segment_embedding.weights[0],
        "bert.embeddings.position_embeddings.weight": backbone.position_embedding.weights[0],
    }
    head = {} if classifier is None else {"classifier": classifier.output_dense}
    for scope, layer in (_layers(backbone) | head).items():
        weights[f"{scope}.weight"], weights[f"{scope}.bias"] = layer.weights
    return weights


def _as_stored(name: str, weight: keras.Variable) -> np.ndarray:
    """Kernels are [in, out] in Keras, and attention splits one of the two axes by head."""
    tensor = weight.numpy()
    if weight.name == "bias":
        return tensor.ravel()
    if weight.name != "kernel":
        return tensor
    shape = (-1, tensor.shape[-1]) if ".attention.output." in name else (len(tensor), -1)
    return tensor.reshape(shape).T


def gather(weights: Mapping[str, keras.Variable]) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(_as_stored(name, x)) for name, x in weights.items()}


def assign(weights: Mapping[str, keras.Variable], checkpoint: Checkpoint) -> None:
    for name, weight in weights.items():
        tensor, shape = checkpoint.tensors.get(name), _as_stored(name, weight).shape
        if tensor is None or tensor.shape != shape:
            raise InputError(
                f"{checkpoint.source} has no tensor {name} of the shape {shape}. Check that its "
                "weights are whole and belong to its config."
            )
        tensor = tensor.T if weight.name == "kernel" else tensor
        weight.assign(tensor.reshape(weight.shape).astype(np.float32))


def warn_of_other_arithmetic(
    backbone: keras.Model, preprocessor: keras.Layer, checkpoint: Checkpoint
) -> None:
    """Measures how far KerasHub's fixed choices move the outputs. It alters `backbone`."""
    config = checkpoint.config
    is_erf = config.hidden_act not in TANH_GELUS
    causes = ["GELU's tanh form in place of the erf form"] if is_erf else []
    if config.layer_norm_eps != _LAYER_NORM_EPS:
        causes.append(f"a LayerNorm epsilon of {_LAYER_NORM_EPS}, not {config.layer_norm_eps}")
    if not causes:
        return

    padded = preprocessor([_PROBE])
    length = np.count_nonzero(keras.ops.convert_to_numpy(padded["padding_mask"]))
    inputs = {name: tensor[:, :length] for name, tensor in padded.items()}
    theirs = backbone(inputs)["sequence_output"]
    for scope, layer in _layers(backbone).items():
        if scope.endswith("LayerNorm"):
            layer.epsilon = config.layer_norm_eps
        elif is_erf and scope.endswith("intermediate.dense"):
            layer.activation = keras.activations.gelu
    difference = keras.ops.max(keras.ops.abs(backbone(inputs)["sequence_output"] - theirs))
    logging.warning(
        "KerasHub's BertBackbone always uses %s. The weights are exact, but on a test sentence "
        "its outputs differ from those of %s by up to %.1e.",
        ", and ".join(causes),
        checkpoint.source,
        float(difference),
    )
