"""Opens a model folder, a `.keras` file, a SavedModel or a TFLite file as a pipeline."""

import os
from typing import Any

import keras
import tensorflow as tf
from absl import logging

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.loader import layers_of
from keras_bert.engines.engine import Engine, LiteEngine, SavedModelEngine
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import parse_json
from keras_bert.lite.stored import read_files
from keras_bert.pipelines import bundle
from keras_bert.pipelines.options import EngineOptions, PipelineOptions
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import lite_errors


def is_export(path: files.Path) -> bool:
    """Any other SavedModel, such as TF Hub's, is read for its weights."""
    if files.is_folder(path):
        return files.exists(files.join(path, bundle.SAVED_MODEL_FOLDER))
    is_weights = os.fspath(path).endswith((".index", ".safetensors", ".bin", ".h5"))
    return os.fspath(path).endswith(".tflite") or (files.exists(path) and not is_weights)


def open_pipeline(
    path: files.Path, options: PipelineOptions, engine: EngineOptions | None = None
) -> Pipeline:
    if is_export(path) and not is_keras_file(path):
        if engine:
            engine.refuse(["precision"], "on an export, whose --quantize has fixed it")
        return open_export(os.fspath(path), options, engine.batch_size if engine else None)
    checkpoint = (_keras_checkpoint if is_keras_file(path) else read_checkpoint)(path)
    return pipeline_of(with_options(checkpoint, options), os.fspath(path), engine)


def pipeline_of(
    checkpoint: Checkpoint, source: str | None = None, engine: EngineOptions | None = None
) -> Pipeline:
    """Without `engine`, it computes in float32 on any device, as thresholds and exports need."""
    return task_specs.pipeline_class(checkpoint.task).of_checkpoint(checkpoint, source, engine)


def with_options(checkpoint: Checkpoint, options: PipelineOptions) -> Checkpoint:
    if options.task is None or not task_specs.pipeline_class(options.task).takes_any_model:
        checkpoint.require_whole_model()
    checkpoint.warn_of_unread_head()
    stored, task = checkpoint.settings, options.task or checkpoint.task
    if options.task is None and task_specs.pipeline_class(task).gives_vectors:
        is_used = checkpoint.config.family.is_in_encoder
        if head := [x for x in checkpoint.tensors if not (is_used(x) or x.startswith("dense."))]:
            message = "%s has a head (%s) that is not applied, so it answers with embeddings."
            logging.warning(message, checkpoint.source, layers_of(sorted(head)))
    if stored.task not in (None, task):
        if not task_specs.pipeline_class(task).takes_any_model:
            raise InputError(
                f"{checkpoint.source} has no trained head for {task}: its task is {stored.task}. "
                "Fine-tune it first, or choose a fine-tuned model."
            )
        stored = type(stored)()
    settings = options.applied_to(stored).replace(task=task)
    return checkpoint.replace(settings=settings)


def open_export(path: str, options: PipelineOptions, batch_size: int | None = None) -> Pipeline:
    is_saved_model = files.is_folder(path)
    if is_saved_model:
        folder = files.join(path, bundle.SAVED_MODEL_FOLDER)
        names = files.list_folder(folder)
        stored = {name: files.read_bytes(files.join(folder, name)) for name in names}
    else:
        content = files.read_bytes(path)
        with lite_errors():
            stored = read_files(content, path)
    vocabulary, exported = bundle.from_files(stored, path)

    if not task_specs.is_known(str(exported.task)):
        raise InputError(
            f"{path} was exported from {exported.task}, for which keras-bert has no pipeline. "
            f"Open it with {'tf.saved_model.load' if is_saved_model else 'LiteRT'}."
        )
    settings = options.applied_to_export(exported, path)
    with lite_errors():
        engine = (
            _saved_model_engine(path, batch_size) if is_saved_model else LiteEngine(content, path)
        )
    if bundle.LIMITS in stored:
        engine.limits = parse_json(stored[bundle.LIMITS].decode(), path)
    return task_specs.pipeline_class(str(settings.task))(vocabulary, settings, engine, path)


def _saved_model_engine(path: str, batch_size: int | None) -> Engine:
    try:
        return SavedModelEngine(path, batch_size)
    except (tf.errors.OpError, OSError, ValueError, IndexError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{path} is damaged ({cause}). Export the model again.") from None


def is_keras_file(path: files.Path) -> bool:
    return os.fspath(path).endswith(".keras") and not files.is_folder(path)


def is_ours(model: Any) -> bool:
    """Whether a model is one of this library's, and so is no more than its checkpoint."""
    return type(model).__module__.startswith("keras_bert.models.")


def read_keras_model(path: files.Path) -> Any:
    files.reading(path).close()
    try:
        return keras.saving.load_model(os.fspath(path), compile=False)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, OSError) as error:
        raise InputError(
            f"Keras can't open {path} ({str(error).splitlines()[0][:200]}). If it has layers of "
            "your own, open it in Python and pass the model to keras_bert.export."
        ) from None


def _keras_checkpoint(path: files.Path) -> Checkpoint:
    if not is_ours(model := read_keras_model(path)):
        raise InputError(
            f"{path} holds a Keras model of your own, whose task keras-bert can't know. Open it "
            "with keras.saving.load_model, or serve it with `keras-bert export`."
        )
    return model.to_checkpoint().replace(source=os.fspath(path))
