"""Texts and pairs of texts from users' files, with labels to learn or without, to predict."""

import collections
import dataclasses
import functools
import re
import shlex
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import regex
from absl import logging

from keras_bert.config import ProblemType
from keras_bert.data.learnt_rows import INVISIBLE, Key
from keras_bert.data.readers import reviews
from keras_bert.data.tables.header import (
    CLASS_NAMES,
    COMPANION_NAMES,
    HEADER_LINES,
    NUMBER_NAMES,
    PAIR_NAMES,
    TEXT_NAMES,
    fold,
)
from keras_bert.data.tables.labelling_tools import read_annotated, unannotated
from keras_bert.data.tables.labels import Label, RequestedType, is_blank, label_columns, read_labels
from keras_bert.data.tables.sources import InMemory, Several, Source, TableOptions, as_source, parts
from keras_bert.data.tables.table import Joined, Row, Table, is_table, listing, place_of, read_table
from keras_bert.errors import InputError
from keras_bert.io import atomic
from keras_bert.io.quiet import first_look
from keras_bert.io.text_files import read_lines

if TYPE_CHECKING:
    from keras_bert.checkpoints.settings import Settings

# A line that has one of these may be the header.
FIRST_TEXT_NAMES = (*TEXT_NAMES, *(first for first, _ in PAIR_NAMES))

_CLASS_NAME = re.compile(r"[\w-]{1,20}", re.ASCII)
# Above a table's only column, these are taken for its header too. Other words may be a first text.
_LONE_HEADERS = {
    *("body", "description", "feedback", "headline", "input", "inputs", "phrase", "post"),
    *("prompt", "query", "question", "title", "utterance"),
    *(f"{name}s" for name in TEXT_NAMES),
}
_EMPTY = regex.compile(rf"(?:\s|{INVISIBLE.pattern})*+")


def is_empty(text: str) -> bool:
    """Whether it has nothing but spaces and the invisible marks that come with pasted text."""
    return bool(_EMPTY.fullmatch(text))


@dataclasses.dataclass(frozen=True)
class Example:
    text: str
    text_pair: str | None
    label: Label | None
    id: str | None
    line: int
    source: Source = dataclasses.field(default="", compare=False)  # The one table that holds it.
    cells: dict[str, Any] | None = dataclasses.field(default=None, compare=False)  # Its row.
    sheet_row: int | None = dataclasses.field(default=None, compare=False)  # In CSV and workbooks.
    follows_gap: bool = dataclasses.field(default=False, compare=False)  # As in `Row`.
    label_columns: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # Of `cells`.
    text_columns: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # If several.
    text_parts: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # Each one's text.

    @property
    def place(self) -> str:
        return place_of(self.source, self.line, self.sheet_row)

    @property
    def has_empty_text(self) -> bool:
        """Never in multiple choice, where endings can be compared without a context."""
        texts = [self.text] if self.text_pair is None else [self.text, self.text_pair]
        return all(isinstance(x, str) for x in texts) and any(map(is_empty, texts))

    @property
    def empty_columns(self) -> list[str]:
        """Those of its several text columns that are empty, unless all are."""
        parts = zip(self.text_columns, self.text_parts, strict=False)
        return [] if is_empty(self.text) else [name for name, text in parts if is_empty(text)]


@dataclasses.dataclass(frozen=True)
class _Columns:
    text: str
    text_pair: str | None
    id: str | None
    fix: str  # How to have another column read.

    def rows(self, table: Table, *labels: str | None) -> Iterator[Row]:
        return table.rows_using(self.text, self.text_pair, self.id, *labels, fix=self.fix)

    def example(
        self, row: Row, label: Label | None = None, label_columns: Sequence[str] = ()
    ) -> Example:
        joined = self.text.parts if isinstance(self.text, Joined) else ()
        second = [row.text(self.text_pair)] if self.text_pair else []
        return Example(
            text=row.text(self.text),
            text_pair=second[0] if second else None,
            label=label,
            id=row.text(self.id).strip() if self.id else None,
            line=row.line,
            source=row.path,
            cells=row.cells,
            sheet_row=row.sheet_row,
            follows_gap=row.follows_gap,
            label_columns=tuple(label_columns),
            text_columns=joined,
            text_parts=(*map(row.text, joined), *second) if joined else (),
        )


def _check_only_header(table: Table) -> None:
    """Asks whether the first line of a one-column table is its header or its first text."""
    [only] = table.columns
    if fold(only) in _LONE_HEADERS or ("_" in only and only.isidentifier()):
        logging.warning("%s: %r is read as the header, not a text.", table.path, only[:40])
    elif fold(only) not in TEXT_NAMES:
        name = shlex.quote(only) if len(only) <= 40 else "NAME"
        raise InputError(
            f"{table.path} starts with {only[:40]!r}. If that is the header, pass "
            f"--text_column={name}; if it is a title, name the text's column with that flag; if "
            "it is a text, put the header `text` above it."
        )


