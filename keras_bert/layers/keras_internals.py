# STUB
from keras_bert.keras_compat.internals import sublayers  # noqa: F401
