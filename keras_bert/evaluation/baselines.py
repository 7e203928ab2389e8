"""What simple methods score on the same rows, and which rows are in the training data too.

scikit-learn is imported only where it runs, because opening a model imports this module.
"""

import dataclasses
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from keras_bert.data.learnt_rows import visible_key
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric

# The rows to train on, and the positions of the rows to predict after that.
Split = tuple[Sequence[Example], np.ndarray]
Labels = list[Any]  # Each task has its own type of label.

# Characters give a fair baseline where spaces don't separate words, or words have many endings.
_VECTORIZERS: dict[str, dict[str, object]] = {
    "tfidf_words": {"token_pattern": r"\w+|[^\w\s]"},
    "tfidf_characters": {"analyzer": "char", "ngram_range": (1, 3)},
}
_SVM = {"dual": True, "tol": 0.1, "random_state": 0}  # The tolerance is LIBLINEAR's default.


def splits_of(
    rows: Sequence[Example], training: Sequence[Example], folds: np.ndarray | None
) -> list[Split]:
    """Each fold of the rows is predicted after training on the other folds and on `training`."""
    folds = np.zeros(len(rows)) if folds is None else np.asarray(folds)
    splits = [
        ([*training, *itertools.compress(rows, folds != fold)], np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]
    return [split for split in splits if split[0]]


def shared_rows(rows: Sequence[Example], splits: Sequence[Split]) -> np.ndarray:
    """Says of each row whether its text is among its split's training rows."""
    is_shared = np.zeros(len(rows), bool)
    for training, held_out in splits:
        seen = {visible_key(x.text, x.text_pair) for x in training}
        is_shared[held_out] = [
            visible_key(rows[i].text, rows[i].text_pair) in seen for i in held_out.tolist()
        ]
    return is_shared


@dataclasses.dataclass(frozen=True)
class SimpleBaseline:
    """How a task is done without a language model: by the majority class, and from TF-IDF."""

    metric: Callable[[Labels, Labels], Metric]  # The task's main one, of labels and predictions.
    # A linear model: it takes training features, their labels, and the features to predict.
    fit_predict: Callable[[sparse.csr_matrix, Labels, sparse.csr_matrix], Labels] | None = None
    has_majority_class: bool = True

    def scores(self, rows: Sequence[Example], splits: Sequence[Split]) -> dict[str, Metric]:
        """With nothing to train on, the only baseline is the rows' own commonest label."""
        names = ["commonest"] if self.has_majority_class else []
        names += _VECTORIZERS if splits and self.fit_predict else ()
        scores = {}
        for name in names:
            predicted: dict[int, object] = {}
            for training, held_out in splits or [(rows, np.arange(len(rows)))]:
                answers = self._predict(name, training, [rows[row] for row in held_out.tolist()])
                predicted.update(zip(held_out.tolist(), answers, strict=True))
            in_order = [predicted[row] for row in range(len(rows))]
            scores[name] = self.metric([row.label for row in rows], in_order)
        return scores

    def _predict(self, name: str, training: Sequence[Example], rows: Sequence[Example]) -> Labels:
        labels = [example.label for example in training]
        [(commonest, count)] = Counter(labels).most_common(1)
        if name == "commonest" or count == len(labels) or not self.fit_predict:
            return [commonest] * len(rows)
        features = tfidf(training, rows, name)
        # scikit-learn warns of many small classes, and of a fit that hasn't converged.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.fit_predict(features[: len(training)], labels, features[len(training) :])


def tfidf(training: Sequence[Example], rows: Sequence[Example], name: str) -> sparse.csr_matrix:
    """A pair gives each text's terms, those that differ, those shared, and the texts' cosine."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    every = [*training, *rows]
    sides = [[x.text for x in every], [x.text_pair for x in every if x.text_pair is not None]]
    vectorizer = TfidfVectorizer(sublinear_tf=True, max_features=200_000, **_VECTORIZERS[name])
    vectorizer.fit([".", *(text for side in sides for text in side[: len(training)])])
    first = vectorizer.transform(sides[0])
    if len(sides[1]) < len(every):
        return first
    second = vectorizer.transform(sides[1])
    both = first.multiply(second)
    parts = [first, second, abs(first - second), both, sparse.csr_matrix(both.sum(axis=1))]
    return sparse.hstack(parts, format="csr")


def _svm(train: sparse.csr_matrix, labels: Labels, test: sparse.csr_matrix) -> Labels:
    from sklearn.svm import LinearSVC

    return LinearSVC(**_SVM).fit(train, labels).predict(test).tolist()


def _one_vs_rest_svm(train: sparse.csr_matrix, labels: Labels, test: sparse.csr_matrix) -> Labels:
    """Weighs rare labels up, and gives each row a label if every training row has one."""
    from sklearn.svm import LinearSVC

    names = sorted({name for row in labels for name in row})
    margins = np.full((test.shape[0], len(names)), np.inf)
    for column, name in enumerate(names):
        if not all(has_it := [name in row for row in labels]):
            svm = LinearSVC(class_weight="balanced", **_SVM).fit(train, has_it)
            margins[:, column] = svm.decision_function(test)
    chosen = (margins > 0) | ((margins == margins.max(axis=1, keepdims=True)) & all(labels))
    return [[names[column] for column in np.flatnonzero(row)] for row in chosen]


def _ridge(train: sparse.csr_matrix, labels: Labels, test: sparse.csr_matrix) -> Labels:
    from sklearn.linear_model import Ridge

    return Ridge().fit(train, labels).predict(test).tolist()


def _accuracy(labels: Labels, predicted: Labels) -> Metric:
    return intervals.mean([a == b for a, b in zip(labels, predicted, strict=True)])


def _micro_f1(labels: Labels, predicted: Labels) -> Metric:
    pairs = [(set(a), set(b)) for a, b in zip(labels, predicted, strict=True)]
    return intervals.ratio([2 * len(a & b) for a, b in pairs], [len(a) + len(b) for a, b in pairs])


MAJORITY_CLASS = SimpleBaseline(_accuracy)
CLASSIFIER = SimpleBaseline(_accuracy, _svm)
MULTI_LABEL_CLASSIFIER = SimpleBaseline(_micro_f1, _one_vs_rest_svm)
# A constant has no correlation.
REGRESSOR = SimpleBaseline(intervals.correlation, _ridge, has_majority_class=False)
