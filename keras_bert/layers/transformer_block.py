"""One layer of the Transformer encoder (section 3.1 of Vaswani et al. 2017)."""

from typing import Any

from keras import ops

from keras_bert.keras_compat.internals import KeepsChanges
from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers import parts
from keras_bert.layers.attention import MultiHeadAttention
from keras_bert.layers.layout import AttentionLayout
from keras_bert.layers.parts import Shape, Tensor, dense, flat, layer_norm, serializable, unflat


@serializable
class TransformerBlock(KeepsChanges):
    """Self-attention, then a feed-forward network; after each, dropout, a residual and LayerNorm.

    >>> import keras
    >>> block = TransformerBlock(num_heads=4, intermediate_size=128)
    >>> tuple(block(keras.ops.ones((2, 5, 32))).shape)
    (2, 5, 32)

    The call arguments are `MultiHeadAttention`'s. With `output_positions`, all that follows the
    attention weights, three quarters of the work, is done for those tokens alone.
    """

    def __init__(
        self,
        num_heads: int,
        intermediate_size: int,
        *,
        activation: str = "gelu",
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
        layer_norm_eps: float = 1e-12,
        initializer_range: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.intermediate_size = intermediate_size
        self.activation = parts.activation(activation)
        self.layer_norm_eps = layer_norm_eps
        self.initializer_range = initializer_range
        self.attention = self.new_attention(
            num_heads,
            block_dropout=dropout,
            dropout=attention_dropout,
            initializer_range=initializer_range,
            dtype=self.dtype_policy,
            name="attention",
        )
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def new_attention(
        self, num_heads: int, block_dropout: float, **kwargs: Any
    ) -> MultiHeadAttention:
        """A family's subclass may return another kind of attention."""
        return MultiHeadAttention(num_heads, **kwargs)

    def build(self, inputs_shape: Shape) -> None:
        width, inner = inputs_shape[-1], self.intermediate_size
        stddev, epsilon, dtype = self.initializer_range, self.layer_norm_eps, self.dtype_policy
        self.attention.build(inputs_shape)
        self.attention_norm = layer_norm(width, epsilon, dtype=dtype, name="attention_norm")
        self.intermediate_dense = dense(width, inner, stddev, dtype=dtype, name="expand")
        self.output_dense = dense(inner, width or 0, stddev, dtype=dtype, name="contract")
        self.output_norm = layer_norm(width, epsilon, dtype=dtype, name="output_norm")
        # Keras stores a layer under the first of its attributes in the alphabet, so these two names
        # are part of the format of `.keras` and `.weights.h5` files.
        self.expand, self.contract = self.intermediate_dense, self.output_dense

    def layers_by_role(self) -> parts.Roles:
        return {
            "qkv": self.attention.qkv,
            "projection": self.attention.projection,
            "attention_norm": self.attention_norm,
            "intermediate_dense": self.intermediate_dense,
            "output_dense": self.output_dense,
            "output_norm": self.output_norm,
        }

    def call(
        self,
        inputs: Tensor,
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
    ) -> Tensor | tuple[Tensor, Tensor]:
        attended, weights = self.attention(
            inputs,
            attention_mask=mask if attention_mask is None else attention_mask,
            attention_bias=attention_bias,
            use_causal_mask=use_causal_mask,
            output_positions=output_positions,
            unpadding=unpadding,
            layout=layout,
            return_attention_scores=True,
            training=training,
        )
        x = flat(inputs)  # [tokens, width]
        if output_positions is not None:
            x = ops.take(x, output_positions, axis=0)
        x = self.attention_norm(x + self.dropout(flat(attended), training=training))
        transformed = self.output_dense(self.activation(self.intermediate_dense(x)))
        x = self.output_norm(x + self.dropout(transformed, training=training))
        outputs = unflat(x, attended)
        return (outputs, weights) if return_attention_scores else outputs
