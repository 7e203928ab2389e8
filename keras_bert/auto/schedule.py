"""Decides which trials `train` has room for, and how many folds and epochs it fine-tunes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_bert.auto.budget import TRAINING_COST, Budget
from keras_bert.auto.cross_validation import Split

_ENOUGH_EXAMPLES = 3200  # So many rows, counting each epoch, already teach a model something.


class Schedule(NamedTuple):
    folds: int  # How many are fine-tuned and tested.
    epochs: float


def largest_schedule(
    wanted: Schedule, least: Schedule, fits: Callable[[Schedule], bool]
) -> Schedule | None:
    """Gives up folds first, and then epochs. Returns None if not even `least` fits.

    >>> largest_schedule(Schedule(5, 4), Schedule(2, 1), lambda x: x.folds * x.epochs <= 5)
    Schedule(folds=2, epochs=2.5)
    """
    fewer = (Schedule(x, wanted.epochs) for x in range(wanted.folds, least.folds - 1, -1))
    tenths = range(math.floor(10 * wanted.epochs), math.floor(10 * least.epochs), -1)
    shorter = (Schedule(least.folds, x / 10) for x in tenths)
    return next(filter(fits, (*fewer, *shorter, least)), None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scheduler:
    """Each `a_row` is the FLOP of answering one row."""

    split: Split
    budget: Budget
    wanted: Schedule
    has_probe: bool  # Then fine-tuning starts from it, and need not happen.
    keeps_epochs: bool  # The user chose them.
    pretrains: bool
    training_cost: float = TRAINING_COST  # Less, where only some layers train.
    has_fallback: bool = False  # A cheaper way, which beats this one at half of its epochs.

    def averages(self, folds: int) -> bool:
        """Whether the saved model is the mean of the folds'. Their heads must start alike."""
        return folds > 1 and self.has_probe

    def keeps_fold_model(self, folds: int) -> bool:
        return folds == 1 and (self.split.keeps_fold_model or self.budget.time_limit is not None)

    def _sizes(self, schedule: Schedule) -> list[int]:
        """Returns the number of rows of each model that is fine-tuned."""
        count, fold_of = schedule.folds, self.split.folds
        sizes = [int(np.sum(fold_of != fold)) for fold in range(count)]
        return sizes + [len(fold_of)] * (not (self.averages(count) or self.keeps_fold_model(count)))

    def seconds(self, schedule: Schedule, a_row: float, an_epoch: float | None = None) -> float:
        """Each model also answers the rows once, for its score and its scope."""
        sizes, rows = self._sizes(schedule), len(self.split.folds)
        an_epoch = an_epoch or self.budget.seconds_to_train(self.training_cost * a_row * rows)
        seconds = an_epoch * schedule.epochs * sum(sizes) / rows
        answered = sum(sizes) + rows * self.averages(schedule.folds)
        seconds += self.budget.seconds(a_row * answered, len(sizes))
        return seconds * (1 + 2 * self.pretrains / len(sizes))

    @property
    def _least(self) -> Schedule:
        """With less than this, fine-tuning would hardly improve on a probe or on guessing."""
        folds = min(self.wanted.folds, 2 if self.budget.time_limit is None else 1)
        epochs = min(_ENOUGH_EXAMPLES / len(self.split.folds), 1 + self.has_probe)
        epochs = max(epochs, self.has_fallback * self.wanted.epochs / 2)
        is_fixed = self.keeps_epochs or epochs > self.wanted.epochs
        return Schedule(folds, self.wanted.epochs if is_fixed else round(max(epochs, 0.1), 1))

    def by_arithmetic(self, a_row: float) -> Schedule | None:
        def fits(schedule: Schedule) -> bool:
            flop = a_row * sum(self._sizes(schedule)) * (self.training_cost * schedule.epochs + 1)
            return flop <= self.budget.for_fine_tuning

        return largest_schedule(self.wanted, self._least, fits)

    def plan(self, a_row: float, texts: int, trials: Sequence[float]) -> tuple[list[int], float]:
        """Returns the places of the trials that there is room for, and the seconds of all probes.

        A probe embeds so many `texts`, and `trials` has the FLOP of one row in each.
        """
        budget, fine_tunes = self.budget, self.wanted.epochs > 0
        seconds, room = budget.seconds(a_row * texts, models=0) * self.has_probe, budget.for_trials
        if budget.time_limit is not None:
            budget.require(seconds, a_row)
            spare = (budget.spare_seconds(a_row) - seconds) / (2 if fine_tunes else 1)
            room = (spare - budget.seconds_a_model) * budget.speed
        kept, flop = list[int](), 0.0
        for place, cost in enumerate(trials):
            if flop + cost * texts <= room:
                kept, flop = [*kept, place], flop + cost * texts
        return kept, seconds + budget.seconds(flop, len(kept))

    def rest(self, a_row: float) -> tuple[float, float]:
        """Returns the seconds after the probes: in all, and if fine-tuning ends after one fold."""
        finish = self.budget.seconds_to_finish(a_row)
        if not (self.wanted.epochs > 0 and (schedule := self.by_arithmetic(a_row))):
            return finish, finish
        whole, is_optional = self.seconds(schedule, a_row), self.has_probe and not self.keeps_epochs
        return finish + whole, finish + whole / (len(self._sizes(schedule)) if is_optional else 1)

    def fitted(self, a_row: float, time_an_epoch: Callable[[], float]) -> Schedule | None:
        """Under a time limit, some steps are timed first, unless nothing could fit anyway."""
        budget, an_epoch = self.budget, None
        if budget.time_limit is None:
            return self.by_arithmetic(a_row)
        if self.seconds(self._least, a_row) < 2 * budget.spare_seconds(a_row):
            an_epoch = time_an_epoch()
        spare = budget.spare_seconds(a_row)
        schedule = largest_schedule(
            self.wanted, self._least, lambda x: self.seconds(x, a_row, an_epoch) <= spare
        )
        if schedule:
            budget.say(self.seconds(schedule, a_row, an_epoch) + budget.seconds_to_finish(a_row))
        elif (self.keeps_epochs or not self.has_probe) and not self.has_fallback:
            budget.require(self.seconds(self._least, a_row, an_epoch), a_row)
        return schedule
