"""Gives a trained classifier its scope: a new one, or that of the model that it came from."""

import numpy as np
from absl import logging

from keras_bert.auto.cross_validation import FOLDS, CrossValidation
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.scope import ScopeFitting, with_shares
from keras_bert.auto.trained import Trained
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings


def holds(earlier: Settings, validation: CrossValidation) -> bool:
    """Whether a frozen encoder is to keep its earlier scope, as these rows can't replace it."""
    data = validation.data
    lacks_off_topic = data.settings.out_of_scope_label and not data.off_topic
    has_every_class = validation.targets.any(axis=0).all() and not lacks_off_topic
    can_refit = validation.split.is_representative and has_every_class
    return earlier.scope_threshold is not None and not can_refit


def extended(
    trained: Trained,
    fitting: ScopeFitting,
    validation: CrossValidation,
    start: Checkpoint,
    earlier: Settings,
) -> Trained:
    assert earlier.scope_threshold is not None
    scope = fitting.extended(start, earlier.labels)
    model = scope.applied_to(trained.model, earlier.scope_threshold)
    results = trained.results and fitting.marked(model, trained.held_out, trained.results)
    if results and validation.split.is_representative:
        model = with_shares(model, results)
    elif earlier.held_out_shares:  # Rows of a few labels are no sample of the traffic.
        shares = earlier.held_out_shares | {"confident": None}
        if (mix := validation.targets.mean(axis=0)).all():
            labels = validation.data.settings.labels
            shares["labels"] = dict(zip(labels, mix.tolist(), strict=True))
        model = model.replace(settings=model.settings.replace(held_out_shares=shares))
    return trained._replace(model=model, results=results)


def fitted(
    trained: Trained,
    fitting: ScopeFitting,
    validation: CrossValidation,
    tuning: FineTuning | None,
    tested_off_topic: np.ndarray,
) -> Trained:
    """`tuning` has the folds' encoders, unless the encoder was frozen."""
    data, split, results = validation.data, validation.split, trained.results
    if results is None or not split.is_representative:
        logging.warning(
            "Too few labels have rows that can be held out, so results won't say whether a "
            "text is in scope. Add new rows of most labels."
        )
        return trained

    def of_fold(fold: int) -> ScopeFitting:
        if tuning is None or len(trained.rows) < len(data):  # That encoder is the saved one.
            return fitting
        return ScopeFitting.of(data, tuning.of_fold(fold))

    folds = split.folds if tuning else np.where(split.folds < 0, -1, split.folds % FOLDS)
    model, results = fitting.cross_validated(
        trained.model, trained.rows, trained.held_out, folds, results, of_fold, tested_off_topic
    )
    return trained._replace(model=model, results=results)
