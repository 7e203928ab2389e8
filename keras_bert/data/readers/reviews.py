"""Review sheets: `label_next.csv` and `suspects.csv`, which `train` writes and a user fills in.

A sheet has the input's own columns, with the label left empty, and then a few of ours. Named after
the input, each row that was filled in gives its label to the row that it came from.
"""

import contextlib
import dataclasses
import hashlib
import io
import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from absl import logging

from keras_bert.data.learnt_rows import visible_key
from keras_bert.data.tables import spellings
from keras_bert.data.tables.labels import is_blank
from keras_bert.data.tables.sources import InMemory, Source, TableOptions, parts
from keras_bert.data.tables.table import Row, Table, as_text, columns_in, listing, read_table
from keras_bert.data.tables.writing import write_results
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.quiet import first_look

LABEL_NEXT, SUSPECTS = "label_next.csv", "suspects.csv"

SUGGESTED, CURRENT, PICKED = "suggested_label", "current_label", "picked_as"
# A digest of the row's text, which finds the original even if a spreadsheet has changed the text.
ROW_KEY = "row_key"
OUR_COLUMNS = (CURRENT, SUGGESTED, PICKED, ROW_KEY)
# The values of `PICKED`. Only random rows are a fair sample of the texts.
RANDOM, INFORMATIVE = "random", "informative"

Cells = Mapping[str, Any]


def row_key(*texts: str | None) -> str:
    """Starts with a letter, so that no spreadsheet takes it for a number."""
    key = visible_key(*((text or "").lstrip("' ") for text in texts))
    return "k" + hashlib.sha256(ascii(key).encode()).hexdigest()[:12]


def label_key(cells: Cells, labels: Sequence[str]) -> str:
    """Follows a suspect's `row_key` after a hyphen, as one text may have several labels."""
    values = (spellings.value(str(cells.get(column))) for column in labels)
    return row_key(*(x.replace(",", ".") for x in values))[:7]  # Either decimal mark.


def count_reviewed(rows: Iterable[Cells | None]) -> dict[str, int]:
    """Counts the rows that a model picked as hard, and those whose label it had a say in."""
    cells = [row for row in rows if row]
    picked = sum(row.get(PICKED) == INFORMATIVE for row in cells)
    return {"picked": picked, "mended": sum(CURRENT in row for row in cells)}


def sheet_text(rows: Sequence[Cells], labels: Collection[str]) -> str:
    """Returns a sheet's content. Its `labels` columns are empty, and ours follow them."""
    ours = [name for name in OUR_COLUMNS if any(name in row for row in rows)]
    own = {name: None for row in rows for name in row if name not in (*labels, *OUR_COLUMNS)}
    emptied: list[tuple[Cells, Cells]] = [({**row, **dict.fromkeys(labels)}, {}) for row in rows]
    write_results(file := io.BytesIO(), [*own, *labels, *ours], emptied)
    return file.getvalue().decode()


@first_look()
def _as_sheet(part: str | InMemory, options: TableOptions, names: Collection[str]) -> Table | None:
    """Flags such as --delimiter describe the input, so a sheet is first read without them."""
    if not (isinstance(part, InMemory) or files.is_file(part)):  # A pipe can be read only once.
        return None
    has_our_name = os.path.basename(str(part)).startswith(LABEL_NEXT.removesuffix(".csv"))
    for layout in (TableOptions(), TableOptions(encoding=options.encoding), options):
        with contextlib.suppress(InputError):
            table = read_table(part, layout, (*names, *OUR_COLUMNS))
            if has_our_name or sum(table.find(name) is not None for name in OUR_COLUMNS) > 1:
                return dataclasses.replace(table, rows=iter(list(table.rows)))
    return None


def split_off_sheets(
    source: Source, options: TableOptions, names: Collection[str]
) -> tuple[list[str | InMemory], list[Table]]:
    """Returns the parts that aren't sheets, and the sheets. `names` are likely text columns."""
    names = (*names, *filter(None, (options.text_column or "").split(",")))
    every = [(part, _as_sheet(part, options, names)) for part in parts(source)]
    return [x for x, sheet in every if sheet is None], [sheet for _, sheet in every if sheet]


def refuse_picked_rows(source: Source, options: TableOptions, names: Collection[str]) -> None:
    """Without --labels, every row would count in the score."""
    for sheet in split_off_sheets(source, options, names)[1]:
        if sheet.find(PICKED):
            raise InputError(
                f"{sheet.path} comes from a run with --labels, and its rows are no fair sample. "
                "Pass the same --labels again."
            )


