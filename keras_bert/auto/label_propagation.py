"""A linear probe from the categories' names, unlabelled texts, and however many labels there are.

A first head comes from the names and labels alone. The texts that it is surest of, and the labelled
ones, spread their classes over a graph of nearest neighbours (Zhou et al. 2004). The class means of
the resulting pseudo-labels are where the final head starts, and only true labels move it on.
"""

import dataclasses

import numpy as np
from scipy import sparse, special
from sklearn.neighbors import kneighbors_graph

from keras_bert.auto.linear_probe import LinearHead, LinearProbe, class_means, fit

# These were chosen on held-out training rows of four data sets. k-means from the names does as well
# on intents, but on emotions it drifts to the texts' topics and ends far below the names alone.
_NEIGHBOURS = 15
_SEED_SHARE = 0.6  # Of an average class's size: how many texts each class starts from.
_SEED_TEMPERATURE = 0.3  # Of logits that have a deviation of 1.
_LABEL_WEIGHT = 2.0  # Over the surest seed's.
_STEPS, _FROM_NEIGHBOURS = 4, 0.8
# Pseudo-labels agree with their own class means better than true labels will.
_SOFTENING = 0.6
C = 30.0


def neighbour_graph(vectors: np.ndarray) -> sparse.csr_array:
    """Returns [texts, texts]: 1 or 2 where either text is among the other's nearest, or is it."""
    # Among few texts, most of 15 neighbours would be of other classes.
    count = int(np.clip(len(vectors) // 20, 1, _NEIGHBOURS))
    nearest = sparse.csr_array(kneighbors_graph(vectors, count, include_self=True), dtype="f")
    return sparse.csr_array(nearest + nearest.T)


def _seeds(logits: np.ndarray) -> np.ndarray:
    """Returns each class's probability on the texts that are surest to be of it, or else 0."""
    logits = logits / (logits.std() + 1e-9)
    log_scores = special.log_softmax(logits / _SEED_TEMPERATURE, axis=1)
    sureness = _SEED_TEMPERATURE * log_scores + logits
    count = min(max(int(_SEED_SHARE * len(logits) / logits.shape[1]), 3), len(logits))
    is_seed = sureness >= np.partition(sureness, -count, axis=0)[-count]
    return np.exp(np.maximum(log_scores, -30)) * is_seed


def propagated(graph: sparse.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Returns each text's class. Every class has the same mass to spread."""
    degrees = graph.sum(axis=1)[:, None]
    mass = first = seeds / (seeds.sum(axis=0) + 1e-9)
    for _ in range(_STEPS - 1):
        mass = _FROM_NEIGHBOURS * (graph @ mass) / degrees + (1 - _FROM_NEIGHBOURS) * first
    mass = graph @ mass
    return np.where(mass.any(axis=1), mass.argmax(axis=1), -1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PropagatingProbe(LinearProbe):
    """`label_vectors` are those of the categories in `described`."""

    described: np.ndarray
    pool: np.ndarray  # The vectors of all texts, with a label or without.
    positions: np.ndarray  # Of the labelled rows in the pool.
    graph: sparse.csr_array  # Of the pool.

    def head(self, rows: np.ndarray) -> LinearHead:
        """The labelled rows that aren't among `rows` count as unlabelled texts."""
        one_hot = np.eye(len(self.is_new), dtype=np.float32)
        centre = np.vstack([self.pool, self.label_vectors]).mean(axis=0)
        pool = self.pool - centre
        known = np.vstack([self.vectors[rows], self.label_vectors]) - centre
        targets = np.vstack([self.targets[rows], one_hot[self.described]])

        def fitted(vectors: np.ndarray, classes: np.ndarray) -> LinearHead:
            start = class_means(vectors, classes)
            start = LinearHead(_SOFTENING * start.weight, start.bias)
            return fit(self.link, known, targets, start, self.C) if len(rows) else start

        head = fitted(known, targets)
        if len(pool) >= 5 * len(one_hot):  # Fewer texts may well miss whole classes.
            logits = head.logits(pool)
            seeds = _seeds(logits)
            seeds[self.positions[rows]] = _LABEL_WEIGHT * self.targets[rows]
            classes = propagated(self.graph, seeds)
            pseudo = one_hot[np.where(classes < 0, logits.argmax(axis=1), classes)]
            pseudo[self.positions[rows]] = self.targets[rows]
            head = fitted(np.vstack([pool, known, known]), np.vstack([pseudo, targets, targets]))
        return LinearHead(head.weight, head.bias - centre @ head.weight)

    def learning_curve(self) -> list[tuple[int, float]]:
        """A share of rows that were picked one after another says nothing about having fewer."""
        return []
