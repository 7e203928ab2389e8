"""A context and its possible endings: SWAG's files, CODAH's, and users' tables."""

import dataclasses
import itertools
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from absl import logging

from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.header import fold
from keras_bert.data.tables.labels import read_label
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.data.tables.spellings import look, meaning, tidy
from keras_bert.data.tables.table import Row, Table, read_headerless, read_table
from keras_bert.errors import InputError

CONTEXT_NAMES = ("context", "text", "sent1", "ctx", "prompt", "question", "premise")
LIST_NAMES = ("endings", "choices", "options")
LABEL_NAMES = ("label", "answer", "correct", "answer_key", "gold")

# SWAG's _full files: the right ending comes first, and a fourth distractor is often empty.
SWAG_FULL = ("gold-ending", "distractor-0", "distractor-1", "distractor-2")
# CODAH's file has no header.
CODAH = ("category", "context", "ending0", "ending1", "ending2", "ending3", "label")

_ENDING = re.compile(r"(?:ending|choice|option|answer)_?(\d+|[a-j])|([a-j])")


@dataclasses.dataclass(frozen=True)
class Choice:
    context: str
    endings: tuple[str, ...]
    label: int | None
    id: str | None
    line: int
    cells: dict[str, Any] | None = dataclasses.field(default=None, compare=False)
    source: Source = dataclasses.field(default="", compare=False)
    sheet_row: int | None = dataclasses.field(default=None, compare=False)
    follows_gap: bool = dataclasses.field(default=False, compare=False)

    def as_input(self) -> Example:
        """Returns the row as `predict` takes it, with the endings as its `text_pair`."""
        endings: Any = self.endings
        place = self.line, self.source, self.cells, self.sheet_row, self.follows_gap
        return Example(self.context, endings, None, self.id, *place)


def _numbered(path: Source, columns: Iterable[str]) -> list[str]:
    """Returns columns such as `ending0`, `choice_1`, `Option B` or `C`, in their order."""
    matches = [(_ENDING.fullmatch(fold(column)), column) for column in columns]
    keyed = [((match[1] or match[2]).zfill(9), column) for match, column in matches if match]
    for (key, column), (next_key, other) in itertools.pairwise(sorted(keyed)):
        if key == next_key:
            raise InputError(
                f"{path}: {column!r} and {other!r} name the same ending. Rename one, or list the "
                "endings' columns with --ending_columns."
            )
    return [column for _, column in sorted(keyed)]


def _open(path: Source, options: TableOptions) -> Table:
    table = read_table(path, options, CONTEXT_NAMES)
    if (
        table.has_header
        and len(table.columns) == len(CODAH)
        and table.columns[-1] in ("0", "1", "2", "3")
    ):
        return read_headerless(str(table.path), options, CODAH)
    return table


def _ending_columns(table: Table, flag: Sequence[str] | None) -> list[str]:
    """Returns a column for each ending, or one column that holds them as a list."""
    names = flag or (
        SWAG_FULL if table.find(SWAG_FULL[0]) else _numbered(table.path, table.columns)
    )
    if flag or len(names) > 1:
        return [table.require("ending_columns", name, LIST_NAMES) for name in names]
    return [table.require("ending_columns", None, LIST_NAMES)]


def _endings(row: Row, columns: Sequence[str]) -> list[str]:
    endings = list(map(row.text, columns)) if len(columns) > 1 else row.items(columns[0])
    if endings is None or len(endings) < 2:
        raise InputError(f"{row.place}: {columns[0]!r} must be a list of two or more endings.")
    for index, ending in enumerate(endings):
        if not ending.strip():
            name = repr(columns[index]) if len(columns) > 1 else f"ending {index}"
            raise InputError(f"{row.place}: {name} is empty. Fill it in or remove the row.")
    return endings


