"""The masked language model's corruption of a batch, in stateless TensorFlow ops."""

import numpy as np
import tensorflow as tf

from keras_bert.data.pretraining.recipe import Recipe
from keras_bert.text.vocabulary import CONTINUATION, Vocabulary

# Of the chosen tokens, the paper hides 80%, replaces 10% at random and leaves 10% as they are.
_HIDDEN, _REPLACED = 0.8, 0.1

# A sweep takes words until one overshoots the quota. Two more nearly always fill the remainder.
_WHOLE_WORD_SWEEPS = 3


class Masker:
    """Chooses the tokens to predict, and corrupts them. One seed always gives the same result."""

    def __init__(self, vocabulary: Vocabulary, recipe: Recipe) -> None:
        self._recipe = recipe
        self._mask_id = vocabulary.mask_id
        self._is_ordinary = ~np.isin(np.arange(len(vocabulary)), list(vocabulary.special_ids))
        self._ordinary_ids = np.flatnonzero(self._is_ordinary).astype(np.int32)
        is_piece = np.array([token.startswith(CONTINUATION) for token in vocabulary.tokens])
        self._joins_word = is_piece & recipe.do_whole_word_mask
        self._quota_by_length = [
            min(recipe.max_predictions_per_seq, max(1, round(recipe.masked_lm_prob * length)))
            for length in range(recipe.max_seq_length + 1)
        ]

    def __call__(self, batch: dict[str, tf.Tensor], seed: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `batch` with corrupted `token_ids`, and with the targets to predict."""
        token_ids = batch["token_ids"]  # [batch, length]
        shape = tf.shape(token_ids)
        choice_seed, action_seed, token_seed = tf.unstack(tf.random.split(seed, 3, alg="philox"))
        is_chosen = self._choose(token_ids, batch["padding_mask"], choice_seed)

        action = tf.random.stateless_uniform(shape, action_seed)
        draws = tf.random.stateless_uniform(shape, token_seed, 0, len(self._ordinary_ids), tf.int32)
        random_ids = tf.gather(self._ordinary_ids, draws)
        corrupted = tf.where(action < _HIDDEN + _REPLACED, random_ids, token_ids)
        corrupted = tf.where(action < _HIDDEN, self._mask_id, corrupted)

        def at_chosen(values: tf.Tensor) -> tf.Tensor:  # [batch, length] to [batch, predictions]
            rows = tf.ragged.boolean_mask(tf.broadcast_to(values, shape), is_chosen)
            return rows.to_tensor(shape=[None, self._recipe.max_predictions_per_seq])

        return batch | {
            "token_ids": tf.where(is_chosen, corrupted, token_ids),
            "mask_positions": at_chosen(tf.range(shape[1])),
            "masked_ids": at_chosen(token_ids),
            "mask_weights": at_chosen(1.0),
        }

    def _choose(self, token_ids: tf.Tensor, padding_mask: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Queues each row's words at random, and takes those that fit into its quota of tokens.

        Without whole-word masking, every token is a word of its own.
        """
        shape = tf.shape(token_ids)
        is_candidate = tf.gather(self._is_ordinary, token_ids) & (padding_mask > 0)
        joins = tf.gather(self._joins_word, token_ids) & tf.roll(is_candidate, 1, axis=1)
        word = tf.cumsum(tf.cast(~joins, tf.int32), axis=1) - 1  # [CLS] play ##ing it: 0 1 1 2
        queue = tf.argsort(tf.random.stateless_uniform(shape, seed))
        turn = tf.gather(queue, word, batch_dims=1)  # [batch, length], shared by a word's tokens
        flat_turn = turn + shape[1] * tf.range(shape[0])[:, None]
        sizes = tf.math.unsorted_segment_sum(
            tf.cast(is_candidate, tf.int32), flat_turn, tf.size(turn)
        )
        sizes = tf.reshape(sizes, shape)  # [batch, turn], the tokens of the word at each turn

        quota = tf.gather(self._quota_by_length, tf.reduce_sum(padding_mask, 1, keepdims=True))
        is_taken = tf.zeros(shape, tf.bool)
        for _ in range(_WHOLE_WORD_SWEEPS if self._recipe.do_whole_word_mask else 1):
            waiting = tf.where(~is_taken & (sizes <= quota), sizes, 0)
            taken = tf.where(tf.cumsum(waiting, axis=1) <= quota, waiting, 0)
            is_taken |= taken > 0
            quota -= tf.reduce_sum(taken, 1, keepdims=True)
        return tf.gather(is_taken, turn, batch_dims=1) & is_candidate
