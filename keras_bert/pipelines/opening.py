"""`load`, which imports TensorFlow only for a model that needs it."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import InputModel, keywords, required
from keras_bert.io import files
from keras_bert.io.quiet import import_quietly, silenced
from keras_bert.lite import Model, open_model, stored
from keras_bert.lite import tasks as lite_tasks
from keras_bert.lite.passages import VectorType
from keras_bert.lite.tokenizer import Tokenizer
from keras_bert.pipelines.options import EngineOptions, PipelineOptions
from keras_bert.pipelines.predictor import Predictor, Result, Texts, lite_errors

if TYPE_CHECKING:
    from keras_bert.pipelines.pipeline import Pipeline


@dataclasses.dataclass(frozen=True)
class _LoadOptions(PipelineOptions, EngineOptions):
    path: InputModel = required("The model.")


@keywords(_LoadOptions)
def load(options: _LoadOptions) -> Predictor:
    """Opens a hub name, a model folder, a `.keras` file, a SavedModel or a `.tflite` file.

    The result has `predict`, `predict_table`, `embed` and `evaluate`, and can be pickled. The
    keywords, such as `task` and `max_seq_length`, override what the model stores.
    """
    return open_quickly(options.path, options, options)


def open_quickly(
    path: files.Path, options: PipelineOptions, engine: EngineOptions | None = None
) -> Predictor:
    """Without `engine`, a model folder computes in float32."""
    if os.fspath(path).endswith(".tflite") and not files.is_folder(path):
        if engine:
            engine.refuse(EngineOptions.names(), "on a .tflite file")
        return LitePipeline(os.fspath(path), options)
    return _with_tensorflow(os.fspath(path), options, engine)


def _with_tensorflow(
    path: str, options: PipelineOptions, engine: EngineOptions | None = None
) -> "Pipeline":
    return import_quietly("keras_bert.pipelines.loading").open_pipeline(path, options, engine)


class LitePipeline(Predictor):
    """A `.tflite` file as `lite` serves it, without TensorFlow."""

    def __init__(self, path: str, options: PipelineOptions, content: bytes | None = None) -> None:
        self._options, self._content = options, (content := content or files.read_bytes(path))
        with lite_errors(), silenced():  # LiteRT announces its delegate.
            appended = stored.read_files(content, path)
            exported = Settings.from_dict(stored.read_settings(appended, path), path)
            super().__init__(options.applied_to_export(exported, path), path)
            # A task from outside the library has no twin in `lite`.
            self._model: Model | Pipeline = (
                open_model(content, appended, self.settings.to_dict(), path)
                if self.task in lite_tasks.TASKS
                else self.graph
            )
        self.text_inputs = self._model.text_inputs
        self.max_length = int(self.settings.max_seq_length or 0)
        self.gives_vectors = isinstance(self._model, lite_tasks.Embedder)

    def __reduce__(self) -> tuple[Any, ...]:
        return LitePipeline, (self.source, self._options, self._content)

    @property
    def pairs(self) -> bool | None:
        return self._model.pairs

    @functools.cached_property
    def graph(self) -> "Pipeline":
        return _with_tensorflow(str(self.source), self._options)

    @functools.cached_property
    def lite_tokenizer(self) -> Tokenizer:
        return Tokenizer(stored.read_files(self._content, str(self.source)))

    def predict(
        self, texts: Texts, text_pairs: Texts | None = None, *, top_k: int | None = None
    ) -> list[Result]:
        with lite_errors():
            return self._model.predict(texts, text_pairs, top_k=top_k)

    def explain(
        self, texts: Texts, text_pairs: Texts | None = None, *, label: str | None = None
    ) -> list[Result]:
        with lite_errors():
            return self._model.explain(texts, text_pairs, label=label)

    def embed(
        self, texts: Texts, *, prompt: str | None = None, vector_type: VectorType = "float32"
    ) -> np.ndarray:
        if not isinstance(self._model, lite_tasks.Embedder):
            return super().embed(texts)
        with lite_errors():
            return self._model.embed(texts, prompt=prompt, vector_type=vector_type)
