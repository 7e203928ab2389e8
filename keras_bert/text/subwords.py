"""The subword models beside WordPiece, as a `tokenizer.json` describes them.

These records need no TensorFlow. `subword_ops.py` turns each into graph code.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

from keras_bert.text import tokenizer_json
from keras_bert.text.tokenizer_json import Json, Unsupported, require, steps

# Tokens spell each byte as a printable character: itself, or one from U+0100 on. So "Ġ" is " ".
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTES = {chr(b): b for b in _PRINTABLE} | {chr(0x100 + i): b for i, b in enumerate(_OTHERS)}
_NEVER_IN_UTF8 = {0xC0, 0xC1, *range(0xF5, 0x100)}

_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _adds_prefix_space(backend: Json) -> bool:
    """Refuses any way to find words but GPT-2's."""
    splitters = steps(backend, "piece_normalizer") + steps(backend, "pre_tokenizer")
    kinds = [step["type"] for step in splitters]
    if kinds == ["ByteLevel"]:
        require(splitters[0], use_regex=True)
        return bool(splitters[0].get("add_prefix_space"))
    if kinds in (["Split"], ["PrefixSpace", "Split"]) and backend["model"].get("byte_level"):
        require(splitters[-1], behavior="Isolated", invert=False)
        if (pattern := tokenizer_json.pattern(splitters[-1])) != _GPT2_PATTERN:
            raise Unsupported(f"the pre_tokenizer Split, with the pattern {pattern!r}")
        return len(kinds) == 2
    raise Unsupported(f"BPE with the pre_tokenizer {' and '.join(kinds) or None}")


@dataclasses.dataclass(frozen=True)
class Bpe:
    """Byte-level BPE, of RoBERTa and ModernBERT (Radford et al. 2019, section 2.2).

    Attributes:
        merges: the pairs of tokens that join, the first before all others.
        normalizers: the steps before it, as `tokenizer.json` has them.
        add_prefix_space: whether a text's first word is spelt as if it followed a space.
        trim_offsets: whether a token's offsets leave out its spaces.
    """

    merges: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)
    normalizers: tuple[Json, ...] = dataclasses.field(default=(), repr=False, hash=False)
    add_prefix_space: bool = False
    trim_offsets: bool = False

    @classmethod
    def from_json(cls, backend: Json) -> Self:
        model, add_prefix_space = backend["model"], _adds_prefix_space(backend)
        require(model, dropout=0, continuing_subword_prefix="", end_of_word_suffix="")
        require(model, ignore_merges=False)
        for character, byte in BYTES.items():
            if character not in model["vocab"] and byte not in _NEVER_IN_UTF8:
                raise Unsupported(f"BPE with no token for the byte {byte:#04x}")
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        merges = tuple((left, right) for left, right in pairs)
        if missing := {left + right for left, right in merges} - model["vocab"].keys():
            raise ValueError(f"a merge makes {min(missing)!r}, which is no token")
        trims = any(step.get("trim_offsets") for step in steps(backend, "post_processor"))
        return cls(merges, tokenizer_json.read_normalizers(backend), add_prefix_space, trims)

    def to_json(self, tokens: Sequence[str]) -> Json:
        return {
            "pre_tokenizer": self.byte_level_step(),
            "decoder": self.byte_level_step(),
            "model": {
                "type": "BPE",
                "vocab": {token: index for index, token in enumerate(tokens) if token},
                "merges": self.merges,
            },
        }

    def byte_level_step(self) -> Json:
        flags = {"add_prefix_space": self.add_prefix_space, "trim_offsets": self.trim_offsets}
        return {"type": "ByteLevel", "use_regex": True, **flags}

    @staticmethod
    def decode(token: str) -> bytes:
        """Returns the bytes that a token stands for, which may be part of a character."""
        is_bytes = BYTES.keys() >= set(token)
        return bytes(map(BYTES.__getitem__, token)) if is_bytes else token.encode()

    def last_merges(self) -> dict[str, int]:
        """Returns each token that merging can make, with the rank of the merge that completes it.

        SentencePiece joins any two neighbours that spell a token, and BPE only a listed pair. But
        neighbours have merged just as their letters would alone. So with these tokens and ranks,
        the two agree on every text. Here "abc" is left out, since "a" and "b" join first:

        >>> Bpe(merges=(("a", "b"), ("b", "c"), ("a", "bc"))).last_merges()
        {'ab': 0, 'bc': 1}
        """
        ranks = {pair: rank for rank, pair in enumerate(self.merges)}
        never, last = len(self.merges), {}
        for token in dict.fromkeys(left + right for left, right in self.merges):
            parts, rank = list(token), never
            while len(parts) > 1:
                pair_ranks = [ranks.get(pair, never) for pair in itertools.pairwise(parts)]
                if (rank := min(pair_ranks)) == never:
                    break
                place = pair_ranks.index(rank)
                parts[place : place + 2] = [parts[place] + parts[place + 1]]
            if rank < never:
                last[token] = rank
        return last


