"""A model's content, whatever format it is stored in, and the files that it is read from."""

import dataclasses
import fnmatch
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.config import BertConfig
from keras_bert.errors import InputError
from keras_bert.text.stored import stored_vocabulary
from keras_bert.text.template import Template
from keras_bert.text.vocabulary import Vocabulary

# The tensors of a `BagOfWordsHead`: [vocabulary, labels] and [vocabulary, 1].
BAG_OF_WORDS = tuple(f"classification.bag_of_words.{x}.weight" for x in ("logits", "squared_norms"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Tensors have their family's names, and a dense layer's `weight` is [out, in].

    Attributes:
        source: the model's name, for messages.
        unread_head: why the model's own head can't be used, if it has such a head. The encoder
            is then still good to train from, but doesn't give the model's answers.
        final_activation: what the stored model applied to its logits, if it didn't return those.
    """

    source: str
    config: BertConfig
    tensors: Mapping[str, np.ndarray] = dataclasses.field(repr=False)
    vocabulary: Vocabulary | None
    settings: Settings
    unread_head: str | None = None
    final_activation: str | None = None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def lowest_layers(self, count: int) -> Self:
        config = dataclasses.replace(self.config, num_hidden_layers=count)
        return self.replace(config=config, tensors=config.family.lowest_layers(self.tensors, count))

    @property
    def task(self) -> str:
        """The task that the checkpoint names, or else the first whose head it has."""
        implied = (task for task in self.config.family.heads if self.count_outputs(task))
        return self.settings.task or next(implied, "embedding")

    def count_outputs(self, task: str, role: str = "output") -> int:
        """Returns the width of a layer of a task's head; 0 if it is not there."""
        return len(self.tensors.get(self.config.family.head_tensor(task, role) or "", ()))

    def output_tensors(self, task: str) -> list[str]:
        """Returns the names of the weight and the bias of a head's last layer.

        A task that the family doesn't know stores that layer under its own name.
        """
        family = self.config.family
        return [family.head_tensor(task, leaf=x) or f"{task}.{x}" for x in ("weight", "bias")]

    @property
    def has_pooler(self) -> bool:
        return self.config.family.encoder_tensor("pooler") in self.tensors

    def required_vocabulary(self) -> Vocabulary:
        if self.vocabulary is None:
            raise InputError(f"{self.source} has no vocabulary. Put its vocab.txt beside it.")
        return self.vocabulary

    def require_whole_model(self) -> None:
        """Refuses to let the encoder stand in for a model whose head wasn't read."""
        if self.unread_head:
            raise InputError(
                f"{self.source} {self.unread_head}. Train a new head on its encoder with "
                "--init_checkpoint, or get the encoder's vectors with --task=embedding."
            )

    def warn_of_unread_head(self) -> None:
        """For where the encoder alone was asked for."""
        if self.unread_head:
            message = "%s %s. Only its encoder is used, so the outputs are not all the model's own."
            logging.warning(message, self.source, self.unread_head)

    def require_plain_bert(self, format_name: str) -> None:
        """Google's scripts and KerasHub's `BertBackbone` compute BERT itself, and nothing else."""
        vocabulary = self.required_vocabulary()
        if self.config.model_type != "bert":
            obstacle = f"is a {self.config.model_type} model"
        elif vocabulary.subwords or vocabulary.template != Template():
            obstacle = "has another tokenizer than BERT's"
        elif self.settings.head_reads_embedding:
            obstacle = "has a head on its embedding"
        else:
            return
        raise InputError(
            f"{self.source} {obstacle}, which --format={format_name} can't hold. Choose "
            "huggingface, saved_model or tflite."
        )


@dataclasses.dataclass(frozen=True)
class Source:
    """What a weight format reads from.

    `names` are the files in `folder`, or only the weights file that the user named. The other
    fields are the caller's, and stand in for what the folder holds.
    """

    folder: str
    names: tuple[str, ...]
    config: BertConfig | None = None
    vocabulary: Vocabulary | None = None
    lowercase: bool | None = None

    def matching(self, pattern: str) -> list[str]:
        return fnmatch.filter(self.names, pattern)

    def read_vocabulary(self) -> Vocabulary | None:
        return self.vocabulary or stored_vocabulary(self.folder, self.lowercase)


def unnamed_labels(count: int) -> tuple[str, ...]:
    """What `transformers` calls the outputs of a head whose labels were never given."""
    return tuple(f"LABEL_{index}" for index in range(count))


def unnamed_head(outputs: int, task: str | None = None) -> Settings:
    """Returns the settings of a head about which only its width is stored."""
    settings = Settings(task=task, labels=unnamed_labels(outputs))
    return settings.replace(problem_type="regression") if outputs == 1 else settings
