"""Keras's layers, where they are slow, lose state in saving, or give wrong gradients."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_bert.errors import InputError

Tensor = Any  # Of whichever backend Keras runs on.

_fuses = contextvars.ContextVar("fuses", default=False)


@contextlib.contextmanager
def fusing() -> Iterator[None]:
    """Lets TensorFlow fuse the dense layers that are traced here, which gains with AVX-512."""
    token = _fuses.set(True)
    try:
        yield
    finally:
        _fuses.reset(token)


class Dense(keras.layers.Dense):
    """Keras's dense layer, faster on a CPU, with LoRA and int8 weights that survive saving.

    TensorFlow would fuse a float32 product with its bias and GELU. With AVX2, oneDNN's fused kernel
    takes a third longer than the separate ops, and twice as long for BERT-base's widest layer.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        would_fuse = self.use_bias and keras.backend.backend() == "tensorflow"
        if _fuses.get() or not (would_fuse and self.compute_dtype == "float32"):
            return super().call(inputs)
        import tensorflow as tf

        product = ops.matmul(inputs, self.kernel)
        unfused = tf.ensure_shape(product, product.shape)  # Free, and Grappler doesn't remove it.
        return self.activation(ops.add(unfused, self.bias))

    def quantize(
        self, mode: str | None = None, type_check: bool = True, config: Any = None
    ) -> None:
        # Keras fills in a config for "int8", with no quantizer of the user's own.
        is_usual = config is None or (
            config.weight_quantizer is None
            and isinstance(config.activation_quantizer, keras.quantizers.AbsMaxQuantizer)
        )
        if mode != "int8" or not is_usual or self.lora_enabled:
            raise InputError(
                'These layers take quantize("int8") alone, with no config, and before any LoRA. '
                "For other forms, call save_pretrained and then `keras-bert export --quantize`."
            )
        super().quantize(mode, type_check=False)

    def load_own_variables(self, store: Any) -> None:
        """Keras stores LoRA merged, and then zeroes both factors, so that neither learns again."""
        first_factor = self.lora_kernel_a.numpy() if self.lora_enabled else None
        super().load_own_variables(store)
        if first_factor is not None:
            self.lora_kernel_a.assign(first_factor)

    def lora_update(self) -> np.ndarray | float:
        """Returns what LoRA (Hu et al. 2021) adds to the kernel, in float32."""
        if not self.lora_enabled:
            return 0.0
        product = self.lora_kernel_a.numpy() @ self.lora_kernel_b.numpy()
        return self.lora_alpha / self.lora_rank * product


class LayerNorm(keras.layers.LayerNormalization):
    """Keras's layer, in half as many passes over the tensor. It computes in float32."""

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, self.variable_dtype)
        centered = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centered), axis=-1, keepdims=True)
        normalized = centered * ops.rsqrt(variance + self.epsilon)
        scaled = normalized * self.gamma
        return ops.cast(ops.add(scaled, self.beta) if self.center else scaled, self.compute_dtype)


class Dropout(keras.layers.Dropout):
    """Keras's layer, with 16 random bits for each unit, in any precision.

    TensorFlow draws 32, which takes a CPU an eighth of a small model's training step. In bfloat16
    it uses only 7 of them, and so drops 10.2% for a rate of 0.1.
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not (training and 0 < self.rate < 1 and keras.backend.backend() == "tensorflow"):
            return super().call(inputs, training)
        import tensorflow as tf

        size, seed = tf.size(inputs), tf.cast(self.seed_generator.next(), tf.int32)
        bits = tf.random.stateless_uniform([(size + 1) // 2], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(bits, tf.int16), [-1])[:size], tf.shape(inputs))
        is_kept = draws >= int(self.rate * 2**16) - 2**15
        return inputs * (tf.cast(is_kept, inputs.dtype) * (1 / (1 - self.rate)))


def gelu(x: Tensor) -> Tensor:
    """The exact GELU. Keras's uses erfc, which takes a CPU twice as long, or more in 16 bits."""
    if keras.backend.standardize_dtype(x.dtype) == "float32":
        return x * 0.5 * (ops.erf(x * 0.5**0.5) + 1.0)  # TFLite turns this form into one op.
    return x * ops.cast(0.5 + 0.5 * ops.erf(ops.cast(x, "float32") * 0.5**0.5), x.dtype)


class WithMask(keras.Layer):
    """Takes a tensor and a mask, and attaches the mask. Keras has no public function for that."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        return inputs[0]

    def compute_mask(self, inputs: tuple[Tensor, Tensor], previous_mask: Any) -> Tensor:
        return ops.cast(inputs[1], "bool")


def seed_states(layer: keras.Layer) -> list[keras.Variable]:
    """Returns the state of each dropout layer's random generator."""
    weights = {id(weight) for weight in layer.weights}
    return [variable for variable in layer.variables if id(variable) not in weights]


def recomputed(layer: keras.Layer, inputs: dict[str, Tensor], **arguments: Any) -> Tensor:
    """Returns `layer(**inputs, **arguments)`, and keeps only `inputs` for the backward pass.

    This is gradient checkpointing. `inputs` must hold every tensor that needs a gradient. Under
    `keras.remat` alone the second run drops other units than the first, and the gradients are
    wrong. Here both get the dropout seeds as plain values, and the layer's seeds advance once.
    """
    states = [(seed, seed.value + 0) for seed in seed_states(layer)]

    def run(*values: Tensor) -> Tensor:
        weights = zip(layer.weights, values[len(inputs) :], strict=True)
        with keras.StatelessScope([*weights, *states]):
            return layer(**dict(zip(inputs, values, strict=False)), **arguments)

    # These are tensors and not variables, whose gradients TensorFlow would count twice.
    copies = [ops.copy(weight.value) for weight in layer.weights]
    outputs = keras.remat(run)(*inputs.values(), *copies)
    for seed, state in states:
        # A generator's state is (seed, count of draws), and no layer draws more than twice a call.
        seed.assign(state + ops.convert_to_tensor([0, 2], seed.dtype))
    # A later gather would hand back a sparse gradient, which TensorFlow's `remat` can't take.
    return ops.reshape(outputs, ops.shape(outputs))
