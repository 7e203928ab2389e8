"""Metrics with their confidence intervals, and a paired test of the gap between two models."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

_Z = float(special.ndtri(0.975))  # Intervals are 95% ones.
_PERMUTATIONS, _PERMUTATIONS_AT_ONCE = 2000, 100


@dataclasses.dataclass(frozen=True)
class Metric:
    """A score that follows from sums over the rows, so any subset of rows is quick to score."""

    tallies: np.ndarray  # [rows, sums]
    formula: Callable[[np.ndarray], np.ndarray]  # [..., sums] to [...]
    bounds: tuple[float, float] = (0, 1)
    higher_is_better: bool = True
    classes: Sequence[str] = ()  # Of a macro average, whose tallies are [rows, 2 * classes].

    @property
    def value(self) -> float:
        return float(self.formula(self.tallies.sum(axis=0)))

    def of_rows(self, rows: np.ndarray) -> "Metric":
        return dataclasses.replace(self, tallies=self.tallies[rows])

    def interval(self, z: float = _Z) -> tuple[float, float]:
        """Returns Wilson's interval, for as many coin flips as would vary like this score.

        The variance is the jackknife's. For an accuracy, the flips are then exactly the rows.
        A metric with no upper bound gets Student's interval. `z` is the width in standard errors.
        """
        rows, value, (least, most) = len(self.tallies), self.value, self.bounds
        without_one = self.formula(self.tallies.sum(axis=0) - self.tallies)  # [rows]
        variance = float(np.var(without_one)) * (rows - 1) ** 2 / rows
        if most == np.inf:
            margin = float(special.stdtrit(max(rows - 1, 1), special.ndtr(z)) * np.sqrt(variance))
            return max(value - margin, least), value + margin
        span = most - least
        share = float(np.clip((value - least) / span, 0, 1))
        varies = variance > 1e-20 and 0 < share < 1
        low, high = wilson(share, share * (1 - share) * span**2 / variance if varies else rows, z)
        return least + span * float(low), least + span * float(high)


def wilson(
    share: float | np.ndarray, count: float | np.ndarray, z: float = _Z
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the interval of a share of `count` trials, at `z` standard deviations.

    Unlike SciPy's, it takes arrays, and counts that aren't whole numbers.
    """
    middle = count * share + z**2 / 2
    margin = z * np.sqrt(count * share * (1 - share) + z**2 / 4)
    low, high = np.array([middle - margin, middle + margin]) / (count + z**2)
    return np.clip(low, 0, share), np.clip(high, share, 1)


def p_value(one: Metric, other: Metric) -> float:
    """A paired permutation test: how often swapping the models' answers gives a gap this wide."""
    if one.classes != other.classes:  # One model may predict a class that the other never does.
        classes = sorted({*one.classes, *other.classes})
        one, other = _with_classes(one, classes), _with_classes(other, classes)
    changes = other.tallies - one.tallies
    changes = changes[changes.any(axis=1)]
    if not len(changes):
        return 1.0
    if one.formula is _ratio and not changes[:, 1].any() and np.ptp(abs(changes[:, 0])) == 0:
        # Each row is right or wrong, so the permutations can be counted: McNemar's exact test.
        fewer = min(np.sum(changes[:, 0] > 0), np.sum(changes[:, 0] < 0))
        return min(2 * float(special.bdtr(fewer, len(changes), 0.5)), 1.0)
    first, second = one.tallies.sum(axis=0), other.tallies.sum(axis=0)
    rng, observed, as_wide = np.random.default_rng(0), abs(one.value - other.value), 0
    by_sum = sparse.csr_array(changes.T, dtype=float)  # A row changes few of a macro average's.
    for _ in range(_PERMUTATIONS // _PERMUTATIONS_AT_ONCE):
        moved = (by_sum @ rng.integers(2, size=(len(changes), _PERMUTATIONS_AT_ONCE), dtype=bool)).T
        gaps = one.formula(first + moved) - one.formula(second - moved)
        as_wide += int(np.sum(abs(gaps) >= observed * (1 - 1e-9) - 1e-12))
    return (as_wide + 1) / (_PERMUTATIONS + 1)


def _with_classes(metric: Metric, classes: list[str]) -> Metric:
    tops, bottoms = np.zeros((2, len(metric.tallies), len(classes)), np.int32)
    columns = [classes.index(name) for name in metric.classes]
    tops[:, columns], bottoms[:, columns] = np.split(metric.tallies, 2, axis=1)
    return mean_ratio(tops, bottoms, classes)


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """What would be 0 / 0 is 0, as in scikit-learn."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def _ratio(sums: np.ndarray) -> np.ndarray:
    return _divide(sums[..., 0], sums[..., 1])


def _mean_ratio(sums: np.ndarray) -> np.ndarray:
    tops, bottoms = np.split(sums, 2, axis=-1)
    return _divide(_divide(tops, bottoms).sum(axis=-1), np.count_nonzero(bottoms, axis=-1))


def _correlation(sums: np.ndarray) -> np.ndarray:
    n, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    varies = (spread_x > 1e-12 * n * xx) & (spread_y > 1e-12 * n * yy)
    return _divide(n * xy - x * y, np.sqrt(np.where(varies, spread_x * spread_y, 0))).clip(-1, 1)


def ratio(tops: ArrayLike, bottoms: ArrayLike) -> Metric:
    return Metric(np.column_stack([tops, bottoms]).astype(float), _ratio)


def mean(values: ArrayLike, most: float = 1) -> Metric:
    """Averages values that lie between 0 and `most`. With no upper bound, they are errors."""
    tallies = np.column_stack([values, np.ones(np.shape(values))]).astype(float)
    return Metric(tallies, _ratio, (0, most), higher_is_better=most != np.inf)


def mean_ratio(tops: np.ndarray, bottoms: np.ndarray, classes: Sequence[str]) -> Metric:
    """Averages the ratios of the classes that occur, from counts [rows, classes]."""
    return Metric(np.hstack([tops, bottoms], dtype=np.int32), _mean_ratio, classes=classes)


def correlation(gold: ArrayLike, predicted: ArrayLike) -> Metric:
    """Pearson's r, which is 0 where a side is constant."""
    # Each side is standardised, so that `p_value` can swap answers that are on different scales.
    x, y = (
        (side - side.mean()) / side.std() if np.ptp(side) else np.zeros(len(side))
        for side in (np.asarray(gold, float), np.asarray(predicted, float))
    )
    tallies = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
    return Metric(tallies, _correlation, (-1, 1))
