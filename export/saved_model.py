"""A SavedModel for TF Serving: strings in, finished results out."""

import json

import keras
import tensorflow as tf
from absl import logging
from tensorflow_serving.apis import prediction_log_pb2

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.engines.conversion import signature, weights_of
from keras_bert.engines.engine import SavedModelEngine
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.pipelines import bundle
from keras_bert.pipelines.pipeline import Pipeline, Prepared
from keras_bert.text.graph import on_cpu
from keras_bert.text.tensors import Tensors

from . import check
from .columns import TextColumns
from .options import ExportOptions
from .own_model import OwnModel
from .signatures import ClientSignature

_WARMUP = "assets.extra/tf_serving_warmup_requests"


def settings(model: Checkpoint, options: ExportOptions) -> Settings:
    """Inputs are fixed, so a model that also takes pairs is served single texts."""
    return model.settings.replace(pairs=bool(model.settings.pairs))


def write(pipeline: Pipeline, folder: str, options: ExportOptions) -> None:
    # The warm-up requests are stored, so they never hold a user's texts.
    samples = pipeline.sample_inputs(check.TEXTS)
    one, four = ({name: x[:rows] for name, x in samples.items()} for rows in (1, 4))
    prepared = pipeline.prepare(one)
    if "masks" not in pipeline.work_of_rows(prepared):
        options.refuse(["max_masks"], "on a model that fills no masks")
    if options.quantize != "none":
        checkpoint = pipeline.model.to_checkpoint()
        pipeline = pipeline.of_model(pipeline.trained_model(checkpoint, dtype=options.quantize))

    id_specs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in pipeline.id_inputs}
    for_text, columns = _text_signature(options), TextColumns(pipeline.settings.text_columns)
    text_specs = columns.specs(pipeline.text_specs())
    signatures = {
        for_text: signature(lambda x: serve(pipeline, columns.joined(x), options), text_specs),
        "serving_token_ids": signature(pipeline.engine, id_specs),
    }
    warmups = [(for_text, columns.split(texts)) for texts in (one, four)]
    warmups.append(("serving_token_ids", prepared.inputs))
    if options.signature:
        client = ClientSignature(pipeline, options.signature)
        for name, dtype in client.dtypes.items():
            signatures[name] = signature(client.forward, client.specs(dtype))
            warmups.append((name, client.request(prepared.inputs, dtype)))
    stored = bundle.to_files(pipeline.vocabulary, pipeline.settings)
    stored[bundle.LIMITS] = json.dumps(_limits(options)).encode()
    _save(pipeline.model, folder, signatures, stored, warmups)


def _limits(options: ExportOptions) -> dict[str, int]:
    return {
        "bytes": options.max_text_bytes,
        "windows": options.max_windows,
        "masks": options.max_masks,
    }


def _text_signature(options: ExportOptions) -> str:
    return "serving_text" if options.signature else "serving_default"


def verify(written: check.Written) -> list[str]:
    """Asks the signatures that `load` doesn't use: the one for raw text, and the clients'."""
    engine = written.saved.graph.engine
    assert isinstance(engine, SavedModelEngine)
    columns = TextColumns(written.model.settings.text_columns)
    texts = columns.joined(columns.split(written.texts))

    def ask(**texts: tf.Tensor) -> Tensors:
        return engine.signatures[_text_signature(written.options)](**columns.split(texts))

    outputs, notes = ask(**texts), list[str]()
    if refused := [status.decode() for status in outputs["status"].numpy() if status]:
        if len(refused) == len(outputs["status"]):
            raise InputError(
                f"The export serves none of the check's texts. {refused[0]} Raise that limit."
            )
        if written.options.check_file:
            logging.warning(
                "%d of the check's texts are over a limit. %s", len(refused), refused[0]
            )
            notes.append(f"these figures count {len(refused)} texts that the server refuses")
        texts = {name: tf.boolean_mask(x, outputs["status"] == "") for name, x in texts.items()}
        outputs = ask(**texts)
    served = written.model.to_results({name: x.numpy() for name, x in outputs.items()})
    check.verify(written._replace(texts=texts), engine, served)
    if written.options.signature:
        client, batch = ClientSignature(written.model, written.options.signature), written.batch()
        for name, dtype in client.dtypes.items():
            client.verify(engine.signatures[name], [batch], written.options.quantize, dtype)
    return notes


