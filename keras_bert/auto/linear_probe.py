"""A linear head on a frozen encoder's vectors. It takes seconds, and fine-tuning starts from it.

Vectors are [rows, width], and targets [rows, labels].
"""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.neighbors import NearestNeighbors

from keras_bert.auto.calibration import head_names
from keras_bert.auto.cross_validation import FOLDS, CrossValidation, OutOfFold
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.task_specs.links import Link

# Of the classes' common covariance, towards a sphere: few rows say little about it.
_SHRINKAGE = 0.7
# The logit of a vector's own class, before any fitting.
_FIRST_LOGIT = 25.0
# Of the unlabelled rows that are predicted to be in a class, the surest share gets pseudo-labels.
_SUREST_SHARE = 0.8
# How far an embedder's vectors lie from their mean, at least. A masked language model's lie in a
# narrow cone, and are stretched to that, by so many times at most.
_SPREAD, _MOST_STRETCH = 0.6, 30.0


class LinearHead(NamedTuple):
    weight: np.ndarray  # [width, labels]
    bias: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.weight + self.bias


def stored_head(model: Checkpoint) -> LinearHead | None:
    weight, bias = map(model.tensors.get, head_names(model))
    if weight is None or bias is None:
        return None
    return LinearHead(weight.T.astype("f"), bias.astype("f"))


def zero_head(width: int, labels: int) -> LinearHead:
    return LinearHead(np.zeros((width, labels), "f"), np.zeros(labels, "f"))


