# STUB
from keras_bert.evaluation.intervals import *  # noqa: F403
from keras_bert.evaluation.intervals import Metric as Measure  # noqa: F401
