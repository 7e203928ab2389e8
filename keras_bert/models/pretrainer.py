"""BERT's two pre-training tasks (section 3.1 of the paper)."""

from collections.abc import Mapping
from typing import Any, Self

import keras
from keras import ops

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.errors import InputError
from keras_bert.keras_compat import losses
from keras_bert.layers import MaskedLMHead
from keras_bert.layers.layout import as_inputs
from keras_bert.layers.parts import Roles, Tensor, serializable
from keras_bert.models.encoder import BertEncoder
from keras_bert.models.with_head import ModelWithHead


@serializable
class BertPretrainer(ModelWithHead):
    """The masked language model and next-sentence prediction, or either alone.

    A fourth input, `mask_positions` [batch, masks], names the tokens to predict; without it all
    are. The outputs are `masked_lm_logits` [batch, masks, vocabulary] and `next_sentence_logits`
    [batch, 2], whose class 1 means that the second segment is random. Next-sentence prediction is
    on by default in the one family that has it, BERT itself.

    `keras_bert.pretraining_dataset` gives batches for `fit`.
    """

    task = "fill_mask"

    def __init__(
        self,
        encoder: BertEncoder,
        *,
        masked_lm: bool = True,
        next_sentence: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder, **kwargs)
        config = self.config
        if next_sentence is None:
            next_sentence = config.family.has_next_sentence
        if not (masked_lm or next_sentence):
            raise InputError("With masked_lm and next_sentence both off there is nothing to learn.")
        self.masked_lm_head = self.next_sentence_head = None
        if masked_lm:
            self.masked_lm_head = MaskedLMHead(
                config.vocab_size,
                embedding_size=config.embedding_width,
                activation=self._head_activation,
                use_bias=config.family.has_biases,
                layer_norm_eps=config.layer_norm_eps,
                initializer_range=config.initializer_range,
                dtype=self.dtype_policy,
                name="masked_lm",
            )
            self.masked_lm_head.build((None, config.hidden_size))
        if next_sentence:
            if not config.family.has_next_sentence:
                raise InputError(
                    f"{config.model_type} has no next-sentence task. Pass --next_sentence=false."
                )
            self._require_pooler()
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

    @property
    def objectives(self) -> dict[str, bool]:
        """Which of the two tasks the model has a head for."""
        return {
            "masked_lm": self.masked_lm_head is not None,
            "next_sentence": self.next_sentence_head is not None,
        }

    def default_loss(self) -> dict[str, keras.Loss]:
        return {
            f"{name}_logits": losses.cross_entropy(reduction="mean_with_sample_weight")
            for name, is_on in self.objectives.items()
            if is_on
        }

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self.objectives

    def layers_by_role(self) -> Roles:
        layers = {}
        if (head := self.masked_lm_head) is not None:
            layers = {"transform": head.dense, "transform_norm": head.norm, "output": head.bias}
        if self.next_sentence_head is not None:
            layers["next_sentence"] = self.next_sentence_head.dense
        return layers

    @classmethod
    def shaped_like(cls, checkpoint: Checkpoint, **kwargs: Any) -> tuple[Self, Checkpoint]:
        family = checkpoint.config.family
        if (decoder := family.head_tensor(cls.task, "decoder", "weight")) in checkpoint.tensors:
            raise InputError(
                f"{checkpoint.source}: {decoder} differs from the embedding table, as with "
                "tie_word_embeddings false. Use this model for any task but the masked language "
                "model, which ties the two."
            )
        return super().shaped_like(checkpoint, **kwargs)
