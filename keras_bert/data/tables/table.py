"""Tables in any format, as a stream of rows with named columns."""

import ast
import contextlib
import dataclasses
import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Self

from absl import logging

from keras_bert.data.tables import formats, predictions
from keras_bert.data.tables.header import (
    INDEX_NAMES,
    SAMPLE_LINES,
    Record,
    fold,
    warning_of_totals,
    without_repeated_headers,
)
from keras_bert.data.tables.sources import InMemory, Several, Source, TableOptions, parts
from keras_bert.data.tables.writing import unescaped
from keras_bert.errors import InputError, NoLabelsError, at
from keras_bert.io import files
from keras_bert.io.text_files import MAX_TEXT_BYTES, extension, is_workbook
from keras_bert.io.workbooks import FailedFormula
from keras_bert.lite.model import COLUMN_SEPARATOR

JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
PARQUET_EXTENSIONS = (".parquet", ".pq")

# Half of a pair, as JSON holds where a text was cut inside an emoji. It has no UTF-8 form.
_SURROGATE = re.compile("[\ud800-\udfff]")
# pandas tells a second `label` from the first as `label.1`.
_COPY_NUMBER = re.compile(r"\.\d+$")

# A list in a cell, as JSON, Python, NumPy and R print it.
_VALUE = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?+|True|False|None|nan"""
_ITEM = re.compile(rf"(?:np\.\w++\()?+({_VALUE})(?:\))?")  # NumPy 2 prints np.str_('a').
_ITEMS = rf"(?:\s*+(?:np\.\w++\((?:{_VALUE})\)|{_VALUE})\s*+,?+)*+\s*+"  # Arrays have no commas.
_SEQUENCE = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)")
_SET = re.compile(rf"\{{{_ITEMS}\}}|{_ITEMS}")
# array(['a'], dtype=object), frozenset({'a'}), set(), and R's c("a", "b").
_CALL = re.compile(r"(?:array|list|set|frozenset|c)\((.*?)(?:,\s*+dtype=[^,]*)?\)", re.DOTALL)


def is_table(source: Source) -> bool:
    """Returns whether a source is more than a text on each line."""
    extensions = (".csv", ".tsv", *JSON_EXTENSIONS, *PARQUET_EXTENSIONS)
    return any(
        isinstance(part, InMemory)
        or extension(part) in extensions
        or is_workbook(part)
        or files.is_folder(part)
        or formats.is_fasttext(part)
        for part in parts(source)
    )


def parse_list(cell: str, *, ordered: bool = True) -> list[Any] | None:
    """Returns a printed list's items, or None. A set counts only where order doesn't matter."""
    cell = cell.strip()
    if cell.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    if call := _CALL.fullmatch(cell):
        cell = call[1] if call[1].startswith(("[", "{")) else f"[{call[1]}]"
    is_set = not ordered and cell.startswith(("{", "'", '"')) and _SET.fullmatch(cell)
    if (is_set or _SEQUENCE.fullmatch(cell)) and cell != "(None)":  # That is a category's name.
        with contextlib.suppress(ValueError, SyntaxError):
            return [None if x == "nan" else ast.literal_eval(x) for x in _ITEM.findall(cell)]
    return None


def place_of(source: object, line: int, sheet_row: int | None = None) -> str:
    """Returns a row's place for a message, with its number in a spreadsheet where that differs."""
    is_shifted = sheet_row not in (None, line)
    return at(source, line) + (f" (row {sheet_row} in a spreadsheet)" if is_shifted else "")


def as_text(value: Any, place: str, what: str) -> str:
    """Returns a JSON or Parquet value as a CSV file would hold it: 1 is "1" and null is ""."""
    if isinstance(value, FailedFormula):
        raise value.error(place)
    if isinstance(value, dict | list | bytes):
        raise InputError(f"{place}: {what} holds {value!r:.40}, where one text belongs.")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float):  # Data frames turn whole numbers into floats.
        return str(value).removesuffix(".0")
    text = str(value)
    text = text if text.isascii() else _SURROGATE.sub("\ufffd", text)
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise InputError(
            f"{place}: {what} is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it."
        )
    return text


