"""The TF2 checkpoints of TensorFlow Model Garden: an encoder, a pre-trainer or a classifier.

Such a checkpoint's keys are paths through Python objects, which differ from script to script. Its
object graph also has each variable's name, which doesn't, so the tensors are found by that.
"""

import dataclasses
import os
import re
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from keras_bert.checkpoints import google
from keras_bert.checkpoints.checkpoint import Checkpoint, Source, unnamed_head
from keras_bert.checkpoints.tensor_files import Tensors
from keras_bert.config import BertConfig
from keras_bert.errors import InputError
from keras_bert.families.bert import FAMILY
from keras_bert.io import files
from keras_bert.io.text_files import read_text

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_TRAINING_STATE = re.compile(r"\.OPTIMIZER_SLOT|optimizer/")
_BLOCK = r"transformer/layer_(\d+)"
# How the name of each layer of the encoder ends, and its role. Query, key and value share a role.
_ENCODER = {
    "word_embeddings": ("tokens", 0),
    "position_embedding": ("positions", 0),
    "type_embeddings": ("segments", 0),
    "embeddings/layer_norm": ("embeddings_norm", 0),
    f"{_BLOCK}/self_attention/query": ("qkv", 0),
    f"{_BLOCK}/self_attention/key": ("qkv", 1),
    f"{_BLOCK}/self_attention/value": ("qkv", 2),
    f"{_BLOCK}/self_attention(?:/attention)?_output": ("projection", 0),
    f"{_BLOCK}/self_attention_layer_norm": ("attention_norm", 0),
    f"{_BLOCK}/intermediate": ("intermediate_dense", 0),
    f"{_BLOCK}/output": ("output_dense", 0),
    f"{_BLOCK}/output_layer_norm": ("output_norm", 0),
    "pooler_transform": ("pooler", 0),
}
_HEADS = {
    "sentence_prediction/logits": ("classification", "output"),
    "next_sentence/logits": ("fill_mask", "next_sentence"),
    "cls/predictions/transform/dense": ("fill_mask", "transform"),
    "cls/predictions/transform/LayerNorm": ("fill_mask", "transform_norm"),
    "cls/predictions/output_bias": ("fill_mask", "output"),
}
# A head may have a pooler of its own. The encoder's is then never trained, and gives way to it.
_HEADS_POOLER = "(sentence_prediction|next_sentence)/pooler_dense"
_UNNAMED_HEAD = r"classification_head(?:_\d+)?"
CLASSIFIER = f"(?:sentence_prediction|{_UNNAMED_HEAD})/logits"


class _Experiment(NamedTuple):
    activation: str
    mlm_activation: str
    has_other_pooler: bool  # In its next-sentence head.


def recognises(source: Source) -> bool:
    return google.recognises(source) and bool(_variable_names(google.newest_prefix(source)))


def read(source: Source) -> Checkpoint:
    prefix = google.newest_prefix(source)
    checkpoint = read_variables(source, prefix, prefix)
    config_path, experiment = files.join(source.folder, google.CONFIG), _experiment(source.folder)
    config = source.config
    if config is None and files.exists(config_path):
        config = BertConfig.from_json_file(config_path)
        if experiment and _named(config.hidden_act) != experiment.activation:
            raise InputError(
                f"{config_path} has the activation {config.hidden_act}, and params.yaml another. "
                "Move away the one that doesn't describe the checkpoint."
            )
    if experiment is None:
        _warn_of_assumptions(checkpoint, knows_activation=config is not None)
    activation = config.hidden_act if config else experiment.activation if experiment else "gelu"
    config = dataclasses.replace(config or checkpoint.config, hidden_act=_named(activation))
    head = tuple(FAMILY.heads["fill_mask"].scopes.values())
    has_mlm = checkpoint.count_outputs("fill_mask")
    if experiment and experiment.has_other_pooler:
        why = "has a next-sentence head that is not a tanh pooler on the first token"
        checkpoint = _without(checkpoint, (*head, *FAMILY.encoder_scopes("pooler")), why)
    elif has_mlm and experiment and experiment.mlm_activation != config.hidden_act:
        why = "has another mlm_activation than its encoder's, which BERT's head can't"
        checkpoint = _without(checkpoint, head, why)
    return with_config(checkpoint, config)


