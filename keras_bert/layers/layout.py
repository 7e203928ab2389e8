"""A batch's inputs, and where each of its tokens sits while the encoder works on it.

Every layer computes on a flat list of tokens, [tokens, width]. Only attention needs them in rows.
For the sequences `a a a`, `b` and `c c`, there are three ways to lay them out:

                        tokens               attention's rows       the batch's extra inputs
    padded              a a a b - - c c -    a a a / b - - / c c -
    packed, to train    a a a b c c          a a a / b c c          packed_tokens, token_slots
    unpadded, to infer  a a a b c c          a a a / b - - / c c -  real_tokens

`packed_tokens` (0 1 2 / 3 6 7) and `real_tokens` (0 1 2 3 6 7) index the flattened batch, and
`token_slots` (0 1 2 / 3 0 0 / 4 5 0) leads back. `keras_bert.data.packing` packs a batch.
Outputs return in the batch's own shape, so heads and losses never see the difference.
"""

import dataclasses
from collections.abc import Mapping
from typing import Self

from keras import ops

from keras_bert.errors import InputError
from keras_bert.layers.parts import Tensor

Size = int | Tensor  # A graph may learn a size only when it runs.

TOKEN_INPUTS = ("token_ids", "segment_ids", "padding_mask")
_POSITION_INPUTS = (
    *("mask_positions", "output_positions"),
    *("packed_tokens", "token_slots", "real_tokens"),
)
_IN_TRANSFORMERS = dict(
    zip(("input_ids", "token_type_ids", "attention_mask"), TOKEN_INPUTS, strict=True)
)


