"""BERT's input representation (section 3 of the paper, and figure 2)."""

from typing import Any

import keras
from keras import ops

from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers.parts import Roles, Tensor, initializer, layer_norm, serializable


@serializable
class BertEmbeddings(keras.Layer):
    """The sum of token, segment and position embeddings, then LayerNorm and dropout.

    Ids of any shape give vectors of that shape plus [hidden_size]. Segments default to 0, and
    positions count along the last axis. With a `type_vocab_size` of 1 or 0, both texts of a pair
    share one segment vector, or have none. With a `max_position_embeddings` of 0 there are no
    position vectors.
    """

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        *,
        max_position_embeddings: int = 512,
        type_vocab_size: int = 2,
        use_bias: bool = True,
        dropout: float = 0.1,
        layer_norm_eps: float = 1e-12,
        initializer_range: float = 0.02,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)

        def table(name: str, rows: int) -> keras.Variable:
            # No autocast: mixed precision would copy the whole table to read a few rows.
            shape, values = (rows, hidden_size), initializer(initializer_range)
            return self.add_weight(name=name, shape=shape, initializer=values, autocast=False)

        self.tokens = table("tokens", vocab_size)
        self.segments = table("segments", type_vocab_size) if type_vocab_size else None
        rows = max_position_embeddings
        self.positions = table("positions", rows) if rows else None
        self.norm = layer_norm(
            hidden_size, layer_norm_eps, center=use_bias, dtype=self.dtype_policy, name="norm"
        )
        self.dropout = Dropout(dropout, dtype=self.dtype_policy)
        self.built = True
        self.trainable = kwargs.get("trainable", True)  # Now that there is a layer to hand it to.

    def layers_by_role(self) -> Roles:
        tables = {"tokens": self.tokens, "segments": self.segments, "positions": self.positions}
        return tables | {"embeddings_norm": self.norm}

    def call(
        self,
        token_ids: Tensor,
        *,
        segment_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        training: bool | None = None,
    ) -> Tensor:
        summed = self.look_up(self.tokens, token_ids)
        if self.segments is not None:
            if segment_ids is None or self.segments.shape[0] == 1:
                segment_ids = ops.zeros_like(token_ids)
            summed += self.look_up(self.segments, segment_ids)
            if training:
                # This changes no value. Without it TensorFlow makes one op of the two additions,
                # whose order follows the buffer that is free first, and runs differ in rounding.
                summed = ops.maximum(summed, float("-inf"))
        if self.positions is not None:
            if position_ids is None:
                position_ids = ops.arange(ops.shape(token_ids)[-1])
            summed += self.look_up(self.positions, position_ids)
        return self.dropout(self.norm(summed), training=training)

    def look_up(self, table: keras.Variable, ids: Tensor) -> Tensor:
        """Reads a table's rows. An int8 export replaces this method."""
        return ops.take(table, ids, axis=0)
