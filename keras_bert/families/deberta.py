"""DeBERTa-v3 and mDeBERTa (He et al. 2021), whose `model_type` is "deberta-v2".

Positions enter in attention alone. A score is the sum of three products: the query with the key,
the query with the key's relative position, and the key with the query's. That is disentangled
attention (section 3.1 of He et al. 2020).
"""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import keras
import numpy as np
from keras import ops

from keras_bert.config import Activation, BertConfig, Rate, Rule, one_of
from keras_bert.errors import InputError
from keras_bert.families import bert
from keras_bert.families.family import Family, Head, bert_block
from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers import MultiHeadAttention, TransformerBlock
from keras_bert.layers.parts import Roles, Tensor, initializer, layer_norm

OptionalCount = Annotated[int, Rule("a whole number", lambda x: isinstance(x, int))]  # -1: none.


@dataclasses.dataclass(frozen=True, kw_only=True)
class DebertaConfig(BertConfig):
    position_buckets: OptionalCount = 256  # On either side of a token.
    max_relative_positions: OptionalCount = -1  # Without one, `max_position_embeddings`.
    pooler_hidden_act: Activation = "gelu"
    pooler_dropout: Rate = 0.0
    legacy: Annotated[bool, one_of(True, False)] = True  # Which names the masked LM's head has.
    # Every v3 model has these values. They are stored, as `transformers` has other defaults.
    relative_attention: Annotated[bool, one_of(True)] = True
    position_biased_input: Annotated[bool, one_of(False)] = False
    pos_att_type: Annotated[str, one_of("p2c|c2p")] = "p2c|c2p"
    share_att_key: Annotated[bool, one_of(True)] = True
    norm_rel_ebd: Annotated[str, one_of("layer_norm")] = "layer_norm"

    @property
    def family(self) -> Family:
        return FAMILY if self.legacy else _WITH_NEW_NAMES


