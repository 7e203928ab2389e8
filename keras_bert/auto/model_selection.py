"""Tries a linear probe and fine-tuning, with and without unlabelled texts, and keeps the best."""

import dataclasses
import math
import timeit
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from absl import logging

from keras_bert.auto import defaults, starting_model
from keras_bert.auto.calibration import NEVER_CONFIDENT
from keras_bert.auto.cross_validation import FOLDS, CrossValidation, OutOfFold, Selection, select
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.linear_probe import LinearProbe, SelfTraining, label_texts
from keras_bert.auto.run_cache import RunCache
from keras_bert.auto.scope import ScopeFitting
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.batches import Examples
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.objectives.supervised import Objective

T = TypeVar("T")

_VALUES_OF_C = (1.0, 10.0, 100.0)
_VOTING_NEIGHBOURS = (8, 1)
# A head that is already sure of its training rows would leave the encoder nothing to learn.
_PROBE_TEMPERATURE = 2.0
_TRAINING_COST = 3.0  # Over that of answering the same text.
_SECONDS_TO_BEGIN = 15  # Of each fine-tuning: building, tracing and saving.


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """Trains the whole model; if there is a `probe`, from its head (Kumar et al. 2022)."""

    name: str
    validation: CrossValidation
    data: Dataset  # With any numbers standardised.
    start: Checkpoint
    recipe: Recipe
    cache: RunCache
    probe: LinearProbe | None
    _outputs: dict[int, Any] = dataclasses.field(default_factory=dict, init=False)

    def model(self, rows: np.ndarray, fold: int | str = "all") -> Checkpoint:
        start = self.start
        if probe := self.probe:
            temperature = _PROBE_TEMPERATURE if probe.link.gives_probabilities else 1.0
            start = dataclasses.replace(probe, start=start).model(rows, temperature)

        def prepare(pipeline: Pipeline) -> tuple[Objective, Examples]:
            logging.info("Fine-tuning on %d of the %d rows.", len(rows), len(self.data))
            examples = self.data.subset(rows).examples
            return job.supervised(pipeline), job.training_data(pipeline, examples)

        return self.cache.fine_tuned(f"{self.name}_{fold}", start, self.recipe, prepare)

    def out_of_fold(self, folds: Iterable[int]) -> OutOfFold:
        fold_of, has_link = self.validation.split.folds, self.data.spec.link is not None
        rows, outputs = [], []
        for fold in folds:
            rows.append(np.flatnonzero(fold_of == fold))
            if fold not in self._outputs:
                model = pipeline_of(self.model(np.flatnonzero(fold_of != fold), fold))
                held = self.data.subset(rows[-1])
                self._outputs[fold] = model.logits(held.rows) if has_link else held.answers(model)
            outputs += list(self._outputs[fold])
        stacked = np.array(outputs, float) if has_link else outputs
        return OutOfFold(self.validation, np.concatenate(rows), stacked)


