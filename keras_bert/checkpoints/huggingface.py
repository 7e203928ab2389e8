"""Hugging Face folders, which are also our own format.

Each key that `transformers` stores about a model is followed, or refused by name. `config.py` reads
the sizes, and `text/` the tokenizer's keys.
"""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from absl import logging

from keras_bert.checkpoints import sentence_transformers, tf_h5
from keras_bert.checkpoints.checkpoint import Checkpoint, Source, unnamed_labels
from keras_bert.checkpoints.settings import Settings
from keras_bert.checkpoints.tensor_files import SAFETENSORS, TensorFile, Tensors
from keras_bert.config import BertConfig, ProblemType
from keras_bert.errors import InputError
from keras_bert.families import Family, bert
from keras_bert.io import files, model_files, outputs, presets
from keras_bert.io.text_files import read_json, write_json
from keras_bert.text.hugging_face.writing import to_bytes

CONFIG, _TOKENIZER = "config.json", "tokenizer_config.json"

_KEYS_OF_A_MODEL = {"model_type", "hidden_size", "registered_name"}
# The tasks whose heads `transformers` describes with `id2label`.
_TASKS_WITH_LABELS = ("classification", "tagging")
_PROBLEM_TYPES: dict[str, ProblemType] = {
    "single_label_classification": "single_label",
    "multi_label_classification": "multi_label",
    "regression": "regression",
}
_FUNCTIONS = {"single_label": "softmax", "multi_label": "sigmoid", "regression": "none"}
# Keys with which `transformers` computes another model than the tensors alone describe.
_REFUSED = {
    "auto_map": "It names the model's own code, which is never run. Choose another model",
    "quantization_config": "Choose the model with float weights that this one was made from",
    "transformers_weights": "Rename that file to model.safetensors, and remove the key",
    "add_cross_attention": "Choose an encoder",
    "is_encoder_decoder": "Choose an encoder",
}


def recognises(weights: TensorFile, source: Source) -> bool:
    has_weights = weights.name in source.names or weights.index in source.names
    has_config = files.exists(files.join(source.folder, CONFIG))
    return has_weights and has_config and not presets.is_preset(source.folder)


def read(weights: TensorFile, source: Source) -> Checkpoint:
    path = files.join(source.folder, CONFIG)
    # This comes first, so that another architecture is refused as such, and not for its tokenizer.
    config = BertConfig.from_json_file(path)
    stored = read_json(path)
    _refuse_unfollowed(source.folder, stored)
    config, vocabulary = source.config or config, source.read_vocabulary()
    tensors = weights.read(source.folder)
    if tf_h5.has_tensorflow_names(tensors):
        tensors, config = tf_h5.as_in_pytorch(tensors, config)
    checkpoint = Checkpoint(
        source=source.folder,
        config=config,
        vocabulary=vocabulary,
        tensors=_in_our_spelling(tensors, config.family),
        settings=Settings(),
    )
    if weights is not tf_h5.WEIGHTS and "keras_bert" not in stored:
        _check_same_as_h5(weights, source, checkpoint)
    checkpoint = checkpoint.replace(settings=_read_settings(stored, checkpoint, path))
    return sentence_transformers.apply_modules(source.folder, checkpoint)


def _check_same_as_h5(weights: TensorFile, source: Source, checkpoint: Checkpoint) -> None:
    """Saving into a clone of a hub model renews the file of one framework, and leaves the other."""
    try:
        small = (
            tf_h5.BIASES_AND_NORMS.read(source.folder) if recognises(tf_h5.WEIGHTS, source) else {}
        )
    except InputError:  # Such as a pointer of Git LFS.
        return
    ours, config = checkpoint.tensors, checkpoint.config
    theirs = _in_our_spelling(tf_h5.as_in_pytorch(small, config)[0], config.family)
    pairs = ((ours[k], x.astype(ours[k].dtype)) for k, x in theirs.items() if k in ours)
    if all(a.shape == b.shape and np.allclose(a, b, atol=1e-6) for a, b in pairs):
        return
    message = (
        f"{source.folder} holds two different models, {weights.name} and {tf_h5.WEIGHTS.name}. "
        "Name the file that you mean in place of the folder."
    )
    if weights is not SAFETENSORS:
        raise InputError(message)
    logging.warning("%s The first is read, as transformers does in either framework.", message)


