"""Attention, as in section 3.2 of Vaswani et al. 2017."""

from typing import Any

import keras
from keras import ops

from keras_bert.errors import InputError
from keras_bert.keras_compat.internals import KeepsChanges
from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers.layout import AttentionLayout, Size
from keras_bert.layers.parts import Shape, Tensor, dense, flat, serializable, unflat

# Added to a masked key's score, which gives that key a weight of exactly 0 in float32. Even twice
# over it is finite in float16, in which a phone's GPU computes a float32 graph.
_MASKED = -3e4


@serializable
class ScaledDotProductAttention(keras.Layer):
    """softmax(QKᵀ / √d) V, with the softmax in float32 at any precision.

    `query` is [..., queries, d], `key` [..., keys, d] and `value` [..., keys, width].
    `attention_mask` broadcasts to [..., queries, keys], and is true where a query sees a key.
    `attention_bias` broadcasts likewise, and is added to the scores.
    """

    def __init__(self, *, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)
        self.built = True

    def call(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        attention_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        use_causal_mask: bool = False,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        scores = ops.matmul(query * query.shape[-1] ** -0.5, ops.swapaxes(key, -1, -2))
        scores = ops.cast(scores, "float32")  # [..., queries, keys]
        if attention_bias is not None:
            scores += ops.cast(attention_bias, "float32")
        if attention_mask is not None:
            scores += (1.0 - ops.cast(attention_mask, "float32")) * _MASKED
        if use_causal_mask:
            queries, keys = ops.shape(scores)[-2:]
            is_later = ops.arange(keys)[None, :] > ops.arange(queries)[:, None]
            scores += ops.cast(is_later, "float32") * _MASKED
        weights = ops.cast(ops.softmax(scores), self.compute_dtype)
        outputs = ops.matmul(self.dropout(weights, training=training), value)
        return (outputs, weights) if return_attention_scores else outputs


@serializable
class MultiHeadAttention(KeepsChanges):
    """Self-attention, or cross-attention to a `context` of the same width.

    >>> attention = MultiHeadAttention(num_heads=4)
    >>> tuple(attention(keras.ops.ones((2, 5, 32)), use_causal_mask=True).shape)
    (2, 5, 32)

    Call arguments:
        inputs: [batch, queries, width].
        context: [batch, keys, width].
        attention_mask: [batch, keys] for padding, or [batch, queries, keys] for any pattern, such
            as the blocks of packed rows. The default is the keys' Keras mask.
        attention_bias: [heads, queries, keys], to add to the scores.
        output_positions: [n] indices into batch * queries. The result is then [n, width].
        layout: for flat inputs, [tokens, width], their rows and mask. A flat input may also take
            its shape from `attention_mask`, with the layout's `unpadding` if it holds no padding.
        return_attention_scores: also returns the weights, [batch, heads, queries, keys].
    """

    def __init__(
        self,
        num_heads: int,
        *,
        dropout: float = 0.0,
        initializer_range: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.initializer_range = initializer_range
        self.attend = ScaledDotProductAttention(dropout=dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, inputs_shape: Shape) -> None:
        width = inputs_shape[-1] or 0
        if not width or width % self.num_heads:
            raise InputError(f"A width of {width} doesn't divide into {self.num_heads} heads.")
        stddev, dtype = self.initializer_range, self.dtype_policy
        # One large multiplication beats three small ones. With two heads:
        #   a token's outputs    q0 q1 k0 k1 v0 v1    each of width / 2
        #   `split_heads`        [q0 q1] [k0 k1] [v0 v1]
        self.qkv = dense(width, 3 * width, stddev, dtype=dtype, name="qkv")
        self.projection = dense(width, width, stddev, dtype=dtype, name="projection")

    def call(
        self,
        inputs: Tensor,
        context: Tensor | None = None,
        *,
        attention_mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        use_causal_mask: bool = False,
        output_positions: Tensor | None = None,
        unpadding: tuple[Tensor, Tensor] | None = None,
        layout: AttentionLayout | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        mask: Tensor | None = None,
        context_mask: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        if attention_mask is None:
            attention_mask = mask if context is None else context_mask
        layout = layout or AttentionLayout.from_mask(inputs, attention_mask, unpadding)

        query, key, value = layout.split_heads(self.qkv(flat(inputs)), self.num_heads)
        if context is not None:
            _, key, value = self.split_heads(self.qkv(flat(context)), ops.shape(context)[:2])
        query, attention_bias = self.with_positions(query, key, attention_bias, training)
        heads, weights = self.attend(
            query,
            key,
            value,
            attention_mask=layout.mask,
            attention_bias=attention_bias,
            use_causal_mask=use_causal_mask,
            return_attention_scores=True,
            training=training,
        )
        joined = layout.join_heads(heads, self.num_heads)  # [tokens, width]
        if output_positions is None:
            outputs = unflat(self.projection(joined), inputs)
        else:
            outputs = self.projection(ops.take(joined, output_positions, axis=0))
        return (outputs, weights) if return_attention_scores else outputs

    def split_heads(self, x: Tensor, rows: tuple[Size, Size]) -> list[Tensor]:
        """[batch * length, 3 * width] -> Q, K and V, each [batch, heads, length, width / heads]."""
        return AttentionLayout(rows=rows, mask=None).split_heads(x, self.num_heads)

    def with_positions(
        self, query: Tensor, key: Tensor, bias: Tensor | None, training: bool | None
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the queries and the bias on their scores, which a subclass may compute."""
        return query, bias
