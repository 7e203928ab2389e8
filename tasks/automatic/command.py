"""From labelled data to a calibrated model and its report, with nothing to tune."""

import dataclasses
import functools
import timeit
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.cli.binary import telling
from keras_bert.cli.options import accepts
from keras_bert.data.tables.sources import Source
from keras_bert.evaluation.report import Report, make_report
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import files
from keras_bert.io.text_files import read_json
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.training.calibration import Calibration

from ..options.automatic import TrainOptions
from ..outcomes import outcomes_of
from . import choices, holding_out, learners, starting
from .choices import Choices, Recipe
from .holding_out import HeldOut
from .learners import FineTuning, Probe
from .preparation import prepare
from .workspace import Workspace

_TRAINING_COST = 3.0  # Over that of answering the same text.
_SECONDS_TO_BEGIN = 15  # Of each fine-tuning: building, tracing and saving.


@accepts(TrainOptions)
def train(train_file: Source, output_dir: files.Path, **options: Any) -> Pipeline:
    """Does what `keras-bert train` does, and returns the model's pipeline.

    `train_file` is a path, a DataFrame, an Arrow table, a list of dicts, or a list of those. The
    result's `report` holds the figures, and a notebook shows it as the page.
    """
    given: Any = {"train_file": train_file, "output_dir": output_dir, **options}
    with telling():
        return _Command(TrainOptions(**given)).run()


