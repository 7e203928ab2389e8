"""Packs a padded batch into rows of real tokens. `keras_bert.layers.layout` shows the result."""

import dataclasses
import math

import numpy as np

# A row's attention costs as much as its dense layers at about this width, in a BERT-base step.
_BREAK_EVEN_WIDTH = 2000
# How many row widths are tried for a batch.
_TRIES = 12


@dataclasses.dataclass(frozen=True)
class Rows:
    count: int
    width: int


def _fullest(sizes: list[int], room: int) -> list[int]:
    """Returns the indices, last first, of the sizes whose sum comes closest to `room`."""
    sums = [1]  # Bit n of sums[i] says whether some of the first i sizes add up to n.
    for size in sizes:
        if sums[-1] >> room:
            break
        sums.append((sums[-1] | sums[-1] << size) & ((2 << room) - 1))
    chosen, total = [], sums[-1].bit_length() - 1
    for index in reversed(range(len(sums) - 1)):
        if not sums[index] >> total & 1:
            chosen.append(index)
            total -= sizes[index]
    return chosen


def _starts(lengths: np.ndarray, width: int) -> np.ndarray:
    """Returns flat offsets. Each row gets the longest sequence left, and what fills it best."""
    left = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)].tolist()
    sizes, starts, row = lengths[left].tolist(), np.zeros(len(lengths), np.int32), 0
    while left:
        offset = row * width
        for index in [*(i + 1 for i in _fullest(sizes[1:], width - sizes[0])), 0]:
            starts[left.pop(index)] = offset
            offset += sizes.pop(index)
        row += 1
    return starts


def rows_needed(lengths: np.ndarray, width: int) -> int:
    return int(_starts(lengths, width).max(initial=0)) // width + 1


def cheapest_rows(lengths: np.ndarray) -> Rows:
    """Weighs filler against attention: wide rows fill better, narrow ones attend to less."""
    total, longest = int(lengths.sum()), max(int(lengths.max()), 1)
    # Widths at which some number of rows would be all but full, up to three times the longest.
    most = max(total // longest, 1)
    counts = np.unique(np.linspace(max(most // 3, 1), most, _TRIES).astype(int))
    widths = {longest} | {max(longest, math.ceil(1.005 * total / count)) for count in counts}
    options = [Rows(rows_needed(lengths, width), width) for width in sorted(widths)]
    return min(options, key=lambda rows: rows.count * rows.width * (_BREAK_EVEN_WIDTH + rows.width))


def pack(padding_mask: np.ndarray, rows: Rows | None = None) -> dict[str, np.ndarray]:
    """Returns the two inputs that make a model compute a batch without its padding.

    `padding_mask` is [..., length], with padding at the end. `rows` fixes the shape, and must
    have room: see `rows_needed`. Three sequences of 3, 1 and 2 tokens fill two rows:

    >>> pack(np.array([[1, 1, 1], [1, 0, 0], [1, 1, 0]]), Rows(2, 3))["packed_tokens"].tolist()
    [[0, 1, 2], [3, 6, 7]]
    """
    is_real = padding_mask.reshape(-1, padding_mask.shape[-1]).astype(bool)
    lengths = is_real.sum(axis=1)
    rows = rows or cheapest_rows(lengths)
    slots = _starts(lengths, rows.width)[:, None] + np.arange(is_real.shape[1], dtype=np.int32)
    packed = np.full(rows.count * rows.width, -1, np.int32)
    packed[slots[is_real]] = np.flatnonzero(is_real)
    return {"packed_tokens": packed.reshape(rows.count, rows.width), "token_slots": slots * is_real}
