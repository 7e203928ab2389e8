"""Calibrates the score of an entity or of an answer to a question, as graph code."""

import tensorflow as tf

from keras_bert.checkpoints.settings import Settings
from keras_bert.lite.entities import LEAST_PROBABILITY
from keras_bert.text.tensors import Tensors


def rated(scores: tf.Tensor, settings: Settings) -> Tensors:
    """Does what `lite.entities.rated` does. Platt scaling is linear in the log-odds."""
    if settings.score_calibration:
        slope, intercept = settings.score_calibration
        right, wrong = (tf.maximum(x, LEAST_PROBABILITY) for x in (scores, 1 - scores))
        scores = tf.sigmoid(slope * tf.math.log(right / wrong) + intercept)
    threshold = settings.confidence_threshold
    return {"score": scores} | ({} if threshold is None else {"confident": scores >= threshold})
