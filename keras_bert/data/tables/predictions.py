"""Tells the columns that `predict` wrote from labels, which may have the same names."""

import decimal
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_SCORE = re.compile(r"(predicted_)*score(_.+)?")
# What `predict` writes between an answer and its score.
_DETAIL = re.compile(r"(predicted_)*(confident|in_scope|start|end|label_1)")


def has_scores(columns: Sequence[str]) -> bool:
    return any(map(_SCORE.fullmatch, columns))


def predicted_anywhere(rows: Iterable[Mapping[str, Any]]) -> tuple[str, ...]:
    """Judges by the rows that have a score, as those may have been pasted under labelled ones."""
    scored = [
        x for x in rows if any(_SCORE.fullmatch(k) and y not in (None, "") for k, y in x.items())
    ]
    return predicted_columns(scored) if scored else ()


def predicted_columns(rows: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    """Returns the columns that hold a model's answers, judging by a table's first rows.

    `predict` ends each row with its answer and then its scores, which no person would have typed.
    """
    names = [name for name in rows[0] if not _DETAIL.fullmatch(name)]
    predicted = []
    for index, name in enumerate(names):
        if not (_SCORE.fullmatch(name) and (scores := _model_scores(rows, name))):
            continue
        if index == len(names) - 1 or re.match(r"predicted_|label_2", names[index + 1]):
            predicted.append(name)
        # A regression's score may follow a true label, so an answer's must be a probability.
        is_answer = index > 0 and names[index - 1] in ("label", "labels", "answer")
        if is_answer and all(0 <= score <= 1 for score in scores):
            answers = (str(row.get(names[index - 1])) for row in rows)
            if name != "score" or "start" in rows[0] or not any(map(_is_fraction, answers)):
                predicted += [names[index - 1], name]
    return tuple(predicted)


def _is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell))


def _model_scores(rows: Sequence[Mapping[str, Any]], column: str) -> list[float]:
    """Returns a column's numbers if most are float32 values that use all of their digits."""
    cells = (str(row.get(column)).replace(",", ".") for row in rows)
    numbers = [decimal.Decimal(x) for x in cells if re.fullmatch(r"-?\d+\.?\d*([eE]-\d\d?)?", x)]
    unsaturated = [number for number in numbers if number != 1]
    is_from_model = 2 * sum(map(_is_float32, unsaturated)) > len(unsaturated)
    return list(map(float, numbers)) if is_from_model else []


def _is_float32(number: decimal.Decimal) -> bool:
    """True of 0.4321000874042511, and of a spreadsheet's 0.432100087; not of 3.799999952316284."""
    if (digits := len(number.as_tuple().digits)) < 9 or abs(number) > 1e9:
        return False
    nearest = np.float32(float(number))
    is_exact = float(f"{float(nearest):.{digits}g}") == float(number)
    return is_exact and np.float32(f"{nearest:.5g}") != nearest
