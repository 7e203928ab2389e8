"""One vector for a text, as in Sentence-BERT (Reimers and Gurevych 2019)."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

from keras import ops

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.loader import Slot, slots_of
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import BertConfig
from keras_bert.errors import InputError
from keras_bert.families.family import Head
from keras_bert.layers import BertPooling, parts
from keras_bert.layers.heads import pool, unit_length
from keras_bert.layers.layout import as_inputs
from keras_bert.layers.parts import Tensor, serializable
from keras_bert.models.encoder import BertEncoder
from keras_bert.models.with_head import ModelWithHead


def vector_width(config: BertConfig, settings: Settings) -> int:
    """Returns an embedder's width, before `truncate_dim` cuts it."""
    pooled = len(settings.pooling.split("+")) * config.hidden_size
    return settings.dense[-1].units if settings.dense else pooled


@serializable
class BertEmbedder(ModelWithHead):
    """Pools the encoder's tokens, and applies any dense layers and norm. It returns [batch, width].

    All of that is as the encoder was stored; a plain encoder gives the mean of its tokens.
    """

    task = "embedding"

    def __init__(self, encoder: BertEncoder, **kwargs: Any) -> None:
        super().__init__(encoder, **kwargs)
        self.settings = settings = encoder.settings
        BertPooling(settings.pooling)  # It refuses a mode that it doesn't know.
        self.width = vector_width(self.config, settings.replace(dense=()))
        self.dense_layers = []
        for index, stored in enumerate(settings.dense):
            layer = parts.dense(
                self.width,
                stored.units,
                self.config.initializer_range,
                activation=parts.activation(stored.activation),
                dtype="float32",
                name=f"dense_{index}",
            )
            self.dense_layers.append(layer)
            self.width = stored.units
        for slot in self._dense_slots():
            tensor = encoder.dense_tensors.get(slot.names[0])
            if tensor is not None and slot.transposed(tensor).shape == slot.weight.shape:
                slot.weight.assign(slot.transposed(tensor))
        if (settings.truncate_dim or 0) > self.width:
            raise InputError(
                f"truncate_dim={settings.truncate_dim} is over the vector's width, {self.width}."
            )

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> Tensor:
        settings, inputs = self.settings, as_inputs(inputs)
        mask = ops.cast(inputs["padding_mask"], "int32")
        if not settings.include_prompt:
            # A single text has no use for segments, so segment 1 marks what isn't pooled:
            #   tokens         [CLS] query : a b [SEP]
            #   segment_ids      1     1   1 0 0   0
            mask = mask * (1 - inputs["segment_ids"])
            inputs["segment_ids"] = ops.zeros_like(mask)
        if settings.pooling == "cls" and settings.include_prompt:
            inputs["output_positions"] = ops.zeros_like(mask[:, :1])
            x = self.encoder(inputs, training=training)["sequence_output"][:, 0]
        else:
            sequence = self.encoder(inputs, training=training)["sequence_output"]
            x = pool(settings.pooling, sequence, mask)
        x = ops.cast(x, "float32")
        for stored, layer in zip(settings.dense, self.dense_layers, strict=True):
            x = layer(unit_length(x) if stored.normalizes_input else x)
        return (unit_length(x) if settings.normalize else x)[:, : settings.truncate_dim]

    @property
    def family_head(self) -> Head:
        return Head("", {})  # It reads no pooler, though it keeps one that it came with.

    @classmethod
    def shaped_like(cls, checkpoint: Checkpoint, **kwargs: Any) -> tuple[Self, Checkpoint]:
        return super().shaped_like(checkpoint, **{"pooler": checkpoint.has_pooler} | kwargs)

    def default_loss(self) -> NoReturn:
        raise InputError("Pass a loss on vectors to compile, or train with run_embedder.")

    def slots(self) -> list[Slot]:
        return self.encoder.slots() + self._dense_slots()

    def _dense_slots(self) -> list[Slot]:
        return [
            slot
            for index, layer in enumerate(self.dense_layers)
            for slot in slots_of(layer, [f"dense.{index}"], is_optional=False)
        ]
