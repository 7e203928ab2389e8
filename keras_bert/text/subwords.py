"""The subword models beside WordPiece, as a `tokenizer.json` describes them.

These records need no TensorFlow. `subword_ops.py` turns each into graph code.
"""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Self

from keras_bert.text import tokenizer_json
from keras_bert.text.tokenizer_json import Json, Unsupported, read_normalizers, require, steps

Merges = tuple[tuple[str, str], ...]

# Byte-level BPE spells each byte as a printable character: itself, or one from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTES = {chr(b): b for b in _PRINTABLE} | {chr(0x100 + i): b for i, b in enumerate(_OTHERS)}
_NEVER_IN_UTF8 = {0xC0, 0xC1, *range(0xF5, 0x100)}

# With byte fallback, a character that is in no token is spelt in these tokens.
FALLBACK_BYTES = {f"<0x{byte:02X}>": byte for byte in range(256)}

# What a SentencePiece token starts with when it follows a space.
SPACE_MARK = "▁"
METASPACE = {"type": "Metaspace", "replacement": SPACE_MARK, "prepend_scheme": "always"}

# A piece with this score loses to any other way of spelling its text.
UNREACHABLE = -1000.0

_GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def _pre_tokenizers(backend: Json) -> tuple[list[Json], list[str]]:
    """Returns the steps that find words, and their types."""
    splitters = steps(backend, "piece_normalizer") + steps(backend, "pre_tokenizer")
    return splitters, [step["type"] for step in splitters]


def _adds_prefix_space(backend: Json) -> bool:
    """Refuses any pre-tokenizer but GPT-2's."""
    splitters, kinds = _pre_tokenizers(backend)
    if kinds == ["ByteLevel"]:
        require(splitters[0], use_regex=True)
        return bool(splitters[0].get("add_prefix_space"))
    if kinds in (["Split"], ["PrefixSpace", "Split"]) and backend["model"].get("byte_level"):
        require(splitters[-1], behavior="Isolated", invert=False)
        if (pattern := tokenizer_json.pattern(splitters[-1])) != _GPT2_PATTERN:
            raise Unsupported(f"the pre_tokenizer Split, with the pattern {pattern!r}")
        return len(kinds) == 2
    raise Unsupported(f"BPE with the pre_tokenizer {' and '.join(kinds) or None}")


def _splits_at_spaces(backend: Json) -> bool:
    """Refuses any pre-tokenizer but SentencePiece's."""
    splitters, kinds = _pre_tokenizers(backend)
    if kinds == ["Metaspace", "Split"] and splitters[1]["pattern"] == {"String": SPACE_MARK}:
        require(splitters.pop(), behavior="MergedWithNext", invert=False)
    elif kinds not in (["Metaspace"], ["WhitespaceSplit", "Metaspace"]):
        model = tokenizer_json.model_type(backend)
        raise Unsupported(f"{model} with the pre_tokenizer {' and '.join(kinds) or None}")
    require(splitters[-1], replacement=SPACE_MARK, add_prefix_space=True, split=True)
    require(splitters[-1], prepend_scheme="always", prepend="always")
    return len(splitters) == 2 or splitters[-1].get("whitespace_match") == "any_unicode"


def _require_bytes(tokens: Collection[str], spellings: dict[str, int]) -> None:
    """Refuses a vocabulary that can't spell every text. Gemma's has a tab in place of "<0x09>"."""
    for token, byte in spellings.items():
        is_needed = byte not in _NEVER_IN_UTF8
        if spellings is FALLBACK_BYTES and byte < 0x80:
            is_needed = chr(byte) not in tokens
        if is_needed and token not in tokens:
            raise Unsupported(f"a vocabulary with no token for the byte {byte:#04x}")


def _read_merges(model: Json) -> Merges:
    require(model, dropout=0, continuing_subword_prefix="", end_of_word_suffix="")
    require(model, ignore_merges=False)
    pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
    merges = tuple((left, right) for left, right in pairs)
    if missing := {left + right for left, right in merges} - model["vocab"].keys():
        raise ValueError(f"a merge makes {min(missing)!r}, which is no token")
    return merges


@functools.lru_cache(maxsize=2)  # It takes seconds for mmBERT's 256,000 tokens.
def last_merges(merges: Merges) -> dict[str, int]:
    """Returns each token that merging can make, with the rank of the merge that completes it.

    SentencePiece joins any two neighbours that spell a token, and BPE only a listed pair. But
    neighbours have merged just as their letters would alone. So with these tokens and ranks,
    the two agree on every text. Here "abc" is left out, since "a" and "b" join first:

    >>> last_merges((("a", "b"), ("b", "c"), ("a", "bc")))
    {'ab': 0, 'bc': 1}
    """
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    never, last = len(merges), {}
    for token in dict.fromkeys(left + right for left, right in merges):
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


class _SentencePieceSpelling:
    """How a model whose tokens hold `SPACE_MARK` finds its words, and spells them again."""

    splits_at_spaces: bool
    byte_fallback: bool

    def steps_json(self) -> Json:
        split = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE]}
        with_bytes = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, METASPACE]}
        return {
            "pre_tokenizer": split if self.splits_at_spaces else METASPACE,
            "decoder": with_bytes if self.byte_fallback else METASPACE,
        }

    def decode(self, token: str) -> bytes:
        """Returns the bytes that a token stands for, which may be part of a character."""
        if self.byte_fallback and token in FALLBACK_BYTES:
            return bytes([FALLBACK_BYTES[token]])
        return token.replace(SPACE_MARK, " ").encode()


