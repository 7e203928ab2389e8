"""Numbers as spreadsheets write them: with either decimal mark, or with thousands separators."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from absl import logging

from keras_bert.data.tables.table import Row
from keras_bert.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?|\d*[.,]\d+)([eE][+-]?\d+)?")
_ASCII_SIGNS = str.maketrans("\u2212－＋．", "--+.")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED_BY_POINTS = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}\.\d{3})")
# A list of classes' numbers has no sign, no repeat and no leading zero.
_SURELY_DECIMAL_COMMA = re.compile(r"-\d+,\d+|(\d+),(\1|0\d+)")


def numbers_among(labels: Collection[str]) -> dict[str, str]:
    """If most labels are numbers, maps those to their spelling with ASCII signs."""
    numbers = {x: plain for x in labels if _NUMBER.fullmatch(plain := x.translate(_ASCII_SIGNS))}
    return numbers if 2 * len(numbers) > len(labels) else {}


def fractions_among(numbers: Mapping[str, str]) -> list[str]:
    return [label for label, x in numbers.items() if "," in x or not float(x).is_integer()]


def may_be_lists(numbers: Mapping[str, str]) -> bool:
    """Whether their commas could separate the numbers of classes, as in `1,4`."""
    commas = [number for number in numbers.values() if "," in number]
    return bool(commas) and not any(map(_SURELY_DECIMAL_COMMA.fullmatch, commas))


def _check_separators(cells: Sequence[tuple[Row, str]], column: str, is_one_file: bool) -> None:
    """Whether `1,234` or `1.234` is a fraction must be told by the other numbers."""
    written = [(row, cell) for row, cell in cells if isinstance(row.value(column), str)]
    texts = [cell for _, cell in written]
    # A spreadsheet may have stored most cells as numbers, and left a text that it couldn't read.
    stored = [x for row, _ in cells if isinstance(x := row.value(column), int | float)]
    amounts = all(x % 1 == 0 for x in stored) and any(abs(x) >= 100 for x in stored)
    commas = any(_DECIMAL_COMMA.fullmatch(x) and not _THOUSANDS.fullmatch(x) for x in texts)
    has_hundreds = amounts or any(re.fullmatch(r"[+-]?\d{3,}", x) for x in texts)
    points_group = has_hundreds and all(map(_GROUPED_BY_POINTS.fullmatch, texts))  # 950 and 1.005
    for row, cell in written:
        # Another file's decimal commas cast doubt only on a point that could separate thousands.
        has_point = "." in cell and (is_one_file or _GROUPED_BY_POINTS.fullmatch(cell))
        if has_point if commas or points_group else _THOUSANDS.fullmatch(cell):
            raise InputError(
                f"{row.place}: {cell[:40]!r} may have a decimal mark or a thousands separator. "
                "Write every number of the column with a decimal point and no separators."
            )
    pointed = [(row, cell) for row, cell in written if "." in cell]
    if pointed and is_one_file and all(map(_GROUPED_BY_POINTS.fullmatch, texts)):
        row, cell = pointed[0]
        logging.warning(
            "%s: %r is read as %g. Every point in %r has three digits after it, so if they "
            "separate thousands, take them out.",
            *(row.place, cell, float(cell), column),
        )


def read_numbers(labels: Iterable[tuple[Row, str]], column: str) -> list[float]:
    """One file's decimal mark proves nothing about another's, so each must also be clear alone."""
    cells = [(row, label.translate(_ASCII_SIGNS)) for row, label in labels]
    for _, of_one_file in itertools.groupby(cells, lambda pair: pair[0].path):
        _check_separators(list(of_one_file), column, is_one_file=True)
    _check_separators(cells, column, is_one_file=False)
    numbers = []
    for row, cell in cells:
        try:
            number = float(cell.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(
                f"{row.place}: the label {cell[:40]!r} is not a finite number. Mend it, or name "
                "another column with --label_column."
            )
        numbers.append(number)
    return numbers
