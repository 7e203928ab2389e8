"""Hooks on layers' methods, to watch or change a forward pass. Keras has none."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras


@contextlib.contextmanager
def replaced(method: str, functions: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Within this, each layer's `method` is its function."""
    for layer, function in functions.items():
        setattr(layer, method, function)
    try:
        yield
    finally:
        for layer in functions:
            delattr(layer, method)


def hooked(
    layers: Iterable[keras.Layer], hook: Callable[[Any, Any, Any], Any]
) -> contextlib.AbstractContextManager[None]:
    """Within this, `hook(layer, inputs, outputs)` follows each call, and may return new outputs."""

    def call(layer: keras.Layer, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = type(layer).call(layer, inputs, *args, **kwargs)
        changed = hook(layer, inputs, outputs)
        return outputs if changed is None else changed

    return replaced("call", {layer: functools.partial(call, layer) for layer in layers})
