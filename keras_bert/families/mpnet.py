"""MPNet (Song et al. 2020): RoBERTa's heads, and a bias on attention by the tokens' distance."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_bert.config import BertConfig
from keras_bert.families import bert, roberta
from keras_bert.families.family import Family
from keras_bert.layers.parts import Roles, Tensor, initializer

_ATTENTION = "encoder.layer.{}.attention"

# MPNet's buckets, for keys on one side: a distance under 8 has its own, and from there on a new one
# starts at each factor of √2.
_BUCKET_STARTS = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]
_BUCKETS, _FARTHEST = len(_BUCKET_STARTS) + 1, _BUCKET_STARTS[-1]


class RelativePositionBias(keras.Layer):
    """MPNet's learned score for each head and distance, as in section 2.1 of Raffel et al. 2020.

    Rows of [batch, length] give [heads, length, length]. Packing keeps a sequence's tokens side by
    side, so one bias serves every row.
    """

    def __init__(self, config: BertConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})  # As the scores are.
        shape = (2 * _BUCKETS, config.num_attention_heads)
        values = initializer(config.initializer_range)
        self.table = self.add_weight(name="table", shape=shape, initializer=values)
        self.built = True

    def layers_by_role(self) -> Roles:
        return {"position_bias": self.table}

    def call(self, rows: Tensor) -> Tensor:
        # key - query   -13 -12 -11 ... -1  0  1 ... 11 12 13
        # bucket          9   9   8 ...  1  0 17 ... 24 25 25
        offsets = np.arange(-_FARTHEST, _FARTHEST + 1)
        buckets = np.digitize(abs(offsets), _BUCKET_STARTS) + _BUCKETS * (offsets > 0)
        by_offset = ops.take(self.table, buckets.astype("int32"), axis=0)
        positions = ops.arange(ops.shape(rows)[1])
        offset = ops.clip(positions[None, :] - positions[:, None], -_FARTHEST, _FARTHEST)
        return ops.transpose(ops.take(by_offset, offset + _FARTHEST, axis=0), (2, 0, 1))


FAMILY = Family(
    scope="mpnet",
    encoder={
        **{role: scope for role, scope in bert.FAMILY.encoder.items() if role != "segments"},
        "position_bias": "encoder.relative_attention_bias",
        "qkv": tuple(f"{_ATTENTION}.attn.{part}" for part in "qkv"),
        "projection": f"{_ATTENTION}.attn.o",
        "attention_norm": f"{_ATTENTION}.LayerNorm",
    },
    heads=roberta.heads("MPNet"),
    relative_positions=RelativePositionBias,
    config_class=roberta.RobertaConfig,
    # `transformers` takes the padding's id to be 1, whatever the config says.
    constants={"type_vocab_size": 0, "classifier_dropout": None, "pad_token_id": 1},
    defaults={"max_position_embeddings": 514},
    required={"relative_attention_num_buckets": 32},
)
