"""The exports of Prodigy, Label Studio and Doccano, as plain tables.

Each tool is recognised by its own keys. Its classes come out under `label`, its spans stay a list
in a column, and the texts that nobody annotated are left out and counted.
"""

import dataclasses
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from absl import logging

from keras_bert.data.tables.table import Row, Table, as_text
from keras_bert.errors import InputError

# The rows that a warning counts, by the text of that warning.
_Notes = dict[str, list[Row]]

_PRODIGY_ANSWERS = ("accept", "reject", "ignore")
_PRODIGY_KEYS = ("accept", "answer", "config", "meta", "options", "priority", "score")
_LABEL_STUDIO_KEYS = ("annotation_id", "annotator", "created_at", "lead_time", "updated_at")
_NOT_ANNOTATED = "texts are skipped as rejected, ignored or not annotated"
_ANNOTATED_TWICE = "texts have several annotations, so the ground truth or the last is read"


def annotated(table: Table, label_column: str | None = None) -> Table:
    """Reads a whole table to train or evaluate on. A table from no tool keeps its rows.

    `label_column` is the user's flag. The result's columns are the keys of all its rows.
    """
    rows = list(table.rows)
    keys = {key for row in rows for key in row.cells}
    notes: _Notes = defaultdict(list)
    if rows and _is_label_studio_task(rows[0]):
        rows = _from_label_studio_json(rows, notes)
    elif keys >= {"annotation_id", "annotator"}:
        rows = _from_label_studio_table(rows, notes)
    elif "answer" in keys and all(
        row.cells.get("answer", "accept") in _PRODIGY_ANSWERS for row in rows
    ):
        rows = _from_prodigy(rows, notes, label_column)
    elif keys >= {"id", "label"} and ("Comments" in keys or ("data" in keys and len(keys) == 3)):
        rows = _from_doccano(rows, notes)
    for note, noted in notes.items():
        logging.warning("%d %s. The first is in %s.", len(noted), note, noted[0].place)
    if notes and not rows:
        raise InputError(f"{table.path} has no texts that were annotated and accepted.")
    columns = tuple({key: None for row in rows for key in row.cells}) or table.columns
    return dataclasses.replace(table, columns=columns, rows=iter(rows))


def unannotated(table: Table) -> Table:
    """Streams a table to predict. No row is skipped, and Label Studio's `data` becomes columns."""
    if table.has_header or (first := next(table.rows, None)) is None:
        return table
    rows: Iterator[Row] = itertools.chain([first], table.rows)
    if not isinstance(first.cells.get("data"), dict) or table.find("text"):
        return dataclasses.replace(table, rows=rows)
    rows = (dataclasses.replace(row, cells=_task_data(row)) for row in rows)
    return dataclasses.replace(table, columns=tuple(_task_data(first)), rows=rows)


def _without(row: Row, keys: tuple[str, ...], **more: Any) -> Row:
    cells = {key: cell for key, cell in row.cells.items() if key not in keys}
    return dataclasses.replace(row, cells=cells | more)


def _with_classes(rows: list[Row], column: str) -> list[Row]:
    """The tools write a list even where one class is chosen. Lists of one become that class."""
    classes = [row.cells.get(column) or [] for row in rows]
    if all(len(chosen) == 1 for chosen in classes):
        classes = [chosen for [chosen] in classes]
    return [_without(row, (), **{column: x}) for row, x in zip(rows, classes, strict=True)]


def _from_prodigy(rows: list[Row], notes: _Notes, label_column: str | None) -> list[Row]:
    """A task offers options, spans, or one label to accept or reject."""
    labels = {str(row.cells.get("label")) for row in rows}
    # Where every task asks about the same label, a rejection is an example of the other class.
    is_binary = len(labels) == 1 and isinstance(rows[0].cells.get("label"), str)
    kept: dict[object, Row] = {}
    for index, row in enumerate(rows):
        cells, answer = row.cells, row.cells.get("answer")
        if answer == "ignore" or (
            answer == "reject" and not is_binary and label_column != "answer"
        ):
            notes[_NOT_ANNOTATED].append(row)
            continue
        key: object = index
        more: dict[str, Any] = {}
        if isinstance(spans := cells.get("spans"), list):
            more["spans"] = [span for span in spans if _is_accepted(span)]
        if isinstance(cells.get("accept"), list):
            more["label"] = cells["accept"]
        elif is_binary:
            more["label"] = [f"not {cells['label']}" if answer == "reject" else cells["label"]]
        elif isinstance(cells.get("label"), str) and "_input_hash" in cells and not label_column:
            key = str(cells["_input_hash"])  # A text is asked about once for each label.
            earlier = kept[key].cells["label"] if key in kept else []
            more["label"] = list(dict.fromkeys([*earlier, cells["label"]]))
        own = (name for name in cells if name.startswith("_") or name in _PRODIGY_KEYS)
        kept[key] = _without(row, tuple(name for name in own if name != label_column), **more)
    rows = list(kept.values())
    has_lists = all(isinstance(row.cells.get("label"), list) for row in rows)
    return _with_classes(rows, "label") if has_lists else rows


