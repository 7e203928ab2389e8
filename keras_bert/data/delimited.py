"""CSV and TSV: finding the header and its delimiter, and catching stray quotes."""

import csv
import itertools
import logging
import os
from collections.abc import Collection, Iterable, Iterator

from keras_bert import files
from keras_bert.errors import InputError, at
from keras_bert.limits import MAX_TEXT_BYTES
from keras_bert.options import TableOptions
from keras_bert.text_files import read_lines

logger = logging.getLogger(__name__)

# How far down the header is looked for: room for a report's title and notes.
HEADER_LINES = 20

QUOTE_FIX = (
    "Enclose the whole cell in quotes and double those inside it, or pass --quoting=none if "
    "quotes are ordinary text in this file."
)


def fold(name: str) -> str:
    """Returns a column's name without its case and spacing: `Text Pair` is `text_pair`."""
    return "_".join(name.casefold().replace("-", " ").split())


def _delimiters(path: files.Path, flag: str | None) -> str:
    """Returns the characters that may separate this file's columns, the likeliest first."""
    if flag is None:
        return ",;\t|" if os.fspath(path).lower().endswith(".csv") else "\t,;|"
    if flag.lower() in ("tab", r"\t"):
        return "\t"
    if len(flag) != 1 or flag in '"\r\n':
        raise InputError(f"--delimiter={flag} can't separate columns. Give one character, or tab.")
    return flag


def _filled(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])
    return [fold(cell) for cell in cells if cell.strip()]


def _find_header(lines: list[str], delimiters: str, names: Collection[str]) -> tuple[int, str]:
    """Returns the header's index and delimiter.

    The header is the first line that holds one of `names` and is wider than all above it, which
    are a title. If there is none, it is the first line with any text.
    """
    wanted = set(map(fold, names))
    for index, line in enumerate(lines):
        for delimiter in delimiters:
            cells = _filled(line, delimiter)
            if wanted.intersection(cells) and all(
                len(_filled(above, delimiter)) < len(cells) for above in lines[:index]
            ):
                return index, delimiter
    for index, line in enumerate(lines):
        if line.strip(delimiters + " \r\n"):
            return index, max(delimiters, key=lambda delimiter: len(_filled(line, delimiter)))
    return 0, delimiters[0]


def _check_line_breaks(place: str, lines: list[str], cells: list[str], delimiter: str) -> None:
    """Catches two stray quotes that make one valid row of what were several."""
    if len(cells) == 1 or any(
        line.count(delimiter) != len(cells) - 1 for line in lines if line.strip()
    ):
        return
    message = f"{place}: a quote joins {len(lines)} lines that each look like a row."
    if delimiter == "\t":  # Prose holds commas, but hardly a tab on each of its lines.
        raise InputError(f"{message} {QUOTE_FIX}")
    logger.warning("%s They are read as one. If they are rows, pass --quoting=none.", message)


def _parse(
    path: files.Path, lines: Iterable[str], first: int, delimiter: str, quoted: bool, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    taken: list[str] = []  # The lines of the row being read.

    def take(line: str) -> str:
        taken.append(line)
        return line

    reader = csv.reader(
        map(take, lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=padded,
        strict=True,
    )
    number = first
    try:
        for cells in reader:
            if len(taken) > 1:
                _check_line_breaks(at(path, number), taken, cells, delimiter)
            # `""` alone is an empty text; a blank line and `,,` are empty rows.
            if any(map(str.strip, cells)) or taken[0].strip() == '""':
                yield number, cells
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        cause = "a quote is not closed at the end of its cell"
        if "field limit" in str(error):
            cause += f", or the cell is over the limit of {MAX_TEXT_BYTES:,} bytes"
        raise InputError(f"{at(path, number)}: {cause}. {QUOTE_FIX}") from None


def read_records(
    path: files.Path, options: TableOptions, names: Collection[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yields the first line and the cells of each row that isn't empty, from the header on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    delimiters = _delimiters(path, options.delimiter)
    lines = (line for _, line in read_lines(path, encoding=options.encoding))
    head = list(itertools.islice(lines, HEADER_LINES))
    if not head:
        return
    start, delimiter = _find_header(head, delimiters, names)
    if any(_filled(line, delimiter) for line in head[:start]):
        logger.warning("%s is the header. The lines above it are not read.", at(path, start + 1))
    padded = head[start].count(delimiter + " ") == head[start].count(delimiter) > 0
    quoted = options.quoting == "spreadsheet"
    rest = itertools.chain(head[start:], lines)
    yield from _parse(path, rest, start + 1, delimiter, quoted, padded)
