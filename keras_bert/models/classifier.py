# STUB
from keras_bert.models.fine_tuning import BertClassifier  # noqa: F401
