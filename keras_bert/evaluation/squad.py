"""Exact match and F1 from 0 to 100, as SQuAD's official scorers define them."""

import itertools
import math
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from keras_bert.data.readers.squad import Question, has_unanswerable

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


def score(question: Question, prediction: str | None, version_2: bool) -> _Score:
    """Scores a prediction against the closest of the gold answers."""
    if prediction is None:
        return _Score(0, 0)
    predicted = _words(prediction)
    golds = [_words(answer.text) for answer in question.answers]
    if version_2:  # That scorer drops answers such as ".", and rewards rightly saying nothing.
        golds = [gold for gold in golds if gold]
        if not golds:
            return _Score(0, 0) if predicted else _Score(100, 100)
    return _Score(100 * (predicted in golds), 100 * max(_f1(gold, predicted) for gold in golds))


def _mean(scores: Sequence[_Score]) -> _Score:
    return _Score(*map(fmean, zip(*scores, strict=True)))


def _with_gold(questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if question.answers or question.is_impossible]


def squad_metrics(
    questions: Sequence[Question], predictions: Mapping[str, str]
) -> dict[str, float]:
    """Scores the questions whose answer is known; nothing if there are none."""
    questions, version_2 = _with_gold(questions), has_unanswerable(questions)
    if not questions:
        return {}
    scores = [score(question, predictions.get(question.id), version_2) for question in questions]
    overall = _mean(scores)
    metrics = {"exact_match": overall.exact, "f1": overall.f1}
    for name, impossible in (("HasAns", False), ("NoAns", True)):
        chosen = (question.is_impossible == impossible for question in questions)
        if version_2 and (part := list(itertools.compress(scores, chosen))):
            metrics[f"{name}_exact"], metrics[f"{name}_f1"] = _mean(part)
            metrics[f"{name}_total"] = len(part)
    return metrics


def best_null_threshold(
    questions: Sequence[Question], best_spans: Mapping[str, str], null_odds: Mapping[str, float]
) -> dict[str, float]:
    """Finds the thresholds that score best when odds above them are answered with ""."""
    version_2 = has_unanswerable(questions)
    questions = sorted(_with_gold(questions), key=lambda question: null_odds[question.id])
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
