"""Labelling each token."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.loader import Slot, slots_of
from keras_bert.layers.parts import Tensor, serializable
from keras_bert.models.encoder import BertEncoder
from keras_bert.models.with_head import ModelWithHead, label_names, stored_labels

# The label of a token that the loss leaves out, such as a word's later pieces.
IGNORED = -100


@serializable
class BertTagger(ModelWithHead):
    """A linear layer on each token's vector. It returns logits, [batch, length, labels].

    The default loss leaves out padding, and tokens that are labelled -100.
    """

    _task = "tagging"

    def __init__(self, encoder: BertEncoder, labels: Sequence[str], **kwargs: Any) -> None:
        super().__init__(encoder, **kwargs)
        self.settings = self.settings.replace(labels=label_names(labels))
        self.head = self._linear_head(len(labels), "head")

    @property
    def labels(self) -> list[str]:
        return list(self.settings.labels)

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> Tensor:
        sequence = self.encoder(inputs, training=training)["sequence_output"]
        return self.head(sequence, training=training)

    def _default_loss(self) -> Any:
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORED)

    def _arguments(self) -> dict[str, Any]:
        return {"labels": self.labels}

    @classmethod
    def _stored_arguments(cls, checkpoint: Checkpoint, given: dict[str, Any]) -> dict[str, Any]:
        return {} if "labels" in given else {"labels": stored_labels(checkpoint)}

    def _slots(self) -> list[Slot]:
        return self.encoder._slots(pooler=False) + slots_of(self.head.dense, "classifier")
