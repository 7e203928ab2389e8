"""ALBERT (Lan et al. 2019): narrow embeddings, and one block that runs at every depth."""

import dataclasses
from typing import Any

from keras_bert.config import BertConfig, Count
from keras_bert.families import bert
from keras_bert.families.family import Family, Head, bert_embeddings
from keras_bert.layers import BertEmbeddings
from keras_bert.layers.parts import Roles, Tensor, dense

_BLOCK = "encoder.albert_layer_groups.0.albert_layers.0"


@dataclasses.dataclass(frozen=True, kw_only=True)
class FactorizedConfig(BertConfig):
    embedding_size: Count = 128

    @property
    def embedding_width(self) -> int:
        return self.embedding_size


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlbertConfig(FactorizedConfig):
    @property
    def num_blocks(self) -> int:
        return 1


class FactorizedEmbeddings(BertEmbeddings):
    """BERT's embeddings at a width of their own, and a dense layer to the blocks' (section 3.1)."""

    def __init__(self, vocab_size: int, embedding_size: int, *, units: int, **kwargs: Any) -> None:
        super().__init__(vocab_size, embedding_size, **kwargs)
        stddev, dtype = kwargs["initializer_range"], self.dtype_policy
        self.projection = dense(embedding_size, units, stddev, dtype=dtype, name="projection")

    def layers_by_role(self) -> Roles:
        return super().layers_by_role() | {"embeddings_projection": self.projection}

    def call(
        self,
        token_ids: Tensor,
        *,
        segment_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        training: bool | None = None,
    ) -> Tensor:
        narrow = super().call(
            token_ids, segment_ids=segment_ids, position_ids=position_ids, training=training
        )
        return self.projection(narrow)


def factorized_embeddings(config: BertConfig, **kwargs: Any) -> BertEmbeddings:
    return bert_embeddings(config, FactorizedEmbeddings, units=config.hidden_size, **kwargs)


FAMILY = Family(
    scope="albert",
    encoder={
        **bert.FAMILY.encoder,
        "embeddings_projection": "encoder.embedding_hidden_mapping_in",
        "qkv": tuple(f"{_BLOCK}.attention.{part}" for part in ("query", "key", "value")),
        "projection": f"{_BLOCK}.attention.dense",
        "attention_norm": f"{_BLOCK}.attention.LayerNorm",
        "intermediate_dense": f"{_BLOCK}.ffn",
        "output_dense": f"{_BLOCK}.ffn_output",
        "output_norm": f"{_BLOCK}.full_layer_layer_norm",
        "pooler": "pooler",
    },
    heads={
        **bert.heads("Albert"),
        "fill_mask": Head(
            "AlbertForMaskedLM",
            {
                "transform": "predictions.dense",
                "transform_norm": "predictions.LayerNorm",
                "output": "predictions",
                "decoder": "predictions.decoder",
            },
        ),
    },
    embeddings=factorized_embeddings,
    config_class=AlbertConfig,
    config_keys={"classifier_dropout": "classifier_dropout_prob"},
    defaults={
        "vocab_size": 30000,
        "hidden_size": 4096,
        "num_attention_heads": 64,
        "intermediate_size": 16384,
        "hidden_act": "gelu_new",
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
        "classifier_dropout": 0.1,
    },
    required={**bert.FAMILY.required, "num_hidden_groups": 1, "inner_group_num": 1},
)
