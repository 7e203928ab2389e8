"""The steps of every export. `--output` appears only once it is whole and has passed the check."""

import dataclasses
import os
from typing import Literal

import keras
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import NEVER_CONFIDENT, Settings
from keras_bert.cli.options import InputModel, OutputPath, keywords, option, required
from keras_bert.errors import InputError
from keras_bert.io import files, outputs
from keras_bert.pipelines import loading
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.text.tokenizer import BertTokenizer

from . import comparison, trimming
from .check import Report, Written
from .formats import ExportFormat, format_of
from .options import CommonOptions, ExportOptions, SavedModelOptions, TFLiteOptions
from .own_model import OwnModel
from .signatures import expected_task, warn_of_missing_outputs

# The flags that apply to a user's own Keras model.
_OWN_FLAGS = {
    *("model", "output", "overwrite", "format", "quantize"),
    *("pairs", "max_seq_length", "max_text_bytes"),
}


@dataclasses.dataclass(frozen=True)
class _Arguments(CommonOptions):
    model: InputModel = required("Whatever `load` opens, or a Keras model built on our encoder.")
    output: OutputPath = required("Where to write, exactly.")
    _: dataclasses.KW_ONLY
    tokenizer: BertTokenizer | None = option(
        None, "It goes with a Keras model, and defaults to its encoder's.", is_flag=False
    )

    def export(self, format: Literal["saved_model", "tflite"]) -> Report:
        flags = {field.name: getattr(self, field.name) for field in self.flags()}
        flags.update(model=_name(self.model), format=format)
        return _export(self.model, self.tokenizer, ExportOptions(**flags))


@dataclasses.dataclass(frozen=True)
class _SavedModelArguments(_Arguments, SavedModelOptions):
    pass


@dataclasses.dataclass(frozen=True)
class _TFLiteArguments(_Arguments, TFLiteOptions):
    pass


@keywords(_SavedModelArguments)
def to_saved_model(arguments: _SavedModelArguments) -> Report:
    """Writes a SavedModel at exactly `output`, and returns how it compares with `model`."""
    return arguments.export("saved_model")


@keywords(_TFLiteArguments)
def to_tflite(arguments: _TFLiteArguments) -> Report:
    """Writes a `.tflite` file at exactly `output`, and returns how it compares with `model`."""
    return arguments.export("tflite")


@keywords(ExportOptions)
def run(options: ExportOptions) -> Report:
    """Does what `keras-bert export` does, and returns the figures that it prints."""
    report = _export(options.model, None, options)
    print(f"{options.output}: {report}")
    return report


def _name(model: files.Path | keras.Model) -> str:
    return f"The Keras model {model.name}" if isinstance(model, keras.Model) else os.fspath(model)


