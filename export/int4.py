"""`--quantize=int4`: weights of 16 levels with a scale for each unit, and int8 where that hurts.

TensorFlow's converter has no int4. So it gets kernels that are already rounded and stores them as
int8, and `packed` then halves those without changing them.
"""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import keras
import numpy as np
import scipy.linalg
import tensorflow as tf
from absl import logging
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_bert.data.readers.inputs import iter_all_texts
from keras_bert.distill.importance import MOST_TEXTS, sample_batches
from keras_bert.engines.engine import Forward
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.keras_compat.hooks import hooked, replaced
from keras_bert.keras_compat.internals import sublayers
from keras_bert.keras_compat.layers import Dense
from keras_bert.layers import BertEmbeddings
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.text.tensors import Tensors

from . import int8
from .options import ExportOptions

_LOWEST, _HIGHEST = -8, 7
_LEAST_WEIGHTS = 1024  # The converter leaves a smaller kernel in float32.
_CLIPPINGS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)  # Shares of a unit's range that its levels may span.
_RANDOM_COPIES = 16  # Of each sample.
_DAMPING = 0.1  # Of the inputs' mean square. Later texts will differ from these.
_BLOCK = 64
_READ_TEXTS = 100_000  # The calibration texts are drawn from the first so many of a file.
# A layer stays in int8 if it causes over so many times its share of the error, by its size.
_SENSITIVE = 1.5
_EVERY_NTH_FOR_HARMS = 3  # Of the calibration batches, as each takes a backward pass.

Layer = Dense | BertEmbeddings


def calibration_batches(pipeline: Pipeline, options: ExportOptions) -> list[Tensors]:
    """Returns the user's texts to fit the rounding to, if there are any."""
    if not (path := options.calibration_file or options.trim_vocabulary_to):
        logging.info("int4 rounds better with texts like yours as --calibration_file.")
        return []
    if not (texts := list(itertools.islice(iter_all_texts(path, options), _READ_TEXTS))):
        raise InputError(f"{path} has no texts to calibrate on. Name a file that has.")
    if options.check_file and files.is_same(path, options.check_file):
        logging.warning("The rounding is fitted to the check's own texts, which flatters it.")
    drawn = np.random.default_rng(0).permutation(len(texts))[:MOST_TEXTS]
    return list(sample_batches(pipeline, pipeline.sample_inputs([texts[x] for x in drawn])))


def prepared(
    model: keras.Model, forward: Forward, samples: Iterable[Tensors], batches: Sequence[Tensors]
) -> contextlib.AbstractContextManager[None]:
    """As `int8.prepared`, but most weights in the traced graph have been rounded to 16 levels."""
    samples = list(samples)
    scales = int8.balancing_scales(model, forward, samples)
    # Two weights share a byte, and XNNPACK needs each unit to start on one.
    dense = [x for x, s in scales.items() if len(s) % 2 == 0 and len(s) * x.units >= _LEAST_WEIGHTS]
    tables = [x for x in sublayers(model) if isinstance(x, BertEmbeddings)]
    pieces = min((x.tokens.shape[0] for x in tables), default=1)
    moments = _second_moments(dense, forward, batches or _shuffled(samples, pieces))

    kernels: dict[Dense, np.ndarray] = {}
    errors: dict[Layer, np.ndarray] = {}
    for layer in list(moments):
        scale, kernel = scales[layer][:, None], int8.kernel_of(layer)
        kernels[layer] = rounded(kernel * scale, moments.pop(layer) / (scale * scale.T))
        errors[layer] = kernels[layer] / scale - kernel
    look_ups: dict[BertEmbeddings, int8.LookUp] = {}
    for table in (x for x in tables if x.tokens.shape[1] % 2 == 0):
        values = table.tokens.numpy()
        steps = _steps(values.T, np.ones(values.shape[1], np.float32))[:, None]
        levels = _levels(values, steps)
        errors[table] = levels * steps - values
        look_ups[table] = functools.partial(_look_up, table.tokens, levels.astype(np.int8), steps)

    harms = _harms(errors, forward, batches[::_EVERY_NTH_FOR_HARMS] or samples)
    # A token table can cause most of the error, and would then hide the sensitive dense layers.
    rounded_kernels = _insensitive(kernels, harms, errors)
    rounded_tables = _insensitive(errors, harms, errors)
    return int8.balanced(
        model,
        scales,
        {layer: x for layer, x in kernels.items() if layer in rounded_kernels},
        {layer: x for layer, x in look_ups.items() if layer in rounded_tables},
    )


