"""Which texts to label next: those that teach most, and a random sample to score on."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from keras_bert.auto.run_cache import digest
from keras_bert.data.learnt_rows import visible_key

ROWS_A_ROUND = 50
# With fewer fair rows, a 95% interval is over 30 points wide, and calibration is guesswork.
LEAST_TO_SCORE = 30
_RANDOM_ONE_IN = 5


def random_order(texts: Sequence[str], seed: int) -> np.ndarray:
    """Returns a shuffle that is the same in every round, however the files are ordered."""
    return np.argsort([digest((seed, visible_key(text))) for text in texts], kind="stable")


def reserve_size(texts: int) -> int:
    """How many texts, from the start of the shuffle, are only ever asked about as random rows.

    If the hard ones among them could be picked as informative, those left would flatter the model.
    """
    return min(max(texts // _RANDOM_ONE_IN, ROWS_A_ROUND), texts)


def random_rows_wanted(labels: int, fair: int) -> int:
    """A fifth of a round. Someone who has many labels and no score gets one in a round."""
    due = min((labels + ROWS_A_ROUND) // _RANDOM_ONE_IN, LEAST_TO_SCORE)
    return max(ROWS_A_ROUND // _RANDOM_ONE_IN, due - fair)


def most_informative(
    logits: np.ndarray,
    graph: sparse.csr_array,
    candidates: np.ndarray,
    labelled: np.ndarray,
    count: int,
) -> list[int]:
    """Picks texts whose neighbourhoods the model is least sure of, and no two from one place.

    Margin sampling alone would pick outliers, and many texts of the same kind.
    """
    neighbours = sparse.csr_array(graph > 0, dtype=float)
    second, best = np.sort(special.softmax(logits / 2, axis=1))[:, -2:].T
    is_open = np.isin(np.arange(len(logits)), candidates)
    doubt = (1 - (best - second)) * is_open * 0.5 ** neighbours[labelled].sum(axis=0)
    picked = []
    for _ in range(min(count, len(candidates))):
        gain = (neighbours @ doubt) * np.sqrt(doubt + 1e-3)
        picked.append(row := int(np.argmax(np.where(is_open, gain, -1))))
        is_open[row] = False
        doubt[neighbours[[row]].indices] *= 0.2
    return picked
