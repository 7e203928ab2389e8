"""The normalizers that run before BPE or Unigram, as graph code that keeps track of offsets."""

import functools
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_bert.text import unicode
from keras_bert.text.strings import code_points, utf8_widths
from keras_bert.text.tensors import (
    Lookup,
    Tokenize,
    Tokens,
    first_of_each_row,
    is_in,
    pair_key,
    running_total,
)
from keras_bert.text.tokenizer_json import MAX_GRAPHEME_BYTES, SPACE_RUNS, Json, read_charsmap


class Characters(NamedTuple):
    """All texts' characters, end to end. Each field is [characters].

    "ﬁn", "a"    ->    codes f i n a    rows 0 0 0 1    starts 0 0 1 0    ends 1 1 2 1
    """

    codes: tf.Tensor
    rows: tf.Tensor
    starts: tf.Tensor  # The span of its original text that each comes from.
    ends: tf.Tensor

    def take(self, places: tf.Tensor) -> "Characters":
        return Characters(*(tf.gather(field, places) for field in self))

    def keep(self, is_kept: tf.Tensor) -> "Characters":
        return self.take(tf.where(is_kept)[:, 0])

    def neighbours(self, values: tf.Tensor, distance: int, outside: int | bool) -> tf.Tensor:
        """Returns the value `distance` places on from each character, within its own text."""
        places = tf.range(tf.size(self.rows)) + distance
        inside = tf.clip_by_value(places, 0, tf.size(self.rows) - 1)
        exists = tf.equal(places, inside) & tf.equal(tf.gather(self.rows, inside), self.rows)
        return tf.where(exists, tf.gather(values, inside), outside)


Step = Callable[[Characters], Characters]


class Replacements:
    """Numbered texts to put in the place of characters."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._codes = tf.constant(np.frombuffer(("".join(texts) + " ").encode("utf-32-le"), "i4"))
        # Number -1, which leaves a character as it is, reads the space at the end.
        lengths = np.array([1, *map(len, texts)], np.int32)
        self._lengths = tf.constant(lengths)
        self._starts = tf.constant(np.roll(np.cumsum([0, *lengths[1:]], dtype=np.int32), 1))

    def __call__(self, codes: tf.Tensor, numbers: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Returns the new codes, the old one that each is for, and its place in the replacement."""
        within = tf.ragged.range(tf.gather(self._lengths, numbers + 1), row_splits_dtype=tf.int32)
        old = within.value_rowids()
        numbers = tf.gather(numbers, old)
        new = tf.gather(self._codes, tf.gather(self._starts, numbers + 1) + within.values)
        return tf.where(numbers < 0, tf.gather(codes, old), new), old, within.values


class Translate:
    """Replaces each character that is in a table by its text there, as `str.translate` does."""

    def __init__(self, table: Mapping[int, str]) -> None:
        self._number = Lookup({code: number for number, code in enumerate(table)})
        self._replace = Replacements(list(table.values()))

    def __call__(self, text: Characters) -> Characters:
        return self.with_places(text)[0]

    def with_places(self, text: Characters) -> tuple[Characters, tf.Tensor]:
        """Also returns each new character's place within its replacement."""
        codes, old, within = self._replace(text.codes, self._number(text.codes))
        return text.take(old)._replace(codes=codes), within


def normalize(steps: Sequence[Step], texts: tf.Tensor) -> tuple[tf.Tensor, Characters]:
    """Returns the normalised texts [batch], and their characters."""
    codes, row_splits = code_points(texts)
    places = tf.ragged.range(row_splits[1:] - row_splits[:-1], row_splits_dtype=tf.int32)
    characters = Characters(codes, places.value_rowids(), places.values, places.values + 1)
    for step in steps:
        characters = step(characters)
    normalized = tf.raw_ops.UnicodeEncode(
        input_values=characters.codes,
        input_splits=first_of_each_row(characters.rows, texts),
        output_encoding="UTF-8",
    )
    return normalized, characters


