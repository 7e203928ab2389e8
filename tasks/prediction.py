"""Answers one text, or every text of a file."""

import contextlib
import dataclasses
import gzip
import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.readers.inputs import in_chunks, read_inputs
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.header import fold
from keras_bert.data.tables.sources import parts
from keras_bert.data.tables.writing import write_results
from keras_bert.errors import InputError, at
from keras_bert.io import files, outputs
from keras_bert.io.quiet import first_look, summed_over_chunks
from keras_bert.io.text_files import extension, is_gzipped, is_workbook
from keras_bert.lite.model import COLUMN_SEPARATOR, COUNTS_TEXTS
from keras_bert.lite.passages import quantized
from keras_bert.pipelines.opening import open_quickly
from keras_bert.pipelines.predictor import Predictor, Result, columns_of

from .options.inference import PredictOptions

__all__ = ["run"]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_NPY_TYPES = {"float32": "<f4", "int8": "|i1", "binary": "|u1"}
_Answered = Iterator[tuple[Example, Result]]


@keywords(PredictOptions)
def run(options: PredictOptions) -> None:
    """Does what `keras-bert predict` does. For results in Python, use `keras_bert.load`."""
    for path in parts(options.input_file) if options.input_file else ():
        if isinstance(path, str) and not files.is_folder(path):
            files.reading(path).close()
    output = options.output_file
    if is_workbook(output):
        raise InputError(f"{output} would be no workbook. Write a .csv file, which Excel opens.")
    if output:
        options.check_output()
    pipeline = open_quickly(options.model, options, options)
    if "endings" not in pipeline.text_inputs:
        options.refuse(["ending_columns"], f"on a model for {pipeline.task}")
    if not pipeline.gives_vectors:
        reason = f"on a model for {pipeline.task}, unless you pass --task=embedding"
        options.refuse(["passages", "vector_type"], reason)
    if options.passages:
        options.refuse(["explain"], "with --passages")
    kind = extension(output)
    if kind == ".npy" and options.passages:
        raise InputError(f"{output} couldn't say where each passage lies. Write .jsonl or .csv.")
    if kind == ".npy" and not pipeline.gives_vectors:
        raise InputError(f"{output} would hold vectors. Pass --task=embedding, or write .jsonl.")
    # A bad row is reported before the long work.
    with first_look():
        headers, gap = _survey(pipeline, _examples(pipeline, options))
    if gap:
        logging.warning(
            "Empty rows and repeated headers get no result, as the one above %s. Match results "
            "with rows by --id_column, or by the columns of a .csv output, and not by position.",
            gap,
        )

    answer = _passages if options.passages else _answered
    answered = answer(pipeline, _examples(pipeline, options), options)
    if not output:
        sys.stdout.writelines(line.decode() for line in _json_lines(answered))
        return
    outputs.keep_private(output)
    with _writing(output) as file:
        if kind == ".npy":
            vectors = (result["embedding"] for _, result in answered)
            _write_vectors(file, vectors, _NPY_TYPES[options.vector_type])
        elif kind in _DELIMITERS:
            columns = _output_columns(headers)
            rows = (
                ({columns[k]: x for k, x in _cells(pipeline, example).items()}, result)
                for example, result in answered
            )
            names, ranked = list(dict.fromkeys(columns.values())), options.top_k is not None
            write_results(file, names, rows, delimiter=_DELIMITERS[kind], ranked=ranked)
        else:
            for line in _json_lines(answered):
                file.write(line)
    logging.info("The results are in %s.", output)


def with_ids(examples: Iterable[Any], results: Iterable[Result]) -> Iterator[Result]:
    for example, result in zip(examples, results, strict=True):
        yield result if example.id is None else {"id": example.id} | result


def _examples(pipeline: Predictor, options: PredictOptions) -> Iterable[Example]:
    if options.input_file:
        return read_inputs(options.input_file, options, pipeline)
    second: Any = options.text_pair
    if second and "endings" in pipeline.text_inputs:
        second = second.split(" ||| ")
    return [Example(str(options.text), second, None, None, 1)]


def _survey(
    pipeline: Predictor, examples: Iterable[Example]
) -> tuple[list[tuple[str, ...]], str | None]:
    """Returns the distinct headers, and the first row with no id that follows an empty one."""
    headers, gap = dict[tuple[str, ...], None](), None
    for row in examples:
        headers[tuple(_cells(pipeline, row))] = None
        if row.follows_gap and row.id is None:
            gap = gap or at(row.source, row.line)
    return list(headers), gap


