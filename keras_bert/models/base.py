# STUB
from keras_bert.checkpoints.pretrained import PretrainedModel  # noqa: F401
