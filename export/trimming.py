"""`--trim_vocabulary_to`: drops the rows of the embedding table that a user's texts never read."""

import numpy as np
from absl import logging

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.trimming import trimmed_to
from keras_bert.data.readers.inputs import in_chunks, iter_all_texts
from keras_bert.errors import InputError
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary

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
    smaller = trimmed_to(source, used, options.trim_margin)
    kept = smaller.config.vocab_size
    logging.info("The vocabulary keeps %d of its %d pieces.", kept, len(vocabulary))
    return smaller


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
