# STUB
from keras_bert.data.tables.formats import unquote  # noqa: F401
