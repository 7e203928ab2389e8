"""A linear probe on each token of a frozen encoder, whose hidden states are computed once."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from keras_bert.auto.cross_validation import CrossValidation, OutOfFold
from keras_bert.auto.hidden_states import HiddenStates
from keras_bert.auto.linear_probe import LinearHead, LinearProbe, stored_head, zero_head
from keras_bert.engines.engine import Engine
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.text.tensors import Tensors

# About what the loss's curvature is for each token, once most of them are classified well.
_CURVATURE = 0.01
_ITERATIONS = 25


class ProbeEngine(Engine):
    """Answers the sequences of `states` with whichever `head` it was last given."""

    def __init__(self, states: HiddenStates) -> None:
        self._states, self.head = states, LinearHead(np.zeros(0), np.zeros(0))

    def __call__(self, inputs: Tensors) -> Tensors:
        vectors = self._states.at("top", self._states.places(inputs))
        return {"logits": tf.constant(self.head.logits(vectors), tf.float32)}


def fit(vectors: np.ndarray, labels: np.ndarray, start: LinearHead, C: float) -> LinearHead:
    """Logistic regression, regularised towards `start`. `C` is for vectors of deviation 1.

    Tokens' vectors vary far more in some directions than in others. The search is in coordinates
    that even this out, and so takes few iterations.
    """
    first, centre = start.logits(vectors), vectors.mean(axis=0)
    vectors = vectors - centre
    penalty = float(np.median(vectors.var(axis=0)) + 1e-6) / C
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    curvatures = _CURVATURE * variances.clip(0) + penalty
    basis, unit = axes / np.sqrt(curvatures), (_CURVATURE * len(vectors)) ** -0.5
    features = np.hstack([vectors @ basis, np.full((len(vectors), 1), unit, np.float32)])
    decay = np.append(penalty / curvatures, 1e-3)[:, None]
    targets = np.eye(len(start.bias), dtype=np.float32)[labels]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        x = flat.reshape(len(decay), -1)
        log_scores = special.log_softmax(first + features @ x.astype(np.float32), axis=1)
        loss = np.sum(decay * x * x) / 2 - np.sum(log_scores * targets, dtype=float)
        return loss, (features.T @ (np.exp(log_scores) - targets) + decay * x).ravel()

    zeros, limits = np.zeros(len(decay) * len(start.bias)), {"maxiter": _ITERATIONS}
    solution = optimize.minimize(objective, zeros, jac=True, method="L-BFGS-B", options=limits)
    x = solution.x.reshape(len(decay), -1).astype(np.float32)
    weight = basis @ x[:-1]
    return LinearHead(start.weight + weight, start.bias + unit * x[-1] - centre @ weight)


@dataclasses.dataclass(frozen=True)
class _WithLosses(OutOfFold):
    losses: np.ndarray  # Each row's sum over its labelled tokens.

    @functools.cached_property
    def loss(self) -> Metric:
        return intervals.mean(self.losses, np.inf)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenProbe(LinearProbe):
    """Its `vectors` are those of the labelled tokens, and its `targets` their labels' numbers."""

    token_rows: np.ndarray  # [tokens]: the row that each is in.
    states: HiddenStates
    pipeline: Pipeline  # With a `ProbeEngine`.
    C: float = 0.1
    # By their rows, as each fold's head is used several times.
    heads: dict[bytes, LinearHead] = dataclasses.field(default_factory=dict)

    def head(self, rows: np.ndarray) -> LinearHead:
        if (key := np.sort(rows).tobytes()) not in self.heads:
            head = stored_head(self.start) or zero_head(self.vectors.shape[1], len(self.is_new))
            if (tokens := np.isin(self.token_rows, rows)).any():
                head = fit(self.vectors[tokens], self.targets[tokens], head, self.C)
            self.heads[key] = head
        return self.heads[key]

    def predict(self, fold_of: np.ndarray, folds: Iterable[int], share: float = 1.0) -> OutOfFold:
        engine, rows, answers = self.pipeline.engine, [], list[Any]()
        assert isinstance(engine, ProbeEngine)
        losses = np.zeros(len(fold_of))
        for held_out, head in self._fold_heads(fold_of, folds, share):
            rows.append(held_out)
            engine.head = head
            answers += self.validation.data.subset(held_out).answers(self.pipeline)
            tokens = np.isin(self.token_rows, held_out)
            log_scores = special.log_softmax(head.logits(self.vectors[tokens]), axis=1)
            right = np.take_along_axis(log_scores, self.targets[tokens, None], axis=1)
            np.subtract.at(losses, self.token_rows[tokens], right[:, 0])
        tested = np.concatenate(rows)
        return _WithLosses(self.validation, tested, answers, losses[tested])

    def learning_curve(self) -> list[tuple[int, float]]:
        """With no targets: what more rows would teach doesn't depend on them."""
        data, split = self.validation.data, self.validation.split
        plain = dataclasses.replace(data, settings=data.settings.uncalibrated())
        probe = dataclasses.replace(self, validation=CrossValidation(plain, split))
        return LinearProbe.learning_curve(probe)