class Joined(str):
    """Columns that are read as one text, such as a subject and a body, under their flag's value."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> Self:
        joined = super().__new__(cls, ",".join(parts))
        joined.parts = parts
        return joined


def columns_in(column: str) -> tuple[str, ...]:
    return column.parts if isinstance(column, Joined) else (column,)


@dataclasses.dataclass(frozen=True)
class Row:
    path: Source
    line: int
    cells: dict[str, Any]
    sheet_row: int | None = None
    follows_gap: bool = False  # A line of the sheet above it gave no row.

    @property
    def place(self) -> str:
        return place_of(self.path, self.line, self.sheet_row)

    def value(self, column: str) -> Any:
        if column not in self.cells:
            raise InputError(f"{self.place}: the row has no {column!r}. Add it.")
        return self.cells[column]

    def text(self, column: str) -> str:
        if isinstance(column, Joined):
            return COLUMN_SEPARATOR.join(map(self.text, column.parts))
        return as_text(self.value(column), self.place, repr(column))

    def items(self, column: str, *, ordered: bool = True) -> list[str] | None:
        """Returns the items of a list, or of a cell such as `['a', 'b']`; None for other cells."""
        value = self.value(column)
        if isinstance(value, str):
            value = parse_list(self.text(column), ordered=ordered)
        if not isinstance(value, list):
            return None
        return [as_text(item, self.place, f"an item of {column!r}") for item in value]


@dataclasses.dataclass(frozen=True)
class Table:
    """A table whose header has been read. Its rows can be read once."""

    path: Source
    columns: tuple[str, ...]
    rows: Iterator[Row]
    # Whether a line of the file was taken for the columns' names.
    has_header: bool = True
    # The columns that hold a model's answers. Only a flag makes one the label.
    predicted: tuple[str, ...] = ()

    def peek(self, count: int) -> tuple[list[Row], Self]:
        """Returns the first rows, and a table that still has them all."""
        first = list(itertools.islice(self.rows, count))
        return first, dataclasses.replace(self, rows=itertools.chain(first, self.rows))

    def rows_using(self, *columns: str | None, fix: str = "") -> Iterator[Row]:
        """Yields the rows, and warns once of each column that is not among `columns`."""
        seen = {part for column in columns if column is not None for part in columns_in(column)}
        for row in self.rows:
            if not seen.issuperset(row.cells):  # In JSON, any row may bring a new key.
                unread = [x for x in row.cells if x not in seen and fold(x) not in INDEX_NAMES]
                seen.update(row.cells)
                if unread:
                    message = f"{row.path} has columns that are not read: {listing(unread)}. {fix}"
                    logging.warning("%s", message.strip())
            yield row

    def find(self, name: str, *, is_given: bool = False) -> str | None:
        """Returns the column that is called `name`, whatever its case and spacing.

        Among `label` and `Label`, only a name that the user has given picks one.
        """
        if is_given and self.columns.count(name) == 1:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        copies = [c for c in self.columns if fold(_COPY_NUMBER.sub("", c)) == fold(name)]
        if matches and len(alike := max(matches, copies, key=len)) > 1:
            raise InputError(
                f"{self.path} has {len(alike)} columns called {name!r}: {listing(alike)}. "
                "Rename one."
            )
        return matches[0] if matches else None

    def column(self, flag: str, name: str | None, usual: Sequence[str] = ()) -> str | None:
        """Returns the column that a flag names, or else the one with a usual name, if any.

        The first of `usual` wins over the others, but two of those are a tie.
        """
        if name:
            if (column := self.find(name, is_given=True)) is None:
                raise self.missing(f"column {name!r}", f"Name one of them with --{flag}.")
            return column
        if usual and (column := self.find(usual[0])) and column not in self.predicted:
            return column
        matches = list(dict.fromkeys(filter(None, map(self.find, usual))))
        columns = [column for column in matches if column not in self.predicted]
        # A program's own float32 numbers, such as a teacher's, look the same as a regressor's.
        is_list = isinstance(self.path, InMemory) and self.path.is_list
        if is_list and matches == ["score"] == [*self.predicted]:
            message = "%s: 'score' holds a model's numbers, so this is agreement with that model."
            logging.warning(message, self.path)
            return "score"
        if matches and not columns:
            raise NoLabelsError(
                f"{self.path}: {matches[0]!r} holds a model's predictions, so a score on it would "
                "only show agreement with that model. Add a column of true labels or, if you have "
                f"checked these, pass --{flag}={matches[0]}."
            )
        if len(columns) > 1:
            raise InputError(f"{self.path} has both {listing(columns)}. Choose one with --{flag}.")
        return columns[0] if columns else None

    def require(self, flag: str, name: str | None, usual: Sequence[str]) -> str:
        if (column := self.column(flag, name, usual)) is None:
            raise self.missing(f"column {usual[0]!r}", f"Name the one to use with --{flag}.")
        return column

    def text_column(self, name: str, flag: str = "text_column") -> str:
        """Returns what the flag names. Commas join several, unless one is so named."""
        if "," not in name or self.find(name, is_given=True):
            return self.require(flag, name, [name])
        names = [part.strip() for part in name.split(",")]
        if "" in names or len(set(map(fold, names))) < len(names):
            raise InputError(f"--{flag}={name} must name each column once, with commas.")
        return Joined(*(self.require(flag, part, [part]) for part in names))

    def missing(self, what: str, fix: str) -> InputError:
        if self.has_header:
            fix += (
                " If that line is a title, name the real columns likewise; if it is a row, put a "
                "header above it; if it is cut wrongly, set --delimiter."
            )
        return InputError(f"{self.path} has no {what}, only {listing(self.columns)}. {fix}")


def listing(names: Sequence[str], most: int = 20) -> str:
    """Returns names as a message lists them, cut short if they are long or many."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _no_rows(path: Source) -> InputError:
    return InputError(f"{path} has no rows. Check that it is the right file.")


