"""What calibration needs of a task whose answers are spans of a text, each with a score."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from keras_bert.checkpoints.settings import Settings
from keras_bert.evaluation.intervals import Metric
from keras_bert.pipelines.predictor import Result

E = TypeVar("E")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanScores(Generic[E]):
    # The spans in a result of `predict`. Each has its `start`, `end` and `score`.
    of_result: Callable[[Result], Sequence[Result]]
    # How many spans each example should get.
    counts: Callable[[Settings, Sequence[E]], Sequence[int]]
    # Takes the answers of an uncalibrated model, and gives those that it has with these settings.
    decoded: Callable[[Settings, Sequence[E], Sequence[Any]], Sequence[Any]]
    # From the same: the share of the spans' words that it finds. None: it has no `recall_bias`.
    recall: Callable[[Settings, Sequence[E], Sequence[Any]], Metric] | None = None
    entity_costs: tuple[float | None, ...] = (None,)  # The first is the default.
    # Before training: warns of what the examples can't teach, and refuses a senseless target.
    check: Callable[[Settings, Sequence[E]], None] = lambda settings, examples: None
