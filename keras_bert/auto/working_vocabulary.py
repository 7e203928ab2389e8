"""Lets `train` work without the rows of a large embedding table that none of its texts read.

The table is most of a multilingual model, and a run builds, copies and saves that model many times.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.trimming import trimmed_to
from keras_bert.text.tokenizer import BertTokenizer

_MANY_PIECES = 100_000


class WorkingVocabulary:
    """`texts` are all that the models will read. With none, they stay whole.

    The table must stay frozen, as `whole` puts back the one that the model started with.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._tables = texts, dict[str, Checkpoint]()

    def trimmed(self, model: Checkpoint) -> Checkpoint:
        vocabulary = model.required_vocabulary()
        if not self._texts or len(vocabulary) < _MANY_PIECES:
            return model
        table = str(model.config.family.encoder_tensor("tokens"))
        self._tables[model.source] = model.replace(tensors={table: model.tensors[table]})
        used = np.unique(BertTokenizer(vocabulary).encode(self._texts).values)
        return trimmed_to(model, used.tolist())

    def whole(self, model: Checkpoint, source: str) -> Checkpoint:
        """Undoes the trimming of a model that was trained from `source`, and frees all tables."""
        start, self._tables = self._tables.get(source), {}
        if start is None:
            return model
        return model.replace(
            config=dataclasses.replace(model.config, vocab_size=start.config.vocab_size),
            tensors={**model.tensors, **start.tensors},
            vocabulary=start.vocabulary,
        )
