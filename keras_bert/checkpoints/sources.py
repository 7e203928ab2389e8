# STUB
from keras_bert.checkpoints.formats import WEIGHT_FORMATS, read_checkpoint  # noqa: F401

weight_format = WEIGHT_FORMATS.__getitem__
