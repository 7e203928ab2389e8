# STUB
from keras_bert.keras_compat.losses import cross_entropy, of_problem, unreduced  # noqa: F401
