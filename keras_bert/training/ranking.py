# STUB
from keras_bert.training.objectives.contrastive import CoSENT as ScoreOrder
from keras_bert.training.objectives.contrastive import InBatchNegatives, Reranking

__all__ = ["InBatchNegatives", "Reranking", "ScoreOrder"]
