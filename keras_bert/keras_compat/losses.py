"""Losses and metrics on logits. Keras's expect probabilities unless they are told otherwise."""

from typing import Any, Self

import keras
from absl import logging
from keras import ops

from keras_bert.config import ProblemType
from keras_bert.errors import InputError
from keras_bert.keras_compat.internals import copy_direction
from keras_bert.keras_compat.layers import Tensor

_BINARY = (keras.losses.BinaryCrossentropy, keras.losses.BinaryFocalCrossentropy)
_CLASS_OF_FUNCTION = {
    keras.losses.binary_crossentropy: keras.losses.BinaryCrossentropy,
    keras.losses.binary_focal_crossentropy: keras.losses.BinaryFocalCrossentropy,
    keras.losses.categorical_crossentropy: keras.losses.CategoricalCrossentropy,
    keras.losses.categorical_focal_crossentropy: keras.losses.CategoricalFocalCrossentropy,
    keras.losses.sparse_categorical_crossentropy: keras.losses.SparseCategoricalCrossentropy,
}


def cross_entropy(**options: Any) -> keras.Loss:
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True, **options)


def of_problem(problem_type: ProblemType) -> keras.Loss:
    return {
        "single_label": cross_entropy(),
        "multi_label": keras.losses.BinaryCrossentropy(from_logits=True),
        "regression": keras.losses.MeanSquaredError(),
    }[problem_type]


def unreduced(loss: keras.Loss, targets: Tensor, logits: Tensor) -> Tensor:
    """Returns a loss for each target. Keras would average those of an example's labels."""
    if len(targets.shape) == len(logits.shape):
        targets, logits = ops.expand_dims(targets, -1), ops.expand_dims(logits, -1)
    return loss.call(ops.convert_to_tensor(targets), ops.convert_to_tensor(logits))


class ReturnsLogits(keras.Model):
    """A model whose `compile` has a default loss, and makes losses and metrics read logits."""

    def default_loss(self) -> keras.Loss | dict[str, keras.Loss]:
        """Returns a Keras loss, or one for each output."""
        return cross_entropy()

    def compile(self, optimizer: Any = "adam", loss: Any = None, **kwargs: Any) -> None:
        """Keras's `compile`. `loss` defaults to the task's own.

        Losses and metrics that would take the logits for probabilities are adapted, or refused.
        """
        loss = self.default_loss() if loss is None else loss
        if self.returns_logits:
            loss, kwargs = _adapted(loss, kwargs, self.default_loss())
        super().compile(optimizer, loss, **kwargs)

    @property
    def returns_logits(self) -> bool:
        """False for a user's subclass with its own `call`, whose outputs we can't know."""
        return type(self).call.__module__.startswith("keras_bert.")

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras leaves this to a model that has a `compile` of its own."""
        try:
            self.compile(**keras.saving.deserialize_keras_object(config))
        except InputError as error:  # The first release took any loss. Its weights still open.
            logging.warning("Compile %s again. %s", self.name, error)
            return
        on_jax = keras.backend.backend() == "jax"  # Each backend's `fit` has its own list.
        self.optimizer.build(self.trainable_variables if on_jax else self.trainable_weights)


@keras.saving.register_keras_serializable("keras_bert")
class OnLogits(keras.Metric):
    """Gives a metric `activation(logits)`, and no target that is `ignore_class`."""

    def __init__(self, metric: keras.Metric, activation: str, ignore_class: int | None) -> None:
        super().__init__(name=metric.name)
        self.metric, self.activation, self.ignore_class = metric, activation, ignore_class
        copy_direction(metric, self)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Any = None) -> None:
        if self.ignore_class is not None:
            is_scored = ops.not_equal(y_true, self.ignore_class)
            y_true = ops.where(is_scored, y_true, 0)
            weights = 1.0 if sample_weight is None else sample_weight
            if len(ops.shape(weights)) == 1:  # One for each example, not each token.
                weights = ops.expand_dims(weights, 1)
            sample_weight = ops.multiply(ops.cast(is_scored, "float32"), weights)
        probabilities = keras.activations.get(self.activation)(y_pred)
        self.metric.update_state(y_true, probabilities, sample_weight)

    def result(self) -> Any:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        metric = keras.metrics.serialize(self.metric)
        return {"metric": metric, "activation": self.activation, "ignore_class": self.ignore_class}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"metric": keras.metrics.get(config["metric"])})


def _adapted(loss: Any, options: dict[str, Any], default: Any) -> tuple[Any, dict[str, Any]]:
    """Returns `compile`'s loss and other options, for a model whose own loss is `default`."""
    default = keras.tree.flatten(default)[0]  # A model's outputs all have the same one.
    loss = keras.tree.map_structure(lambda one: _loss(one, default), loss)
    if isinstance(loss, _BINARY) or isinstance(default, _BINARY):
        activation = "sigmoid"
    elif isinstance(default, keras.losses.SparseCategoricalCrossentropy):
        activation = "softmax"
    else:  # A regression's output is the answer itself.
        return loss, options
    ignored = default.get_config().get("ignore_class")
    return loss, options | {
        key: keras.tree.map_structure(lambda one: _metric(one, activation, ignored), options[key])
        for key in options.keys() & {"metrics", "weighted_metrics"}
    }


def _loss(requested: Any, default: keras.Loss) -> Any:
    if requested in ("crossentropy", "ce"):
        return default
    loss = keras.losses.get(requested)
    if kind := _CLASS_OF_FUNCTION.get(loss):
        return default if isinstance(default, kind) else kind(from_logits=True)
    name = type(loss).__name__
    if isinstance(loss, keras.Loss) and loss.get_config().get("from_logits") is False:
        raise InputError(f"The model returns logits. Pass {name}(from_logits=True), or no loss.")
    if loss is keras.losses.kl_divergence or isinstance(loss, keras.losses.KLDivergence):
        raise InputError(
            'The model returns logits. For soft targets, pass loss="categorical_crossentropy", '
            "which has the KL divergence's gradient."
        )
    return requested


def _metric(requested: Any, activation: str, ignore_class: int | None) -> Any:
    if requested is None or isinstance(requested, OnLogits):
        return requested
    if requested in ("accuracy", "acc"):
        if activation == "softmax" and ignore_class is None:
            return requested  # The largest logit is the largest probability.
        kind = "BinaryAccuracy" if activation == "sigmoid" else "SparseCategoricalAccuracy"
        metric = getattr(keras.metrics, kind)(name=requested)
    else:
        is_keras_function = (
            getattr(keras.metrics, getattr(requested, "__name__", ""), None) is requested
        )
        metric = keras.metrics.get(requested.__name__ if is_keras_function else requested)
        if not isinstance(metric, keras.Metric):
            metric = keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)
        metric.name = requested if isinstance(requested, str) else metric.name
    config = metric.get_config()
    thresholds = [
        config[key] for key in ("threshold", "thresholds", "num_thresholds") if key in config
    ]
    is_for_logits = config.get("from_logits") or any(value in (0, [0]) for value in thresholds)
    if (thresholds or "from_logits" in config) and not is_for_logits:
        return OnLogits(metric, activation, ignore_class)
    return requested if ignore_class is None else OnLogits(metric, "linear", ignore_class)
