"""The masked language model's (MLM's) corruption of a batch (section 3.1 of the paper, task 1).

text              [CLS] my dog    is hairy  and wet [SEP]
token_ids         [CLS] my [MASK] is apple  and wet [SEP]    masked, replaced, left as it is
mask_positions             2         4          6            whose masked_ids are dog hairy wet
"""

from dataclasses import dataclass

import numpy as np

from keras_bert.data.batches import Batch
from keras_bert.errors import InputError
from keras_bert.text.vocabulary import Vocabulary

# Of the chosen tokens, the paper masks 80%, replaces 10% at random and leaves 10% as they are.
_MASKED, _REPLACED = 0.8, 0.1

# A sweep takes words until one overshoots the quota. Two more nearly always fill the remainder.
_WHOLE_WORD_SWEEPS = 3


@dataclass(frozen=True, kw_only=True)
class ExampleConfig:
    """How text becomes examples. The defaults are the paper's."""

    max_seq_length: int = 128
    max_predictions_per_seq: int = 20
    masked_lm_prob: float = 0.15
    short_seq_prob: float = 0.1
    do_whole_word_mask: bool = False
    next_sentence: bool = True
    full_rows: bool = False  # Documents share rows, with [SEP] between them. Not for pairs.

    @property
    def texts(self) -> int:
        """How many texts a sequence holds."""
        return 2 if self.next_sentence else 1

    def __post_init__(self) -> None:
        for name, is_valid, allowed in [
            ("max_seq_length", self.max_seq_length >= 5, "at least 5"),  # [CLS] a [SEP] b [SEP]
            ("max_predictions_per_seq", self.max_predictions_per_seq >= 1, "at least 1"),
            ("masked_lm_prob", 0 <= self.masked_lm_prob <= 1, "from 0 to 1"),
            ("short_seq_prob", 0 <= self.short_seq_prob <= 1, "from 0 to 1"),
        ]:
            if not is_valid:
                raise InputError(f"--{name} is {getattr(self, name)}, but must be {allowed}.")


class Masker:
    """Chooses the tokens to predict, and corrupts them."""

    def __init__(self, vocabulary: Vocabulary, config: ExampleConfig) -> None:
        self._config = config
        self._mask_id = vocabulary.mask_id
        self._is_ordinary = ~np.isin(np.arange(len(vocabulary)), vocabulary.special_ids)
        self._ordinary_ids = np.flatnonzero(self._is_ordinary).astype(np.int32)
        self._joins_word = vocabulary.continues_word & config.do_whole_word_mask
        quotas = np.round(config.masked_lm_prob * np.arange(config.max_seq_length + 1))
        self._quota_by_length = quotas.clip(1, config.max_predictions_per_seq).astype(int)

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Returns `batch` with corrupted `token_ids`, and with the targets to predict."""
        token_ids = batch["token_ids"]  # [batch, length]
        order, action = rng.random(token_ids.shape), rng.random(token_ids.shape)
        random_ids = self._ordinary_ids[rng.integers(len(self._ordinary_ids), size=token_ids.shape)]
        is_chosen = self._choose(token_ids, batch["padding_mask"], order)
        corrupted = np.where(action < _MASKED + _REPLACED, random_ids, token_ids)
        corrupted[action < _MASKED] = self._mask_id

        counts = is_chosen.sum(axis=1, keepdims=True)
        is_real = np.arange(self._config.max_predictions_per_seq) < counts  # [batch, predictions]
        positions, targets = np.zeros((2, *is_real.shape), np.int32)
        positions[is_real], targets[is_real] = is_chosen.nonzero()[1], token_ids[is_chosen]
        return batch | {
            "token_ids": np.where(is_chosen, corrupted, token_ids),
            "mask_positions": positions,
            "masked_ids": targets,
            "mask_weights": is_real.astype(np.float32),
        }

    def _choose(
        self, token_ids: np.ndarray, padding_mask: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Queues each row's words at random, and takes those that fit into its quota of tokens.

        Without whole-word masking, every token is a word of its own.
        """
        rows = np.arange(len(token_ids))[:, None]
        is_candidate = self._is_ordinary[token_ids] & (padding_mask > 0)
        joins = self._joins_word[token_ids] & np.roll(is_candidate, 1, axis=1)
        word = np.cumsum(~joins, axis=1) - 1  # [CLS] play ##ing it: 0 1 1 2
        turn = np.argsort(noise, kind="stable")[rows, word]  # Shared by a word's tokens.
        flat_turn = turn + turn.shape[1] * rows
        sizes = np.bincount(flat_turn[is_candidate], minlength=turn.size)
        sizes = sizes.reshape(turn.shape)  # [batch, turn], the tokens of the word at each turn

        quota = self._quota_by_length[padding_mask.sum(axis=1, keepdims=True)]
        is_taken = np.zeros(turn.shape, bool)
        for _ in range(_WHOLE_WORD_SWEEPS if self._config.do_whole_word_mask else 1):
            waiting = np.where(~is_taken & (sizes <= quota), sizes, 0)
            taken = np.where(np.cumsum(waiting, axis=1) <= quota, waiting, 0)
            is_taken |= taken > 0
            quota -= taken.sum(axis=1, keepdims=True)
        return is_taken[rows, turn] & is_candidate