def _from_rows(path: Source, rows: Iterator[Row]) -> Table:
    if (first := next(rows, None)) is None:
        raise _no_rows(path)
    table = Table(path, tuple(first.cells), itertools.chain([first], rows), has_header=False)
    return _with_predicted(table)


def _with_predicted(table: Table) -> Table:
    if not predictions.has_scores(table.columns):
        return table
    first, table = table.peek(SAMPLE_LINES)
    predicted = predictions.predicted_columns([row.cells for row in first]) if first else ()
    return dataclasses.replace(table, predicted=predicted)


def _from_records(
    path: files.Path,
    columns: Sequence[str],
    records: Iterable[Record],
    skip: Callable[[int], None] | None,
    header_row: int = 0,
) -> Table:
    """Names the cells of each record. One of another width is refused, or reported to `skip`."""

    def rows() -> Iterator[Row]:
        number = header_row
        for record in records:
            line, cells = record.line, record.cells
            above, number = number, record.sheet_row or number + 1
            if len(cells) >= len(columns) and not "".join(cells[len(columns) :]).strip():
                named = unescaped(dict(zip(columns, cells, strict=False)))
                yield Row(path, line, named, record.sheet_row, number > above + 1)
            elif skip:
                skip(line)
            else:
                fix = "Add the missing cells, or check --delimiter and --quoting."
                if len(cells) > len(columns):
                    fix = "Put quotes around a text or number that holds the delimiter."
                raise InputError(
                    f"{at(path, line)}: expected {len(columns)} cells ({listing(columns)}) and "
                    f"found {len(cells)}. {fix}"
                )

    return _with_predicted(Table(path, tuple(columns), rows()))