def _refuse_unfollowed(folder: str, stored: Mapping[str, Any]) -> None:
    for key, fix in _REFUSED.items():
        if stored.get(key):
            raise InputError(f"{files.join(folder, CONFIG)} sets {key}. {fix}.")
    if files.exists(adapter := files.join(folder, "adapter_config.json")):
        raise InputError(
            f"{adapter} describes an adapter, which is not applied here. Merge it with PEFT's "
            "merge_and_unload, and save the result in another folder."
        )


def _in_our_spelling(stored: Tensors, family: Family) -> Tensors:
    """Leaves out what is no weight of its own: a tied decoder, and the range of position ids."""
    # A masked language model may store a `bias` and a `decoder.bias`. It computes with the second.
    tensors = {family.respelt(name): stored[name] for name in sorted(stored)}
    decoder = family.head_tensor("fill_mask", "decoder", "weight")
    table = tensors.get(family.encoder_tensor("tokens") or "", 0)
    if decoder in tensors and np.array_equal(tensors[decoder], table):
        del tensors[decoder]
    return {name: x for name, x in tensors.items() if not name.endswith(".position_ids")}


def _read_settings(stored: Mapping[str, Any], checkpoint: Checkpoint, path: str) -> Settings:
    task = _task_of(stored, checkpoint, path)
    settings = Settings(task=task)
    if "keras_bert" in stored:
        ours = Settings.from_folder(stored["keras_bert"], path)
        # `transformers` carries our key along, even into a model that it gave another head.
        own_task = _task_in_transformers(checkpoint.replace(settings=ours))
        if "transformers_version" not in stored or task in (None, own_task):
            settings = ours
    if settings.labels or settings.task not in (None, *_TASKS_WITH_LABELS):
        return settings
    count = checkpoint.count_outputs(settings.task or "classification")
    if settings.head_reads_embedding:  # In version 2, `id2label` named the rows of its module.
        count = len(stored.get("id2label", ()))
    if not count:
        return settings
    return settings.replace(
        labels=_labels_of(stored, count, path), problem_type=_problem_type_of(stored, count, path)
    )


def _task_of(stored: Mapping[str, Any], checkpoint: Checkpoint, path: str) -> str | None:
    """A class is known by its end, as `CamembertForMaskedLM` is RoBERTa's under another name."""
    architecture = (stored.get("architectures") or [""])[0]
    if architecture.endswith("ForPreTraining"):  # ELECTRA's has no masked language model.
        return "fill_mask" if checkpoint.count_outputs("fill_mask") else "embedding"
    for task, head in checkpoint.config.family.heads.items():
        name = head.architecture
        ends = "For" + name.partition("For")[2] if "For" in name else (name, "bertModel")
        if architecture.endswith(ends):
            return task
    if architecture and architecture != bert.NEXT_SENTENCE_ALONE:
        logging.warning(
            "%s names the class %s, which is unknown here. Its encoder is exact, but a head is "
            "taken for the standard one whose tensors it has.",
            path,
            architecture,
        )
    return None


def _labels_of(stored: Mapping[str, Any], count: int, path: str) -> tuple[str, ...]:
    names = stored.get("id2label")
    if not names:
        return unnamed_labels(count)
    if len(names) != count:
        raise InputError(f"{path} names {len(names)} labels for {count} outputs. Mend id2label.")
    if not isinstance(names, dict) or names.keys() != set(map(str, range(count))):
        raise InputError(f"{path}: the keys of id2label must count from 0 to {count - 1}.")
    return tuple(str(names[str(index)]) for index in range(count))


def _problem_type_of(stored: Mapping[str, Any], count: int, path: str) -> ProblemType:
    default = "regression" if count == 1 else "single_label_classification"
    name = stored.get("problem_type") or default
    if name not in _PROBLEM_TYPES:
        raise InputError(
            f"{path}: problem_type is {name!r}, not one of {', '.join(_PROBLEM_TYPES)}."
        )
    usual = _FUNCTIONS[_PROBLEM_TYPES[name]]
    if (function := stored.get("function_to_apply") or usual).lower() != usual:
        raise InputError(
            f"{path} sets function_to_apply to {function!r}, but {name} has {usual!r}. Remove it, "
            f"and set problem_type to one of {', '.join(_PROBLEM_TYPES)}."
        )
    return _PROBLEM_TYPES[name]


