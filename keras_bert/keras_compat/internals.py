"""What we need of Keras that it has no public name for. No other file uses its private API.

Most of it serves one repair. Keras rebuilds an inner layer from the outer one's config, so a
`.keras` file would forget that a user froze the inner layer, gave it LoRA or quantised it.
`KeepsChanges` stores all three.
"""

from typing import Any

import keras

Changes = dict[str, dict[str, Any]]  # By a layer's index in `_layers_with_weights`.


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns a layer and all layers inside it. Only a `keras.Model` lists its own."""
    return layer._flatten_layers()


def own_weights(layer: keras.Layer) -> list[keras.Variable]:
    """Returns a layer's weights, less those of the layers inside it."""
    return layer._trainable_variables + layer._non_trainable_variables


def set_symbolic_mask(tensor: keras.KerasTensor, mask: Any) -> None:
    """Masks one of several outputs. `compute_mask` can't, as it doesn't see a call's keywords."""
    tensor._keras_mask = mask


def copy_direction(metric: keras.Metric, wrapper: keras.Metric) -> None:
    """Tells callbacks such as `EarlyStopping` whether more of a wrapped metric is better."""
    wrapper._direction = getattr(metric, "_direction", None)


def _layers_with_weights(outer: keras.Layer) -> list[keras.Layer]:
    """Returns them in the order of `get_weights`, as their names may differ between processes."""
    order = {id(weight): index for index, weight in enumerate(outer.weights)}
    layers = [layer for layer in sublayers(outer) if layer.weights]
    return sorted(layers, key=lambda layer: min(order[id(x)] for x in layer.weights))


def changes_to(outer: keras.Layer) -> Changes:
    """Returns what is frozen, quantised or has LoRA inside a layer."""
    changes = {}
    for index, layer in enumerate(_layers_with_weights(outer)):
        state = {
            "is_frozen": not layer.trainable,
            "frozen_weights": [x.name for x in own_weights(layer) if not x.trainable],
            "quantization": layer.quantization_mode,
            "lora": getattr(layer, "lora_enabled", False) and [layer.lora_rank, layer.lora_alpha],
        }
        if any(state.values()):
            changes[str(index)] = {name: value for name, value in state.items() if value}
    return changes


def apply_changes(outer: keras.Layer, changes: Changes) -> None:
    for index, layer in enumerate(_layers_with_weights(outer) if changes else []):
        change = changes.get(str(index), {})
        if "quantization" in change and not layer.quantization_mode:
            layer.quantize(change["quantization"])
        if "lora" in change and not layer.lora_enabled:
            layer.enable_lora(*change["lora"])
        layer.trainable = "is_frozen" not in change
        for weight in own_weights(layer):
            weight.trainable = weight.name not in change.get("frozen_weights", ())


class KeepsChanges(keras.Layer):
    """A layer that makes its inner layers in `build`, and stores the changes to them."""

    def get_build_config(self) -> dict[str, Any] | None:
        config = super().get_build_config()
        return config and config | {"changes": changes_to(self)}

    def build_from_config(self, config: dict[str, Any]) -> None:
        super().build_from_config(config)
        apply_changes(self, config.get("changes", {}))
