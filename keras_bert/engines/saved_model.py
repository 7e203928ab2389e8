"""Moved."""  # STUB

from keras_bert.engines.engine import SavedModelEngine  # noqa: F401