def _check_is_header(table: Table, text: str, rows: Sequence[Row], is_given: bool) -> None:
    """Asks whether `great film,review` is a header, or a row whose class is called `review`."""

    def has_spaces(column: str) -> bool:
        return any(" " in row.cells[column].strip() for row in rows)

    others = [column for column in table.columns if column != text]
    if not (rows and others) or not COMPANION_NAMES.isdisjoint(map(fold, others)):
        return
    cells = [fold(row.cells[text]) for row in rows]
    if is_given:  # A number may be meant as the column's position, and match a row's label.
        if text.isdecimal() and all(map(str.isdecimal, cells)):
            raise InputError(
                f"{table.path}: the column called {text!r} holds only numbers. --text_column takes "
                "a name, not a position: put a header above the first row."
            )
    elif all(_CLASS_NAME.fullmatch(row.cells[text].strip()) for row in rows) and (
        fold(text) in cells or any(" " in other and has_spaces(other) for other in others)
    ):
        raise InputError(
            f"{table.path} starts with {listing(table.columns)}. If that is the header, pass "
            f"--text_column={shlex.quote(text)}; if it is a row, put a header above it."
        )


def _text_column(
    table: Table, flag: str | None, pairs: Sequence[tuple[str, str]], pair: bool | None
) -> str:
    if flag:
        return table.text_column(flag)
    for first, second in pairs:
        if (column := table.find(first)) and table.find(second):
            # A model of single texts reads the documents, and not their queries.
            return str(table.find(second)) if pair is False and second == "document" else column
    if len(table.columns) == 1 and fold(only := table.columns[0]) not in ("id", *CLASS_NAMES):
        if table.has_header:
            _check_only_header(table)
        return only
    firsts = [first for first, _ in pairs]
    return table.column("text_column", None, TEXT_NAMES) or table.require(
        "text_column", None, ["text", *firsts]
    )


def with_text_columns(options: TableOptions, settings: "Settings", source: Source) -> TableOptions:
    """Without a flag, a table is read by the columns that a model was trained on."""
    if options.text_column or not is_table(source):
        return options
    if settings.text_columns:
        return dataclasses.replace(options, text_column=",".join(settings.text_columns))
    if (name := settings.trained_column) and has_column(source, options, name):
        return dataclasses.replace(options, text_column=name)
    return options


@first_look()
def has_column(source: Source, options: TableOptions, name: str) -> bool:
    """Whether each of the tables has it. A pipe can be read only once, so it isn't looked at."""
    try:
        return all(
            (isinstance(part, InMemory) or not atomic.is_stream(part))
            and read_table(part, options, (name, *FIRST_TEXT_NAMES)).find(name, is_given=True)
            for part in parts(source)
        )
    except InputError:  # The reading proper says what is wrong.
        return False


def trained_column(options: TableOptions, example: Example) -> str | None:
    """Returns the column that a model of single texts remembers, if a flag had to name it."""
    is_single = example.text_pair is None and not example.text_columns
    return options.text_column if is_single else None


def find_columns(
    table: Table, options: TableOptions, pair: bool | None, names: tuple[str, str] | None = None
) -> tuple[Table, _Columns]:
    pairs = (names, *PAIR_NAMES) if names else PAIR_NAMES
    text = _text_column(table, options.text_column, pairs, pair)
    if table.has_header and not isinstance(text, Joined):
        first_rows, table = table.peek(HEADER_LINES)
        _check_is_header(table, text, first_rows, bool(options.text_column))
    text_pair, fix = None, f"The text is {text!r}."
    if pair is not False:
        seconds = ["text_pair", *(second for first, second in pairs if first == fold(text))]
        if names and pair:
            seconds.insert(0, names[1])
        choose = table.require if pair else table.column
        if text_pair := choose("text_pair_column", options.text_pair_column, seconds):
            fix = f"The texts are {text!r} and {text_pair!r}."
        else:
            fix += " To read a second text, pass --text_pair_column."
    elif options.text_pair_column:
        logging.warning("--text_pair_column is not used: this model reads single texts.")
    return table, _Columns(text, text_pair, table.column("id_column", options.id_column), fix)


