"""Files whose task isn't known in advance: which task they are for, their inputs, their texts."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, TypeVar

from absl import logging

from keras_bert.data.readers import squad
from keras_bert.data.readers.choices import Choice, iter_choices
from keras_bert.data.readers.layouts import has_a_sentence_a_row, looks_like_columns
from keras_bert.data.readers.pairs import beir_texts, find_split
from keras_bert.data.readers.spans import has_spans
from keras_bert.data.readers.tagged import has_words, read_sentences
from keras_bert.data.readers.texts import (
    FIRST_TEXT_NAMES,
    Example,
    iter_texts,
    warn_of_empty_columns,
    with_text_columns,
)
from keras_bert.data.tables.formats import is_fasttext
from keras_bert.data.tables.header import COMPANION_NAMES, INDEX_NAMES, WORD_NAMES, fold
from keras_bert.data.tables.labelling_tools import annotated, unannotated
from keras_bert.data.tables.sources import Source, TableOptions, parts
from keras_bert.data.tables.table import Table, as_text, is_table, parse_list, read_table
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.quiet import first_look
from keras_bert.io.text_files import extension

if TYPE_CHECKING:
    from keras_bert.pipelines.predictor import Predictor

Kind = Literal["classification", "tagging", "question_answering"]
T = TypeVar("T")

# Texts that are tokenized and sorted together: enough for batches of like lengths, and few enough
# for flat memory.
CHUNK_TEXTS, _CHUNK_BYTES = 2048, 1_000_000
# Enough that some of the rows have an entity.
_SAMPLE_ROWS = 500


def detect_task(source: Source, options: TableOptions) -> tuple[Kind, Source | Table]:
    """Returns the task that the first table shows, and what to pass to that task's reader.

    Where it can, that is the open table, so that the file is read only once.
    """
    path, *others = parts(source)
    if others:
        return kind_of(path, options), source
    if extension(path) == ".json" and squad.is_nested(path, options.encoding):
        return "question_answering", source
    with first_look():
        has_sentences = has_a_sentence_a_row(path, options)
        may_be_conll = not (has_sentences or is_fasttext(str(path)))
        if may_be_conll and looks_like_columns(str(path), options):
            return "tagging", source
    rows, table = read_table(path, options, (*FIRST_TEXT_NAMES, *WORD_NAMES)).peek(_SAMPLE_ROWS)
    has_answers = not options.label_column and (table.find("answer") or table.find("answers"))
    if has_answers and table.find("question") and table.find("context"):
        return "question_answering", table
    if rows and has_words(table, rows[0], options, tagged=True):
        return "tagging", table if has_sentences else source
    with first_look(), contextlib.suppress(InputError):  # The task's reader reports it.
        sample = annotated(dataclasses.replace(table, rows=iter(rows)), options)
        if label := options.label_column and sample.find(options.label_column, is_given=True):
            cells = (dataclasses.replace(x, cells={label: x.cells.get(label)}) for x in sample.rows)
            sample = dataclasses.replace(sample, rows=cells)
        if has_spans(sample):
            return "tagging", table
    return "classification", table


@first_look()
def kind_of(source: Source, options: TableOptions) -> Kind:
    return detect_task(source, options)[0]


def has_tagged_words(source: Source, options: TableOptions) -> bool:
    """Whether a source that may be plain lines of text is a tagger's data instead."""
    path = parts(source)[0]
    if not is_table(path):
        return looks_like_columns(str(path), options)
    return kind_of(source, options) == "tagging"


def read_inputs(path: Source, options: TableOptions, model: "Predictor") -> Iterator[Example]:
    """Streams examples whose `text_pair` is as the model's `predict` takes it."""
    names = model.text_inputs
    if "endings" in names:
        return map(Choice.as_input, read_choices(path, options, labelled=False))
    if "context" not in names:
        options = with_text_columns(options, model.settings, path)
        return iter_texts(path, options, pair=model.pairs)
    if extension(path) != ".json" or options.text_column:
        return iter_texts(path, options, pair=True, names=("question", "context"))
    questions = squad.read_questions(path, options, training=False)
    return (Example(q.question, q.context, None, q.id, 0) for q in questions)


def without_empty(rows: Iterable[Example]) -> list[Example]:
    """For a share of unlabelled rows. Empty ones all get one answer, which would sway it."""
    kept, empty = list[Example](), list[Example]()
    for row in rows:
        (empty if row.has_empty_text else kept).append(row)
    if empty:
        message = "Unlabelled rows with an empty text are left out: %d, the first in %s."
        logging.warning(message, len(empty), empty[0].place)
    warn_of_empty_columns(kept)
    return kept


def read_choices(path: Source, options: TableOptions, labelled: bool) -> Iterator[Choice]:
    flag = getattr(options, "ending_columns", None)  # Only some commands have it.
    return iter_choices(path, options, labelled=labelled, ending_columns=flag and flag.split(","))


def iter_all_texts(source: Source, options: TableOptions) -> Iterator[str]:
    """Streams every text of any task's data: each column but the labels and ids, and each item."""
    for path in parts(source):
        is_folder = isinstance(path, str) and files.is_folder(path)
        if is_folder and find_split(str(path), "train", "dev", "test"):
            yield from beir_texts(str(path), options)
        elif extension(path) == ".json" and squad.is_nested(path, options.encoding):
            questions = squad.read_questions(path, options, training=False)
            yield from dict.fromkeys(text for x in questions for text in (x.question, x.context))
        elif has_tagged_words(path, options):
            yield from (sentence.text for sentence in read_sentences(path, options, tagged=False))
        elif is_table(path) or options.text_column or options.delimiter:
            yield from _table_texts(path, options)
        else:
            yield from (example.text for example in iter_texts(path, options))


def _table_texts(source: Source, options: TableOptions) -> Iterator[str]:
    table = unannotated(read_table(source, options, FIRST_TEXT_NAMES))
    flags = [options.id_column or "", *(options.label_column or "").split(",")]
    skipped = {*INDEX_NAMES, "label", "labels", "score", *map(fold, flags)}
    named = [*(options.text_column or "").split(","), options.text_pair_column]
    skipped -= {fold(x) for x in named if x}
    usual = {*FIRST_TEXT_NAMES, *COMPANION_NAMES, fold(options.text_column or "text")}
    if table.has_header and usual.isdisjoint(map(fold, table.columns)):
        yield from table.columns  # The first line may be a row.
    for row in table.rows:
        for column, cell in row.cells.items():
            if fold(column) not in skipped:
                items = (parse_list(cell) if isinstance(cell, str) else None) or cell
                yield from (as_text(text, row.place, repr(column)) for text in _strings(items))


def _strings(value: object) -> Iterator[str]:
    """Yields the texts in a value that may hold lists and objects."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str) and value:
        yield value


def in_chunks(rows: Iterable[T], texts_of: Callable[[T], object]) -> Iterator[list[T]]:
    """Groups rows, each of which has one text or a nest of them, up to the limits of a chunk."""
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(map(len, _strings(texts_of(row))))
        if len(chunk) == CHUNK_TEXTS or size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
