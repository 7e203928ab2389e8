"""A table's header: the usual names of columns, and telling it from titles, rows and totals."""

import dataclasses
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from absl import logging

from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError, at
from keras_bert.io import files

TEXT_NAMES = ("text", "sentence", "document", "review", "comment", "message", "content", "tweet")
PAIR_NAMES = (
    ("text", "text_pair"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("sentence_a", "sentence_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("query", "passage"),
    ("query", "document"),
)
CLASS_NAMES = (
    "label",
    "labels",
    "gold_label",
    "class",
    "category",
    "target",
    "sentiment",
    "intent",
)
NUMBER_NAMES = ("label", "labels", "score", "target", "rating", "similarity")
WORD_NAMES = ("tokens", "words", "token", "word")
TAG_NAMES = ("tags", "ner_tags", "labels", "tag", "label", "ner")
# Columns that only number the rows. Nobody expects a model to read them.
INDEX_NAMES = ("", "id", "_id", "idx", "index", "unnamed:_0", "__index_level_0__")

# What stands beside the text's column in a header.
COMPANION_NAMES = frozenset(
    ["id", "answer", "answers", "context", *CLASS_NAMES, *NUMBER_NAMES, *TAG_NAMES]
    + [second for _, second in PAIR_NAMES]
)

# How far down the header is looked for: room for a report's title and notes.
HEADER_LINES = 20
# How many lines are looked at, so that there are rows to compare a header with.
SAMPLE_LINES = 50

_NUMBER = re.compile(r"[\d.,]+")
_TOTAL = re.compile(
    r"\W*((grand|sub)[ _-]?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean|count|итого|"
    r"[合总總][计計]|합계)( (rows|count|result))?[\W\d]*",
    re.IGNORECASE,
)


def visible(text: str) -> str:
    """Returns a text without zero-width characters, and with single spaces between its words."""
    if not text.isascii():
        text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf")
    return " ".join(text.split())


def fold(name: str) -> str:
    """Returns a column's name without its case and spacing: `Text Pair` is `text_pair`."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return visible(plain.replace("-", " ")).replace(" ", "_")


@dataclasses.dataclass(frozen=True)
class Record:
    """The cells of a row that isn't empty, before they have names."""

    line: int  # Where the row starts.
    cells: list[str]
    sheet_row: int | None = None  # Lower than `line` below a cell that has several lines.
    is_prose: bool = False  # Whether a space follows each delimiter, as in a sentence.

    @property
    def names(self) -> list[str]:
        return [name for name in map(fold, self.cells) if name]

    @property
    def width(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    def shares_a_value(self, others: Sequence["Record"]) -> bool:
        """Whether a cell recurs in its column, as a label does and a column's name doesn't."""
        return any(
            cell.strip() and cell == again
            for other in others
            if set(other.names) != set(self.names)
            for cell, again in zip(self.cells, other.cells, strict=False)
        )


def _is_title_of(record: Record, header: Record) -> bool:
    """Whether `record` can't itself be the header, with `header` a row under it."""
    if record.is_prose and not header.is_prose and header.width > 1:
        return True
    has_index_column = not record.cells[0].strip() and record.width == header.width - 1
    return record.width < header.width and not has_index_column


def _candidates(
    records: Sequence[Record], options: TableOptions, names: Collection[str]
) -> list[tuple[Record, bool]]:
    """Returns each record that may name the text's column, and whether it names another too."""
    flag = options.text_column
    wanted = {fold(name) for name in ([flag, *flag.split(",")] if flag else names)}
    flags = (options.text_pair_column, options.label_column, options.id_column)
    companions = {*COMPANION_NAMES, *(fold(flag) for flag in flags if flag)}
    return [
        (record, bool(cells & companions) and len(cells & (wanted | companions)) > 1)
        for record in records[:HEADER_LINES]
        if (cells := set(record.names)) & wanted
    ]


def best_delimiter(
    readings: Mapping[str, Sequence[Record]], options: TableOptions, names: Collection[str]
) -> str | None:
    """Returns the delimiter that gives the clearest header, from the records that each gives."""
    ranks = [
        (not is_sure, record.line, -record.width, order, delimiter)
        for order, (delimiter, records) in enumerate(readings.items())
        for record, is_sure in _candidates(records, options, names)
    ]
    return min(ranks)[-1] if ranks else None


def find_header(
    path: files.Path, records: Sequence[Record], options: TableOptions, names: Collection[str]
) -> Record | None:
    """Returns the record that clearly names the text's column, and warns of a title above it."""
    header = _header(path, records, options, names)
    if header and header is not records[0]:
        message = "%s is the header. The lines above it are not read: they start with %r."
        title = next(filter(str.strip, records[0].cells))
        logging.warning(message, at(path, header.line), title[:40])
    return header


def _header(
    path: files.Path, records: Sequence[Record], options: TableOptions, names: Collection[str]
) -> Record | None:
    """One usual name may be a row's value, as in `0,great film,review`. Two make a header."""
    if not (candidates := _candidates(records, options, names)):
        return None
    first = candidates[0][0]
    header = next((record for record, is_sure in candidates if is_sure), None)
    if header and header is not first and not _is_title_of(first, header):
        if not options.text_column:
            raise InputError(
                f"{path}: line {first.line} or line {header.line} may be the header. Name the "
                "text's column with --text_column, or remove what is above the header."
            )
        header = None
    is_sure, header = header is not None, header or first
    above, below = records[: records.index(header)], records[records.index(header) + 1 :]
    if not above:
        return header
    is_like_a_row = header.shares_a_value(below) or (
        not is_sure and any(map(_NUMBER.fullmatch, header.names))
    )
    if all(_is_title_of(record, header) for record in above):
        return header if is_sure or options.text_column or not is_like_a_row else None
    if is_like_a_row:
        return None
    if header.width == 1 and not options.text_column:
        raise InputError(
            f"{at(path, header.line)}: {''.join(header.cells).strip()!r} may be a text, or a "
            "header under a title. Name the real header with --text_column."
        )
    if not (is_sure or options.text_column):
        return None
    for record in above:
        if record.width == header.width and record.shares_a_value(below):
            raise InputError(
                f"{at(path, record.line)} looks like a row, but the header is at line "
                f"{header.line}. Move the header to the top, or remove the lines above it."
            )
    return header


def without_repeated_headers(
    path: files.Path, header: Record, records: Iterable[Record], has_title: bool
) -> Iterator[Record]:
    """Drops the headers that files joined with `cat` leave among the rows."""
    names = header.names
    longest = 2 * max(map(len, header.cells)) + 10  # Spares nearly every row the comparison.
    for record in records:
        if max(map(len, record.cells)) > longest or sorted(record.names) != sorted(names):
            yield record
            continue
        place = at(path, record.line)
        if len(names) == 1 and header.cells[0].strip():
            logging.warning("%s is read as a text. If it is the header again, remove it.", place)
            yield record
        elif record.names != names:
            raise InputError(
                f"{place} repeats the header in another order. Give the rows under it the first "
                "header's order, and remove that line."
            )
        elif has_title:  # The second title may have been taken for a row.
            raise InputError(f"{place} repeats the header. Remove it, and its title.")
        else:
            logging.warning("%s repeats the header, and is skipped.", place)


def warning_of_totals(path: files.Path, records: Iterable[Record], width: int) -> Iterator[Record]:
    """Warns of a row that says `Total`, if it is the last or has an empty cell. It is kept."""
    seen: set[str] = set()  # A word that recurs, such as `average`, is a value.
    incomplete = last = None
    for record in records:
        words = {cell for cell in record.cells if len(cell) < 40 and _TOTAL.fullmatch(cell)}
        last = None if words <= seen else record
        seen |= words
        if last and not all(map(str.strip, record.cells[:width])):
            incomplete = incomplete or record
        yield record
    if totals := incomplete or last:
        message = "%s is read as an example. If it holds totals, remove it."
        logging.warning(message, at(path, totals.line))