def _export(
    model: files.Path | keras.Model, tokenizer: BertTokenizer | None, options: ExportOptions
) -> Report:
    chosen = format_of(options)
    options.check_output(is_folder=chosen.is_folder)
    staged = outputs.publishing if chosen.is_folder else files.staged
    if loading.is_keras_file(options.model):
        model = loading.read_keras_model(options.model)
    if isinstance(model, keras.Model) and not loading.is_ours(model):
        own = _own_model(model, tokenizer, options)
        if chosen.export_own is None:
            raise InputError(
                f"--format={chosen.name} can't hold your own layers. Export the encoder alone."
            )
        with staged(options.output) as path:
            return chosen.export_own(own, path, options)

    named = _read(model, tokenizer, options.model)
    if options.signature:
        warn_of_missing_outputs(named, options.signature)
        task = options.task or expected_task(named.task, options.signature)
        options = dataclasses.replace(options, task=task)
    checkpoint = _with_changes(named, chosen, options)
    if checkpoint.settings.confidence_threshold == NEVER_CONFIDENT:
        logging.warning(
            "%s missed its precision target, so no answer of the export will be confident. Train "
            "it to a lower --target_precision, or pass --confidence_threshold.",
            named.source,
        )
    original = _source_settings(named, checkpoint.settings, options)
    is_altered = bool(options.trim_vocabulary_to) or original != checkpoint.settings
    if options.trim_vocabulary_to:
        checkpoint = trimming.trimmed(checkpoint, options)
    pipeline, vocabulary = loading.pipeline_of(checkpoint), named.required_vocabulary()
    del named, checkpoint  # The TFLite converter needs the memory.
    sample, recut = comparison.Sample.read(pipeline, options), None
    if options.trim_vocabulary_to and options.check_file:
        texts = tf.nest.flatten(sample.rows)
        recut = trimming.count_recut(vocabulary, pipeline.vocabulary, texts, options)

    with staged(options.output) as path:
        chosen.write(pipeline, path, options)
        saved, source = load(path), pipeline
        notes = chosen.verify(Written(pipeline, saved, path, sample.tensors(pipeline), options))
        if saved.task != pipeline.task:  # The format has no place for the head, and has said so.
            if options.check_file:
                raise InputError(
                    f"--format={chosen.name} drops this model's head, so --check_file has no "
                    "answers to check. Leave it out, or choose another format."
                )
            original, is_altered = saved.settings, True
            sample = comparison.Sample.read(saved.graph, options)
            notes.append("only the encoders are compared")
        if is_altered:
            named = _read(model, tokenizer, options.model)
            source = loading.pipeline_of(named.replace(settings=original))
        report = comparison.compare(source, saved, sample, options, is_altered=is_altered)
        return report.replace(recut=recut, notes=(*report.notes, *notes))


def _read(
    model: files.Path | keras.Model, tokenizer: BertTokenizer | None, name: str
) -> Checkpoint:
    if isinstance(model, keras.Model):
        checkpoint = model.to_checkpoint().replace(source=name)
    elif loading.is_export(model):
        raise InputError(f"{model} is not a model folder. Name the one that it came from.")
    else:
        checkpoint = read_checkpoint(model, vocabulary=tokenizer.vocabulary if tokenizer else None)
    if tokenizer is None:
        return checkpoint
    settings = checkpoint.settings.updated(max_seq_length=tokenizer.max_length)
    return checkpoint.replace(vocabulary=tokenizer.vocabulary, settings=settings)


def _with_changes(named: Checkpoint, chosen: ExportFormat, options: ExportOptions) -> Checkpoint:
    checkpoint = loading.with_options(named, options)
    return checkpoint.replace(settings=chosen.settings(checkpoint, options))


def _source_settings(named: Checkpoint, exported: Settings, options: ExportOptions) -> Settings:
    """Returns the settings of the model that the export is compared with.

    Options such as `--task` and `--truncate_dim` say which answer is wanted, so both models get
    them. Those that change how a text is read are under test, as is any that may break a target.
    """
    stored = named.settings
    shared = ["task", "null_threshold"] if stored.null_threshold is None else ["task"]
    shared.append("confidence_threshold")
    if stored.confidence_threshold is None and stored.scope_threshold is None:
        shared += ["pooling", "normalize", "truncate_dim", "prompt"]
    wanted = PipelineOptions(**{name: getattr(options, name) for name in shared})
    settings = loading.with_options(named, wanted).settings
    # A model that doesn't say whether it reads pairs takes what the export does.
    return settings.replace(pairs=exported.pairs) if settings.pairs is None else settings


def _own_model(
    model: keras.Model, tokenizer: BertTokenizer | None, options: ExportOptions
) -> OwnModel:
    if refused := options.changed(x.name for x in options.flags() if x.name not in _OWN_FLAGS):
        raise InputError(
            f"--{refused[0]} is for the models of keras-bert's own tasks. A Keras model of yours "
            "is exported as it is: leave that out."
        )
    return OwnModel(model, tokenizer, bool(options.pairs), options.max_seq_length)
