"""Exact match and F1 from 0 to 100, as SQuAD's official scorers define them."""

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from keras_bert.data.readers.squad import Question, has_unanswerable
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import intervals
from keras_bert.evaluation.classification import marks
from keras_bert.evaluation.results import Decision, EvaluationResults

# A threshold stays this far from the odds that it was found at, so that rounding in another batch
# or engine doesn't move that question across it.
THRESHOLD_MARGIN = 1e-3

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class _Score(NamedTuple):
    exact: float
    f1: float


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(gold: list[str], predicted: list[str]) -> float:
    shared = (Counter(gold) & Counter(predicted)).total()
    return 2 * shared / max(len(gold) + len(predicted), 1)


def score(question: Question, prediction: str, version_2: bool) -> _Score:
    """Scores a prediction against the closest of the gold answers."""
    predicted = _words(prediction)
    golds = [_words(answer.text) for answer in question.answers]
    if version_2:  # That scorer drops answers such as ".", and rewards rightly saying nothing.
        golds = [gold for gold in golds if gold]
        if not golds:
            return _Score(0, 0) if predicted else _Score(100, 100)
    return _Score(100 * (predicted in golds), 100 * max(_f1(gold, predicted) for gold in golds))


def with_answers(questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if question.answers or question.is_impossible]


def score_answers(
    questions: Sequence[Question], results: Sequence[Mapping[str, Any]]
) -> EvaluationResults:
    """Scores the results of `predict`. Every question must have its answers, or be unanswerable."""
    version_2, answers = has_unanswerable(questions), [result["answer"] for result in results]
    pairs = zip(questions, answers, strict=True)
    exact, f1 = np.array([score(*pair, version_2) for pair in pairs], float).T
    by_kind: dict[str, float] = {}
    for name, is_impossible in (("HasAns", False), ("NoAns", True)):
        part = np.array([question.is_impossible == is_impossible for question in questions])
        if version_2 and part.any():
            by_kind[f"{name}_exact"], by_kind[f"{name}_f1"] = fmean(exact[part]), fmean(f1[part])
            by_kind[f"{name}_total"] = int(part.sum())
    return EvaluationResults(
        rows=list(map(as_row, questions)),
        answers=[(answer,) if answer else () for answer in answers],
        metrics={"f1": intervals.mean(f1, 100), "exact_match": intervals.mean(exact, 100)},
        other_metrics=by_kind,
        confident=marks(results, "confident"),
        confident_right=exact > 0,
        example_scores=f1 / 100,
        label_issue_scores=np.array([result["score"] for result in results]) * (1 - f1 / 100),
        decisions=[
            Decision(row, None, x["answer"], bool(exact[row]), x["score"], (x["start"], x["end"]))
            for row, x in enumerate(results)
        ],
    )


def as_row(question: Question) -> Example:
    answers = tuple(dict.fromkeys(answer.text for answer in question.answers))
    return Example(question.question, question.context, answers, question.id, 0)


def best_null_threshold(
    questions: Sequence[Question], best_spans: Mapping[str, str], null_odds: Mapping[str, float]
) -> dict[str, float]:
    """Finds the thresholds that score best when odds above them are answered with ""."""
    version_2 = has_unanswerable(questions)
    questions = sorted(with_answers(questions), key=lambda question: null_odds[question.id])
    if not questions:
        return {}
    odds = [float(null_odds[question.id]) for question in questions]
    # The threshold at which just the first `count` questions are answered. None parts equal odds.
    thresholds = {0: odds[0] - THRESHOLD_MARGIN}
    for count, (low, high) in enumerate(itertools.pairwise([*odds, math.inf]), 1):
        if low < high:
            thresholds[count] = low + min(THRESHOLD_MARGIN, (high - low) / 2)
    silent = [score(question, "", version_2) for question in questions]
    answered = [score(question, best_spans[question.id], version_2) for question in questions]
    metrics = {}
    for index, name in enumerate(_Score._fields):
        gains = (new[index] - old[index] for new, old in zip(answered, silent, strict=True))
        totals = list(itertools.accumulate(gains, initial=sum(score[index] for score in silent)))
        best = max(thresholds, key=totals.__getitem__)
        metrics[f"best_{name}"] = totals[best] / len(questions)
        metrics[f"best_{name}_thresh"] = thresholds[best]
    return metrics
