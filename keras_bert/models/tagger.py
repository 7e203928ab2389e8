# STUB
from keras_bert.models.fine_tuning import IGNORED, BertTagger  # noqa: F401
