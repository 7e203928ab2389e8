# STUB
from keras_bert.data.readers.pairs import find_split, judgements_of, read_beir  # noqa: F401
