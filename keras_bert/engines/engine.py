"""Engines turn a batch of ids into a task's raw outputs, with Keras, a SavedModel or LiteRT."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io.cpus import cpu_has
from keras_bert.io.gpus import visible_gpus
from keras_bert.io.quiet import silenced
from keras_bert.keras_compat.layers import fusing
from keras_bert.lite.stored import BATCH_TOKENS, Interpreter
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors, as_graph

if TYPE_CHECKING:  # Opening a model imports no training code.
    from keras_bert.training.devices import Devices

Forward = Callable[[Tensors], Tensors]

# Tokens in a batch. A CPU's activations then stay near its cache, and a GPU's cores all have work.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 2048, 16_384
# A batch is filled to half of that, and at least to this, as reading the weights costs more than
# padding does.
_FEWEST_TOKENS = 256
# A larger batch ends where sequences are shorter than this much of its longest.
_SHORTEST_PERCENT = 85
# XLA compiles each shape anew, so rows are padded to this length times a power of two.
_SHORTEST_COMPILED = 128


def _memory_of_row(length: Any) -> Any:
    """In tokens. Past 512, the attention scores outweigh the rest, and grow with the square."""
    return length * ((length + 511) // 512)


def with_real_tokens(inputs: Tensors) -> Tensors:
    """Adds the places of the tokens that aren't padding, so that the encoder computes no others."""
    mask = inputs["padding_mask"]
    is_read = (mask > 0) | (tf.range(tf.shape(mask)[1]) == 0)  # [CLS] always is.
    return inputs | {"real_tokens": tf.cast(tf.where(tf.reshape(is_read, [-1]))[:, 0], tf.int32)}


class Engine:
    """What a pipeline needs of whatever runs its model."""

    batch_size: int | None = None  # Sequences in a batch. With None, `most_tokens` decides.
    limits: Mapping[str, int] | None = None  # On a row, past which a server refuses it.

    @functools.cached_property
    def most_tokens(self) -> int:
        return _ACCELERATOR_TOKENS if visible_gpus() else _CPU_TOKENS

    def __call__(self, inputs: Tensors) -> Tensors:
        """Turns one padded batch of ids into a task's raw outputs."""
        raise NotImplementedError

    def for_job(self, inputs: Tensors) -> "Engine":
        """Returns the engine that is to batch and run all these sequences."""
        return self

    def next_rows(self, lengths: Any) -> Any:
        """Returns how many of these sequences, which come longest first, make a batch."""
        if self.batch_size:
            return self.batch_size
        # A graph is for an export, which is the same whichever machine wrote it.
        most, ops = (self.most_tokens, np) if tf.executing_eagerly() else (_CPU_TOKENS, tf.math)
        fewest, row = max(min(_FEWEST_TOKENS, most), most // 2), _memory_of_row(lengths[0])
        alike = ops.count_nonzero(lengths >= _SHORTEST_PERCENT * lengths[0] // 100)
        alike = tf.cast(alike, tf.int32) if tf.is_tensor(alike) else alike
        return ops.maximum(ops.minimum(alike, most // row), ops.maximum(fewest // row, 1))

    def halve_batches(self) -> None:
        """Answers a lack of memory, unless the user chose their size or they are at their least."""
        if self.batch_size or self.most_tokens <= _FEWEST_TOKENS:
            fixes = "--batch_size or --max_seq_length" if self.batch_size else "--max_seq_length"
            raise InputError(f"The device ran out of memory. Lower {fixes}.") from None
        self.most_tokens //= 2


class KerasEngine(Engine):
    """Runs a Keras model on one device, and computes padding nowhere but in attention.

    `forward` calls `model` on inputs of these `names`. `precision` is the one that was asked for,
    from which a pickled copy chooses again on its own machine.
    """

    def __init__(
        self,
        model: Any,
        forward: Forward,
        names: Sequence[str],
        batch_size: int | None = None,
        precision: str = "float32",
    ) -> None:
        self.model, self.forward = model, forward
        self.batch_size, self.precision = batch_size, precision
        specs = {name: tf.TensorSpec([None, None], tf.int32) for name in names}

        def without_padding(inputs: Tensors) -> Tensors:
            return forward(with_real_tokens(inputs))

        self._run = as_graph(without_padding, specs)
        self._run_fused = as_graph(fusing()(without_padding), specs)

    def __call__(self, inputs: Tensors) -> Tensors:
        # A graph is for an export, which may be served on any processor.
        fuses = tf.executing_eagerly() and cpu_has("avx512f")
        return (self._run_fused if fuses else self._run)(inputs)


class DistributedEngine(Engine):
    """Runs a Keras model on several devices. Each worker passes all rows and gets all outputs.

    Filler rows even out the replicas' shares and are dropped again, so each example counts once.
    Under XLA, a batch has one of a few shapes, of which the longest has rows of `length`.
    """

    def __init__(
        self, model: Any, forward: Forward, devices: "Devices", batch_size: int | None, length: int
    ) -> None:
        self.model, self._devices, self._length = model, devices, length
        self.batch_size = batch_size
        self.most_tokens = _CPU_TOKENS if devices.kind == "CPU" else _ACCELERATOR_TOKENS  # Each.
        if devices.use_xla:
            forward = tf.function(forward, jit_compile=True, autograph=False)

        def run(shares: list[Tensors]) -> Tensors:
            outputs = devices.run(forward, devices.distribute(shares))
            return {name: devices.strategy.gather(x, axis=0) for name, x in outputs.items()}

        own = functools.partial(run)  # Or TensorFlow adds up all engines' traces, and warns.
        self._run = tf.function(own, reduce_retracing=not devices.use_xla, autograph=False)

    def _shape(self, longest: int) -> tuple[int, int]:
        """Returns the rows of all replicas together, and their length."""
        doublings = ((longest - 1) // _SHORTEST_COMPILED).bit_length()
        length = max(min(_SHORTEST_COMPILED << doublings, self._length), longest)
        replicas, fitting = self._devices.replicas, self.most_tokens // _memory_of_row(length)
        rows = math.ceil(self.batch_size / replicas) if self.batch_size else max(fitting, 1)
        return rows * replicas, length if self._devices.use_xla else longest

    def next_rows(self, lengths: Any) -> int:
        return self.batch_size or self._shape(int(lengths[0]))[0]

    def __call__(self, inputs: Tensors) -> Tensors:
        devices, (rows, longest), padded = self._devices, inputs["token_ids"].shape, {}
        all_rows, length = self._shape(longest)
        for name, tensor in inputs.items():
            columns = length - longest if name in TOKEN_INPUTS else 0
            filled = np.pad(tensor, [(0, all_rows - rows), (0, columns)])
            padded[name] = np.split(filled, devices.replicas)
        shares = [{name: padded[name][r] for name in padded} for r in devices.local_replicas]
        try:
            return {name: tensor[:rows] for name, tensor in self._run(shares).items()}
        except tf.errors.ResourceExhaustedError:  # No worker may try again without the others.
            raise InputError(
                f"The device ran out of memory on {all_rows} sequences of {length} tokens. Lower "
                "--max_seq_length, or the batch size: --eval_batch_size, --predict_batch_size or "
                "--batch_size, as the command has them."
            ) from None


class SavedModelEngine(Engine):
    def __init__(self, path: str, batch_size: int | None = None) -> None:
        self._loaded = tf.saved_model.load(path)  # It owns the variables.
        self.signatures, self.batch_size = self._loaded.signatures, batch_size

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
