"""Engines turn a batch of ids into a task's raw outputs, with Keras, a SavedModel or LiteRT."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from keras_bert.io.quiet import silenced
from keras_bert.lite.stored import BATCH_TOKENS, Interpreter
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors, as_graph

if TYPE_CHECKING:  # Opening a model imports no training code.
    from keras_bert.training.devices import Devices

Forward = Callable[[Tensors], Tensors]

_ROWS_PER_REPLICA = 32


class Engine:
    """What a pipeline needs of whatever runs its model."""

    batch_size: int | None = None  # Sequences in a batch. With None, `most_tokens` decides.
    most_tokens = 2048  # The activations of such a batch stay near the processor's cache.

    def __call__(self, inputs: Tensors) -> Tensors:
        """Turns one padded batch of ids into a task's raw outputs."""
        raise NotImplementedError


class KerasEngine(Engine):
    """Runs a Keras model on one device, and computes padding nowhere but in attention.

    `forward` calls `model` on inputs of these `names`.
    """

    def __init__(
        self, model: Any, forward: Forward, names: Sequence[str], batch_size: int | None = None
    ) -> None:
        self.model, self.forward, self.batch_size = model, forward, batch_size
        specs = {name: tf.TensorSpec([None, None], tf.int32) for name in names}

        def without_padding(inputs: Tensors) -> Tensors:
            mask = inputs["padding_mask"]
            is_read = (mask > 0) | (tf.range(tf.shape(mask)[1]) == 0)  # [CLS] always is.
            real = tf.cast(tf.where(tf.reshape(is_read, [-1]))[:, 0], tf.int32)
            return forward(inputs | {"real_tokens": real})

        self._run = as_graph(without_padding, specs)

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._run(inputs)


class DistributedEngine(Engine):
    """Runs a Keras model on several devices. Each worker passes all rows and gets all outputs.

    Filler rows even out the replicas' shares and are dropped again, so each example counts once.
    Under XLA, rows are padded to `length`, so that one shape is compiled.
    """

    def __init__(
        self, model: Any, forward: Forward, devices: "Devices", batch_size: int | None, length: int
    ) -> None:
        self.model, self._devices, self._length = model, devices, length
        self.batch_size = batch_size or _ROWS_PER_REPLICA * devices.replicas
        self._rows = math.ceil(self.batch_size / devices.replicas) * devices.replicas
        if devices.use_xla:
            forward = tf.function(forward, jit_compile=True, autograph=False)

        def run(shares: list[Tensors]) -> Tensors:
            outputs = devices.run(forward, devices.distribute(shares))
            return {name: devices.strategy.gather(x, axis=0) for name, x in outputs.items()}

        self._run = tf.function(run, reduce_retracing=True, autograph=False)

    def __call__(self, inputs: Tensors) -> Tensors:
        devices, (rows, longest), padded = self._devices, inputs["token_ids"].shape, {}
        for name, tensor in inputs.items():
            columns = self._length - longest if devices.use_xla and name in TOKEN_INPUTS else 0
            filled = np.pad(tensor, [(0, self._rows - rows), (0, columns)])
            padded[name] = np.split(filled, devices.replicas)
        shares = [{name: padded[name][r] for name in padded} for r in devices.local_replicas]
        return {name: tensor[:rows] for name, tensor in self._run(shares).items()}


class SavedModelEngine(Engine):
    def __init__(self, path: str) -> None:
        self._loaded = tf.saved_model.load(path)  # It owns the variables.
        self.signatures = self._loaded.signatures

    def __call__(self, inputs: Tensors) -> Tensors:
        return self.signatures["serving_token_ids"](**inputs)


class LiteEngine(Engine):
    """Runs a `.tflite` file with LiteRT, inside a TensorFlow pipeline."""

    def __init__(self, content: bytes, path: str, most_tokens: int = BATCH_TOKENS) -> None:
        threads = tf.config.threading.get_intra_op_parallelism_threads() or None
        self.most_tokens = most_tokens
        with silenced():  # LiteRT announces its delegate.
            self.interpreter = Interpreter(content, path, threads, most_tokens)

    def __call__(self, inputs: Tensors) -> Tensors:
        if not self.interpreter.fixed_length:
            outputs = self.interpreter({name: x.numpy() for name, x in inputs.items()})
            return {name: tf.constant(array) for name, array in outputs.items()}
        rows = list(map(self.interpreter, self.single_rows(inputs)))
        return {name: tf.concat([row[name] for row in rows], 0) for name in rows[0]}

    def single_rows(self, inputs: Tensors) -> list[dict[str, np.ndarray]]:
        """Splits a batch into batches of one, padded to the file's length if that is fixed."""
        arrays = {name: x.numpy() for name, x in inputs.items()}
        count, length = arrays["token_ids"].shape
        padding = [(0, 0), (0, max(self.interpreter.fixed_length - length, 0))]
        arrays |= {name: np.pad(arrays[name], padding) for name in arrays.keys() & TOKEN_INPUTS}
        return [{name: x[row : row + 1] for name, x in arrays.items()} for row in range(count)]
