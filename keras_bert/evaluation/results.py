"""What a model answered on labelled rows, in the terms that a report on any task needs."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import measures
from keras_bert.evaluation.measures import Measure


class Decision(NamedTuple):
    """A label or an entity that was wanted, or answered, or both."""

    row: int
    wanted: str | None  # None: nothing should have been answered.
    answered: str | None  # None: it was missed.
    is_right: bool
    confidence: float | None = None  # In what was answered.
    span: tuple[int, int] | None = None  # An entity's characters.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationResults:
    kind: str  # A classifier's problem type, or else the task.
    rows: Sequence[Example]
    answers: Sequence[Any]  # Each is to be compared with its row's label.
    measures: Mapping[str, Measure]  # The main one first, by the names that `evaluate` gives them.
    example_scores: np.ndarray  # [rows]: the higher, the better the answer. A right one has 1.
    doubt: np.ndarray  # [rows]: how firmly the model disputes the label; 0 if it doesn't.
    decisions: Sequence[Decision] = ()
    labels: Sequence[str] = ()
    confident: np.ndarray | None = None  # [rows], if the model has a threshold.

    @property
    def main(self) -> Measure:
        return next(iter(self.measures.values()))


def single_label(
    examples: Sequence[Example],
    probabilities: np.ndarray,
    labels: Sequence[str],
    *,
    confident: np.ndarray | None = None,
) -> EvaluationResults:
    """`probabilities` is [rows, labels]. A gold label that is not among them counts as missed."""
    gold: list[Any] = [example.label for example in examples]
    answers = [labels[index] for index in probabilities.argmax(axis=1)]
    ids, best = {label: index for index, label in enumerate(labels)}, probabilities.max(axis=1)
    of_gold = [row[ids[x]] if x in ids else 0 for row, x in zip(probabilities, gold, strict=True)]
    decisions = [
        Decision(row, wanted, answered, wanted == answered, confidence)
        for row, (wanted, answered, confidence) in enumerate(
            zip(gold, answers, best.tolist(), strict=True)
        )
    ]
    right = np.array([decision.is_right for decision in decisions], float)
    macro_f1 = f1_measures(decisions, len(examples))["eval_macro_f1"]
    return EvaluationResults(
        kind="single_label",
        rows=examples,
        answers=answers,
        measures={"eval_accuracy": measures.mean(right), "eval_macro_f1": macro_f1},
        example_scores=right,
        # The label's own probability finds swapped labels better than its gap to the answer's.
        doubt=(1 - np.array(of_gold, float)) * (1 - right),
        decisions=decisions,
        labels=labels,
        confident=confident,
    )


def multi_label(
    examples: Sequence[Example],
    probabilities: np.ndarray,
    labels: Sequence[str],
    *,
    chosen: np.ndarray | None = None,
    confident: np.ndarray | None = None,
) -> EvaluationResults:
    """`chosen` says which labels were answered: by default, those above one half."""
    chosen = probabilities > 0.5 if chosen is None else chosen
    answers = [tuple(itertools.compress(labels, row)) for row in chosen.tolist()]
    decisions, doubt = [], np.zeros(len(examples))
    for row, (example, answer) in enumerate(zip(examples, answers, strict=True)):
        gold: Any = example.label
        scores = dict(zip(labels, probabilities[row].tolist(), strict=True))
        missed, extra = [x for x in gold if x not in answer], [x for x in answer if x not in gold]
        doubts = [*(1 - scores.get(x, 0) for x in missed), *(scores[x] for x in extra)]
        doubt[row] = sum(doubts)
        # One label missed and one added are a confusion. With more, there is no telling which.
        instead = missed.pop() if len(missed) == len(extra) == 1 else None
        decisions += [Decision(row, x, None, False) for x in missed]
        decisions += [
            Decision(row, x if x in gold else instead, x, x in gold, scores[x]) for x in answer
        ]
    right = rows_without_fault(decisions, len(examples))
    return EvaluationResults(
        kind="multi_label",
        rows=examples,
        answers=answers,
        measures=f1_measures(decisions, len(examples)) | {"eval_accuracy": measures.mean(right)},
        example_scores=right,
        doubt=doubt,
        decisions=decisions,
        labels=labels,
        confident=confident,
    )


def regression(examples: Sequence[Example], predicted: np.ndarray) -> EvaluationResults:
    gold = np.array([example.label for example in examples], float)
    predicted = np.asarray(predicted, float).ravel()
    errors = abs(predicted - gold)
    return EvaluationResults(
        kind="regression",
        rows=examples,
        answers=predicted.tolist(),
        measures={
            "eval_pearson": measures.correlation(gold, predicted),
            "eval_spearman": measures.correlation(stats.rankdata(gold), stats.rankdata(predicted)),
            "eval_mean_error": measures.mean(errors, np.inf),
        },
        example_scores=1 - errors,
        doubt=errors,
    )


def rows_without_fault(decisions: Sequence[Decision], rows: int) -> np.ndarray:
    right = np.ones(rows)
    right[[decision.row for decision in decisions if not decision.is_right]] = 0
    return right


def f1_measures(decisions: Sequence[Decision], rows: int) -> dict[str, Measure]:
    names = {name for x in decisions for name in (x.wanted, x.answered) if name is not None}
    ids = {name: index for index, name in enumerate(sorted(names))}
    right, wanted, answered = np.zeros((3, rows, len(ids)), np.int32)  # [rows, classes]
    for decision in decisions:
        if decision.wanted is not None:
            wanted[decision.row, ids[decision.wanted]] += 1
            right[decision.row, ids[decision.wanted]] += decision.is_right
        if decision.answered is not None:
            answered[decision.row, ids[decision.answered]] += 1
    hits = right.sum(axis=1)
    return {
        "eval_f1": measures.ratio(2 * hits, (wanted + answered).sum(axis=1)),
        "eval_macro_f1": measures.mean_ratio(2 * right, wanted + answered),
        "eval_precision": measures.ratio(hits, answered.sum(axis=1)),
        "eval_recall": measures.ratio(hits, wanted.sum(axis=1)),
    }