class RelativeEmbeddings(keras.Layer):
    """Rows of [batch, length] -> a vector for each offset of a key from its query.

    The result is [2 * length + 1, width], for the offsets from -length to length. Packing keeps a
    sequence's tokens side by side, so it serves every row.
    """

    def __init__(self, config: DebertaConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        farthest, buckets = config.max_relative_positions, config.position_buckets
        farthest = farthest if farthest > 0 else config.max_position_embeddings
        span, width = buckets if buckets > 0 else farthest, config.hidden_size
        self.reach = config.max_length  # Tokens that are farther apart are in different sequences.
        offsets = np.arange(-self.reach, self.reach + 1)
        if buckets > 0:
            offsets = np.sign(offsets) * _bucket(abs(offsets), buckets // 2, farthest)
        self.row_of_offset = np.clip(span - offsets, 0, 2 * span - 1).astype("int32")
        values = initializer(config.initializer_range)
        self.table = self.add_weight(
            name="table", shape=(2 * span, width), initializer=values, autocast=False
        )
        self.norm = layer_norm(width, config.layer_norm_eps, dtype=self.dtype_policy, name="norm")
        self.built = True

    def layers_by_role(self) -> Roles:
        return {"relative_embeddings": self.table, "relative_norm": self.norm}

    def call(self, rows: Tensor) -> Tensor:
        length = ops.shape(rows)[1]
        offsets = ops.clip(ops.arange(2 * length + 1) - length, -self.reach, self.reach)
        indices = ops.take(self.row_of_offset, offsets + self.reach, axis=0)
        return self.norm(ops.take(self.table, indices, axis=0))


def _bucket(distances: np.ndarray, exact: int, farthest: int) -> np.ndarray:
    """A distance up to `exact` has its own bucket. From there on, buckets widen geometrically."""
    share = np.log(np.maximum(distances, exact) / exact) / np.log((farthest - 1) / exact)
    return np.where(distances <= exact, distances, np.ceil(share * (exact - 1)) + exact)


class DisentangledAttention(MultiHeadAttention):
    """Takes `RelativeEmbeddings`' vectors as its `attention_bias`, and makes the bias of them."""

    def __init__(self, num_heads: int, *, position_dropout: float, **kwargs: Any) -> None:
        super().__init__(num_heads, **kwargs)
        self.position_dropout = Dropout(position_dropout, dtype=self.dtype_policy)

    def with_positions(
        self, query: Tensor, key: Tensor, bias: Tensor | None, training: bool | None
    ) -> tuple[Tensor, Tensor]:
        if bias is None:
            raise InputError("A DeBERTa block needs its encoder's positions. Call the encoder.")
        # Positions go through the same projection as tokens do.
        projected = self.qkv(self.position_dropout(bias, training=training))
        as_query, as_key, _ = self.split_heads(projected, (1, ops.shape(bias)[0]))
        scale = (3 * query.shape[-1]) ** -0.5  # A score has three terms.
        to_position = _by_offset(query, as_key * scale)
        from_position = _by_offset(key, ops.flip(as_query * scale, axis=2))
        return query * 3**-0.5, to_position + ops.swapaxes(from_position, -1, -2)


def _by_offset(tokens: Tensor, vectors: Tensor) -> Tensor:
    """Returns [rows, heads, i, j]: token i's product with the vector of the offset j - i.

    Reading the products in rows that are one shorter shifts each row by one more, with no gather
    (Huang et al. 2018). For two tokens, whose products are with the offsets -2 to 2:

        a-2 a-1 a0 a1 a2        drop two,            a0  a1 | a2 b-2
        b-2 b-1 b0 b1 b2        read rows of four    b-1 b0 | b1 b2
    """
    rows, heads, length, _ = ops.shape(tokens)
    products = ops.matmul(tokens, ops.swapaxes(vectors, -1, -2))
    shifted = ops.reshape(products, (rows, heads, length * (2 * length + 1)))[:, :, length:]
    return ops.reshape(shifted, (rows, heads, length, 2 * length))[:, :, :, :length]


class DebertaBlock(TransformerBlock):
    def new_attention(
        self, num_heads: int, block_dropout: float, **kwargs: Any
    ) -> MultiHeadAttention:
        return DisentangledAttention(num_heads, position_dropout=block_dropout, **kwargs)


def _block(config: BertConfig, index: int, **kwargs: Any) -> TransformerBlock:
    return bert_block(config, index, DebertaBlock, **kwargs)


def _with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Fills in the switches as `transformers` does, whose defaults describe no v3 model."""
    values: dict[str, Any] = {
        "relative_attention": False,
        "position_biased_input": True,
        "pos_att_type": None,
        "share_att_key": False,
        "norm_rel_ebd": "none",
        "position_buckets": -1,
        **stored,
    }
    terms = values["pos_att_type"] or []
    terms = terms.lower().split("|") if isinstance(terms, str) else terms
    values["pos_att_type"] = "|".join(sorted({str(x).strip() for x in terms}, reverse=True))
    sizes = {**FAMILY.defaults, **values}
    width, heads = sizes["hidden_size"], sizes["num_attention_heads"]
    if values.get("pooler_hidden_size", width) != width:
        raise InputError(f"pooler_hidden_size is not hidden_size. Set it to {width}.")
    if "attention_head_size" in values and values["attention_head_size"] * heads != width:
        raise InputError(
            "attention_head_size is not hidden_size over num_attention_heads. Choose a DeBERTa-v3."
        )
    return values


def _on_pooler(name: str) -> Head:
    return Head(
        f"DebertaV2For{name}",
        {"transform": "pooler.dense", "output": "classifier"},
        activation="pooler_hidden_act",
        input_dropout="pooler_dropout",
    )


def _masked_lm(scope: str, transform: str) -> Head:
    scopes = {"transform": f"{transform}.dense", "transform_norm": f"{transform}.LayerNorm"}
    return Head("DebertaV2ForMaskedLM", scopes | {"output": scope, "decoder": f"{scope}.decoder"})


FAMILY: Family = Family(
    scope="deberta",
    encoder={
        **{k: x for k, x in bert.FAMILY.encoder.items() if k not in ("positions", "pooler")},
        "qkv": tuple(
            f"encoder.layer.{{}}.attention.self.{part}_proj" for part in ("query", "key", "value")
        ),
        "relative_embeddings": "encoder.rel_embeddings",
        "relative_norm": "encoder.LayerNorm",
    },
    heads={
        **bert.heads("DebertaV2"),
        "classification": _on_pooler("SequenceClassification"),
        "tagging": Head(
            "DebertaV2ForTokenClassification",
            {"output": "classifier"},
            dropout="hidden_dropout_prob",
        ),
        "multiple_choice": _on_pooler("MultipleChoice"),
        "fill_mask": _masked_lm("cls.predictions", "cls.predictions.transform"),
        "embedding": Head("DebertaV2Model", {}),
    },
    block=_block,
    relative_positions=RelativeEmbeddings,
    config_class=DebertaConfig,
    config_keys={"classifier_dropout": "cls_dropout"},
    constants={"type_vocab_size": 0},
    defaults={
        "vocab_size": 128100,
        "hidden_size": 1536,
        "num_hidden_layers": 24,
        "num_attention_heads": 24,
        "intermediate_size": 6144,
        "layer_norm_eps": 1e-7,
    },
    required={"type_vocab_size": 0, "conv_kernel_size": 0},
    normalize_config=_with_defaults,
)
_NEW_MASKED_LM = _masked_lm("lm_predictions.lm_head", "lm_predictions.lm_head")
_WITH_NEW_NAMES = dataclasses.replace(FAMILY, heads={**FAMILY.heads, "fill_mask": _NEW_MASKED_LM})
