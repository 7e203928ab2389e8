"""BERT for TensorFlow and Keras 3.

Each name loads on first use, so that importing the package is quick and needs no TensorFlow.
"""

import os
from typing import TYPE_CHECKING, Any

from keras_bert.errors import InputError
from keras_bert.io.quiet import import_quietly
from keras_bert.keras_compat.registry import announce_classes

if TYPE_CHECKING:
    import keras_bert.export as export  # noqa: F401
    import keras_bert.lite as lite  # noqa: F401
    import keras_bert.tasks as tasks  # noqa: F401
    from keras_bert import layers
    from keras_bert import sklearn as sklearn
    from keras_bert.config import BertConfig
    from keras_bert.data.pretraining.for_fit import pretraining_dataset
    from keras_bert.models.embedder import BertEmbedder
    from keras_bert.models.encoder import BertEncoder
    from keras_bert.models.fine_tuning import (
        BertClassifier,
        BertMultipleChoice,
        BertQuestionAnswerer,
        BertTagger,
    )
    from keras_bert.models.pretrainer import BertPretrainer
    from keras_bert.pages.attention import show_attention
    from keras_bert.pipelines.opening import load
    from keras_bert.tasks.train import train
    from keras_bert.text.tokenizer import BertTokenizer

__version__ = "1.2.0"

__all__ = [
    "BertClassifier",
    "BertConfig",
    "BertEmbedder",
    "BertEncoder",
    "BertMultipleChoice",
    "BertPretrainer",
    "BertQuestionAnswerer",
    "BertTagger",
    "BertTokenizer",
    "InputError",
    "layers",
    "load",
    "pretraining_dataset",
    "show_attention",
    "train",
]

_HOMES = {
    "BertClassifier": "models.fine_tuning",
    "BertConfig": "config",
    "BertEmbedder": "models.embedder",
    "BertEncoder": "models.encoder",
    "BertMultipleChoice": "models.fine_tuning",
    "BertPretrainer": "models.pretrainer",
    "BertQuestionAnswerer": "models.fine_tuning",
    "BertTagger": "models.fine_tuning",
    "BertTokenizer": "text.tokenizer",
    "load": "pipelines.opening",
    "pretraining_dataset": "data.pretraining.for_fit",
    "show_attention": "pages.attention",
    "train": "tasks.train",
}

# In a checkout, `tasks`, `export` and `lite` lie beside this package; installed, inside it.
if not os.path.isdir(os.path.join(__path__[0], "tasks")):
    __path__.append(os.path.dirname(__path__[0]))

# TensorFlow's C++ side logs routine events as errors, and raises the real ones in Python anyway.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# It would also take nearly all of each GPU's memory at its first op.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
announce_classes([name for name, home in _HOMES.items() if home.startswith("models.")])


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_quietly(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("layers", "tasks", "export", "lite", "sklearn"):
        return import_quietly(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "export", "lite", "sklearn", "tasks"]
