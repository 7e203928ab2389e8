# STUB
from keras_bert.data.tables.sources import TableOptions  # noqa: F401
