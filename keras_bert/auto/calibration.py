"""Makes a classifier's scores mean what they say, from its logits on rows that it didn't learn.

The temperature and the shift go into the head's own weights, so every library and export gives the
same. Logits and targets are [rows, labels]; a target is 0 or 1, or a teacher's probability.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from absl import logging
from scipy import optimize

from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.checkpoints.settings import NEVER_CONFIDENT
from keras_bert.errors import InputError
from keras_bert.evaluation.intervals import wilson
from keras_bert.pipelines.predictor import Result
from keras_bert.task_specs.links import Link

_LEAST_F1 = 0.1
# The priors' deviations: of the logarithm of a label's own scale, and of its shift.
_DEVIATIONS = np.array([[0.5], [2.0]])


def head_names(checkpoint: Checkpoint) -> list[str]:
    """Returns the names of the last layer's weight and bias."""
    family, task = checkpoint.config.family, checkpoint.task
    return [str(family.head_tensor(task, leaf=leaf)) for leaf in ("weight", "bias")]


@dataclasses.dataclass(frozen=True)
class Calibration:
    link: Link
    temperature: np.ndarray | float = 1.0  # Independent labels each have their own.
    shift: np.ndarray | float = 0.0  # One for each label, after the temperature.
    label_thresholds: np.ndarray | None = None
    target_precision: float | None = None
    confidence_threshold: float | None = None

    @classmethod
    def unstandardizing(cls, link: Link, targets: np.ndarray) -> Self:
        """Numbers are learnt best with mean 0 and deviation 1. Returns the way back from there."""
        return cls(link, 1 / (float(targets.std()) + 1e-12), float(targets.mean()))

    def inverse(self) -> "Calibration":
        return Calibration(self.link, 1 / self.temperature, -self.shift * self.temperature)

    def logits(self, logits: np.ndarray) -> np.ndarray:
        return logits / self.temperature + self.shift

    def decide(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scores, and which labels are answered."""
        scores = self.link.scores(self.logits(logits))
        thresholds = 0.5 if self.label_thresholds is None else self.label_thresholds
        return scores, self.link.choose(scores, thresholds)

    def results(self, logits: np.ndarray, labels: Sequence[str]) -> list[Result]:
        """Returns what `predict` would, on a model with these logits and this calibration."""
        scores, chosen = self.decide(logits)
        results = self.link.results(scores, chosen, labels)
        if self.confidence_threshold is None:
            return results
        marks = (self.link.probability(chosen, scores) >= self.confidence_threshold).tolist()
        return [result | {"confident": x} for result, x in zip(results, marks, strict=True)]

    def with_target(self, precision: float | None, logits: np.ndarray, truth: np.ndarray) -> Self:
        """`truth` gives the chance that each answer is right. A row of NaN counts as wrong."""
        if precision is None:
            return self
        scores, chosen = self.decide(logits)
        confidence, right = (self.link.probability(chosen, x) for x in (scores, truth))
        threshold = lowest_threshold(precision, confidence, np.nan_to_num(right))
        return dataclasses.replace(self, target_precision=precision, confidence_threshold=threshold)

    def applied_to(self, checkpoint: Checkpoint) -> Checkpoint:
        warn_if_never_confident(self.confidence_threshold, self.target_precision)
        (weight, bias), tensors = head_names(checkpoint), checkpoint.tensors
        scaled = (tensors[weight].T / self.temperature).T
        head = {weight: scaled, bias: self.logits(tensors[bias])}
        head |= {x: tensors[x] / self.temperature for x in BAG_OF_WORDS[:1] if x in tensors}
        settings = checkpoint.settings.updated(
            target_precision=self.target_precision, confidence_threshold=self.confidence_threshold
        )
        if self.label_thresholds is not None:
            named = zip(settings.labels, self.label_thresholds.tolist(), strict=True)
            settings = settings.replace(label_thresholds=dict(named))
        tensors = {**tensors, **{name: x.astype(np.float32) for name, x in head.items()}}
        return checkpoint.replace(tensors=tensors, settings=settings)


def calibrate(link: Link, logits: np.ndarray, targets: np.ndarray) -> Calibration:
    """Temperature scaling (Guo et al. 2017).

    Independent labels also get a scale, a shift and a threshold each. A rare label is learnt less
    firmly than the rest, so under their temperature it would never reach its threshold.
    """
    rows, count = logits.shape
    # As if one more row said nothing (Platt 1999). Rows that are all right prove no certainty.
    smoothed = (rows * targets + link.scores(np.zeros((1, count)))) / (rows + 1)
    centre = logits.mean(axis=0, dtype=float)  # A label's own scale leaves this logit as it is.

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        scale, own = x[0], x[1:].reshape(2, count)  # Own scales' logarithms, and shifts.
        spread = np.exp(own[0]) * (logits - centre)
        scaled = scale * (centre + spread) + own[1]
        error = link.scores(scaled) - smoothed
        of_own = np.sum([scale * error * spread, error], axis=1) + own / _DEVIATIONS**2
        loss = link.losses(scaled, smoothed).sum() + np.sum((own / _DEVIATIONS) ** 2) / 2
        return loss, np.append(np.sum(error * (centre + spread)), of_own)

    limits = (0, 0) if link.is_exclusive else (3, np.inf)
    bounds = [(0.01, 100.0), *((-most, most) for most in limits for _ in range(count))]
    first = np.eye(1, len(bounds))[0]
    x = optimize.minimize(objective, first, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    if link.is_exclusive:
        return Calibration(link, 1 / float(x[0]))
    scales = x[0] * np.exp(x[1 : count + 1])
    calibration = Calibration(link, 1 / scales, x[count + 1 :] + (x[0] - scales) * centre)
    thresholds = map(_label_threshold, calibration.decide(logits)[0].T, targets.T)
    return dataclasses.replace(calibration, label_thresholds=np.array(list(thresholds)))


def _label_threshold(scores: np.ndarray, targets: np.ndarray) -> float:
    """Half the best F1, which is where that is reached if scores are true (Lipton et al. 2014).

    It is steadier than the very score at which the few rows of a rare label do best.
    """
    hits = np.cumsum(targets[np.argsort(-scores)])
    best = np.max(2 * hits / (np.arange(1, len(hits) + 1) + hits[-1]))
    # A label whose few rows were never found has an F1 near 0, and would be answered everywhere.
    return round(float(best) / 2, 4) if best >= _LEAST_F1 else 0.5


def _assured(right: np.ndarray | int, rows: np.ndarray | int) -> np.ndarray:
    """Returns the precision that is shown with one standard error to spare."""
    return wilson(np.minimum(right / rows, 1), rows, z=1)[0]


def lowest_threshold(precision: float, confidence: np.ndarray, right: np.ndarray) -> float:
    """Returns the lowest that assures the precision, and lets no likely error through."""
    order = np.argsort(-confidence)
    hits = np.cumsum(right[order], dtype=float)
    enough = confidence[order][_assured(hits, np.arange(1, len(order) + 1)) >= precision]
    return max(float(enough[-1]), min(0.5, precision)) if len(enough) else NEVER_CONFIDENT


def warn_if_never_confident(threshold: float | None, precision: float | None) -> None:
    if threshold == NEVER_CONFIDENT:
        logging.warning(
            "Even its surest answers don't assure --target_precision=%s, so none will be "
            "confident. Lower that, or add rows and mend any wrong labels.",
            precision,
        )


def check_precision(link: Link | None, precision: float | None, rows: int) -> None:
    if precision is not None and not (link and link.gives_probabilities):
        raise InputError("--target_precision is for labels, entities or answers. Leave it out.")
    check_count(precision, rows)


def most_shown(count: int) -> float:
    """Returns the highest target that so many answers can show, if all are right."""
    return float(_assured(count, count)) if count else 0.0


def check_count(
    target: float | None, count: int, noun: str = "rows", kind: str = "precision"
) -> None:
    """Refuses a target that so many held-out answers couldn't show."""
    if target is not None and (most := most_shown(count)) < target:
        raise InputError(
            f"--target_{kind}={target} can't be reached: {count} held-out {noun} show at most "
            f"{math.floor(1000 * most) / 1000}, even if all are right. Lower it, or add rows."
        )
