"""ModernBERT (Warner et al. 2024): pre-norm, rotary positions, GeGLU and local attention."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import keras
import numpy as np
from keras import ops

from keras_bert.config import Activation, BertConfig, Count, DropoutRate, Rule, one_of
from keras_bert.errors import InputError
from keras_bert.families.family import Family, Head, bert_embeddings
from keras_bert.keras_compat.layers import Dropout
from keras_bert.layers import BertEmbeddings, ScaledDotProductAttention, parts
from keras_bert.layers.layout import BatchLayout
from keras_bert.layers.parts import Roles, Tensor

_BLOCK = "layers.{}"
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


Theta = Annotated[float, Rule("a number above 0", lambda x: isinstance(x, int | float) and x > 0)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModernBertConfig(BertConfig):
    local_attention: Count = 128  # A local layer's token sees half as many on either side.
    global_attn_every_n_layers: Count = 3
    global_rope_theta: Theta = 160_000.0
    local_rope_theta: Theta = 10_000.0
    embedding_dropout: DropoutRate = None
    classifier_pooling: Annotated[str, one_of("cls", "mean")] = "cls"
    classifier_activation: Activation = "gelu"

    @property
    def head_pooling(self) -> str:
        return self.classifier_pooling


class ModernBertBlock(keras.Layer):
    """Attention, then a gated feed-forward network. Each reads a LayerNorm of the residual.

    [tokens, width] -> [tokens, width], in float32 at any precision: the residual is never
    normalised, and a trained model's grows to tens of thousands. The call arguments are as in
    `TransformerBlock`.
    """

    def __init__(self, config: ModernBertConfig, index: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        width, inner, dtype = config.hidden_size, config.intermediate_size, self.dtype_policy
        stddev = config.initializer_range
        # Two outputs a block add up in the residual, whose size shouldn't depend on the depth.
        output_stddev = stddev / (2 * config.num_hidden_layers) ** 0.5

        def dense(name: str, inputs: int, units: int, stddev: float) -> keras.Layer:
            return parts.dense(inputs, units, stddev, use_bias=False, dtype=dtype, name=name)

        def norm(name: str) -> keras.Layer:
            return _norm(config, dtype=dtype, name=name)

        is_global = index % config.global_attn_every_n_layers == 0
        self.attention_norm = norm("attention_norm") if index else None  # The embeddings have one.
        self.qkv = dense("qkv", width, 3 * width, stddev)
        self.attention = RotaryAttention(
            config.num_attention_heads,
            theta=config.global_rope_theta if is_global else config.local_rope_theta,
            radius=None if is_global else config.local_attention // 2,
            dropout=config.attention_probs_dropout_prob,
            dtype=dtype,
            name="attention",
        )
        self.projection = dense("projection", width, width, output_stddev)
        self.attention_dropout = Dropout(config.attention_probs_dropout_prob, dtype=dtype)
        self.feed_forward_norm = norm("feed_forward_norm")
        self.intermediate_dense = dense("intermediate_dense", width, 2 * inner, stddev)
        self.activation = parts.activation(config.hidden_act)
        self.dropout = Dropout(config.hidden_dropout_prob, dtype=dtype)
        self.output_dense = dense("output_dense", inner, width, output_stddev)
        self.built = True

    def layers_by_role(self) -> Roles:
        return {
            "attention_norm": self.attention_norm,
            "qkv": self.qkv,
            "projection": self.projection,
            "feed_forward_norm": self.feed_forward_norm,
            "intermediate_dense": self.intermediate_dense,
            "output_dense": self.output_dense,
        }

    def call(
        self,
        inputs: Tensor,
        *,
        layout: BatchLayout,
        output_positions: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        x = ops.cast(inputs, "float32")
        qkv = self.qkv(x if self.attention_norm is None else self.attention_norm(x))
        attended, weights = self.attention(
            layout.pad(qkv),
            sequence_ids=layout.sequence_ids,
            position_ids=layout.pad(layout.position_ids),
            return_attention_scores=return_attention_scores,
            training=training,
        )
        attended = layout.unpad(attended)
        if output_positions is not None:
            x, attended = (ops.take(y, output_positions, axis=0) for y in (x, attended))
        attended = self.attention_dropout(self.projection(attended), training=training)
        x = x + ops.cast(attended, "float32")

        units, gates = ops.split(self.intermediate_dense(self.feed_forward_norm(x)), 2, axis=-1)
        gated = self.dropout(self.activation(units) * gates, training=training)  # GeGLU.
        x = x + ops.cast(self.output_dense(gated), "float32")
        return (x, weights) if return_attention_scores else x


def _rotated(x: Tensor, position_ids: Tensor, theta: float) -> Tensor:
    """Rotary positions (Su et al. 2021), for `x` of [tokens, heads, d].

    Units i and i + d/2 are a point in a plane, which turns by position / theta^(2i/d). A query's
    product with a key then depends on the distance between them, and not on where they are.
    """
    d = x.shape[-1]
    frequencies = 1 / (theta ** (np.arange(0, d, 2) / d)).astype("float32")
    angles = ops.cast(position_ids, "float32")[:, None, None] * frequencies  # [tokens, 1, d/2]
    cos, sin = ops.cast(ops.cos(angles), x.dtype), ops.cast(ops.sin(angles), x.dtype)
    first, second = ops.split(x, 2, axis=-1)
    return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _gaps(queries: Tensor, keys: Tensor) -> Tensor:
    """[..., queries] and [..., keys] -> how far apart each pair is, [..., queries, keys]."""
    return ops.abs(ops.expand_dims(queries, -1) - ops.expand_dims(keys, -2))


class RotaryAttention(keras.Layer):
    """[tokens, 3 * width] of queries, keys and values -> [tokens, width], and the weights.

    The tokens are those of `sequence_ids`, [rows, length]. A token sees those of its row that have
    its id and, with a `radius`, are at most that far away. The weights are [rows, heads, length,
    length]; a local layer has them only on request, as they grow with the length's square.
    """

    def __init__(
        self, num_heads: int, *, theta: float, radius: int | None, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.theta, self.radius = num_heads, theta, radius
        self.attend = ScaledDotProductAttention(dropout=dropout, dtype=self.dtype_policy)
        self.built = True

    def call(
        self,
        qkv: Tensor,
        *,
        sequence_ids: Tensor,
        position_ids: Tensor,
        return_attention_scores: bool = False,
        training: bool | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        width = qkv.shape[-1] // 3
        query, key, value = (
            ops.reshape(x, (-1, self.num_heads, width // self.num_heads))
            for x in ops.split(qkv, 3, axis=-1)
        )  # Each [tokens, heads, d].
        query, key = (_rotated(x, position_ids, self.theta) for x in (query, key))
        if self.radius is None or return_attention_scores:
            heads, weights = self._by_rows(query, key, value, sequence_ids, training)
        else:
            heads, weights = self._by_chunks(query, key, value, sequence_ids, training), None
        return ops.reshape(heads, (-1, width)), weights

    def _by_rows(
        self, query: Tensor, key: Tensor, value: Tensor, ids: Tensor, training: bool | None
    ) -> tuple[Tensor, Tensor]:
        rows, length = ops.shape(ids)
        is_seen = ops.equal(_gaps(ids, ids), 0)
        if self.radius is not None:
            positions = ops.arange(length)
            is_seen &= _gaps(positions, positions) <= self.radius
        qkv = [ops.reshape(x, (rows, length, *x.shape[1:])) for x in (query, key, value)]
        return self._attend(qkv, is_seen, training)

    def _by_chunks(
        self, query: Tensor, key: Tensor, value: Tensor, ids: Tensor, training: bool | None
    ) -> Tensor:
        """Each chunk of queries meets its own keys and a margin, so the cost is linear in length.

        With a radius of 2:    queries        0 1            2 3            4 -
                               keys       - - 0 1 2 3    0 1 2 3 4 -    2 3 4 - - -
        """
        (rows, length), radius = ops.shape(ids), self.radius or 0
        # A short row is one chunk with no margin. That is arithmetic, and not a branch, since an
        # exported graph learns the length only when it runs.
        is_long = length > 4 * radius
        is_long = int(is_long) if isinstance(is_long, bool) else ops.cast(is_long, "int32")
        size, margin = is_long * max(radius, 1) + (1 - is_long) * length, is_long * radius
        chunks = (length + size - 1) // size
        starts = ops.arange(chunks)[:, None] * size
        queries = starts + ops.arange(size)  # [chunks, size]: positions in a row.
        keys = starts + ops.arange(size + 2 * margin) - margin

        def take(x: Tensor, positions: Tensor) -> Tensor:
            """[tokens, ...] -> [rows * chunks, positions, ...]"""
            tokens = ops.arange(rows)[:, None, None] * length + ops.clip(positions, 0, length - 1)
            return ops.take(
                x, ops.reshape(tokens, (rows * chunks, ops.shape(positions)[1])), axis=0
            )

        is_near = _gaps(queries, keys) <= radius
        is_near &= ops.expand_dims((keys >= 0) & (keys < length), 1)
        ids = ops.reshape(ids, (-1,))
        is_seen = ops.equal(_gaps(take(ids, queries), take(ids, keys)), 0)
        is_seen &= ops.tile(is_near, (rows, 1, 1))
        qkv = [take(query, queries), take(key, keys), take(value, keys)]
        heads, _ = self._attend(qkv, is_seen, training)
        width = query.shape[1] * query.shape[2]
        return ops.reshape(heads, (rows, chunks * size, width))[:, :length]

    def _attend(
        self, qkv: list[Tensor], is_seen: Tensor, training: bool | None
    ) -> tuple[Tensor, Tensor]:
        """Takes and returns [groups, tokens, heads, d]."""
        heads, weights = self.attend(
            *(ops.transpose(x, (0, 2, 1, 3)) for x in qkv),
            attention_mask=ops.expand_dims(is_seen, 1),
            return_attention_scores=True,
            training=training,
        )
        return ops.transpose(heads, (0, 2, 1, 3)), weights


def _embeddings(config: ModernBertConfig, **kwargs: Any) -> BertEmbeddings:
    return bert_embeddings(config, dropout=config.dropout_rate("embedding_dropout"), **kwargs)


def _norm(config: BertConfig, **kwargs: Any) -> keras.Layer:
    return parts.layer_norm(config.hidden_size, config.layer_norm_eps, center=False, **kwargs)


def _head(name: str, **scopes: str) -> Head:
    """Every head starts with the masked language model's transform, and so with its weights."""
    scopes = {"transform": "head.dense", "transform_norm": "head.norm", **scopes}
    return Head(f"ModernBertFor{name}", scopes, activation="classifier_activation")