def _without(checkpoint: Checkpoint, scopes: tuple[str, ...], why: str) -> Checkpoint:
    tensors = {name: x for name, x in checkpoint.tensors.items() if not name.startswith(scopes)}
    return checkpoint.replace(tensors=tensors, unread_head=why)


def _named(activation: str) -> str:
    """Model Garden means the tanh form by "gelu"."""
    return "gelu_new" if activation == "gelu" else activation


def with_config(checkpoint: Checkpoint, config: BertConfig) -> Checkpoint:
    """Gives the checkpoint a config, which must agree with the sizes that its tensors show."""
    stated = config.to_dict()
    for key, size in checkpoint.config.to_dict().items():
        if isinstance(size, int) and stated.get(key) != size:
            raise InputError(
                f"The tensors of {checkpoint.source} have a {key} of {size}, but its config says "
                f"{stated.get(key)}. Use the config that they were trained with, or none."
            )
    return checkpoint.replace(config=config)


def read_variables(source: Source, prefix: str, shown: str) -> Checkpoint:
    """Reads the model at `prefix`, whose sizes follow from its tensors. Messages name `shown`."""
    names = _variable_names(prefix)
    stored = google.read_bundle(prefix, lambda k: k in names and not _TRAINING_STATE.search(k))
    variables = [(names[key], x) for key, x in stored.items() if np.ndim(x)]
    if any(re.search(_HEADS_POOLER, name) for name, _ in variables):
        kept = ((name, x) for name, x in variables if "pooler_transform/" not in name)
        variables = [(re.sub(_HEADS_POOLER, "pooler_transform", name), x) for name, x in kept]
    # Under its default name, a `ClassificationHead` with no pooler can only read the encoder's.
    if not any(re.search(f"{_UNNAMED_HEAD}/pooler_dense/", name) for name, _ in variables):
        variables = [(re.sub(_UNNAMED_HEAD, "sentence_prediction", k), x) for k, x in variables]

    tensors: Tensors = {}
    unknown = []
    for name, tensor in variables:
        layer, _, leaf = name.rpartition("/")
        if scope := _scope_of(layer):
            ours = f"{scope}.{'bias' if leaf in ('bias', 'beta') else 'weight'}"
            if tensors.setdefault(ours, tensor) is not tensor:
                raise _not_bert(shown, f"it has {name} twice")
        elif re.search("transformer/|embedding_projection/", name):
            raise _not_bert(shown, f"it has {name}")
        else:
            unknown.append(name)

    config = _config_of(tensors, shown)
    outputs = len(tensors.get(FAMILY.head_tensor("classification") or "", ()))
    if FAMILY.head_tensor("fill_mask") in tensors:  # A pre-trainer's other heads only train it.
        unknown = [name for name in unknown if not re.search("/(logits|pooler_dense)/", name)]
    why = f"has a head of its own ({min(unknown)}), which can't be read" if unknown else None
    return Checkpoint(
        source=shown,
        config=config,
        tensors={name: _in_our_layout(name, tensor) for name, tensor in tensors.items()},
        vocabulary=source.read_vocabulary(),
        settings=unnamed_head(outputs),
        unread_head=why,
    )


def _not_bert(shown: str, cause: str) -> InputError:
    return InputError(
        f"{shown} is not a BERT as Model Garden and TF Hub build it: {cause}. If transformers or "
        "keras-bert wrote it, name the model folder, which has a config.json."
    )


