"""What far simpler methods score on the same rows, and which rows a model has already seen."""

import itertools
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import measures
from keras_bert.evaluation import results as outcomes
from keras_bert.evaluation.measures import Measure

# Rows to learn from, and the positions of the rows to answer after that.
Split = tuple[Sequence[Example], np.ndarray]

# Characters give a fair baseline where spaces don't part words, or words have many endings.
_FEATURES = {
    "tfidf_words": {"token_pattern": r"\w+|[^\w\s]"},
    "tfidf_characters": {"analyzer": "char", "ngram_range": (1, 3)},
}


def text_key(example: Example) -> tuple[str, ...]:
    """Is equal for rows whose texts differ in nothing but case, spacing and Unicode's forms."""
    texts = (example.text, example.text_pair or "")
    return tuple(" ".join(unicodedata.normalize("NFKC", x).casefold().split()) for x in texts)


def splits_of(
    rows: Sequence[Example], training: Sequence[Example], folds: np.ndarray | None
) -> list[Split]:
    """Each fold of the rows is answered after learning from the other folds, and `training`."""
    folds = np.zeros(len(rows)) if folds is None else np.asarray(folds)
    splits = [
        ([*training, *itertools.compress(rows, folds != fold)], np.flatnonzero(folds == fold))
        for fold in np.unique(folds)
    ]
    return [split for split in splits if split[0]]


def shared_rows(rows: Sequence[Example], splits: Sequence[Split]) -> np.ndarray:
    """Says of each row whether its text is among those that were learnt from."""
    is_shared = np.zeros(len(rows), bool)
    for training, held_out in splits:
        seen = set(map(text_key, training))
        is_shared[held_out] = [text_key(rows[row]) in seen for row in held_out.tolist()]
    return is_shared


def simple_scores(found: outcomes.EvaluationResults, splits: Sequence[Split]) -> dict[str, Measure]:
    """With nothing to learn from, the only baseline is the rows' own commonest label."""
    if found.kind not in _KINDS:
        return {}
    rows, (score, learn) = found.rows, _KINDS[found.kind]
    answers: dict[str, dict[int, Any]] = {"commonest": {}}
    for training, held_out in splits or [(rows, np.arange(len(rows)))]:
        labels = [example.label for example in training]
        [(commonest, count)] = Counter(labels).most_common(1)
        answers["commonest"] |= dict.fromkeys(held_out, commonest)
        for name, settings in _FEATURES.items() if splits and learn else ():
            seen, unseen = _tfidf(training, [rows[row] for row in held_out.tolist()], settings)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                is_constant = count == len(labels)
                given = [commonest] * len(held_out) if is_constant else learn(seen, labels, unseen)
            answers.setdefault(name, {}).update(zip(held_out, given, strict=True))
    if learn is _learn_numbers:
        del answers["commonest"]  # A constant has no correlation.
    return {name: score(rows, [x[row] for row in range(len(rows))]) for name, x in answers.items()}


def _tfidf(training: Sequence[Example], rows: Sequence[Example], settings: Any) -> tuple[Any, Any]:
    """A pair gives each text's terms, those that differ, those shared, and the texts' cosine."""
    every = [*training, *rows]
    sides = [[x.text for x in every], [x.text_pair for x in every if x.text_pair is not None]]
    vectorizer = TfidfVectorizer(sublinear_tf=True, max_features=200_000, **settings)
    vectorizer.fit([".", *(text for side in sides for text in side[: len(training)])])
    terms = vectorizer.transform(sides[0])
    if len(sides[1]) == len(every):
        second = vectorizer.transform(sides[1])
        both = terms.multiply(second)
        parts = [terms, second, abs(terms - second), both, sparse.csr_matrix(both.sum(axis=1))]
        terms = sparse.hstack(parts, format="csr")
    return terms[: len(training)], terms[len(training) :]


def _machine(**settings: Any) -> LinearSVC:
    return LinearSVC(dual=True, tol=0.1, random_state=0, **settings)  # LIBLINEAR's own tolerance.


def _learn_labels(seen: Any, labels: list[Any], unseen: Any) -> list[Any]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of many small classes.
        return _machine().fit(seen, labels).predict(unseen).tolist()


def _learn_label_sets(seen: Any, labels: list[Any], unseen: Any) -> list[Any]:
    """Weighs rare labels up, and gives each row a label if every training row has one."""
    names = sorted({name for row in labels for name in row})
    margins = np.full((unseen.shape[0], len(names)), np.inf)
    for column, name in enumerate(names):
        if not all(has_it := [name in row for row in labels]):
            machine = _machine(class_weight="balanced").fit(seen, has_it)
            margins[:, column] = machine.decision_function(unseen)
    chosen = (margins > 0) | ((margins == margins.max(axis=1, keepdims=True)) & all(labels))
    return [[names[column] for column in np.flatnonzero(row)] for row in chosen]


def _learn_numbers(seen: Any, labels: list[Any], unseen: Any) -> list[Any]:
    return Ridge().fit(seen, labels).predict(unseen).tolist()


def _accuracy(rows: Sequence[Example], answers: list[Any]) -> Measure:
    return measures.mean([row.label == x for row, x in zip(rows, answers, strict=True)])


def _f1(rows: Sequence[Any], answers: list[Any]) -> Measure:
    pairs = [(set(row.label), set(x)) for row, x in zip(rows, answers, strict=True)]
    return measures.ratio([2 * len(a & b) for a, b in pairs], [len(a) + len(b) for a, b in pairs])


def _pearson(rows: Sequence[Example], answers: list[Any]) -> Measure:
    return measures.correlation(np.array([row.label for row in rows]), np.array(answers))


# Each kind's main measure, and how a linear model learns it from TF-IDF.
_KINDS: dict[str, tuple[Callable[..., Measure], Any]] = {
    "single_label": (_accuracy, _learn_labels),
    "multi_label": (_f1, _learn_label_sets),
    "regression": (_pearson, _learn_numbers),
    "multiple_choice": (_accuracy, None),
}
