"""One sheet of an Excel workbook, with each cell as the text that a CSV file would hold."""

import datetime
import functools
import io
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from absl import logging

from keras_bert.errors import InputError
from keras_bert.io import files

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm")

# The number and the cells of each row that isn't empty.
Sheet = list[tuple[int, list[str]]]

# A longer run of empty columns is shortened, so that one far cell doesn't widen every row.
_MAX_GAP = 20


class FailedFormula(str):
    """A cell that has no value: a formula that was never computed, or an error such as `#N/A`.

    It is a fault only in a column that is read.
    """

    def error(self, place: str) -> InputError:
        return InputError(
            f"{place}: the cell {self[:40]!r} is a formula with no result. Open the workbook in a "
            "spreadsheet, mend the cell (for text, type ' before it) and save it."
        )


def _text(cell: Any, as_typed: Any) -> str:
    """`cell` holds a formula's stored result, and `as_typed` the formula itself."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        return FailedFormula(value)
    if value is None:  # A formula whose result is an empty text has the type "str".
        is_missing = as_typed.data_type == "f" and cell.data_type != "str"
        return FailedFormula(getattr(as_typed.value, "text", as_typed.value)) if is_missing else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        digits = str(value) if isinstance(value, int) else f"{value:.15g}"  # As Excel shows it.
        is_padded = set(cell.number_format) == {"0"}  # The format 000 shows 7 as 007.
        return digits.zfill(len(cell.number_format)) if is_padded else digits
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return unescape(str(value))


def _rows(results: Any, as_typed: Any) -> Iterator[tuple[int, dict[int, str]]]:
    """Yields the number of each row that isn't empty, and its texts by their column's index."""
    for sheet in (results, as_typed):
        sheet.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    for number, row in enumerate(zip(results.rows, as_typed.rows, strict=True), 1):
        cells = enumerate(zip(*row, strict=True))
        texts = {index: _text(*cell) for index, cell in cells if cell[1].value is not None}
        if texts := {index: text for index, text in texts.items() if text.strip()}:
            yield number, texts


def _fill_merged_cells(sheet: Any, rows: dict[int, dict[int, str]]) -> None:
    """Copies a cell that is merged over several rows into each of them."""
    from openpyxl.utils import range_boundaries

    last = max(rows)
    with sheet._get_source() as xml:  # openpyxl has no merged ranges in read-only mode.
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("}mergeCell"):
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                if text := rows.get(top, {}).get(left - 1):
                    for number in rows.keys() & range(top, min(bottom, last) + 1):
                        rows[number][left - 1] = text
            element.clear()


@functools.lru_cache(maxsize=1)  # A sheet is slow to parse, and `train` first looks for its task.
def _parse(content: bytes, name: str | None) -> tuple[list[str], list[str], Sheet]:
    """Returns the sheets that may be meant, the hidden ones and, if one is meant, its rows."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    as_typed = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    hidden: list[str] = []
    if not (titles := [x.title for x in book.worksheets if _is_called(x.title, name)][:1]):
        for sheet in (x for x in book.worksheets if next(_rows(x, as_typed[x.title]), None)):
            (titles if sheet.sheet_state == "visible" else hidden).append(sheet.title)
    if len(titles) != 1 or not (rows := dict(_rows(book[titles[0]], as_typed[titles[0]]))):
        return titles, hidden, []
    _fill_merged_cells(book[titles[0]], rows)
    used = {index for texts in rows.values() for index in texts}
    end = max(used) + 1
    kept = sorted({x for index in used for x in range(index, min(index + _MAX_GAP, end))})
    return (
        titles,
        hidden,
        [(number, [texts.get(x, "") for x in kept]) for number, texts in rows.items()],
    )


def _is_called(title: str, name: str | None) -> bool:
    return title.casefold().strip() == (name or "").casefold().strip()


def parse_sheet(content: bytes, path: files.Path, name: str | None) -> Sheet:
    """Reads the sheet called `name`, or else the only visible one that isn't empty.

    Its rows have one width, without the empty columns on either side of them.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            titles, hidden, rows = _parse(content, name)
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise.
        raise InputError(
            f"{path} is damaged, has a password, or is not an Excel workbook ({error}). Save it "
            "again as .xlsx or as CSV."
        ) from None
    if len(titles) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, titles))}. Name one with --sheet, where "
            "the command has that flag, or save it as a workbook of its own."
        )
    if hidden:
        logging.warning("%s has hidden sheets, which are not read: %s.", path, ", ".join(hidden))
    if titles and name and not _is_called(titles[0], name):  # It may be meant for another file.
        logging.warning("%s has no sheet %r. Its only sheet, %r, is read.", path, name, titles[0])
    return [(number, list(cells)) for number, cells in rows]
