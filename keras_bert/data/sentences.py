# STUB
from keras_bert.data.tags import Parts, Scheme, Sentence, gold_entities, labels_of  # noqa: F401
