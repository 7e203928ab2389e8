"""Makes the scores of entities and of answers to questions mean what they say, and meets targets.

A span is right or wrong as a whole, so no temperature of its tokens' logits would do. Its score
gets Platt scaling instead, which the model stores among its settings.
"""

import bisect
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from absl import logging
from scipy import optimize, special

from keras_bert.auto import calibration
from keras_bert.auto.cross_validation import CrossValidation, Split, fifths
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation.intervals import p_value
from keras_bert.evaluation.report.wording import plural
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.lite.entities import log_odds, rated
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.span_scores import SpanScores
from keras_bert.task_specs.spec import Dataset, predict_rows, spec_of

# With this `score_calibration`, a model gives the scores that Platt scaling starts from.
UNSCALED = (1.0, 0.0)
_RECALL_BIASES = np.arange(0, 32, 0.25).tolist()  # The last makes every word an entity's.
_SIGNIFICANT = 0.05
_MOST_FOLDS = 3  # Each takes a fine-tuning, and only a few numbers are to be fitted.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanCalibration:
    """Each field is one of `Settings`."""

    score_calibration: tuple[float, float] = UNSCALED
    target_precision: float | None = None
    confidence_threshold: float | None = None
    target_recall: float | None = None
    recall_bias: float | None = None
    entity_cost: float | None = None

    @classmethod
    def aiming_at(cls, stored: Settings, precision: float | None, recall: float | None) -> Self:
        """What isn't asked for carries over from a `stored` model, and is to be measured again."""
        precision = stored.target_precision if precision is None else precision
        return cls(
            target_precision=precision,
            confidence_threshold=stored.confidence_threshold if precision is None else None,
            target_recall=stored.target_recall if recall is None else recall,
        )

    def shown_by(self, held_out: Dataset) -> Self:
        """Drops a recall target that these labelled rows are too few to show."""
        if (self.target_recall or 0) <= calibration.most_shown(_rows_with_spans(held_out)):
            return self
        logging.warning(
            "The recall target, %s, is dropped, as too few held-out texts have labelled entities "
            "to measure it. The new model will miss more. Add labelled rows to keep the target.",
            self.target_recall,
        )
        return dataclasses.replace(self, target_recall=None)

    def fitted(self, data: Dataset, answers: Sequence[Any]) -> Self:
        """Takes an uncalibrated model's answers to rows that it didn't learn."""

        @functools.cache
        def results(cut: SpanCalibration) -> EvaluationResults:
            settings = cut.in_settings(data.settings).replace(target_recall=None)
            decoded = _spans(data).decoded(settings, data.examples, answers)
            return data.spec.score(settings, data.examples, decoded)

        cuts = [dataclasses.replace(self, entity_cost=x) for x in _spans(data).entity_costs]
        cut = max(cuts, key=lambda x: results(x).main.value)
        # A cost loses recall, and more on new names than here. So its gain must be no chance.
        if p_value(results(cut).main, results(cuts[0]).main) > _SIGNIFICANT:
            cut = cuts[0]
        cut = dataclasses.replace(cut, recall_bias=cut._recall_bias(data, answers))
        decisions = results(cut).decisions
        scored = [(x.confidence, x.is_right) for x in decisions if x.confidence is not None]
        scores, right = np.reshape(scored, (-1, 2)).T
        return cut.scaled(scores, right, right)

    def scaled(self, scores: np.ndarray, targets: np.ndarray, truth: np.ndarray) -> Self:
        """Fits the scores to `targets`, and the threshold to `truth`: chances of being right."""
        scaling: dict[str, Any] = {"score_calibration": platt_scaling(scores, targets)}
        threshold = self.confidence_threshold
        if self.target_precision is not None:
            scaled = np.array([rated(score, scaling)["score"] for score in scores])
            threshold = calibration.lowest_threshold(self.target_precision, scaled, truth)
        return dataclasses.replace(self, **scaling, confidence_threshold=threshold)

    def _recall_bias(self, data: Dataset, answers: Sequence[Any]) -> float | None:
        """Finds the least that reaches the target with one standard error to spare."""
        recall_of, target = _spans(data).recall, self.target_recall
        settings = self.in_settings(data.settings)
        if target is None or recall_of is None:
            return None

        def is_enough(bias: float) -> bool:
            recall = recall_of(settings.replace(recall_bias=bias), data.examples, answers)
            recall = recall.of_rows(recall.tallies[:, 1] > 0)
            is_complete = np.array_equal(*recall.tallies.T)  # Then no bias could show more.
            return is_complete or recall.interval(z=1)[0] >= target

        return _RECALL_BIASES[bisect.bisect_left(_RECALL_BIASES[:-1], True, key=is_enough)]

    def in_settings(self, settings: Settings) -> Settings:
        return settings.replace(**vars(self))

    def applied_to(self, checkpoint: Checkpoint) -> Checkpoint:
        calibration.warn_if_never_confident(self.confidence_threshold, self.target_precision)
        return checkpoint.replace(settings=self.in_settings(checkpoint.settings))


