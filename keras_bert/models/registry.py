# STUB
from keras_bert.keras_compat.registry import _CLASSES, announce_classes  # noqa: F401