# What a piece starts with when it follows a space.
SPACE_MARK = "▁"


def _splits_at_spaces(backend: Json) -> bool:
    """Refuses any way to find words but SentencePiece's."""
    splitters = steps(backend, "piece_normalizer") + steps(backend, "pre_tokenizer")
    kinds = [step["type"] for step in splitters]
    if kinds == ["Metaspace", "Split"] and splitters[1]["pattern"] == {"String": SPACE_MARK}:
        require(splitters.pop(), behavior="MergedWithNext", invert=False)
    elif kinds not in (["Metaspace"], ["WhitespaceSplit", "Metaspace"]):
        raise Unsupported(f"Unigram with the pre_tokenizer {' and '.join(kinds) or None}")
    require(splitters[-1], replacement=SPACE_MARK, add_prefix_space=True, split=True)
    require(splitters[-1], prepend_scheme="always", prepend="always")
    return len(splitters) == 2 or splitters[-1].get("whitespace_match") == "any_unicode"


@dataclasses.dataclass(frozen=True)
class Unigram:
    """SentencePiece's unigram model, of XLM-R, CamemBERT and ALBERT (Kudo 2018).

    Attributes:
        scores: each piece's log probability, by id. Tokens beyond these are added ones.
        unk_id: the id for a run of characters that are in no piece.
        normalizers: the steps before it, as `tokenizer.json` has them.
        splits_at_spaces: whether any run of white space is one mark, or else each space is one.
    """

    scores: tuple[float, ...] = dataclasses.field(repr=False)
    unk_id: int
    normalizers: tuple[Json, ...] = dataclasses.field(default=(), repr=False, hash=False)
    splits_at_spaces: bool = True

    @classmethod
    def from_json(cls, backend: Json) -> Self:
        model, splits_at_spaces = backend["model"], _splits_at_spaces(backend)
        require(model, byte_fallback=False)
        scores = tuple(float(score) for _, score in model["vocab"])
        if model.get("unk_id") not in range(len(scores)):
            raise Unsupported("Unigram without an unk_id")
        normalizers = tokenizer_json.read_normalizers(backend)
        return cls(scores, model["unk_id"], normalizers, splits_at_spaces)

    def to_json(self, tokens: Sequence[str]) -> Json:
        marks = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": "always"}
        split = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, marks]}
        vocab = list(zip(tokens, self.scores, strict=False))
        return {
            "pre_tokenizer": split if self.splits_at_spaces else marks,
            "decoder": marks,
            "model": {"type": "Unigram", "unk_id": self.unk_id, "vocab": vocab},
        }

    @staticmethod
    def decode(token: str) -> bytes:
        return token.replace(SPACE_MARK, " ").encode()


SubwordModel = Bpe | Unigram