def _is_accepted(span: object) -> bool:
    return not isinstance(span, dict) or span.get("answer") not in ("reject", "ignore")


def _is_label_studio_task(row: Row) -> bool:
    has_annotations = not row.cells.keys().isdisjoint({"annotations", "completions"})
    return has_annotations and isinstance(row.cells.get("data"), dict)


def _task_data(row: Row) -> dict[str, Any]:
    if not isinstance(data := row.value("data"), dict):
        raise InputError(f"{row.place}: this is not a Label Studio task, as the first row is.")
    return {"id": row.cells.get("id"), **data}


def _from_label_studio_json(rows: list[Row], notes: _Notes) -> list[Row]:
    """Spans go under `entities`, and each set of choices under its name in the labelling setup."""
    kept, names = [], set()
    for row in rows:
        try:
            annotations = row.cells.get("annotations", row.cells.get("completions")) or ()
            done = [one for one in annotations if not one.get("was_cancelled")]
            done.sort(key=lambda one: bool(one.get("ground_truth")))
            results = [result for one in done[-1:] for result in one["result"]]
            values = [(x.get("from_name", "label"), x.get("value") or {}) for x in results]
            spans = [value for _, value in values if "start" in value and "labels" in value]
            choices = {name: x["choices"] for name, x in values if x.keys() == {"choices"}}
        except (AttributeError, KeyError, TypeError):
            raise InputError(f"{row.place}: this is not a Label Studio task.") from None
        if len(done) != 1:
            notes[_ANNOTATED_TWICE if done else _NOT_ANNOTATED].append(row)
        if done:
            names.update(choices)
            cells = _task_data(row) | {"entities": spans} | choices
            kept.append(dataclasses.replace(row, cells=cells))
    for name in names:
        kept = _with_classes(kept, name)
    if len(names) == 1:
        kept = [_without(row, (), label=row.cells[min(names)]) for row in kept]
    return kept


def _from_label_studio_table(rows: list[Row], notes: _Notes) -> list[Row]:
    """JSON-MIN, CSV and TSV have a row for each annotation, or one with no `annotation_id`."""
    tasks: dict[object, Row] = {}
    for index, row in enumerate(rows):
        if not as_text(row.cells.get("annotation_id"), row.place, "'annotation_id'").strip():
            notes[_NOT_ANNOTATED].append(row)
            continue
        if (task := str(row.cells.get("id") or f"row {index}")) in tasks:
            notes[_ANNOTATED_TWICE].append(row)
        choices = {key: listed for key, cell in row.cells.items() if (listed := _choices(cell))}
        tasks[task] = _without(row, _LABEL_STUDIO_KEYS, **choices)
    return list(tasks.values())


def _choices(cell: object) -> list[str] | None:
    """One choice is written as its name, and several as `{"choices": ["a", "b"]}`."""
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return None
    return cell.get("choices") if isinstance(cell, dict) else None


def _from_doccano(rows: list[Row], notes: _Notes) -> list[Row]:
    """Doccano exports every text, with nothing to show whether anyone has looked at it."""
    if "text" not in rows[0].cells and "data" in rows[0].cells:  # As older versions call it.
        rows = [_without(row, ("data",), text=row.value("data")) for row in rows]
    cells = [row.cells.get("label") or [] for row in rows]
    items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
    if not items or not all(isinstance(item, str) and item[:1] != "[" for item in items):
        return rows  # They hold spans, or lists that another program has saved as text.
    # Its CSV joins a text's classes with #. One at the end belongs to a name, as in C#.
    lists = [re.split("(?<=.)#(?=[^#])", cell) if isinstance(cell, str) else cell for cell in cells]
    rows = [_without(row, ("Comments",), label=x) for row, x in zip(rows, lists, strict=True)]
    if empty := [row for row in rows if not row.cells["label"]]:
        if max(map(len, lists)) > 1:
            notes["texts have no label, and are read as examples of none"] = empty
        else:
            notes[_NOT_ANNOTATED] = empty
            rows = [row for row in rows if row.cells["label"]]
    return _with_classes(rows, "label")