class _Command:
    def __init__(self, options: TrainOptions) -> None:
        self.options, self.work, self.choices = options, Workspace(options), Choices(options)
        self.given = given = prepare(options, self.choices)
        self.split, self.problem, self.start = given.split, given.problem, given.start
        self.to_scale: Calibration | None = None  # Numbers are learnt with mean 0 and spread 1.
        if self.problem.is_classifier and not self.problem.has_classes:
            self.problem, self.to_scale = learners.standardized(self.problem)
            if given.earlier:
                self.start = self.to_scale.inverse().applied_to(self.start)

    def run(self) -> Pipeline:
        folder = self.work.folder
        with self.work.claimed(self.given.identity, self.start) as is_open:
            if is_open:
                return self._learn()
        pipeline = load(folder.path)
        if files.exists(folder / "report.json"):
            pipeline.report = Report(read_json(folder / "report.json"))
        return pipeline

    def _learn(self) -> Pipeline:
        embedder, folder, split = learners.embedder_of(self.start), self.work.folder, self.split
        self._say_how_long(embedder)
        frozen = self._probe(embedder) if self.start.settings.head_reads_embedding else None
        del embedder  # Fine-tuning needs the memory.
        learner, held = self._best_learner(frozen)
        if held and split.keeps_trial and isinstance(learner, FineTuning):
            model = learner.model(rows := np.flatnonzero(split.folds != 0), fold=0)
        else:
            model = learner.model(rows := np.arange(len(split.folds)))
        self.work.publish(self._calibrated(model, held))

        pipeline = load(folder.path)
        pipeline.report = self._report(pipeline, held, frozen, len(rows))
        folder.write_result(holding_out.LEARNT, split.learnt_file(self.problem, rows))
        page = self.work.write_report(pipeline.report, self.given.source)
        print(pipeline.report.summary, flush=True)
        logging.info("The model is in %s, and its report in %s.", folder.path, page)
        return pipeline

    @property
    def _needs_trials(self) -> bool:
        """They calibrate, choose between ways of learning, and stand in for --eval_file."""
        has_choice = self.given.unlabelled or self.start.settings.head_reads_embedding
        is_needed = self.problem.has_classes or has_choice or not self.given.dev
        return bool(self.split.trials and is_needed)

    def _say_how_long(self, embedder: Any) -> None:
        given, rows = self.given, self.problem.rows
        texts = [f"{row.text} {row.text_pair or ''}" for row in choices.sample(rows, 32)]
        embedder.embed(texts[:2])
        each = timeit.timeit(lambda: embedder.embed(texts), number=1) / len(texts)
        seconds = each * (len(rows) + len(given.dev or ()) + len(given.unlabelled))
        if given.recipe:
            runs = (
                len(self.split.trials) + (not self.split.keeps_trial) if self._needs_trials else 1
            )
            one = each * len(rows) * given.recipe.num_train_epochs * _TRAINING_COST
            seconds += (runs + 2 * bool(given.unlabelled)) * (one + _SECONDS_TO_BEGIN)
        message = "This takes %s. The same command goes on after a stop."
        logging.info(message, choices.duration(seconds))

    def _probe(self, embedder: Any) -> Probe:
        problem, labels, earlier = self.problem, self.problem.settings.labels, self.given.earlier
        names = learners.label_texts(labels)
        texts = {"rows": [row.text for row in problem.rows], "names": list(names.values())}
        texts["unlabelled"] = self.given.unlabelled if problem.kind == "single_label" else []
        vectors = self.work.kept(
            "vectors", lambda: {k: embedder.embed(x) for k, x in texts.items()}
        )
        named = vectors["names"], np.array(list(names), int)
        is_new = np.array([not earlier or label not in earlier.labels for label in labels])
        plain = Probe(problem, self.start, self.split.folds, vectors["rows"], named, is_new)
        if not self.split.is_fair:
            return plain
        plain = plain.tuned(self.split.trials)
        if not texts["unlabelled"]:
            return plain
        guessing = plain.guessing_on(vectors["unlabelled"])
        what = "Guessed labels for --unlabelled_file"
        return guessing if self._gains(what, plain.everywhere, guessing.everywhere) else plain

    def _gains(self, what: str, before: HeldOut, after: HeldOut) -> bool:
        old, new = before.score, after.score
        why = f"the held-out score goes from {old:.3f} to {new:.3f}"
        self.choices.note(what, "kept" if new > old else "left out", why)
        return new > old

    def _best_learner(self, frozen: Probe | None) -> tuple[Probe | FineTuning, HeldOut | None]:
        """Returns the way of learning that wins on the first fold, and its held-out answers."""
        given, trials = self.given, self.split.trials
        if given.recipe:
            tuning = self._best_fine_tuning(given.recipe, frozen)
            if not self._needs_trials:
                return tuning, None
            if (
                frozen is None
                or self.options.num_train_epochs
                or self._gains("Fine-tuning", frozen.held_out([0]), tuning.held_out([0]))
            ):
                return tuning, tuning.held_out(trials)
        elif given.unlabelled and self.problem.kind != "single_label":
            logging.warning("--unlabelled_file is not used: these labels need fine-tuning for it.")
        assert frozen is not None
        return frozen, frozen.everywhere if trials else None

    def _best_fine_tuning(self, recipe: Recipe, frozen: Probe | None) -> FineTuning:
        given = self.given
        plain = FineTuning(self.problem, self.start, self.split.folds, recipe, self.work, frozen)
        if not (given.unlabelled and self.split.trials):
            return plain
        start = starting.adapted(self.start, given.source, given.unlabelled, self.work)
        adapted = dataclasses.replace(plain, start=start, name="adapted")
        what = "Pre-training on --unlabelled_file"
        return adapted if self._gains(what, plain.held_out([0]), adapted.held_out([0])) else plain

    def _calibrated(self, model: Checkpoint, held: HeldOut | None) -> Checkpoint:
        if not self.problem.has_classes:
            return self.to_scale.applied_to(model) if self.to_scale else model
        if held and self.split.is_fair:
            return held.calibrated(model, self.given.precision)
        logging.warning(
            "Too few labels have rows that are new to the starting model, so nothing is calibrated "
            "afresh. Check its confidence on new rows, with `keras-bert evaluate`."
        )
        names = ("label_thresholds", "confidence_threshold", "target_precision")
        kept = {name: getattr(self.given.earlier, name, None) for name in names}
        return model.replace(settings=model.settings.replace(**kept))

    def _outcomes(self, held: HeldOut) -> EvaluationResults:
        answers = self.to_scale.scores(np.array(held.answers)) if self.to_scale else held.answers
        return HeldOut(self.given.problem, held.rows, answers).outcomes(self.given.precision)

    def _report(self, pipeline: Any, held: Any, frozen: Probe | None, learnt_rows: int) -> Report:
        options, problem, split = self.options, self.given.problem, self.split
        doubted = frozen.everywhere if frozen and split.trials else held
        report = functools.partial(
            make_report,
            model=options.output_dir,
            choices=self.choices,
            out_of_fold=self._outcomes(doubted) if doubted else None,
            out_of_fold_source=str(options.train_file),
            learning_curve=frozen.learning_curve(split.trials) if frozen and split.is_fair else (),
        )
        if self.given.dev:
            found = outcomes_of(pipeline, self.given.dev)
            return report(found, source=str(options.eval_file), training=problem.examples)
        method = "They were held out, with any duplicates."
        if learnt_rows == len(split.folds):
            method = (
                "Each was answered by a trial that learnt neither from it nor from a duplicate. "
                "The model itself learnt from all rows, and should do a little better."
            )
        if split.learnt:
            method += " Rows that the starting model had learnt from are not among them."
        return report(
            self._outcomes(held),
            source=str(options.train_file),
            method=method,
            training=problem.of_rows(np.setdiff1d(np.arange(len(split.folds)), held.rows)),
            folds=split.folds[held.rows] % holding_out.FOLDS,
        )
