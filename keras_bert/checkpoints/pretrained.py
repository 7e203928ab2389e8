"""How models are stored: in a checkpoint, and in Keras's own files.

The classes of `models/` inherit from these, and hold the arithmetic alone.
"""

import gc
import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.heads import for_head
from keras_bert.checkpoints.loader import (
    LoadReport,
    Slot,
    check_unused,
    gather_weights,
    is_lora,
    load_weights,
    numbered_slots,
    require_tensor,
    slots_of,
)
from keras_bert.checkpoints.settings import Settings, Task
from keras_bert.config import BertConfig, check_length, check_vocabulary
from keras_bert.errors import InputError
from keras_bert.families.family import Head
from keras_bert.io import files
from keras_bert.keras_compat.internals import apply_changes, changes_to, sublayers
from keras_bert.layers.layout import TOKEN_INPUTS
from keras_bert.layers.parts import Roles
from keras_bert.text.vocabulary import Vocabulary, has_vocabulary

if TYPE_CHECKING:
    from keras_bert.text.tokenizer import BertTokenizer

_ENCODER_KEYWORDS = {"dtype", "pooler", "recompute_activations"}

_LARGE_BYTES = 2e8


class PretrainedModel(keras.Model):
    """A Keras model that is stored as a Hugging Face folder."""

    task: ClassVar[str]
    input_rank: ClassVar[int] = 2  # [batch, length]
    config: BertConfig
    vocabulary: Vocabulary | None
    settings: Settings
    load_report: LoadReport | None = None

    @classmethod
    def from_pretrained(cls, name_or_path: files.Path, **kwargs: Any) -> Self:
        """Opens a hub name, a Hugging Face folder, a TF1 folder or prefix, or a KerasHub preset.

        Keywords go to the constructor. `load_report` lists the loaded, new and unused tensors.
        """
        model = cls.from_checkpoint(checkpoint := read_checkpoint(name_or_path), **kwargs)
        checkpoint.warn_of_unread_head()
        return model

    def save_pretrained(self, path: files.Path, tokenizer: "BertTokenizer | None" = None) -> None:
        """Writes a folder that `keras_bert.load` and `transformers` open.

        `tokenizer` defaults to the vocabulary that the encoder came with. LoRA is merged.
        """
        self.check_storable()
        vocabulary = self.vocabulary if tokenizer is None else tokenizer.vocabulary
        if vocabulary is None:
            raise InputError("The encoder came with no vocabulary. Pass tokenizer= as well.")
        check_vocabulary(self.config, len(vocabulary))
        checkpoint = self.to_checkpoint()
        settings = checkpoint.settings.updated(max_seq_length=tokenizer and tokenizer.max_length)
        check_length(self.config, settings.max_seq_length or 0)
        huggingface.write(checkpoint.replace(vocabulary=vocabulary, settings=settings), path)

    def check_storable(self) -> None:
        """Refuses a model that has weights with no place in a folder, such as a subclass's."""
        stored = {id(slot.weight) for slot in self.slots()}
        encoder: Any = getattr(self, "encoder", self)
        pooler = encoder.pooler  # A head that doesn't read it leaves it out.
        stored.update(map(id, pooler.weights if pooler else []))
        if left := [x.path for x in self.weights if id(x) not in stored and not is_lora(x)]:
            raise InputError(
                f"A model folder has no place for {left[0]} of {type(self).__name__}. Call "
                'model.save("model.keras"), which keeps every layer, or name it in `slots`.'
            )
        if self.task in get_args(Task) and not type(self).call.__module__.startswith("keras_bert."):
            raise InputError(
                f"{type(self).__name__} has a `call` of its own, and a model folder would answer "
                'without it. Call model.save("model.keras"), or give the class a `task` of its own.'
            )

    def export(
        self,
        filepath: files.Path,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """Keras's `export`. By default it takes the tokenizer's three inputs, of any size."""
        shape = (None,) * self.input_rank
        specs = {x: keras.InputSpec(shape=shape, dtype="int32", name=x) for x in TOKEN_INPUTS}
        super().export(filepath, format, verbose, input_signature or [specs], **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name}
        config["settings"] = self.settings.to_dict()
        return config | ({"changes": changes} if (changes := changes_to(self)) else {})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = dict(config)
        settings, changes = arguments.pop("settings"), arguments.pop("changes", {})
        if "config" in arguments:
            first = BertConfig.from_dict(arguments.pop("config"))
        else:
            first = keras.saving.deserialize_keras_object(arguments.pop("encoder"))
        model = cls(first, **arguments)
        model.settings = Settings.from_dict(settings, "The Keras model")
        model._build_lazy_layers()
        apply_changes(model, changes)
        return model

    def _build_lazy_layers(self) -> None:
        """A subclass's layers may have no weights to load into until their first call."""
        if not all(layer.built for layer in sublayers(self)):
            self(keras.ops.ones((2,) * self.input_rank, "int32"))

    def to_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            source=self.name,
            config=self.config,
            tensors=gather_weights(self.slots()),
            vocabulary=self.vocabulary,
            settings=self.settings,
        )

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, *, trained: bool = False, **kwargs: Any
    ) -> Self:
        """Weights that the checkpoint lacks are random; or refused, if it must be `trained`."""
        if sum(x.nbytes for x in checkpoint.tensors.values()) > _LARGE_BYTES:
            gc.collect()  # An earlier model's layers refer to each other, and so outlive its use.
        if trained:
            kwargs.setdefault("pooler", checkpoint.has_pooler)
        model, checkpoint = cls.shaped_like(checkpoint, **kwargs)
        model._build_lazy_layers()
        if not checkpoint.tensors:
            return model
        model.load_report = report = load_weights(model.slots(), checkpoint)
        for layer in sublayers(model):
            if isinstance(layer, keras.layers.Normalization):  # It computes with copies of them.
                layer.finalize_state()
        if not trained:
            report.log(checkpoint.source)
        elif report.new:
            raise InputError(
                f"{checkpoint.source} has no trained head for {cls.task} (it lacks "
                f"{report.new[0]}). Fine-tune it first, or choose a fine-tuned model."
            )
        else:
            check_unused(checkpoint, cls.task, report.unused)
        return model

    @classmethod
    def shaped_like(cls, checkpoint: Checkpoint, **kwargs: Any) -> tuple[Self, Checkpoint]:
        """Returns a model with random weights, and the checkpoint as that model can use it."""
        raise NotImplementedError

    def slots(self) -> list[Slot]:
        """Returns the weights that the model stores, with their names in a checkpoint."""
        raise NotImplementedError