def write(checkpoint: Checkpoint, folder: files.Path) -> None:
    """Replaces the model in `folder`. Another library's is moved aside, as it may be the source."""
    checkpoint, contents = sentence_transformers.split_modules(checkpoint)
    family = checkpoint.config.family
    scope = f"{family.scope}." if all(map(family.is_in_encoder, checkpoint.tensors)) else ""
    # safetensors would write a transposed view in the order of its memory.
    tensors = {
        k.removeprefix(scope): np.ascontiguousarray(x) for k, x in checkpoint.tensors.items()
    }
    if (vocabulary := checkpoint.vocabulary) is not None:
        most = min(checkpoint.config.max_length, vocabulary.max_length or sys.maxsize)
        contents |= vocabulary.to_files(max_length=checkpoint.settings.max_seq_length or most)
        if "segments" not in family.encoder:  # The model's class would refuse them.
            inputs = {"model_input_names": ["input_ids", "attention_mask"]}
            contents[_TOKENIZER] = to_bytes(json.loads(contents[_TOKENIZER]) | inputs, indent=2)
    keys = model_files.json_object(folder, CONFIG).keys()
    if files.exists(files.join(folder, CONFIG)) and not keys & _KEYS_OF_A_MODEL:
        outputs.refuse_foreign(os.fspath(folder), [CONFIG])
    with outputs.publishing(folder) as new:
        safetensors.numpy.save_file(tensors, files.join(new, SAFETENSORS.name), {"format": "pt"})
        files.write_all(new, contents)
        write_json(files.join(new, CONFIG), _config_json(checkpoint))


def rewrite_settings(folder: str, settings: Settings) -> None:
    path = files.join(folder, CONFIG)
    stored = read_json(path)
    ours = _our_key(settings, stored["keras_bert"]["format_version"], stored)
    write_json(path, stored | {"keras_bert": ours})


def _our_key(settings: Settings, least_version: int, config: Mapping[str, Any]) -> dict[str, Any]:
    """Labels and problem type are stored once: here only if `config` doesn't name them."""
    if settings.labels and "id2label" not in config:
        return settings.to_dict(max(least_version, 3))
    stored = settings.to_dict(least_version)
    return {k: v for k, v in stored.items() if k not in ("labels", "problem_type")}


def _task_in_transformers(checkpoint: Checkpoint) -> str:
    """To `transformers`, a model whose head it has no class for is a bare encoder."""
    is_known = checkpoint.task in checkpoint.config.family.heads
    is_computed = is_known and not checkpoint.settings.head_reads_embedding
    return checkpoint.task if is_computed else "embedding"


def _config_json(checkpoint: Checkpoint) -> dict[str, Any]:
    settings, task = checkpoint.settings, _task_in_transformers(checkpoint)
    architecture = checkpoint.config.family.heads[task].architecture
    if checkpoint.count_outputs("fill_mask", "next_sentence"):
        has_both = checkpoint.count_outputs("fill_mask")
        architecture = bert.BOTH_HEADS if has_both else bert.NEXT_SENTENCE_ALONE
    stored = {"architectures": [architecture], **checkpoint.config.to_transformers_dict()}
    if checkpoint.vocabulary is not None:
        # RoBERTa's config has its own, which its positions count on from.
        stored.setdefault("pad_token_id", checkpoint.vocabulary.pad_id)
    # Given label names without their head, `transformers` would answer them from a random one.
    if settings.labels and task in _TASKS_WITH_LABELS:
        stored["id2label"] = dict(enumerate(settings.labels))
        stored["label2id"] = {label: index for index, label in enumerate(settings.labels)}
    if task == settings.task == "classification":
        names = {ours: theirs for theirs, ours in _PROBLEM_TYPES.items()}
        stored["problem_type"] = names[settings.problem_type]
        stored |= sentence_transformers.cross_encoder_keys(settings)
    version = 1 if checkpoint.vocabulary is None else checkpoint.vocabulary.format_version
    return stored | {"keras_bert": _our_key(settings, version, stored)}
