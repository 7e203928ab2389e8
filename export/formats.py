"""Writes a model in each format. `--output` appears only once it is whole and checked."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.sources import read_checkpoint, weight_format
from keras_bert.cli.options import accepts, keywords
from keras_bert.errors import InputError
from keras_bert.io import files, outputs
from keras_bert.pipelines import keras_files, loading
from keras_bert.text.tokenizer import BertTokenizer

from . import check, saved_model, tflite, trimming
from .options import CommonOptions, ExportOptions, SavedModelOptions, TFLiteOptions
from .own_model import OwnModel

_MEDIAPIPE_LENGTH = 128  # Where the model stores none; every text costs the whole length.
_FOR_OWN_MODELS = {
    *("model", "output", "overwrite", "format", "quantize"),
    *("pairs", "max_seq_length", "max_text_bytes"),
}


@accepts(SavedModelOptions)
def to_saved_model(
    model: files.Path | keras.Model,
    output: files.Path,
    *,
    tokenizer: BertTokenizer | None = None,
    **options: Any,
) -> check.Report:
    """Writes a SavedModel at exactly `output`, and returns how it compares with `model`.

    `model` is whatever `load` opens, or a Keras model built on our encoder. `tokenizer` goes with
    such a model, and defaults to its encoder's.
    """
    options |= {"model": _name(model), "output": output}
    return _export(model, tokenizer, ExportOptions(format="saved_model", **options))


@accepts(TFLiteOptions)
def to_tflite(
    model: files.Path | keras.Model,
    output: files.Path,
    *,
    tokenizer: BertTokenizer | None = None,
    **options: Any,
) -> check.Report:
    """Writes a `.tflite` file, and returns how it compares with `model`. See `to_saved_model`."""
    options |= {"model": _name(model), "output": output}
    return _export(model, tokenizer, ExportOptions(format="tflite", **options))


@keywords(ExportOptions)
def run(options: ExportOptions) -> None:
    """Does what `keras-bert export` does."""
    print(f"{options.output}: {_export(options.model, None, options)}")


def _export(model: Any, tokenizer: BertTokenizer | None, options: ExportOptions) -> Any:
    chosen = format_of(options)
    return chosen.write(_source(options, model, tokenizer, is_folder=chosen.is_folder), options)


def _name(model: files.Path | keras.Model) -> str:
    return f"The Keras model {model.name}" if isinstance(model, keras.Model) else os.fspath(model)


def _source(
    options: CommonOptions,
    model: Any,
    tokenizer: BertTokenizer | None = None,
    *,
    is_folder: bool = True,
) -> Checkpoint | OwnModel:
    inputs = options.model, options.check_file, options.trim_vocabulary_to
    outputs.check_output(
        options.output, overwrite=options.overwrite, inputs=inputs, is_folder=is_folder
    )
    if keras_files.is_keras_file(options.model):
        model = keras_files.read_model(options.model)
    if not isinstance(model, keras.Model):
        if loading.is_export(model):
            raise InputError(f"{model} is not a model folder. Name the one that it came from.")
        checkpoint = read_checkpoint(model, vocabulary=tokenizer.vocabulary if tokenizer else None)
    elif keras_files.is_ours(model):
        checkpoint = model.to_checkpoint().replace(source=options.model)
    else:
        _refuse_pipeline_options(options)
        return OwnModel(model, tokenizer, bool(options.pairs), options.max_seq_length)
    if tokenizer is not None:
        settings = checkpoint.settings.updated(max_seq_length=tokenizer.max_length)
        checkpoint = checkpoint.replace(vocabulary=tokenizer.vocabulary, settings=settings)
    return loading.with_options(checkpoint, options)


def _refuse_pipeline_options(options: CommonOptions) -> None:
    for field in dataclasses.fields(options):
        if field.name not in _FOR_OWN_MODELS and getattr(options, field.name) != field.default:
            raise InputError(
                f"--{field.name} is for the models of keras-bert's own tasks. A Keras model of "
                "yours is exported as it is: leave that out."
            )


def _to_saved_model(source: Checkpoint | OwnModel, options: SavedModelOptions) -> check.Report:
    if isinstance(source, OwnModel):
        if options.quantize != "none":
            raise InputError("A model of yours keeps its own dtype. Leave out --quantize.")
        return saved_model.export_own(source, options)
    source, recut = trimming.trimmed(source, options)
    # A signature's inputs are fixed, so a model that takes either is served single texts.
    settings = source.settings.replace(pairs=bool(source.settings.pairs))
    report = saved_model.export(loading.pipeline_of(source.replace(settings=settings)), options)
    return dataclasses.replace(report, recut=recut)


def _to_tflite(source: Checkpoint | OwnModel, options: TFLiteOptions) -> check.Report:
    if isinstance(source, OwnModel):
        return tflite.export_own(source, options)
    source, recut = trimming.trimmed(source, options)
    settings = source.settings.updated(max_seq_length=options.tflite_length)
    if options.mediapipe and not settings.max_seq_length:
        settings = settings.replace(max_seq_length=min(_MEDIAPIPE_LENGTH, source.config.max_length))
    pipeline = loading.pipeline_of(source.replace(settings=settings))
    del source  # The converter needs the memory.
    return dataclasses.replace(tflite.export(pipeline, options), recut=recut)


def _to_weights(source: Checkpoint | OwnModel, options: ExportOptions) -> str:
    name = str(options.format)
    if isinstance(source, OwnModel):
        raise InputError(f"--format={name} can't hold your own layers. Export the encoder alone.")
    source, recut = trimming.trimmed(source, options)
    # Going through the model refuses weights that aren't whole, and drops those of other heads.
    model = loading.PIPELINES[source.task].trained_model(source)
    checkpoint = model.to_checkpoint().replace(source=source.source)
    tensors = checkpoint.tensors
    with outputs.publishing(options.output) as folder:
        weight_format(name).write(checkpoint, folder)
        written = read_checkpoint(folder).tensors
        # A KerasHub preset can't hold every head, and says so as it is written.
        for tensor in tensors.keys() & written.keys() if name == "keras_hub" else tensors:
            if not np.array_equal(tensors[tensor], written.get(tensor, np.nan)):
                raise InputError(f"{tensor} changed in the {name} format. Nothing was written.")
    return (
        f"{len(tensors.keys() & written.keys())} tensors, read back identical{check.of_trim(recut)}"
    )


@dataclasses.dataclass(frozen=True)
class ExportFormat:
    """One value of `--format`."""

    name: str
    write: Callable[[Checkpoint | OwnModel, ExportOptions], object]
    is_folder: bool = True
    quantizations: tuple[str, ...] = ("none",)
    flags: tuple[str, ...] = ()  # Those that some other format refuses.


FORMATS = {
    row.name: row
    for row in (
        ExportFormat(
            "saved_model",
            _to_saved_model,
            quantizations=("none", "bfloat16", "float16"),
            flags=("max_text_bytes", "max_windows", "max_masks"),
        ),
        ExportFormat(
            "tflite",
            _to_tflite,
            is_folder=False,
            quantizations=("none", "float16", "int8"),
            flags=("tflite_length", "mediapipe"),
        ),
        *(ExportFormat(name, _to_weights) for name in ("huggingface", "google", "keras_hub")),
    )
}


def format_of(options: ExportOptions) -> ExportFormat:
    """Returns the chosen format, and refuses the flags that would have no effect on it."""
    by_suffix = "tflite" if options.output.endswith(".tflite") else "saved_model"
    chosen = FORMATS[options.format or by_suffix]
    if options.quantize not in chosen.quantizations:
        able = (x.name for x in FORMATS.values() if options.quantize in x.quantizations)
        raise InputError(f"--quantize={options.quantize} needs --format={' or '.join(able)}.")
    for flag in options.given():
        able = [x.name for x in FORMATS.values() if flag in x.flags]
        if able and flag not in chosen.flags:
            raise InputError(f"--{flag} needs --format={' or '.join(able)}.")
    return chosen
