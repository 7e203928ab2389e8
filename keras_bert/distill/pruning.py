"""Structured pruning: drops layers, heads, feed-forward units and width, by their importance.

Heads keep their size and all layers get one shape, so the result is an ordinary model.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.loader import slots_of
from keras_bert.checkpoints.settings import DenseLayer
from keras_bert.config import BertConfig
from keras_bert.data.readers.texts import Example
from keras_bert.distill.importance import Importance
from keras_bert.keras_compat.layers import Dense, LayerNorm
from keras_bert.models.embedder import vector_width
from keras_bert.pipelines.loading import pipeline_of

# For a share s of the arithmetic, a shape has these powers of s of the layers and the heads, and
# feed-forward units for the rest. BERT-base, -Small, -Mini and -Tiny lie near that line.
_OF_LAYERS, _OF_HEADS = 0.33, 0.3
_STEP = 0.98  # From one share to the next.
_UNITS_AT_ONCE = 16  # Matrix kernels work on about so many.
_RIDGE = 0.03  # Of the inputs' mean variance.

# What the inputs and the outputs of each role run over. A table or a LayerNorm has only outputs.
_AXES = {
    **dict.fromkeys(("tokens", "segments", "positions", "embeddings_norm"), (None, "embedding")),
    **dict.fromkeys(
        (
            *("embeddings_projection", "relative_embeddings", "relative_norm", "attention_norm"),
            *("feed_forward_norm", "output_norm", "final_norm", "transform_norm"),
        ),
        (None, "width"),
    ),
    "position_bias": (None, "heads"),
    "qkv": ("width", "attention"),
    "projection": ("attention", "width"),
    "intermediate_dense": ("width", "units"),
    "output_dense": ("units", "width"),
    "pooler": ("width", "width"),
    "transform": ("width", "width"),
    "output": ("width", None),
}

Kept = dict[str | None, np.ndarray]  # For each axis, whether each of its places stays.


def arithmetic(config: BertConfig) -> int:
    """Returns about how many multiplications the layers take for a token."""
    width = config.hidden_size
    return config.num_hidden_layers * width * (4 * width + 2 * config.intermediate_size)


def shapes(model: Checkpoint) -> list[BertConfig]:
    """Returns what a model can be pruned to, from one layer of one head up to its own config."""
    whole, share = model.config, 1.0
    is_projected = whole.family.encoder_tensor("embeddings_projection") in model.tensors
    head_size, found = whole.hidden_size // whole.num_attention_heads, {arithmetic(whole): whole}
    while share * arithmetic(whole) > head_size**2:
        share *= _STEP
        layers = max(round(whole.num_hidden_layers * share**_OF_LAYERS), 1)
        heads = max(round(whole.num_attention_heads * share**_OF_HEADS), 1)
        width = heads * head_size
        if is_projected and width == whole.embedding_width != whole.hidden_size:
            continue  # ELECTRA would have no place for its projection.
        units = (share * arithmetic(whole) / layers / width - 4 * width) / 2
        units = max(round(units / _UNITS_AT_ONCE), 1) * _UNITS_AT_ONCE
        sizes: dict[str, Any] = {
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "hidden_size": width,
            "intermediate_size": min(units, whole.intermediate_size),
        }
        if hasattr(whole, "embedding_size") and not is_projected:
            sizes["embedding_size"] = width
        config = dataclasses.replace(whole, **sizes)
        found.setdefault(arithmetic(config), config)
    return [found[cost] for cost in sorted(found) if cost <= arithmetic(whole)]


def with_projection(embedder: Checkpoint) -> Checkpoint:
    """Gives an embedder a dense layer that changes nothing, so its vectors can keep their width."""
    if embedder.settings.dense:
        return embedder
    width = vector_width(embedder.config, embedder.settings)
    dense = {"dense.0.weight": np.eye(width, dtype="f"), "dense.0.bias": np.zeros(width, "f")}
    settings = embedder.settings.replace(dense=(DenseLayer(width, "linear", False),))
    return embedder.replace(settings=settings, tensors={**embedder.tensors, **dense})


class Pruned(NamedTuple):
    model: Checkpoint
    layers: np.ndarray  # The numbers of its parent's layers that it keeps.
    width: np.ndarray  # And of the hidden units.


class Pruner:
    """Cuts a trained model, the parent, to any of its `shapes`. `rows` are texts that it reads."""

    def __init__(self, parent: Checkpoint, rows: Sequence[Example]) -> None:
        self.parent, self._rows = parent, rows

    @functools.cached_property
    def _measured(self) -> tuple[Any, Importance]:
        pipeline = pipeline_of(self.parent)
        return pipeline.model, Importance.of(pipeline, self._rows)

    def pruned(self, config: BertConfig) -> Pruned:
        (model, importance), whole = self._measured, self.parent.config
        period = getattr(whole, "global_attn_every_n_layers", 1)
        layers = _best_layers(importance.layers, config.num_hidden_layers, period)
        blocks = [model.encoder.blocks[x % whole.num_blocks] for x in layers[: config.num_blocks]]
        norms = (x for role, x in _parts(model, blocks) if _AXES[role][1] == "width")
        scores = sum(importance.units[x] for x in norms if isinstance(x, LayerNorm))
        shared: Kept = {"width": _best(scores, config.hidden_size)}
        if "embeddings_projection" not in model.encoder.embeddings.layers_by_role():
            shared["embedding"] = shared["width"]

        slots = {id(x.weight): x for x in model.slots()}
        for weight in (x for block in model.encoder.blocks for x in block.weights):
            slots.pop(id(weight), None)
        values: dict[int, np.ndarray] = {}
        for number, block in enumerate(blocks):
            shared |= self._kept_in(block, blocks, config)
            for role, part in _parts(None, [block]):
                values |= self._cut(part, *map(shared.get, _AXES[role]))
                scopes = whole.family.encoder_scopes(role, number)
                slots |= {id(x.weight): x for x in slots_of(part, scopes, is_optional=False)}
        for role, part in _parts(model, []):
            values |= self._cut(part, *map(shared.get, _AXES[role]))

        tensors = {}
        for key, slot in slots.items():
            parts = np.split(values[key] if key in values else slot.value(), len(slot.names), -1)
            for name, part in zip(slot.names, parts, strict=True):
                tensors[name] = np.ascontiguousarray(slot.transposed(part), np.float32)
        student = self.parent.replace(config=config, tensors=tensors)
        return Pruned(student, layers, np.flatnonzero(shared["width"]))

    def _kept_in(self, block: Any, blocks: Sequence[Any], config: BertConfig) -> Kept:
        units, count = self._measured[1].units, self.parent.config.num_attention_heads
        # A bias for each head that all layers share leaves them no choice of their own.
        judges = blocks if "position_bias" in config.family.encoder else [block]
        scores: Any = sum(units[x.layers_by_role()["projection"]] for x in judges)
        heads = _best(scores.reshape(count, -1).sum(axis=1), config.num_attention_heads)
        return {
            "heads": heads,
            "attention": np.repeat(heads, len(scores) // count),
            "units": _best(units[block.layers_by_role()["output_dense"]], config.intermediate_size),
        }

    def _cut(
        self, part: Any, inputs: np.ndarray | None, outputs: np.ndarray | None
    ) -> dict[int, np.ndarray]:
        """Returns a layer's weights by their `id`, mended for what it no longer reads."""
        weights = part.weights if isinstance(part, keras.Layer) else [part]
        values, moments = [x.numpy() for x in weights], None
        if isinstance(part, Dense | LayerNorm):
            moments = self._measured[1].moments.get(part)
        if isinstance(part, LayerNorm) and moments is not None and outputs is not None:
            values = _renormalized(values, moments, outputs)
        if inputs is not None:  # Queries, keys and values lie side by side, as do several poolings.
            values = _without_inputs(values, moments, np.resize(inputs, len(values[0])))
        if outputs is not None:
            values = [x[..., np.resize(outputs, x.shape[-1])] for x in values]
        return dict(zip(map(id, weights), values, strict=True))