def as_inputs(inputs: Mapping[str, Tensor] | Tensor, most_axes: int = 2) -> dict[str, Tensor]:
    """Checks a model's inputs, and fills in the optional ones: one segment, and no padding."""
    tensors = dict(inputs) if isinstance(inputs, Mapping) else {"token_ids": inputs}
    expected = (
        "The inputs are a dict of token_ids, and optionally segment_ids and padding_mask, as "
        "BertTokenizer returns it."
    )
    if unknown := sorted(tensors.keys() - {*TOKEN_INPUTS, *_POSITION_INPUTS, "frozen_output"}):
        fixes = (
            f"Rename {key} to {_IN_TRANSFORMERS[key]}."
            if key in _IN_TRANSFORMERS
            else f"Leave out {key}."
            for key in unknown
        )
        raise InputError(f"{expected} {' '.join(fixes)}")
    if "token_ids" not in tensors or isinstance(inputs, list | tuple):
        raise InputError(expected)
    if getattr(tensors["token_ids"], "dtype", None) == "string":
        raise InputError(f"{expected} Tokenize the texts first.")
    ids = ops.cast(tensors["token_ids"], "int32")
    if not 2 <= len(ids.shape) <= most_axes:
        raise InputError(
            f"token_ids has the shape {tuple(ids.shape)}, and not [batch, length]. In tf.data, "
            "batch the texts before you tokenize them: rows.batch(32).map(...)."
        )
    segments, mask = tensors.get("segment_ids"), tensors.get("padding_mask")
    return tensors | {
        "token_ids": ids,
        "segment_ids": ops.zeros_like(ids) if segments is None else ops.cast(segments, "int32"),
        "padding_mask": ops.ones_like(ids) if mask is None else mask,
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttentionLayout:
    """How attention arranges a flat list of tokens in rows, and which of them see each other."""

    rows: tuple[Size, Size]  # Their number and length.
    mask: Tensor | None  # [rows, 1, length or 1, length]
    # Where the list has no padding: the token at each position of the rows, and the reverse.
    unpadding: tuple[Tensor, Tensor] | None = None

    @staticmethod
    def from_mask(
        inputs: Tensor, mask: Tensor | None, unpadding: tuple[Tensor, Tensor] | None = None
    ) -> "AttentionLayout":
        """Takes `MultiHeadAttention`'s arguments. The mask gives the shape of flat inputs."""
        mask = None if mask is None else _for_all_heads(mask)
        rows = ops.shape(mask)[::3] if len(inputs.shape) == 2 else ops.shape(inputs)[:2]
        return AttentionLayout(rows=rows, mask=mask, unpadding=unpadding)

    def pad(self, x: Tensor) -> Tensor:
        """[tokens, ...] -> [rows * length, ...]"""
        return ops.take(x, self.unpadding[0], axis=0) if self.unpadding else x

    def unpad(self, x: Tensor) -> Tensor:
        """[rows * length, ...] -> [tokens, ...]"""
        return ops.take(x, self.unpadding[1], axis=0) if self.unpadding else x

    def split_heads(self, qkv: Tensor, heads: int) -> list[Tensor]:
        """[tokens, 3 * heads * d] -> Q, K and V, each [rows, heads, length, d]."""
        (rows, length), d = self.rows, qkv.shape[-1] // (3 * heads)
        if not self.unpadding:
            by_token = ops.reshape(qkv, (rows, length, 3 * heads, d))
            return ops.split(ops.transpose(by_token, (0, 2, 1, 3)), 3, axis=1)
        # One gather pads, transposes and splits, each of which would be a pass over memory.
        tokens = ops.reshape(ops.cast(self.unpadding[0], "int32"), (rows, 1, length))
        queries = tokens * (3 * heads) + ops.arange(heads)[:, None]  # [rows, heads, length]
        vectors = ops.reshape(qkv, (-1, d))
        return [ops.take(vectors, queries + part * heads, axis=0) for part in range(3)]

    def join_heads(self, x: Tensor, heads: int) -> Tensor:
        """[rows, heads, length, d] -> [tokens, heads * d]"""
        length, d = self.rows[1], x.shape[-1]
        if not self.unpadding:
            return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, heads * d))
        slots = ops.cast(self.unpadding[1], "int32")[:, None]
        places = (slots // length * heads + ops.arange(heads)) * length + slots % length
        return ops.reshape(ops.take(ops.reshape(x, (-1, d)), places, axis=0), (-1, heads * d))


def _for_all_heads(mask: Tensor) -> Tensor:
    """[rows, keys] or [rows, queries, keys] -> [rows, 1, 1 or queries, keys]"""
    return ops.expand_dims(mask, (1, 2) if len(mask.shape) == 2 else 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchLayout(AttentionLayout):
    """The encoder's layout, which also leads from the batch to the list of tokens and back."""

    shape: tuple[Size, Size]  # The batch's: sequences and length.
    position_ids: Tensor  # [tokens]
    sequence_ids: Tensor  # [rows, length], equal for the tokens of one sequence in a row.
    packed_tokens: Tensor | None  # [tokens]: each one's index in the batch, or -1 for filler.
    token_slots: Tensor | None  # [sequences, length]: each one's index in the list.

    @classmethod
    def of(cls, inputs: Mapping[str, Tensor]) -> Self:
        sequences, length = rows = shape = ops.shape(inputs["token_ids"])
        mask = sequence_ids = ops.cast(inputs["padding_mask"], "int32")
        tokens = slots = unpadding = None
        if "real_tokens" in inputs:
            tokens = inputs["real_tokens"]
            indices = ops.arange(ops.shape(tokens)[0])
            unpadding = ops.scatter(tokens[:, None], indices, [sequences * length]), tokens
            slots = ops.reshape(unpadding[0], shape)
        elif "packed_tokens" in inputs:
            packed, slots = inputs["packed_tokens"], inputs["token_slots"]
            rows, tokens = ops.shape(packed), ops.reshape(packed, (-1,))
            sequence_ids = packed // length  # Filler belongs to sequence -1.
            mask = ops.equal(sequence_ids[:, :, None], sequence_ids[:, None, :])
        positions = ops.tile(ops.arange(length), [sequences]) if tokens is None else tokens % length
        return cls(
            rows=rows,
            mask=_for_all_heads(mask),
            unpadding=unpadding,
            shape=shape,
            position_ids=positions,
            sequence_ids=sequence_ids,
            packed_tokens=tokens,
            token_slots=slots,
        )

    def flatten(self, ids: Tensor) -> Tensor:
        """[sequences, length, ...] -> [tokens, ...]"""
        ids = ops.reshape(ids, (-1, *ids.shape[2:]))
        return ids if self.packed_tokens is None else ops.take(ids, self.packed_tokens, axis=0)

    def unflatten(self, vectors: Tensor) -> Tensor:
        """[tokens, width] -> [sequences, length, width]"""
        if self.token_slots is None:
            return ops.reshape(vectors, (*self.shape, vectors.shape[-1]))
        return ops.take(vectors, self.token_slots, axis=0)

    def locate(self, positions: Tensor) -> Tensor:
        """[sequences, n] positions in each sequence -> [sequences * n] indices of tokens"""
        sequences, length = self.shape
        indices = ops.reshape(positions + ops.arange(sequences)[:, None] * length, (-1,))
        if self.token_slots is None:
            return indices
        return ops.take(ops.reshape(self.token_slots, (-1,)), indices, axis=0)
