"""Results beside their inputs, as a table that is safe to open in a spreadsheet."""

import codecs
import csv
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

from keras_bert.data.tables.header import fold

Cells = Mapping[str, Any]

# A spreadsheet runs a cell that starts so, unless it is a number. A text that looks as if it had
# been escaped already is escaped too, so that reading can undo it.
_FORMULA = re.compile(r"'*([\t\r\n]|\s*[=+@-](?!(?<=[+-])\d*[.,]?\d+([eE][+-]?\d+)?\Z))")
_RESULT_COLUMN = re.compile(r"(predicted_)*(score(_.+)?|masks|embedding_0|suggested_label)")
_ENTITIES = re.compile(r'\[\]|\[\{"label": .*"start": .*')


def write_results(
    file: IO[bytes],
    columns: Sequence[str],
    rows: Iterable[tuple[Cells, Cells]],
    *,
    delimiter: str = ",",
    ranked: bool = False,
) -> None:
    """Writes each input's `columns`, then its result. `ranked` results hold the best scores."""
    file.write(codecs.BOM_UTF8)  # Without it, Excel reads the computer's own code page.
    writer = csv.writer(codecs.getwriter("utf-8")(file, "replace"), delimiter=delimiter)
    is_first = True
    for cells, result in rows:
        answer = _result_cells(result, ranked)
        if is_first:
            writer.writerow(map(_cell, [*columns, *(_free(name, columns) for name in answer)]))
        writer.writerow(map(_cell, [*map(cells.get, columns), *answer.values()]))
        is_first = False
    if is_first:
        writer.writerow(map(_cell, columns))


def with_results(table: Any, results: Sequence[Cells], *, ranked: bool = False) -> Any:
    """Returns a copy of a pandas, Polars or Arrow table, or a list of dicts, with more columns."""
    rows = [_result_cells(result, ranked) for result in results]
    if any("labels" in x and _has_separator([*x["labels"], *x.get("scores", ())]) for x in results):
        rows = [row | {"labels": x["labels"]} for row, x in zip(rows, results, strict=True)]
    if not hasattr(table, "columns"):  # A name that any row has is taken in all of them.
        taken = list({str(name) for cells in table for name in cells})
        return [
            {**cells, **{_free(name, taken): x for name, x in row.items()}}
            for cells, row in zip(table, rows, strict=True)
        ]
    taken = list(map(str, getattr(table, "column_names", table.columns)))
    columns = {_free(name, taken): [row[name] for row in rows] for name in next(iter(rows), ())}
    if hasattr(table, "append_column"):
        for name, column in columns.items():
            table = table.append_column(name, [column])
        return table
    if hasattr(table, "hstack"):
        return table.hstack(type(table)(columns))
    return table.assign(**columns)


def _result_cells(result: Cells, ranked: bool) -> dict[str, Any]:
    """Gives the answer, its score and whatever else the result says a column each."""
    rest = dict(result)
    scores = rest.pop("scores", {})
    if "embedding" in rest:
        vector = rest.pop("embedding")
        return rest | {f"embedding_{index}": x for index, x in enumerate(vector)}
    if "labels" in rest:
        if not _has_separator(rest["labels"]):
            rest["labels"] = ", ".join(rest["labels"])
        others = _ranks(scores, 0) if ranked else {f"score_{k}": x for k, x in scores.items()}
        return rest | others
    for answer in rest.keys() & {"label", "choice"}:
        rest = {answer: rest[answer], "score": scores[rest[answer]]} | rest
    return rest | (_ranks(scores, 1) if ranked else {})


def _has_separator(labels: Iterable[str]) -> bool:
    """Such labels stay a list, as they couldn't be told apart once they were joined."""
    return any(re.search("[,;|]", label) for label in labels)


def _ranks(scores: Mapping[str, float], skipped: int) -> dict[str, Any]:
    return {
        f"{name}_{rank}": value
        for rank, pair in list(enumerate(scores.items(), 1))[skipped:]
        for name, value in zip(("label", "score"), pair, strict=True)
    }


def _free(name: str, taken: Sequence[str]) -> str:
    """The input's own `label` stays, so the result's becomes `predicted_label`."""
    return _free(f"predicted_{name}", taken) if fold(name) in map(fold, taken) else name


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    is_json = isinstance(value, bool | list | tuple | dict)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
    return "'" + text if _is_formula(text) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(unicodedata.normalize("NFKC", text)))


def unescaped(cells: dict[str, str]) -> dict[str, str]:
    """Takes the `'` off each formula, if a row has a result as `write_results` writes them."""
    texts = {name: x[1:] for name, x in cells.items() if x[:1] == "'" and _is_formula(x[1:])}
    results = (
        _RESULT_COLUMN.fullmatch(name) or (name.endswith("entities") and _ENTITIES.fullmatch(cell))
        for name, cell in cells.items()
    )
    return cells | texts if texts and any(results) else cells
