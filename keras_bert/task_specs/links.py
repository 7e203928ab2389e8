"""How a classifier's logits become its scores and answers, in NumPy.

These are the inverse links of generalised linear models. For each, the gradient of the loss is the
scores less the targets, so one linear probe and one calibration serve all three.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import special

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation.classification import labels_of
from keras_bert.pipelines.predictor import Result


class _Scores(Mapping[str, float]):
    """A row of an array, by label. Dicts would take gigabytes with many rows and labels."""

    def __init__(self, columns: Mapping[str, int], row: np.ndarray) -> None:
        self._columns, self._row = columns, row

    def __getitem__(self, label: str) -> float:
        return self._row.item(self._columns[label])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class Link:
    """The identity, for regression. Logits, scores and targets are all [rows, outputs]."""

    gives_probabilities = False
    is_exclusive = False  # Whether a row has exactly one label.

    def targets(self, examples: Sequence[Example], labels: Sequence[str]) -> np.ndarray:
        return np.array([[example.label] for example in examples], np.float32)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns [rows]."""
        return np.sum((logits - targets) ** 2, axis=1, dtype=float) / 2

    def choose(self, scores: np.ndarray, thresholds: np.ndarray | float = 0.5) -> np.ndarray:
        """Returns which labels are answered."""
        return scores > thresholds

    def probability(self, chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns the probability, by `scores`, that each row's answer is right."""
        raise NotImplementedError

    def results(
        self, scores: np.ndarray, chosen: np.ndarray, labels: Sequence[str]
    ) -> list[Result]:
        """Returns what `predict` does."""
        return [{"score": score} for score in scores[:, 0].tolist()]


class Sigmoid(Link):
    gives_probabilities = True

    def targets(self, examples: Sequence[Example], labels: Sequence[str]) -> np.ndarray:
        columns = {label: index for index, label in enumerate(labels)}
        targets = np.zeros((len(examples), len(labels)), np.float32)
        for row, example in enumerate(examples):
            targets[row, [columns[label] for label in labels_of(example)]] = 1
        return targets

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return special.expit(logits)

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.sum(np.logaddexp(0, logits) - targets * logits, axis=1, dtype=float)

    def probability(self, chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.where(chosen, scores, 1 - scores).prod(axis=1)

    def results(
        self, scores: np.ndarray, chosen: np.ndarray, labels: Sequence[str]
    ) -> list[Result]:
        columns = {label: index for index, label in enumerate(labels)}
        return [
            self._answer([labels[index] for index in np.flatnonzero(marks).tolist()])
            | {"scores": _Scores(columns, row)}
            for row, marks in zip(scores, chosen, strict=True)
        ]

    def _answer(self, labels: list[str]) -> Result:
        return {"labels": labels}


class Softmax(Sigmoid):
    is_exclusive = True

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return special.softmax(logits, axis=1)

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -np.sum(targets * special.log_softmax(logits, axis=1), axis=1, dtype=float)

    def choose(self, scores: np.ndarray, thresholds: np.ndarray | float = 0.5) -> np.ndarray:
        return np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]

    def probability(self, chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.sum(chosen * scores, axis=1)

    def _answer(self, labels: list[str]) -> Result:
        return {"label": labels[0]}
