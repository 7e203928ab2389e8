# STUB
from keras_bert.keras_compat.layers import seed_states  # noqa: F401
