"""What `load` returns, whatever runs the model. This module loads no TensorFlow."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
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
from keras_bert.lite import InputError as LiteError
from keras_bert.lite import prompts
from keras_bert.lite.model import as_texts
from keras_bert.lite.passages import Cutter, VectorType, embed_passages
from keras_bert.lite.tokenizer import Tokenizer

if TYPE_CHECKING:
    from keras_bert.data.readers.texts import Example
    from keras_bert.evaluation.report import Report
    from keras_bert.pipelines.pipeline import Pipeline

# One text, or a list, array, tensor or column of them. Multiple choice has lists of endings.
Texts = str | bytes | Iterable[Any]
Result = dict[str, Any]
TableT = TypeVar("TableT", bound=Iterable[Any])

# Every embedder answers to these two names. Each stands for the first of its list that the model
# has, or else for no prompt.


def prompt_text(settings: Settings, name: str | None) -> str:
    with lite_errors():
        return prompts.text_of(settings.prompts, name)


@contextlib.contextmanager
def lite_errors() -> Iterator[None]:
    """`lite` imports nothing of ours, and so has an exception of its own."""
    try:
        yield
    except LiteError as error:
        raise InputError(str(error)) from None


class Predictor:
    """A model that answers texts.

    Attributes:
        task: what it does, such as "classification".
        settings: how it treats texts, and its labels and thresholds.
        source: the path or hub name that it was opened from.
    """

    text_inputs: tuple[str, ...] = ("text",)  # The names of `predict`'s arguments, as served.
    gives_vectors = False
    max_length: int  # The most tokens in one pass of the model.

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
    def lite_tokenizer(self) -> Tokenizer:
        """Counts the tokens of one short text far sooner than a call to TensorFlow can."""
        for_apps = import_quietly("keras_bert.text.for_apps")
        return Tokenizer(for_apps.tokenizer_files(self.graph.vocabulary))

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

    def explain(
        self, texts: Texts, text_pairs: Texts | None = None, *, label: str | None = None
    ) -> list[Result]:
        """Returns a classifier's `label` for each text, and the `words` with their weights in it.

        A weight is how far the label's log-odds fall without that word. `label` asks about another
        label than the answer.
        """
        raise InputError(
            f"Only a classifier explains its answers, and this is a {self.task} model."
        )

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
        rows = list(inputs.read_inputs(as_source(table), options, self))
        results = self.predict(*columns_of(rows), top_k=top_k) if rows else []
        return with_results(table, results, ranked=top_k is not None)

    def embed(
        self, texts: Texts, *, prompt: str | None = None, vector_type: VectorType = "float32"
    ) -> np.ndarray:
        """Returns an embedder's vectors as an array, [texts, width].

        `prompt` names one of the model's prompts. "query" and "document" suit every model.
        Compare "int8" vectors by cosine. "binary" ones hold eight dimensions in each uint8, and
        are compared by Hamming distance.
        """
        raise InputError(
            f'This is a {self.task} model. For vectors, load it with task="embedding".'
        )

    def embed_passages(
        self,
        documents: Texts,
        *,
        prompt: str | None = None,
        passage_length: int | None = None,
        vector_type: VectorType = "float32",
    ) -> list[Result]:
        """Cuts documents at paragraphs and sentences, and embeds each passage.

        A result's `embedding` is that of `documents[document][start:end]`. `passage_length` is the
        most tokens that the model reads of one: 128, unless the model's own length is less. With
        no prompt chosen here, the one for documents stands in for none or for that of queries.
        """
        with lite_errors():
            numbered = enumerate(as_texts(documents))
        return list(self.stream_passages(numbered, prompt, passage_length, vector_type))

    def stream_passages(
        self,
        documents: Iterable[tuple[object, str]],
        prompt: str | None,
        passage_length: int | None,
        vector_type: VectorType,
    ) -> Iterator[Result]:
        """Yields the results of `embed_passages`. Each document comes after its name."""
        if prompt is None:
            prompt = "document" if self.settings.prompt in (None, "query") else self.settings.prompt
        embed = functools.partial(self.embed, prompt=prompt, vector_type=vector_type)
        embed([])  # Another kind of model, or a wrong keyword, is refused at once.
        return embed_passages(documents, self.cutter(passage_length, prompt), embed)

    def cutter(self, passage_length: int | None, prompt: str) -> Cutter:
        words = prompt_text(self.settings, prompt)
        with lite_errors():
            return Cutter.of_model(self.lite_tokenizer, self.max_length, passage_length, words)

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
