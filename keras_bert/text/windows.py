"""Moved to `sequences.py`."""  # STUB

from keras_bert.text.sequences import *  # noqa: F403
