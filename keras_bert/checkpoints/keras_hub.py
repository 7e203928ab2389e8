"""KerasHub presets: a `BertBackbone`, its tokenizer, and perhaps a `BertTextClassifier`."""

import dataclasses
import tempfile
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint, Source, unnamed_labels
from keras_bert.checkpoints.keras_hub_models import (
    POOLER,
    SIZES,
    assign,
    build_backbone,
    gather,
    named_weights,
    warn_of_other_arithmetic,
)
from keras_bert.checkpoints.plain_bert import require_plain_bert
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import TANH_GELUS, BertConfig
from keras_bert.errors import InputError
from keras_bert.io import files, presets
from keras_bert.io.text_files import write_json


def recognises(source: Source) -> bool:
    return presets.is_preset(source.folder)


def read(source: Source) -> Checkpoint:
    folder, config, vocabulary = source.folder, source.config, source.read_vocabulary()
    with presets.reporting_damage(folder):
        arguments, extras = presets.backbone_arguments(folder), presets.read_extras(folder)
        task = _classifier_arguments(folder)
        if extras:
            stored = BertConfig.from_dict(extras["config"])
            settings = Settings.from_dict(extras["settings"], files.join(folder, presets.EXTRAS))
        else:
            stored = BertConfig(
                **{ours: arguments[theirs] for ours, theirs in SIZES.items()},
                hidden_act="gelu_new",
                attention_probs_dropout_prob=arguments["dropout"],
                classifier_dropout=task.get("dropout"),
            )
            settings = _classifier_settings(task, stored) if task else Settings()
        tensors = _read_tensors(folder, stored, task.get("num_classes"))
        if not extras.get("has_pooler", True):
            tensors = {name: x for name, x in tensors.items() if not name.startswith(POOLER)}
    return Checkpoint(
        source=folder,
        config=config or stored,
        tensors=tensors,
        vocabulary=vocabulary,
        settings=settings,
    )


def _classifier_arguments(folder: str) -> dict[str, Any]:
    kind, arguments = presets.stored_object(folder, "task.json")
    if not files.exists(files.join(folder, "task.weights.h5")):
        return {}
    if kind not in ("BertTextClassifier", "BertClassifier"):  # The second is its former name.
        logging.warning("%s: the head of its %s is left out.", folder, kind)
        return {}
    return arguments


def _classifier_settings(task: Mapping[str, Any], config: BertConfig) -> Settings:
    count = task["num_classes"]
    settings = Settings(task="classification", labels=unnamed_labels(count))
    if task.get("preprocessor"):
        length = task["preprocessor"]["config"]["sequence_length"]
        settings = settings.replace(max_seq_length=min(length, config.max_position_embeddings))
    if task.get("activation") == "sigmoid":
        return settings.replace(problem_type="multi_label")
    return settings.replace(problem_type="regression" if count == 1 else "single_label")


def _read_tensors(folder: str, config: BertConfig, classes: int | None) -> dict[str, np.ndarray]:
    import keras_hub

    backbone, classifier = build_backbone(config), None
    with files.local_copy(folder) as local:
        shards = files.join(local, "model.weights.json")
        backbone.load_weights(
            shards if files.exists(shards) else files.join(local, "model.weights.h5")
        )
        if classes:
            classifier = keras_hub.models.BertTextClassifier(backbone, classes, compile=False)
            classifier.load_task_weights(files.join(local, "task.weights.h5"))
    return gather(named_weights(backbone, classifier))


def write(checkpoint: Checkpoint, folder: files.Path) -> None:
    """Writes a preset into a local folder. A classifier returns logits, as ours does."""
    import keras_hub

    require_plain_bert(checkpoint, "keras_hub")
    config, source = checkpoint.config, checkpoint.source
    if config.hidden_act not in ("gelu", *TANH_GELUS):
        raise InputError(
            f"{source} uses the activation {config.hidden_act}, and KerasHub's BertBackbone has "
            "only GELU. Choose another format."
        )
    preprocessor = _preprocessor(checkpoint)
    backbone, classifier = build_backbone(config), None
    if checkpoint.settings.task in (None, "classification") and (
        classes := checkpoint.count_outputs("classification")
    ):
        dropout = config.classifier_dropout
        classifier = keras_hub.models.BertTextClassifier(
            backbone,
            num_classes=classes,
            preprocessor=preprocessor,
            dropout=config.hidden_dropout_prob if dropout is None else dropout,
        )
    weights = named_weights(backbone, classifier)
    has_pooler = checkpoint.has_pooler
    if not has_pooler:
        logging.warning("%s has no pooler, so the preset's pooled_output is untrained.", source)
        weights = {name: x for name, x in weights.items() if not name.startswith(POOLER)}
    if left_out := sorted(checkpoint.tensors.keys() - weights.keys()):
        logging.warning("A preset has no place for %s: left out.", ", ".join(left_out))
    assign(weights, checkpoint)

    files.make_folder(folder)
    with tempfile.TemporaryFile(dir=folder) as room:  # On a full disk, HDF5 prints tracebacks.
        room.write(bytes(4 * backbone.count_params() + 2**21))
    for part in [backbone, preprocessor] if classifier is None else [classifier]:
        part.save_to_preset(str(folder))
    warn_of_other_arithmetic(backbone, preprocessor, checkpoint)
    keeps_task = classifier is not None or checkpoint.task == "embedding"
    kept = checkpoint if keeps_task else dataclasses.replace(checkpoint, settings=Settings())
    _write_extras(kept, folder, has_pooler)


def _preprocessor(checkpoint: Checkpoint) -> keras.Layer:
    import keras_hub

    vocabulary = checkpoint.required_vocabulary()
    if vocabulary.matching:
        raise InputError(
            f"{checkpoint.source} has the marker {min(vocabulary.matching)}, which KerasHub's "
            "tokenizer would split. Choose another format."
        )
    if vocabulary.added_tokens or not vocabulary.split_chinese:
        logging.warning(
            "KerasHub's tokenizer knows no added tokens and always splits Chinese characters, so "
            "for some texts its ids differ from this model's."
        )
    try:
        tokenizer = keras_hub.models.BertTokenizer(
            list(vocabulary.tokens),
            lowercase=vocabulary.lowercase,
            strip_accents=vocabulary.strip_accents,
            oov_token=vocabulary.special_tokens.unk,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"KerasHub refuses the tokens of {checkpoint.source} ({error}). Choose another format."
        ) from None
    length = checkpoint.settings.max_seq_length or checkpoint.config.max_position_embeddings
    return keras_hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=length)


def _write_extras(checkpoint: Checkpoint, folder: files.Path, has_pooler: bool) -> None:
    vocabulary = checkpoint.required_vocabulary()
    extras = {
        "format_version": presets.EXTRAS_VERSION,
        "date_saved": presets.date_saved(folder),
        "config": checkpoint.config.to_dict(),
        "settings": checkpoint.settings.to_dict(),
        "has_pooler": has_pooler,
        "vocabulary": {
            "split_chinese": vocabulary.split_chinese,
            "added_tokens": vocabulary.added_tokens,
        },
    }
    write_json(files.join(folder, presets.EXTRAS), extras)
