# STUB
from keras_bert.data.tables.header import *  # noqa: F403
