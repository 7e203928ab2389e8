"""What stands on the encoder: pooling, and the heads, whose logits are float32 at any precision."""

from typing import Any, get_args

import keras
from keras import ops

from keras_bert.config import Pooling
from keras_bert.errors import InputError
from keras_bert.keras_compat.internals import KeepsChanges
from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers import parts
from keras_bert.layers.parts import Shape, Tensor, dense, flat, layer_norm, serializable, unflat

OFF_TOPIC_MEANS, OFF_TOPIC_WEIGHT = 32, 2.0  # Of a `ScopeHead`.


@serializable
class BertPooling(keras.Layer):
    """[batch, length, width] -> [batch, width]: `[CLS]`, or the mean or maximum of real tokens.

    The other modes are sentence-transformers'. Modes joined by "+", such as "cls+mean", give their
    vectors side by side. `mask` defaults to the Keras mask, which the encoder's `sequence_output`
    carries.
    """

    def __init__(self, mode: str = "cls", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if set(mode.split("+")) - set(get_args(Pooling)):
            raise InputError(f"The pooling {mode!r} is not one of {', '.join(get_args(Pooling))}.")
        self.mode = mode
        self.built = True

    def call(self, inputs: Tensor, *, mask: Tensor | None = None) -> Tensor:
        if self.mode == "cls":
            return inputs[:, 0]
        mask = ops.ones_like(inputs[:, :, 0]) if mask is None else mask
        return ops.cast(pool(self.mode, inputs, mask), self.compute_dtype)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None


def pool(modes: str, vectors: Tensor, mask: Tensor) -> Tensor:
    """Pools the tokens that `mask` marks, in float32. "cls" takes the first of them."""
    x, is_real = ops.cast(vectors, "float32"), ops.cast(ops.expand_dims(mask, -1), "float32")
    return ops.concatenate([_pool(mode, x, is_real) for mode in modes.split("+")], axis=-1)


def _pool(mode: str, x: Tensor, is_real: Tensor) -> Tensor:
    weights = is_real  # [batch, length, 1]
    if mode == "max":  # Below any activation, and still finite in float16.
        return ops.max(x * weights - 6e4 * (1.0 - weights), axis=1)
    if mode == "weightedmean":  # Scaled down, as the sum of 1 to 512 would overflow float16.
        weights = is_real * ops.cumsum(ops.ones_like(is_real), axis=1) / 256
    elif mode in ("cls", "lasttoken"):
        rank = 1.0 if mode == "cls" else ops.sum(is_real, axis=1, keepdims=True)
        weights = is_real * ops.cast(ops.equal(ops.cumsum(is_real, axis=1), rank), "float32")
    total = ops.maximum(ops.sum(weights, axis=1), 1 / 256)
    divisor = ops.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return ops.sum(x * weights, axis=1) / divisor


def unit_length(vectors: Tensor) -> Tensor:
    squares = ops.sum(ops.square(vectors), axis=-1, keepdims=True)
    return vectors * ops.rsqrt(ops.maximum(squares, 1e-24))


class ScopeHead(keras.Layer):
    """[batch, width] -> [batch, 1]: minus the squared Mahalanobis distance to the nearest class.

    The score falls further for a text that is nearer still to a group of off-topic examples. The
    weights come from `auto.scope`, and not from gradients.
    """

    def __init__(self, width: int, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.whitening = dense(width, width, 0.0, dtype="float32", name="whitening")
        self.means = dense(width, classes + OFF_TOPIC_MEANS, 0.0, dtype="float32", name="means")
        self.built, self.trainable = True, False

    def call(self, inputs: Tensor) -> Tensor:
        x = self.whitening(inputs)
        closeness = self.means(x)  # 2 x.m - |m|^2, which is |x|^2 - |x - m|^2.
        nearest = ops.max(closeness[:, : self.classes], axis=1, keepdims=True)
        lead = ops.max(closeness, axis=1, keepdims=True) - nearest
        return nearest - OFF_TOPIC_WEIGHT * lead - ops.sum(x * x, axis=1, keepdims=True)


class BagOfWordsHead(keras.Layer):
    """Token ids, [batch, length] -> [batch, labels]: a linear model of the text's TF-IDF vector.

    A token that occurs n times counts as the square root of n. The weights come from
    `auto.bag_of_words`, and not from gradients.
    """

    def __init__(self, vocab_size: int, labels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.logits, self.squared_norms = (
            self.add_weight(name=name, shape=(vocab_size, width), initializer="zeros")
            for name, width in (("logits", labels), ("squared_norms", 1))
        )
        self.built, self.trainable = True, False

    def call(self, token_ids: Tensor, padding_mask: Tensor) -> Tensor:
        is_real = ops.cast(ops.expand_dims(padding_mask, -1), "float32")  # [batch, length, 1]
        is_same = ops.equal(ops.expand_dims(token_ids, 1), ops.expand_dims(token_ids, 2))
        counts = ops.sum(ops.cast(is_same, "float32") * is_real, axis=1)  # [batch, length]
        weights = is_real * ops.expand_dims(ops.rsqrt(ops.maximum(counts, 1.0)), -1)
        squares = ops.sum(is_real * self.look_up(self.squared_norms, token_ids), axis=1)
        total = ops.sum(weights * self.look_up(self.logits, token_ids), axis=1)
        return total * ops.rsqrt(ops.maximum(squares, 1e-4))

    def look_up(self, table: keras.Variable, ids: Tensor) -> Tensor:
        """Reads a table's rows. An int8 export replaces this method."""
        return ops.take(table, ids, axis=0)


class Transform(keras.Layer):
    """What some families put before a head: dropout, a dense layer, and perhaps LayerNorm."""

    def __init__(
        self, dense: keras.Layer, norm: keras.Layer | None, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)
        self.dense, self.norm = dense, norm
        self.supports_masking = self.built = True

    def call(self, inputs: Tensor, *, training: bool | None = None) -> Tensor:
        x = self.dense(self.dropout(flat(inputs), training=training))
        return unflat(x if self.norm is None else self.norm(x), inputs)


@serializable
class ClassificationHead(KeepsChanges):
    """Dropout and a linear layer: [..., width] -> [..., num_outputs]."""

    def __init__(
        self,
        num_outputs: int,
        *,
        dropout: float = 0.1,
        initializer_range: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_outputs = num_outputs
        self.initializer_range = initializer_range
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, inputs_shape: Shape) -> None:
        self.dense = dense(
            inputs_shape[-1],
            self.num_outputs,
            self.initializer_range,
            dtype="float32",
            name="dense",
        )

    def call(self, inputs: Tensor, *, training: bool | None = None) -> Tensor:
        return unflat(self.dense(self.dropout(flat(inputs), training=training)), inputs)


@serializable
class SpanHead(KeepsChanges):
    """[batch, length, width] -> `start_logits` and `end_logits`, each [batch, length].

    Padding, by the Keras mask, gets a logit that no softmax notices, so a loss doesn't depend on
    the length of the batch.
    """

    def __init__(
        self, *, dropout: float = 0.0, initializer_range: float = 0.02, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # BERT has no dropout here, and even an idle layer would change its `.keras` files.
        self.dropout = Dropout(dropout, dtype=self.dtype_policy) if dropout else None
        self.initializer_range = initializer_range

    def build(self, inputs_shape: Shape) -> None:
        self.dense = dense(
            inputs_shape[-1], 2, self.initializer_range, dtype="float32", name="dense"
        )

    def call(
        self, inputs: Tensor, *, mask: Tensor | None = None, training: bool | None = None
    ) -> dict[str, Tensor]:
        if self.dropout is not None:
            inputs = self.dropout(inputs, training=training)
        logits = unflat(self.dense(flat(inputs)), inputs)  # [batch, length, 2]
        if mask is not None:
            logits = ops.where(ops.expand_dims(ops.cast(mask, "bool"), -1), logits, -1e4)
        return {"start_logits": logits[:, :, 0], "end_logits": logits[:, :, 1]}

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None


@serializable
class MaskedLMHead(KeepsChanges):
    """Dense, activation and LayerNorm, then the token embedding table and a bias.

    [..., width] -> [..., vocab_size]. The table is an argument of the call, so it stays tied
    through saving and loading: `head(vectors, encoder.embeddings.tokens)`. `use_bias` is for the
    dense layer and LayerNorm, and `embedding_size` is the table's width where that differs.
    """

    def __init__(
        self,
        vocab_size: int,
        *,
        embedding_size: int | None = None,
        activation: str = "gelu",
        use_bias: bool = True,
        layer_norm_eps: float = 1e-12,
        initializer_range: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.activation = parts.activation(activation)
        self.embedding_size = embedding_size
        self.use_bias = use_bias
        self.layer_norm_eps = layer_norm_eps
        self.initializer_range = initializer_range
        self.bias = self.add_weight(name="bias", shape=(vocab_size,), initializer="zeros")
        self.supports_masking = True

    def build(self, inputs_shape: Shape) -> None:
        width = inputs_shape[-1] or 0
        units, dtype, use_bias = self.embedding_size or width, self.dtype_policy, self.use_bias
        stddev, epsilon = self.initializer_range, self.layer_norm_eps
        self.dense = dense(width, units, stddev, use_bias=use_bias, dtype=dtype, name="dense")
        self.norm = layer_norm(units, epsilon, center=use_bias, dtype=dtype, name="norm")

    def call(self, inputs: Tensor, token_embeddings: Tensor) -> Tensor:
        x = self.norm(self.activation(self.dense(flat(inputs))))
        table = ops.cast(token_embeddings, self.compute_dtype)  # [vocab_size, width]
        logits = ops.add(ops.matmul(x, ops.transpose(table)), self.bias)
        return unflat(ops.cast(logits, "float32"), inputs)
