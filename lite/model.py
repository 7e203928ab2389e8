"""What the tasks share: checking texts, and running sequences in batches of similar lengths."""

import itertools
import logging
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .errors import InputError
from .stored import Interpreter
from .tokenizer import Sequence, Tokenizer

Result = dict[str, Any]
Outputs = dict[str, np.ndarray]

COLUMN_SEPARATOR = "\n"
# Marks a warning whose first arguments are a count of texts and their total, so that calls add up.
COUNTS_TEXTS = {"counts_texts": True}
UNREADABLE = (
    "%d of %d texts are mostly [UNK] to the model, so their results say little. If they are in "
    "another script, choose a multilingual model."
)

_MAX_TEXT_BYTES = 10_000_000
_TEXTS_AT_ONCE = 2048
_SURROGATE = re.compile("[\ud800-\udfff]")


class Model:
    """Call `predict`, from as many threads as you like, and read `task` and `labels`."""

    text_inputs: tuple[str, ...] = ("text",)
    pairs: bool | None = False  # Whether a classifier reads pairs. None: it takes either.
    _opened_by: tuple[Callable[..., "Model"], tuple[Any, ...]]

    def __init__(self, settings: dict[str, Any], tokenizer: Tokenizer, run: Interpreter) -> None:
        self.task: str = settings["task"]
        self.labels: list[str] = settings["labels"]
        self.text_columns: list[str] = settings.get("text_columns", [])
        self._settings, self._tokenizer, self._interpreter = settings, tokenizer, run
        self._max_length: int = settings["max_seq_length"]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the file, as an interpreter can't be pickled."""
        return self._opened_by

    def predict(
        self, texts: Any, text_pairs: Any = None, *, top_k: int | None = None
    ) -> list[Result]:
        """Returns one result for each text, in order.

        `top_k` keeps that many of a classifier's scores or of a mask's tokens, the best first.
        """
        if top_k is not None and (not isinstance(top_k, numbers.Integral) or top_k < 1):
            raise InputError(f"top_k={top_k!r:.40} is no count. Give a whole number from 1.")
        if top_k and not self._ranks():
            raise InputError(
                "top_k ranks a classifier's labels or a mask's tokens. Leave it out here."
            )
        texts = as_texts(joined_columns(texts, self.text_columns))
        return self._answer(texts, self._second_texts(text_pairs, len(texts)), top_k)

    def explain(
        self, texts: Any, text_pairs: Any = None, *, label: str | None = None
    ) -> list[Result]:
        """Returns a classifier's `label` for each text, and the `words` with their weights."""
        raise InputError(
            f"Only a classifier explains its answers, and this is a {self.task} model."
        )

    def _ranks(self) -> bool:
        return False

    def _answer(self, texts: list[str], seconds: Any, top_k: int | None) -> list[Result]:
        raise NotImplementedError

    def _second_texts(self, text_pairs: Any, count: int) -> Any:
        if (text_pairs is not None) != (len(self.text_inputs) > 1):
            raise InputError(
                f"This {self.task} model takes {' and '.join(self.text_inputs)}, so "
                + ("pass text_pairs too." if text_pairs is None else "pass no text_pairs.")
            )
        return text_pairs if text_pairs is None else as_texts(text_pairs, count)

    def _whole_text(self, text: str) -> list[Sequence]:
        tokenizer, way = self._tokenizer, self._settings["long_text"]
        ids, room = tokenizer.encode(text), tokenizer.room(self._max_length)
        if way == "windows":
            return tokenizer.windows(ids, self._max_length)
        if len(ids) <= room:
            return [tokenizer.join(ids)]
        ids = ids[: room // 4] + ids[room // 4 - room :] if way == "head_tail" else ids[:room]
        return [tokenizer.join(ids)._replace(is_cut=True)]

    def _pair(self, first: str, second: str) -> Sequence:
        if (way := self._settings["long_text"]) != "truncate":
            raise InputError(f"--long_text={way} is for single texts, not pairs.")
        encode = self._tokenizer.encode
        return self._tokenizer.pair(encode(first), encode(second), self._max_length)

    def _inputs(self, batch: list[Sequence]) -> Outputs:
        """Pads the sequences to the length of the first, which is the longest."""
        length = self._interpreter.fixed_length or len(batch[0].ids)
        ids, segments, mask = np.zeros((3, len(batch), length), np.int32)
        ids.fill(self._tokenizer.pad)
        for row, sequence in enumerate(batch):
            size = len(sequence.ids)
            ids[row, :size], segments[row, :size] = sequence.ids, sequence.segments
            mask[row, :size] = 1
        return {"token_ids": ids, "segment_ids": segments, "padding_mask": mask}

    def _is_unreadable(self, group: list[Sequence]) -> bool:
        """Whether a text has more unknown tokens than known ones."""
        unk, sep = self._tokenizer.unk, self._tokenizer.sep
        return sum(2 * x.ids.count(unk) - (len(x.ids) - 1 - x.ids.count(sep)) for x in group) > 0

    def _run(self, groups: Iterable[list[Sequence]]) -> Iterator[list[Outputs]]:
        """Takes the sequences of each text, and yields their outputs in the same groups."""
        remaining, cut, unreadable, total = iter(groups), 0, 0, 0
        while chunk := list(itertools.islice(remaining, _TEXTS_AT_ONCE)):
            cut += sum(any(sequence.is_cut for sequence in group) for group in chunk)
            unreadable += sum(map(self._is_unreadable, chunk))
            total += len(chunk)
            yield from self._run_chunk(chunk)
        if unreadable:
            logging.getLogger(__name__).warning(UNREADABLE, unreadable, total, extra=COUNTS_TEXTS)
        if cut:
            message = "%d of %d texts are too long for the model, and are cut."
            logging.getLogger(__name__).warning(message, cut, total, extra=COUNTS_TEXTS)

    def _run_chunk(self, groups: list[list[Sequence]]) -> list[list[Outputs]]:
        waiting = [x for group in groups for x in group]
        waiting.sort(key=lambda sequence: len(sequence.ids))
        found: dict[int, Outputs] = {}
        while waiting:
            rows = self._interpreter.batch_tokens // len(waiting[-1].ids)
            batch = [waiting.pop() for _ in range(min(max(rows, 1), len(waiting)))]
            outputs = self._interpreter(self._inputs(batch))
            for row, sequence in enumerate(batch):
                found[id(sequence)] = {name: array[row] for name, array in outputs.items()}
        return [[found[id(sequence)] for sequence in group] for group in groups]


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def as_texts(texts: Any, count: int | None = None) -> list[str]:
    """Takes one text, or a list, array or series of them. `count` is that of the first texts."""
    if not isinstance(texts, list):
        texts = _as_list(texts)
    if count not in (None, len(texts)):
        raise InputError(f"There are {count} texts, but {len(texts)} text_pairs.")
    return [_as_text(text, index) for index, text in enumerate(texts)]


def joined_columns(rows: Any, columns: Collection[str]) -> Any:
    """Makes one text of each row of a table, a dict of columns or a list of dicts.

    Plain texts pass as they are, and so does anything for a model that has no such `columns`.

    >>> joined_columns([{"subject": "Hi", "body": None}], ["subject", "body"])
    ['Hi\\n']
    """
    if columns and hasattr(rows, "to_dict") and set(columns) & set(getattr(rows, "index", ())):
        rows = rows.to_dict()  # A pandas Series that is one row of a table.
    has_rows = isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping)
    is_table = isinstance(rows, Mapping) or hasattr(rows, "columns")
    if not (names := list(columns)) or not (has_rows or is_table):
        return rows
    try:
        cells = [[row[x] for row in rows] if has_rows else _as_list(rows[x]) for x in names]
    except (KeyError, TypeError):
        raise InputError(f"This model's rows need {' and '.join(map(repr, names))}.") from None
    texts = (list(map(_cell_text, part)) for part in cells)
    if len(set(map(len, cells))) > 1:
        raise InputError(f"The columns {' and '.join(map(repr, names))} differ in length.")
    return list(map(COLUMN_SEPARATOR.join, zip(*map(as_texts, texts), strict=True)))


