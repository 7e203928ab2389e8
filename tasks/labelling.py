"""What `train --labels` does differently, where any share of the texts has a label."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert.auto import (
    defaults,
    starting_model,
    trials,
)
from keras_bert.auto.cross_validation import CrossValidation
from keras_bert.auto.defaults import Recipe
from keras_bert.auto.labelling import CHECKPOINTS, Pool, picked_as
from keras_bert.auto.labelling_round import LabellingRound
from keras_bert.auto.run_cache import digest
from keras_bert.auto.trained import Trained
from keras_bert.auto.working_vocabulary import WorkingVocabulary
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation.report import Report
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.job import learnt_by
from keras_bert.task_specs.spec import Dataset

from .automatic import FINE_TUNING_FLAGS, AutomaticCommand
from .starting_point import stored_checkpoint


class LabellingCommand(AutomaticCommand):
    """With --labels, any share of the texts has a label, and only some of those can test."""

    _UNLABELLED = "--train_file without a label"

    def _read(self) -> tuple[Checkpoint, Dataset]:
        options = self.options
        assert options.labels is not None
        pool = Pool.read(
            *(options.train_file, options.labels, options),
            *(options.out_of_scope_label, options.random_seed),
        )
        count = len(pool.texts) - pool.counts[None]
        why = f"--labels names them, and {count:,} of {len(pool.texts):,} texts have one"
        self.choices.note("The task", f"single label, with {len(pool.categories)} labels", why)
        name = defaults.checkpoint_for(self.choices, CHECKPOINTS, pool.texts)
        stored = stored_checkpoint(dataclasses.replace(options, init_checkpoint=name))
        self.pool = dataclasses.replace(pool, learnt=learnt_by(stored))
        return starting_model.as_encoder(stored), self.pool.data

    def _unlabelled_texts(self, data: Dataset) -> list[str]:
        return [text.text for text in self.pool.texts if text.label is None]

    def _texts_to_trim_to(self) -> list[str]:
        return []

    def _trials(self, working: WorkingVocabulary) -> list[trials.Trial]:
        return []

    def _learnt_by(self, stored: Checkpoint) -> LearntRows:
        return self.pool.learnt

    def _tested_off_topic(self) -> np.ndarray:
        return self.pool.are_fair(self.data.off_topic)

    def _categories(self) -> str:
        """How each row was picked decides the score, so that tells runs apart too."""
        return digest([self.pool.categories, list(map(picked_as, self.pool.texts))])

    def _texts(self) -> Sequence[Example]:
        return self.pool.texts

    def _validation(self, data: Dataset) -> CrossValidation:
        return self.pool.validation(self.options.target_precision, self.options.random_seed)

    def _can_test_fine_tuning(self) -> bool:
        return self.pool.can_test_fine_tuning

    def _recipe(self, stored: Checkpoint) -> Recipe | None:
        asked = self.options.changed(FINE_TUNING_FLAGS)
        if asked and self.options.num_train_epochs != 0:
            self.pool.check_fine_tuning(asked[0])
        return super()._recipe(stored)

    def _selection(self, **shared: Any) -> LabellingRound:
        self.round = LabellingRound(pool=self.pool, unlabelled=(), **shared)
        return self.round

    def _report(self, model: Predictor, trained: Trained, learnt: LearntRows) -> Report:
        if self.dev is None and trained.results is None:
            return self.round.unscored_report()
        report = super()._report(model, trained, learnt)
        uncalibrated = "Too few training rows have labels to calibrate its scores."
        note = uncalibrated * (trained.results is None) if self.dev else self.pool.method()
        if note:
            logging.info("About the score: %s", note)
        report["method"] = f"{report['method']} {note}".strip()
        return report

    def _write_sheets(self, trained: Trained) -> None:
        super()._write_sheets(trained)
        self.round.write_label_next()
