"""`--trim_vocabulary_to`: drops the rows of the embedding table that a user's texts never read."""

import dataclasses
import string
from collections.abc import Collection, Iterable

import numpy as np
from absl import logging

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.data.readers.inputs import in_chunks, iter_all_texts
from keras_bert.errors import InputError
from keras_bert.text.subwords import BYTES, FALLBACK_BYTES, SPACE_MARK, Bpe, ByteLevelBpe, Unigram
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import CONTINUATION

from .options import CommonOptions

_MOST_UNKNOWN = 0.5  # The share of the check's tokens that trimming may turn into [UNK].


def trimmed(source: Checkpoint, options: CommonOptions) -> Checkpoint:
    """Returns the model with the pieces that any text of the file needs, under any prompt."""
    path, vocabulary = options.trim_vocabulary_to or "", source.required_vocabulary()
    if task_specs.pipeline_class(source.task).answers_with_tokens:
        raise InputError(
            f"{source.source} answers with its vocabulary's tokens, so trimming would change its "
            "answers. Leave out --trim_vocabulary_to, or fine-tune the model first."
        )
    tokenizer, prompts = BertTokenizer(vocabulary), {"", *(source.settings.prompts or {}).values()}
    used: set[int] = set()
    for chunk in in_chunks(iter_all_texts(path, options), lambda text: text):
        texts = [prompt + text for text in chunk for prompt in prompts]
        used.update(np.unique(tokenizer.encode(texts).values).tolist())
    if not used:
        raise InputError(f"{path} has no texts to trim to. Name a file that has.")
    ids = kept_ids(vocabulary, used, options.trim_margin)
    # RoBERTa's positions count on from the padding's id, so that id must not move.
    ids = sorted({*ids, *range(source.config.first_position - 1)})
    logging.info("The vocabulary keeps %d of its %d pieces.", len(ids), len(vocabulary))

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
    kept.update(_commonest(vocabulary, alphabet)[:margin])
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


def count_recut(
    whole: Vocabulary, smaller: Vocabulary, texts: list[str], options: CommonOptions
) -> int:
    """Returns how many texts are now cut into other pieces. It refuses if most become [UNK]."""
    before, after = (
        [[x.tokens[id] for id in row] for row in BertTokenizer(x).encode(texts).to_list()]
        for x in (whole, smaller)
    )
    unk, pairs = whole.special_tokens.unk, list(zip(before, after, strict=True))
    unknown = sum(new.count(unk) - old.count(unk) for old, new in pairs)
    if (share := unknown / max(sum(map(len, after)), 1)) > _MOST_UNKNOWN:
        raise InputError(
            f"After trimming, {share:.0%} of the tokens of {options.check_file} would be [UNK]. "
            f"Add texts like those to {options.trim_vocabulary_to}. Nothing was written."
        )
    return sum(old != new for old, new in pairs)
