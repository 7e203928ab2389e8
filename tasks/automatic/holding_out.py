"""Which rows test a model, and how its answers to them become a calibration and an honest score."""

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.splits import deal_folds
from keras_bert.errors import InputError
from keras_bert.evaluation import results as outcomes
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import files
from keras_bert.io.text_files import read_json
from keras_bert.io.versions import check_version
from keras_bert.pipelines.pipeline import joined
from keras_bert.training.calibration import (
    NEVER_CONFIDENT,
    Calibration,
    assured_precision,
    calibrate,
)

from ..options.automatic import AutomaticOptions
from ..outcomes import answers_of, outcomes_from
from .problem import Problem
from .workspace import digest

# In a model's folder: a short digest of each text that it learnt from. Next month's model starts
# from it, and must not be tested on those.
LEARNT, _LEARNT_VERSION = "learnt_rows.json", 1

FOLDS = 5
_MANY_ROWS = 5000  # From here on, a tenth of the rows is enough to test on and little to give up.
_ENOUGH_TO_TEST = 600


def learnt_by(model: str | None) -> set[str]:
    if not (model and files.exists(path := files.join(model, LEARNT))):
        return set()
    check_version(stored := read_json(path), _LEARNT_VERSION, path)
    return set(stored["rows"])


def _mark(key: object) -> str:
    return digest(key)[:10]


@dataclasses.dataclass(frozen=True)
class Split:
    folds: np.ndarray  # Each row's, or -1 for one that is always learnt from.
    trials: range  # The folds for which a model is fine-tuned: enough to score and calibrate.
    is_fair: bool  # Whether those rows stand for all. An earlier model may have learnt the rest.
    keeps_trial: bool  # Whether they are too small a share to be worth training again.
    learnt: Collection[str]  # By the starting model.

    @classmethod
    def of(cls, problem: Problem, options: AutomaticOptions, learnt: Collection[str]) -> Self:
        folds, is_thorough = (
            _folds(problem, options.random_seed, learnt),
            options.effort == "thorough",
        )
        count, is_large = folds.max() + 1, len(folds) >= _MANY_ROWS
        if count and not is_thorough:
            count = min(count, math.ceil(_ENOUGH_TO_TEST / np.sum(folds == 0)))
        is_fair = count > 0
        if learnt and problem.has_classes:
            tested = {problem.strata[row] for row in np.flatnonzero(folds >= 0)}
            is_fair = 2 * len(tested) > len(set(problem.strata))
        trials = range(min(count, 1) if is_large else count)
        return cls(folds, trials, is_fair, is_large and not (is_thorough or learnt), learnt)

    def learnt_file(self, problem: Problem, rows: np.ndarray) -> str:
        marks = {*self.learnt, *(_mark(problem.keys[row]) for row in rows)}
        return json.dumps({"format_version": _LEARNT_VERSION, "rows": sorted(marks)})


def _folds(problem: Problem, seed: int, learnt: Collection[str]) -> np.ndarray:
    is_free = np.array([_mark(key) not in learnt for key in problem.keys])
    if problem.has_classes and problem.settings.problem_type == "single_label":
        texts = Counter(label for label, _ in set(zip(problem.strata, problem.keys, strict=True)))
        needed = {k for k, x in zip(problem.keys, problem.strata, strict=True) if texts[x] == 1}
        is_free &= [key not in needed for key in problem.keys]
    free, total = np.flatnonzero(is_free), len(is_free)
    size = total / FOLDS if total < _MANY_ROWS else min(total / 10, 3000)
    keys, strata = ([column[row] for row in free] for column in (problem.keys, problem.strata))
    folds = np.full(total, -1)
    if len(set(keys)) > 1:
        folds[free] = deal_folds(keys, strata, max(round(len(free) / size), 2), seed)
    return folds


def check_precision(has_classes: bool, precision: float | None, rows: int) -> None:
    if precision is None:
        return
    if not has_classes:
        raise InputError("--target_precision is for a model that gives labels. Leave it out.")
    if (most := assured_precision(rows, max(rows, 1)) if rows else 0) < precision:
        raise InputError(
            f"--target_precision={precision} can't be reached: {rows} held-out rows show at most "
            f"{math.floor(1000 * most) / 1000}, even if all are right. Lower it, or add rows."
        )


def raw_answers(problem: Problem, pipeline: Any, rows: np.ndarray) -> list[Any]:
    """A classifier's are its logits, which are yet to be calibrated."""
    examples = problem.of_rows(rows)
    if problem.is_classifier:
        return list(joined(pipeline.run(pipeline.texts_of(examples)), "_logits"))
    return answers_of(pipeline, examples)


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Raw answers to some of a problem's rows, from models that didn't learn from those."""

    problem: Problem
    rows: np.ndarray
    answers: Any

    def calibration(self, precision: float | None = None, among: Any = slice(None)) -> Calibration:
        logits, targets = np.array(self.answers)[among], self.problem.targets[self.rows][among]
        return calibrate(logits, targets, self.problem.settings.problem_type, precision)

    def calibrated(self, model: Checkpoint, precision: float | None) -> Checkpoint:
        calibration = self.calibration(precision)
        if calibration.confidence_threshold == NEVER_CONFIDENT:
            logging.warning(
                "Even its surest answers fall short of --target_precision=%s, so none will be "
                "confident. Lower that, or add rows and mend the wrong labels.",
                precision,
            )
        model = calibration.applied_to(model)
        return model.replace(settings=model.settings.replace(target_precision=precision))

    @property
    def score(self) -> float:
        """The main score, for comparing two ways of learning on the same rows."""
        return self.outcomes().main.value

    def outcomes(self, precision: float | None = None) -> EvaluationResults:
        """Each row is judged by thresholds that were tuned on other rows."""
        problem, settings = self.problem, self.problem.settings
        examples = problem.of_rows(self.rows)
        if not problem.is_classifier:
            return outcomes_from(settings, examples, self.answers)
        logits = np.array(self.answers, float)
        if not problem.has_classes:
            return outcomes.regression(examples, logits)
        scores, chosen = np.zeros(logits.shape), np.zeros(logits.shape, bool)
        confident, parts = np.zeros(len(logits), bool), np.arange(len(logits)) % FOLDS
        for own in (parts == part for part in set(parts)):
            found = self.calibration(precision, own if own.all() else ~own)
            scores[own] = found.scores(logits[own])
            chosen[own], confidence = found.decide(logits[own])
            confident[own] = confidence >= (found.confidence_threshold or 0)
        marks = None if precision is None else confident
        if settings.problem_type == "single_label":
            return outcomes.single_label(examples, scores, settings.labels, confident=marks)
        return outcomes.multi_label(
            examples, scores, settings.labels, chosen=chosen, confident=marks
        )