def _column_names(header: Record) -> list[str]:
    """Gives each column a name of its own, as pandas does: `note`, `note.1`, `Unnamed: 3`."""
    cells = [cell.strip() for cell in header.cells]
    names: list[str] = []
    for index, cell in enumerate(cells):
        name = cell or (f"Unnamed: {index}" if index else "")
        copies = (f"{name}.{number}" for number in itertools.count(1))
        names.append(next(x for x in copies if x not in names + cells) if name in names else name)
    return names


def read_headerless(
    path: files.Path,
    options: TableOptions,
    columns: Sequence[str],
    *,
    skip: Callable[[int], None] | None = None,
) -> Table:
    """Opens a table whose first line is a row, and whose columns are known."""
    records, _ = formats.read_records(path, dataclasses.replace(options, text_column=None), ())
    return _from_records(path, columns, records, skip)


def joined(tables: Sequence[Table]) -> Table:
    """Matches columns by name. A row is refused only if it lacks a column that is read."""
    if len(tables) == 1:
        return tables[0]
    spelling = {fold(column): column for table in tables[::-1] for column in table.columns}

    def name_of(column: str, table: Table) -> str:
        is_alone = [fold(other) for other in table.columns].count(fold(column)) == 1
        return spelling[fold(column)] if is_alone else column

    names = [{column: name_of(column, table) for column in table.columns} for table in tables]
    rows = (
        dataclasses.replace(row, cells={name.get(key, key): x for key, x in row.cells.items()})
        for table, name in zip(tables, names, strict=True)
        for row in table.rows
    )
    columns = tuple(dict.fromkeys(column for name in names for column in name.values()))
    predicted = (
        name[x] for table, name in zip(tables, names, strict=True) for x in table.predicted
    )
    path = Several(str(table.path) for table in tables)
    return Table(path, columns, rows, has_header=False, predicted=tuple(predicted))


def _named_rows(path: str | InMemory, encoding: str) -> formats.NamedRows | None:
    if isinstance(path, InMemory):
        return enumerate(path)
    if extension(path) in JSON_EXTENSIONS:
        return formats.read_json_rows(path, encoding)
    if extension(path) in PARQUET_EXTENSIONS:
        return formats.read_parquet_rows(path)
    if extension(path) != ".csv" and not is_workbook(path) and formats.is_fasttext(path):
        return formats.read_fasttext_rows(path, encoding)
    return None


def read_table(
    source: Source | Table,
    options: TableOptions,
    names: Collection[str] = (),
    *,
    skip: Callable[[int], None] | None = None,
) -> Table:
    """Opens a table, unless it is open. `names` are likely columns, which identify the header."""
    if isinstance(source, Table):
        return source
    path, *others = parts(source)
    if others:
        return joined([read_table(part, options, names, skip=skip) for part in (path, *others)])
    if isinstance(path, str) and files.is_folder(path):
        texts = formats.read_class_folders(path, options.encoding)
        return _from_rows(path, (Row(file, 1, cells) for file, cells in texts))
    if (rows := _named_rows(path, options.encoding)) is not None:
        return _from_rows(path, (Row(path, line, cells) for line, cells in rows))

    path = str(path)
    records, has_title = formats.read_records(path, options, names)
    if is_workbook(path):
        records = formats.without_empty_columns(records)
    if (header := next(records, None)) is None:
        raise _no_rows(path)
    columns = _column_names(header)
    # In CSV, a cell beyond the last name shows a delimiter that lacks its quotes.
    while not is_workbook(path) and len(columns) > 1 and not header.cells[len(columns) - 1].strip():
        columns.pop()
    records = without_repeated_headers(path, header, records, has_title)
    records = warning_of_totals(path, records, len(columns))
    return _from_records(path, columns, records, skip, header.sheet_row or 0)