def _cell_text(cell: Any) -> Any:
    """Reads an empty cell and a number as a CSV file would give them."""
    if repr(cell) in ("None", "<NA>") or cell != cell:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, numbers.Real) else cell


def _as_list(texts: Any) -> list[Any]:
    if isinstance(texts, Mapping | set | frozenset) or hasattr(texts, "columns"):
        raise InputError(
            f"The texts are a {type(texts).__name__}, not a list of strings. Pass a list, or one "
            "column of a table."
        )
    for method in ("numpy", "to_pylist"):  # A tensor, and an Arrow column.
        texts = getattr(texts, method)() if hasattr(texts, method) else texts
    if isinstance(texts, np.ndarray) and texts.shape[1:] in ((), (1,)):
        return texts.ravel().tolist()
    return [texts] if isinstance(texts, str | bytes) or not np.iterable(texts) else list(texts)


def _as_text(text: Any, index: int) -> str:
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if not isinstance(text, str):
        raise InputError(
            f"The text at index {index} is {text!r:.40}, not a string. Pass a flat list of "
            'strings, with "" for a missing text.'
        )
    text = str(text) if text.isascii() else _SURROGATE.sub("\ufffd", text)
    if (size := len(text.encode())) > _MAX_TEXT_BYTES:
        raise InputError(
            f"The text at index {index} has {size:,} bytes, over the limit of "
            f"{_MAX_TEXT_BYTES:,}. Split it."
        )
    return text
