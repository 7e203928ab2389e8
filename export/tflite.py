"""One self-contained TFLite file: the graph, with a zip of its vocabulary and settings appended."""

import contextlib
import json
import zipfile
from collections.abc import Iterable, Sequence

import keras
import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert import lite
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.engines.conversion import converted, signature, weights_of
from keras_bert.engines.engine import Forward, LiteEngine
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.quiet import first_look
from keras_bert.pipelines import bundle
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.text.for_apps import files_for_apps
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors

from . import check, float16, int4, int8, mediapipe
from .options import ExportOptions
from .own_model import OwnModel
from .signatures import ClientSignature

# Each signature's function and inputs, by its name.
Graphs = dict[str, tuple[Forward, dict[str, tf.TensorSpec]]]

_FLOAT16_ERROR = 0.1  # Rounding alone costs about 0.01, and an overflow about 1.
_MEDIAPIPE_LENGTH = 128  # For a model that stores none. Every text costs the whole length.


def settings(model: Checkpoint, options: ExportOptions) -> Settings:
    if options.tflite_length and options.max_seq_length not in (None, options.tflite_length):
        raise InputError("--tflite_length is the longest sequence too. Leave out --max_seq_length.")
    length = options.tflite_length or model.settings.max_seq_length
    if options.mediapipe and not length:
        length = min(_MEDIAPIPE_LENGTH, model.config.max_length)
    kept = model.settings.without_scope("MediaPipe") if options.mediapipe else model.settings
    return kept.replace(max_seq_length=length)


def write(pipeline: Pipeline, path: str, options: ExportOptions) -> None:
    def forward(inputs: Tensors) -> Tensors:
        outputs = pipeline.forward(pipeline.model, inputs)
        return {"probability": tf.nn.softmax(outputs["logits"])} if options.mediapipe else outputs

    if options.mediapipe:
        mediapipe.check_suits(pipeline)
    is_fixed = options.mediapipe or options.tflite_length
    rows, length = (1, pipeline.max_length) if is_fixed else (None, None)
    specs = {
        name: tf.TensorSpec([rows, length if name in TOKEN_INPUTS else None], tf.int32, name)
        for name in pipeline.id_inputs
    }

    samples = check.single_rows(pipeline, pipeline.sample_inputs(check.TEXTS))
    graphs: Graphs = {"serving_default": (forward, specs)}
    stored = bundle.to_files(pipeline.vocabulary, pipeline.settings)
    if options.signature:  # `lite` then runs the second signature, which shares the weights.
        client = ClientSignature(pipeline, options.signature)
        graphs["serving_default"] = client.forward, client.specs(rows=rows, length=length)
        graphs["serving_token_ids"] = forward, specs
        # An older `lite` knows only the first signature, and so must refuse the file.
        stored["settings.json"] = json.dumps(pipeline.settings.to_dict(3), indent=2).encode()
    batches = int4.calibration_batches(pipeline, options) if options.quantize == "int4" else []
    content = _convert(pipeline.model, graphs, samples, options.quantize, batches)
    stored |= files_for_apps(pipeline.tokenizer, keep_mask=pipeline.answers_with_tokens)
    if options.mediapipe:  # It maps its files straight from the disk, so they stay uncompressed.
        _save(path, mediapipe.with_metadata(content), stored, zipfile.ZIP_STORED)
    else:
        _save(path, content, stored)


def verify(written: check.Written) -> list[str]:
    """Asks the file through `lite`, which serves it, and then in float16 arithmetic."""
    model, path, content = written.model, written.path, files.read_bytes(written.path)
    # Under int8, a deep model's outputs shift with its batch. So both sides run single sequences.
    engine = LiteEngine(content, path, most_tokens=1)
    serving: lite.Model | Pipeline = type(model)(model.vocabulary, written.saved.settings, engine)
    if model.task in lite.TASKS:  # A task from outside the library has no code there.
        stored = lite.stored.read_files(content, path)
        serving = lite.TASKS[model.task](
            lite.stored.read_settings(stored, path), lite.Tokenizer(stored), engine.interpreter
        )
    with first_look():
        served = serving.predict(*(x.numpy() for x in written.texts.values()))
    check.verify(written, engine, served)
    batch, options = written.batch(), written.options
    if options.signature:
        rows = (tf.nest.map_structure(tf.constant, row) for row in engine.single_rows(batch))
        ask = engine.interpreter.runner("serving_default")
        ClientSignature(model, options.signature).verify(ask, rows, options.quantize)
    return [_verify_float16(content, engine, batch, options.quantize)]


def export_own(model: OwnModel, path: str, options: ExportOptions) -> check.Report:
    source = model.without_tokenizer()
    stored = bundle.to_files(source.tokenizer.vocabulary, source.settings)
    samples = map(source.tokenized, source.single_samples())
    graphs: Graphs = {"serving_default": (source.forward, source.specs)}
    graph = _convert(source.model, graphs, samples, options.quantize)
    _save(path, graph, stored | files_for_apps(source.tokenizer))
    engine = LiteEngine(content := files.read_bytes(path), path)
    report = source.compare(lambda x: engine(source.tokenized(x)), path, options.quantize)
    note = _verify_float16(content, engine, source.tokenized(source.samples()), options.quantize)
    return report.replace(notes=(note,))


def _verify_float16(content: bytes, engine: LiteEngine, inputs: Tensors, quantize: str) -> str:
    """Runs a padded batch. It returns a note for the report, and warns of an overflow."""
    rows, key = engine.single_rows(inputs), engine.interpreter.signature
    in_float32 = engine.interpreter.runner(key)
    expected = [in_float32(**row) for row in rows]
    found = float16.run(content, key, rows, expected[0]) or expected
    pairs = [(old[k], new[k]) for old, new in zip(expected, found, strict=True) for k in old]
    if all(np.array_equal(*pair) for pair in pairs):
        return "float16 arithmetic is unchecked, as LiteRT can't run it on this machine"
    # Under int8, rounding also moves activations to other steps.
    if (error := check.padded_error(pairs)) <= max(_FLOAT16_ERROR, check.BOUNDS[quantize].error):
        return f"float16 arithmetic changes the raw outputs by {error:.2g}"
    logging.warning(
        "This model gives wrong answers in float16 arithmetic, which a phone's GPU uses by "
        "default: its activations overflow. Run the file on the CPU, or set the delegate to "
        "float32."
    )
    return "it can't run in float16 arithmetic"


def _convert(
    model: keras.Model,
    graphs: Graphs,
    samples: Iterable[Tensors],
    quantize: str,
    batches: Sequence[Tensors] = (),
) -> bytes:
    """`samples` and int4's calibration `batches` are inputs of the last of `graphs`."""
    forward, _ = [*graphs.values()][-1]
    prepared: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if quantize == "int8":
        prepared = int8.prepared(model, forward, samples)
    elif quantize == "int4":
        prepared = int4.prepared(model, forward, samples, batches)
    with prepared:
        functions = [signature(*graph, name) for name, graph in graphs.items()]
    converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, weights_of(model))
    if quantize != "none":
        # int8 weights with a scale for each unit. Activations are quantised token by token.
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    content = converted(converter)
    return int4.packed(content) if quantize == "int4" else content


def _save(
    path: str, graph: bytes, stored: dict[str, bytes], compression: int = zipfile.ZIP_DEFLATED
) -> None:
    files.write_bytes(path, graph)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in stored.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