class StoredEncoder(PretrainedModel):
    """The storage of `BertEncoder`."""

    task = "embedding"

    def __init__(self, config: BertConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        self.vocabulary = None
        self.settings = Settings(task=self.task)
        self.dense_tensors: Mapping[str, np.ndarray] = {}  # An embedder's, kept to be saved again.

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "config": self.config.to_dict(),
            "pooler": self.pooler is not None,
            "recompute_activations": self.recompute_activations,
        }

    def save_assets(self, dir_path: str) -> None:
        """Keras calls this to put the vocabulary into a `.keras` file."""
        if self.vocabulary is not None:
            files.write_all(dir_path, self.vocabulary.to_files())

    def load_assets(self, dir_path: str | None) -> None:
        if dir_path and has_vocabulary(dir_path):
            self.vocabulary = Vocabulary.from_folder(dir_path)

    @classmethod
    def shaped_like(cls, checkpoint: Checkpoint, **kwargs: Any) -> tuple[Self, Checkpoint]:
        config = checkpoint.config
        has_pooler = kwargs.get("pooler", True) and "pooler" in config.family.encoder
        # Drawing random weights takes seconds, and is wasted if all of them are about to be loaded.
        is_covered = checkpoint.tensors and (checkpoint.has_pooler or not has_pooler)
        encoder = cls(replace(config, initializer_range=0.0) if is_covered else config, **kwargs)
        encoder.config, encoder.vocabulary = config, checkpoint.vocabulary
        if checkpoint.task == cls.task:
            encoder.settings = checkpoint.settings.replace(task=cls.task)
            encoder.dense_tensors = {
                name: x for name, x in checkpoint.tensors.items() if name.startswith("dense.")
            }
        return encoder, checkpoint

    def to_checkpoint(self) -> Checkpoint:
        checkpoint = super().to_checkpoint()
        return checkpoint.replace(tensors={**checkpoint.tensors, **self.dense_tensors})

    def slots(self, pooler: bool = True) -> list[Slot]:
        shared = self.embeddings.layers_by_role() | {"final_norm": self.final_norm}
        if self.position_bias is not None:
            shared |= self.position_bias.layers_by_role()
        groups = [(0, shared), *enumerate(block.layers_by_role() for block in self.blocks)]
        groups.append((0, {"pooler": self.pooler if pooler else None}))
        scopes = self.config.family.encoder_scopes
        return [
            slot
            for index, parts in groups
            for role, part in parts.items()
            if part is not None
            for slot in slots_of(part, scopes(role, index), is_optional=role == "pooler")
        ]


