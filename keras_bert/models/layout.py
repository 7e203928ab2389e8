# STUB
from keras_bert.layers.layout import TOKEN_INPUTS, as_inputs  # noqa: F401
