"""Moved."""  # STUB

from keras_bert.engines.engine import DistributedEngine  # noqa: F401
