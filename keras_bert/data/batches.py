"""Batches as the training loop takes them, and examples held in memory as a source of them."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

# Padded arrays with a row for each example. A key that ends in "weights" says how much each
# example or token counts in a loss, and is 0 for padding.
Batch = dict[str, np.ndarray]

# A place in a stream of batches: a round, and the examples used of it; or several such pairs.
Cursor = tuple[int, ...]


class BatchSource(Protocol):
    @property
    def fingerprint(self) -> str:
        """Tells one source's data from another's."""

    def batches(
        self, batch_size: int, *, seed: int, cursor: Cursor = (0, 0)
    ) -> Iterator[tuple[Batch, Cursor]]:
        """Yields batches without end, each with the cursor that continues after it."""


def concatenate(parts: Sequence[Mapping[str, np.ndarray]]) -> Batch:
    """Joins batches, padding the shorter ones with 0."""
    joined = {}
    for key in parts[0]:
        arrays = [part[key] for part in parts]
        shape = np.max([array.shape for array in arrays], axis=0)
        ends = [[0, *(shape - array.shape)[1:]] for array in arrays]
        padded = [np.pad(a, [(0, n) for n in end]) for a, end in zip(arrays, ends, strict=True)]
        joined[key] = np.concatenate(padded)
    return joined


class Examples:
    """A fine-tuning set, in a new random order in each epoch."""

    def __init__(self, arrays: Batch) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.arrays["token_ids"])

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for key in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[key]).data)
        return digest.hexdigest()

    def batches(
        self, batch_size: int, *, seed: int, cursor: Cursor = (0, 0)
    ) -> Iterator[tuple[Batch, Cursor]]:
        first_epoch, used = cursor
        orders = (
            np.random.default_rng([seed, epoch]).permutation(len(self))
            for epoch in itertools.count(first_epoch)
        )
        indices = itertools.islice(itertools.chain.from_iterable(orders), used, None)
        for drawn in itertools.count(first_epoch * len(self) + used + batch_size, batch_size):
            chosen = np.fromiter(indices, np.int64, batch_size)
            batch = {key: array[chosen] for key, array in self.arrays.items()}
            yield batch, divmod(drawn, len(self))
