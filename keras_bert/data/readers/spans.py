"""Entities as spans of characters, as Doccano, Prodigy, Label Studio and `predict` write them."""

import ast
import collections
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from absl import logging

from keras_bert.data.tables.formats import ChosenLabels
from keras_bert.data.tables.header import TEXT_NAMES
from keras_bert.data.tables.labelling_tools import annotated, unannotated
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.table import Row, Table, as_text, listing, parse_list
from keras_bert.data.tags import Sentence, is_one_part
from keras_bert.errors import InputError

# Older versions of Doccano call the text "data".
SPAN_TEXT_NAMES = (*TEXT_NAMES, "data")
_FORMS = '[0, 3, "PER"] or {"start": 0, "end": 3, "label": "PER"}'
_PREDICTED = (
    "texts have spans with a score, as a model's predictions do. Unless you have checked them, a "
    "score on them only shows agreement with that model"
)


class _Span(NamedTuple):
    start: int
    end: int
    label: str
    quote: str | None  # Its text, if the file repeats it.


class _Counting(NamedTuple):
    """How a program counts offsets. A browser counts UTF-16 units, and shows CR LF as LF."""

    description: str
    emoji: int = 1
    crlf: int = 2


_COUNTINGS = (
    _Counting("characters"),
    _Counting("an emoji twice", emoji=2),
    _Counting("CR LF once", crlf=1),
    _Counting("an emoji twice and CR LF once", emoji=2, crlf=1),
)

# The places that a warning counts, by the text of that warning.
_Warnings = dict[str, list[str]]


def _as_list(cell: object) -> object:
    """Parses a list that was written into a cell as JSON, or as Python prints it."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse_list(cell) or ast.literal_eval(cell.strip())
    return cell


def _fields(item: object) -> tuple[object, object, object, object] | None:
    """Returns a span's start, end, label and quote, or None if the item is not a span."""
    if isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[2], str):
        return item[0], item[1], item[2], None
    if not isinstance(item, dict):
        return None
    start, end = (item.get(name, item.get(f"{name}_offset")) for name in ("start", "end"))
    label = item.get("label", item.get("labels", item.get("type")))
    return None if start is None or label is None else (start, end, label, item.get("text"))


def _span_columns(rows: Sequence[Row]) -> list[str]:
    cells = ((name, _as_list(cell)) for row in rows for name, cell in row.cells.items())
    return list({name: 1 for name, x in cells if isinstance(x, list) and x and _fields(x[0])})


def has_spans(table: Table) -> bool:
    return bool(_span_columns(list(table.rows)))


def _span_column(table: Table, rows: Sequence[Row], flag: str | None) -> str:
    names = [] if flag else _span_columns(rows)
    if len(names) > 1:
        raise InputError(f"{table.path} has spans in {listing(names)}. Choose with --label_column.")
    column = names[0] if names else table.column("label_column", flag, ("entities", "spans"))
    if column is None:
        raise InputError(
            f"{table.path} has no entities. Give each text a list of spans such as {_FORMS}, or "
            "give lists of words and of tags, under 'tokens' and 'tags'."
        )
    return column


def _read_cell(row: Row, column: str, warnings: _Warnings) -> Iterator[_Span]:
    items = _as_list(row.cells.get(column))  # A row with no entities may have no key for them.
    if not isinstance(items, list):
        items = [items] if as_text(items, row.place, repr(column)).strip() else []
    if any(isinstance(item, dict) and "score" in item for item in items):
        warnings[_PREDICTED].append(row.place)
    for item in items:
        *offsets, labels, quote = _fields(item) or (None,) * 4
        try:
            start, end = (int(as_text(offset, "", "")) for offset in offsets)
        except ValueError:
            raise InputError(f"{row.place}: write each span of {column!r} as {_FORMS}.") from None
        for label in labels if isinstance(labels, list) and labels else [labels]:
            if not (name := as_text(label, row.place, "a span's label").strip()):
                raise InputError(f"{row.place}: a span's label is empty. Fill it in.")
            yield _Span(start, end, name, quote.strip() if isinstance(quote, str) else None)


def _cuts_a_word(text: str, span: _Span) -> bool:
    return any(0 < x < len(text) and is_one_part(text[x - 1 : x + 1]) for x in span[:2])


def _converted(text: str, spans: list[_Span], counting: _Counting) -> list[_Span]:
    """Returns the spans with offsets in characters. An impossible offset becomes -1."""
    if counting is _COUNTINGS[0] or not spans or not re.search("\r\n|[^\0-\uffff]", text):
        return spans
    widths = [counting.emoji if letter > "\uffff" else 1 for letter in text]
    for match in re.finditer("\r\n", text):
        widths[match.start()] = counting.crlf - 1
    offsets = itertools.accumulate(widths, initial=0)
    index = {offset: character for character, offset in enumerate(offsets)}
    return [x._replace(start=index.get(x.start, -1), end=index.get(x.end, -1)) for x in spans]


def _misfit(text: str, spans: list[_Span]) -> tuple[bool, bool]:
    """Returns whether any span misses the text's words, and whether any has a space at an end."""
    cuts = [(span, text[span.start : span.end]) for span in spans]
    misses = (
        not (0 <= span.start < span.end <= len(text) and cut.strip())
        or (_cuts_a_word(text, span) if span.quote is None else cut.strip() != span.quote)
        for span, cut in cuts
    )
    return any(misses), any(cut != cut.strip() for _, cut in cuts)