def _parts(model: Any, blocks: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yields the roles and layers of some blocks, and those outside the blocks of any `model`."""
    groups = [block.layers_by_role() for block in blocks]
    if model is not None:
        encoder, dense = model.encoder, getattr(model, "dense_layers", None)
        owners = (encoder.embeddings, encoder.position_bias, model)
        groups += [x.layers_by_role() for x in owners if x is not None]
        groups.append({"final_norm": encoder.final_norm, "pooler": encoder.pooler})
        groups.append({"output": dense[0] if dense else None})
    for group in groups:
        yield from ((role, x) for role, x in group.items() if x is not None and role in _AXES)


def _best(scores: Any, count: int) -> np.ndarray:
    return np.isin(np.arange(len(scores)), np.argsort(-scores, kind="stable")[:count])


def _best_layers(scores: np.ndarray, count: int, period: int) -> np.ndarray:
    """Keeps the first layer, which reads the embeddings, and if it can the last, which heads read.

    Where a layer's kind follows from its number, it moves down by a whole `period`.

    >>> _best_layers(np.array([0, 1, 5, 2, 3, 0]), 4, period=1).tolist()
    [0, 2, 4, 5]
    """
    scores = np.r_[scores[:-1], 2 * scores.sum() + 1]
    paths = [[0]]  # The best so far that ends at each layer.
    for number in range(1, count):
        paths = [
            [*max((x for x in paths if x[-1] < end), key=lambda x: scores[x].sum()), end]
            for end in range(number, len(scores), period)
        ]
    return np.array(max(paths, key=lambda x: scores[x].sum()))


def _without_inputs(
    weights: list[np.ndarray], moments: np.ndarray | None, is_kept: np.ndarray
) -> list[np.ndarray]:
    """The kept inputs and the bias stand in for the others, as well as a linear regression can."""
    kernel, *bias = weights
    if moments is None or is_kept.all():
        return [kernel[is_kept], *bias]
    mean = moments[-1, :-1] * bool(bias)
    covariance = moments[:-1, :-1] - np.outer(mean, mean)
    ridge = (_RIDGE * np.diag(covariance).mean() + 1e-6) * np.eye(is_kept.sum())
    lost = covariance[np.ix_(is_kept, ~is_kept)] @ kernel[~is_kept]
    new = kernel[is_kept] + np.linalg.solve(covariance[np.ix_(is_kept, is_kept)] + ridge, lost)
    return [new, *(x + mean @ kernel - mean[is_kept] @ new for x in bias)]


def _renormalized(
    weights: list[np.ndarray], moments: np.ndarray, is_kept: np.ndarray
) -> list[np.ndarray]:
    """Fewer units have another mean and deviation, which a LayerNorm's own weights put back."""
    (scale, *bias), mean = weights, moments[-1, :-1][is_kept].mean()
    deviation = np.sqrt(max(np.diag(moments)[:-1][is_kept].mean() - mean**2, 0))
    return [scale * deviation, *(x + scale * mean for x in bias)]
