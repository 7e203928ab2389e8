"""A linear model of a text's tokens, for the words that the encoder doesn't know.

It is ridge regression on TF-IDF. A token's features are itself and its character n-grams, so the
model folds into one row of logits for each token, which is what a `BagOfWordsHead` holds. Its
weight beside the encoder's logits is fitted on out-of-fold predictions (stacking, Wolpert 1992).
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, sparse
from scipy.sparse import linalg
from sklearn.feature_extraction.text import CountVectorizer

from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.data.readers.texts import Example
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.links import Link

_N_GRAMS, _N_GRAM_WEIGHT = (1, 4), 0.5
_RIDGE = 1.0
# A model with the words opens in no other library, so they must cut the loss by this share.
_LEAST_GAIN = 0.03


class TokenCounts(NamedTuple):
    """The tokens that the model reads of some rows. A row has one window, or several."""

    counts: sparse.csr_array  # [windows, vocabulary]
    rows: np.ndarray  # [windows]: the row that each belongs to.

    @classmethod
    @first_look()
    def of(cls, pipeline: Pipeline, rows: Sequence[Example]) -> Self:
        counts, owners, size = [], [], pipeline.model.config.vocab_size
        for chunk, _, prepared in pipeline.prepared_chunks(pipeline.tensors_of(rows)):
            ids, mask = (prepared.inputs[x].numpy() for x in ("token_ids", "padding_mask"))
            entries = np.ones(mask.sum()), (mask.nonzero()[0], ids[mask > 0])
            counts.append(sparse.csr_array(entries, shape=(len(ids), size)))
            owners.append(chunk.start + prepared.text_index.numpy())
        return cls(sparse.vstack(counts, format="csr"), np.concatenate(owners))

    def weights(self, squared_norms: np.ndarray) -> sparse.csr_array:
        """Returns how much each token counts in each row, as `BagOfWordsHead` computes it."""
        lengths = np.sqrt(np.maximum(self.counts @ squared_norms, 1e-4))
        shares = 1 / (lengths * np.bincount(self.rows)[self.rows])
        return sparse.csr_array((shares, (self.rows, range(len(shares))))) @ self.counts.sqrt()

    def stored_logits(self, model: Checkpoint) -> np.ndarray:
        table, squared_norms = (model.tensors[name] for name in BAG_OF_WORDS)
        return self.weights(squared_norms[:, 0]) @ table


class Blend(NamedTuple):
    """The weights of the encoder's logits and of each table's, and a shift of them all."""

    encoder: float
    tables: np.ndarray
    shift: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class BagOfWords:
    tokens: Sequence[str]
    counts: TokenCounts
    link: Link
    targets: np.ndarray  # [rows, labels]
    folds: np.ndarray  # Each row's, or -1.
    inherited: np.ndarray | None = None  # The starting model's table, which is blended in too.
    is_required: bool = False

    @functools.cached_property
    def _used(self) -> np.ndarray:
        return np.unique(self.counts.counts.indices)

    def _features(self, ids: Iterable[int]) -> sparse.csr_array:
        """Returns [vocabulary, features], with the rows of other ids left empty."""
        used, size, ids = self._used, self.counts.counts.shape[1], list(ids)
        words = CountVectorizer(analyzer="char", ngram_range=_N_GRAMS, binary=True)
        words.fit(self.tokens[id] for id in used)
        identity = sparse.eye_array(size, format="csc")
        n_grams = identity[:, ids] @ words.transform(self.tokens[id] for id in ids)
        return sparse.hstack([identity[:, used], _N_GRAM_WEIGHT * n_grams], format="csr")

    def _fit(self, rows: np.ndarray, features: sparse.csr_array) -> tuple[np.ndarray, ...]:
        """Returns the tables, [tokens, labels, tables], the tokens' squared norms, and the bias."""
        windows = self.counts.counts[np.isin(self.counts.rows, rows)]
        frequency = np.bincount((windows @ features).indices, minlength=features.shape[1])
        idf = (np.log((1 + windows.shape[0]) / (1 + frequency)) + 1) * (frequency > 0)
        features = sparse.csr_array(features * idf)
        # No token's norm is much over 1, so that a text's sum of their squares fits float16.
        features /= np.sqrt(features[self._used].power(2).sum(axis=1).max())
        squared_norms = features.power(2).sum(axis=1)
        weights, bias = self.counts.weights(squared_norms)[rows], self.targets[rows].mean(axis=0)
        # The rows' features are `weights @ features`. That product is far larger than its factors.
        factor, residuals = features[self._used], self.targets[rows] - bias
        weights = weights[:, self._used]

        def gram(flat: np.ndarray) -> np.ndarray:
            product = weights @ (factor @ (factor.T @ (weights.T @ flat.reshape(residuals.shape))))
            return product.ravel() + _RIDGE * flat

        operator = linalg.LinearOperator((residuals.size,) * 2, gram, dtype=float)
        dual = linalg.cg(operator, residuals.ravel(), rtol=1e-3)[0].reshape(residuals.shape)
        table = features @ (factor.T @ (weights.T @ dual)).astype(np.float32)
        tables = [table] if self.inherited is None else [table, self.inherited]
        return np.stack(tables, axis=-1, dtype=np.float32), squared_norms, bias

    @functools.cached_property
    def _out_of_fold(self) -> np.ndarray:
        """Returns [rows, labels, tables]."""
        logits = np.zeros((*self.targets.shape, 1 + (self.inherited is not None)))
        features = self._features(self._used)
        for fold in np.unique(self.folds[self.folds >= 0]):
            tables, squared_norms, bias = self._fit(np.flatnonzero(self.folds != fold), features)
            weights = self.counts.weights(squared_norms)[self.folds == fold]
            each = (weights @ tables.reshape(len(tables), -1)).reshape(-1, *tables.shape[1:])
            each[..., 0] += bias
            logits[self.folds == fold] = each
        return logits

    def blend(self, rows: np.ndarray, logits: np.ndarray) -> Blend | None:
        """Takes the encoder's out-of-fold logits. Returns None if it does well enough alone."""
        parts = np.dstack([logits, np.ones_like(logits), self._out_of_fold[rows]])
        (weights, losses), (_, alone) = (self._stack(x, rows) for x in (parts, parts[..., :2]))
        gains = alone - losses
        least = max(_LEAST_GAIN * alone.mean(), gains.std() / np.sqrt(len(gains)))
        if gains.mean() <= least and not self.is_required:
            return None
        return Blend(float(weights[0]), weights[2:], float(weights[1]))

    def _stack(self, parts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the best weight for each of the [rows, labels, parts], and each row's loss."""
        link, targets = self.link, self.targets[rows]
        if link.gives_probabilities:  # As in `calibrate`: rows that are all right prove nothing.
            targets = (len(rows) * targets + link.scores(0 * targets[:1])) / (len(rows) + 1)

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            errors = link.scores(logits := parts @ weights) - targets
            return link.losses(logits, targets).mean(), np.tensordot(errors, parts, 2) / len(rows)

        # The head keeps some weight, so that later training can go on from it.
        bounds = [(0.01, None), (None, None), *[(0, None)] * (parts.shape[-1] - 2)]
        weights = optimize.minimize(objective, np.eye(len(bounds))[0], jac=True, bounds=bounds).x
        return weights, link.losses(parts @ weights, targets)

    def blended(self, blend: Blend | None, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
        if blend is None:
            return logits
        return blend.encoder * logits + self._out_of_fold[rows] @ blend.tables + blend.shift

    def _over(self, model: Checkpoint) -> Self:
        """The model may have more tokens than were counted, which their n-grams then speak for."""
        vocabulary, counts = model.required_vocabulary(), self.counts.counts
        if len(vocabulary) == len(self.tokens):
            return self
        ids = np.array([vocabulary.ids[token] for token in self.tokens])
        entries = counts.data, ids[counts.indices], counts.indptr
        wider = sparse.csr_array(entries, shape=(counts.shape[0], model.config.vocab_size))
        return dataclasses.replace(
            self, tokens=vocabulary.tokens, counts=self.counts._replace(counts=wider)
        )

    def added_to(self, model: Checkpoint, blend: Blend, rows: np.ndarray) -> Checkpoint:
        """Returns the model with a `BagOfWordsHead` that is trained on these rows."""
        words = self._over(model)
        tables, squared_norms, mean = words._fit(rows, words._features(range(len(words.tokens))))
        weight, bias = model.output_tensors(model.task)
        tensors = {
            weight: blend.encoder * model.tensors[weight],
            bias: blend.encoder * model.tensors[bias] + blend.tables[0] * mean + blend.shift,
            **dict(zip(BAG_OF_WORDS, (tables @ blend.tables, squared_norms[:, None]), strict=True)),
        }
        return model.replace(
            tensors={**model.tensors, **{k: x.astype(np.float32) for k, x in tensors.items()}},
            settings=model.settings.replace(bag_of_words=True),
        )


def without_words(model: Checkpoint) -> Checkpoint:
    tensors = {name: x for name, x in model.tensors.items() if name not in BAG_OF_WORDS}
    return model.replace(tensors=tensors, settings=model.settings.replace(bag_of_words=False))