def _in_characters(
    rows: Sequence[Row], texts: Sequence[str], column: str, warnings: _Warnings
) -> Iterator[list[_Span]]:
    """Yields each row's spans, counted in the way that fits its words.

    Where several ways fit a row, or none does, the way that best fits the whole file is taken.
    """
    readings, misfits = [], []
    for row, text in zip(rows, texts, strict=True):
        spans = list(_read_cell(row, column, warnings))
        readings.append([_converted(text, spans, counting) for counting in _COUNTINGS])
        misfits.append([_misfit(text, spans) for spans in readings[-1]])
    totals = [tuple(map(sum, zip(*way, strict=True))) for way in zip(*misfits, strict=True)]
    for row, reading, misfit in zip(rows, readings, misfits, strict=True):
        best = min((misses, totals[way], way) for way, (misses, _) in enumerate(misfit))[-1]
        if reading[best] != reading[0]:
            warning = f"texts have spans that count {_COUNTINGS[best].description}, which is mended"
            warnings[warning].append(row.place)
        yield reading[best]


def _checked(text: str, span: _Span, place: str, warnings: _Warnings) -> _Span:
    """Moves a span to its quote if it isn't there, and refuses one that holds no text."""
    if span.quote is not None and text[span.start : span.end].strip() != span.quote:
        starts = [match.start() for match in re.finditer(re.escape(span.quote), text)]
        if not starts:
            raise InputError(f"{place}: the span {span.quote[:40]!r} is not in the text.")
        start = min(starts, key=lambda start: abs(start - span.start))
        span = span._replace(start=start, end=start + len(span.quote))
        warnings["spans are moved to the nearest place that has their text"].append(place)
    if not (0 <= span.start < span.end <= len(text) and text[span.start : span.end].strip()):
        raise InputError(
            f"{place}: the span from {span.start} to {span.end} is empty, or lies outside its text "
            f"of {len(text)} characters. Count from 0, and end after the last character."
        )
    return span._replace(quote=None)


def _tag(text: str, spans: list[_Span], place: str, warnings: _Warnings) -> list[tuple[str, str]]:
    """Cuts a text at its spaces and its spans' ends, and gives each word an IOB2 tag."""
    kept, taken = [], bytearray(len(text))
    distinct = dict.fromkeys(_checked(text, span, place, warnings) for span in spans)
    for span in sorted(distinct, key=lambda x: x.start - x.end):
        if any(taken[span.start : span.end]):
            warnings["spans overlap another that is no shorter, and are left out"].append(place)
            continue
        taken[span.start : span.end] = b"\1" * (span.end - span.start)
        kept.append(span)
        if _cuts_a_word(text, span):
            warning = "spans cut a word, and will score as misses: a tagger marks whole words"
            warnings[warning].append(place)
    words, done = [], 0
    for start, end, label, _ in sorted(kept):
        first, *rest = text[start:end].split()
        words += [(word, "O") for word in text[done:start].split()]
        words += [(first, f"B-{label}"), *((word, f"I-{label}") for word in rest)]
        done = end
    return words + [(word, "O") for word in text[done:].split()]


def read_spans(table: Table, options: TableOptions, tagged: bool) -> Iterator[Sentence]:
    """Yields each row's text, with words and tags that stand for its spans if `tagged`."""
    table = annotated(table, options) if tagged else unannotated(table)
    if "," in (flag := options.text_column or "") and not table.find(flag, is_given=True):
        raise InputError(f"--text_column={flag}: spans count in one text. Name a single column.")
    text_column = table.require("text_column", options.text_column, SPAN_TEXT_NAMES)
    id_column = table.column("id_column", options.id_column)
    rows = list(table.rows)
    texts = [row.text(text_column) for row in rows]
    warnings: _Warnings = collections.defaultdict(list)
    columns = [_span_column(table, rows, options.label_column)] if tagged else _span_columns(rows)
    # Prodigy repeats the text as `tokens`, and Doccano adds `Comments`.
    used = {text_column, id_column, *columns, "entities", "tokens", "Comments"}
    for row in rows:  # The tool has no such columns, so their names would only mislead.
        choices = {name: x for name, x in row.cells.items() if isinstance(x, ChosenLabels)}
        used.update(choices)
        if any(choices.values()):
            warnings["texts also have choices, which a tagger doesn't read"].append(row.place)
    rows = list(dataclasses.replace(table, rows=iter(rows)).rows_using(*used))
    spans = _in_characters(rows, texts, columns[0], warnings) if tagged else itertools.repeat([])
    for row, text in zip(rows, texts, strict=True):
        pairs = _tag(text, next(spans), row.place, warnings)
        words, tags = (tuple(pair[index] for pair in pairs) for index in (0, 1))
        name = row.text(id_column) if id_column else None
        yield Sentence(
            words, tags if tagged else None, row.line, name, row.path, text, row.sheet_row
        )
    for warning, places in warnings.items():
        logging.warning("%d %s. The first is in %s.", len(places), warning, places[0])
