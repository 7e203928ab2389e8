"""A teacher and its student, side by side."""

import functools
import statistics
import timeit
from collections.abc import Sequence
from typing import Any

import numpy as np
import rich
import rich.table
from absl import logging

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation.classification import regression_metrics
from keras_bert.evaluation.similarity import paired_similarities
from keras_bert.export.check import decisions, size_of

from ..outcomes import outcomes_of
from .lessons import tensors_of

_TIMED_TEXTS = 20
# A student is far below its teacher beyond this gap in a score from 0 to 1, or else under this
# agreement.
_WIDEST_GAP, _LEAST_AGREEMENT = 0.05, 0.75


def agreement(teacher: Any, student: Any, rows: Sequence[Example]) -> float:
    """Returns the share of equal answers, the numbers' correlation, or the vectors' mean cosine."""
    first, second = (one.results(tensors_of(one, rows)) for one in (teacher, student))
    if teacher.gives_vectors:
        vectors = (np.array([x["embedding"] for x in found]) for found in (first, second))
        return float(np.mean(paired_similarities("cosine", *vectors)))
    if first[0].keys() == {"score"}:
        numbers = ([x["score"] for x in found] for found in (first, second))
        return regression_metrics(*numbers)["eval_pearson"]
    ours, theirs = (
        [decisions(x | {"confident": None}) for x in found] for found in (first, second)
    )
    return statistics.fmean(a == b for a, b in zip(ours, theirs, strict=True))


def figures_of(pipeline: Any, path: str, rows: Sequence[Example], labelled: Any) -> dict[str, Any]:
    calls = [
        functools.partial(pipeline.results, tensors_of(pipeline, [x])) for x in rows[:_TIMED_TEXTS]
    ]
    model = pipeline.model
    figures: dict[str, Any] = {
        "size_mb": (4 * model.count_params() if model else size_of(path)) / 1e6,
        "latency_ms": 1000 * statistics.median(timeit.timeit(call, number=1) for call in calls),
    }
    if labelled:
        found = outcomes_of(pipeline, labelled)
        figures |= {"main_score": next(iter(found.measures)), "score": found.main.value}
        figures["outcomes"] = found
    return figures


def show(figures: dict[str, Any]) -> None:
    teacher, student = figures["teacher"], figures["student"]
    title = teacher.get("main_score", "score").removeprefix("eval_")
    table = rich.table.Table("", title, "agreement", "size", "latency", box=None)
    for name, share in (("teacher", ""), ("student", f"{figures['agreement']:.1%}")):
        own = figures[name]
        score = f"{own['score']:.4g}" if "score" in own else "no labels"
        table.add_row(name, score, share, f"{own['size_mb']:.1f} MB", f"{own['latency_ms']:.1f} ms")
    rich.print(table)

    is_far = figures["agreement"] < _LEAST_AGREEMENT
    if "score" in teacher:
        is_far = teacher["score"] - student["score"] > _WIDEST_GAP * (
            100 if teacher["score"] > 1 else 1
        )
    if is_far:
        logging.warning(
            "The student is far below its teacher. Give it more texts, pass --effort=thorough, or "
            "name a larger one with --init_checkpoint."
        )
