"""A frozen encoder's output for each token of the training rows, which is computed once."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bert.auto import defaults
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.batches import Batch
from keras_bert.data.readers.texts import Example
from keras_bert.engines.switching import SwitchingEngine
from keras_bert.io.progress import progress_bar
from keras_bert.io.quiet import first_look
from keras_bert.models.encoder import BertEncoder
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors

_MOST_VALUES = 2e8  # Of one layer.


@first_look()
def fit_in_memory(start: Checkpoint, rows: Sequence[Example]) -> bool:
    tokens = defaults.token_counts(start, rows).mean() * len(rows)
    return bool(tokens * start.config.hidden_size <= _MOST_VALUES)


def _keys(inputs: Batch | Tensors) -> Iterator[bytes]:
    ids, mask = (np.asarray(inputs[name], np.int32) for name in ("token_ids", "padding_mask"))
    return (row[is_real > 0].tobytes() for row, is_real in zip(ids, mask, strict=True))


class HiddenStates:
    """Those of some sequences, which are looked up by their ids. Each array is [tokens, width].

    "top" is the encoder's output, and "lower" that of the layers that stay frozen.
    """

    def __init__(self, sequences: Batch, arrays: Batch) -> None:
        firsts = itertools.accumulate(sequences["padding_mask"].sum(axis=1).tolist(), initial=0)
        self._first_of, self._arrays = dict(zip(_keys(sequences), firsts, strict=False)), arrays

    @staticmethod
    def compute(encoder: BertEncoder, sequences: Batch, depths: Mapping[str, int]) -> Batch:
        """`depths` has the number of layers under each array. No higher layer is computed."""

        def forward(inputs: Tensors) -> Tensors:
            states = encoder(inputs, training=False, return_hidden_states=True)["hidden_states"]
            return {name: states[depth] for name, depth in depths.items()}

        inputs = {x: tf.constant(sequences[x], tf.int32) for x in TOKEN_INPUTS}
        engine = SwitchingEngine(encoder, forward, TOKEN_INPUTS).for_job(inputs)
        lengths = sequences["padding_mask"].sum(axis=1)
        firsts, left = np.cumsum(lengths) - lengths, np.argsort(-lengths, kind="stable")
        shape, arrays = (lengths.sum(), encoder.config.hidden_size), dict[Any, np.ndarray]()
        with progress_bar("Encoding", len(lengths)) as advance:
            while len(left):
                longest = lengths[left[0]]
                rows, left = np.split(left, [max(engine.most_tokens // longest, 1)])
                batch = {x: sequences[x][rows, :longest].astype(np.int32) for x in TOKEN_INPUTS}
                is_real = batch["padding_mask"] > 0
                places = (firsts[rows, None] + np.arange(longest))[is_real]
                for name, states in engine(tf.nest.map_structure(tf.constant, batch)).items():
                    array = arrays.setdefault(name, np.empty(shape, np.float16))
                    array[places] = states.numpy()[is_real]
                advance(len(rows))
        return arrays

    def places(self, inputs: Batch | Tensors) -> np.ndarray:
        """Returns each token's row in the arrays, [sequences, length]. Padding gets the first."""
        firsts = np.array([self._first_of[key] for key in _keys(inputs)])
        mask = np.asarray(inputs["padding_mask"]) > 0
        return (firsts[:, None] + np.arange(mask.shape[1])) * mask

    def at(self, name: str, places: np.ndarray) -> np.ndarray:
        return self._arrays[name][places].astype(np.float32)