def after(steps: Sequence[Step], rest: Tokenize) -> Tokenize:
    """Returns `rest` for normalised texts, with its offsets carried back to the original ones."""

    def tokenize(texts: tf.Tensor) -> Tokens:
        normalized, characters = normalize(steps, texts)
        tokens = rest(normalized)
        before = tf.gather(first_of_each_row(characters.rows, texts), tokens.ids.value_rowids())
        starts = tf.gather(characters.starts, before + tokens.starts.values)
        ends = tf.gather(characters.ends, before + tokens.ends.values - 1)
        return tokens._replace(
            starts=tokens.ids.with_values(starts), ends=tokens.ids.with_values(ends)
        )

    return tokenize if steps else rest


_SPACE = ord(" ")


def strip(text: Characters, *, left: bool, right: bool) -> Characters:
    is_visible = tf.cast(~is_in(text.codes, unicode.SPACES), tf.int32)
    seen = running_total(is_visible)  # [characters + 1]
    is_kept = tf.ones_like(text.codes, tf.bool)
    if left:
        is_kept &= seen[1:] > tf.gather(seen, tf.searchsorted(text.rows, text.rows))
    if right:
        is_kept &= seen[:-1] < tf.gather(seen, tf.searchsorted(text.rows, text.rows, side="right"))
    return text.keep(is_kept)


def replace_runs(text: Characters, *, regex: str, by: str) -> Characters:
    """Puts the character `by` in the place of each match of `SPACE_RUNS` or `WHITE_SPACE_RUNS`."""
    if regex == SPACE_RUNS:
        is_space, matches_alone = tf.equal(text.codes, _SPACE), False
    else:
        is_space = is_in(text.codes, unicode.SPACES)
        matches_alone = is_in(text.codes, unicode.ranges("9-A D"))
    is_match = matches_alone | (is_space & text.neighbours(is_space, -1, False))
    codes = tf.where(is_match, ord(by), text.codes)
    return text._replace(codes=codes).keep(~(is_space & text.neighbours(is_space, 1, False)))


def replace_pairs(text: Characters, *, of: str, by: str) -> Characters:
    """Replaces two of the character `of`, from the left, by one character that spans both."""
    is_match = tf.equal(text.codes, ord(of))
    runs = tf.cumsum(tf.cast(~(is_match & text.neighbours(is_match, -1, False)), tf.int32))
    is_second = tf.equal((tf.range(tf.size(runs)) - tf.searchsorted(runs, runs)) % 2, 1)
    return text._replace(
        codes=tf.where(is_second, ord(by), text.codes),
        starts=tf.where(is_second, text.neighbours(text.starts, -1, 0), text.starts),
    ).keep(~text.neighbours(is_second, 1, False))


def _insert(text: Characters, mark: str, is_wanted: tf.Tensor) -> Characters:
    """Puts `mark` before each character that wants it, unless that is the mark."""
    is_wanted &= tf.not_equal(text.codes, ord(mark))
    copies = tf.ragged.range(tf.where(is_wanted, -1, 0), 1)  # Copy -1 becomes the mark.
    text = text.take(copies.value_rowids())
    return text._replace(codes=tf.where(copies.values < 0, ord(mark), text.codes))


def start_with(text: Characters, *, mark: str) -> Characters:
    """Lets every text start with `mark`, so that its first word is spelt as the others are."""
    return _insert(text, mark, text.neighbours(tf.zeros_like(text.codes, tf.bool), -1, True))


def mark_spaces(text: Characters, *, mark: str) -> Characters:
    """With "▁" for `mark`, "a  b" becomes "▁a▁▁b"."""
    codes = tf.where(tf.equal(text.codes, _SPACE), ord(mark), text.codes)
    return start_with(text._replace(codes=codes), mark=mark)


def mark_words(text: Characters, *, mark: str) -> Characters:
    """With "▁" for `mark`, "a  b" becomes "▁a▁b"."""
    is_space = is_in(text.codes, unicode.SPACES)
    text = _insert(text, mark, ~is_space & text.neighbours(is_space, -1, True))
    return text.keep(~is_in(text.codes, unicode.SPACES))


_MAX_GRAPHEME_CHARACTERS = 3  # Within those bytes.


