"""What pruning must know of a trained model, from one forward and backward pass over some texts."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from keras_bert.data.readers.texts import Example
from keras_bert.io.quiet import first_look
from keras_bert.keras_compat.hooks import hooked
from keras_bert.keras_compat.internals import sublayers
from keras_bert.keras_compat.layers import Dense, LayerNorm
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.text.tensors import Tensors

# The sample has at least so many of both.
_SEQUENCES, _TOKENS = 128, 8000
MOST_TEXTS, _BATCH_TOKENS = 1000, 1024


@dataclasses.dataclass(frozen=True)
class Importance:
    """A part's Fisher score is the squared change of the outputs if it is lost, to first order.

    That is the squared gradient at a gate on the part (Kwon et al. 2022). The outputs are summed
    with random signs, so no labels are needed, and every task is treated alike.
    """

    # Of each input of a dense layer and each output of a LayerNorm, were it held at its mean.
    units: dict[keras.Layer, np.ndarray]
    layers: np.ndarray  # Of each layer of the encoder, were it skipped.
    # The mean of [x, 1]ᵀ[x, 1], for a dense layer's inputs x and a LayerNorm's normalised ones.
    moments: dict[keras.Layer, np.ndarray]

    @classmethod
    def of(cls, pipeline: Pipeline, rows: Sequence[Example]) -> Self:
        model, rng = pipeline.model, np.random.default_rng(0)
        watched = [x for x in sublayers(model) if isinstance(x, Dense | LayerNorm)]
        moments: dict[keras.Layer, Any] = defaultdict(float)
        effects: dict[keras.Layer, list[np.ndarray]] = defaultdict(list)
        means: dict[keras.Layer, list[np.ndarray]] = defaultdict(list)
        layers = np.zeros(model.config.num_hidden_layers)

        texts = pipeline.tensors_of([rows[x] for x in rng.permutation(len(rows))[:MOST_TEXTS]])
        for batch in sample_batches(pipeline, texts):
            count, depths = len(batch["token_ids"]), itertools.count()
            for layer, inputs, outputs, gradient in _passes(pipeline, watched, batch, rng):
                if not isinstance(layer, Dense | LayerNorm):
                    is_whole = inputs.shape == outputs.shape  # The last may compute only [CLS].
                    change = gradient * (outputs - inputs) if is_whole else np.zeros((count, 1))
                    layers[next(depths)] += np.square(_by_sequence(change, count).sum(1)).sum()
                    continue
                x = gated = inputs
                if isinstance(layer, LayerNorm):
                    x, gated = x - x.mean(axis=1, keepdims=True), outputs
                    x /= x.std(axis=1, keepdims=True) + 1e-12
                x = np.pad(x, [(0, 0), (0, 1)], constant_values=1)
                moments[layer] += x.T @ x
                effects[layer].append(
                    _by_sequence(np.stack([gradient * gated, gradient], 1), count)
                )
                means[layer].append(gated.mean(axis=0))

        units = {}
        for layer, parts in effects.items():
            effect = np.concatenate(parts)  # [sequences, 2, width]
            centred = effect[:, 0] - effect[:, 1] * np.mean(means[layer], axis=0)
            units[layer] = np.square(centred).sum(axis=0)
        return cls(units, layers, {layer: x / x[-1, -1] for layer, x in moments.items()})


def _by_sequence(tokens: np.ndarray, count: int) -> np.ndarray:
    return np.stack([part.sum(axis=0) for part in np.array_split(tokens, count)])


def sample_batches(pipeline: Pipeline, texts: Tensors) -> Iterator[Tensors]:
    """Yields enough of the first texts. A batch's sequences have one length, and so no padding."""
    with first_look():
        inputs = pipeline.prepare(texts).inputs
    lengths = np.sum(inputs["padding_mask"], axis=1)
    lengths = lengths[: max(np.searchsorted(lengths.cumsum(), _TOKENS), _SEQUENCES)]
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        parts = min(len(alike) * length // _BATCH_TOKENS + 1, len(alike))
        for part in np.array_split(alike, parts):
            yield {name: tf.gather(x, part)[:, :length] for name, x in inputs.items()}


def _passes(
    pipeline: Pipeline, watched: Sequence[keras.Layer], batch: Tensors, rng: np.random.Generator
) -> Iterator[tuple[keras.Layer, np.ndarray, np.ndarray, np.ndarray]]:
    """Yields each call of these layers and of the blocks: its inputs, outputs and a gradient.

    The gradient is at a dense layer's inputs, and at any other's outputs. All are [tokens, width].
    """
    model, calls = pipeline.model, list[tuple[keras.Layer, tf.Tensor, tf.Tensor]]()
    with (
        hooked([*watched, *model.encoder.blocks], lambda *x: calls.append(x)),
        tf.GradientTape() as tape,
    ):
        outputs = list(pipeline.forward(model, batch).values())
    signs = [tf.constant(rng.choice([-1, 1], x.shape), x.dtype) for x in outputs]
    sources = [x if isinstance(layer, Dense) else y for layer, x, y in calls]
    gradients = tape.gradient(outputs, sources, signs, unconnected_gradients="zero")
    for (layer, *tensors), gradient in zip(calls, gradients, strict=True):
        x, y, slope = (tf.convert_to_tensor(x).numpy() for x in (*tensors, gradient))
        yield layer, *(z.reshape(-1, z.shape[-1]) for z in (x, y, slope))
