"""The categories that --labels names, and texts of which any share has one of them."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from absl import logging

from keras_bert.checkpoints.heads import in_usual_order
from keras_bert.data.learnt_rows import visible_key
from keras_bert.data.readers import reviews, texts
from keras_bert.data.readers.texts import FIRST_TEXT_NAMES, Example
from keras_bert.data.tables import spellings
from keras_bert.data.tables.header import CLASS_NAMES
from keras_bert.data.tables.labelling_tools import annotated
from keras_bert.data.tables.labels import is_blank, read_label
from keras_bert.data.tables.sources import InMemory, Source, TableOptions
from keras_bert.data.tables.table import Row, Table, is_table, joined, listing, read_table
from keras_bert.errors import InputError
from keras_bert.io.text_files import read_lines

_NAME_COLUMNS = (*CLASS_NAMES, "name")
# A word that only says that this is a category, as in `LABEL_3` and `class B`.
_NUMBERED = re.compile(r"(?i)(label|class|category|topic|cluster|group|type|intent) ?(\d+| \w)?")
_IDEOGRAPH = re.compile("[\u3400-\u9fff\uac00-\ud7a3]")


@dataclasses.dataclass(frozen=True)
class Category:
    name: str
    description: str = ""

    @property
    def words(self) -> str:
        """The name as a phrase, or nothing if it is a code that says nothing."""
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_-]+", " ", self.name).strip()
        has_word = re.search(r"[^\W\d]{2}|[^\W\d]\W[^\W\d]", words) or _IDEOGRAPH.search(words)
        return words if has_word and not _NUMBERED.fullmatch(words) else ""

    @property
    def text(self) -> str:
        return ": ".join(filter(None, [self.words, self.description]))


def read_categories(source: Source, options: TableOptions) -> list[Category]:
    """Reads a table of `label` and `description`, or a name a line. Sorts them as a head does."""
    if is_table(source):
        try:  # --encoding is meant for the texts, and need not be this file's.
            places = _from_table(source, TableOptions())
        except InputError:
            places = _from_table(source, TableOptions(encoding=options.encoding))
    else:
        lines = read_lines(str(source), encoding=options.encoding)
        places = [(Category(spellings.tidy(x)), f"{source}, line {n}") for n, x in lines]
    seen: dict[str, Category] = {}
    for category, place in (places := [x for x in places if x[0].name]):
        for key in filter(None, (spellings.look(category.name), *visible_key(category.text))):
            if (first := seen.setdefault(key, category)) is not category:
                raise InputError(
                    f"{place}: the categories {first.name!r} and {category.name!r} mean the same. "
                    "Keep one, or give them names or descriptions that tell them apart."
                )
    by_name = {category.name: category for category, _ in places}
    return [by_name[name] for name in in_usual_order(by_name)]


def _from_table(source: Source, layout: TableOptions) -> list[tuple[Category, str]]:
    table = read_table(source, layout, (*_NAME_COLUMNS, "description"))
    if not (name := next(filter(None, map(table.find, _NAME_COLUMNS)), None)):
        raise InputError(
            f"{source} has no column 'label', only {listing(table.columns)}. Give it the header "
            "label,description, or only label."
        )
    column, places = table.find("description"), []
    for row in table.rows_using(name, column, fix="Only 'label' and 'description' are."):
        description = row.text(column).strip() if column and column in row.cells else ""
        place = "--labels" if isinstance(source, InMemory) else row.place
        places.append((Category(read_label(row, name), description), place))
    return places


def read_partly_labelled(
    source: Source, options: TableOptions, labels: Sequence[str]
) -> list[Example]:
    """Returns each distinct text, with one of `labels` or None.

    Review sheets among the sources give their labels to the rows that they came from.
    """
    inputs, sheets = reviews.split_off_sheets(source, options, FIRST_TEXT_NAMES)
    table = joined([_open(x, options) for x in inputs]) if inputs else sheets[0]
    table, columns = texts.find_columns(table, options, pair=False)
    label = table.column("label_column", options.label_column, CLASS_NAMES) or "label"
    if not inputs:  # Looking for the columns has read the sheet's first rows.
        sheets[0] = table
    rows = reviews.reviewed(
        columns.rows(table, label) if inputs else (),
        sheets,
        source,
        [columns.text],
        [label],
        lambda sheet: [sheet.require("label_column", sheet.find(label), CLASS_NAMES)],
    )
    if empty := [row for row in rows if texts.is_empty(row.text(columns.text))]:
        message = "%d of %d texts are empty and are skipped, the first in %s."
        logging.warning(message, len(empty), len(rows), empty[0].place)
    if not (rows := [row for row in rows if not texts.is_empty(row.text(columns.text))]):
        raise InputError(f"{source} has no texts. Check that it is the right file.")
    named = [None if is_blank(row, label) else read_label(row, label) for row in rows]
    first_uses = {x: row for row, x in zip(rows[::-1], named[::-1], strict=True) if x}
    spelling = _as_listed(first_uses, labels)
    pairs = zip(rows, named, strict=True)
    examples = [columns.example(row, x and spelling[x], [label]) for row, x in pairs]
    texts.warn_of_empty_columns(examples)
    return _distinct(examples)


def _open(part: str | InMemory, options: TableOptions) -> Table:
    """A plain file has a text on each line."""
    if is_table(part) or options.text_column or options.delimiter:
        return annotated(read_table(part, options, FIRST_TEXT_NAMES), options)
    rows = (Row(part, x.line, {"text": x.text}) for x in texts.iter_texts(part, options))
    return Table(part, ("text",), rows, has_header=False)


def _as_listed(uses: Mapping[str, Row], labels: Sequence[str]) -> dict[str, str]:
    """Maps each label that rows use to its category. People type `Card arrival` for a name."""
    listed = {spellings.value(label): label for label in labels}
    listed |= {spellings.look(label): label for label in labels}
    spelling = {}
    for label, row in uses.items():
        if not (name := listed.get(spellings.look(label)) or listed.get(spellings.value(label))):
            raise InputError(
                f"{row.place}: --labels has no {label[:40]!r}, only {listing(labels)}. Mend or "
                "empty that cell, add the category to --labels or, if it marks off-topic texts, "
                "name it with --out_of_scope_label."
            )
        spelling[label] = name
    return spelling


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """Keeps one row of each text: the last that has a label, or else the first."""
    kept, overruled = dict[object, Example](), []
    for example in examples:
        earlier = kept.setdefault(key := reviews.row_key(example.text), example)
        if example.label not in (None, earlier.label):
            overruled += [earlier] * (earlier.label is not None)
            kept[key] = example
    if repeats := len(examples) - len(kept):
        logging.info("%d rows repeat another's text, which counts once.", repeats)
    if overruled:
        message = "%d rows give way to a later one with their text and another label, first %s."
        logging.warning(message, len(overruled), overruled[0].place)
    return list(kept.values())
