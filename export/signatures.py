"""`--signature`: the inputs and outputs that another library's clients already use."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Task
from keras_bert.errors import InputError
from keras_bert.io import files, model_files
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.text.tensors import Tensors

from . import check


@dataclasses.dataclass(frozen=True)
class Convention:
    inputs: Mapping[str, str]  # From our names to the library's.
    # From `transformers`' names to the library's, where they differ.
    outputs: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    always_takes_segments: bool = True  # Even for a family that has none, such as DistilBERT.
    int64_signature: str | None = None  # A SavedModel's second signature, for int64 ids.
    # From a model's task to the one that such clients expect of it, where they differ.
    tasks: Mapping[str, Task] = dataclasses.field(default_factory=dict)


CONVENTIONS = {
    "transformers": Convention(
        {
            "token_ids": "input_ids",
            "padding_mask": "attention_mask",
            "segment_ids": "token_type_ids",
        },
        always_takes_segments=False,
        int64_signature="int64_serving",
    ),
    "tf_hub": Convention(
        {
            "token_ids": "input_word_ids",
            "padding_mask": "input_mask",
            "segment_ids": "input_type_ids",
        },
        {"last_hidden_state": ("sequence_output",), "pooler_output": ("pooled_output", "default")},
        tasks={"fill_mask": "embedding"},  # An encoder that keeps its MLM head is still called so.
    ),
}


def expected_task(task: str, library: str) -> Task | None:
    """Returns the task to export for that library's clients, if it isn't the model's own."""
    if expected := CONVENTIONS[library].tasks.get(task):
        message = "The export gives the encoder's outputs. For the head's instead, pass --task=%s."
        logging.warning(message, task)
    return expected


def warn_of_missing_outputs(old: Checkpoint, library: str) -> None:
    """Names the outputs that the old SavedModel had and this one lacks."""
    folder = old.source
    if old.final_activation:
        logging.warning(
            "%s ends in a %s. The export's `logits` come before that, so a client that read "
            "probabilities must apply it, or call serving_text.",
            *(folder, old.final_activation),
        )
    is_saved_model = files.exists(files.join(folder, "saved_model.pb"))
    if library == "tf_hub" and is_saved_model and not old.settings.labels:
        logging.warning("The export has no encoder_outputs, so a client that reads them fails.")
    config = model_files.json_object(folder, "config.json")
    for name in ("hidden_states", "attentions"):
        if config.get(f"output_{name}"):
            message = "%s sets output_%s. The export has no %s, so a client that reads them fails."
            logging.warning(message, folder, name, name)
    for name in config.get("architectures") or ():
        if name.endswith(("ForPreTraining", "ForNextSentencePrediction")):
            message = (
                "%s is a %s. The export doesn't have that class's outputs: see docs/serving.md."
            )
            logging.warning(message, folder, name)


class ClientSignature:
    """A model as the clients of that library call it."""

    def __init__(self, pipeline: Pipeline, library: str) -> None:
        self._pipeline, self._convention = pipeline, CONVENTIONS[library]
        self._names, self._rank = dict(self._convention.inputs), pipeline.model.input_rank
        has_segments = "segments" in pipeline.model.config.family.encoder
        if not (has_segments or self._convention.always_takes_segments):
            del self._names["segment_ids"]  # TF Serving refuses a request that lacks an input.
        self.dtypes = {"serving_default": tf.int32}  # Of the ids, in each of a SavedModel's.
        if self._convention.int64_signature:
            self.dtypes[self._convention.int64_signature] = tf.int64

    def specs(
        self, dtype: tf.DType = tf.int32, rows: int | None = None, length: int | None = None
    ) -> dict[str, tf.TensorSpec]:
        shape = [rows, *[None] * (self._rank - 2), length]  # Multiple choice has a middle axis.
        return {name: tf.TensorSpec(shape, dtype, name) for name in self._names.values()}

    def request(self, inputs: Tensors, dtype: tf.DType = tf.int32) -> Tensors:
        """Turns a batch of our inputs, [sequences, length], into the client's."""
        shape = [1] * (self._rank - 2) + inputs["token_ids"].shape.as_list()
        return {
            theirs: tf.reshape(tf.cast(inputs[ours], dtype), shape)
            for ours, theirs in self._names.items()
        }

    def forward(self, request: Tensors) -> Tensors:
        inputs = {ours: tf.cast(request[theirs], tf.int32) for ours, theirs in self._names.items()}
        outputs = self._pipeline.transformers_outputs(self._pipeline.model, inputs)
        return {
            theirs: tf.cast(tensor, tf.float32)
            for name, tensor in outputs.items()
            for theirs in self._convention.outputs.get(name, (name,))
        }

    @check.in_full_float32()
    def verify(
        self,
        ask: Callable[..., Tensors],
        batches: Iterable[Tensors],
        quantize: str,
        dtype: tf.DType = tf.int32,
    ) -> None:
        """Raises unless `ask`, the signature as it was written, gives the model's outputs."""
        pairs = []
        for request in (self.request(inputs, dtype) for inputs in batches):
            found = ask(**request)
            pairs += [(x.numpy(), np.asarray(found[k])) for k, x in self.forward(request).items()]
        if not (error := check.padded_error(pairs)) <= (bound := check.BOUNDS[quantize].error):
            raise InputError(
                f"The export's --signature disagrees with its source: raw output error "
                f"{error:.2g}, where the bound is {bound}. Nothing was written. "
                f"{check.advice(quantize)}"
            )
