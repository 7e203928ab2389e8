"""Out-of-scope detection: fits a classifier's `ScopeHead`, and sets its threshold on held-out rows.

The score is the Mahalanobis distance to the nearest class mean (Lee et al. 2018). A plain cosine
does as well on a frozen embedder, but misses more after fine-tuning and in a small student.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from keras_bert.auto.cross_validation import FOLDS, deal_folds
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.table import listing
from keras_bert.errors import InputError
from keras_bert.evaluation import traffic
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io.quiet import first_look
from keras_bert.layers.heads import OFF_TOPIC_MEANS, OFF_TOPIC_WEIGHT
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline, Prepared
from keras_bert.task_specs.spec import Dataset
from keras_bert.text.tensors import Tensors

REFUSED_SHARE = 0.02  # Of held-out rows.
_SHRINKAGE = 0.5  # Of the classes' common covariance, towards a sphere.
_ROWS_A_CLASS, _MOST_OFF_TOPIC = 200, 2000  # More would hardly move a mean.
_ROWS_A_MEAN = 5  # Of those that are out of scope.
_ROWS_FOR_A_QUANTILE, _DEVIATIONS = 100, 2.5  # With fewer, the threshold is so far below the mean.
_texts = operator.attrgetter("text", "text_pair")
_TENSORS = [
    f"classification.scope.{x}.{y}" for x in ("whitening", "means") for y in ("weight", "bias")
]


class TopicVectors(NamedTuple):
    """What a `ScopeHead` reads of some rows. A row has one vector for each of its windows."""

    vectors: np.ndarray  # [windows, width]
    rows: np.ndarray  # [windows]: the row that each belongs to, in order.


Encode = Callable[[Sequence[Example]], TopicVectors]


class TopicEncoder(ClassificationPipeline):
    """Runs a classifier for its `TopicVectors`, and for the features that its last layer reads."""

    @classmethod
    def of(cls, model: Checkpoint) -> Self:
        return cls.of_model(
            cls.trained_model(model.replace(settings=model.settings.uncalibrated()))
        )

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        return dict(zip(("features", "topic"), model.features_and_topic(inputs), strict=True))

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        return {**outputs, "text_index": prepared.text_index}

    @first_look()
    def __call__(self, rows: Sequence[Example]) -> TopicVectors:
        vectors, owners = [], [np.zeros(0, int)]
        for chunk in self.run(self.tensors_of(rows)):
            vectors.append(chunk["topic"])
            owners.append(chunk["text_index"] + owners[-1].max(initial=-1) + 1)
        return TopicVectors(np.concatenate(vectors), np.concatenate(owners))


class _EncodingOnce:
    """Remembers each row's windows, as every fold asks for most rows."""

    def __init__(self, model: Checkpoint) -> None:
        self._encoder = functools.cache(lambda: TopicEncoder.of(model))
        self.known: dict[object, np.ndarray] = {}

    def __call__(self, rows: Sequence[Example]) -> TopicVectors:
        if new := {_texts(row): row for row in rows if _texts(row) not in self.known}:
            vectors, owners = self._encoder()(list(new.values()))
            each = np.split(vectors, np.flatnonzero(np.diff(owners)) + 1)
            self.known.update(zip(new, each, strict=True))
        windows = [self.known[_texts(row)] for row in rows]
        owners = np.repeat(np.arange(len(rows)), list(map(len, windows)))
        return TopicVectors(np.concatenate(windows), owners)


def _enough_of(classes: np.ndarray) -> np.ndarray:
    """Returns the positions of as many rows of each class as its mean needs, evenly spaced."""
    groups = (np.flatnonzero(classes == name) for name in np.unique(classes))
    return np.concatenate([x[:: math.ceil(len(x) / _ROWS_A_CLASS)] for x in groups])


