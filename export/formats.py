"""The table of export formats, and the rows that are other libraries' weight formats."""

import dataclasses
from collections.abc import Callable

import numpy as np

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import WEIGHT_FORMATS, read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError
from keras_bert.io import files, outputs
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.pipelines.pipeline import Pipeline

from . import saved_model, tflite
from .check import Report, Written
from .options import ExportOptions
from .own_model import OwnModel


@dataclasses.dataclass(frozen=True)
class ExportFormat:
    """One value of `--format`."""

    name: str
    write: Callable[[Pipeline, str, ExportOptions], None]
    # Raises unless what was written computes the model. It returns notes for the report.
    verify: Callable[[Written], list[str]]
    # Writes and checks a user's own Keras model, if the format can hold one.
    export_own: Callable[[OwnModel, str, ExportOptions], Report] | None = None
    # Returns the model's settings with those that the format fixes.
    settings: Callable[[Checkpoint, ExportOptions], Settings] = lambda model, _: model.settings
    is_folder: bool = True
    quantizations: tuple[str, ...] = ("none",)
    flags: tuple[str, ...] = ()  # The formats that don't list a flag refuse it.


def _write_weights(pipeline: Pipeline, folder: str, options: ExportOptions) -> None:
    # Going through the model refuses incomplete weights, and drops those of other heads.
    checkpoint = pipeline.model.to_checkpoint().replace(source=options.model)
    write = WEIGHT_FORMATS[str(options.format)].write
    assert write is not None
    write(checkpoint, folder)


def _write_model_folder(pipeline: Pipeline, folder: str, options: ExportOptions) -> None:
    """Our own format, and so the only one that carries the record of trained rows."""
    _write_weights(pipeline, folder, options)
    if (record := LearntRows.of(options.model)) != LearntRows(is_complete=False):
        files.write_bytes(files.join(folder, outputs.LEARNT_ROWS), record.to_json(folder).encode())


def _verify_weights(written: Written) -> list[str]:
    options, stored = written.options, read_checkpoint(written.path)
    tensors = written.model.model.to_checkpoint().tensors
    is_whole = WEIGHT_FORMATS[str(options.format)].holds_every_head
    kept = tensors.keys() if is_whole else tensors.keys() & stored.tensors.keys()
    for name in kept:
        if not np.array_equal(tensors[name], stored.tensors.get(name, np.nan)):
            raise InputError(f"{name} changed in the {options.format} format. Nothing was written.")
    for flag in options.changed(PipelineOptions.names()):
        if getattr(stored.settings, flag) != getattr(options, flag):
            raise InputError(f"--format={options.format} can't store --{flag}. Leave it out.")
    return [f"{len(kept)} tensors, read back identical"]


FORMATS = {
    row.name: row
    for row in (
        ExportFormat(
            "saved_model",
            saved_model.write,
            saved_model.verify,
            saved_model.export_own,
            saved_model.settings,
            quantizations=("none", "bfloat16", "float16"),
            flags=("signature", "max_text_bytes", "max_windows", "max_masks"),
        ),
        ExportFormat(
            "tflite",
            tflite.write,
            tflite.verify,
            tflite.export_own,
            tflite.settings,
            is_folder=False,
            quantizations=("none", "float16", "int8", "int4"),
            flags=("signature", "tflite_length", "mediapipe", "calibration_file"),
        ),
        ExportFormat("huggingface", _write_model_folder, _verify_weights),
        ExportFormat("google", _write_weights, _verify_weights),
        ExportFormat("keras_hub", _write_weights, _verify_weights),
    )
}


def format_of(options: ExportOptions) -> ExportFormat:
    """Returns the chosen format, and refuses the flags that would have no effect."""
    by_suffix = "tflite" if options.output.endswith(".tflite") else "saved_model"
    chosen = FORMATS[options.format or by_suffix]
    if options.quantize not in chosen.quantizations:
        able = [x.name for x in FORMATS.values() if options.quantize in x.quantizations]
        raise InputError(f"--quantize={options.quantize} needs --format={' or '.join(able)}.")
    for flag in options.changed(ExportOptions.names()):
        able = [x.name for x in FORMATS.values() if flag in x.flags]
        if able and flag not in chosen.flags:
            raise InputError(f"--{flag} needs --format={' or '.join(able)}.")
    if not options.trim_vocabulary_to:
        options.refuse(["trim_margin"], "without --trim_vocabulary_to")
        if not (options.check_file or options.calibration_file):
            options.refuse(TableOptions.names(), "without --check_file or --trim_vocabulary_to")
    if options.quantize != "int4":
        options.refuse(["calibration_file"], "without --quantize=int4")
    elif options.mediapipe:
        raise InputError("MediaPipe's runtime isn't known to read int4. Pass --quantize=int8.")
    if options.mediapipe:
        options.refuse(["signature"], "with --mediapipe, which has a signature of its own")
    if options.signature and options.trim_vocabulary_to:
        raise InputError(
            "The clients of --signature send the ids of the whole vocabulary, which trimming "
            "renumbers. Leave out --trim_vocabulary_to."
        )
    return chosen
