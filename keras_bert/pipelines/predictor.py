"""What `load` returns, whatever runs the model. This module loads no TensorFlow."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from keras_bert import task_specs
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.tables.sources import Source, TableOptions, as_source
from keras_bert.data.tables.writing import with_results
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.quiet import import_quietly
from keras_bert.io.text_files import read_json

if TYPE_CHECKING:
    from keras_bert.data.readers.texts import Example
    from keras_bert.evaluation.report import Report
    from keras_bert.pipelines.pipeline import Pipeline

# One text, or a list, array, tensor or column of them. Multiple choice has lists of endings.
Texts = str | bytes | Iterable[Any]
Result = dict[str, Any]
TableT = TypeVar("TableT", bound=Iterable[Any])


class Predictor:
    """A model that answers texts.

    Attributes:
        task: what it does, such as "classification".
        settings: how it treats texts, and its labels and thresholds.
        source: the path or hub name that it was opened from.
    """

    text_inputs: tuple[str, ...] = ("text",)  # The names of `predict`'s arguments, as served.
    gives_vectors = False

    def __init__(self, settings: Settings, source: str | None) -> None:
        self.task, self.settings, self.source = str(settings.task), settings, source

    @property
    def labels(self) -> list[str]:
        """A classifier's labels or a tagger's tags, in the order of the model's outputs."""
        return list(self.settings.labels)

    @property
    def pairs(self) -> bool | None:
        """Whether it reads a table's second text. None: it does if there is one."""
        return False

    @property
    def graph(self) -> "Pipeline":
        """The model in TensorFlow, which shows its tokens and raw outputs."""
        raise NotImplementedError

    @functools.cached_property
    def report(self) -> "Report | None":
        """The figures that `train` or `distill` stored. A notebook shows them as the page."""
        if not (self.source and files.exists(path := files.join(self.source, "report.json"))):
            return None
        return import_quietly("keras_bert.evaluation.report").Report(read_json(path))

    def predict(
        self, texts: Texts, text_pairs: Texts | None = None, *, top_k: int | None = None
    ) -> list[Result]:
        """Returns one result for each text, in order.

        `top_k` keeps that many of a classifier's scores or of a mask's tokens, the best first.
        """
        raise NotImplementedError

    def predict_table(
        self, table: TableT, *, top_k: int | None = None, **table_options: str | None
    ) -> TableT:
        """Returns a DataFrame, an Arrow table or a list of dicts, with the results as new columns.

        They are the columns of `keras-bert predict`'s CSV files. The keywords are the flags for
        tables, such as `text_column`.
        """
        if isinstance(table, str | os.PathLike):
            raise InputError(f"{table} is a path. Pass a table, or use `keras-bert predict`.")
        options = TableOptions(**table_options)  # type: ignore[arg-type]
        inputs = import_quietly("keras_bert.data.readers.inputs")
        rows = list(inputs.read_inputs(as_source(table), options, self.text_inputs, self.pairs))
        results = self.predict(*columns_of(rows), top_k=top_k) if rows else []
        return with_results(table, results, ranked=top_k is not None)

    def embed(self, texts: Texts, *, prompt: str | None = None) -> np.ndarray:
        """Returns an embedder's vectors as a float32 array, [texts, width].

        `prompt` names one of the model's prompts. "query" and "document" suit every model.
        """
        raise InputError(
            f'This is a {self.task} model. For vectors, load it with task="embedding".'
        )

    def evaluate(self, path: Source, **table_options: str | None) -> dict[str, float]:
        """Returns the task's metrics on a labelled file, DataFrame, Arrow table or list of dicts.

        The keywords are the flags for tables, such as `text_column` and `encoding`.
        """
        options = TableOptions(**table_options)  # type: ignore[arg-type]
        return task_specs.evaluate(self, as_source(path), options)


def columns_of(rows: Sequence["Example"]) -> tuple[list[str], list[Any] | None]:
    """Returns rows as the arguments of `predict`."""
    pairs = [row.text_pair for row in rows]
    return [row.text for row in rows], None if None in pairs else pairs
