"""KerasHub presets: a backbone, its tokenizer, and perhaps a text classifier or an embedder."""

import dataclasses
import tempfile
from collections.abc import Mapping
from typing import Any

import keras
from absl import logging

from keras_bert.checkpoints import keras_hub_models as models
from keras_bert.checkpoints.checkpoint import Checkpoint, Source, unnamed_head
from keras_bert.checkpoints.settings import Settings
from keras_bert.checkpoints.tensor_files import Tensors
from keras_bert.config import TANH_GELUS, BertConfig
from keras_bert.errors import InputError
from keras_bert.families import bert
from keras_bert.io import files, presets
from keras_bert.io.text_files import write_json

[_POOLER] = bert.FAMILY.encoder_scopes("pooler")
_ACTIVATIONS = (None, "linear", "softmax", "sigmoid")


def recognises(source: Source) -> bool:
    return presets.is_preset(source.folder)


def read(source: Source) -> Checkpoint:
    folder = source.folder
    with presets.reporting_damage(folder):
        kind, arguments = presets.stored_object(folder, "config.json")
        if kind not in models.BACKBONES:
            raise InputError(
                f"{folder} is a preset of {kind}. Choose one of {', '.join(models.BACKBONES)}."
            )
        try:
            config = models.config_of(kind, arguments)
        except InputError as error:
            raise InputError(f"{files.join(folder, 'config.json')}: {error}") from None
        kind_of_task, task = presets.stored_object(folder, "task.json")
        settings, head = _read_task(folder, config, kind_of_task, task)
        tensors = _read_tensors(folder, config, models.build_backbone(kind, arguments), head)
        if extras := presets.read_extras(folder):
            config = BertConfig.from_dict(extras["config"])
            settings = Settings.from_dict(extras["settings"], files.join(folder, presets.EXTRAS))
        elif "dropout" in head:
            config = dataclasses.replace(config, classifier_dropout=head["dropout"])
    if not extras.get("has_pooler", True):
        tensors = {name: x for name, x in tensors.items() if not name.startswith(_POOLER)}
    why, activation = None, task.get("activation") if head else None
    if kind_of_task.endswith("Classifier") and not head:
        why = "describes a classifier in task.json, but lacks its task.weights.h5"
    elif head.get("hidden_dim") not in (None, config.hidden_size):
        why = "has a classifier whose hidden_dim is not its backbone's, which can't be read"
    elif head and activation not in _ACTIVATIONS:
        why = f"has a classifier that ends in {activation!s:.40}, which can't be read"
    return Checkpoint(
        source=folder,
        config=source.config or config,
        tensors=tensors,
        vocabulary=source.read_vocabulary(),
        settings=settings,
        unread_head=why,
        final_activation=activation if activation in ("sigmoid", "softmax") else None,
    )


def _read_task(
    folder: str, config: BertConfig, kind: str, task: Mapping[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """Returns the task's settings, and the arguments of its head if that is a classifier."""
    has_weights = files.exists(files.join(folder, "task.weights.h5"))
    preprocessor = (task.get("preprocessor") or {}).get("config", {})
    length = min(preprocessor.get("sequence_length") or 0, config.max_length) or None
    if kind.endswith("TextEmbedder"):
        vectors = {"pooling": task["pooling_mode"], "normalize": task["normalize"]}
        return Settings(task="embedding", max_seq_length=length, **vectors), {}
    if kind.endswith("Classifier") and has_weights:
        settings = unnamed_head(task["num_classes"], "classification")
        if task.get("activation") == "sigmoid":
            settings = settings.replace(problem_type="multi_label")
        head: dict[str, Any] = {
            name: task[name] for name in ("num_classes", "hidden_dim", "dropout") if name in task
        }
        return settings.replace(max_seq_length=length), head
    if has_weights:
        logging.warning("%s: the head of its %s is left out.", folder, kind)
    return Settings(), {}


def _read_tensors(
    folder: str, config: BertConfig, backbone: keras.Model, head: Mapping[str, Any]
) -> Tensors:
    import keras_hub

    classifier = None
    with files.local_copy(folder) as local:
        shards, whole = (files.join(local, f"model.weights.{end}") for end in ("json", "h5"))
        backbone.load_weights(shards if files.exists(shards) else whole)
        if head:
            kind = type(backbone).__name__.replace("Backbone", "TextClassifier")
            classifier = getattr(keras_hub.models, kind)(backbone, **head, compile=False)
            classifier.load_task_weights(files.join(local, "task.weights.h5"))
    return models.gather(models.named_weights(config.family, backbone, classifier), config)


def write(checkpoint: Checkpoint, folder: files.Path) -> None:
    """Writes a preset into a local folder. A classifier returns logits, as ours does."""
    import keras_hub

    checkpoint.require_plain_bert("keras_hub")
    config, source = checkpoint.config, checkpoint.source
    if config.hidden_act not in ("gelu", *TANH_GELUS):
        raise InputError(
            f"{source} uses the activation {config.hidden_act}, and KerasHub's BertBackbone has "
            "only GELU. Choose another format."
        )
    preprocessor = _preprocessor(checkpoint)
    backbone = models.build_backbone("BertBackbone", models.bert_arguments(config))
    classifier = None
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
    weights = models.named_weights(config.family, backbone, classifier)
    has_pooler = checkpoint.has_pooler
    if not has_pooler:
        logging.warning("%s has no pooler, so the preset's pooled_output is untrained.", source)
        weights = {name: x for name, x in weights.items() if not name.startswith(_POOLER)}
    if left_out := sorted(checkpoint.tensors.keys() - weights.keys()):
        logging.warning("A preset has no place for %s: left out.", ", ".join(left_out))
    models.assign(weights, checkpoint)

    files.make_folder(folder)
    with tempfile.TemporaryFile(dir=folder) as room:  # On a full disk, HDF5 prints tracebacks.
        room.write(bytes(4 * backbone.count_params() + 2**21))
    for part in [backbone, preprocessor] if classifier is None else [classifier]:
        part.save_to_preset(str(folder))
    models.warn_of_other_arithmetic(backbone, preprocessor, checkpoint)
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
        "settings": checkpoint.settings.without_scope("A KerasHub preset").to_dict(),
        "has_pooler": has_pooler,
        "vocabulary": {
            "split_chinese": vocabulary.split_chinese,
            "added_tokens": vocabulary.added_tokens,
        },
    }
    write_json(files.join(folder, presets.EXTRAS), extras)