class Trained(NamedTuple):
    model: Checkpoint
    rows: np.ndarray  # Those that it was trained on.
    held_out: np.ndarray  # The rows of `results`.
    results: EvaluationResults | None
    on_most_rows: EvaluationResults | None  # Out-of-fold too, to look for wrong labels in.
    learning_curve: Sequence[tuple[int, float]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSelection:
    validation: CrossValidation
    start: Checkpoint
    known_labels: Sequence[str]  # Those that the head of `start` was trained on.
    scope_threshold: float | None = None  # That of `start`, if it is trained further.
    recipe: Recipe | None  # None: the encoder stays frozen.
    must_fine_tune: bool  # Even if the linear probe does better.
    needs_score: bool  # Not if other rows will give it.
    unlabelled: Sequence[str]
    pretrain: Callable[[], Checkpoint]  # Continued pre-training on those texts.
    cache: RunCache
    choices: Choices

    def run(self) -> Trained:
        validation, split = self.validation, self.validation.split
        data, start = self._standardized()
        embedder = starting_model.embedder_of(start)
        self._say_how_long(embedder)
        probe = self._probe(data, start, embedder) if start.settings.head_reads_embedding else None
        del embedder  # Fine-tuning needs the memory.
        best, predictions = self._best(data, start, probe)

        rows, estimator = np.arange(len(data)), best.estimator
        if predictions and split.keeps_fold_model and isinstance(estimator, FineTuning):
            model = estimator.model(rows := np.flatnonzero(split.folds != 0), fold=0)
        else:
            model = estimator.model(rows)
        if calibration := validation.fixed or (data.spec.link and predictions.calibration):
            model = calibration.applied_to(model)
        if predictions is None:
            return self._with_scope(Trained(model, rows, rows[:0], None, None, ()), estimator)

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
        )
        return self._with_scope(trained, estimator)

    def _with_scope(self, trained: Trained, estimator: LinearProbe | FineTuning) -> Trained:
        data, split, model = self.validation.data, self.validation.split, trained.model
        if not (data.spec.link and data.spec.link.is_exclusive):
            return trained
        is_frozen = isinstance(estimator, LinearProbe)
        vectors = estimator.vectors if isinstance(estimator, LinearProbe) else None
        fitting, results = ScopeFitting.of(data, model, vectors), trained.results
        lacks_off_topic = data.settings.out_of_scope_label and not data.off_topic
        has_every_class = self.validation.targets.any(axis=0).all() and not lacks_off_topic
        if (
            is_frozen
            and self.scope_threshold is not None
            and not (split.is_representative and has_every_class)
        ):
            model = fitting.extended(self.start, self.known_labels).applied_to(
                model, self.scope_threshold
            )
            results = results and fitting.marked(model, trained.held_out, results)
            return trained._replace(model=model, results=results)
        if results is None or not split.is_representative:
            logging.warning(
                "Too few labels have rows that can be held out, so results won't say whether a "
                "text is in scope. Add rows that the model wasn't trained on."
            )
            return trained

        def of_fold(fold: int) -> ScopeFitting:
            if is_frozen or len(trained.rows) < len(data):  # That encoder is the saved one.
                return fitting
            assert isinstance(estimator, FineTuning)
            return ScopeFitting.of(data, estimator.model(np.flatnonzero(folds != fold), fold))

        folds = np.where(split.folds < 0, -1, split.folds % FOLDS) if is_frozen else split.folds
        model, results = fitting.cross_validated(
            model, trained.rows, trained.held_out, folds, results, of_fold
        )
        return trained._replace(model=model, results=results)

    def _standardized(self) -> tuple[Dataset, Checkpoint]:
        data, start, back = self.validation.data, self.start, self.validation.fixed
        if back is None or back.link.gives_probabilities:
            return data, start
        there = back.inverse()
        examples = [dataclasses.replace(x, label=there.logits(x.label)) for x in data.examples]
        start = there.applied_to(start) if self.known_labels else start
        return Dataset(data.settings, examples), start

    @property
    def _cross_validates(self) -> bool:
        """Out-of-fold predictions calibrate, choose among estimators, and give the score."""
        link, has_choice = self.validation.data.spec.link, self.start.settings.head_reads_embedding
        calibrates = link and link.gives_probabilities
        is_needed = calibrates or has_choice or self.unlabelled or self.needs_score
        return bool(self.validation.split.tested and is_needed)

    def _say_how_long(self, embedder: Pipeline) -> None:
        rows, split = self.validation.data.rows, self.validation.split
        texts = [f"{row.text} {row.text_pair or ''}" for row in defaults.sample(rows, 32)]
        with first_look():
            embedder.embed(texts[:2])
            each = timeit.timeit(lambda: embedder.embed(texts), number=1) / len(texts)
        seconds = each * (len(rows) + len(self.unlabelled))
        if self.recipe:
            runs = len(split.tested) + (not split.keeps_fold_model) if self._cross_validates else 1
            one = each * len(rows) * self.recipe.num_train_epochs * _TRAINING_COST
            seconds += (runs + 2 * bool(self.unlabelled)) * (one + _SECONDS_TO_BEGIN)
        minutes = math.ceil(seconds / 60)
        time = f"about {minutes} minutes" if minutes < 120 else f"about {minutes / 60:.0f} hours"
        message = "This takes %s. After a stop, the same command resumes."
        logging.info(message, time if minutes > 1 else "under a minute")

    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline
    ) -> Selection[LinearProbe]:
        labels, link, split = data.settings.labels, data.spec.link, self.validation.split
        assert link is not None
        texts = {
            "rows": [row.text for row in data.rows],
            "labels": list(label_texts(labels).values()),
            "unlabelled": self.unlabelled if link.is_exclusive else [],
        }
        vectors = self.cache.arrays(
            "vectors", lambda: {name: embedder.embed(x) for name, x in texts.items()}
        )
        probe = LinearProbe(
            validation=self.validation,
            start=start,
            link=link,
            vectors=vectors["rows"],
            targets=link.targets(data.examples, labels),
            label_vectors=vectors["labels"],
            is_new=np.array([label not in self.known_labels for label in labels]),
        )
        plain = Selection(probe)
        if split.is_representative:
            candidates = [Selection(dataclasses.replace(probe, C=x)) for x in _VALUES_OF_C]
            predictions = [x.estimator.out_of_fold(split.tested) for x in candidates]
            plain = select(candidates, predictions, lambda predictions: predictions.loss)
        if not texts["unlabelled"]:
            return plain

        what, ways = "Pseudo-labels for --unlabelled_file", []
        for neighbours in _VOTING_NEIGHBOURS:
            way = SelfTraining(vectors["unlabelled"], neighbours)
            ways.append(Selection(dataclasses.replace(plain.estimator, self_training=way)))
        if not split.is_representative:
            self.choices.note(what, "kept", "they usually help, and no rows could test that")
            return ways[0]
        return self._better(what, [plain, *ways], lambda estimator: estimator.on_all_rows)

    def _best(
        self, data: Dataset, start: Checkpoint, probe: Selection[LinearProbe] | None
    ) -> tuple[Selection[Any], Any]:
        """Returns the estimator that wins on the first fold, and its out-of-fold predictions."""
        tested = self.validation.split.tested
        pretrains = bool(self.unlabelled and self.recipe and tested)
        if self.unlabelled and not (pretrains or (probe and probe.estimator.link.is_exclusive)):
            logging.warning(
                "--unlabelled_file is not used: for this task it needs fine-tuning, and rows to "
                "hold out."
            )
        if self.recipe:
            head = probe.estimator if probe else None
            plain = FineTuning("plain", self.validation, data, start, self.recipe, self.cache, head)
            best: Selection[Any] = Selection(plain)
            if not self._cross_validates:
                return best, None
            if pretrains:
                tensors = {**start.tensors, **starting_model.without_head(self.pretrain()).tensors}
                other = dataclasses.replace(
                    plain, name="adapted", start=start.replace(tensors=tensors)
                )
                what = "Continued pre-training on --unlabelled_file"
                best = self._better(what, [best, Selection(other)], _on_first_fold)
            if probe and not self.must_fine_tune:
                best = self._better("Fine-tuning", [probe, best], _on_first_fold)
            if isinstance(best.estimator, FineTuning):
                return best, best.estimator.out_of_fold(tested)
            probe = best
        assert probe is not None
        return probe, probe.estimator.on_all_rows if tested else None

    def _better(
        self, what: str, candidates: Sequence[Selection[T]], predict: Callable[[T], OutOfFold]
    ) -> Selection[T]:
        """Notes whether the first candidate, which does without `what`, is beaten."""
        predictions = [predict(candidate.estimator) for candidate in candidates]
        best, (old, *new) = select(candidates, predictions), [x.score.value for x in predictions]
        verdict = "left out" if best.estimator is candidates[0].estimator else "kept"
        self.choices.note(
            what, verdict, f"the held-out score goes from {old:.3f} to {max(new):.3f}"
        )
        return best


def _on_first_fold(estimator: LinearProbe | FineTuning) -> OutOfFold:
    return estimator.out_of_fold([0])