@dataclasses.dataclass(frozen=True)
class Scope:
    """`ScopeHead` in NumPy. Whitened, a vector is about 1 away from its class's mean."""

    whitening: np.ndarray  # [width, width]
    shift: np.ndarray  # It centres them, so that float16 keeps their differences.
    means: np.ndarray  # [classes, width], whitened.
    off_topic_means: np.ndarray  # Perhaps none.

    @classmethod
    def fit(
        cls, known: TopicVectors, classes: np.ndarray, off_topic: TopicVectors | None = None
    ) -> Self:
        """`classes` has the class of each row of `known`."""
        _, members = np.unique(classes[known.rows], return_inverse=True)
        means = _means(known.vectors, members)
        deviations = known.vectors - means[members]
        within = deviations.T.astype(float) @ deviations / len(deviations)
        # The floor serves classes of one row each, which show no spread at all.
        sphere = max(np.trace(within), 1e-4) / len(within) * np.eye(len(within))
        variances, axes = np.linalg.eigh((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere)
        whitening = (axes / np.sqrt(variances * len(axes))).astype(np.float32)
        shift = -means.mean(axis=0) @ whitening
        scope = cls(whitening, shift, means @ whitening + shift, means[:0])
        return scope.with_off_topic(off_topic)

    @classmethod
    def stored_in(cls, model: Checkpoint) -> Self:
        whitening, shift, doubled, _ = (model.tensors[name] for name in _TENSORS)
        means, others = doubled[:-OFF_TOPIC_MEANS] / 2, doubled[-OFF_TOPIC_MEANS:] / 2
        return cls(whitening.T, shift, means, others[(others != means[0]).any(axis=1)])

    def with_classes(self, known: TopicVectors, classes: np.ndarray) -> Self:
        _, members = np.unique(classes[known.rows], return_inverse=True)
        more = _means(self._whitened(known), members)
        return dataclasses.replace(self, means=np.vstack([self.means, more]))

    def with_off_topic(self, off_topic: TopicVectors | None) -> Self:
        if off_topic is None:
            return self
        distinct = np.unique(self._whitened(off_topic), axis=0)
        count = min(math.ceil(len(distinct) / _ROWS_A_MEAN), OFF_TOPIC_MEANS)
        centres = KMeans(count, n_init=1, random_state=0).fit(distinct).cluster_centers_
        return dataclasses.replace(self, off_topic_means=centres)

    def _whitened(self, topics: TopicVectors) -> np.ndarray:
        return topics.vectors @ self.whitening + self.shift

    def scores(self, topics: TopicVectors) -> np.ndarray:
        """Returns [rows]. The higher, the closer to a class."""
        x, means = self._whitened(topics), np.vstack([self.means, self.off_topic_means])
        closeness = 2 * x @ means.T - np.sum(means**2, axis=1) - np.sum(x**2, axis=1)[:, None]
        nearest = closeness[:, : len(self.means)].max(axis=1)
        scores = nearest - OFF_TOPIC_WEIGHT * (closeness.max(axis=1) - nearest)
        return np.bincount(topics.rows, scores) / np.bincount(topics.rows)

    def applied_to(self, model: Checkpoint, threshold: float) -> Checkpoint:
        """The layer's spare rows repeat the first mean, which changes no score."""

        def filled(means: np.ndarray, count: int) -> np.ndarray:
            return np.vstack([means, np.repeat(self.means[:1], count - len(means), axis=0)])

        classes = filled(self.means, len(model.settings.labels))
        means = np.vstack([classes, filled(self.off_topic_means, OFF_TOPIC_MEANS)])
        parts = self.whitening.T, self.shift, 2 * means, -np.sum(means**2, axis=1)
        tensors = {name: x.astype(np.float32) for name, x in zip(_TENSORS, parts, strict=True)}
        settings = model.settings.replace(scope_threshold=threshold)
        return model.replace(tensors={**model.tensors, **tensors}, settings=settings)


def _means(vectors: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.stack([vectors[members == x].mean(axis=0) for x in range(members.max() + 1)])


def threshold(held_out: np.ndarray, share: float = REFUSED_SHARE) -> float:
    """Returns the score that about this share of new texts fall below: a conformal quantile."""
    if len(held_out) < _ROWS_FOR_A_QUANTILE:  # One odd row would decide it.
        cut = held_out.mean() - _DEVIATIONS * held_out.std()
    else:
        cut = np.sort(held_out)[int(share * (len(held_out) + 1)) - 1]
    return float(cut - 1e-4)  # Rounding must not part equal texts.


@dataclasses.dataclass(frozen=True)
class ScopeFitting:
    """A data set's scope, as one model's encoder sees it."""

    data: Dataset
    encode: Encode

    @classmethod
    def of(cls, data: Dataset, model: Checkpoint, vectors: np.ndarray | None = None) -> Self:
        """A linear probe's `vectors` serve again, unless each is the mean of several windows."""
        encode = _EncodingOnce(model)
        if vectors is not None and model.settings.long_text != "windows":
            encode.known.update(zip(map(_texts, data.rows), vectors[:, None], strict=True))
        return cls(data, encode)

    def _topics(self, rows: np.ndarray) -> tuple[TopicVectors, np.ndarray]:
        classes = np.array([self.data.rows[row].label for row in rows])
        kept = _enough_of(classes)
        return self.encode([self.data.rows[row] for row in rows[kept]]), classes[kept]

    def _off_topic(self, rows: Sequence[Example]) -> TopicVectors | None:
        return self.encode(rows[:: math.ceil(len(rows) / _MOST_OFF_TOPIC)]) if rows else None

    def scope(self, rows: np.ndarray, off_topic: Sequence[Example]) -> Scope:
        return Scope.fit(*self._topics(rows), self._off_topic(off_topic))

    def extended(self, start: Checkpoint, known_labels: Sequence[str]) -> Scope:
        """While a model's encoder stays frozen, its scope holds, and only gains new classes."""
        scope = Scope.stored_in(start)
        if len(rows := np.flatnonzero([row.label not in known_labels for row in self.data.rows])):
            scope = scope.with_classes(*self._topics(rows))
        return scope.with_off_topic(self._off_topic(self.data.off_topic))

    def marked(
        self, model: Checkpoint, rows: np.ndarray, results: EvaluationResults
    ) -> EvaluationResults:
        """Returns the `results` of some rows, with what the model's scope says of them."""
        scores = Scope.stored_in(model).scores(self.encode(self.data.subset(rows).rows))
        return marked_as(results, scores >= model.settings.scope_threshold)

    def cross_validated(
        self,
        model: Checkpoint,
        rows: np.ndarray,
        held_out: np.ndarray,
        folds: np.ndarray,
        results: EvaluationResults,
        of_fold: "Callable[[int], ScopeFitting]",
        tested_off_topic: np.ndarray,
    ) -> tuple[Checkpoint, EvaluationResults]:
        """Returns the model with the scope of `rows`, and the held-out `results` with theirs.

        `folds` has each row's fold, and `of_fold` gives the encoder that wasn't trained on one.
        """
        data, scores = self.data, np.zeros(len(held_out))
        tested = np.unique(folds[held_out]).tolist()
        # Rows that are out of scope are dealt into folds too, so that their score is honest.
        keys = list(map(data.spec.key, data.off_topic))
        parts = deal_folds(keys, [0] * len(keys), len(tested) if tested[1:] else FOLDS, seed=0)
        parts = np.where(tested_off_topic, parts, -1)
        tried, tried_scores = list[Example](), list[float]()
        for part, fold in enumerate(tested):
            fitting, is_in_fold = of_fold(fold), folds[held_out] == fold
            others = list(itertools.compress(data.off_topic, parts != part))
            scope = fitting.scope(np.flatnonzero(folds != fold), others)
            fold_rows = [data.rows[row] for row in held_out[is_in_fold]]
            scores[is_in_fold] = scope.scores(fitting.encode(fold_rows))
            if off_topic := list(itertools.compress(data.off_topic, parts == part)):
                tried += off_topic
                tried_scores += scope.scores(fitting.encode(off_topic)).tolist()
        cut = threshold(scores)
        results = marked_as(results, scores >= cut)
        model = with_shares(self.scope(rows, data.off_topic).applied_to(model, cut), results)
        if tried:  # The head never learnt from them, so the saved model can answer them.
            answered = Dataset(model.settings, tried).evaluate(_without_scope(model))
            off_topic_results = marked_as(answered, np.array(tried_scores) >= cut)
            results = dataclasses.replace(results, off_topic=off_topic_results)
        return model, results


def _without_scope(model: Checkpoint) -> Pipeline:
    return pipeline_of(model.replace(settings=model.settings.replace(scope_threshold=None)))


def marked_as(results: EvaluationResults, in_scope: np.ndarray) -> EvaluationResults:
    confident = None if results.confident is None else results.confident & in_scope
    return dataclasses.replace(results, in_scope=in_scope, confident=confident)


def check_label(label: str | None, data: Dataset, start_labels: Sequence[str]) -> None:
    """Refuses an --out_of_scope_label that would have no effect."""
    if label is None:
        return
    if not (data.spec.link and data.spec.link.is_exclusive):
        raise InputError("--out_of_scope_label is for rows with one label each. Leave it out.")
    if not data.off_topic:
        labels = listing(data.settings.labels)
        raise InputError(f"No row has the --out_of_scope_label {label!r}. The labels are {labels}.")
    if label in start_labels:
        raise InputError(
            f"The starting model has the class {label!r}, and would keep answering it. Leave out "
            "--init_checkpoint or --out_of_scope_label."
        )


def with_shares(model: Checkpoint, *held_out: EvaluationResults | None) -> Checkpoint:
    """Stores how it answered held-out rows, for `evaluate` to compare later traffic with."""
    parts, cut = [x for x in held_out if x], model.settings.confidence_threshold
    in_scope = np.concatenate([np.array(x.in_scope, bool) for x in parts])
    # Traffic meets the saved threshold, and not those of the folds.
    confidences = np.array([x.confidence for part in parts for x in part.decisions], float)
    confident = None if cut is None else in_scope & (confidences >= cut)
    shares = traffic.shares([x for part in parts for x in part.answers], in_scope, confident)
    return model.replace(settings=model.settings.replace(held_out_shares=shares))
