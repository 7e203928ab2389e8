"""Cuts a model's vocabulary and embedding table down to the pieces that some texts need."""

import dataclasses
import string
from collections.abc import Collection, Iterable

from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.text.subwords import BYTES, FALLBACK_BYTES, SPACE_MARK, Bpe, ByteLevelBpe, Unigram
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import CONTINUATION


def trimmed_to(source: Checkpoint, used: Collection[int], margin: int = 0) -> Checkpoint:
    """A text whose ids are all among `used` gets the same answer as before."""
    vocabulary = source.required_vocabulary()
    # RoBERTa's positions count on from the padding's id, so that id must not move.
    ids = sorted({*kept_ids(vocabulary, used, margin), *range(source.config.first_position - 1)})
    tables = source.tensors.keys() & {source.config.family.encoder_tensor("tokens"), *BAG_OF_WORDS}
    return source.replace(
        config=dataclasses.replace(source.config, vocab_size=len(ids)),
        tensors={**source.tensors, **{name: source.tensors[name][ids] for name in tables}},
        vocabulary=with_ids(vocabulary, ids),
    )


def kept_ids(vocabulary: Vocabulary, used: Collection[int], margin: int) -> list[int]:
    """Returns `used`, the `margin` commonest pieces, and the characters that spell any of those.

    WordPiece takes the longest piece and Unigram the likeliest, so each still wins without its
    rivals. BPE also needs every piece that was merged on the way.
    """
    tokens, model = vocabulary.tokens, vocabulary.subwords
    kept = {*(tokens[id] for id in used), *vocabulary.special_tokens, *vocabulary.added_tokens}
    alphabet = {*"".join(tokens[id] for id in used), *string.printable, SPACE_MARK}
    kept.update(_commonest(vocabulary, alphabet)[:margin] if margin else ())
    if isinstance(model, ByteLevelBpe):
        kept.update(BYTES)
    else:
        kept.update(alphabet, (CONTINUATION + character for character in alphabet))
        kept.update(FALLBACK_BYTES if model and model.byte_fallback else ())
    if isinstance(model, Bpe):
        while missing := {x for a, b in model.merges if a + b in kept for x in (a, b)} - kept:
            kept |= missing
    return [id for id, token in enumerate(tokens) if token in kept and vocabulary.ids[token] == id]


def _commonest(vocabulary: Vocabulary, alphabet: set[str]) -> list[str]:
    """Of the pieces in that alphabet. WordPiece and BPE list theirs from the commonest on."""
    tokens, model = vocabulary.tokens, vocabulary.subwords
    ordered: Iterable[str] = (token for token in tokens if not token.startswith("[unused"))
    if isinstance(model, Bpe):
        ordered = (left + right for left, right in model.merges)
    elif isinstance(model, Unigram):
        ordered = (
            tokens[id] for id in sorted(range(len(model.scores)), key=lambda id: -model.scores[id])
        )
    return [token for token in ordered if alphabet.issuperset(token)]


def with_ids(vocabulary: Vocabulary, ids: list[int]) -> Vocabulary:
    """Returns the vocabulary of these tokens alone, numbered from 0."""
    tokens, model = tuple(vocabulary.tokens[id] for id in ids), vocabulary.subwords
    if isinstance(model, Bpe):
        known = set(tokens)
        merges = tuple((a, b) for a, b in model.merges if known >= {a, b, a + b})
        model = dataclasses.replace(model, merges=merges)
    elif isinstance(model, Unigram):
        scores = tuple(model.scores[id] for id in ids if id < len(model.scores))
        model = dataclasses.replace(model, scores=scores, unk_id=ids.index(model.unk_id))
    return dataclasses.replace(vocabulary, tokens=tokens, subwords=model)