def _insensitive(
    layers: Collection[Layer], harms: Mapping[Layer, float], errors: Mapping[Layer, np.ndarray]
) -> set[Layer]:
    usual = sum(harms[x] for x in layers) / max(sum(errors[x].size for x in layers), 1)
    return {x for x in layers if harms[x] <= _SENSITIVE * usual * errors[x].size}


def _shuffled(samples: Sequence[Tensors], pieces: int) -> Iterator[Tensors]:
    """Yields batches of random texts: half from the whole vocabulary, half the samples' pieces.

    Rounding that was fitted to the samples themselves would flatter the check, which reads them.
    """
    rng = np.random.default_rng(0)
    usual = np.concatenate([x["token_ids"] for x in samples], None)
    for sample in samples:
        batch = {name: np.repeat(x, _RANDOM_COPIES, axis=0) for name, x in sample.items()}
        words = batch["token_ids"][:, 1:-1]
        drawn = rng.integers(pieces, size=words.shape), rng.choice(usual, words.shape)
        words[:] = np.where(rng.random(words.shape) < 0.5, *drawn)
        yield tf.nest.map_structure(tf.constant, batch)


def _second_moments(
    layers: Sequence[Dense], forward: Forward, batches: Iterable[Tensors]
) -> dict[Dense, np.ndarray]:
    """Returns XᵀX of each layer's inputs X, [tokens, width]."""
    sums: dict[Dense, np.ndarray] = {}

    def add(layer: Dense, inputs: tf.Tensor, outputs: tf.Tensor) -> None:
        x = np.asarray(inputs, np.float32).reshape(-1, inputs.shape[-1])
        sums[layer] = sums.get(layer, 0) + x.T @ x

    with hooked(layers, add):
        for batch in batches:
            forward(batch)
    return sums


def _levels(values: np.ndarray, steps: np.ndarray | np.float32) -> np.ndarray:
    return np.clip(np.rint(values / steps), _LOWEST, _HIGHEST)


