"""Normalisation, word splitting and WordPiece, as graph code over constants.

Each character is replaced by its text in the vocabulary's `Normalizer`, the result is split at
spaces, and tensorflow-text cuts the words into pieces. Its own BERT tokenizers normalise in
another way, and give other ids outside English.
"""

import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_text

from keras_bert.text import characters
from keras_bert.text.strings import code_points
from keras_bert.text.vocabulary import CONTINUATION, MAX_WORD_CHARACTERS, Vocabulary

# Normalisation drops control characters, so no text can bring these two.
_UNKNOWN = "\x01"  # Stands for every character that is in no token.
_MASK = "\x02"

# tensorflow-text refuses a vocabulary with a longer token.
_MAX_TOKEN_BYTES = 256

# The table of 1.1 million code points is stored in pages, of which few differ.
_PAGE_BITS = 7


class Tokens(NamedTuple):
    """The pieces of a batch of texts. Each field is ragged, [batch, tokens]."""

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor  # In characters of the original text.
    ends: tf.RaggedTensor
    begins_word: tf.RaggedTensor  # False for a "##" piece.


def _character_table(vocabulary: Vocabulary) -> tuple[np.ndarray, list[str]]:
    """Returns the distinct normalised texts and, first, each code point's index among them."""
    normalizer = vocabulary.normalizer
    added = "".join(vocabulary.added_tokens).translate(normalizer)
    alphabet = set(map(ord, "".join(vocabulary.tokens) + added + " "))
    texts = {_UNKNOWN: 0, "": 1, f" {_UNKNOWN} ": 2}
    table = np.zeros(0x110000, np.int32)
    for span in characters.DROPPED:
        table[span.start : span.stop] = 1
    for span in characters.CHINESE if vocabulary.split_chinese else ():
        table[span.start : span.stop] = 2
    codes = sorted(alphabet | normalizer.changes.keys())
    table[codes] = [texts.setdefault(normalizer[code], len(texts)) for code in codes]
    return table, list(texts)


def _in_pages(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each page of `table` starts among its distinct pages, and those pages."""
    distinct: dict[bytes, int] = {}
    pages = table.reshape(-1, 1 << _PAGE_BITS)
    numbers = [distinct.setdefault(page.tobytes(), len(distinct)) for page in pages]
    return np.array(numbers, np.int32) << _PAGE_BITS, np.frombuffer(b"".join(distinct), np.int32)


def _spellings(vocabulary: Vocabulary, added: dict[str, int]) -> list[str]:
    """Returns the tokens as tensorflow-text needs them: distinct, and as normalised text has them.

    A token that no text can produce, such as the first of two equal ones, gets a placeholder.
    """
    ids = {token: i for token, i in vocabulary.ids.items() if _UNKNOWN not in token} | added
    if vocabulary.special_tokens.mask in vocabulary.ids:
        ids[_MASK] = vocabulary.mask_id
    spellings = [f"\x03{index}" for index in range(len(vocabulary))]
    for token, index in ids.items():
        if token not in ("", CONTINUATION) and len(token.encode()) <= _MAX_TOKEN_BYTES:
            spellings[index] = token
    return spellings


class WordPiece:
    """Turns string tensors [batch] into pieces."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        added = {
            token.translate(vocabulary.normalizer): vocabulary.ids[token]
            for token in vocabulary.added_tokens
            if vocabulary.normalizer.words(token)
        }
        # The longest comes first, so that it wins over a token that it starts with.
        self._added_pattern = "|".join(map(re.escape, sorted(added, key=len, reverse=True)))
        table, texts = _character_table(vocabulary)
        self._page_starts, self._pages = map(tf.constant, _in_pages(table))
        self._texts = tf.constant(texts)
        self._cutter = tensorflow_text.FastWordpieceTokenizer(
            _spellings(vocabulary, added),
            max_bytes_per_word=4 * MAX_WORD_CHARACTERS,
            token_out_type=tf.int32,
            unknown_token=vocabulary.tokens[vocabulary.unk_id],
            no_pretokenization=True,
        )

    def _normalize(self, codes: tf.Tensor) -> tf.Tensor:
        """Returns the normalised text of each code point."""
        page_starts = tf.gather(self._page_starts, tf.bitwise.right_shift(codes, _PAGE_BITS))
        entries = page_starts + tf.bitwise.bitwise_and(codes, (1 << _PAGE_BITS) - 1)
        return tf.gather(self._texts, tf.gather(self._pages, entries))

    def _split(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Returns the words of normalised texts, and where each starts in the batch's bytes."""
        if self._added_pattern:
            words, starts, _ = tensorflow_text.regex_split_with_offsets(
                texts, f"{self._added_pattern}| ", self._added_pattern
            )
            text_starts = tf.cumsum(tf.strings.length(texts), exclusive=True)
            return words, tf.cast(starts.values, tf.int32) + tf.gather(
                text_starts, words.value_rowids()
            )
        words = tf.strings.split(texts, " ")
        rows = tf.cast(words.value_rowids(), tf.int32)
        return words, tf.cumsum(tf.strings.length(words.values) + 1, exclusive=True) - rows

    def tokenize(self, texts: tf.Tensor, keep_mask: bool) -> Tokens:
        codes, row_splits = code_points(texts)
        mask = self._vocabulary.special_tokens.mask
        if keep_mask:
            marker = _MASK.ljust(len(mask), "\x03")
            marked, _ = code_points(tf.strings.regex_replace(texts, re.escape(mask), marker))
            is_mask = tf.equal(marked, ord(_MASK)) & tf.not_equal(codes, ord(_MASK))
            normalized = tf.where(is_mask, f" {_MASK} ", self._normalize(marked))
        else:
            normalized = self._normalize(codes)  # [characters]
        bounds = tf.pad(tf.cumsum(tf.strings.length(normalized)), [[1, 0]])  # [characters + 1]
        text_bounds = tf.gather(bounds, row_splits)
        joined = tf.strings.reduce_join(normalized)[None]
        texts = tf.strings.substr(joined, text_bounds[:-1], text_bounds[1:] - text_bounds[:-1])

        words, word_starts = self._split(texts)
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > MAX_WORD_CHARACTERS
        ids, starts, ends = self._cutter.tokenize_with_offsets(
            tf.where(too_long, _UNKNOWN, words.values)
        )
        word = ids.value_rowids()
        starts, ends = tf.cast(starts.values, tf.int32), tf.cast(ends.values, tf.int32)
        begins_word = tf.equal(starts, 0)
        ends = tf.where(
            tf.gather(too_long, word), tf.gather(tf.strings.length(words.values), word), ends
        )
        base = tf.gather(word_starts, word)
        first = tf.gather(row_splits, tf.gather(words.value_rowids(), word))
        starts = tf.searchsorted(bounds[1:], base + starts, side="right") - first
        ends = tf.searchsorted(bounds, base + ends, side="left") - first
        if keep_mask:
            ends = tf.where(
                tf.equal(ids.values, self._vocabulary.mask_id), starts + len(mask), ends
            )
        ids = tf.RaggedTensor.from_row_splits(
            ids.values, tf.gather(ids.row_splits, words.row_splits), validate=False
        )
        return Tokens(ids, *map(ids.with_values, (starts, ends, begins_word)))
