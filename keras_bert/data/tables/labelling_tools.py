"""The exports of Prodigy, Label Studio and Doccano, as plain tables.

Each tool is recognised by its own keys. Its classes come out under `label`, its spans stay a list
in a column, and the texts that nobody annotated are left out and counted.
"""

import dataclasses
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from absl import logging

from keras_bert.data.tables import predictions
from keras_bert.data.tables.formats import ChosenLabels, MaybeUnannotated, Rejection
from keras_bert.data.tables.header import PAIR_NAMES, TEXT_NAMES, fold
from keras_bert.data.tables.sources import Source, TableOptions, parts
from keras_bert.data.tables.table import Row, Table, as_text, joined, read_table
from keras_bert.errors import InputError

# The rows that a warning counts, by the text of that warning.
_Notes = dict[str, list[Row]]

_PRODIGY_KEYS = ("accept", "answer", "config", "meta", "options", "priority", "score")
_TEXT_KEYS = (*TEXT_NAMES, "text_pair", *itertools.chain(*PAIR_NAMES))
_LABEL_STUDIO_KEYS = ("annotation_id", "annotator", "created_at", "lead_time", "updated_at")
_NOT_ANNOTATED = "texts are skipped as rejected, ignored or not annotated"
_ANNOTATED_TWICE = "texts have several annotations, so the ground truth or the last is read"
_ASKED_TWICE = "rows repeat a text and a label, which counts once, and as true if any accepts it"
_MERGED = "rows repeat a text, and their spans are added to its first row's"
_ONE_SPAN = "rows accept one span each, so an entity that was never asked about counts as none"


def read_annotated(source: Source | Table, options: TableOptions, names: Collection[str]) -> Table:
    """Opens labelled tables, each of which may come from another tool."""
    sources = [source] if isinstance(source, Table) else parts(source)
    return joined([annotated(read_table(x, options, names), options) for x in sources])


def annotated(table: Table, options: TableOptions) -> Table:
    """Reads a whole table to train or evaluate on. A table from no tool keeps its rows.

    The result's columns are the keys of all its rows.
    """
    rows = list(table.rows)
    keys = {key for row in rows for key in row.cells}
    if not table.predicted and predictions.has_scores(list(keys)):
        found = predictions.predicted_anywhere(row.cells for row in rows)
        table = dataclasses.replace(table, predicted=found)
    notes: _Notes = defaultdict(list)
    if rows and _is_label_studio_task(rows[0]):
        rows = _from_label_studio_json(rows, notes, options.label_column)
    elif keys >= {"annotation_id", "annotator"}:
        rows = _from_label_studio_table(rows, notes)
    elif "answer" in keys and _has_prodigy_answers(rows):
        rows = _from_prodigy(rows, notes, options)
    elif keys >= {"id", "label"} and ("Comments" in keys or ("data" in keys and len(keys) == 3)):
        rows = _from_doccano(rows)
    for note, noted in notes.items():
        logging.warning("%d %s. The first is in %s.", len(noted), note, noted[0].place)
    if notes and not rows:
        raise InputError(f"{table.path} has no texts that were annotated and accepted.")
    columns = tuple({key: None for row in rows for key in row.cells}) or table.columns
    return dataclasses.replace(table, columns=columns, rows=iter(rows))


def unannotated(table: Table) -> Table:
    """Streams a table to predict. No row is skipped, and Label Studio's `data` becomes columns."""
    if "data" not in table.columns or table.find("text"):
        return table
    first, table = table.peek(1)
    if not (first and isinstance(first[0].cells["data"], dict)):
        return table
    rows = (dataclasses.replace(row, cells=_task_data(row)) for row in table.rows)
    return dataclasses.replace(table, columns=tuple(_task_data(first[0])), rows=rows)


def _changed(row: Row, dropped: Collection[str], more: dict[str, Any]) -> Row:
    cells = {key: cell for key, cell in row.cells.items() if key not in dropped}
    return dataclasses.replace(row, cells=cells | more)


