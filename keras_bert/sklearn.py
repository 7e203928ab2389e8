"""scikit-learn estimators over `train` and `load`, for `Pipeline`, `cross_val_score` and the rest.

`X` is a list, an array or a column of texts; or two columns, for pairs.

    cross_val_score(keras_bert.sklearn.TextClassifier(effort="quick"), texts, labels)
"""

import contextlib
import dataclasses
import io
import re
import tempfile
from typing import Any, Literal, Self

import numpy as np
from absl import logging
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_bert.config import ProblemType
from keras_bert.data.tables.spellings import tidy
from keras_bert.errors import InputError
from keras_bert.io.quiet import only_warnings
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.predictor import Result
from keras_bert.task_specs.spec import MINILM
from keras_bert.tasks.train import train

__all__ = ["TextClassifier", "TextEmbedder", "TextRegressor"]


def _label_name(value: object) -> str | None:
    """Returns a class as a label, unless reading it from a table might change it."""
    name = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return name if re.fullmatch(r"-?\w+([ /-]\w+)*", name) and name == tidy(name) else None


class _TakesTexts(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _columns(self, X: ArrayLike, *, is_fitting: bool = False) -> list[list[str]]:
        """As in scikit-learn, a DataFrame must have the columns that it was fitted on, in order."""
        validate_data(self, X, reset=is_fitting, skip_check_array=True, ensure_2d=False)
        table = np.asarray(X, object)
        if table.ndim not in (1, 2) or table.shape[1:] not in ((), (1,), (2,)):
            raise InputError(f"X has the shape {table.shape}. Pass one column of texts, or two.")
        columns = (table if table.ndim == 2 else table[:, None]).T.tolist()
        if is_fitting:
            self.n_features_in_ = len(columns)
        elif len(columns) != self.n_features_in_:
            raise InputError(f"X has {len(columns)} columns, and had {self.n_features_in_} in fit.")
        if others := [x for column in columns for x in column if not isinstance(x, str)]:
            raise InputError(
                f'X holds {others[0]!r:.40}, which is no text. Use "" for a missing one.'
            )
        return columns


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _Trained(_TakesTexts):
    init_checkpoint: str | None = None
    effort: Literal["quick", "normal", "thorough"] = "normal"
    max_seq_length: int | None = None
    num_train_epochs: float | None = None
    learning_rate: float | None = None
    train_batch_size: int | None = None
    random_seed: int = 12345

    def _fit(self, X: ArrayLike, labels: list[Any], problem_type: ProblemType) -> Self:
        check_consistent_length(X, labels)
        texts = self._columns(X, is_fitting=True)
        columns = dict(zip(("text", "text_pair"), texts, strict=False)) | {"label": labels}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()),
            only_warnings(),
        ):
            self.pipeline_ = train(rows, folder, problem_type=problem_type, **self.get_params())
            self.report_ = self.pipeline_.report
        return self

    def _results(self, X: ArrayLike) -> list[Result]:
        check_is_fitted(self)
        return self.pipeline_.predict(*self._columns(X))


class TextClassifier(ClassifierMixin, _Trained):
    """`keras_bert.train` on classes, or on a 0/1 matrix of labels. The keywords are its own.

    Attributes:
        classes_: the classes, in the order of `predict_proba`'s columns.
        pipeline_: the model, as `keras_bert.load` returns it.
        report_: its report.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if any(label is None or label != label for label in np.asarray(y, object).ravel()):
            raise InputError("y has missing labels. Fill them in, or drop their rows.")
        if type_of_target(y) == "multilabel-indicator":
            marks = np.asarray(y, bool)
            self.classes_ = np.arange(marks.shape[1])
            self._names = list(map(str, self.classes_))
            return self._fit(
                X, [list(map(str, np.flatnonzero(row))) for row in marks], "multi_label"
            )
        self.classes_, ids = np.unique(column_or_1d(y), return_inverse=True)
        self._names = [_label_name(x) or f"#{i}" for i, x in enumerate(self.classes_.tolist())]
        self._fit(X, [self._names[index] for index in ids], "single_label")
        if others := len(self.pipeline_.labels) - len(self._names):
            logging.warning(
                "The starting model has %d labels that y lacks. predict and predict_proba choose "
                "among y's classes alone, and only pipeline_ answers the others.",
                others,
            )
        return self

    @property
    def _is_multi_label(self) -> bool:
        return self.pipeline_.settings.problem_type == "multi_label"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Labels that only `init_checkpoint` has are left out, so each row still sums to 1."""
        results = self._results(X)
        scores = np.array([[x["scores"].get(name, 0) for name in self._names] for x in results])
        scores = scores.reshape(len(results), len(self._names))
        return scores if self._is_multi_label else scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        if self._is_multi_label:
            return np.array(
                [[x in y["labels"] for x in self._names] for y in self._results(X)], int
            )
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class TextRegressor(RegressorMixin, _Trained):
    """`keras_bert.train` on numbers. It has the keywords and attributes of `TextClassifier`."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._fit(X, column_or_1d(y, dtype=float).tolist(), "regression")

    def predict(self, X: ArrayLike) -> np.ndarray:
        return np.array([result["score"] for result in self._results(X)])


class TextEmbedder(TransformerMixin, _TakesTexts):
    """Turns texts into the vectors of `model`, which `fit` loads and doesn't change."""

    def __init__(self, model: str = MINILM, *, prompt: str | None = None) -> None:
        self.model, self.prompt = model, prompt

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self._columns(X, is_fitting=True)
        self.pipeline_ = load(self.model, task="embedding")
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The vectors of two columns stand side by side."""
        check_is_fitted(self)
        return np.hstack([self.pipeline_.embed(x, prompt=self.prompt) for x in self._columns(X)])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        count = self.n_features_in_ * self.pipeline_.embed([], prompt="").shape[1]
        return np.array([f"embedding_{index}" for index in range(count)], object)
