"""Tries a linear probe and fine-tuning, with and without unlabelled texts, and keeps the best."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from absl import logging

from keras_bert.auto import defaults, starting_model, trained_scope
from keras_bert.auto.bag_of_words import BagOfWords
from keras_bert.auto.budget import Budget, flop_a_row
from keras_bert.auto.cross_validation import (
    CrossValidation,
    OutOfFold,
    Selection,
    better,
    select,
)
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.embedding_probe import ProbeFitting
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.hidden_states import fit_in_memory
from keras_bert.auto.linear_probe import LinearProbe
from keras_bert.auto.run_cache import RunCache, name_of
from keras_bert.auto.schedule import Schedule, Scheduler
from keras_bert.auto.scope import ScopeFitting
from keras_bert.auto.trained import Trained
from keras_bert.auto.trials import Trial
from keras_bert.auto.upper_layers import UpperLayers, may_freeze
from keras_bert.auto.working_vocabulary import WorkingVocabulary
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import NEVER_CONFIDENT, Settings
from keras_bert.errors import InputError
from keras_bert.evaluation.intervals import Metric
from keras_bert.io.progress import counting_down
from keras_bert.io.quiet import each_warning_once
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.spec import Dataset

# A trial's model is slower to answer, or no simpler, so its held-out loss counts so many times.
_HANDICAP = 1.05
# Fine-tuning doesn't make up for a probe whose loss is so many times the best one's.
_OUT_OF_REACH = 1.25
_NO_ROOM_TO_GAIN = 0.98  # A held-out score.
_MUCH_WORSE = 0.02  # As a share of the score.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSelection:
    validation: CrossValidation
    start: Checkpoint
    earlier: Settings  # Those of `start`, if its head is trained further. Otherwise, empty.
    tested_off_topic: np.ndarray  # Whether each row that is out of scope may count in a figure.
    recipe: Recipe | None  # None: the encoder stays frozen.
    must_fine_tune: bool  # Even if the linear probe does better.
    needs_score: bool  # Not if other rows will give it.
    unlabelled: Sequence[str]
    pretrain: Callable[[], Checkpoint]  # Continued pre-training on those texts.
    cache: RunCache
    choices: Choices
    budget: Budget
    has_probe: bool
    working: WorkingVocabulary  # It has trimmed `start`, and will trim each trial's.
    trials: Sequence[Trial] = ()
    deciding_folds: ClassVar[int] = 1  # On how many the probe and fine-tuning are compared.

    def run(self) -> Trained:
        with counting_down(self.budget.countdown), each_warning_once():
            return self._run()

    def _run(self) -> Trained:
        validation, split = self.validation, self.validation.split
        data, start = self._standardized()
        embedder = starting_model.embedder_of(start)
        trials = self._plan(embedder)
        probes = [self._probe(data, start, embedder)] if self.has_probe else []
        del embedder  # Fine-tuning needs the memory.
        for trial in trials:
            probes += self._tried(trial, data, probes[-1])
        if probes and (winner := probes[-1].estimator.start) is not probes[0].estimator.start:
            self.budget.say(*self._rest(winner, flop_a_row(winner, data.rows)))
        best, predictions = self._best(data, start, probes)

        rows, estimator = np.arange(len(data)), best.estimator
        probe = probes[-1] if probes else None
        is_tuned = bool(predictions) and isinstance(estimator, FineTuning)
        folds = len(np.unique(split.folds[predictions.rows])) if is_tuned else 0
        if self._scheduler.averages(folds):
            model = estimator.average(range(folds))
        elif self._scheduler.keeps_fold_model(folds):
            rows, model = np.flatnonzero(split.folds != 0), estimator.of_fold(0)
        else:
            model = estimator.model(rows)
        source = estimator.start.source
        encoder, model = model, self.working.whole(model, source)
        if predictions and (words := predictions.validation.words):
            model = self._with_words(model, words, predictions, rows)
        if calibration := validation.fixed or (validation.calibrates and predictions.calibration):
            model = calibration.applied_to(model)
        if probe:
            self._note_start(estimator.start, probe.estimator.start)
        if self.recipe and isinstance(estimator, LinearProbe):
            self.choices.withdraw(*(f"--{x.name}" for x in dataclasses.fields(Recipe)))
            self.choices.revise("The recipe", defaults.PROBE, "fine-tuning is left out")
        if predictions is None:
            trained = Trained(model, rows, rows[:0], None, None, (), source)
            return self._with_scope(trained, estimator, encoder)

        results = predictions.results(best.replaced)
        if model.settings.confidence_threshold == NEVER_CONFIDENT:  # Whatever a fold's model did.
            results = dataclasses.replace(results, confident=np.zeros(len(results.rows), bool))
        trained = Trained(
            model,
            rows,
            predictions.rows,
            dataclasses.replace(results, target_precision=model.settings.target_precision),
            probe.estimator.on_all_rows.results() if probe else results,
            probe.estimator.learning_curve() if probe and split.is_representative else (),
            source,
            self._scheduler.averages(folds),
            predictions.score.value if best.replaced else None,
        )
        return self._with_scope(trained, estimator, encoder)

    @functools.cached_property
    def _scheduler(self) -> Scheduler:
        split, epochs = self.validation.split, self.recipe.num_train_epochs if self.recipe else 0
        return Scheduler(
            split=split,
            budget=self.budget,
            wanted=Schedule(len(split.tested) * self._cross_validates, epochs),
            has_probe=self.has_probe,
            keeps_epochs=self.must_fine_tune,
            pretrains=bool(self.unlabelled),
        )

    def _schedulers(self, start: Checkpoint) -> dict[type[FineTuning], Scheduler]:
        """Returns that of each kind of fine-tuning, from the best on."""
        kinds = self._kinds_of_fine_tuning(start)
        return {
            x: dataclasses.replace(
                self._scheduler, training_cost=x.cost(start.config), has_fallback=x is not kinds[-1]
            )
            for x in kinds
        }

    def _rest(self, start: Checkpoint, a_row: float) -> tuple[float, float]:
        """With the kind of fine-tuning that `start` is likely to get."""
        each = list(self._schedulers(start).values())
        return next((x for x in each if x.by_arithmetic(a_row)), each[0]).rest(a_row)

    def _note_start(self, used: Checkpoint, of_trials: Checkpoint) -> None:
        if used.source != self.start.source:
            self._note_readout(used)
        why = "the winner of the trials would take too long to fine-tune"
        if used.source != of_trials.source:
            self.choices.revise("--init_checkpoint", used.source, why)
        if used.settings.long_text != of_trials.settings.long_text:
            self.choices.revise("--long_text", used.settings.long_text, why)

    def _note_readout(self, start: Checkpoint) -> None:
        """Says what the head reads of a checkpoint that has won its trial."""
        vector = "[CLS]" if start.settings.pooling == "cls" else "the tokens' mean"
        read = f"{vector} in layer {start.config.num_hidden_layers}"
        if self._tries_readouts:
            self.choices.note("The head reads", read, "that has the lowest held-out loss")

    def _with_words(
        self, model: Checkpoint, words: BagOfWords, predictions: OutOfFold, rows: np.ndarray
    ) -> Checkpoint:
        if predictions.blend is None:
            self.choices.note("--bag_of_words", "false", "it adds little on held-out rows")
            return model
        why = _gain(dataclasses.replace(predictions, validation=self.validation), predictions)
        self.choices.note("--bag_of_words", "true", "you asked" if words.is_required else why)
        return words.added_to(model, predictions.blend, rows)

    def _with_scope(
        self, trained: Trained, estimator: LinearProbe | FineTuning, encoder: Checkpoint
    ) -> Trained:
        """`encoder` is the trained model in the working vocabulary."""
        validation, data = self.validation, self.validation.data
        if not (data.spec.link and data.spec.link.is_exclusive):
            return trained
        if isinstance(estimator, FineTuning):
            fitting, tuning = ScopeFitting.of(data, encoder), estimator
        else:
            fitting, tuning = ScopeFitting.of(data, encoder, estimator.topics), None
            if trained_scope.holds(self.earlier, validation):
                return trained_scope.extended(
                    trained, fitting, validation, self.start, self.earlier
                )
        return trained_scope.fitted(trained, fitting, validation, tuning, self.tested_off_topic)

    def _standardized(self) -> tuple[Dataset, Checkpoint]:
        data, start, back = self.validation.data, self.start, self.validation.fixed
        if back is None or back.link.gives_probabilities:
            return data, start
        there = back.inverse()
        examples = [dataclasses.replace(x, label=there.logits(x.label)) for x in data.examples]
        start = there.applied_to(start) if self.earlier.labels else start
        return Dataset(data.settings, examples), start

    @property
    def _cross_validates(self) -> bool:
        """Out-of-fold predictions calibrate, choose among estimators, and give the score."""
        needs = self.validation.calibrates, self.has_probe, self.unlabelled, self.needs_score
        return bool(self.validation.split.tested and any(needs))

    @property
    def _tries_readouts(self) -> bool:
        """With no limit on fine-tuning, the top layers can be taught instead."""
        return self.start.settings.head_reads_embedding and self.choices.effort != "thorough"

    def _plan(self, embedder: Pipeline) -> list[Trial]:
        """Says how long the run takes, and returns the trials that there is room for."""
        rows, has_folds = self.validation.data.rows, self.validation.split.is_representative
        self.budget.measure(embedder, self.start, rows)
        trials, a_row = self.trials if has_folds else (), flop_a_row(self.start, rows)
        costs = [flop_a_row(trial.sized, rows) for trial in trials]
        kept, seconds = self._scheduler.plan(a_row, len(rows) + len(self.unlabelled), costs)
        rests = [self._rest(self.start, a_row)]
        rests += [self._rest(trials[place].sized, costs[place]) for place in kept]
        # Any of them may win, and no other estimate is within a smaller factor of all.
        self.budget.say(*(seconds + np.sqrt(np.min(rests, axis=0) * np.max(rests, axis=0))))
        return [trials[place] for place in kept]

    def _tried(
        self, trial: Trial, data: Dataset, best: Selection[LinearProbe]
    ) -> list[Selection[LinearProbe]]:
        """Returns the better of the trial's probe and `best`; nothing if it wasn't tried."""
        before, what = best.estimator.on_all_rows, f"A trial of --{trial.flag}={trial.value}"
        if before.score.value > _NO_ROOM_TO_GAIN:
            return []
        logging.info("%s begins.", what)
        try:
            start = trial.changed(best.estimator.start)
        except InputError as error:  # Such as with no network.
            logging.warning("%s is left out: %s", what, error)
            return []
        if self._tries_readouts and start.source != best.estimator.start.source:
            other = self._probe_fitting(data).best_readout(start)
        else:
            other = self._probe(data, start, starting_model.embedder_of(start))
        after = other.estimator.on_all_rows

        def loss(predictions: OutOfFold) -> Metric:
            factors = [_HANDICAP if predictions is after else 1, 1]
            return dataclasses.replace(predictions.loss, tallies=predictions.loss.tallies * factors)

        winner = select([best, other], [before, after], loss)
        why = _gain(before, after)
        if winner.estimator is other.estimator:
            self.choices.revise(f"--{trial.flag}", trial.value, why)
        else:
            self.choices.note(what, "left out", why)
        return [winner]

    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline
    ) -> Selection[LinearProbe]:
        return self._probe_fitting(data).fit([start], embedder)

    def _probe_fitting(self, data: Dataset) -> ProbeFitting:
        return ProbeFitting(
            validation=self.validation,
            data=data,
            known_labels=self.earlier.labels,
            unlabelled=self.unlabelled,
            cache=self.cache,
            choices=self.choices,
        )

    def _best(
        self, data: Dataset, start: Checkpoint, probes: Sequence[Selection[LinearProbe]]
    ) -> tuple[Selection[Any], Any]:
        """Returns the estimator that wins on held-out rows, and its out-of-fold predictions."""
        tested, probe = self.validation.split.tested, probes[-1] if probes else None
        plain, folds = self._fine_tuning(data, start, [x.estimator for x in probes]) or (None, 0)
        pretrains = bool(self.unlabelled and plain and folds and plain.start.source == start.source)
        is_exclusive = data.spec.link and data.spec.link.is_exclusive
        self_trains = is_exclusive and start.settings.head_reads_embedding
        if self.unlabelled and not (pretrains or self_trains):
            logging.warning(
                "--unlabelled_file is not used: for this task it needs fine-tuning, and rows to "
                "hold out."
            )
        if plain:
            best: Selection[Any] = Selection(plain)
            if not folds:
                return best, None
            if pretrains:
                adapted = starting_model.without_head(self.pretrain()).tensors
                start = plain.start.replace(tensors={**plain.start.tensors, **adapted})
                other = dataclasses.replace(plain, name=f"adapted_{plain.name}", start=start)
                what = "Continued pre-training on --unlabelled_file"
                best = better(self.choices, what, [best, Selection(other)], _on_first_fold)
            if probe and not self.must_fine_tune:
                best = self._tuned_or_frozen(best, probe, folds)
            elif probe:
                _warn_if_worse(best.estimator, probe.estimator, range(folds))
            if isinstance(best.estimator, FineTuning):
                return best, best.estimator.out_of_fold(range(folds))
            probe = best
        assert probe is not None
        return probe, probe.estimator.on_all_rows if tested else None

    def _tuned_or_frozen(
        self, tuned: Selection[Any], probe: Selection[LinearProbe], folds: int
    ) -> Selection[Any]:
        """Fine-tuning ends if it loses on the first folds. Otherwise it must win on all of them."""
        for count in sorted({min(folds, self.deciding_folds), folds}):
            predict = operator.methodcaller("out_of_fold", range(count))
            best = better(self.choices, "Fine-tuning", [probe, tuned], predict)
            if best.estimator is probe.estimator:
                break
        return best

    def _kinds_of_fine_tuning(self, start: Checkpoint) -> list[type[FineTuning]]:
        """The best comes first. A head needs a probe's start to do well on a few layers."""
        has_choice = self.has_probe and may_freeze(start, self.choices)
        if has_choice and fit_in_memory(start, self.validation.data.rows):
            return [FineTuning, UpperLayers]
        return [FineTuning]

    def _fine_tuning(
        self, data: Dataset, start: Checkpoint, probes: Sequence[LinearProbe]
    ) -> tuple[FineTuning, int] | None:
        """Returns that of the best probe for which there is room, and its number of folds."""
        if not self.recipe:
            return None
        is_optional = math.isfinite(self.budget.for_fine_tuning) and not self.unlabelled
        if is_optional and probes and _on_first_fold(probes[-1]).score.value == 1:
            self.choices.note("Fine-tuning", "left out", "the probe leaves nothing to gain")
            return None
        distinct: Sequence[LinearProbe | None] = [*{id(x): x for x in probes}.values()] or [None]
        for probe in reversed(distinct):
            if probe and probe is not probes[-1]:
                least = probes[-1].on_all_rows.loss.value
                if probe.on_all_rows.loss.value > _OUT_OF_REACH * least:
                    break
            model = probe.start if probe else start
            validation = probe.validation if probe else self.validation
            for kind, scheduler in self._schedulers(model).items():
                recipe = self.recipe
                if self.choices.flags["learning_rate"] is None:
                    recipe = dataclasses.replace(recipe, learning_rate=kind.rate_for(model.config))
                name = kind.prefix + name_of(model) * (probe is not distinct[0])
                tuning = kind(name, validation, data, model, recipe, self.cache, probe)
                if schedule := self._schedule(tuning, scheduler):
                    if kind is UpperLayers:
                        layers = UpperLayers.described(model.config)
                        self.choices.note("The recipe", layers, "all would take too long")
                    self._note_schedule(recipe, schedule, model)
                    recipe = dataclasses.replace(recipe, num_train_epochs=schedule.epochs)
                    return dataclasses.replace(tuning, recipe=recipe), schedule.folds
        fix = "a longer --time_limit, or none" if self.budget.time_limit else "--effort=thorough"
        why = f"it would take too long. For it, pass {fix}"
        self.choices.note("Fine-tuning", "left out", why)
        return None

    def _schedule(self, tuning: FineTuning, scheduler: Scheduler) -> Schedule | None:
        """It is cached, so that a run resumes as it began, whatever the clock says then."""

        def fitted() -> dict[str, np.ndarray]:
            a_row = flop_a_row(tuning.start, tuning.data.rows)
            return {"values": np.array(scheduler.fitted(a_row, tuning.seconds_an_epoch) or [])}

        values = self.cache.arrays(f"{tuning.name}_schedule", fitted)["values"].tolist()
        return Schedule(int(values[0]), values[1]) if values else None

    def _note_schedule(self, recipe: Recipe, schedule: Schedule, start: Checkpoint) -> None:
        assert self.recipe is not None
        if schedule.epochs != recipe.num_train_epochs:
            self.choices.revise("--num_train_epochs", schedule.epochs, "more would take too long")
        if recipe.learning_rate != self.recipe.learning_rate:
            self.choices.revise("--learning_rate", recipe.learning_rate, f"it suits {start.source}")


def _gain(before: OutOfFold, after: OutOfFold) -> str:
    change = after.loss.value / max(before.loss.value, 1e-12) - 1
    return (
        f"with it the held-out loss is {abs(change):.0%} {'higher' if change > 0 else 'lower'}, "
        f"and the score goes from {before.score.value:.3f} to {after.score.value:.3f}"
    )


def _warn_if_worse(tuned: FineTuning, probe: LinearProbe, folds: range) -> None:
    after, before = (x.out_of_fold(folds).score for x in (tuned, probe))
    loss = (before.value - after.value) * (1 if after.higher_is_better else -1)
    if loss > _MUCH_WORSE * abs(before.value):
        logging.warning(
            "Fine-tuning is kept, as you asked, but the held-out score goes from %.3f to %.3f. "
            "Leave out --num_train_epochs to get the better model.",
            *(before.value, after.value),
        )


def _on_first_fold(estimator: LinearProbe | FineTuning) -> OutOfFold:
    return estimator.out_of_fold([0])
