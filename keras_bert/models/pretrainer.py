"""BERT's two pre-training tasks."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_bert.checkpoints.checkpoint import MASKED_LM_BIAS, Checkpoint
from keras_bert.checkpoints.huggingface import UNTIED_DECODER
from keras_bert.checkpoints.loader import Slot, slots_of
from keras_bert.errors import InputError
from keras_bert.layers import MaskedLMHead
from keras_bert.layers.parts import Tensor, serializable
from keras_bert.models.encoder import BertEncoder
from keras_bert.models.layout import as_inputs
from keras_bert.models.with_head import ModelWithHead


@serializable
class BertPretrainer(ModelWithHead):
    """The masked language model and next-sentence prediction, or either alone.

    A fourth input, `mask_positions` [batch, masks], names the tokens to predict; without it all
    are. The outputs are `masked_lm_logits` [batch, masks, vocabulary] and `next_sentence_logits`
    [batch, 2], whose class 1 means that the second segment is random.

    `keras_bert.pretraining_dataset` gives batches for `fit`.
    """

    _task = "fill_mask"

    def __init__(
        self,
        encoder: BertEncoder,
        *,
        masked_lm: bool = True,
        next_sentence: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, **kwargs)
        if not (masked_lm or next_sentence):
            raise InputError("With masked_lm and next_sentence both off there is nothing to learn.")
        config = self.config
        self.masked_lm_head = self.next_sentence_head = None
        if masked_lm:
            self.masked_lm_head = MaskedLMHead(
                config.vocab_size,
                activation=config.hidden_act,
                layer_norm_eps=config.layer_norm_eps,
                initializer_range=config.initializer_range,
                dtype=self.dtype_policy,
                name="masked_lm",
            )
            self.masked_lm_head.build((None, config.hidden_size))
        if next_sentence:
            self.next_sentence_head = self._linear_head(2, "next_sentence", dropout=0.0)

    def call(self, inputs: Mapping[str, Tensor], training: bool | None = None) -> dict[str, Tensor]:
        inputs = as_inputs(inputs)
        positions = inputs.pop("mask_positions", None)
        if positions is not None:  # [CLS] goes first, for the pooler.
            inputs["output_positions"] = ops.pad(ops.cast(positions, "int32"), [[0, 0], [1, 0]])
        encoded = self.encoder(inputs, training=training)

        outputs = {}
        if self.masked_lm_head is not None:
            vectors = encoded["sequence_output"][:, 0 if positions is None else 1 :]
            table = self.encoder.embeddings.tokens.value
            outputs["masked_lm_logits"] = self.masked_lm_head(vectors, table)
        if self.next_sentence_head is not None:
            outputs["next_sentence_logits"] = self.next_sentence_head(encoded["pooled_output"])
        return outputs

    def _default_loss(self) -> Any:
        return {
            f"{name}_logits": keras.losses.SparseCategoricalCrossentropy(
                from_logits=True, reduction="mean_with_sample_weight"
            )
            for name, is_on in self._arguments().items()
            if is_on
        }

    def _arguments(self) -> dict[str, Any]:
        return {
            "masked_lm": self.masked_lm_head is not None,
            "next_sentence": self.next_sentence_head is not None,
        }

    @classmethod
    def _stored_arguments(cls, checkpoint: Checkpoint, given: dict[str, Any]) -> dict[str, Any]:
        if UNTIED_DECODER in checkpoint.tensors:
            raise InputError(
                f"{checkpoint.source}: {UNTIED_DECODER} differs from the embedding table, to which "
                "BERT ties it. Only the encoder of this model can be used."
            )
        return {}

    @classmethod
    def _reads_pooler(cls, arguments: dict[str, Any]) -> bool:
        return arguments.get("next_sentence", True)

    def _slots(self) -> list[Slot]:
        slots = self.encoder._slots()
        if (head := self.masked_lm_head) is not None:
            slots += slots_of(head.dense, "cls.predictions.transform.dense")
            slots += slots_of(head.norm, "cls.predictions.transform.LayerNorm")
            slots.append(Slot((MASKED_LM_BIAS,), head.bias))
        if self.next_sentence_head is not None:
            slots += slots_of(self.next_sentence_head.dense, "cls.seq_relationship")
        return slots