def _unlabelled(
    table: Table, options: TableOptions, flag: Sequence[str] | None
) -> Iterator[tuple[Row, Choice]]:
    context = table.require("text_column", options.text_column, CONTEXT_NAMES)
    # As in the paper, SWAG's second segment is the start of the next sentence and then the ending.
    opening = table.column("text_pair_column", options.text_pair_column, ["sent2"])
    id_column = table.column("id_column", options.id_column)
    columns = _ending_columns(table, flag)
    labels = [column for column in table.columns if fold(column) in LABEL_NAMES]
    count = 0
    for row in table.rows_using(
        context, opening, id_column, options.label_column, *columns, *labels
    ):
        # A JSON row may have more endings than the first, which gave the table its columns.
        extra = [] if flag else _numbered(table.path, row.cells.keys() - set(table.columns))
        endings = _endings(row, columns + extra)
        count = count or len(endings)
        if len(endings) != count:
            raise InputError(
                f"{row.place}: {len(endings)} endings, where the first row has {count}. Give every "
                "row the same number."
            )
        if opening:
            endings = [f"{row.text(opening)} {ending}" for ending in endings]
        row_id = row.text(id_column).strip() if id_column else None
        place = (row.line, row.cells, row.path, row.sheet_row, row.follows_gap)
        yield row, Choice(row.text(context), tuple(endings), None, row_id, *place)


def _readings(label: str, endings: Sequence[str]) -> dict[str, set[int]]:
    """Returns the endings that a label may mean, for each way in which it can be read."""
    mark = look(label).strip("()")  # `B`, `b.` and `(B)` are one letter; `1`, `01` and `1.0` too.
    positions = range(len(endings))
    readings = {
        "index": {i for i in positions if mark and (mark.lstrip("0") or "0") == str(i)},
        "letter": {i for i in positions[:26] if mark == string.ascii_lowercase[i]},
    }
    for key in (tidy, meaning, look):  # The closest match counts: `US` isn't `us` beside `US`.
        if alike := [ending for ending in endings if key(ending) == key(label)]:
            readings["text"] = set(map(endings.index, alike))
            break
    return {kind: indices for kind, indices in readings.items() if indices}


def _label_indices(rows: Sequence[Row], column: str, ending_columns: Sequence[str]) -> list[int]:
    """Reads the labels in the way that fits all rows: `2` may be an index or an ending's text."""
    labels = [read_label(row, column) for row in rows]
    endings = [_endings(row, ending_columns) for row in rows]
    readings = list(map(_readings, labels, endings))
    common = set.intersection(*map(set, readings))
    count, indices = len(endings[0]), []
    for row, label, reading in zip(rows, labels, readings, strict=True):
        meant = {index for kind in common or reading for index in reading[kind]}
        if len(meant) != 1:
            cause = "could mean two endings" if meant else "names no ending"
            if meaning(label) == str(count) and "0" not in map(meaning, labels):
                cause = "shows that this file counts from 1"
            raise InputError(
                f"{row.place}: the label {label[:40]!r} {cause}. Write an index from 0 to "
                f"{count - 1}, a letter from A, or the ending's text."
            )
        indices.append(meant.pop())
    if common == {"index"} and 0 not in indices:
        message = "%s: no label is 0. They are read as counting from 0; if not, subtract 1."
        logging.warning(message, rows[0].path)
    return indices


def iter_choices(
    path: Source,
    options: TableOptions,
    *,
    labelled: bool,
    ending_columns: Sequence[str] | None = None,
) -> Iterator[Choice]:
    """Yields each row. Without labels they stream; labels are read from the whole file."""
    table = _open(path, options)
    choices = _unlabelled(table, options, ending_columns)
    if not labelled:
        yield from (choice for _, choice in choices)
        return
    if not (pairs := list(choices)):
        raise InputError(f"{table.path} has a header and no rows. Check that it is the right file.")
    columns = _ending_columns(table, ending_columns)
    if fold(columns[0]) == fold(SWAG_FULL[0]):
        labels = [0] * len(pairs)
    else:
        column = table.require("label_column", options.label_column, LABEL_NAMES)
        labels = _label_indices([row for row, _ in pairs], column, columns)
    for (_, choice), label in zip(pairs, labels, strict=True):
        yield dataclasses.replace(choice, label=label)
