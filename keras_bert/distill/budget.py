"""A limit on a student's size and latency, and the search for the largest shape within it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from keras_bert.config import BertConfig
from keras_bert.distill.pruning import arithmetic

# The search keeps so much of a latency in hand, as two timings differ by a few percent.
SPARE_TIME = 0.05
_FULL = 0.93  # It ends at a shape that uses this share of the rest.
_MOST_TRIES = 8


class Cost(NamedTuple):
    """Of a model's int8, trimmed export."""

    size_mb: float
    latency_ms: float

    def __str__(self) -> str:
        return f"{self.size_mb:.3g} MB and {self.latency_ms:.3g} ms a text"


@dataclasses.dataclass(frozen=True)
class Limits:
    max_size_mb: float | None = None
    max_latency_ms: float | None = None

    def __bool__(self) -> bool:
        return bool(self.flags)

    def __str__(self) -> str:
        return " ".join(f"{flag}={value:g}" for flag, value in self.flags.items())

    @property
    def flags(self) -> dict[str, float]:
        return {f"--{name}": x for name, x in vars(self).items() if x is not None}

    def load(self, cost: Cost, spare_time: float = SPARE_TIME) -> float:
        """Returns the share that a model uses of the tighter limit."""
        needs = cost.size_mb, cost.latency_ms / (1 - spare_time)
        pairs = zip(needs, dataclasses.astuple(self), strict=True)
        return max(x / limit if limit else math.inf for x, limit in pairs if limit is not None)

    def raised_for(self, cost: Cost) -> Self:
        """Returns the limits under which the search finds a model of this cost, or a larger one."""
        needs = cost.size_mb / _FULL, cost.latency_ms / (1 - SPARE_TIME) / _FULL
        pairs = zip(needs, dataclasses.astuple(self), strict=True)
        return type(self)(*(None if x is None else max(x, _rounded_up(need)) for need, x in pairs))


def _rounded_up(number: float) -> float:
    """To two digits.

    >>> _rounded_up(0.4321), _rounded_up(16.3)
    (0.44, 17.0)
    """
    scale = 10.0 ** (1 - math.floor(math.log10(number)))
    return math.ceil(number * scale) / scale


def best_fit(shapes: Sequence[BertConfig], load: Callable[[BertConfig], float]) -> int | None:
    """Returns the place of a shape whose measured `load` is 1 or a little less; None if none is.

    Each measurement is an export, so the next try is where the last two point to.
    """
    low, high, costs = 0, len(shapes) - 1, np.array(list(map(arithmetic, shapes)), float)
    if (most := load(shapes[high])) <= 1:
        return high
    if (best := load(shapes[low])) > 1:
        return None
    tries = [(costs[low], best), (costs[high], most)]
    while best < _FULL and high - low > 1 and len(tries) - 2 < _MOST_TRIES:
        (x0, y0), (x1, y1) = tries[-2:]
        aim = x1 + ((1 + _FULL) / 2 - y1) * (x1 - x0) / ((y1 - y0) or math.nan)
        place = (
            np.abs(costs - aim).argmin() if costs[low] < aim < costs[high] else (low + high) // 2
        )
        place = int(np.clip(place, low + 1, high - 1))
        tries.append((costs[place], found := load(shapes[place])))
        if found > 1:
            high = place
        else:
            low, best = place, found
    return low
