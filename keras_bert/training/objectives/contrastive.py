"""Contrastive losses for embedders, and the loss of a reranker.

A batch has the shape [examples, texts, length]: see `data.text_groups`.
"""

from collections.abc import Sequence

import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors
from keras_bert.training.objectives.supervised import Objective, model_inputs

# Cosines are multiplied by this before a softmax: a temperature of 0.05 (Gao et al. 2021).
SCALE = 20.0
_MASKED = -1e9


class WholeBatch(Objective):
    """A loss that compares a batch's examples with each other. See `cached_gradients`.

    A batch numbers its examples from 1, in `places`.
    """

    target_names: tuple[str, ...]  # The batch's arrays that the loss reads.

    def outputs(self, batch: Tensors) -> tf.Tensor:
        """Returns a float32 row for each example of a micro-batch."""
        raise NotImplementedError

    def loss_of(self, outputs: tf.Tensor, targets: Tensors) -> tf.Tensor:
        """Returns the loss of the whole batch."""
        raise NotImplementedError

    def loss(self, batch: Tensors) -> tf.Tensor:
        return self.loss_of(self.outputs(batch), batch)


def _for_each_text(model: PretrainedModel, batch: Tensors) -> tf.Tensor:
    """Returns the model's outputs, [examples, texts, width]."""
    *groups, length = batch["token_ids"].shape
    flat = {name: tf.reshape(batch[name], [-1, length]) for name in TOKEN_INPUTS}
    outputs = model(model_inputs(batch | flat), training=True)
    return tf.reshape(tf.cast(outputs, tf.float32), [*groups, outputs.shape[-1]])


class _EmbeddingLoss(WholeBatch):
    """The loss is the mean over the whole vectors and each of their `prefixes`.

    Those are Matryoshka embeddings (Kusupati et al. 2022).
    """

    def __init__(self, model: PretrainedModel, prefixes: Sequence[int] = ()) -> None:
        super().__init__(model)
        self._widths = (None, *prefixes)

    def outputs(self, batch: Tensors) -> tf.Tensor:
        return _for_each_text(self.model, batch)

    def loss_of(self, outputs: tf.Tensor, targets: Tensors) -> tf.Tensor:
        flat = tf.reshape(outputs, [-1, outputs.shape[-1]])
        vectors = tf.gather(flat, tf.cast(targets["same_as"], tf.int32))
        normalized = (tf.math.l2_normalize(vectors[:, :, :width], -1) for width in self._widths)
        return sum(self.loss_of_normalized(x, targets) for x in normalized) / len(self._widths)

    def loss_of_normalized(self, vectors: tf.Tensor, targets: Tensors) -> tf.Tensor:
        raise NotImplementedError


class InBatchNegatives(_EmbeddingLoss):
    """For pairs and triplets: a query picks its positive out of all the batch's documents.

    Henderson et al. 2017; sentence-transformers calls it `MultipleNegativesRankingLoss`.
    """

    target_names = ("same_as", "is_negative")

    def loss_of_normalized(self, vectors: tf.Tensor, targets: Tensors) -> tf.Tensor:
        queries, documents = SCALE * vectors[:, 0], vectors[:, 1:]
        positive = tf.reduce_sum(queries * documents[:, 0], axis=-1, keepdims=True)
        others = tf.matmul(
            queries, tf.reshape(documents, [-1, vectors.shape[-1]]), transpose_b=True
        )
        scores = tf.concat(
            [positive, tf.where(targets["is_negative"] > 0, others, _MASKED)], axis=1
        )
        return -tf.reduce_mean(tf.nn.log_softmax(scores)[:, 0])


class CoSENT(_EmbeddingLoss):
    """For scored pairs: of any two, the one with the higher label should have the higher cosine.

    The loss is from Su 2022. The labels' scale doesn't matter.
    """

    target_names = ("same_as", "labels")

    def loss_of_normalized(self, vectors: tf.Tensor, targets: Tensors) -> tf.Tensor:
        scores = SCALE * tf.reduce_sum(vectors[:, 0] * vectors[:, 1], axis=-1)
        is_lower = targets["labels"][:, None] < targets["labels"][None, :]
        excess = tf.where(is_lower, scores[:, None] - scores[None, :], _MASKED)
        return tf.reduce_logsumexp(tf.concat([[0.0], tf.reshape(excess, [-1])], axis=0))


class Reranking(Objective):
    """For a model that reads a query with each of its documents, the positive first.

    A softmax over the group teaches the order (Gao, Dai and Callan 2021), and a sigmoid on each
    pair makes the score a probability.
    """

    sigmoid_weight = 1.0

    def loss(self, batch: Tensors) -> tf.Tensor:
        logits = _for_each_text(self.model, batch)[:, :, 0]
        is_real = batch["padding_mask"][:, :, 0] > 0
        order = -tf.nn.log_softmax(tf.where(is_real, logits, _MASKED))[:, 0]
        each = tf.nn.sigmoid_cross_entropy_with_logits(batch["labels"], logits)
        of_pairs = self.sigmoid_weight * tf.reduce_sum(batch["weights"] * each)
        return tf.reduce_sum(batch["example_weights"] * order) + of_pairs
