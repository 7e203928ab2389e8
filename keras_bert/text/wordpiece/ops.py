"""Normalisation, word splitting and WordPiece, as graph code over constants.

Each character is replaced by its text in the vocabulary's `Normalizer`, the result is split at
spaces, and tensorflow-text splits the words into pieces. Its own BERT tokenizers normalise in
another way, and give other ids outside English.
"""

import concurrent.futures
import itertools
import os
import unicodedata
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_text

from keras_bert.text import added_tokens, unicode
from keras_bert.text.strings import SEPARATOR, code_points
from keras_bert.text.tensors import Tokens, first_of_each_row, running_total
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import CONTINUATION, MAX_WORD_CHARACTERS

# Normalisation drops control characters, so no text can bring these.
_UNKNOWN = "\x01"  # Stands for every character that is in no token.
_FILLER = "\x03"

# tensorflow-text refuses a vocabulary with a longer token.
_MAX_TOKEN_BYTES = 256

# The table of 1.1 million code points is stored in pages, of which few differ.
_PAGE_BITS = 7


def wordpiece_op(
    vocabulary: Vocabulary, ids: dict[str, int], *, splits_words: bool
) -> tensorflow_text.FastWordpieceTokenizer:
    """Returns tensorflow-text's WordPiece over `ids`, for whole texts or for single words."""
    tokens = [f"{_FILLER}{index}" for index in range(len(vocabulary))]  # They must all differ.
    for token, index in ids.items():
        usable = token not in ("", CONTINUATION) and _UNKNOWN not in token
        if usable and len(token.encode()) <= _MAX_TOKEN_BYTES:
            tokens[index] = token
    return tensorflow_text.FastWordpieceTokenizer(
        tokens,
        suffix_indicator=CONTINUATION,
        max_bytes_per_word=4 * MAX_WORD_CHARACTERS,
        token_out_type=tf.int32,
        unknown_token=tokens[vocabulary.unk_id],
        no_pretokenization=not splits_words,
    )