def _begins_grapheme(text: Characters) -> tf.Tensor:
    """Leaves out the rules for Hangul, emoji and flags, which only make long graphemes."""
    before = text.neighbours(text.codes, -1, 0)
    joins = is_in(text.codes, unicode.JOINS_PREVIOUS) | is_in(before, unicode.JOINS_NEXT)
    joins &= ~is_in(text.codes, unicode.CONTROLS) & ~is_in(before, unicode.CONTROLS)
    return ~(joins | (tf.equal(before, ord("\r")) & tf.equal(text.codes, ord("\n"))))


class Precompiled:
    """SentencePiece's table of replacements, applied as `tokenizers` applies it.

    A grapheme of under six bytes is replaced whole, by the entry for its shortest prefix that has
    one. In any other, each character is replaced alone. So "e" with an accent after it becomes "é",
    and "ﬁ" with one becomes "fi", which loses the accent.
    """

    def __init__(self, charsmap: str) -> None:
        numbers, table = {"": 0}, {}  # A key packs up to three characters into one number.
        for source, replacement in read_charsmap(charsmap).items():
            if len(source) <= _MAX_GRAPHEME_CHARACTERS:
                key = ord(source[0])
                for character in source[1:]:
                    key = pair_key(key, ord(character))
                table[key] = numbers.setdefault(replacement, len(numbers))
        self._number, self._replace = Lookup(table), Replacements(list(numbers))

    def __call__(self, text: Characters) -> Characters:
        begins = _begins_grapheme(text)
        grapheme = tf.cumsum(tf.cast(begins, tf.int32)) - 1

        def total(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.math.segment_sum(values, grapheme), grapheme)

        lengths = total(tf.ones_like(grapheme))
        is_short = begins & (total(utf8_widths(text.codes)) <= MAX_GRAPHEME_BYTES)
        numbers, key = self._number(text.codes), text.codes
        for distance in range(1, _MAX_GRAPHEME_CHARACTERS):
            key = pair_key(key, text.neighbours(text.codes, distance, 0))
            tries = is_short & (numbers < 0) & (lengths > distance)
            numbers = tf.where(tries, self._number(key), numbers)
        is_whole = total(tf.cast(is_short & (numbers >= 0), tf.int32)) > 0
        numbers = tf.where(is_whole & ~begins, 0, numbers)  # Number 0 is "".

        codes, old, within = self._replace(text.codes, numbers)
        last = tf.gather(tf.where(is_whole, lengths - 1, 0), old)
        return text.take(old + tf.minimum(within, last))._replace(codes=codes)


# Rounds of composition. No character's canonical decomposition has more than four parts.
_ROUNDS = 3


def _merged(first: Characters, second: Characters) -> Characters:
    """Puts two sets of whole texts back in the order of their rows."""
    places = [
        tf.range(tf.size(part.rows)) + tf.searchsorted(other.rows, part.rows)
        for part, other in [(first, second), (second, first)]
    ]
    return Characters(
        *(tf.dynamic_stitch(places, pair) for pair in zip(first, second, strict=True))
    )


