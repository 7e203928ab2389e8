# STUB
from keras_bert.models.fine_tuning import BertQuestionAnswerer  # noqa: F401
