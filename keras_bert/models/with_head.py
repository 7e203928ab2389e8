"""What the models with a head share."""

from collections.abc import Mapping
from typing import Any

import keras
from absl import logging
from keras import ops

from keras_bert.checkpoints.pretrained import StoredWithHead
from keras_bert.errors import InputError
from keras_bert.keras_compat.losses import ReturnsLogits
from keras_bert.layers import BertPooling, ClassificationHead, parts
from keras_bert.layers.heads import Transform
from keras_bert.layers.layout import as_inputs
from keras_bert.layers.parts import Tensor
from keras_bert.models.encoder import BertEncoder


class ModelWithHead(StoredWithHead, ReturnsLogits):
    """A subclass names its `task`, builds its layers and defines `call`."""

    encoder: BertEncoder
    encoder_class = BertEncoder

    @property
    def returns_logits(self) -> bool:
        return super().returns_logits and bool(self.config.family.head_tensor(self.task))

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """Leaves out a pooler that the head doesn't read, which `fit` would warn about."""
        pooler = None if self.keeps_pooler else self.encoder.pooler
        unused = {id(weight) for weight in pooler.weights} if pooler else set()
        return [weight for weight in super().trainable_weights if id(weight) not in unused]

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Keras's `fit`. It drops the thresholds, which were set for the weights as they were."""
        if self.settings != self.settings.uncalibrated():
            logging.warning(
                "Training drops this model's scope, precision target and thresholds. To have them "
                "set again, retrain it with `keras-bert train --init_checkpoint`."
            )
            self.settings = self.settings.uncalibrated()
        return super().fit(*args, **kwargs)

    @property
    def _head_activation(self) -> str:
        """The family names either an activation, or the config's field that holds one."""
        return getattr(self.config, self.family_head.activation, self.family_head.activation)

    @property
    def _head_dropout(self) -> float:
        return self.config.dropout_rate(self.family_head.dropout)

    def _family_transform(self) -> Transform | None:
        """Returns the layers that the family has between the encoder and the head, if any."""
        config, head, dtype = self.config, self.family_head, self.dtype_policy
        if "transform" not in head.scopes:
            return None
        width, use_bias, norm = config.hidden_size, config.family.has_biases, None
        dense = parts.dense(
            width,
            width,
            config.initializer_range,
            activation=parts.activation(self._head_activation),
            use_bias=use_bias,
            dtype=dtype,
            name="transform_dense",
        )
        if "transform_norm" in head.scopes:
            norm = parts.layer_norm(
                width, config.layer_norm_eps, center=use_bias, dtype=dtype, name="transform_norm"
            )
        dropout = config.dropout_rate(head.input_dropout)
        return Transform(dense, norm, dropout, dtype=dtype, name="transform")

    def _transformed(self, vectors: Tensor, training: bool | None) -> Tensor:
        return vectors if self.transform is None else self.transform(vectors, training=training)

    def _linear_head(self, outputs: int, name: str, dropout: float | None = None) -> keras.Layer:
        config = self.config
        head = ClassificationHead(
            outputs,
            dropout=self._head_dropout if dropout is None else dropout,
            initializer_range=config.initializer_range,
            dtype=self.dtype_policy,
            name=name,
        )
        head.build((None, config.hidden_size))
        return head

    def _require_pooler(self) -> None:
        if self.encoder.pooler is None:
            raise InputError(
                f"{type(self).__name__} reads the pooler, and this encoder has none. Build it with "
                "pooler=True; a stored model without one has no trained head for this task."
            )


class SequenceModel(ModelWithHead):
    """A head on one vector for the whole sequence: the paper's C (section 4.1)."""

    def __init__(self, encoder: BertEncoder, **kwargs: Any) -> None:
        on_embedding = kwargs.pop("head_reads_embedding", False)
        super().__init__(encoder, **kwargs)
        if on_embedding:
            self.settings = self.settings.replace(head_reads_embedding=True, normalize=True)
        if self.family_head.has_pooler:
            self._require_pooler()
        self.transform = self._family_transform()
        self.token_mean = None
        if self.config.head_pooling == "mean":
            self.token_mean = BertPooling("mean", dtype=self.dtype_policy, name="token_mean")

    def pooled(self, inputs: Mapping[str, Tensor], training: bool | None) -> Tensor:
        """Returns [batch, width]."""
        return self._pool(self._encode(inputs, training), training)

    def _encode(
        self, inputs: Mapping[str, Tensor], training: bool | None, **requests: bool
    ) -> dict[str, Any]:
        """Where the head reads `[CLS]`, the last block computes no other token."""
        inputs = as_inputs(inputs)
        if self.token_mean is None:
            inputs["output_positions"] = ops.zeros_like(inputs["token_ids"][:, :1])
        return self.encoder(inputs, training=training, **requests)

    def _pool(self, outputs: Mapping[str, Tensor], training: bool | None) -> Tensor:
        if self.token_mean is not None:
            return self._transformed(self.token_mean(outputs["sequence_output"]), training)
        if self.family_head.has_pooler:
            return outputs["pooled_output"]
        return self._transformed(outputs["sequence_output"][:, 0], training)