class _CharacterTable:
    """A `Normalizer` as tensors. Code points with the same normalised text share an entry."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        normalizer = vocabulary.normalizer
        texts = {_UNKNOWN: 0, "": 1, f" {_UNKNOWN} ": 2}
        entries = np.zeros(0x110000, np.int32)
        for span in unicode.DROPPED:
            entries[span.start : span.stop] = texts[""]
        for span in unicode.CHINESE if vocabulary.split_chinese else ():
            entries[span.start : span.stop] = texts[f" {_UNKNOWN} "]
        added = "".join(vocabulary.added_tokens).translate(normalizer)
        alphabet = set("".join(vocabulary.tokens) + added + " ")
        codes = sorted(normalizer.changes.keys() | map(ord, alphabet))
        entries[codes] = [texts.setdefault(normalizer[code], len(texts)) for code in codes]

        pages: dict[bytes, int] = {}
        rows = entries.reshape(-1, 1 << _PAGE_BITS)
        numbers = [pages.setdefault(row.tobytes(), len(pages)) for row in rows]
        self._page_starts = tf.constant(np.array(numbers, np.int32) << _PAGE_BITS)
        self._pages = tf.constant(np.frombuffer(b"".join(pages), np.int32))
        self._codes = tf.constant(np.frombuffer("".join(texts).encode("utf-32-le"), np.int32))
        self._bounds = tf.constant(np.cumsum([0, *map(len, texts)], dtype=np.int32))
        self.widths = tf.constant([len(text.replace(" ", "").encode()) for text in texts])

    def entries(self, codes: tf.Tensor) -> tf.Tensor:
        page_starts = tf.gather(self._page_starts, tf.bitwise.right_shift(codes, _PAGE_BITS))
        within_page = tf.bitwise.bitwise_and(codes, (1 << _PAGE_BITS) - 1)
        return tf.gather(self._pages, page_starts + within_page)

    def texts(self, entries: tf.Tensor, row_splits: tf.Tensor) -> tf.Tensor:
        """Returns the normalised texts [batch] of entries [characters]."""
        places = tf.ragged.range(
            tf.gather(self._bounds, entries), tf.gather(self._bounds, entries + 1)
        )
        return tf.raw_ops.UnicodeEncode(
            input_values=tf.gather(self._codes, places.values),
            input_splits=tf.gather(places.row_splits, row_splits),
            output_encoding="UTF-8",
        )


class WordPiece:
    """Turns a string tensor [batch] into pieces."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._table = _CharacterTable(vocabulary)
        # An added token is cut out as one word, and then found under its normalised spelling.
        added = {
            token.translate(vocabulary.normalizer): vocabulary.ids[token]
            for token in vocabulary.added_tokens
            if vocabulary.matching_of(token).normalized and vocabulary.normalizer.words(token)
        }
        self._added_pattern = added_tokens.any_of(added)
        self._wordpiece = wordpiece_op(vocabulary, vocabulary.ids | added, splits_words=False)

    def _split(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the words of normalised texts, their rows, and their bytes other than spaces."""
        if self._added_pattern:
            marks = SEPARATOR + rb"\0" + SEPARATOR
            marked = tf.strings.regex_replace(texts, f"{self._added_pattern}| ", marks)
            places, parts, _ = tf.raw_ops.StringSplit(input=marked, delimiter=SEPARATOR)
            widths = tf.strings.length(tf.strings.regex_replace(parts, " ", ""))
            is_word = widths > 0
            return parts[is_word], places[:, 0][is_word], widths[is_word]
        places, words, _ = tf.raw_ops.StringSplit(input=texts, delimiter=" ", skip_empty=True)
        return words, places[:, 0], tf.strings.length(words)

    def __call__(self, texts: tf.Tensor) -> Tokens:
        codes, text_splits = code_points(texts)  # [characters], [batch + 1]
        entries = self._table.entries(codes)
        words, rows, widths = self._split(self._table.texts(entries, text_splits))  # [words]
        too_long = tf.strings.length(words, unit="UTF8_CHAR") > MAX_WORD_CHARACTERS
        pieces, starts, _ = self._wordpiece.tokenize_with_offsets(
            tf.where(too_long, _UNKNOWN, words)
        )
        row_splits = tf.gather(pieces.row_splits, first_of_each_row(rows, texts))
        ids = tf.RaggedTensor.from_row_splits(pieces.values, row_splits, validate=False)

        # Spaces aside, characters and pieces each tile the normalised bytes. So a piece's first
        # and last byte tell its characters. "É b" becomes "e b", with bounds 0, 1, 1, 2.
        bounds = running_total(tf.gather(self._table.widths, entries))  # [characters + 1]
        word_bounds = running_total(widths)  # [words + 1]
        word = pieces.value_rowids()  # [pieces]
        begins_word = tf.equal(starts.values, 0)
        first_bytes = tf.gather(word_bounds, word) + tf.cast(starts.values, tf.int32)
        end_bytes = tf.concat([first_bytes, word_bounds[-1:]], axis=0)[1:]
        text_starts = tf.gather(text_splits, tf.gather(rows, word))
        starts = tf.searchsorted(bounds, first_bytes, side="right") - 1 - text_starts
        ends = tf.searchsorted(bounds, end_bytes, side="left") - text_starts
        return Tokens(ids, *map(ids.with_values, (starts, ends, begins_word)))


# What a thread takes at a time: enough to hide the cost of a call, and a bound on memory.
CHUNK_BYTES = 500_000

Encode = Callable[[tf.Tensor], tf.RaggedTensor]


def _plain_characters(vocabulary: Vocabulary) -> str:
    """Returns the inside of a regular expression's class of the characters for the fast path."""

    def is_plain(code: int) -> bool:
        character, category = chr(code), unicodedata.category(chr(code))
        if category[0] in "CZ":  # Unassigned ones too: the op may know them as punctuation.
            return False
        chinese = any(code in span for span in unicode.CHINESE)
        as_the_op_does = f" {character} " if category[0] == "P" or chinese else character
        return vocabulary.normalizer[code] == as_the_op_does

    runs = (list(run) for plain, run in itertools.groupby(range(0x80, 0x10000), is_plain) if plain)
    return r"\t\n\r -~" + "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)


def with_fast_path(vocabulary: Vocabulary, encode: Encode) -> Encode:
    """Returns graph code with the results of `encode`, which gets only the words that need it.

    Most characters are plain: they need no normalization beyond ASCII lower-casing, and
    tensorflow-text splits words at them as BERT does. On such text one op does all the work,
    several times as fast.
    """
    if vocabulary.subwords or vocabulary.added_tokens:
        return encode
    wordpiece = wordpiece_op(vocabulary, vocabulary.ids, splits_words=True)
    plain = _plain_characters(vocabulary)
    # A run of words that aren't plain. Any text may be cut at its spaces, so this pattern decides
    # the speed and never the ids.
    other_words = f"(?:(?:^| )[^ ]*[^{plain}][^ ]*)+(?: |$)"
    # The op measures a word in bytes, and BERT in characters.
    maybe_too_long = f"(?s).*[^ \u4e00-\u9fff]{{{MAX_WORD_CHARACTERS + 1}}}.*"

    def encode_quickly(texts: tf.Tensor) -> tf.RaggedTensor:
        lines = tf.strings.regex_replace(texts, other_words, "\n\\0\n")
        places, parts, _ = tf.raw_ops.StringSplit(input=lines, delimiter="\n", skip_empty=True)
        is_plain = tf.strings.regex_full_match(parts, f"[{plain}]*")  # [parts]
        is_plain &= ~tf.strings.regex_full_match(parts, maybe_too_long)
        route = tf.cast(is_plain, tf.int32)
        slow, quick = tf.dynamic_partition(parts, route, 2)
        quick = tf.strings.lower(quick) if vocabulary.lowercase else quick
        ids = tf.concat([encode(slow), wordpiece.tokenize(quick)], axis=0)  # [parts, tokens]

        order = tf.concat(tf.dynamic_partition(tf.range(tf.size(route)), route, 2), axis=0)
        ids = tf.gather(ids, tf.math.invert_permutation(order))
        row_splits = tf.gather(ids.row_splits, first_of_each_row(places[:, 0], texts))
        return tf.RaggedTensor.from_row_splits(ids.values, row_splits, validate=False)

    return encode_quickly


def on_all_cores(encode: Encode, texts: tf.Tensor) -> tf.RaggedTensor:
    """Runs `encode` eagerly on chunks of `texts`, in as many threads as TensorFlow may use."""
    chunk_of_text = np.cumsum(tf.strings.length(texts), dtype=np.int64) // CHUNK_BYTES
    _, sizes = np.unique(chunk_of_text, return_counts=True)
    threads = tf.config.threading.get_inter_op_parallelism_threads() or os.cpu_count()
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        chunks = list(pool.map(encode, tf.split(texts, sizes)))
    return tf.RaggedTensor.from_row_lengths(
        tf.concat([chunk.values for chunk in chunks], axis=0),
        np.concatenate([np.diff(chunk.row_splits) for chunk in chunks]),
        validate=False,
    )