class NormalForm:
    """NFC, NFD, NFKC or NFKD (Unicode's annex 15): decompose, sort the marks, maybe compose.

    tensorflow-text has an op for it, but that gives no character offsets, follows the Unicode
    version of the server, and sorts a long run of marks in quadratic time.
    """

    def __init__(self, form: str) -> None:
        canonical = unicode.decompositions()
        parts = unicode.decompositions(compatibility=True) if "K" in form else canonical
        self._rounds = _ROUNDS if form.endswith("C") else 0
        classes = {c: unicodedata.combining(chr(c)) for c in range(0x300, 0x1F000)}
        classes = {code: value for code, value in classes.items() if value}
        for value, spans in unicode.NEW_COMBINING_CLASSES.items():
            classes |= dict.fromkeys(unicode.codes(spans), value)
        # Some characters, such as U+0958, decompose for good.
        composed = {
            text: code
            for code, text in canonical.items()
            if code in unicode.NEW_DECOMPOSITIONS or unicodedata.is_normalized("NFC", chr(code))
        }
        pairs = {
            pair_key(composed.get(text[:-1]) or ord(text[:-1]), ord(text[-1])): code
            for text, code in composed.items()
        }
        # A text needs no work unless it holds an unstable character: one that this may change.
        recomposed = {
            code for text, code in composed.items() if self._rounds and parts[code] == text
        }
        unstable = parts.keys() - recomposed | classes.keys()
        unstable |= {ord(part) for text in composed for part in text[1:]}
        unstable |= {code for code, text in parts.items() if ord(text[0]) in unstable}

        self._is_unstable = Lookup(dict.fromkeys(unstable, 1))
        self._decompose = Translate(parts)
        self._class, self._composite = Lookup(classes), Lookup(pairs)

    def __call__(self, text: Characters) -> Characters:
        rows = text.rows[self._is_unstable(text.codes) > 0]

        def with_those_normalized() -> Characters:
            first, end = (tf.searchsorted(rows, text.rows, side) for side in ("left", "right"))
            may_change = first < end
            return _merged(text.keep(~may_change), self._normalize(text.keep(may_change)))

        return tf.cond(tf.size(rows) > 0, with_those_normalized, lambda: text)

    def _normalize(self, original: Characters) -> Characters:
        text, within = self._decompose.with_places(original)
        # How many original characters each stands for. From these come `tokenizers`' offsets.
        counts = tf.cast(tf.equal(within, 0), tf.int32)

        classes, heads = self._classes_and_heads(text)
        order = tf.argsort(tf.cast(heads, tf.int64) * 256 + tf.cast(classes, tf.int64), stable=True)
        text, counts = text.take(order), tf.gather(counts, order)
        for _ in range(self._rounds):
            text, counts = self._compose_once(text, counts)

        places = running_total(counts)[:-1] - tf.cast(tf.equal(counts, 0), tf.int32)
        places = tf.maximum(places, tf.searchsorted(original.rows, text.rows))
        return original.take(places)._replace(codes=text.codes)

    def _classes_and_heads(self, text: Characters) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns combining classes, and for each character where its run starts.

        A run is a character of class 0, or a text's first, with the marks that follow it.
        """
        classes = tf.maximum(self._class(text.codes), 0)
        is_head = tf.equal(classes, 0) | (text.neighbours(classes, -1, -1) < 0)
        heads = tf.cast(tf.where(is_head)[:, 0], tf.int32)
        return classes, tf.gather(heads, tf.cumsum(tf.cast(is_head, tf.int32)) - 1)

    def _compose_once(self, text: Characters, counts: tf.Tensor) -> tuple[Characters, tf.Tensor]:
        """Joins each head with the first character after it that makes a pair and isn't blocked."""
        places, size = tf.range(tf.size(counts)), tf.size(counts)
        classes, heads = self._classes_and_heads(text)
        heads = text.neighbours(heads, -1, 0)  # Class 0 looks back to the run before its own.
        composites = self._composite(pair_key(tf.gather(text.codes, heads), text.codes))
        class_before = text.neighbours(classes, -1, 256)
        joins = (composites >= 0) & (tf.equal(class_before, 0) | (class_before < classes))
        joins &= ~tf.gather(joins, heads)
        firsts = tf.math.unsorted_segment_min(tf.where(joins, places, size), heads, size)
        joins &= tf.equal(tf.gather(firsts, heads), places)

        codes = tf.tensor_scatter_nd_update(text.codes, heads[joins][:, None], composites[joins])
        counts = tf.math.unsorted_segment_sum(counts, tf.where(joins, heads, places), size)
        return text._replace(codes=codes).keep(~joins), counts[~joins]


def from_json(step: Json) -> Step:
    """Returns a step that `tokenizer_json.read_normalizers` has accepted."""
    match step:
        case {"type": "Precompiled"}:
            return Precompiled(step["precompiled_charsmap"])
        case {"type": "Lowercase"}:
            return Translate(unicode.lowercase())
        case {"type": "StripAccents"}:
            return lambda text: text.keep(~is_in(text.codes, unicode.MARKS))
        case {"type": "Strip"}:
            return functools.partial(strip, left=step["strip_left"], right=step["strip_right"])
        case {"type": "Replace", "pattern": {"String": character}} if len(character) == 1:
            return Translate({ord(character): step["content"]})
        case {"type": "Replace", "pattern": {"String": pair}}:
            return functools.partial(replace_pairs, of=pair[0], by=step["content"])
        case {"type": "Replace", "pattern": {"Regex": regex}}:
            return functools.partial(replace_runs, regex=regex, by=step["content"])
    return NormalForm(step["type"])