def platt_scaling(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """Returns the slope and intercept, on the log-odds, that fit best (Platt 1999)."""
    if not len(scores):
        return UNSCALED
    features = np.column_stack([log_odds(scores), np.ones(len(scores))])
    # As if one more answer said nothing. Answers that are all right prove no certainty.
    smoothed = (len(targets) * targets + 0.5) / (len(targets) + 1)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ x
        loss = np.sum(np.logaddexp(0, logits) - smoothed * logits)
        return loss, (special.expit(logits) - smoothed) @ features

    bounds = [(0.01, 100.0), (None, None)]  # A rising line keeps the answers' order.
    slope, intercept = optimize.minimize(objective, UNSCALED, jac=True, bounds=bounds).x
    return round(float(slope), 4), round(float(intercept), 4)


@dataclasses.dataclass(frozen=True)
class SpanValidation(CrossValidation):
    """Its out-of-fold outputs are the task's own answers, and not logits."""

    wanted: SpanCalibration = SpanCalibration()

    @property
    def calibrates(self) -> bool:
        return True

    def calibration(self, rows: np.ndarray, answers: Any) -> Any:
        return self.wanted.fitted(self.data.subset(rows), answers)

    def answers(self, rows: np.ndarray, outputs: Sequence[Any]) -> Sequence[Any]:
        """Each row's scaling and cuts are fitted on other rows."""
        answers: dict[int, Any] = {}
        for part, others in fifths(len(rows)):
            fitted = self.calibration(rows[others], [outputs[index] for index in others])
            decoded = _spans(self.data).decoded(
                fitted.in_settings(self.data.settings),
                self.data.subset(rows[part]).examples,
                [outputs[index] for index in part],
            )
            answers.update(zip(part.tolist(), decoded, strict=True))
        return [answers[index] for index in range(len(rows))]


def validation_of(
    data: Dataset,
    split: Split,
    stored: Settings,
    precision: float | None,
    recall: float | None,
) -> CrossValidation:
    """Refuses a target that the held-out rows couldn't show, even if every answer were right."""
    split = dataclasses.replace(split, tested=split.tested[:_MOST_FOLDS])
    wanted = SpanCalibration.aiming_at(stored, precision, recall)
    held = data.subset(np.flatnonzero(np.isin(split.folds, split.tested)))
    _spans(data).check(data.settings.replace(target_recall=recall), data.examples)
    check_precision(held, precision)
    calibration.check_count(recall, _rows_with_spans(held), "texts with entities", "recall")
    if not held:
        dropped = " Its targets and thresholds are dropped." * (wanted != SpanCalibration())
        logging.warning("No rows can be held out, so the model isn't calibrated.%s", dropped)
        return CrossValidation(data, split)
    wanted = wanted.shown_by(held)
    aimed = Dataset(data.settings.replace(target_recall=wanted.target_recall), data.examples)
    return SpanValidation(aimed, split, wanted=wanted)


def check_precision(held: Dataset | None, precision: float | None) -> None:
    """Rows that have no labels, and so no count of spans, can only be judged after training."""
    if held is not None and held.spec.report:
        count = sum(_spans(held).counts(held.settings, held.examples))
        calibration.check_count(precision, count, plural(held.spec.report.answer_noun))


def for_student(
    teacher: Predictor,
    student: Checkpoint,
    rows: Sequence[Example],
    labelled: Dataset | None,
    precision: float | None,
) -> Checkpoint:
    """Calibrates on held-out rows: against their labels, or else against the teacher.

    Without labels, a span is right only if the teacher gives it too. A calibrated teacher's score
    is then the chance of that, and what the teacher isn't confident of counts as wrong.
    """
    wanted = SpanCalibration.aiming_at(teacher.settings, precision, None)
    if labelled:
        data = Dataset(student.settings, labelled.examples)
        answers = data.answers(pipeline_of(student))
        return wanted.shown_by(data).fitted(data, answers).applied_to(student)

    wanted = wanted.shown_by(Dataset(student.settings, ()))
    if not teacher.settings.score_calibration:
        if precision is None:
            own = wanted.confidence_threshold
            return student.replace(settings=student.settings.replace(confidence_threshold=own))
        logging.warning(
            "With no labels, and a teacher that isn't calibrated, scores and --target_precision "
            "measure agreement with the teacher. Fewer answers are right."
        )
    spec, model = spec_of(student.settings), pipeline_of(wanted.applied_to(student))
    assert spec.spans is not None
    found = []
    for ours, theirs in zip(predict_rows(model, rows), predict_rows(teacher, rows), strict=True):
        for span in spec.spans.of_result(ours):
            same = [
                x for x in spec.spans.of_result(theirs) if spec.decision(x) == spec.decision(span)
            ]
            chance = sum(x["score"] if teacher.settings.score_calibration else 1 for x in same)
            found.append((span["score"], chance, chance * all(x.get("confident", 1) for x in same)))
    return wanted.scaled(*np.reshape(found, (-1, 3)).T).applied_to(student)


def _spans(data: Dataset) -> SpanScores:
    assert data.spec.spans is not None
    return data.spec.spans


def _rows_with_spans(data: Dataset) -> int:
    return int(np.count_nonzero(_spans(data).counts(data.settings, data.examples)))