@dataclasses.dataclass(frozen=True)
class Bpe:
    """Byte-pair encoding (Sennrich et al. 2016).

    Attributes:
        merges: the pairs of tokens that join, the first before all others.
        normalizers: the steps before it, as `tokenizer.json` has them.
    """

    merges: Merges = dataclasses.field(repr=False)
    normalizers: tuple[Json, ...] = dataclasses.field(default=(), repr=False, hash=False)

    def model_json(self, tokens: Sequence[str]) -> Json:
        vocab = {token: index for index, token in enumerate(tokens) if token}
        return {"type": "BPE", "vocab": vocab, "merges": self.merges}


@dataclasses.dataclass(frozen=True)
class ByteLevelBpe(Bpe):
    """BPE over bytes, of RoBERTa and ModernBERT (Radford et al. 2019, section 2.2).

    Attributes:
        add_prefix_space: whether a text's first word is spelt as if it followed a space.
        trim_offsets: whether a token's offsets leave out its spaces.
    """

    add_prefix_space: bool = False
    trim_offsets: bool = False

    @classmethod
    def from_json(cls, backend: Json) -> Self:
        model, add_prefix_space = backend["model"], _adds_prefix_space(backend)
        _require_bytes(model["vocab"], BYTES)
        trims = any(step.get("trim_offsets") for step in steps(backend, "post_processor"))
        return cls(_read_merges(model), read_normalizers(backend), add_prefix_space, trims)

    def steps_json(self) -> Json:
        flags = {"add_prefix_space": self.add_prefix_space, "trim_offsets": self.trim_offsets}
        step = {"type": "ByteLevel", "use_regex": True, **flags}
        return {"pre_tokenizer": step, "decoder": step}

    def decode(self, token: str) -> bytes:
        """Returns the bytes that a token stands for, which may be part of a character."""
        is_bytes = BYTES.keys() >= set(token)
        return bytes(map(BYTES.__getitem__, token)) if is_bytes else token.encode()


@dataclasses.dataclass(frozen=True)
class ByteFallbackBpe(Bpe, _SentencePieceSpelling):
    """BPE over characters, with bytes for those that it lacks. mmBERT has this from Gemma 2."""

    splits_at_spaces: bool = False
    byte_fallback: bool = True

    @classmethod
    def from_json(cls, backend: Json) -> Self:
        merges = _read_merges(backend["model"])
        _require_bytes(backend["model"]["vocab"], FALLBACK_BYTES)
        if not FALLBACK_BYTES.keys().isdisjoint(itertools.chain(*merges)):
            raise Unsupported("merges of the tokens for byte fallback")
        return cls(merges, read_normalizers(backend), _splits_at_spaces(backend))

    def model_json(self, tokens: Sequence[str]) -> Json:
        return super().model_json(tokens) | {"byte_fallback": True}


@dataclasses.dataclass(frozen=True)
class Unigram(_SentencePieceSpelling):
    """SentencePiece's unigram model, of XLM-R, CamemBERT, ALBERT and DeBERTa-v3 (Kudo 2018).

    Attributes:
        scores: each piece's log probability, by id. Tokens beyond these are added ones.
        unk_id: the id for a run of characters that are in no piece.
        normalizers: the steps before it, as `tokenizer.json` has them.
        splits_at_spaces: whether any run of white space is one mark, or else each space is one.
        byte_fallback: whether characters that are in no piece become bytes, and not `unk_id`.
    """

    scores: tuple[float, ...] = dataclasses.field(repr=False)
    unk_id: int
    normalizers: tuple[Json, ...] = dataclasses.field(default=(), repr=False, hash=False)
    splits_at_spaces: bool = True
    byte_fallback: bool = False

    @classmethod
    def from_json(cls, backend: Json) -> Self:
        model, splits_at_spaces = backend["model"], _splits_at_spaces(backend)
        if byte_fallback := bool(model.get("byte_fallback")):
            _require_bytes(dict(model["vocab"]), FALLBACK_BYTES)
        # A typed "<0x41>" is ordinary text, as it is to SentencePiece.
        scores = tuple(
            UNREACHABLE if byte_fallback and piece in FALLBACK_BYTES else float(score)
            for piece, score in model["vocab"]
        )
        if model.get("unk_id") not in range(len(scores)):
            raise Unsupported("Unigram without an unk_id")
        normalizers = read_normalizers(backend)
        return cls(scores, model["unk_id"], normalizers, splits_at_spaces, byte_fallback)

    def model_json(self, tokens: Sequence[str]) -> Json:
        vocab = list(zip(tokens, self.scores, strict=False))
        fallback = {"byte_fallback": True} if self.byte_fallback else {}
        return {"type": "Unigram", "unk_id": self.unk_id, "vocab": vocab, **fallback}


SubwordModel = ByteLevelBpe | ByteFallbackBpe | Unigram


def from_json(backend: Json) -> SubwordModel:
    """Returns the model of a `tokenizer.json` of BPE or Unigram."""
    if tokenizer_json.model_type(backend) == "Unigram":
        return Unigram.from_json(backend)
    has_fallback = (
        backend["model"].get("byte_fallback") and "Metaspace" in _pre_tokenizers(backend)[1]
    )
    return (ByteFallbackBpe if has_fallback else ByteLevelBpe).from_json(backend)
