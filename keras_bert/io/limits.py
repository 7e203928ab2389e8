# STUB
from keras_bert.io.text_files import MAX_JSON_DEPTH, MAX_TEXT_BYTES  # noqa: F401

# The defaults of a SavedModel, whose rows share a server with other people's requests.
SERVING_TEXT_BYTES = 1_000_000
SERVING_WINDOWS = 256
SERVING_MASKS = 128  # Each costs a softmax over the vocabulary.