class StoredWithHead(PretrainedModel):
    """The storage of a model with a head.

    A task that the family has is stored as in `transformers`. Any other is stored under its own
    name, with every layer that the model has.
    """

    encoder_class: ClassVar[type[StoredEncoder]]
    # The constructor's arguments that are fields of `Settings`, and so are stored with the model.
    stored_arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self, encoder: StoredEncoder, **kwargs: Any) -> None:
        super().__init__(**{"dtype": encoder.dtype_policy} | kwargs)
        self.encoder = encoder
        self.config = encoder.config
        self.settings = Settings(task=self.task)
        self.built = True

    @property
    def vocabulary(self) -> Vocabulary | None:  # type: ignore[override]
        return self.encoder.vocabulary

    @property
    def family_head(self) -> Head:
        return self.config.family.heads.get(self.task) or Head("", {"output": self.task})

    @property
    def keeps_pooler(self) -> bool:
        """Whether the pooler is trained and stored. A user's own task may read it."""
        return self.family_head.has_pooler or self.task not in self.config.family.heads

    def layers_by_role(self) -> Roles:
        """Returns the layers that stand on the encoder."""
        layers = {"output": getattr(getattr(self, "head", None), "dense", None)}
        if (transform := getattr(self, "transform", None)) is not None:
            layers |= {"transform": transform.dense, "transform_norm": transform.norm}
        return layers

    def slots(self) -> list[Slot]:
        slots = self.encoder.slots(pooler=self.keeps_pooler)
        for role, part in self.layers_by_role().items():
            if part is not None:
                scope = self.family_head.scopes.get(role, f"{self.task}.{role}")
                slots += slots_of(part, [scope], is_optional=True)
        if self.task not in self.config.family.heads:
            slots += numbered_slots(self, slots, scope=self.task)
        return slots

    def get_config(self) -> dict[str, Any]:
        config, encoder = super().get_config(), keras.saving.serialize_keras_object(self.encoder)
        return {
            **config,
            **{name: x for name, x in config["settings"].items() if name in self.stored_arguments},
            "encoder": encoder | {"shared_object_id": id(self.encoder)},  # Heads may share one.
        }

    def to_checkpoint(self) -> Checkpoint:
        checkpoint = super().to_checkpoint()
        if self.task in get_args(Task):
            return checkpoint
        return checkpoint.replace(settings=self.settings.replace(arguments=self._own_arguments()))

    def _own_arguments(self) -> dict[str, Any] | None:
        """Returns the arguments that a user's own task adds, as `get_config` gives them."""
        _, *parameters = inspect.signature(type(self)).parameters.values()
        names = {x.name for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)}
        names -= {*self.stored_arguments, *_ENCODER_KEYWORDS, "name", "trainable"}
        config, arguments = self.get_config(), {}
        for name in sorted(names):
            try:
                arguments[name] = json.loads(json.dumps(config[name]))
            except (KeyError, TypeError):
                logging.warning(
                    "The argument %r of %s is not stored, as get_config gives no JSON value for "
                    "it. Pass it to from_pretrained again.",
                    *(name, type(self).__name__),
                )
        return arguments or None

    @classmethod
    def shaped_like(cls, checkpoint: Checkpoint, **kwargs: Any) -> tuple[Self, Checkpoint]:
        for_encoder = {key: kwargs.pop(key) for key in kwargs.keys() & _ENCODER_KEYWORDS}
        labels = label_names(kwargs["labels"]) if "labels" in kwargs else ()
        checkpoint = for_head(checkpoint, cls.task, labels)
        stored = checkpoint.settings
        if "labels" in cls.stored_arguments and not (labels or stored.labels):
            checkpoint.require_whole_model()
            if checkpoint.tensors:  # They may be another family's.
                require_tensor(checkpoint, checkpoint.config.family.encoder_tensor("tokens"))
            raise InputError(
                f"{checkpoint.source} has no trained head for this task. Fine-tune it first; to "
                "start a new head, pass labels=[...]."
            )
        if stored.head_reads_embedding:
            for_encoder.setdefault("pooler", False)
        encoder, _ = cls.encoder_class.shaped_like(checkpoint, **for_encoder)
        arguments = {x: getattr(stored, x) for x in cls.stored_arguments} | (stored.arguments or {})
        model = cls(encoder, **arguments | kwargs)
        if checkpoint.task == cls.task:
            fresh = model.settings
            model.settings = stored.updated(
                task=fresh.task,
                labels=fresh.labels,
                problem_type=fresh.problem_type,
                pairs=fresh.pairs,
            )
        return model, checkpoint


def label_names(labels: Sequence[str]) -> tuple[str, ...]:
    names = () if isinstance(labels, str | int) else tuple(str(label) for label in labels)
    if not names or len(set(names)) < len(names):
        raise InputError(f"labels must be a list of distinct names, not {labels!r}.")
    return names
