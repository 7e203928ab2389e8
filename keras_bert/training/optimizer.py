"""AdamW, LAMB and Muon with BERT's constants, its schedule (appendix A.2) and loss scaling."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from keras_bert.training.options import LoopOptions

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-6

# Muon (Jordan et al. 2024): its momentum, and the polynomial whose five rounds bring a matrix's
# singular values near 1. The result is scaled to the usual size of Adam's change, so that one
# learning rate suits both (Liu et al. 2025).
_MUON_MOMENTUM, _NEWTON_SCHULZ, _ADAM_CHANGE = 0.95, (3.4445, -4.775, 2.0315), 0.2

# float16 gradients are scaled up so that they don't round to 0. The scale halves when they
# overflow, and doubles after this many steps in which they didn't.
_FIRST_LOSS_SCALE = 2.0**15
_STEPS_TO_DOUBLE = 2000


def learning_rate(options: LoopOptions, step: int, steps: int, warmup_steps: int) -> float:
    """Linear warm-up, then linear decay to 0. Google's code counts the decay from step 0."""
    if step < warmup_steps:
        return options.learning_rate * step / warmup_steps
    decay_steps = steps if options.optimizer == "google" else steps - warmup_steps
    return options.learning_rate * (steps - step) / decay_steps


def _is_decayed(weight: keras.Variable) -> bool:
    return weight.name not in ("bias", "gamma", "beta")


def _update(
    weight: tf.Variable,
    mean: tf.Variable,
    variance: tf.Variable,
    gradient: tf.Tensor,
    scalars: tf.Tensor,
    decay: float,
    is_lamb: bool,
) -> None:
    rate, gradient_scale, correction_1, correction_2 = tf.unstack(scalars)
    is_finite = gradient_scale > 0  # Otherwise nothing changes.
    gradient *= gradient_scale
    mean.assign(tf.where(is_finite, BETA_1 * mean + (1 - BETA_1) * gradient, mean))
    variance.assign(tf.where(is_finite, BETA_2 * variance + (1 - BETA_2) * gradient**2, variance))
    change = correction_1 * mean / (tf.sqrt(correction_2 * variance) + EPSILON) + decay * weight
    if is_lamb:  # You et al. 2020: each tensor moves in proportion to its own size.
        size, change_size = tf.norm(weight), tf.norm(change)
        rate *= tf.where((size > 0) & (change_size > 0), size / change_size, 1.0)
    weight.assign_sub(tf.where(is_finite, rate, 0.0) * change)


def _orthogonalized(matrix: tf.Tensor, dtype: str) -> tf.Tensor:
    if matrix.shape[0] > matrix.shape[1]:  # The products below are smaller this way round.
        return tf.transpose(_orthogonalized(tf.transpose(matrix), dtype))
    (a, b, c), x = _NEWTON_SCHULZ, tf.cast(matrix / (tf.norm(matrix) + 1e-7), dtype)
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return tf.cast(x, tf.float32)


def _muon_update(
    weight: tf.Variable,
    mean: tf.Variable,
    gradient: tf.Tensor,
    scalars: tf.Tensor,
    decay: float,
    dtype: str,
) -> None:
    """Moves a matrix equally far in all its directions, where its gradient favours a few."""
    rate, gradient_scale, _, _ = tf.unstack(scalars)
    is_finite = gradient_scale > 0
    gradient = tf.where(is_finite, gradient * gradient_scale, mean)
    mean.assign(gradient + _MUON_MOMENTUM * (mean - gradient))
    direction = _orthogonalized(gradient + _MUON_MOMENTUM * (mean - gradient), dtype)  # Nesterov's.
    change = _ADAM_CHANGE * max(weight.shape) ** 0.5 * direction + decay * weight
    weight.assign_sub(tf.where(is_finite, rate, 0.0) * change)


# One pass over memory for each weight, compiled once for each shape.
_fused_update = tf.function(_update, jit_compile=True, autograph=False)


class Optimizer:
    """Make it in the strategy's scope. Every replica applies the same update to its own copy."""

    def __init__(
        self, named: Mapping[str, keras.Variable], options: LoopOptions, compute_dtype: str
    ) -> None:
        self.names = list(named)
        self.weights = weights = list(named.values())
        self.options = options
        self.compute_dtype, self.scales_loss = compute_dtype, compute_dtype == "float16"
        self.means = [tf.Variable(tf.zeros(weight.shape)) for weight in weights]
        self.variances = [tf.Variable(tf.zeros(weight.shape)) for weight in weights]
        self.updates = tf.Variable(0, dtype=tf.int64)
        self.loss_scale = tf.Variable(_FIRST_LOSS_SCALE if self.scales_loss else 1.0)
        self.steps_at_scale = tf.Variable(0, dtype=tf.int64)

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the optimizer's state, by its names in a checkpoint."""
        named = {"updates": self.updates}
        for name, mean, variance in zip(self.names, self.means, self.variances, strict=True):
            named |= {f"{name}/adam_m": mean, f"{name}/adam_v": variance}
        if self.scales_loss:
            named |= {"loss_scale/scale": self.loss_scale, "loss_scale/steps": self.steps_at_scale}
        return named

    def apply(self, gradients: Sequence[tf.Tensor | None], learning_rate: tf.Tensor) -> tf.Tensor:
        """Takes the scaled gradients of a whole batch, and returns their norm.

        If it isn't finite, the weights and moments stay as they were. So does a weight that the
        loss doesn't read, whose gradient is None; one whose gradient is 0 still decays.
        """
        options = self.options
        scale = 1.0 / self.loss_scale
        norm = tf.linalg.global_norm(gradients) * scale
        is_finite = tf.math.is_finite(norm)
        if options.max_grad_norm:
            scale *= options.max_grad_norm / tf.maximum(norm, options.max_grad_norm)
        count = tf.cast(self.updates + 1, tf.float32)
        corrections = [
            1.0 if options.optimizer == "google" else 1.0 / (1.0 - beta**count)
            for beta in (BETA_1, BETA_2)
        ]
        scalars = tf.stack([learning_rate, tf.where(is_finite, scale, 0.0), *corrections])

        moments = zip(self.means, self.variances, gradients, strict=True)
        for weight, (mean, variance, gradient) in zip(self.weights, moments, strict=True):
            if gradient is None:
                continue
            is_decayed = _is_decayed(weight)
            decay, is_lamb = options.weight_decay * is_decayed, options.optimizer == "lamb"
            if options.optimizer == "muon" and weight.name == "kernel":
                _muon_update(weight.value, mean, gradient, scalars, decay, self.compute_dtype)
                continue
            # A distributed variable would be traced by its identity, not by its shape.
            is_distributed = isinstance(weight.value, tf.distribute.DistributedValues)
            update = _update if is_distributed else _fused_update
            update(weight.value, mean, variance, gradient, scalars, decay, is_lamb and is_decayed)
        self.updates.assign_add(tf.cast(is_finite, tf.int64))
        if self.scales_loss:
            self._adjust_loss_scale(is_finite)
        return norm

    def _adjust_loss_scale(self, is_finite: tf.Tensor) -> None:
        steps = tf.where(is_finite, self.steps_at_scale + 1, 0)
        factor = tf.where(is_finite, tf.where(steps >= _STEPS_TO_DOUBLE, 2.0, 1.0), 0.5)
        self.loss_scale.assign(tf.maximum(self.loss_scale * factor, 1.0))
        self.steps_at_scale.assign(steps % _STEPS_TO_DOUBLE)
