"""Which rows test a model, and how its out-of-fold predictions become an honest score."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from keras_bert.auto.bag_of_words import BagOfWords, Blend
from keras_bert.auto.calibration import Calibration, calibrate
from keras_bert.auto.defaults import Choices
from keras_bert.data.learnt_rows import Key, groups_of
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.task_specs.spec import MANY_ROWS, Dataset

T = TypeVar("T", covariant=True)

FOLDS = 5
ENOUGH_TO_TEST = 600


def deal_folds(keys: Sequence[Key], strata: Sequence[Any], count: int, seed: int) -> np.ndarray:
    """Returns each row's fold. Copies of a text stay together, and each stratum is spread evenly.

    >>> deal_folds([(x, "") for x in "abac"], ["x", "x", "x", "y"], count=2, seed=0).tolist()
    [0, 1, 0, 0]
    """
    keys = groups_of(keys)
    stratum_of = dict(zip(keys, strata, strict=True))
    distinct = list(stratum_of)
    shuffled = [distinct[index] for index in np.random.default_rng(seed).permutation(len(distinct))]
    dealt = enumerate(sorted(shuffled, key=stratum_of.__getitem__))
    fold_of = {key: place % count for place, key in dealt}
    return np.array([fold_of[key] for key in keys], int)


@dataclasses.dataclass(frozen=True)
class Split:
    folds: np.ndarray  # Each row's, or -1 for one that is always trained on.
    tested: range  # The folds for which a model is fine-tuned: enough to score and to calibrate.
    is_representative: bool  # Not if most labels have no rows that can be held out.
    keeps_fold_model: bool  # Whether one fold is too small a share to be worth training again.

    @classmethod
    def of(
        cls,
        data: Dataset,
        is_learnt: np.ndarray,
        seed: int,
        *,
        is_thorough: bool,
        is_retraining: bool,
    ) -> Self:
        """`is_learnt` marks the rows that the starting model was trained on. None is held out."""
        strata, link, total = data.spec.strata(data.examples), data.spec.link, len(data)
        is_free, is_large, groups = ~is_learnt, total >= MANY_ROWS, groups_of(data.keys)
        if link and link.is_exclusive:  # A class needs its only text.
            texts = Counter(label for label, _ in set(zip(strata, groups, strict=True)))
            needed = {key for key, x in zip(groups, strata, strict=True) if texts[x] == 1}
            is_free &= [key not in needed for key in groups]
        free, folds = np.flatnonzero(is_free).tolist(), np.full(total, -1)
        if len(set(keys := [groups[row] for row in free])) > 1:
            size = min(total / 10, 3000) if is_large else total / FOLDS
            count = max(round(len(free) / size), 2)
            folds[free] = deal_folds(keys, [strata[row] for row in free], count, seed)

        count = min(folds.max() + 1, 1 if is_large else FOLDS)
        if count:
            count = min(count, math.ceil(ENOUGH_TO_TEST / np.sum(folds == 0)))
        is_representative = count > 0
        if count and (is_retraining or is_learnt.any()) and link and link.gives_probabilities:
            labels = data.settings.labels
            has_rows = link.targets(data.subset(free).examples, labels).any(axis=0)
            is_representative = bool(2 * has_rows.sum() > len(labels))
        keeps_fold_model = is_large and not (is_thorough or is_retraining)
        return cls(folds, range(count), is_representative, keeps_fold_model)


@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """A data set, its folds, and how a model's logits on it are calibrated."""

    data: Dataset
    split: Split
    precision: float | None = None
    fixed: Calibration | None = None  # It stands in where none is to be fitted.
    confidence_threshold: float | None = None  # A user's own, where there is no `precision`.
    words: BagOfWords | None = None  # Blended into a model's logits, where that helps.

    @functools.cached_property
    def targets(self) -> np.ndarray:
        assert self.data.spec.link
        return self.data.spec.link.targets(self.data.examples, self.data.settings.labels)

    @property
    def calibrates(self) -> bool:
        return bool(self.data.spec.link and self.data.spec.link.gives_probabilities)

    def answers(self, rows: np.ndarray, outputs: Sequence[Any]) -> Sequence[Any]:
        """Returns what is scored, where out-of-fold outputs are a task's answers and not logits."""
        return outputs

    def calibration(self, rows: np.ndarray, logits: np.ndarray) -> Calibration:
        if self.fixed:
            return self.fixed
        assert self.data.spec.link
        calibration = calibrate(self.data.spec.link, logits, self.targets[rows])
        calibration = dataclasses.replace(
            calibration, confidence_threshold=self.confidence_threshold
        )
        return calibration.with_target(self.precision, logits, self.targets[rows])