def _steps(kernel: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Returns each unit's step between levels, for inputs of these mean squares.

    Clipping a unit's largest weights leaves finer steps for the rest.
    """
    whole = np.maximum(kernel.max(axis=0) / _HIGHEST, kernel.min(axis=0) / _LOWEST) + 1e-30
    tried = [share * whole for share in _CLIPPINGS]
    errors = [squares @ np.square(_levels(kernel, x) * x - kernel) for x in tried]
    return np.choose(np.argmin(errors, axis=0), tried)


def rounded(kernel: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Rounds one input's weights after another, each making up for the errors so far.

    That is GPTQ (Frantar et al. 2023). With `moments` = LLᵀ, errors E in the kernel change the
    outputs by |LᵀE|², whose row i holds only E's rows from i on. So the last row goes first.
    """
    order = np.argsort(np.diag(moments))  # The largest inputs have the most others to mend them.
    damped = np.nan_to_num(moments[np.ix_(order, order)], posinf=0, neginf=0)
    damped[np.diag_indices_from(damped)] += _DAMPING * np.diag(damped).mean() + 1e-12
    lower = scipy.linalg.cholesky(damped, lower=True, check_finite=False)
    shares = np.ascontiguousarray((lower / np.diag(lower)).T)
    weights = kernel[order]
    steps = _steps(weights, np.diag(damped))
    result, errors = np.empty_like(kernel), np.zeros_like(kernel)
    for end in range(len(weights), 0, -_BLOCK):  # Most of the sum is one product for a block.
        start = max(end - _BLOCK, 0)
        wanted = weights[start:end] + shares[start:end, end:] @ errors[end:]
        for row in reversed(range(start, end)):
            mended = wanted[row - start] + shares[row, row:end] @ errors[row:end]
            result[order[row]] = _levels(mended, steps) * steps
            errors[row] = weights[row] - result[order[row]]
    return result


def _harms(
    errors: Mapping[Layer, np.ndarray], forward: Forward, samples: Iterable[Tensors]
) -> dict[Layer, float]:
    """Estimates the squared change of the outputs that each layer's errors would cause alone.

    Each token's error is added times a gate of 0. A random sum of the outputs has, as its gradient
    at a gate, what that error does to it. So one backward pass serves all layers.
    """
    harms: dict[Layer, float] = defaultdict(float)
    gates: list[tuple[Layer, tf.Tensor]] = []
    rng = np.random.default_rng(0)

    def gated(layer: Layer, outputs: tf.Tensor, change: np.ndarray) -> tf.Tensor:
        gates.append((layer, gate := tf.zeros((*change.shape[:-1], 1))))
        tape.watch(gate)
        return outputs + tf.cast(gate * change, outputs.dtype)

    def after_dense(layer: Dense, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        return gated(layer, outputs, np.asarray(inputs, np.float32) @ errors[layer])

    def look_up(layer: BertEmbeddings, table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
        rows = BertEmbeddings.look_up(layer, table, ids)
        return gated(layer, rows, errors[layer][ids.numpy()]) if table is layer.tokens else rows

    tables = {x: functools.partial(look_up, x) for x in errors if isinstance(x, BertEmbeddings)}
    with hooked(errors.keys() - tables.keys(), after_dense), replaced("look_up", tables):
        for sample in samples:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                outputs = [x for x in forward(sample).values() if x.dtype.is_floating]
            # Each output counts by its relative change.
            noise = [rng.choice([-1, 1], x.shape) / (np.linalg.norm(x) + 1e-6) for x in outputs]
            gradients = tape.gradient(
                outputs, [x for _, x in gates], [tf.constant(x, "float32") for x in noise], "zero"
            )
            for (layer, _), gradient in zip(gates, gradients, strict=True):
                harms[layer] += float(np.square(gradient).sum())
            gates.clear()
    return harms


def _look_up(
    tokens: keras.Variable,
    levels: np.ndarray,
    steps: np.ndarray,
    table: keras.Variable,
    ids: tf.Tensor,
) -> tf.Tensor:
    """A byte holds 16a + b + 8, for a level a of a row's first half and b of its second."""
    if table is not tokens:  # The tables of positions and segments are small.
        return int8.look_up(table, ids)
    first, second = np.split(levels, 2, axis=1)
    both = tf.cast(tf.gather(16 * first + (second + 8), ids), tf.float32)
    high = tf.floor(both / 16)
    return tf.concat([high, both - 16 * high - 8], axis=-1) * tf.gather(steps, ids)


def packed(content: bytes) -> bytes:
    """Stores as int4 each int8 kernel of a converted model whose units have only its 16 levels."""
    model = flatbuffer_utils.convert_bytearray_to_object(bytearray(content))
    factors: dict[int, np.ndarray | None] = {}  # By buffer, which several tensors may share.
    for graph in model.subgraphs:
        kernels = {
            x.inputs[1]
            for x in graph.operators
            if model.operatorCodes[x.opcodeIndex].builtinCode
            == schema.BuiltinOperator.FULLY_CONNECTED
        }
        for tensor in (graph.tensors[index] for index in kernels):
            if tensor.type != schema.TensorType.INT8 or tensor.shape[1] % 2:
                continue
            if tensor.buffer not in factors:
                factors[tensor.buffer] = _pack(model.buffers[tensor.buffer], tensor.shape)
            if (factor := factors[tensor.buffer]) is not None:
                tensor.type = schema.TensorType.INT4
                tensor.quantization.scale = np.float32(tensor.quantization.scale * factor)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _pack(buffer: schema.BufferT, shape: Sequence[int]) -> np.ndarray | None:
    """Returns by how much each unit's scale grows; or None, and leaves a true int8 kernel alone.

    The converter has stretched each unit's farthest level, which is 8 at most, to 127.
    """
    stored = np.asarray(buffer.data).view(np.int8).reshape(shape)
    levels, factors = np.zeros(shape, np.int8), np.zeros(len(stored))
    for farthest in range(-_LOWEST, 0, -1):
        left, factor = np.flatnonzero(factors == 0), np.float32(127 / farthest)
        tried = _levels(stored[left], factor)
        fits = np.abs(tried * factor - stored[left]).max(axis=1, initial=0) < 0.51
        levels[left[fits]], factors[left[fits]] = tried[fits], factor
    if not factors.all():
        return None
    nibbles = levels.ravel().view(np.uint8) & 15
    buffer.data = nibbles[::2] | nibbles[1::2] << 4
    return factors
