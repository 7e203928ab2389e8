"""The figures of a report, as plain lists and dicts."""

import os
import re
from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.errors import at
from keras_bert.evaluation import measures
from keras_bert.evaluation.measures import Measure
from keras_bert.evaluation.reports import precision_recall_f1
from keras_bert.evaluation.results import Decision, EvaluationResults

Figure = dict[str, Any]

CALIBRATION_BINS = 15
_COVERAGE_STEPS = 100
_SCATTERED_ROWS = 1000


def _plain(label: Any) -> Any:
    return list(label) if isinstance(label, tuple) else label


def short_name(name: object) -> str:
    """Keeps the end of a path, as a report is passed on. `serving/1` needs two parts."""
    paths = map(PurePath, re.split(r"(,| \+ )", str(name)))  # With what separates several.
    return "".join("/".join(path.parts[-2 if path.name.isdigit() else -1 :]) for path in paths)


def _place(example: Example) -> str:
    source = os.path.basename(example.source) if isinstance(example.source, str) else example.source
    place = at(source, example.line).removeprefix(", ") if example.line or source else ""
    return ", ".join(filter(None, [place, example.id and f"id {example.id}"]))


def _row(outcomes: EvaluationResults, index: int) -> Figure:
    example = outcomes.rows[index]
    return {
        "row": int(index),
        "place": _place(example),
        "line": example.line,
        "id": example.id,
        "text": example.text,
        "text_pair": example.text_pair,
        "label": _plain(example.label),
        "answer": _plain(outcomes.answers[index]),
    }


def classes(outcomes: EvaluationResults) -> list[Figure]:
    """Scores each class that occurs or is answered, the weakest first."""
    wanted = Counter(x.wanted for x in outcomes.decisions)
    answered = Counter(x.answered for x in outcomes.decisions)
    right = Counter(x.wanted for x in outcomes.decisions if x.is_right)
    found: list[Figure] = [
        {"label": name, "answered": answered[name], "right": right[name]}
        | precision_recall_f1(right[name], answered[name], wanted[name])
        for name in wanted | answered
        if name is not None and outcomes.labels
    ]
    return sorted(found, key=lambda x: (x["f1"], -x["support"], x["label"]))


def untested(outcomes: EvaluationResults) -> list[str]:
    """Returns the model's classes of which the rows have no case."""
    wanted = {decision.wanted for decision in outcomes.decisions}
    return [label for label in outcomes.labels if label not in wanted]


def confusions(outcomes: EvaluationResults) -> list[Figure]:
    """Groups the mistakes, the commonest first. In each group, the surest come first."""
    groups: defaultdict[tuple[str | None, str | None], list[Decision]] = defaultdict(list)
    for decision in sorted(outcomes.decisions, key=lambda x: -(x.confidence or 0)):
        if not decision.is_right and outcomes.labels:
            groups[decision.wanted, decision.answered].append(decision)
    return [
        {
            "label": wanted,
            "answer": answered,
            "count": len(group),
            "rows": [
                _row(outcomes, x.row) | {"confidence": x.confidence, "span": _plain(x.span)}
                for x in group
            ],
        }
        for (wanted, answered), group in sorted(groups.items(), key=lambda x: -len(x[1]))
    ]


def _given(outcomes: EvaluationResults) -> tuple[np.ndarray, np.ndarray]:
    """Returns each answer's confidence, and whether it is right."""
    given = [(x.confidence, x.is_right) for x in outcomes.decisions if x.confidence is not None]
    confidence, right = np.array(given, float).reshape(-1, 2).T
    return confidence, right


def coverage(outcomes: EvaluationResults) -> list[Figure]:
    """Scores the surest 1%, 2%, ... of the answers. No threshold can part equal confidences."""
    confidence, right = _given(outcomes)
    if not len(right):
        return []
    order = np.argsort(-confidence)
    falling, hits = confidence[order], np.cumsum(right[order])
    counts = -(-len(right) * np.arange(1, _COVERAGE_STEPS + 1) // _COVERAGE_STEPS)
    counts = np.unique(np.searchsorted(-falling, -falling[counts - 1], side="right"))
    return [
        {
            "threshold": float(falling[count - 1]),
            "coverage": count / len(right),
            "accuracy": float(hits[count - 1]) / count,
        }
        for count in counts.tolist()
    ]


def confident(outcomes: EvaluationResults) -> Figure | None:
    """Says how many rows pass the model's own threshold, and how many of those are right."""
    if outcomes.confident is None:
        return None
    right = outcomes.example_scores[outcomes.confident] == 1
    accuracy = float(right.mean()) if len(right) else None
    return {
        "rows": len(right),
        "coverage": len(right) / len(outcomes.rows),
        "accuracy": accuracy,
        "interval": None if accuracy is None else list(measures.wilson(accuracy, len(right))),
    }


def calibration(outcomes: EvaluationResults) -> Figure | None:
    """The expected calibration error, over bins of equal width that include their upper edge."""
    confidence, right = _given(outcomes)
    if not len(right):
        return None
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)
    counts, promised, kept, variances = (
        np.bincount(bins, weights)
        for weights in (None, confidence, right, abs(confidence * (1 - confidence)))
    )
    return {
        "error": float(abs(promised - kept).sum() / len(right)),
        # What a perfectly calibrated model would show on this few answers: the mean of |normal|.
        "error_by_chance": float(np.sqrt(2 / np.pi * variances).sum() / len(right)),
        "confidence": float(confidence.mean()),
        "accuracy": float(right.mean()),
        "bins": [
            {"count": int(count), "confidence": float(said / count), "accuracy": float(was / count)}
            for count, said, was in zip(counts, promised, kept, strict=True)
            if count
        ],
    }


def scatter(outcomes: EvaluationResults) -> list[list[float]]:
    """Returns a sample of (label, answer), if those are numbers."""
    rows = np.random.default_rng(0).permutation(len(outcomes.rows))[:_SCATTERED_ROWS]
    pairs = ((outcomes.rows[row].label, outcomes.answers[row]) for row in rows)
    return [[label, answer] for label, answer in pairs if isinstance(label, int | float)]


def suspects(outcomes: EvaluationResults) -> list[Figure]:
    """Lists every row whose label the model disputes, the likeliest to be mislabelled first."""
    order = np.argsort(-outcomes.doubt, kind="stable")[: np.count_nonzero(outcomes.doubt > 0)]
    return [_row(outcomes, row) | {"doubt": float(outcomes.doubt[row])} for row in order]


def rival(own: Measure, other: Measure) -> Figure:
    """Returns another model's score on the same rows, and tests the gap."""
    return {
        "score": other.value,
        "interval": list(other.interval()),
        "difference": own.value - other.value,
        "p_value": measures.p_value(own, other),
    }


def comparison(outcomes: EvaluationResults, baseline: EvaluationResults) -> Figure:
    """Lists the rows that the model answers better and worse than another, and tests the gap."""
    gains = outcomes.example_scores - baseline.example_scores
    order = np.argsort(-abs(gains), kind="stable")

    def listed(is_chosen: np.ndarray) -> list[Figure]:
        return [
            _row(outcomes, row) | {"baseline_answer": _plain(baseline.answers[row])}
            for row in order[is_chosen[order]]
        ]

    return rival(outcomes.main, baseline.main) | {
        # A smaller change is rounding, as between a model and its export.
        "mended": listed(gains > 1e-4),
        "broken": listed(gains < -1e-4),
        "class_f1": {x["label"]: x["f1"] for x in classes(baseline)},
    }