def _output_columns(headers: Sequence[tuple[str, ...]]) -> dict[str, str]:
    """Maps each column's name to its first spelling, as one file may have `id` and another `ID`."""
    spellings = dict[str, str]()
    twins = {
        fold(x) for header in headers for x in header if [*map(fold, header)].count(fold(x)) > 1
    }
    names = (name for header in headers for name in header)
    return {x: x if fold(x) in twins else spellings.setdefault(fold(x), x) for x in names}


def _cells(pipeline: Predictor, example: Example) -> dict[str, Any]:
    """Returns an example's row, or makes one for a text that comes from no table."""
    if example.cells is not None:
        return example.cells
    names = ("id", *pipeline.text_inputs, "text_pair")
    cells = zip(names, (example.id, example.text, example.text_pair), strict=False)
    return {name: cell for name, cell in cells if cell is not None}


def _answered(
    pipeline: Predictor, examples: Iterable[Example], options: PredictOptions
) -> _Answered:
    with summed_over_chunks() as sizes:
        for chunk in in_chunks(examples, lambda example: (example.text, example.text_pair)):
            sizes.append(len(chunk))
            if empty := sum(example.has_empty_text for example in chunk):
                message = "%d of %d rows have an empty text, so their results mean nothing."
                logging.warning(message, empty, len(chunk), extra=COUNTS_TEXTS)
            for column, count in Counter(x for row in chunk for x in row.empty_columns).items():
                message = "%d of %d rows have an empty %r. Their other columns are read."
                logging.warning(message, count, len(chunk), column, extra=COUNTS_TEXTS)
            yield from zip(chunk, _results(pipeline, chunk, options), strict=True)


def _results(pipeline: Predictor, chunk: list[Example], options: PredictOptions) -> list[Result]:
    results = pipeline.predict(*columns_of(chunk), top_k=options.top_k)
    if options.vector_type != "float32":
        vectors = np.array([result["embedding"] for result in results], np.float32)
        results = [{"embedding": x} for x in quantized(vectors, options.vector_type).tolist()]
    if options.explain:
        with first_look():
            results = list(map(_with_words, results, pipeline.explain(*columns_of(chunk))))
    return results


def _with_words(result: Result, explanation: Result) -> Result:
    """Where several labels may apply, it says which one the words are weighed for."""
    named = {"explained_label": explanation["label"]} if "labels" in result else {}
    return result | named | {name: x for name, x in explanation.items() if name != "label"}


def _passages(
    embedder: Predictor, examples: Iterable[Example], options: PredictOptions
) -> _Answered:
    """Each passage gets its document's row, in which it takes the place of the whole text."""
    documents = (((number, example), example.text) for number, example in enumerate(examples))
    choices = options.prompt, options.passage_length, options.vector_type
    for result in embedder.stream_passages(documents, *choices):
        number, example = result["document"]
        cells = _with_passage(example, _cells(embedder, example), result["start"], result["end"])
        yield dataclasses.replace(example, cells=cells), result | {"document": number}


def _with_passage(example: Example, cells: dict[str, Any], start: int, end: int) -> dict[str, Any]:
    """Where the text is several columns, each keeps its share of the passage."""
    if not example.text_columns:
        return {k: example.text[start:end] if x == example.text else x for k, x in cells.items()}
    shares, offset = {}, 0
    for column, text in zip(example.text_columns, example.text_parts, strict=False):
        shares[column] = text[max(start - offset, 0) : max(end - offset, 0)]
        offset += len(text) + len(COLUMN_SEPARATOR)
    return cells | shares


@contextlib.contextmanager
def _writing(path: str) -> Iterator[Any]:
    with files.writing(path) as file:
        if is_gzipped(path):
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                yield packed
        else:
            yield file


def _json_lines(answered: _Answered) -> Iterator[bytes]:
    for example, result in answered:
        [row] = with_ids([example], [result])
        yield json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _write_vectors(file: IO[bytes], vectors: Iterator[list[float]], dtype: str) -> None:
    """Streams through a temporary file, as the header needs the number of rows."""
    shape = (0, 0)
    with tempfile.TemporaryFile() as rows:
        for count, vector in enumerate(vectors, 1):
            rows.write(np.array(vector, dtype).tobytes())
            shape = (count, len(vector))
        np.lib.format.write_array_header_1_0(
            file, {"descr": dtype, "fortran_order": False, "shape": shape}
        )
        rows.seek(0)
        shutil.copyfileobj(rows, file)