def class_means(vectors: np.ndarray, targets: np.ndarray) -> LinearHead:
    """Scores by the cosine to each class's mean, after whitening how rows vary within classes."""
    means = targets.T @ vectors / np.maximum(targets.sum(axis=0), 1)[:, None]  # [classes, width]
    deviations = vectors - targets @ means
    within = deviations.T @ deviations / len(vectors)
    sphere = (np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    weight = np.linalg.solve((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere, means.T)
    weight /= np.sqrt(np.sum(means.T * weight, axis=0)) + 1e-9
    weight *= _FIRST_LOGIT / np.mean(np.max(vectors @ weight, axis=1))
    return LinearHead(weight.astype(np.float32), np.zeros(len(means), np.float32))


def with_new_classes(
    head: LinearHead, is_new: np.ndarray, vectors: np.ndarray, targets: np.ndarray
) -> LinearHead:
    """Points each new class's weights at its rows, as firmly as the old ones point at theirs."""
    weight = head.weight.copy()
    centre = weight[:, ~is_new].mean(axis=1)
    size = np.linalg.norm(weight[:, ~is_new].T - centre, axis=1).mean()
    for index in np.flatnonzero(is_new & targets.any(axis=0)):
        direction = vectors[targets[:, index] > 0].mean(axis=0) - vectors.mean(axis=0)
        weight[:, index] = centre + size * direction / (np.linalg.norm(direction) + 1e-9)
    return LinearHead(weight, head.bias)


def fit(
    link: Link,
    vectors: np.ndarray,
    targets: np.ndarray,
    start: LinearHead,
    C: float,
    offsets: np.ndarray | float = 0.0,
) -> LinearHead:
    """Logistic or ridge regression, regularised towards `start` and not towards 0 as usual."""
    centre = vectors.mean(axis=0)  # Centred, the bias doesn't fight the weights.
    spreads = np.sqrt(len(centre) * vectors.var(axis=0))
    stretch = (_SPREAD / np.maximum(spreads, np.median(spreads) + 1e-9)).clip(1, _MOST_STRETCH)
    features = np.hstack([(vectors - centre) * stretch, np.ones((len(vectors), 1), np.float32)])
    first, shape = start.logits(vectors) + offsets, (features.shape[1], len(start.bias))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = first + features @ flat.reshape(shape).astype(np.float32)
        gradient = (features.T @ (link.scores(logits) - targets)).ravel() + flat / C
        return link.losses(logits, targets).sum() + flat @ flat / 2 / C, gradient

    limits = {"maxiter": 100, "ftol": 1e-4}
    solution = optimize.minimize(
        objective, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=limits
    )
    change = solution.x.reshape(shape).astype(np.float32)
    weight = change[:-1] * stretch[:, None]
    return LinearHead(start.weight + weight, start.bias + change[-1] - centre @ weight)


class SelfTraining:
    """Unlabelled vectors, each of whose nearest `neighbours` vote on its pseudo-label."""

    def __init__(self, vectors: np.ndarray, neighbours: int) -> None:
        search = NearestNeighbors(n_neighbors=min(neighbours, len(vectors))).fit(vectors)
        self._vectors, self._voters = vectors, search.kneighbors(vectors, return_distance=False)

    def pseudo_labels(self, head: LinearHead) -> tuple[np.ndarray, np.ndarray]:
        """Returns the vectors whose class is surest, and their targets."""
        scores = special.softmax(head.logits(self._vectors), axis=1)[self._voters].mean(axis=1)
        ids, surest_first = scores.argmax(axis=1), np.argsort(-scores.max(axis=1))
        classes = (surest_first[ids[surest_first] == index] for index in range(scores.shape[1]))
        kept = np.concatenate([rows[: int(_SUREST_SHARE * len(rows))] for rows in classes])
        return self._vectors[kept], np.eye(scores.shape[1], dtype=np.float32)[ids[kept]]


def label_texts(labels: Sequence[str]) -> dict[int, str]:
    """Returns the names that say something, each of which is one more example of its class."""
    words = (re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", label).strip() for label in labels)
    return {
        i: x for i, x in enumerate(words) if re.search(r"(?i)[^\W\d]{3}", x.replace("LABEL", ""))
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinearProbe:
    validation: CrossValidation
    start: Checkpoint
    link: Link
    vectors: np.ndarray
    targets: np.ndarray
    label_vectors: np.ndarray  # Of the `label_texts`.
    is_new: np.ndarray  # [labels]: those that the head of `start` wasn't trained on.
    C: float = 10.0  # As in scikit-learn: the inverse of the regularisation's strength.
    self_training: SelfTraining | None = None
    offsets: np.ndarray | None = None  # The logits of a bag of words that `start` keeps.

    @property
    def topics(self) -> np.ndarray:
        """What out-of-scope detection reads of each row."""
        return self.vectors

    def head(self, rows: np.ndarray) -> LinearHead:
        vectors, targets = self.vectors[rows], self.targets[rows]
        if not self.link.is_exclusive:
            return self._fit(rows, vectors, targets)
        labels = self.start.settings.labels
        of_names = np.eye(len(labels), dtype=np.float32)[list(label_texts(labels))]
        vectors, targets = np.vstack([vectors, self.label_vectors]), np.vstack([targets, of_names])
        head = self._fit(rows, vectors, targets)
        if self.self_training is None:
            return head
        more, pseudo = self.self_training.pseudo_labels(head)  # A true label counts twice.
        vectors, targets = (
            np.vstack([vectors, vectors, more]),
            np.vstack([targets, targets, pseudo]),
        )
        return self._fit(rows, vectors, targets)

    def _offsets(self, rows: np.ndarray, count: int) -> np.ndarray | float:
        """Returns those of the rows, and then zeros for the names and pseudo-labels."""
        if self.offsets is None:
            return 0.0
        return np.pad(self.offsets[rows].astype("f"), ((0, count - len(rows)), (0, 0)))

    def _fit(self, rows: np.ndarray, vectors: np.ndarray, targets: np.ndarray) -> LinearHead:
        if start := stored_head(self.start):
            if self.link.is_exclusive:
                start = with_new_classes(start, self.is_new, vectors, targets)
        elif self.link.is_exclusive:
            start = class_means(vectors, targets)
        else:
            start = zero_head(vectors.shape[1], targets.shape[1])
        return fit(self.link, vectors, targets, start, self.C, self._offsets(rows, len(vectors)))

    def model(self, rows: np.ndarray, temperature: float = 1.0) -> Checkpoint:
        head = self.head(rows)
        parts = head.weight.T / temperature, head.bias / temperature
        tensors = dict(zip(head_names(self.start), parts, strict=True))
        return self.start.replace(tensors={**self.start.tensors, **tensors})

    def out_of_fold(self, folds: Iterable[int], share: float = 1.0) -> OutOfFold:
        """`share` is how much of the other folds' rows each head is trained on."""
        return self.predict(self.validation.split.folds, folds, share)

    @functools.cached_property
    def on_all_rows(self) -> OutOfFold:
        folds = np.where((folds := self.validation.split.folds) < 0, -1, folds % FOLDS)
        return self.predict(folds, range(folds.max() + 1))

    def predict(self, fold_of: np.ndarray, folds: Iterable[int], share: float = 1.0) -> OutOfFold:
        rows, logits = [], []
        for held_out, head in self._fold_heads(fold_of, folds, share):
            rows.append(held_out)
            offsets = self._offsets(held_out, len(held_out))
            logits.append(head.logits(self.vectors[held_out]) + offsets)
        return OutOfFold(self.validation, np.concatenate(rows), np.concatenate(logits, dtype=float))

    def _fold_heads(
        self, fold_of: np.ndarray, folds: Iterable[int], share: float
    ) -> Iterator[tuple[np.ndarray, LinearHead]]:
        """Yields each fold's rows, and a head that is trained on a share of the others."""
        for fold in folds:
            others = np.random.default_rng(0).permutation(np.flatnonzero(fold_of != fold))
            head = self.head(others[: max(round(share * len(others)), 1)])
            yield np.flatnonzero(fold_of == fold), head

    def learning_curve(self) -> list[tuple[int, float]]:
        """Of the encoder alone: the bag of words has learnt from all of the other folds."""
        split, validation = self.validation.split, dataclasses.replace(self.validation, words=None)
        plain = dataclasses.replace(self, self_training=None, validation=validation)
        rows, least = np.sum(split.folds != 0), len(self.is_new) + 4
        return [
            (round(share * rows), plain.out_of_fold(split.tested, share).score.value)
            for share in (1 / 8, 1 / 4, 1 / 2, 1)
            if share * rows >= least
        ]