def reviewed(
    rows: Iterable[Row],
    sheets: Sequence[Table],
    source: Source,
    texts: Sequence[str],
    labels: Sequence[str],
    label_columns: Callable[[Table], Sequence[str]],
) -> list[Row]:
    """Returns the rows with the labels of the sheets. Of the parts of `source`, a later one wins.

    `texts` and `labels` are the rows' columns, and `label_columns` finds the latter in a sheet. A
    row that a sheet has asked about keeps its `PICKED`, even if it was left empty.
    """
    rows = list(rows)
    order: dict[object, int] = {part: place for place, part in enumerate(parts(source))}
    positions: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        positions.setdefault(row_key(*map(row.text, texts)), []).append(index)
    has_input, added, overruled, spread, stale = bool(rows), [], [], list[Row](), []
    for sheet in sheets:
        columns = [sheet.text_column(x) for x in texts]
        theirs, entries, filled = label_columns(sheet), list(sheet.rows), 0
        ours = {name: column for name in OUR_COLUMNS if (column := sheet.find(name))}
        keys = _keys(entries, columns, ours.get(ROW_KEY), positions)
        before = [label_key(row.cells, labels) for row in rows] if CURRENT in ours else []
        for row, key in zip(entries, keys, strict=True):
            is_filled = not all(is_blank(row, column) for column in theirs)
            if key not in positions and (is_filled or not has_input):
                flat = (itertools.chain(*map(columns_in, x)) for x in (texts, columns))
                spelled = {x: row.cells[y] for x, y in zip(*flat, strict=True)}
                own = {x: y for x, y in row.cells.items() if x not in (*ours.values(), *theirs)}
                positions[key] = [len(rows)]
                rows.append(dataclasses.replace(row, cells=own | spelled))
                added.append(row)
            # A suspect keeps what it was picked as. In any other sheet, only random is fair.
            marks: dict[str, Any] = {CURRENT: ""} if CURRENT in ours and is_filled else {}
            if CURRENT not in ours:
                is_random = _cell(row, ours.get(PICKED)).lower() == RANDOM
                is_asked = not has_input or row not in added[-1:]  # A copied row wasn't drawn.
                marks[PICKED] = RANDOM if is_random and is_asked else INFORMATIVE
            new = {x: row.cells.get(y) for x, y in zip(labels, theirs, strict=True)}
            disputed = _cell(row, ours.get(ROW_KEY)).partition("-")[2]
            copies = positions.get(key, [])
            if matches := [x for x in copies if x < len(before) and before[x] == disputed]:
                copies = matches
            elif disputed and is_filled:  # Its label has been changed since, by a mend or by hand.
                copies = [
                    x for x in copies if CURRENT in rows[x].cells or not _differs(rows[x], new)
                ]
                stale += [row] * (not copies)
            if is_filled and (count := sum(_differs(rows[x], new) for x in copies)) > 1:
                spread += [row] * (count - 1)
            for index in copies:
                old = rows[index]
                is_later = order.get(old.path, -1) > order.get(sheet.path, len(order))
                stands = is_later and not all(is_blank(old, column) for column in labels)
                wins = is_filled and not stands
                is_first_mend = CURRENT in ours and CURRENT not in old.cells
                if is_filled and _differs(old, new) and (stands or not is_first_mend):
                    overruled.append(row if stands else old)
                if CURRENT in ours and stands and _differs(old, new):
                    continue  # A mend that gives way settles nothing.
                merged = {**marks, **old.cells, **(new if wins else {})}
                rows[index] = dataclasses.replace(row if wins else old, cells=merged)
            filled += is_filled
        message = "%s: %d of %d rows have a label filled in under %s. No other column is learnt."
        level = logging.INFO if filled else logging.WARNING
        logging.log(level, message, sheet.path, filled, len(entries), listing(theirs))
    if added and has_input:
        message = "%d filled rows match no text of the other files, and are added. The first is %s."
        logging.warning(message, len(added), added[0].place)
    if spread:
        message = (
            "%d further rows have a filled row's text, and take its label too. The first is %s."
        )
        logging.warning(message, len(spread), spread[0].place)
    if stale:
        message = "%d mends are not used, as their rows' labels have changed. The first is %s."
        logging.warning(message, len(stale), stale[0].place)
    _warn_of_overruled(overruled)
    return rows


def latest(rows: Sequence[Row], texts: Sequence[str], labels: Sequence[str]) -> list[Row]:
    """Of the rows of several sheets that have one text, returns the last that is filled in."""
    kept, overruled = dict[str, Row](), []
    for row in rows:
        old = kept.setdefault(key := row_key(*map(row.text, texts)), row)
        if not all(is_blank(row, column) for column in labels):
            overruled += [old] * _differs(old, {x: row.cells.get(x) for x in labels})
            kept[key] = row
    _warn_of_overruled(overruled)
    return list(kept.values())


def _differs(old: Row, labels: Cells) -> bool:
    is_labelled = not all(is_blank(old, column) for column in labels)
    return is_labelled and label_key(old.cells, list(labels)) != label_key(labels, list(labels))


def _warn_of_overruled(rows: Sequence[Row]) -> None:
    if rows:
        message = "%d filled rows give way to a later row or file. The first is %s."
        logging.warning(message, len(rows), rows[0].place)


def _cell(row: Row, column: str | None) -> str:
    return as_text(row.cells.get(column), row.place, column).strip() if column else ""


def _keys(
    entries: Sequence[Row], texts: Sequence[str], column: str | None, known: Collection[str]
) -> list[str]:
    """Returns the key of each row's original. `ROW_KEY` stands in where the text has changed.

    It doesn't if another text has it too, as when a user copies a row and types over its text, or
    if the text's own key has moved to another row, as when only some columns are sorted.
    """
    own = [row_key(*map(row.text, texts)) for row in entries]
    stored = [_cell(row, column).partition("-")[0] for row in entries]
    pairs = list(zip(own, stored, strict=True))
    claims, moved = Counter(y for _, y in set(pairs)), set(stored) - {y for x, y in pairs if x == y}
    keys = [y if y in known and claims[y] == 1 and x not in moved else x for x, y in pairs]
    if changed := [row for row, x, y in zip(entries, own, keys, strict=True) if x != y]:
        logging.warning(
            "%d rows have a changed text, and are taken for the original that their %s names. If "
            "one is a new text, empty that cell. The first is %s.",
            *(len(changed), ROW_KEY, changed[0].place),
        )
    return keys
