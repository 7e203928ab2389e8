"""Exports for production. Each function takes the flags of `keras-bert export` as keywords."""

from typing import TYPE_CHECKING, Any

from keras_bert.io.quiet import import_quietly

if TYPE_CHECKING:
    from .exporter import run, to_saved_model, to_tflite

__all__ = ["run", "to_saved_model", "to_tflite"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # On first use, so that `--help` needn't load TensorFlow.
        return getattr(import_quietly(f"{__name__}.exporter"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
