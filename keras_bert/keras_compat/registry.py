"""Lets `keras.saving.load_model` find our classes before their modules are imported.

`import keras_bert` must be all that a `.keras` file needs, yet `--help` can't wait for Keras to
load. So the package hooks Keras's import, and leaves stand-ins in its registry of classes then.
"""

import dataclasses
import importlib
from collections.abc import Sequence
from typing import Any

import wrapt

_CLASSES = {
    "keras_bert.text.tokenizer": ("TokenizerLayer",),
    "keras_bert.keras_compat.losses": ("OnLogits",),
    "keras_bert.layers": (
        "BertEmbeddings",
        "BertPooling",
        "ClassificationHead",
        "MaskedLMHead",
        "MultiHeadAttention",
        "ScaledDotProductAttention",
        "SpanHead",
        "TransformerBlock",
    ),
}


@dataclasses.dataclass(frozen=True)
class _StandIn:
    """Holds a class's place in Keras's registry until the class registers itself."""

    module: str
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(self.module), self.name).from_config(config)


def announce_classes(models: Sequence[str]) -> None:
    """`models` are the package's own names for them."""

    def register(keras: Any) -> None:
        registered = keras.saving.get_custom_objects()
        for module, names in {"keras_bert": models, **_CLASSES}.items():
            for name in names:
                registered.setdefault(f"keras_bert>{name}", _StandIn(module, name))

    wrapt.register_post_import_hook(register, "keras")
