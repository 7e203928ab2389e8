"""Where a table comes from (a file, rows in memory, or several), and the flags that read it."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from absl import logging

from keras_bert.cli.options import Options, Source, option
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import extension, is_workbook


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class InMemory:
    """Rows that stand for a file. Like a path, it is true, hashable, and prints as a name."""

    name: str
    rows: list[dict[str, Any]]
    is_list: bool = False  # Of dicts that a program built, and not a DataFrame or the like.

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return self.name


class Several(tuple[str | InMemory, ...]):
    def __repr__(self) -> str:
        return " + ".join(map(str, self))


def as_source(source: Source, name: str = "the table") -> str | InMemory | Several:
    """Returns a source in a form that can be read twice, and that messages can print."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, InMemory | Several):
        return source
    if isinstance(source, list | tuple) and source and all(map(_is_whole_table, source)):
        each = (as_source(one, f"{name}[{index}]") for index, one in enumerate(source))
        return Several(part for one in each for part in parts(one))
    return InMemory(
        name, [plain_value(row) for row in _rows(source, name)], isinstance(source, list)
    )


def parts(source: Source) -> list[str | InMemory]:
    """Returns the single tables. Commas separate paths, unless a file has that very name."""
    source = as_source(source)
    if isinstance(source, str) and "," in source.strip(", ") and not files.exists(source):
        return [path.strip() for path in source.split(",") if path.strip()]
    return list(source) if isinstance(source, Several) else [source]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    """Applies `as_source` to each field whose type is `Source`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and field.type in (Source, Source | None):
                object.__setattr__(self, field.name, as_source(value, field.name))
            elif field.name.endswith("_column") and isinstance(value, numbers.Integral | tuple):
                object.__setattr__(self, field.name, str(value))  # As pandas may name its columns.
        super().__post_init__()


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableOptions(SourceOptions):
    """How to read a user's table."""

    text_column: str | None = option(None, "The column of the text. With commas, several to join.")
    text_pair_column: str | None = option(None, "The column that holds a pair's second text.")
    label_column: str | None = option(None, "The column that holds the label.")
    id_column: str | None = option(None, "A column to copy into each prediction.")
    delimiter: str | None = option(None, "What separates columns: one character, or 'tab'.")
    label_separator: str | None = option(
        None, "What separates a cell's labels, if not , ; or |: any text, 'space' or 'tab'."
    )
    sheet: str | None = option(None, "The sheet to read from a workbook that has several.")
    encoding: str = option("utf-8", "The encoding of text files, such as cp1252 or utf-16.")
    quoting: Literal["spreadsheet", "none"] = option(
        "spreadsheet", "Whether a double quote encloses a cell or is ordinary text."
    )

    def warn_of_flags(self) -> None:
        sources = filter(None, (getattr(self, x) for x in self.names_of_type(Source)))
        paths = {x: None for source in sources for x in parts(source) if isinstance(x, str)}
        texts = [x for x in paths if not (is_workbook(x) or extension(x) == ".parquet")]
        if texts[1:] and not self.encoding.lower().startswith("utf"):
            logging.warning(
                "--encoding=%s applies to all of %s, and garbles any that is UTF-8. If they "
                "differ, save each as UTF-8 and leave that flag out.",
                *(self.encoding, ", ".join(texts)),
            )


def _is_whole_table(item: Any) -> bool:
    is_rows = isinstance(item, list) and all(isinstance(row, Mapping) for row in item)
    return is_rows or isinstance(item, str | os.PathLike | InMemory) or hasattr(item, "columns")


def _rows(source: Any, name: str) -> list[Any]:
    names = list(getattr(source, "column_names", getattr(source, "columns", ())))
    if twice := [column for column in names if names.count(column) > 1]:
        raise InputError(f"{name} has two columns called {twice[0]!r:.40}. Rename one.")
    if hasattr(source, "itertuples"):  # pandas
        rows = source.to_dict("records")
    elif hasattr(source, "to_dicts"):  # Polars
        rows = source.to_dicts()
    elif hasattr(source, "to_pylist"):  # Arrow
        rows = source.to_pylist()
    else:
        rows = list(source) if isinstance(source, Iterable) else [source]
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{name} is a {type(source).__name__} whose item {index} is no row. Pass a path, a "
                'DataFrame, an Arrow table, or a list of dicts such as {"text": "Hi"}.'
            )
    return rows


def plain_value(value: Any) -> Any:
    """Returns a value as JSON would hold it, without NumPy's and pandas' own types."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return list(map(plain_value, value))
    return None if type(value).__name__ in ("NAType", "NaTType") else value