def _variable_names(prefix: str) -> dict[str, str]:
    """Returns the name of the variable at each key. A TF1 checkpoint has none."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    stored = google.read_bundle(prefix, lambda key: key == _OBJECT_GRAPH)
    graph = TrackableObjectGraph.FromString(stored.get(_OBJECT_GRAPH, b""))
    return {x.checkpoint_key: x.full_name for node in graph.nodes for x in node.attributes}


def _scope_of(layer: str) -> str | None:
    for ending, (role, part) in _ENCODER.items():
        if match := re.search(f"(?:^|/){ending}$", layer):
            return FAMILY.encoder_scopes(role, *map(int, match.groups()))[part]
    heads = (head for ending, head in _HEADS.items() if f"/{layer}".endswith(f"/{ending}"))
    return next((FAMILY.heads[task].scopes[role] for task, role in heads), None)


def _in_our_layout(name: str, tensor: np.ndarray) -> np.ndarray:
    """Keras's kernels are [in, out], and attention splits one of the two axes by head."""
    if name.endswith(".bias"):
        return tensor.ravel()
    if tensor.ndim == 1 or ".embeddings." in name:
        return tensor
    is_projection = ".attention.output." in name
    return tensor.reshape((-1, tensor.shape[-1]) if is_projection else (len(tensor), -1)).T


def _config_of(tensors: Tensors, shown: str) -> BertConfig:
    shapes = {}
    for role in ("tokens", "positions", "segments", "qkv", "intermediate_dense"):
        shapes[role] = np.shape(tensors.get(FAMILY.encoder_tensor(role) or "", ()))
        if len(shapes[role]) != (3 if role == "qkv" else 2):
            layer = next(ending for ending, place in _ENCODER.items() if place == (role, 0))
            raise _not_bert(shown, f"it lacks {layer.replace(_BLOCK, 'transformer/layer_0')}")
    return BertConfig(
        vocab_size=shapes["tokens"][0],
        hidden_size=shapes["tokens"][1],
        num_hidden_layers=sum(name.endswith(".query.weight") for name in tensors),
        num_attention_heads=shapes["qkv"][1],
        intermediate_size=shapes["intermediate_dense"][1],
        max_position_embeddings=shapes["positions"][0],
        type_vocab_size=shapes["segments"][0],
        hidden_act="gelu_new",
    )


def _experiment(folder: str) -> _Experiment | None:
    """Returns the activations in the trainer's `params.yaml`, if there is one.

    The trainer keeps its best checkpoint in a subfolder. A file above may also be another tool's.
    """
    import yaml

    above = os.path.dirname(
        folder.rstrip("/") if files.is_remote(folder) else os.path.abspath(folder)
    )
    own = files.join(folder, "params.yaml")
    if not (path := next(filter(files.exists, [own, files.join(above, "params.yaml")]), None)):
        return None
    try:
        # This loader builds strings, lists and dicts alone, whatever Python tags the file has.
        task: Any = yaml.load(read_text(path), yaml.BaseLoader)["task"]
        if task.get("hub_module_url", "null") not in ("", "null"):  # It overrules those settings.
            return None
        encoders = task["model"]["encoder"]
        stated = dict(encoders[encoders.get("type", "bert")])
        heads = [x for x in task["model"].get("cls_heads", ()) if x.get("name") == "next_sentence"]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        if path != own:
            return None
        raise InputError(f"{path} doesn't describe task.model.encoder. Mend or move it.") from None
    if stated.get("norm_first", "false").lower() == "true":
        raise InputError(f"{path} sets norm_first, which BERT doesn't have. Choose another model.")
    activation = stated.get("hidden_activation", stated.get("inner_activation"))
    if activation is None and encoders.get("type") == "any":  # The user's own code built it.
        return None
    of_head = task["model"].get("mlm_activation", "gelu")
    poolers = {(x.get("activation", "tanh"), x.get("cls_token_idx", "0")) for x in heads}
    return _Experiment(
        _named(activation or "gelu"), _named(of_head), bool(poolers - {("tanh", "0")})
    )


def _warn_of_assumptions(checkpoint: Checkpoint, knows_activation: bool) -> None:
    assumed = ["LayerNorm follows each residual (no norm_first)"]
    if not knows_activation:
        assumed.append("the activation is GELU in its tanh form")
    if checkpoint.count_outputs("classification"):
        assumed.append("the head reads a tanh pooler on the first token, and a softmax follows it")
    logging.warning(
        "No params.yaml beside or above %s describes its encoder, and a checkpoint holds only "
        "weights. It is assumed that %s. Compare its answers with the old model's, or name its "
        "SavedModel.",
        *(checkpoint.source, "; ".join(assumed)),
    )
