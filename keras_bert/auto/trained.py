"""What a run of `train` has made, and what a reader of its held-out score must know."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from absl import logging

from keras_bert.auto.cross_validation import CrossValidation
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.learnt_rows import key_of
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.lite.tags import ALNUM
from keras_bert.task_specs.spec import Dataset

_WORD = re.compile(rf"{ALNUM}+|\S")  # In Chinese or Korean, a name may end at any character.
_SAME_SCORE = 0.02  # As a share of the larger.
_MANY_ARE_SEEN = 0.25  # A share of the tested entities.
_ENOUGH_NEW = 30  # To show that new names are found as well as the others.


class Trained(NamedTuple):
    model: Checkpoint
    rows: np.ndarray  # Those that it was trained on.
    held_out: np.ndarray  # The rows of `results`.
    results: EvaluationResults | None
    on_most_rows: EvaluationResults | None  # Out-of-fold too, to look for wrong labels in.
    learning_curve: Sequence[tuple[int, float]]
    source: str  # The model that it started from.
    is_average: bool = False  # Of the folds' models.
    own_score: float | None = None  # Of its recipe alone, on the rows that chose that.


def held_out_method(trained: Trained, validation: CrossValidation) -> str:
    """Returns the report's sentences on how `trained.results` came about. Caveats are logged."""
    data, results, own = validation.data, trained.results, trained.own_score
    assert results is not None
    sentences = ["They were held out, with any duplicates."]
    if len(trained.rows) == len(data):
        saved = "was trained on all rows, and should do a little better"
        if trained.is_average:
            saved = "is the mean of those models, and should do about as well"
        sentences = [
            "Each was answered in cross-validation, by a model that was trained neither on it "
            f"nor on a duplicate. The saved model {saved}."
        ]
    sentences.append("A row's recipe and thresholds were chosen on other rows.")
    if own is not None and not math.isclose(own, results.main.value, rel_tol=_SAME_SCORE):
        sentences.append(
            "The choice of recipe was close, so some rows were answered by one that lost. The "
            f"saved recipe alone scores {own:.3f} and not {results.main.value:.3f}, but it was "
            "chosen on these rows, which flatters it. New rows would tell."
        )
        logging.info("About the score: %s", sentences[-1])
    if (share := _share_under_saved_threshold(results, trained.model.settings)) is not None:
        sentences.append(f"The threshold that is saved marks {share:.1%} of them as confident.")
    folds = validation.split.folds

    @functools.cache
    def texts_outside(fold: int) -> str:
        return _joined(data.subset(np.flatnonzero(folds != fold)))

    if data.spec.labels_tokens:
        sentences += _seen_entities(
            results, lambda row: texts_outside(folds[trained.held_out[row]])
        )
    return " ".join(sentences)


def tested_notes(results: EvaluationResults, training: Dataset) -> list[str]:
    """Returns, and logs, the caveats of a score on other rows than those of `training`."""
    if not training.spec.labels_tokens:
        return []
    texts = _joined(training)
    return _seen_entities(results, lambda _: texts)


def _joined(data: Dataset) -> str:
    return "\n".join(_in_words(row.text) for row in data.rows)


def _in_words(text: str) -> str:
    """Puts spaces around each word, so that `Al` isn't found in `call`."""
    return f" {' '.join(_WORD.findall(key_of(text)[0]))} "


def _share_under_saved_threshold(results: EvaluationResults, settings: Settings) -> float | None:
    """With few rows, it can lie far from the share under the folds' own thresholds."""
    confidences = [x.confidence for x in results.decisions]
    if settings.confidence_threshold is None or results.in_scope is None:
        return None
    return float(
        np.mean(results.in_scope & (np.array(confidences) >= settings.confidence_threshold))
    )


def _seen_entities(results: EvaluationResults, trained_on: Callable[[int], str]) -> list[str]:
    """Warns if recurring names flatter the score, as a tagger learns them by heart.

    `trained_on` gives the training texts of the model that answered a row.
    """
    found: dict[bool, list[bool]] = {True: [], False: []}
    for x in results.decisions:
        if x.wanted and x.span:
            name = _in_words(results.rows[x.row].text[slice(*x.span)])
            found[name in trained_on(x.row)].append(x.is_right)
    seen, new = found[True], found[False]
    if len(seen) <= _MANY_ARE_SEEN * len(seen + new):
        return []
    others = f", and {np.mean(new):.0%} of the other {len(new):,}" if new else ""
    note = (
        f"Of the tested entities, {len(seen) / len(seen + new):.0%} also occur in the texts that "
        f"were trained on. It finds {np.mean(seen):.0%} of those{others}."
    )
    if len(new) >= _ENOUGH_NEW and np.mean(new) >= np.mean(seen):
        return [note]
    note += (
        " If your texts will have new names, expect less than the score and any target say, and "
        "test on texts that have only such names."
    )
    logging.warning("%s", note)
    return [note]
