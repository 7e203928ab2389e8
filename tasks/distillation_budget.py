"""`distill --max_size_mb --max_latency_ms`: prunes a good model to fit, and distils it back."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from absl import logging

from keras_bert.auto.defaults import Choices
from keras_bert.auto.run_cache import RunCache
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import BertConfig
from keras_bert.data.batches import Batch
from keras_bert.data.readers.texts import Example
from keras_bert.distill import pruning, students
from keras_bert.distill.budget import SPARE_TIME, Cost, Limits, best_fit
from keras_bert.errors import InputError
from keras_bert.evaluation.report.wording import counted
from keras_bert.export.costs import Meter
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.spec import Teacher, spec_of

from .options.training import DistillOptions

_ROOMY = 0.8  # Of a model that uses less of the budget, a larger one takes the place.


class Start:
    """A model that may be pruned: the teacher itself, or an encoder that must first be taught."""

    def __init__(
        self,
        model: Checkpoint,
        teacher: Teacher,
        options: DistillOptions,
        rows: Sequence[Example],
        *,
        is_teacher: bool,
    ) -> None:
        self.model = pruning.with_projection(model) if teacher.graph.gives_vectors else model
        self.is_teacher, self.shapes = is_teacher, pruning.shapes(model)
        like = teacher.finished(self.model)
        if (link := spec_of(like.settings).link) and link.is_exclusive:  # It will get a scope.
            like = like.replace(settings=like.settings.replace(scope_threshold=0.0))
        self.meter = Meter(like, options.train_file, options, rows)


class BudgetedStudent:
    """`starts` are the models to choose from, the smallest first."""

    def __init__(self, budget: Limits, starts: Sequence[Start]) -> None:
        self.budget, self._starts = budget, starts
        least = starts[0].meter.of_shape(starts[0].shapes[0])
        if budget.load(least) > 1:
            margin = f", and {SPARE_TIME:.0%} of the time is kept in hand"
            spare = margin if budget.max_latency_ms else ""
            raise InputError(
                f"No student can meet {budget}: {starts[0].model.source}, pruned to one layer of "
                f"one head, takes {least}{spare}. Pass {budget.raised_for(least)} or more."
            )

    def plan(self, cache: RunCache, choices: Choices) -> "Pruning":
        """The choice is cached, as a resumed run's timings would differ a little."""
        number, place = cache.arrays("budget", self._search)["choice"]
        start = self._starts[number]
        config = start.shapes[place]
        why = (
            "it fits the budget"
            if config == start.model.config
            else f"that is the largest shape that it found within {self.budget}"
        )
        choices.note("The student", f"{start.model.source} with {_described(config)}", why)
        return Pruning(self.budget, start, config, cache)

    @contextlib.contextmanager
    def exported(self, student: Checkpoint) -> Iterator[tuple[Predictor, Cost]]:
        """Gives the export that the budget is about, and what it costs."""
        meter = self._starts[0].meter
        with meter.exported(student) as path:
            self._check(cost := meter.of_file(path))
            yield load(path), cost

    def _check(self, cost: Cost) -> None:
        if self.budget.load(cost, spare_time=0) > 1:
            logging.warning(
                "The student takes %s, which is over %s. Timings shift with the machine and its "
                "load: run the same command to measure it again.",
                *(cost, self.budget),
            )

    def _search(self) -> Batch:
        choice = 0, 0
        for number, start in enumerate(self._starts):

            def load_of(config: BertConfig, meter: Meter = start.meter) -> float:
                logging.info("With %s: %s.", _described(config), cost := meter.of_shape(config))
                return self.budget.load(cost)

            if (place := best_fit(start.shapes, load_of)) is None:
                break
            choice, cost = (number, place), start.meter.of_shape(start.shapes[place])
            if place < len(start.shapes) - 1 or self.budget.load(cost, 0) >= _ROOMY:
                break
        return {"choice": np.array(choice)}


class Pruning:
    """One start, and the shape that it is pruned to."""

    def __init__(self, budget: Limits, start: Start, config: BertConfig, cache: RunCache) -> None:
        self._budget, self.start, self._config, self._cache = budget, start, config, cache
        self.prunes = config != start.model.config

    def teach(self, targets: students.TeacherTargets) -> Checkpoint:
        if not self.prunes:
            return targets.teach("student", self._untaught(targets))
        parent = self._parent(targets)

        def prune() -> Batch:
            model, layers, width = pruning.Pruner(parent, targets.rows).pruned(self._config)
            return {**model.tensors, "layers": layers, "width": width}

        tensors = self._cache.arrays("pruned", prune)
        kept = tensors.pop("layers"), tensors.pop("width")
        pruned = parent.replace(config=self._config, tensors=tensors)
        return targets.teach("student", pruned, students.Parent(parent, *kept))

    def _untaught(self, targets: students.TeacherTargets) -> Checkpoint:
        return targets.standardized(self.start.model) if self.start.is_teacher else self.start.model

    def _parent(self, targets: students.TeacherTargets) -> Checkpoint:
        model = self._untaught(targets)
        return model if self.start.is_teacher else targets.teach("parent", model)

    def advice(
        self, targets: students.TeacherTargets, is_far: Callable[[Checkpoint], bool]
    ) -> str | None:
        """For a student that is far below its teacher, names a budget that is seen to be enough."""
        if not (larger := self.start.shapes[self.start.shapes.index(self._config) + 1 :]):
            return "The budget isn't the cause, as nothing was pruned. Give it more texts."
        with first_look():
            parent = self._parent(targets)  # From the cache.
        if is_far(targets.finished(parent)):
            return None
        pruner = pruning.Pruner(parent, targets.rows)
        place = bisect.bisect_left(
            larger[:-1], True, key=lambda x: not is_far(targets.finished(pruner.pruned(x).model))
        )
        ample = self._budget.raised_for(self.start.meter.of_shape(larger[place]))
        return (
            f"That is the price of {self._budget}. With {ample}, the pruned model stays near the "
            "teacher even before it is distilled back, so one in between may do."
        )


def _described(config: BertConfig) -> str:
    return (
        f"{counted(config.num_hidden_layers, 'layer')} of width {config.hidden_size}, "
        f"{counted(config.num_attention_heads, 'head')} and "
        f"{config.intermediate_size} feed-forward units"
    )
