"""GLUE's metrics, and a report on each class."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from keras_bert.evaluation.reports import Scores, aligned, precision_recall_f1, score_table

# A wider confusion matrix doesn't fit a terminal; its largest cells are listed instead.
MATRIX_CLASSES = 15
LISTED_CONFUSIONS = 20


def _class_scores(gold: np.ndarray, predicted: np.ndarray, classes: int) -> list[Scores]:
    """Scores each class, from class ids [examples] or from booleans [examples, classes]."""
    if gold.ndim == 1:
        found = (gold[gold == predicted], predicted, gold)
        counts = [np.bincount(ids, minlength=classes) for ids in found]
    else:
        counts = [chosen.sum(axis=0) for chosen in (gold & predicted, predicted, gold)]
    return [precision_recall_f1(*row) for row in np.transpose(counts).tolist()]


def _macro_f1(gold: np.ndarray, predicted: np.ndarray, classes: int) -> float:
    """Averages F1 over the classes that occur or are predicted."""
    scores = _class_scores(gold, predicted, classes)
    seen = np.union1d(gold, predicted) if gold.ndim == 1 else np.where((gold | predicted).any(0))[0]
    return sum(scores[index]["f1"] for index in seen) / max(len(seen), 1)


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's r; 0 where a side is constant and r has no value."""
    return 0.0 if np.ptp(x) == 0 or np.ptp(y) == 0 else float(np.corrcoef(x, y)[0, 1])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ranks from 1. Ties share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def single_label_metrics(
    gold: ArrayLike, predicted: ArrayLike, labels: Sequence[str]
) -> dict[str, float]:
    """Scores class ids. F1 is the second label's if there are two, and otherwise the macro mean."""
    gold, predicted = np.asarray(gold, int), np.asarray(predicted, int)
    accuracy = float(np.mean(gold == predicted))
    if len(labels) == 2:
        f1 = _class_scores(gold, predicted, 2)[1]["f1"]
    else:
        f1 = _macro_f1(gold, predicted, len(labels))
    # Matthews' coefficient is the correlation of the one-hot vectors, from each class's share.
    gold_shares, predicted_shares = (
        np.bincount(ids, minlength=len(labels)) / len(ids) for ids in (gold, predicted)
    )
    chance = gold_shares @ predicted_shares
    spread = np.sqrt((1 - gold_shares @ gold_shares) * (1 - predicted_shares @ predicted_shares))
    matthews = float((accuracy - chance) / spread) if spread else 0.0
    return {"eval_accuracy": accuracy, "eval_f1": f1, "eval_matthews": matthews}


def multi_label_metrics(gold: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Scores booleans [examples, labels]. Accuracy counts whole rows; F1 is the micro mean."""
    gold, predicted = np.asarray(gold, bool), np.asarray(predicted, bool)
    [micro] = _class_scores(gold.reshape(-1, 1), predicted.reshape(-1, 1), 1)
    return {
        "eval_accuracy": float(np.mean((gold == predicted).all(axis=1))),
        "eval_precision": micro["precision"],
        "eval_recall": micro["recall"],
        "eval_f1": micro["f1"],
        "eval_macro_f1": _macro_f1(gold, predicted, gold.shape[1]),
    }


def regression_metrics(gold: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    gold, predicted = np.asarray(gold, float).ravel(), np.asarray(predicted, float).ravel()
    return {
        "eval_pearson": _correlation(gold, predicted),
        "eval_spearman": _correlation(_ranks(gold), _ranks(predicted)),
    }


def _confusions(gold: list[int], predicted: list[int], labels: Sequence[str]) -> str:
    counts = Counter(zip(gold, predicted, strict=True))
    if len(labels) <= MATRIX_CLASSES:
        ids = range(len(labels))
        rows = [[labels[row], *(counts[row, column] for column in ids)] for row in ids]
        return aligned([["true \\ predicted", *labels], *rows])
    mistakes = [
        [labels[true], labels[chosen], count]
        for (true, chosen), count in counts.most_common()
        if true != chosen
    ]
    return aligned([["true", "mistaken for", "times"], *mistakes[:LISTED_CONFUSIONS]], left=2)


def class_report(gold: ArrayLike, predicted: ArrayLike, labels: Sequence[str]) -> str:
    """Reports on class ids [examples], with their confusions, or on booleans [examples, labels]."""
    kind = int if np.ndim(gold) == 1 else bool
    gold, predicted = np.asarray(gold, kind), np.asarray(predicted, kind)
    scores = _class_scores(gold, predicted, len(labels))
    report = score_table("label", list(zip(labels, scores, strict=True)))
    if gold.ndim == 1:
        report += "\n\n" + _confusions(gold.tolist(), predicted.tolist(), labels)
    return report
