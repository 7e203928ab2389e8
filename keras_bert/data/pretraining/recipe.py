# STUB
from keras_bert.data.pretraining.masking import ExampleConfig as Recipe

__all__ = ["Recipe"]