def export_own(source: OwnModel, folder: str, options: ExportOptions) -> check.Report:
    def serve_own(inputs: Tensors) -> Tensors:
        status = _status_by_size(inputs, options.max_text_bytes)
        if "status" in (outputs := source.forward(source.tokenized(_emptied(inputs, status)))):
            raise InputError("A SavedModel has an output `status` of its own. Rename the model's.")
        return outputs | {"status": status}

    if options.quantize != "none":
        raise InputError("A model of yours keeps its own dtype. Leave out --quantize.")
    served = {"serving_default": signature(serve_own, source.served_specs)}
    stored = bundle.to_files(source.tokenizer.vocabulary, source.settings)
    _save(source.model, folder, served, stored, [("serving_default", source.samples())])
    engine = SavedModelEngine(folder)
    return source.compare(lambda x: engine.signatures["serving_default"](**x), folder)


def _save(
    model: keras.Model,
    folder: str,
    signatures: dict[str, tf.types.experimental.ConcreteFunction],
    stored: dict[str, bytes],
    warmups: list[tuple[str, Tensors]],
) -> None:
    no_gradients = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(weights_of(model), folder, signatures, no_gradients)
    files.write_all(files.join(folder, bundle.SAVED_MODEL_FOLDER), stored)
    with tf.io.TFRecordWriter(files.join(folder, _WARMUP)) as writer:
        for name, inputs in warmups:
            writer.write(_warmup_request(name, inputs))


def _warmup_request(signature_name: str, inputs: Tensors) -> bytes:
    log = prediction_log_pb2.PredictionLog()
    request = log.predict_log.request
    request.model_spec.signature_name = signature_name
    for name, tensor in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor.numpy(), tensor.dtype))
    return log.SerializeToString()


def serve(pipeline: Pipeline, texts: Tensors, options: ExportOptions) -> Tensors:
    """Runs the pipeline. A row past a limit is run as empty text, and gets a `status`."""
    rows = tf.shape(next(iter(texts.values())))[0]
    texts, prepared, status = _prepared(pipeline, texts, rows, options)
    outputs = pipeline.compute(prepared.inputs)
    with on_cpu():
        decoded = pipeline.decode(texts, prepared, outputs) | {"status": status}
        return {name: x[:rows] for name, x in decoded.items() if not name.startswith("_")}


@on_cpu()
def _prepared(
    pipeline: Pipeline, texts: Tensors, rows: tf.Tensor, options: ExportOptions
) -> tuple[Tensors, Prepared, tf.Tensor]:
    """Returns the texts that are within the limits, what the model reads of them, and `status`."""
    same_rows = [
        tf.debugging.assert_equal(
            tf.shape(part)[0], rows, "Every input needs the same number of rows."
        )
        for part in texts.values()
    ]
    with tf.control_dependencies(same_rows):
        texts = {name: _at_least_one(part) for name, part in texts.items()}
    # Where a row has a list of texts, one too many gets it refused, so the rest needn't be read.
    most = options.max_windows + 1
    texts = {name: x[:, :most] if x.shape.rank == 2 else x for name, x in texts.items()}

    status = _status_by_size(texts, options.max_text_bytes)
    texts = _emptied(texts, status)
    prepared = pipeline.prepare(texts)
    limits = _limits(options)
    for name, counts in pipeline.work_of_rows(prepared).items():
        refusal = f"Refused: the row needs over {limits[name]} {name}."
        status = tf.where((status == "") & (counts > limits[name]), refusal, status)
    texts = _emptied(texts, status)
    is_whole = tf.reduce_all(status == "")
    return texts, tf.cond(is_whole, lambda: prepared, lambda: pipeline.prepare(texts)), status


def _at_least_one(texts: tf.Tensor) -> tf.Tensor:
    """An empty request runs on one empty text, whose row is dropped again."""
    return tf.pad(
        texts,
        [[0, tf.maximum(1 - size, 0)] for size in tf.unstack(tf.shape(texts))],
        constant_values="",
    )


def _status_by_size(inputs: Tensors, most: int) -> tf.Tensor:
    lengths = (tf.strings.length(x) for x in inputs.values() if x.dtype == tf.string)
    sizes = sum(tf.reduce_sum(x, axis=list(range(1, x.shape.rank))) for x in lengths)
    return tf.where(sizes > most, f"Refused: the row has over {most} bytes.", "")


def _emptied(inputs: Tensors, status: tf.Tensor) -> Tensors:
    """Replaces the texts of refused rows."""
    return inputs | {
        name: tf.where(tf.reshape(status != "", [-1] + [1] * (x.shape.rank - 1)), "", x)
        for name, x in inputs.items()
        if x.dtype == tf.string
    }