def _has_prodigy_answers(rows: list[Row]) -> bool:
    cells = (row.cells.get("answer") for row in rows)
    answers = {str(cell) for cell in cells if cell and not isinstance(cell, float)}  # Or NaN.
    return bool(answers) and answers <= {"accept", "reject", "ignore"}


def _from_prodigy(rows: list[Row], notes: _Notes, options: TableOptions) -> list[Row]:
    """A task offers options, spans, or one label to accept or reject."""
    label_column, flags = options.label_column, (options.text_column, options.text_pair_column)
    texts = {*_TEXT_KEYS, *(fold(name) for x in flags if x for name in (x, *x.split(",")))}
    labels = {str(row.cells.get("label")) for row in rows}
    # Where every task asks about the same label, a rejection is an example of the other class.
    is_binary = len(labels) == 1 and isinstance(rows[0].cells.get("label"), str)
    keeps_rejections = is_binary or label_column == "answer"
    has_spans = any(isinstance(row.cells.get("spans"), list) for row in rows)
    kept: dict[object, Row] = {}
    skipped, answered, asked = dict[object, Row](), set[object](), set[object]()
    for index, row in enumerate(rows):
        cells, answer = row.cells, row.cells.get("answer")
        task = _prodigy_input(row, texts) or f"row {index}"
        is_question = isinstance(cells.get("label"), str) and not (is_binary or label_column)
        if is_question and answer != "ignore":
            if (question := (task, cells["label"])) in asked:
                notes[_ASKED_TWICE].append(row)
            asked.add(question)
        if answer == "ignore" or (answer == "reject" and not keeps_rejections):
            skipped.setdefault(task, row)
            continue
        key: object = index
        more: dict[str, Any] = {}
        if isinstance(spans := cells.get("spans"), list):
            more["spans"] = [span for span in spans if _is_accepted(span)]
        if isinstance(cells.get("accept"), list):
            more["label"] = ChosenLabels(cells["accept"])
        elif is_binary:
            more["label"] = (
                Rejection(f"not {cells['label']}") if answer == "reject" else cells["label"]
            )
        elif isinstance(cells.get("label"), str) and not label_column:
            key = task  # A text is asked about once for each label.
            earlier = kept[key].cells["label"] if key in kept else []
            more["label"] = ChosenLabels(dict.fromkeys([*earlier, cells["label"]]))
        elif has_spans and label_column in (None, "spans"):
            key = task, str(cells.get("text"))  # Or once for each span.
            if cells.get("_view_id") == "ner":
                notes[_ONE_SPAN].append(row)
            if key in kept:
                notes[_MERGED].append(row)
                row = kept[key]
                more["spans"] = row.cells["spans"] + more.get("spans", [])
            more.setdefault("spans", [])
        bookkeeping = {name for name in cells if name.startswith("_") or name in _PRODIGY_KEYS}
        kept[key] = _changed(row, bookkeeping - {label_column}, more)
        answered.add(task)
    if lost := [row for task, row in skipped.items() if task not in answered]:
        notes[_NOT_ANNOTATED] += lost
    return list(kept.values())


def _prodigy_input(row: Row, texts: Collection[str]) -> frozenset[tuple[str, str]]:
    """Is equal for the questions about one input. Prodigy's hash leaves out the user's columns."""
    cells = ((fold(name), str(cell)) for name, cell in row.cells.items() if cell is not None)
    return frozenset((name, x) for name, x in cells if name in texts or name == fold("_input_hash"))


def _is_accepted(span: object) -> bool:
    return not isinstance(span, dict) or span.get("answer") not in ("reject", "ignore")


def _is_label_studio_task(row: Row) -> bool:
    has_annotations = not row.cells.keys().isdisjoint({"annotations", "completions"})
    return has_annotations and isinstance(row.cells.get("data"), dict)


def _task_data(row: Row) -> dict[str, Any]:
    if not isinstance(data := row.value("data"), dict):
        raise InputError(f"{row.place}: this is not a Label Studio task, as the first row is.")
    return {"id": row.cells.get("id"), **data}


