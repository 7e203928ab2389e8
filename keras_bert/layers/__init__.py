"""BERT's layers, written in `keras.ops`."""

from keras_bert.layers.attention import MultiHeadAttention, ScaledDotProductAttention
from keras_bert.layers.embeddings import BertEmbeddings
from keras_bert.layers.heads import BertPooling, ClassificationHead, MaskedLMHead, SpanHead
from keras_bert.layers.transformer_block import TransformerBlock

__all__ = [
    "BertEmbeddings",
    "BertPooling",
    "ClassificationHead",
    "MaskedLMHead",
    "MultiHeadAttention",
    "ScaledDotProductAttention",
    "SpanHead",
    "TransformerBlock",
]
