"""Moved to `tokenizer.py`."""  # STUB

from keras_bert.text.tokenizer import TokenizerLayer as TokenizerLayer
