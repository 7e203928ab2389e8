"""The small pieces that BERT's layers are made of."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_bert.config import TANH_GELUS
from keras_bert.keras_compat.layers import Dense, LayerNorm, gelu

Tensor = Any  # Of whichever backend Keras runs on.
Shape = tuple[int | None, ...]
# Layers and weights by their roles, such as "qkv". A family says how checkpoints name each role.
Roles = dict[str, keras.Layer | keras.Variable | None]

serializable = keras.saving.register_keras_serializable("keras_bert")


def initializer(stddev: float) -> keras.Initializer:
    """Returns a new initializer: one that is shared would give every weight the same values."""
    return (
        keras.initializers.TruncatedNormal(stddev=stddev) if stddev else keras.initializers.Zeros()
    )


def dense(width: int | None, units: int, stddev: float, **kwargs: Any) -> Dense:
    """Returns a built dense layer from `width` to `units`."""
    layer = Dense(units, kernel_initializer=initializer(stddev), **kwargs)
    layer.build((None, width))
    return layer


def activation(name: str) -> Callable[[Tensor], Tensor]:
    """Returns the function that a config names."""
    if name in TANH_GELUS:
        return lambda x: ops.gelu(x, approximate=True)
    return gelu if name == "gelu" else keras.activations.get(name)


def flat(x: Tensor) -> Tensor:
    """[..., width] -> [tokens, width]. Matrices take the fastest kernels in every runtime."""
    return x if len(x.shape) == 2 else ops.reshape(x, (-1, x.shape[-1]))


def unflat(x: Tensor, like: Tensor) -> Tensor:
    """[tokens, units] -> [..., units], with the leading axes of `like`."""
    return x if len(like.shape) == 2 else ops.reshape(x, (*ops.shape(like)[:-1], x.shape[-1]))


def layer_norm(width: int | None, epsilon: float, **kwargs: Any) -> LayerNorm:
    """Returns a built LayerNorm."""
    layer = LayerNorm(epsilon=epsilon, **kwargs)
    layer.build((None, width))
    return layer
