# STUB
from keras_bert.data.readers.inputs import Kind, has_tagged_words, kind_of  # noqa: F401
