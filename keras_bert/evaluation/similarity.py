"""How alike two vectors are, by each of sentence-transformers' measures. Higher is more alike."""

import numpy as np
from sklearn.metrics import pairwise


def similarities(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[m, width] and [n, width] -> [m, n]"""
    if name == "dot":
        return first @ second.T
    if name == "cosine":
        return pairwise.cosine_similarity(first, second)
    return -pairwise.pairwise_distances(first, second, name)


def paired_similarities(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, width] and [n, width] -> [n]"""
    if name == "dot":
        return np.sum(first * second, axis=-1)
    return (name == "cosine") - pairwise.paired_distances(first, second, metric=name)
