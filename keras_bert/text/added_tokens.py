"""Cuts a model's added tokens out of texts, and leaves the rest to its subword model."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf

from keras_bert.text import unicode
from keras_bert.text.strings import SEPARATOR, valid_utf8
from keras_bert.text.template import Matching
from keras_bert.text.tensors import Tokenize, Tokens, first_of_each_row, running_total

# Each token's id and matching flags, under the spelling that is looked for.
Spellings = Mapping[str, tuple[int, Matching]]

_SPACE = unicode.as_class(unicode.SPACES)
_WORD_CHARACTER = r"[\pL\pM\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d}]"


def any_of(spellings: Iterable[str]) -> str:
    """Returns a pattern in which a spelling wins over a shorter one that it starts with."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


def _hashes(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, 2**63 - 1)


def _characters(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(texts, unit="UTF8_CHAR")


class AddedTokens:
    """Splits a text into parts, of which every second one is a token.

    "[E1] Ann[E2]"    ->    ""  "[E1]"  " Ann"  "[E2]"  ""
    """

    def __init__(self, tokens: Spellings, rest: Tokenize) -> None:
        self._rest = rest
        self._pattern = any_of(tokens)
        # Sorted hashes stand in for a lookup table, which a SavedModel would have to track.
        hashes = _hashes(list(tokens)).numpy()
        ids, matching = zip(*tokens.values(), strict=True)
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._ids = np.array(ids, np.int32)[order]
        self._flags = dict(zip(Matching._fields, np.array(matching)[order].T, strict=True))

    def _split(self, marked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the parts, their rows, which of them are tokens, and which tokens those are."""
        places, parts, _ = tf.raw_ops.StringSplitV2(input=marked, sep=SEPARATOR)
        is_token = tf.equal(places[:, 1] % 2, 1)
        numbers = tf.where(is_token, tf.searchsorted(self._hashes, _hashes(parts)), 0)
        return parts, places[:, 0], is_token, numbers

    def _whole_words_only(self, marked: tf.Tensor) -> tf.Tensor:
        """Takes the marks off each `single_word` token that lies inside a word."""
        parts, rows, is_token, numbers = self._split(marked)
        first_parts = first_of_each_row(rows, marked)
        bounds = running_total(tf.strings.length(parts))
        # Up to four bytes on either side of each part, within its text, hold its neighbours.
        whole = tf.strings.reduce_join(parts)[None]
        left = tf.maximum(bounds[:-1] - 4, tf.gather(bounds, tf.gather(first_parts, rows)))
        right = tf.minimum(bounds[1:] + 4, tf.gather(bounds, tf.gather(first_parts, rows + 1)))
        before = valid_utf8(tf.strings.substr(whole, left, bounds[:-1] - left))
        after = valid_utf8(tf.strings.substr(whole, bounds[1:], right - bounds[1:]))
        is_inside = tf.strings.regex_full_match(before, f"(?s).*{_WORD_CHARACTER}")
        is_inside |= tf.strings.regex_full_match(after, f"(?s){_WORD_CHARACTER}.*")
        is_token &= ~(is_inside & tf.gather(self._flags["single_word"], numbers))
        parts = tf.where(is_token, SEPARATOR + parts + SEPARATOR, parts)
        return tf.strings.unsorted_segment_join(parts, rows, tf.size(marked))

    def __call__(self, texts: tf.Tensor) -> Tokens:
        marked = tf.strings.regex_replace(
            valid_utf8(texts), self._pattern, SEPARATOR + rb"\0" + SEPARATOR
        )
        if self._flags["single_word"].any():
            marked = self._whole_words_only(marked)
        parts, rows, is_token, numbers = self._split(marked)  # [parts]
        first_parts = first_of_each_row(rows, texts)
        bounds = running_total(_characters(parts))
        text_starts = tf.gather(bounds, tf.gather(first_parts, rows))
        starts, ends = bounds[:-1] - text_starts, bounds[1:] - text_starts

        if self._flags["rstrip"].any():
            swallows = is_token & tf.gather(self._flags["rstrip"], numbers)
            stripped = tf.strings.regex_replace(parts, f"^[{_SPACE}]+", "")
            parts = tf.where(tf.roll(swallows, 1, 0), stripped, parts)
            starts = ends - _characters(parts)
            ends = tf.where(swallows, tf.roll(starts, -1, 0), ends)
        if self._flags["lstrip"].any():
            swallows = is_token & tf.gather(self._flags["lstrip"], numbers)
            stripped = tf.strings.regex_replace(parts, f"[{_SPACE}]+$", "")
            parts = tf.where(tf.roll(swallows, -1, 0), stripped, parts)
            starts = tf.where(swallows, tf.roll(starts + _characters(parts), 1, 0), starts)

        pieces = self._rest(tf.where(is_token, "", parts))  # [parts, pieces]
        part = pieces.ids.value_rowids()  # [pieces]
        # Each piece moves up by the tokens before it, and each token fills the gap that is left.
        tokens_before = running_total(tf.cast(is_token, tf.int64))
        part_splits = pieces.ids.row_splits + tokens_before
        places = [
            tf.cast(tf.range(tf.size(part, tf.int64)) + tf.gather(tokens_before, part), tf.int32),
            tf.cast(part_splits[:-1][is_token], tf.int32),
        ]
        row_splits = tf.gather(part_splits, first_parts)

        def merged(of_pieces: tf.Tensor, of_parts: tf.Tensor) -> tf.RaggedTensor:
            values = tf.dynamic_stitch(places, [of_pieces, of_parts[is_token]])
            return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)

        return Tokens(
            merged(pieces.ids.values, tf.gather(self._ids, numbers)),
            merged(pieces.starts.values + tf.gather(starts, part), starts),
            merged(pieces.ends.values + tf.gather(starts, part), ends),
            merged(pieces.begins_word.values, is_token),
        )


def around(rest: Tokenize, tokens: Spellings) -> Tokenize:
    """Returns `rest`, preceded by a search for `tokens` if there are any."""
    tokens = {spelling: entry for spelling, entry in tokens.items() if spelling}
    return AddedTokens(tokens, rest) if tokens else rest
