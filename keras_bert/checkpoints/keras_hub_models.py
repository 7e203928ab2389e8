"""Where a checkpoint's sizes and tensors belong in KerasHub's models."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.tensor_files import Tensors
from keras_bert.config import TANH_GELUS, BertConfig
from keras_bert.errors import InputError
from keras_bert.families import Family
from keras_bert.keras_compat.internals import sublayers

_ROBERTA = {"hidden_act": "gelu", "layer_norm_eps": 1e-5, "type_vocab_size": 1}
# What each backbone computes that its arguments don't say, in the keys of `config.json`.
BACKBONES: dict[str, dict[str, Any]] = {
    "BertBackbone": {"model_type": "bert", "hidden_act": "gelu_new"},
    "DistilBertBackbone": {"model_type": "distilbert", "hidden_act": "gelu"},
    "RobertaBackbone": {"model_type": "roberta", **_ROBERTA},
    "XLMRobertaBackbone": {"model_type": "xlm-roberta", **_ROBERTA},
    "AlbertBackbone": {"model_type": "albert", "hidden_act": "gelu_new"},
    "ElectraBackbone": {"model_type": "electra", "hidden_act": "gelu_new"},
    "DebertaV3Backbone": {
        **{"model_type": "deberta-v2", "hidden_act": "gelu", "layer_norm_eps": 1e-7},
        **{"relative_attention": True, "position_biased_input": False, "share_att_key": True},
        **{"pos_att_type": "p2c|c2p", "norm_rel_ebd": "layer_norm"},
    },
}
# BertBackbone's arguments, and then those of the others, with their keys in `config.json`.
_BERT_SIZES = {
    "vocabulary_size": "vocab_size",
    "hidden_dim": "hidden_size",
    "num_layers": "num_hidden_layers",
    "num_heads": "num_attention_heads",
    "intermediate_dim": "intermediate_size",
    "dropout": "hidden_dropout_prob",
    "max_sequence_length": "max_position_embeddings",
    "num_segments": "type_vocab_size",
}
_SIZES = _BERT_SIZES | {
    "vocab_size": "vocab_size",
    "embedding_dim": "embedding_size",
    "num_groups": "num_hidden_groups",
    "num_inner_repetitions": "inner_group_num",
    "bucket_size": "position_buckets",
}
# The name of each layer that has weights, and its role. Query, key and value share a role.
_ROLES = {
    "token_embedding": ("tokens", 0),
    "segment_embedding": ("segments", 0),
    "position_embedding": ("positions", 0),
    "embeddings_layer_norm": ("embeddings_norm", 0),
    "embedding_projection": ("embeddings_projection", 0),
    "embeddings_projection": ("embeddings_projection", 0),
    "rel_embedding": ("relative_embeddings", 0),
    "rel_embeddings_layer_norm": ("relative_norm", 0),
    "query": ("qkv", 0),
    "key": ("qkv", 1),
    "value": ("qkv", 2),
    "attention_output": ("projection", 0),
    "self_attention_layer_norm": ("attention_norm", 0),
    "feedforward_intermediate_dense": ("intermediate_dense", 0),
    "feedforward_output_dense": ("output_dense", 0),
    "feedforward_layer_norm": ("output_norm", 0),
    "pooled_dense": ("pooler", 0),
}

# BertBackbone has no argument for this, nor for its activation, which is GELU's tanh form.
_LAYER_NORM_EPS = 1e-12
_PROBE = "The ferry left at 7, and nobody on the quay saw where it went."


def config_of(kind: str, arguments: Mapping[str, Any]) -> BertConfig:
    sizes = {_SIZES[name]: size for name, size in arguments.items() if name in _SIZES}
    dropout = {"attention_probs_dropout_prob": arguments["dropout"]}
    config = BertConfig.from_dict(sizes | dropout | BACKBONES[kind])
    # RoBERTa's positions start after its padding id, and KerasHub leaves out the rows before that.
    rows = config.max_position_embeddings + config.first_position
    return dataclasses.replace(config, max_position_embeddings=rows)


def bert_arguments(config: BertConfig) -> dict[str, Any]:
    return {theirs: getattr(config, ours) for theirs, ours in _BERT_SIZES.items()}


def build_backbone(kind: str, arguments: Mapping[str, Any]) -> keras.Model:
    """Builds one of `BACKBONES` from its sizes alone, whatever else `arguments` names."""
    import keras_hub

    sizes = {name: size for name, size in arguments.items() if name in _SIZES}
    return getattr(keras_hub.models, kind)(**sizes, dtype="float32")


def named_weights(
    family: Family, backbone: keras.Model, classifier: keras.Model | None
) -> dict[str, keras.Variable]:
    """Returns the weights by their names in a checkpoint."""
    blocks = keras.tree.flatten(list(backbone.transformer_layers))
    block_of = {id(x): index for index, block in enumerate(blocks) for x in block.weights}
    scoped = []
    for weight in backbone.weights:
        role, part = _ROLES[weight.path.split("/")[-2:][0]]
        if role in family.encoder:  # KerasHub gives ELECTRA a pooler that no head reads.
            scoped.append((family.encoder_scopes(role, block_of.get(id(weight), 0))[part], weight))
    if classifier is not None:
        for role, scope in family.heads["classification"].scopes.items():
            layer = classifier.output_dense if role == "output" else classifier.pooled_dense
            scoped += [(scope, weight) for weight in layer.weights]
    return {f"{k}.{'bias' if x.name in ('bias', 'beta') else 'weight'}": x for k, x in scoped}


def _as_stored(weight: keras.Variable) -> np.ndarray:
    """Kernels are [in, out] in Keras, and attention splits one of the two axes by head."""
    tensor = weight.numpy()
    if weight.name == "bias":
        return tensor.ravel()
    if weight.name != "kernel":
        return tensor
    shape = (-1, tensor.shape[-1]) if "/attention_output/" in weight.path else (len(tensor), -1)
    return tensor.reshape(shape).T


def gather(weights: Mapping[str, keras.Variable], config: BertConfig) -> Tensors:
    """Returns the tensors, with zeros for the rows that KerasHub's RoBERTa does without."""
    tensors = {name: _as_stored(weight) for name, weight in weights.items()}
    positions, segments = map(config.family.encoder_tensor, ("positions", "segments"))
    if positions in tensors:
        tensors[positions] = np.pad(tensors[positions], [(config.first_position, 0), (0, 0)])
    if segments and config.type_vocab_size:
        tensors.setdefault(segments, np.zeros((1, config.hidden_size), np.float32))
    return tensors


def assign(weights: Mapping[str, keras.Variable], checkpoint: Checkpoint) -> None:
    for name, weight in weights.items():
        tensor, shape = checkpoint.tensors.get(name), _as_stored(weight).shape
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
    for layer in sublayers(backbone):
        if isinstance(layer, keras.layers.LayerNormalization):
            layer.epsilon = config.layer_norm_eps
        elif is_erf and layer.name == "feedforward_intermediate_dense":
            layer.activation = keras.activations.gelu
    difference = keras.ops.max(keras.ops.abs(backbone(inputs)["sequence_output"] - theirs))
    logging.warning(
        "KerasHub's BertBackbone always uses %s. The weights are exact, but on a test sentence "
        "its outputs differ from those of %s by up to %.1e.",
        ", and ".join(causes),
        checkpoint.source,
        float(difference),
    )
