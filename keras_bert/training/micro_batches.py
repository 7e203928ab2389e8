"""Cuts a step's global batch into packed micro-batches: one or more for each replica."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np

from keras_bert.data.batches import Batch, BatchSource, Cursor
from keras_bert.data.packing import Rows, pack, rows_needed
from keras_bert.errors import InputError
from keras_bert.training.devices import Devices
from keras_bert.training.options import LoopOptions

# Fixed rows hold the fullest of this many batches, so about one later step in as many overflows.
_SAMPLED_BATCHES = 20


def normalized(batch: Batch) -> Batch:
    """Divides each loss's weights by their count, so that partial sums add up to its mean.

    `example_weights` is added, for a loss that counts every example alike. A batch that has them
    is part of a larger one, and has been weighted by its source.
    """
    if "example_weights" in batch:
        return batch
    batch = batch | {"example_weights": np.ones(len(batch["token_ids"]))}
    return batch | {
        key: (weights / max(np.count_nonzero(weights), 1)).astype(np.float32)
        for key, weights in batch.items()
        if key.endswith("weights")
    }


@dataclasses.dataclass(frozen=True)
class Splitter:
    replicas: int
    accumulation: int
    seed: int
    rows: Rows | None = None  # The shape of every micro-batch, under XLA.

    def with_fixed_rows(self, batches: Iterable[Batch]) -> Self:
        count = 1
        for batch in itertools.islice(batches, _SAMPLED_BATCHES):
            mask = batch["padding_mask"]
            width = 8 * math.ceil(mask.shape[-1] / 8)  # Tensor cores want multiples of 8.
            count = max(count, math.prod(mask.shape[1:-1]))  # Any one example must fit.
            for part in np.array_split(mask.sum(axis=-1), self.replicas * self.accumulation):
                count = max(count, rows_needed(part.ravel(), width))
        return dataclasses.replace(self, rows=Rows(count, width))

    def split(self, batch: Batch, step: int, replicas: Sequence[int]) -> list[list[Batch]]:
        """Returns [micro-batch][replica]. A replica with fewer than another gets empty ones."""
        batch = normalized(batch)
        lengths = batch["padding_mask"].sum(axis=-1)
        parts = np.array_split(np.arange(len(lengths)), self.replicas * self.accumulation)
        groups = [
            [
                group
                for part in parts[replica :: self.replicas]
                for group in self._groups_that_fit(part, lengths)
            ]
            for replica in replicas
        ]
        return [
            [
                self._packed(batch, group, len(parts[0]), [self.seed, step, replica, index])
                for replica, group in zip(replicas, shares, strict=True)
            ]
            for index, shares in enumerate(itertools.zip_longest(*groups, fillvalue=parts[0][:0]))
        ]

    def _groups_that_fit(self, examples: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        rows = self.rows
        if rows is None or rows_needed(lengths[examples].ravel(), rows.width) <= rows.count:
            return [examples]
        halves = np.array_split(examples, 2)
        return [group for half in halves for group in self._groups_that_fit(half, lengths)]

    def _packed(self, batch: Batch, examples: np.ndarray, size: int, place: list[int]) -> Batch:
        """Returns `examples`, filled up to `size` with examples of no tokens and no weight."""
        part = {}
        for key, array in batch.items():
            dtype = np.float32 if array.dtype.kind == "f" else np.int32
            part[key] = np.zeros((size, *array.shape[1:]), dtype)
            part[key][: len(examples)] = array[examples]
        part["dropout_seed"] = np.random.default_rng(place).integers(2**30, size=2, dtype=np.int32)
        return part | pack(part["padding_mask"], self.rows)


@runtime_checkable
class Divisible(Protocol):
    """A source that can draw some rows of each batch without the others."""

    def share(
        self, batch_size: int, rows: range, *, seed: int, cursor: Cursor
    ) -> Iterator[tuple[Batch, Cursor]]:
        """Yields the rows, already weighted as in `normalized`.

        The whole source's cursor is the largest of the shares' at each place.
        """


class Feed:
    """This worker's part of each step."""

    def __init__(self, data: BatchSource, options: LoopOptions, devices: Devices) -> None:
        self._data, self._size, self._seed = data, options.train_batch_size, options.random_seed
        self._replicas = local = devices.local_replicas
        splitter = Splitter(devices.replicas, options.gradient_accumulation_steps, self._seed)
        self._rows = range(*(self._size * n // devices.replicas for n in (local[0], local[-1] + 1)))
        if isinstance(data, Divisible):
            if self._size * len(local) < devices.replicas:
                raise InputError(f"--train_batch_size={self._size} leaves a worker idle. Raise it.")
            # The share is split as if it were a whole batch, with dropout of its own.
            self._replicas, seed = list(range(len(local))), self._seed + (local[0] << 32)
            splitter = dataclasses.replace(splitter, replicas=len(local), seed=seed)
        if devices.use_xla:
            splitter = splitter.with_fixed_rows(batch for batch, _ in self._batches((0, 0)))
        self._splitter = splitter

    def _batches(self, cursor: Cursor) -> Iterator[tuple[Batch, Cursor]]:
        if isinstance(self._data, Divisible):
            return self._data.share(self._size, self._rows, seed=self._seed, cursor=cursor)
        return self._data.batches(self._size, seed=self._seed, cursor=cursor)

    def steps(
        self, numbers: range, cursor: Cursor
    ) -> Iterator[tuple[int, list[list[Batch]], Cursor]]:
        """Yields each step's number, its [micro-batch][local replica], and the cursor after it."""
        for step, (batch, after) in zip(numbers, self._batches(cursor), strict=False):
            yield step, self._splitter.split(batch, step, self._replicas), after
