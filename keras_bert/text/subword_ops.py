"""BPE and Unigram as graph code. tensorflow-text's SentencePiece op runs both."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text
from sentencepiece import sentencepiece_model_pb2

from keras_bert.text import normalizers, unicode
from keras_bert.text.strings import SEPARATOR, valid_utf8
from keras_bert.text.subwords import (
    BYTES,
    FALLBACK_BYTES,
    SPACE_MARK,
    Bpe,
    ByteFallbackBpe,
    ByteLevelBpe,
    Unigram,
    last_merges,
)
from keras_bert.text.tensors import Tokenize, Tokens, first_of_each_row, running_total
from keras_bert.text.vocabulary import Vocabulary

Pieces = Mapping[str, tuple[int, float]]  # Each piece's id and score.

# No piece is spelt so, since no word holds a space.
_UNKNOWN = " unknown"


def _identity_charsmap() -> bytes:
    """Returns a table of replacements that changes no word. With none, the op prints a notice.

    Its one entry replaces a space by itself. `read_charsmap` explains the format.
    """
    units, space = np.full(256, 1 << 31, "<u4"), ord(" ")
    units[0] = 1 << 10
    units[1 ^ space] = (1 ^ space ^ 2) << 10 | 0x100 | space
    return units.nbytes.to_bytes(4, "little") + units.tobytes() + b" \0"


class Words:
    """The words of a batch of texts, which are given with `SEPARATOR` between them."""

    def __init__(self, marked: tf.Tensor) -> None:
        places, self.texts, _ = tf.raw_ops.StringSplit(input=marked, delimiter=SEPARATOR)
        self.row_splits = first_of_each_row(places[:, 0], marked)  # [batch + 1], in words
        self.bounds = running_total(tf.strings.length(self.texts))  # [words + 1], in bytes
        self.bytes = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(self.texts), "uint8"), "int32")

    def tokens(self, ids: tf.RaggedTensor, starts: tf.Tensor) -> Tokens:
        """Returns tokens from ids [words, pieces], and each piece's first byte in its word."""
        firsts = tf.gather(self.bounds, ids.value_rowids()) + starts
        ends = tf.concat([firsts, self.bounds[-1:]], axis=0)[1:]
        begins_word = tf.equal(starts, 0)
        ids = tf.RaggedTensor.from_row_splits(
            ids.values, tf.gather(ids.row_splits, self.row_splits), validate=False
        )
        # How many characters have begun before each byte. Bytes 0x80 to 0xBF begin none.
        begun = running_total(tf.cast(tf.not_equal(self.bytes // 0x40, 2), tf.int32))
        before = tf.gather(begun, tf.gather(self.bounds, self.row_splits))
        before = tf.gather(before, ids.value_rowids())
        starts, ends = tf.gather(begun, firsts + 1) - 1 - before, tf.gather(begun, ends) - before
        return Tokens(ids, *map(ids.with_values, (starts, ends, begins_word)))


class SentencePiece:
    """A model that only splits words into pieces.

    A character that is in no piece becomes `unk_id` or, with `byte_ids` for all 256, its bytes.
    """

    def __init__(
        self, kind: str, pieces: Pieces, unk_id: int, byte_ids: Sequence[int] = ()
    ) -> None:
        protos: Any = sentencepiece_model_pb2  # Its classes are made at run time.
        model = protos.ModelProto()
        model.trainer_spec.model_type = protos.TrainerSpec.ModelType.Value(kind)
        model.normalizer_spec.add_dummy_prefix = False
        model.normalizer_spec.remove_extra_whitespaces = False
        model.normalizer_spec.escape_whitespaces = False
        model.normalizer_spec.precompiled_charsmap = _identity_charsmap()
        model.pieces.add(piece=_UNKNOWN, type=protos.ModelProto.SentencePiece.UNKNOWN)
        for piece, (_, score) in pieces.items():
            model.pieces.add(piece=piece, score=score)
        if byte_ids:
            model.trainer_spec.byte_fallback = True
            for piece in FALLBACK_BYTES:
                model.pieces.add(piece=piece, type=protos.ModelProto.SentencePiece.BYTE)
        self._model = model.SerializeToString()
        ids = [unk_id, *(id for id, _ in pieces.values()), *byte_ids]
        self._ids = tf.constant(np.array(ids, np.int32))

    def __call__(self, words: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Returns ids [words, pieces], and each piece's first byte in its word."""
        # Made inside the graph, the op holds its model itself, and a SavedModel tracks nothing.
        op = tensorflow_text.SentencepieceTokenizer(self._model)
        distinct, numbers = tf.unique(words)  # The op is slow, and most words come again.
        pieces, starts, _ = op.tokenize_with_offsets(distinct)
        places = tf.ragged.range(
            tf.gather(pieces.row_splits, numbers), tf.gather(pieces.row_splits, numbers + 1)
        )
        ids = tf.gather(self._ids, tf.gather(pieces.values, places.values))
        return places.with_values(ids), tf.gather(tf.cast(starts.values, tf.int32), places.values)


_SPACE, _LETTER, _NUMBER = map(unicode.as_class, (unicode.SPACES, unicode.LETTERS, unicode.NUMBERS))
_WORD = (
    f"'s|'t|'re|'ve|'m|'ll|'d| ?[{_LETTER}]+| ?[{_NUMBER}]+| ?[^{_SPACE}{_LETTER}{_NUMBER}]+"
    f"|[{_SPACE}]+"
)

# The op reads characters. So it gets each byte as one from here on, which all have two bytes.
_FIRST_CODE = 0x100


def _words(texts: tf.Tensor) -> Words:
    """Splits texts at GPT-2's pattern. A word keeps the space before it.

    >>> _words(tf.constant(["It's  ok"])).texts.numpy().tolist()
    [b'It', b"'s", b' ', b' ok']
    """
    # GPT-2's pattern looks ahead, to leave the last space of a run to the next word. RE2 can't.
    marked = tf.strings.regex_replace(texts, f"[{_SPACE}][^{_SPACE}]", SEPARATOR + rb"\0")
    return Words(tf.strings.regex_replace(marked, _WORD, rb"\0" + SEPARATOR))


def byte_level_bpe(vocabulary: Vocabulary, model: ByteLevelBpe) -> Tokenize:
    """Returns the model as a function of normalised texts."""
    spelling = {ord(character): _FIRST_CODE + byte for character, byte in BYTES.items()}
    pieces = _bpe_pieces(vocabulary, model, BYTES.keys() & vocabulary.ids.keys())
    pieces = {token.translate(spelling): entry for token, entry in pieces.items()}
    merge = SentencePiece("BPE", pieces, vocabulary.unk_id)

    def tokenize(texts: tf.Tensor) -> Tokens:
        words = _words(valid_utf8(texts))
        spelt = tf.raw_ops.UnicodeEncode(
            input_values=words.bytes + _FIRST_CODE,
            input_splits=words.bounds,
            output_encoding="UTF-8",
        )
        ids, starts = merge(spelt)
        return words.tokens(ids, starts // 2)

    prefix = functools.partial(normalizers.start_with, mark=" ")
    return normalizers.after([prefix] if model.add_prefix_space else [], tokenize)


def trim_offsets(
    vocabulary: Vocabulary, model: ByteLevelBpe, tokens: Tokens, visible: Tokens
) -> Tokens:
    """Leaves a token's spaces out of its offsets, as RoBERTa's post-processor does.

    `visible` holds the same tokens without any white space, for those that swallow it.
    """

    def spaces_at(pattern: str) -> tf.Tensor:
        matches = map(re.compile(pattern).search, vocabulary.tokens)
        counts = np.array([len(match[0]) if match else 0 for match in matches], np.int32)
        return tf.gather(counts, tokens.ids.values)

    leading, trailing = spaces_at(r"^[\sĠ]+"), spaces_at(r"[\sĠ]+\Z")
    starts, ends = tokens.starts.values, tokens.ends.values
    if model.add_prefix_space:  # That space is not in the text.
        leading = tf.where(tf.equal(starts, 0) & tf.equal(leading, 1), 0, leading)
    starts = tf.minimum(starts + leading, ends)
    ends = tf.maximum(ends - trailing, starts)

    matching = map(vocabulary.matching_of, vocabulary.tokens)
    swallows = tf.gather(
        np.array([flags.lstrip or flags.rstrip for flags in matching]), tokens.ids.values
    )
    return tokens._replace(
        starts=tokens.ids.with_values(tf.where(swallows, visible.starts.values, starts)),
        ends=tokens.ids.with_values(tf.where(swallows, visible.ends.values, ends)),
    )


# With scores that are multiples of this, float32 adds exactly up to 256.
_GRID = 2.0**-16


def _for_float32(pieces: list[str], scores: np.ndarray) -> np.ndarray:
    """Returns scores with the same best cuts, whose sums stay small and exact in float32.

    The op adds in float32 and `tokenizers` in float64, so along a word, rounding would come to
    choose between equal cuts. But all cuts of a word hold the same characters. So each character's
    usual share of a score can be taken out of every piece that holds it.
    """
    lengths = np.array([len(piece) for piece in pieces])
    codes = np.frombuffer("".join(pieces).encode("utf-32-le"), np.int32)
    piece = np.repeat(np.arange(len(pieces)), lengths)  # [characters]
    # A character that is no piece itself may be unknown, at a score that the op sets.
    if np.isin(codes, codes[lengths[piece] == 1]).all():
        weights = np.exp(np.clip(scores, -500, 0))[piece]
        totals = np.bincount(codes, weights * (scores / lengths)[piece])[codes]
        shares = np.round(totals / np.bincount(codes, weights)[codes] / _GRID) * _GRID
        scores = scores - np.bincount(piece, shares)
    return np.round(scores / _GRID) * _GRID


def _unigram_pieces(vocabulary: Vocabulary, model: Unigram) -> Pieces:
    skipped = {"", *vocabulary.special_tokens, *(FALLBACK_BYTES if model.byte_fallback else ())}
    ids = {
        token: index
        for index, token in enumerate(vocabulary.tokens[: len(model.scores)])
        if " " not in token and token not in skipped
    }
    scores = _for_float32(list(ids), np.array(model.scores)[list(ids.values())])
    return dict(zip(ids, zip(ids.values(), scores.tolist(), strict=True), strict=True))


def _bpe_pieces(vocabulary: Vocabulary, model: Bpe, alphabet: Iterable[str]) -> Pieces:
    """The op makes the merge with the highest score first."""
    ranks = dict.fromkeys(alphabet, 0) | last_merges(model.merges)
    return {token: (vocabulary.ids[token], -rank) for token, rank in sorted(ranks.items())}


def sentencepiece(vocabulary: Vocabulary, model: Unigram | ByteFallbackBpe) -> Tokenize:
    """Returns a model whose words start with `SPACE_MARK`, as a function of normalised texts."""
    if isinstance(model, Unigram):
        kind, pieces, unk_id = "UNIGRAM", _unigram_pieces(vocabulary, model), model.unk_id
    else:
        alphabet = (token for token in vocabulary.tokens if len(token) == 1)
        kind, pieces, unk_id = "BPE", _bpe_pieces(vocabulary, model, alphabet), vocabulary.unk_id
    byte_ids = [vocabulary.ids.get(byte, unk_id) for byte in FALLBACK_BYTES if model.byte_fallback]
    split = SentencePiece(kind, pieces, unk_id, byte_ids)

    def tokenize(texts: tf.Tensor) -> Tokens:
        words = Words(tf.strings.regex_replace(texts, SPACE_MARK, SEPARATOR + rb"\0"))
        tokens = words.tokens(*split(words.texts))
        if not byte_ids:
            return tokens
        # The op gives all but the last of a character's bytes an empty span.
        ends = tf.maximum(tokens.ends.values, tokens.starts.values + 1)
        return tokens._replace(ends=tokens.ids.with_values(ends))

    mark = normalizers.mark_words if model.splits_at_spaces else normalizers.mark_spaces
    return normalizers.after([functools.partial(mark, mark=SPACE_MARK)], tokenize)
