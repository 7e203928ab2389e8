# STUB
from keras_bert.models.fine_tuning import BertMultipleChoice  # noqa: F401