def _from_label_studio_json(rows: list[Row], notes: _Notes, label_column: str | None) -> list[Row]:
    """Spans go under `entities`. Several sets of choices keep their names in the setup."""
    tasks = []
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
        if len(spans) + len(choices) < len(values):
            notes["texts have results other than spans and choices, which are not read"].append(row)
        if done:
            tasks.append((row, spans, choices))
    names = {name for _, _, choices in tasks for name in choices}
    keeps_names = len(names) > 1 or any(label_column in (*names, *_task_data(x)) for x, *_ in tasks)
    columns = {name: name if keeps_names else "label" for name in names}
    has_spans = not names or any(spans for _, spans, _ in tasks)
    return [
        dataclasses.replace(
            row,
            cells={
                f"data.{k}" if k in columns.values() else k: x for k, x in _task_data(row).items()
            }
            | ({"entities": spans} if has_spans else {})
            | {column: ChosenLabels(choices.get(name, ())) for name, column in columns.items()},
        )
        for row, spans, choices in tasks
    ]


def _from_label_studio_table(rows: list[Row], notes: _Notes) -> list[Row]:
    """JSON-MIN, CSV and TSV have a row for each annotation, or one with no `annotation_id`."""
    multiple = {key for row in rows for key, cell in row.cells.items() if _choices(cell)}
    tasks, text = dict[object, Row](), _longest_column(rows)
    for index, row in enumerate(rows):
        if not as_text(row.cells.get("annotation_id"), row.place, "'annotation_id'").strip():
            notes[_NOT_ANNOTATED].append(row)
            continue
        # Each project counts its ids from 1, and two exports may have been pasted together.
        if (
            task := (str(row.cells.get("id") or f"row {index}"), str(row.cells.get(text)))
        ) in tasks:
            notes[_ANNOTATED_TWICE].append(row)
        cells = {key: row.cells.get(key) or "" for key in multiple}
        lists = {key: _choices(cell) or [cell] for key, cell in cells.items()}
        tasks[task] = _changed(row, _LABEL_STUDIO_KEYS, lists)
    return list(tasks.values())


def _longest_column(rows: list[Row]) -> str:
    """Returns the column with the most plain text. Label Studio's users name it as they like."""
    lengths = Counter({"text": 0})
    for row in rows:
        for key, cell in row.cells.items():
            if (
                isinstance(cell, str)
                and key not in _LABEL_STUDIO_KEYS
                and cell[:2] not in ("[{", '{"')
            ):
                lengths[key] += len(cell)
    return "text" if lengths["text"] else lengths.most_common(1)[0][0]


def _choices(cell: object) -> list[str] | None:
    """One choice is written as its name, and several as `{"choices": ["a", "b"]}`."""
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return None
    return cell.get("choices") if isinstance(cell, dict) else None


def _from_doccano(rows: list[Row]) -> list[Row]:
    """Doccano exports every text, with nothing to show whether anyone has looked at it."""
    if "text" not in rows[0].cells and "data" in rows[0].cells:  # As older versions call it.
        rows = [_changed(row, ["data"], {"text": row.value("data")}) for row in rows]
    cells = [row.cells.get("label") or [] for row in rows]
    items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
    if not items or not all(isinstance(item, str) and item[:1] != "[" for item in items):
        return rows  # They hold spans, or lists that another program has saved as text.
    if "Comments" not in rows[0].cells and any(isinstance(cell, str) for cell in cells):
        return rows  # Any table may have the columns id, data and label.
    # Its CSV joins a text's classes with #. One at the end belongs to a name, as in C#.
    lists = [re.split("(?<=.)#(?=[^#])", cell) if isinstance(cell, str) else cell for cell in cells]
    return [
        _changed(row, ["Comments"], {"label": ChosenLabels(labels) or MaybeUnannotated()})
        for row, labels in zip(rows, lists, strict=True)
    ]