def fifths(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the positions in each fifth of some rows, and those of the others."""
    parts = np.arange(count) % FOLDS
    for part in range(min(count, FOLDS)):
        yield np.flatnonzero(parts == part), np.flatnonzero((parts != part) | (count == 1))


@dataclasses.dataclass(frozen=True)
class OutOfFold:
    """Predictions for some rows, each from a model that wasn't trained on it."""

    validation: CrossValidation
    rows: np.ndarray
    outputs: Any  # Logits if the task has a link, and otherwise its answers.

    @functools.cached_property
    def blend(self) -> Blend | None:
        return self._blend(slice(None))

    def _blend(self, part: np.ndarray | slice) -> Blend | None:
        words = self.validation.words
        return words.blend(self.rows[part], self.outputs[part]) if words else None

    def _logits(self, blend: Blend | None) -> np.ndarray:
        words = self.validation.words
        return words.blended(blend, self.rows, self.outputs) if words else self.outputs

    @functools.cached_property
    def calibration(self) -> Calibration:
        return self.validation.calibration(self.rows, self._logits(self.blend))

    @functools.cached_property
    def answers(self) -> Sequence[Any]:
        """Each row's blend, temperature and thresholds are fitted on other rows."""
        data = self.validation.data
        if not data.spec.link:
            return self.validation.answers(self.rows, self.outputs)
        answers: dict[int, Any] = {}
        for part, others in fifths(len(self.rows)):
            logits = self._logits(self._blend(others))
            calibration = self.validation.calibration(self.rows[others], logits[others])
            results = calibration.results(logits[part], data.settings.labels)
            answers.update(zip(part.tolist(), results, strict=True))
        return [answers[index] for index in range(len(self.rows))]

    def results(self, replaced: Mapping[int, Any] | None = None) -> EvaluationResults:
        pairs = zip(self.rows.tolist(), self.answers, strict=True)
        answers = [(replaced or {}).get(row, answer) for row, answer in pairs]
        return self.validation.data.subset(self.rows).score(answers)

    @functools.cached_property
    def score(self) -> Metric:
        return self.results().main

    @functools.cached_property
    def loss(self) -> Metric:
        logits = self.calibration.logits(self._logits(self.blend))
        targets = self.validation.targets[self.rows]
        return intervals.mean(self.calibration.link.losses(logits, targets), np.inf)


@dataclasses.dataclass(frozen=True)
class Selection(Generic[T]):
    """An estimator that won on held-out rows, which would flatter it if they scored it too.

    So a row is scored with the candidate that wins without that row's fifth, as in nested
    cross-validation. `replaced` has that candidate's answer wherever it isn't the estimator's.
    """

    estimator: T
    replaced: Mapping[int, Any] = dataclasses.field(default_factory=dict)


def select(
    candidates: Sequence[Selection[T]],
    predictions: Sequence[OutOfFold],
    criterion: Callable[[OutOfFold], Metric] = lambda predictions: predictions.score,
) -> Selection[T]:
    """Each candidate has its predictions for the same rows. Of equals, the first wins."""
    metrics, rows = list(map(criterion, predictions)), predictions[0].rows
    best = np.argmax if metrics[0].higher_is_better else np.argmin
    winner = int(best([metric.value for metric in metrics]))
    replaced = dict(candidates[winner].replaced)
    for part, others in fifths(len(rows)):
        if (other := int(best([metric.of_rows(others).value for metric in metrics]))) != winner:
            for index, row in zip(part.tolist(), rows[part].tolist(), strict=True):
                answer = predictions[other].answers[index]
                replaced[row] = candidates[other].replaced.get(row, answer)
    return Selection(candidates[winner].estimator, replaced)


def better(
    choices: Choices,
    what: str,
    candidates: Sequence[Selection[T]],
    predict: Callable[[T], OutOfFold],
) -> Selection[T]:
    """Notes whether the first candidate, which does without `what`, is beaten."""
    predictions = [predict(candidate.estimator) for candidate in candidates]
    best, (old, *new) = select(candidates, predictions), [x.score.value for x in predictions]
    verdict = "left out" if best.estimator is candidates[0].estimator else "kept"
    rows = f"{len(predictions[0].rows):,} held-out rows"
    choices.revise(what, verdict, f"the score on {rows} goes from {old:.3f} to {max(new):.3f}")
    return best
