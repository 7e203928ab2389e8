"""The file formats of tables.

CSV, TSV and workbooks give records, of which the first is the header. JSON, Parquet, fastText's
lines and a folder for each class give rows that carry their own column names.
"""

import csv
import dataclasses
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from absl import logging

from keras_bert.data.tables.header import SAMPLE_LINES, Record, best_delimiter, find_header
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError, at
from keras_bert.io import files, text_files
from keras_bert.io.text_files import MAX_TEXT_BYTES, extension, parse_json, read_lines

# Each row's line, and its cells by name.
NamedRows = Iterator[tuple[int, dict[str, Any]]]

# Few enough rows that a batch of long documents stays small.
_PARQUET_BATCH_ROWS = 256
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_QUOTE_FIX = (
    "Enclose the whole cell in quotes and double those inside it, or pass --quoting=none if "
    "quotes are ordinary text in this file."
)


class ChosenLabels(list[str]):
    """The labels of a text in a format that has a list even where there can be only one."""


class MaybeUnannotated(ChosenLabels):
    """No labels, from a tool that doesn't say whether anyone has looked at the text."""


class Rejection(str):
    """`not X`, from a tool that asked about one label. It is a class only where X is the other."""


def unquote(cell: str) -> str:
    """Undoes a spreadsheet's quoting of one cell. Any other cell is returned as it is."""
    is_quoted = len(cell) > 2 and cell[0] == cell[-1] == '"'
    inside = cell[1:-1]
    return inside.replace('""', '"') if is_quoted and '"' not in inside.replace('""', "") else cell


def _delimiters(path: files.Path, flag: str | None) -> str:
    """Returns the characters that may separate this file's columns, the likeliest first."""
    if flag is None:
        return ",;\t|" if extension(path) == ".csv" else "\t,;|"
    if flag.lower() in ("tab", r"\t"):
        return "\t"
    if len(flag) != 1 or flag in '"\r\n':
        raise InputError(f"--delimiter={flag} can't separate columns. Give one character, or tab.")
    return flag


def _is_padded(line: str, delimiter: str) -> bool:
    return line.count(delimiter + " ") == line.count(delimiter) > 0


def _cut(lines: list[str], delimiter: str) -> list[Record]:
    """Cuts each line on its own, so that a quote in a title can't swallow the header."""
    records = []
    for number, line in enumerate(lines, 1):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])
        if any(map(str.strip, cells)):
            cells[-1] = cells[-1].rstrip("\r\n")
            is_prose = _is_padded(line.rstrip(delimiter + "\r\n"), delimiter)
            records.append(Record(number, cells, is_prose=is_prose))
    return records


def _find_start(
    path: files.Path, lines: list[str], options: TableOptions, names: Collection[str]
) -> tuple[int, str, bool]:
    """Returns the header's index, its delimiter, and whether there is a title above it.

    If no line has one of `names`, the header is the first line with any text.
    """
    delimiters = _delimiters(path, options.delimiter)
    readings = {delimiter: _cut(lines, delimiter) for delimiter in delimiters}
    delimiter = best_delimiter(readings, options, names)
    if delimiter and (header := find_header(path, readings[delimiter], options, names)):
        return header.line - 1, delimiter, header is not readings[delimiter][0]
    for index, line in enumerate(lines):
        if line.strip(delimiters + " \r\n"):
            widths = {one: sum(record.width for record in _cut([line], one)) for one in delimiters}
            return index, max(widths, key=widths.__getitem__), False
    return 0, delimiters[0], False


def _looks_like_rows(lines: list[str], width: int, delimiter: str, is_padded: bool) -> bool:
    """Whether the lines of one row may be several rows that two stray quotes have joined.

    In prose, white space follows each comma, as in `"Hi, Bob`, and a tab indents a line.
    """

    def is_row(line: str) -> bool:
        cells = line.split(delimiter)
        is_prose = delimiter != "\t" and width > 1 and all(x[:1].isspace() for x in cells[1:])
        is_prose |= delimiter == line[:1] == "\t" and not lines[0].startswith("\t")
        return len(cells) == width and (is_padded or not is_prose)

    return len(lines) > 1 and all(map(is_row, filter(str.strip, lines)))


def _parse(
    path: files.Path,
    above: list[str],
    lines: Iterable[str],
    delimiter: str,
    is_padded: bool,
    quoting: str,
) -> Iterator[Record]:
    """Parses `lines`. Those `above` them count only towards the rows' numbers."""
    taken: list[str] = []  # The lines of the row being read.

    def take(line: str) -> str:
        # Files that were joined with `cat` keep their byte-order marks.
        taken.append(line if taken else line.removeprefix("\ufeff"))
        return taken[-1]

    dialect: dict[str, Any] = {
        "quoting": csv.QUOTE_MINIMAL if quoting == "spreadsheet" else csv.QUOTE_NONE,
        "skipinitialspace": is_padded,
    }
    reader = csv.reader(map(take, lines), delimiter=delimiter, strict=True, **dialect)
    number, warned = len(above) + 1, False
    try:
        rows_above = len(list(csv.reader(above, delimiter=delimiter, **dialect)))
        for sheet_row, cells in enumerate(reader, rows_above + 1):
            if not warned and _looks_like_rows(taken, len(cells), delimiter, is_padded):
                problem = f"{at(path, number)}: a quote joins lines that each look like a row."
                # Prose holds commas, but hardly a tab on each of its lines.
                if delimiter == "\t" and len(cells) > 1:
                    raise InputError(f"{problem} {_QUOTE_FIX}")
                logging.warning("%s They are read as one. If not, pass --quoting=none.", problem)
                warned = True
            # `""` alone is an empty text; a blank line and `,,` are empty rows.
            if any(map(str.strip, cells)) or taken[0].strip() == '""':
                yield Record(number, cells, sheet_row)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        cause = "a quote is not closed at the end of its cell"
        if "field limit" in str(error):
            cause += f", or the cell is over the limit of {MAX_TEXT_BYTES:,} bytes"
        raise InputError(f"{at(path, number)}: {cause}. {_QUOTE_FIX}") from None


