"""Packs a padded batch into rows of real tokens. `keras_bert.models.layout` shows the result."""

import dataclasses
import math

import numpy as np

# A row's attention costs as much as its dense layers at about this width, in a BERT-base step.
_BREAK_EVEN_WIDTH = 1500
# How many row widths are tried for a batch.
_TRIES = 6


@dataclasses.dataclass(frozen=True)
class Rows:
    count: int
    width: int


def _first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    """Puts each sequence, longest first, in the first row with room. Returns flat offsets."""
    used: list[int] = []
    starts = np.zeros(len(lengths), np.int32)
    sizes = lengths.tolist()
    first_open, shortest = 0, min((size for size in sizes if size), default=0)
    for index in np.argsort(-lengths, kind="stable").tolist():
        if not (size := sizes[index]):
            break
        row = next((r for r in range(first_open, len(used)) if used[r] + size <= width), len(used))
        if row == len(used):
            used.append(0)
        starts[index] = row * width + used[row]
        used[row] += size
        while first_open < len(used) and used[first_open] + shortest > width:
            first_open += 1
    return starts


def rows_needed(lengths: np.ndarray, width: int) -> int:
    return int(_first_fit(lengths, width).max(initial=0)) // width + 1


def cheapest_rows(lengths: np.ndarray) -> Rows:
    """Weighs filler against attention: wide rows fill better, narrow ones attend to less."""
    total, longest = int(lengths.sum()), max(int(lengths.max()), 1)
    # Widths at which some number of rows would be nearly full, up to about twice the longest.
    most = max(total // longest, 1)
    counts = np.unique(np.linspace(max(most // 2, 1), most, _TRIES).astype(int))
    widths = {longest} | {max(longest, math.ceil(1.01 * total / count)) for count in counts}
    options = [Rows(rows_needed(lengths, width), width) for width in sorted(widths)]
    return min(options, key=lambda rows: rows.count * rows.width * (_BREAK_EVEN_WIDTH + rows.width))


def pack(padding_mask: np.ndarray, rows: Rows | None = None) -> dict[str, np.ndarray]:
    """Returns the two inputs that make a model compute a batch without its padding.

    `padding_mask` is [..., length], with padding at the end. `rows` fixes the shape, and must
    have room: see `rows_needed`.
    """
    is_real = padding_mask.reshape(-1, padding_mask.shape[-1]).astype(bool)
    lengths = is_real.sum(axis=1)
    rows = rows or cheapest_rows(lengths)
    slots = _first_fit(lengths, rows.width)[:, None] + np.arange(is_real.shape[1], dtype=np.int32)
    packed = np.full(rows.count * rows.width, -1, np.int32)
    packed[slots[is_real]] = np.flatnonzero(is_real)
    return {"packed_tokens": packed.reshape(rows.count, rows.width), "token_slots": slots * is_real}
