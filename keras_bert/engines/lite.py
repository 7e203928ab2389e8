"""Moved."""  # STUB

from keras_bert.engines.engine import LiteEngine  # noqa: F401
