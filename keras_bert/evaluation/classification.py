"""Scores labels, sets of labels and numbers, from the results that `predict` returns."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import matthews_corrcoef

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import intervals
from keras_bert.evaluation.results import Decision, EvaluationResults, f1_metrics, f1_of_each_row

Results = Sequence[Mapping[str, Any]]

# A float32 probability can round to 0 or 1. In the loss, it counts as the nearest that doesn't.
_LEAST_PROBABILITY, _LEAST_COMPLEMENT = 1e-38, 6e-8
# A number is suspect if its error is over this many standard deviations of the others'.
_OUTLIER = 3


def labels_of(example: Example) -> tuple[str, ...]:
    return example.label if isinstance(example.label, tuple) else (str(example.label),)


def single_label(examples: Sequence[Example], results: Results) -> EvaluationResults:
    """A label that the model lacks counts as missed."""
    gold, answers = [str(x.label) for x in examples], [x["label"] for x in results]
    labels = list(results[0]["scores"])
    decisions = [
        Decision(row, wanted, x["label"], wanted == x["label"], x["scores"][x["label"]])
        for row, (wanted, x) in enumerate(zip(gold, results, strict=True))
    ]
    right = np.array([decision.is_right for decision in decisions], float)
    of_gold = np.array([x["scores"].get(y, 0) for x, y in zip(results, gold, strict=True)])
    macro_f1 = f1_metrics(decisions, len(examples))["eval_macro_f1"]
    scored = EvaluationResults(
        rows=examples,
        answers=answers,
        metrics={"eval_accuracy": intervals.mean(right), "eval_macro_f1": macro_f1},
        example_scores=right,
        # The label's own probability finds swapped labels better than its gap to the answer's.
        label_issue_scores=(1 - of_gold) * (1 - right),
        decisions=decisions,
        labels=labels,
        confident=marks(results, "confident"),
        in_scope=marks(results, "in_scope"),
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of lone classes.
        matthews = float(matthews_corrcoef(gold, answers))
    other_metrics = {
        # As in GLUE, F1 is the second label's if there are two.
        "eval_f1": scored.class_scores()[labels[1]]["f1"] if len(labels) == 2 else macro_f1.value,
        "eval_matthews": matthews,
        "eval_loss": float(-np.log(of_gold.clip(_LEAST_PROBABILITY)).mean()),
    }
    return dataclasses.replace(scored, other_metrics=other_metrics)


def multi_label(examples: Sequence[Example], results: Results) -> EvaluationResults:
    """Accuracy counts the rows whose labels are all right."""
    labels, decisions, issues = list(results[0]["scores"]), [], []
    for row, (gold, result) in enumerate(zip(map(labels_of, examples), results, strict=True)):
        answer, scores = result["labels"], result["scores"]
        missed, extra = [x for x in gold if x not in answer], [x for x in answer if x not in gold]
        # The label that is disputed most counts. A sum would put the rows of many labels first.
        disputes = [1 - scores.get(x, 0) for x in missed] + [scores[x] for x in extra]
        issues.append(max(disputes, default=0.0))
        # One label missed and one added are a confusion. With more, there is no telling which.
        instead = missed.pop() if len(missed) == len(extra) == 1 else None
        decisions += [Decision(row, x, None, False) for x in missed]
        decisions += [
            Decision(row, x if x in gold else instead, x, x in gold, scores[x]) for x in answer
        ]
    metrics = f1_metrics(decisions, len(examples))
    example_scores = f1_of_each_row(metrics["eval_f1"])
    probabilities = np.array([list(result["scores"].values()) for result in results])
    likelihoods = np.where(
        [[label in gold for label in labels] for gold in map(labels_of, examples)],
        probabilities.clip(_LEAST_PROBABILITY),
        (1 - probabilities).clip(_LEAST_COMPLEMENT),
    )
    return EvaluationResults(
        rows=examples,
        answers=[tuple(result["labels"]) for result in results],
        metrics=metrics | {"eval_accuracy": intervals.mean(example_scores == 1)},
        other_metrics={"eval_loss": float(-np.log(likelihoods).mean())},
        example_scores=example_scores,
        label_issue_scores=np.array(issues, float),
        decisions=decisions,
        labels=labels,
        confident=marks(results, "confident"),
    )


def regression(examples: Sequence[Example], results: Results) -> EvaluationResults:
    gold = np.array([example.label for example in examples], float)
    predicted = np.array([result["score"] for result in results], float)
    errors = abs(predicted - gold)
    return EvaluationResults(
        rows=examples,
        answers=predicted.tolist(),
        metrics={
            "eval_pearson": intervals.correlation(gold, predicted),
            "eval_spearman": intervals.correlation(stats.rankdata(gold), stats.rankdata(predicted)),
            "eval_mean_error": intervals.mean(errors, np.inf),
        },
        other_metrics={"eval_loss": float(np.mean(errors**2))},
        example_scores=1 - errors,
        label_issue_scores=outliers(errors),
    )


def outliers(errors: ArrayLike) -> np.ndarray:
    """Keeps the absolute errors that are far larger than most, and sets the others to 0."""
    errors = np.asarray(errors, float)
    deviation = np.quantile(errors, 0.8) / stats.norm.ppf(0.9)  # A few outliers don't move it.
    return errors * (errors > _OUTLIER * deviation)


def marks(results: Results, name: str) -> np.ndarray | None:
    return np.array([x[name] for x in results], bool) if name in results[0] else None
