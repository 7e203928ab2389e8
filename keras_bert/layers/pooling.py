# STUB
from keras_bert.layers.heads import BertPooling, pool, unit_length  # noqa: F401
