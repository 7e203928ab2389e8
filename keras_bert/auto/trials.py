"""Other starting points for a classifier, each of which is tried with a linear probe."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_bert.auto import defaults
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import LongText
from keras_bert.config import BertConfig
from keras_bert.data.readers.texts import Example
from keras_bert.io.quiet import first_look

_MANY_ARE_CUT = 0.2  # A share of the rows.


class Trial(NamedTuple):
    """`sized` costs what the trial would. `changed` applies it to the best start so far."""

    flag: str
    value: str
    sized: Checkpoint
    changed: Callable[[Checkpoint], Checkpoint]


def long_text_trials(start: Checkpoint, rows: Sequence[Example]) -> Iterator[Trial]:
    def trial(way: LongText) -> Trial:
        def changed(best: Checkpoint) -> Checkpoint:
            return best.replace(settings=best.settings.replace(long_text=way))

        return Trial("long_text", way, changed(start), changed)

    with first_look():
        is_cut = defaults.token_counts(start, rows) > start.settings.max_seq_length
    if np.mean(is_cut) > _MANY_ARE_CUT:
        yield from (trial("windows"), trial("head_tail"))


def checkpoint_trial(
    start: Checkpoint, name: str, size: str, read: Callable[[str], Checkpoint]
) -> Trial:
    """The model's standard `size` gives its cost, so it is downloaded only if there is time."""

    def changed(best: Checkpoint) -> Checkpoint:
        other = read(name)
        length = min(best.settings.max_seq_length or 512, other.config.max_length)
        kept = {"max_seq_length": length, "long_text": best.settings.long_text}
        return other.replace(settings=other.settings.replace(**kept))

    return Trial("init_checkpoint", name, start.replace(config=BertConfig.from_size(size)), changed)