def _as_in_transformers_4(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Version 5 writes `layer_types` and `rope_parameters`, but both versions read 4's keys."""
    values = dict(stored)
    if values.get("sliding_window"):
        values["local_attention"] = 2 * values["sliding_window"]
    if kinds := values.get("layer_types"):
        period = [*kinds, _GLOBAL].index(_GLOBAL, 1)
        if kinds != [_LOCAL if index % period else _GLOBAL for index in range(len(kinds))]:
            raise InputError(
                f"layer_types is {kinds}. Choose a model whose first layer, and every nth after "
                f"it, has {_GLOBAL}."
            )
        values["global_attn_every_n_layers"] = period
    if values.get("local_rope_theta", 0) is None:
        values["local_rope_theta"] = values.get("global_rope_theta", 160_000.0)
    for kind, key in ((_GLOBAL, "global_rope_theta"), (_LOCAL, "local_rope_theta")):
        rotation = (values.get("rope_parameters") or {}).get(kind) or {}
        if rotation.keys() - {"rope_type", "rope_theta"} or (
            rotation.get("rope_type", "default") != "default"
        ):
            raise InputError(
                f"rope_parameters has {rotation}. Choose a model with the default rope_type."
            )
        if "rope_theta" in rotation:
            values[key] = rotation["rope_theta"]
    return values


FAMILY = Family(
    scope="model",
    encoder={
        "tokens": "embeddings.tok_embeddings",
        "embeddings_norm": "embeddings.norm",
        "attention_norm": f"{_BLOCK}.attn_norm",
        "qkv": f"{_BLOCK}.attn.Wqkv",
        "projection": f"{_BLOCK}.attn.Wo",
        "feed_forward_norm": f"{_BLOCK}.mlp_norm",
        "intermediate_dense": f"{_BLOCK}.mlp.Wi",
        "output_dense": f"{_BLOCK}.mlp.Wo",
        "final_norm": "final_norm",
    },
    heads={
        "classification": _head("SequenceClassification", output="classifier"),
        "question_answering": _head("QuestionAnswering", output="classifier"),
        "tagging": _head("TokenClassification", output="classifier"),
        "multiple_choice": _head("MultipleChoice", output="classifier"),
        "fill_mask": _head("MaskedLM", output="decoder", decoder="decoder"),
        "embedding": Head("ModernBertModel", {}),
    },
    embeddings=_embeddings,
    block=ModernBertBlock,
    final_norm=_norm,
    has_biases=False,
    config_class=ModernBertConfig,
    config_keys={
        "hidden_act": "hidden_activation",
        "hidden_dropout_prob": "mlp_dropout",
        "attention_probs_dropout_prob": "attention_dropout",
        "layer_norm_eps": "norm_eps",
    },
    constants={"type_vocab_size": 0},
    defaults={
        "vocab_size": 50368,
        "num_hidden_layers": 22,
        "intermediate_size": 1152,
        "max_position_embeddings": 8192,
        "layer_norm_eps": 1e-5,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
        "embedding_dropout": 0.0,
        "classifier_dropout": 0.0,
    },
    required={
        "attention_bias": False,
        "mlp_bias": False,
        "norm_bias": False,
        "classifier_bias": False,
        "decoder_bias": True,
        "rope_scaling": None,
    },
    normalize_config=_as_in_transformers_4,
    # GeGLU has three matrices for BERT's two, so two thirds of the units weigh the same.
    intermediate_size=lambda width: 4 * (2 * width // 3),
)
