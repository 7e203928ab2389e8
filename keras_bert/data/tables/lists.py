# STUB
from keras_bert.data.tables.table import Row, parse_list  # noqa: F401

read_list = Row.items
