"""Moved."""  # STUB

from keras_bert.engines.engine import Forward, KerasEngine  # noqa: F401
