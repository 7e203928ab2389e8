# STUB
from keras_bert.training.objectives.supervised import Objective, Supervised, model_inputs

__all__ = ["Objective", "Supervised", "model_inputs"]