def read_records(
    path: files.Path, options: TableOptions, names: Collection[str]
) -> tuple[Iterator[Record], bool]:
    """Returns the rows that aren't empty, from the header on, and whether a title is above it."""
    if text_files.is_workbook(path):
        rows = text_files.read_sheet(path, options.sheet)
        sheet = [Record(number, cells, number) for number, cells in rows]
        header = find_header(path, sheet[:SAMPLE_LINES], options, names)
        start = sheet.index(header) if header else 0
        return iter(sheet[start:]), start > 0
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    lines = (line for _, line in read_lines(path, encoding=options.encoding))
    if not (head := list(itertools.islice(lines, SAMPLE_LINES))):
        return iter([]), False
    start, delimiter, has_title = _find_start(path, head, options, names)
    below, is_padded = itertools.chain(head[start:], lines), _is_padded(head[start], delimiter)
    return _parse(path, head[:start], below, delimiter, is_padded, options.quoting), has_title


def without_empty_columns(records: Iterable[Record]) -> Iterator[Record]:
    records = list(records)
    used = sorted({i for record in records for i, cell in enumerate(record.cells) if cell.strip()})
    return (dataclasses.replace(x, cells=[x.cells[i] for i in used]) for x in records)


def _array_items(path: files.Path, text: str) -> Iterator[tuple[int, Any]]:
    """Parses an array one item at a time, because `json` keeps no positions."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, text.index("[")
    while text[end : end + 1] == ("," if start else "["):
        previous, start = start, _after_space(text, end + 1)
        line += text.count("\n", previous, start)
        try:
            end = _after_space(text, decoder.raw_decode(text, start)[1])
        except (ValueError, RecursionError):
            break
        yield line, parse_json(text[start:end], path, line, unique_keys=True)
    if text[end:].rstrip() != "]":
        parse_json(text, path)  # Unless the array is empty, this raises with the line and cause.


def _after_space(text: str, start: int) -> int:
    return next((i for i in range(start, len(text)) if text[i] not in " \t\n"), len(text))


def _line_items(path: files.Path, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        if line.strip() == "{":
            raise InputError(
                f"{at(path, number)}: an object is spread over several lines. Write one object a "
                "line, or one array of objects."
            )
        # Files that were joined with `cat` keep their byte-order marks.
        if text := line.removeprefix("\ufeff").rstrip():
            yield number, parse_json(text, path, number, unique_keys=True)


def read_json_rows(path: files.Path, encoding: str) -> NamedRows:
    """Yields each object with its line. JSON Lines are streamed, and an array is read whole."""
    if text_files.read_text(path, encoding=encoding, size=1024).lstrip().startswith("["):
        items = _array_items(path, text_files.read_json_text(path, encoding))
    else:
        items = _line_items(path, read_lines(path, encoding=encoding))
    for line, item in items:
        if not isinstance(item, dict):
            raise InputError(f'{at(path, line)}: a row must be an object, as in {{"text": "Hi"}}.')
        yield line, item


def read_parquet_rows(path: files.Path) -> NamedRows:
    """Yields each row with its number, from 1."""
    import pyarrow
    import pyarrow.parquet

    with text_files.unpacking(path) as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            names = parquet.schema_arrow.names
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"{path} has two columns called {twice[0]!r}. Rename one.")
            batches = parquet.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def is_fasttext(path: str) -> bool:
    """Whether a file's first line has a `__label__`. A pipe is left unread."""
    if not (os.path.isfile(path) or (files.is_remote(path) and files.is_file(path))):
        return False
    with text_files.unpacking(path) as file:
        line = file.read(4096).decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
    return bool(_FASTTEXT_LABEL.search(line))


def read_fasttext_rows(path: files.Path, encoding: str) -> NamedRows:
    """Reads lines such as `__label__tv __label__repair My set is broken`."""
    for number, line in read_lines(path, encoding=encoding):
        if line := line.removeprefix("\ufeff").strip():
            labels = ChosenLabels(_FASTTEXT_LABEL.findall(line))
            yield number, {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": labels}


def read_class_folders(folder: str, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each `LABEL/NAME.txt` and its cells, like Keras's `text_dataset_from_directory`."""
    names = {path: path.removeprefix(files.join(folder, "")) for path in files.walk(folder)}
    texts = [path for path, name in names.items() if "/" in name and extension(name) == ".txt"]
    if not texts and any(name.startswith("qrels/") for name in names.values()):
        raise InputError(
            f"{folder} is a BEIR folder, which is for run_embedder, run_reranker and evaluating an "
            "embedder. To score a reranker on it, pass --model=EMBEDDER --reranker=RERANKER."
        )
    if not texts:
        raise InputError(
            f"{folder} is a folder. Name a file in it, or give it a folder of .txt files for each "
            "class."
        )
    if any(re.match("train/.*/", names[path]) for path in texts):
        raise InputError(f"{folder} holds splits. Name one, such as {files.join(folder, 'train')}.")
    if others := sorted(names.keys() - texts):
        message = "%d files are not read, as they are not .txt files in a class's folder: %s, ..."
        logging.warning(message, len(others), others[0])
    for path in texts:
        text = text_files.read_text(path, encoding=encoding, size=MAX_TEXT_BYTES + 1)
        label = names[path].partition("/")[0]
        yield path, {"id": names[path], "text": text.removesuffix("\n"), "label": label}
