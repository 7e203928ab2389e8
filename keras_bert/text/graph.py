"""Puts a vocabulary's steps together, in the order of `tokenizers`.

added tokens as typed -> normalizers -> normalized added tokens -> pre-tokenizer -> subword model
"""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from keras_bert.text import added_tokens, normalizers, subword_ops, unicode
from keras_bert.text.strings import code_points
from keras_bert.text.subwords import SPACE_MARK, ByteLevelBpe
from keras_bert.text.tensors import Tokenize, Tokens, is_in, running_total, shifted
from keras_bert.text.unicode import CHINESE, PUNCTUATION
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece.ops import WordPiece


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """Keeps text's ops together. Each one that has a GPU kernel would cross to it and back."""
    with tf.device("/device:CPU:0"):
        yield


def _added(vocabulary: Vocabulary, *, normalized: bool) -> added_tokens.Spellings:
    matching = {token: vocabulary.matching_of(token) for token in vocabulary.added_tokens}
    return {
        t: (vocabulary.ids[t], flags)
        for t, flags in matching.items()
        if flags.normalized == normalized
    }


def _after_markers(vocabulary: Vocabulary) -> Tokenize:
    """Returns all steps after the search for tokens as typed."""
    model = vocabulary.subwords
    if model is None:
        return WordPiece(vocabulary)  # It does all three steps in one.
    steps = [normalizers.from_json(step) for step in model.normalizers]
    added = _added(vocabulary, normalized=True)
    if added and steps:
        spellings = normalizers.normalize(steps, tf.constant(list(added)))[0].numpy()
        added = dict(zip(map(bytes.decode, spellings), added.values(), strict=True))
    if isinstance(model, ByteLevelBpe):
        tokenize = subword_ops.byte_level_bpe(vocabulary, model)
    else:
        tokenize = subword_ops.sentencepiece(vocabulary, model)
    return normalizers.after(steps, added_tokens.around(tokenize, added))


class TokenizerGraph:
    """Functions from a string tensor [batch] to its tokens. Build it eagerly."""

    @on_cpu()
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._rest = _after_markers(vocabulary)
        self._markers = _added(vocabulary, normalized=False)
        self._tokenize = added_tokens.around(self._rest, self._markers)
        space = "Ġ" if isinstance(vocabulary.subwords, ByteLevelBpe) else SPACE_MARK
        self._space_id = vocabulary.ids.get(space, -1)

    @on_cpu()
    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._tokenize(texts).ids

    @on_cpu()
    def with_offsets(self, texts: tf.Tensor) -> Tokens:
        """Gives the offsets of `tokenizers`."""
        tokens, model = self._tokenize(texts), self._vocabulary.subwords
        if isinstance(model, ByteLevelBpe) and model.trim_offsets:
            visible = _as_words(texts, tokens, self._space_id)
            return subword_ops.trim_offsets(self._vocabulary, model, tokens, visible)
        return tokens

    @on_cpu()
    def with_words(self, texts: tf.Tensor, keep_mask: bool = False) -> Tokens:
        """Gives spans without white space, and BERT's words under every subword model."""
        tokenize, vocabulary = self._tokenize, self._vocabulary
        if keep_mask:
            mask = vocabulary.special_tokens.mask
            entry = vocabulary.mask_id, vocabulary.matching_of(mask)
            with tf.init_scope():
                markers = {**self._markers, "[MASK]": entry, mask: entry}
                tokenize = added_tokens.around(self._rest, markers)
        tokens = tokenize(texts)
        if vocabulary.subwords:
            return _as_words(texts, tokens, self._space_id)
        return _with_accents(texts, tokens) if vocabulary.strip_accents else tokens


def _with_accents(texts: tf.Tensor, tokens: Tokens) -> Tokens:
    """Each span takes in the stripped marks that follow it, such as the last vowel of मधु."""
    codes, text_splits = code_points(texts)
    rows = tokens.ids.value_rowids()
    text_starts, text_ends = tf.gather(text_splits, rows), tf.gather(text_splits, rows + 1)
    letters = running_total(tf.cast(~is_in(codes, unicode.ACCENTS), tf.int32))
    before = tf.gather(letters, tokens.ends.values + text_starts)
    ends = tf.minimum(tf.searchsorted(letters, before, side="right") - 1, text_ends)
    return tokens._replace(ends=tokens.ends.with_values(ends - text_starts))


def _as_words(texts: tf.Tensor, tokens: Tokens, space_id: int) -> Tokens:
    """Returns `tokens` with spans that have no white space at their ends, and with BERT's words.

    A word begins after a space, at and after punctuation, and at each Chinese character, wherever a
    piece begins there too. A piece of nothing but spaces starts where the next word does and ends
    where the last one did, so that no span of pieces starts or ends with a space. It is part of
    the word before, unless it is a text's first or the one space with which the next word is spelt.

        pieces        ▁Paris  .  ▁  東  京
        begins_word     1     1  1  0   1
    """
    codes, text_splits = code_points(texts)
    rows = tokens.ids.value_rowids()
    text_starts, text_ends = tf.gather(text_splits, rows), tf.gather(text_splits, rows + 1)
    starts, ends = tokens.starts.values + text_starts, tokens.ends.values + text_starts
    is_first = tf.not_equal(rows + 1, shifted(rows + 1))
    is_last = tf.roll(is_first, -1, 0)
    next_starts = tf.where(is_last, text_ends, tf.roll(starts, -1, 0))

    is_space = is_in(codes, unicode.SPACES)
    visible, blank = (running_total(tf.cast(kind, tf.int32)) for kind in (~is_space, is_space))

    def next_counted(total: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """Returns the first character, from each place on, that the running `total` counts."""
        return tf.searchsorted(total, tf.gather(total, places), side="right") - 1

    # An accent that normalisation joined to a piece's last letter belongs to that piece.
    full_ends = tf.maximum(ends, tf.minimum(next_counted(blank, ends), next_starts))
    new_starts = next_counted(visible, starts)
    new_ends = tf.maximum(tf.searchsorted(visible, tf.gather(visible, full_ends)), text_starts)
    is_blank = new_starts >= ends
    new_starts = tf.where(new_starts < text_ends, new_starts, new_ends)  # No word follows.

    stands_alone = is_space | is_in(codes, PUNCTUATION) | is_in(codes, CHINESE)
    follows_letter = shifted(~stands_alone)
    edges = running_total(tf.cast(stands_alone | ~follows_letter, tf.int32))
    # A piece begins a word if one's edge lies between its first letter and the last piece's end.
    reached = tf.where(is_first, text_starts, shifted(new_ends))
    begins = tf.gather(edges, new_starts + 1) > tf.gather(edges, reached)
    begins &= ~is_blank
    # A lone space right before a word begins that word, in the place of the word's first piece.
    # It is known by its id, because normalisation may have made it from a tab or a line break.
    is_one_space = is_blank & tf.equal(tokens.ids.values, space_id)
    opens_word = is_one_space & tf.equal(new_starts, next_starts)
    begins = (begins & ~shifted(opens_word)) | opens_word
    # A text's first piece has begun its first word, even if it is blank.
    begins = is_first | (begins & tf.not_equal(reached, text_starts))

    spans = new_starts - text_starts, new_ends - text_starts
    return Tokens(tokens.ids, *map(tokens.ids.with_values, (*spans, begins)))
