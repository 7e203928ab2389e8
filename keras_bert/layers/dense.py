# STUB
from keras_bert.keras_compat.layers import Dense  # noqa: F401