def read_labelled(
    source: Source | Table,
    options: TableOptions,
    *,
    problem_type: RequestedType,
    pair: bool | None = None,
    start_labels: Collection[str] = (),
    model_labels: Collection[str] = (),
    skips_blanks: bool = False,
) -> list[Example]:
    """Reads labelled texts. `pair=None` takes a second text if the table has one.

    After `problem_type="auto"`, `problem_type_of` says what the labels were found to be. To train,
    pass the `start_labels` of the starting model. To evaluate, pass the `model_labels`: the rows'
    labels are spelled like them, and any other is refused. A review sheet mends the other files.
    `skips_blanks` leaves out the rows whose one label is empty, where they would be refused.
    """
    named = source = source if isinstance(source, Table) else as_source(source)
    sheets, inputs = list[Table](), list[Any]()
    if not isinstance(source, Table) and len(parts(source)) > 1:
        inputs, sheets = reviews.split_off_sheets(source, options, FIRST_TEXT_NAMES)
        source = Several(inputs) if inputs else source
    table = read_annotated(source, options, FIRST_TEXT_NAMES)
    if len(table.columns) == 1 and table.has_header:
        raise InputError(
            f"{table.path} has one column, {listing(table.columns)}, and needs texts and labels. "
            "Add the other, or give train the categories' names with --labels. If that line is a "
            "title, name the real header's text with --text_column; if it is cut wrongly, set "
            "--delimiter."
        )
    table, columns = find_columns(table, options, pair)
    labelled = label_columns(table, options.label_column, problem_type)
    if not (rows := list(columns.rows(table, *labelled))):
        raise InputError(f"{table.path} has a header and no rows. Check that it is the right file.")
    sides = list(filter(None, [columns.text, columns.text_pair]))
    if sheets and not inputs:
        rows = reviews.latest(rows, sides, labelled)
    elif sheets and not isinstance(named, Table):
        find = functools.partial(label_columns, flag=",".join(labelled), problem_type=problem_type)
        rows = reviews.reviewed(rows, sheets, named, sides, labelled, find)
    if skips_blanks and problem_type != "multi_label":
        rows = [row for row in rows if not is_blank(row, labelled[0])] or rows
    labels = read_labels(
        rows, labelled, options, problem_type, start_labels=start_labels, model_labels=model_labels
    )
    pairs = zip(rows, labels, strict=True)
    examples = [columns.example(row, x, labelled) for row, x in pairs if x is not None]
    if not examples:
        raise InputError(
            f"{table.path} has no row with a label. Name a file that has, or train from the "
            "categories' names with --labels."
        )
    if skipped := len(rows) - len(examples):
        message = "%d of %d rows have no label and are skipped, the first in %s."
        logging.warning(message, skipped, len(rows), rows[labels.index(None)].place)
    warn_of_empty_columns(examples)
    if empty := [example.place for example in examples if example.has_empty_text]:
        message = "%d of %d texts are empty, the first in %s. They are kept."
        logging.warning(message, len(empty), len(examples), empty[0])
    return examples


def warn_of_empty_columns(rows: Sequence[Example]) -> None:
    for column in rows[0].text_columns if rows else ():
        if blank := [row.place for row in rows if column in row.empty_columns]:
            message = "%r is empty in %d of %d rows, the first in %s. Their other columns are read."
            logging.warning(message, column, len(blank), len(rows), blank[0])


def warn_of_conflicts(rows: Iterable[tuple[Key, Hashable, str]]) -> None:
    """Takes each row's key, label and place, and names a place for each label of one text."""
    labels_by_text = collections.defaultdict[Key, dict[Hashable, str]](dict)
    for key, label, place in rows:
        labels_by_text[key].setdefault(label, place)
    if conflicts := [list(x.values()) for x in labels_by_text.values() if len(x) > 1]:
        message = "Texts that are there several times with different labels: %d, the first in %s."
        logging.warning(message, len(conflicts), " and ".join(conflicts[0][:3]))


def problem_type_of(examples: Sequence[Example]) -> ProblemType:
    if isinstance(label := examples[0].label, tuple):
        return "multi_label"
    return "regression" if isinstance(label, float) else "single_label"


def iter_texts(
    source: Source,
    options: TableOptions,
    *,
    pair: bool | None = None,
    names: tuple[str, str] | None = None,
) -> Iterator[Example]:
    """Streams the rows of a table, or every line of plain text, without labels.

    `names` are further usual names for a pair's two columns.
    """
    flags = (options.text_column, options.text_pair_column, options.id_column, options.delimiter)
    for path in parts(source):
        if is_table(path) or pair or any(flags):
            table = unannotated(read_table(path, options, (*FIRST_TEXT_NAMES, *(names or ())[:1])))
            table, columns = find_columns(table, options, pair, names)
            labels = [x for x in table.columns if fold(x) in (*CLASS_NAMES, *NUMBER_NAMES)]
            yield from map(columns.example, columns.rows(table, options.label_column, *labels))
        else:
            yield from _lines(str(path), options.encoding)


def _lines(path: str, encoding: str) -> Iterator[Example]:
    for number, line in read_lines(path, encoding=encoding):
        if number == 1 and "\t" in line and set(map(fold, line.split("\t"))) & set(TEXT_NAMES):
            logging.warning("%s is read as a text a line. For a table, pass --text_column.", path)
        yield Example(line.rstrip("\r\n"), None, None, None, number, path)
