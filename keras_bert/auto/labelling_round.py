"""One round of `train --labels`: the model that the pool gives so far, and what to label next."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np
from absl import logging

from keras_bert.auto import active_learning, label_propagation, scope, starting_model
from keras_bert.auto.calibration import Calibration
from keras_bert.auto.cross_validation import FOLDS, Selection, deal_folds
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.label_propagation import PropagatingProbe
from keras_bert.auto.labelling import Pool, picked_as
from keras_bert.auto.linear_probe import LinearProbe, stored_head
from keras_bert.auto.model_selection import ModelSelection
from keras_bert.auto.stored_vectors import embedder_identity, vectors_of
from keras_bert.auto.trained import Trained
from keras_bert.auto.trials import Trial
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.readers import reviews
from keras_bert.evaluation.report import Report, unscored_report
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.spec import Dataset

# A name's vector is the mean of these. A bare word is less like the texts than a sentence is.
_TEMPLATES = ("{}", "This text is about {}.", "Topic: {}")
_SAME_MEANING = 0.9  # The cosine of two names.
_LEAST_FOR_A_SCOPE = 2 * FOLDS
_TYPICAL_TEXTS = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabellingRound(ModelSelection):
    pool: Pool

    def run(self) -> Trained:
        """Wrong labels are looked for among all rows, though only the fair ones give the score."""
        trained, data = super().run(), self.pool.data
        if trained.results is None:
            return trained
        folds = deal_folds(data.keys, data.spec.strata(data.examples), FOLDS, seed=0)
        return trained._replace(on_most_rows=self.probe.predict(folds, range(FOLDS)).results())

    @functools.cached_property
    def probe(self) -> PropagatingProbe:
        pool, embedder = self.pool, starting_model.embedder_of(self.start)
        described, names = self._name_vectors(embedder)
        texts, identity = [row.text for row in pool.texts], embedder_identity(self.start)
        self.cache.folder.check_owner()
        vectors = vectors_of(texts, embedder.embed, identity, pool.folders, self.cache.folder.path)
        assert pool.data.spec.link is not None
        return PropagatingProbe(
            validation=self.validation,
            start=self.start,
            link=pool.data.spec.link,
            vectors=vectors[pool.labelled],
            targets=self.validation.targets,
            label_vectors=names,
            is_new=np.ones(len(pool.categories), bool),
            C=label_propagation.C,
            described=described,
            pool=vectors,
            positions=pool.labelled,
            graph=label_propagation.neighbour_graph(vectors),
        )

    def _name_vectors(self, embedder: Pipeline) -> tuple[np.ndarray, np.ndarray]:
        """Returns which categories have words, and their vectors. Warns of two that are alike."""
        categories = [category for category in self.pool.categories if category.text]
        described = np.flatnonzero([bool(category.text) for category in self.pool.categories])
        phrases = [template.format(x.text) for x in categories for template in _TEMPLATES]
        each = embedder.embed(phrases).reshape(-1, len(_TEMPLATES), self.start.config.hidden_size)
        cosines, lacking = each[:, 0] @ each[:, 0].T, self.pool.without_rows
        alike = [
            f"{first.name!r} and {second.name!r}"
            for (i, first), (j, second) in itertools.combinations(enumerate(categories), 2)
            if cosines[i, j] > _SAME_MEANING and (first.name in lacking or second.name in lacking)
        ]
        if alike:
            logging.warning(
                "To the model, these categories mean nearly the same: %s. Merge them, describe "
                "how they differ, or label a few rows of each.",
                "; ".join(alike[:5]) + "; and more" * (len(alike) > 5),
            )
        means = each.mean(axis=1)
        return described, means / np.linalg.norm(means, axis=1, keepdims=True)

    def _plan(self, embedder: Pipeline) -> list[Trial]:
        """The probe alone takes as long as the embedding, which shows its own progress."""
        return super()._plan(embedder) if self.recipe or self.budget.time_limit else []

    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline
    ) -> Selection[LinearProbe]:
        return Selection(self.probe)

    @functools.cached_property
    def _logits(self) -> np.ndarray:
        """Of every text, from the probe on all labels."""
        return self.probe.head(np.arange(len(self.pool.data))).logits(self.probe.pool)

    def _with_scope(
        self, trained: Trained, estimator: LinearProbe | FineTuning, encoder: Checkpoint
    ) -> Trained:
        """A few labels don't show how far a class reaches, so all texts count, by pseudo-label."""
        if isinstance(estimator, FineTuning):
            trained = super()._with_scope(trained, estimator, encoder)
            return self._with_traffic(trained, functools.partial(self._answered, trained.model))
        pool, labels = self.pool, self.start.settings.labels
        is_kept = np.array([text.label in (None, *labels) for text in pool.texts])
        is_kept &= ~self._like_off_topic(~is_kept)
        if len(kept := np.flatnonzero(is_kept)) < _LEAST_FOR_A_SCOPE:
            logging.warning("There are too few texts to tell what is in scope. Add more.")
            return trained
        fitting, answered = self._pseudo_labelled(kept, trained.model)
        positions = np.arange(len(kept))
        model, of_pool = fitting.cross_validated(
            *(trained.model, positions, positions, positions % FOLDS, answered),
            lambda fold: fitting,
            self.tested_off_topic | (trained.results is None),
        )
        # The scope was fitted on these texts, so their folds say whether such texts are in it.
        by_folds = {
            row.text: is_in
            for part in filter(None, (of_pool, of_pool.off_topic))
            for row, is_in in zip(part.rows, np.array(part.in_scope), strict=True)
        }

        def with_scope(results: EvaluationResults, by_model: np.ndarray) -> EvaluationResults:
            texts = (row.text for row in results.rows)
            return scope.marked_as(results, np.array(list(map(by_folds.get, texts, by_model))))

        def answer(rows: np.ndarray) -> EvaluationResults:
            fitting, results = self._pseudo_labelled(rows, model)
            by_model = fitting.marked(model, np.arange(len(rows)), results).in_scope
            return with_scope(results, np.array(by_model))

        if results := trained.results:
            results = with_scope(results, np.ones(len(results.rows), bool))
            results = dataclasses.replace(results, off_topic=of_pool.off_topic)
        return self._with_traffic(trained._replace(model=model, results=results), answer)

    def _with_traffic(
        self, trained: Trained, answer: Callable[[np.ndarray], EvaluationResults]
    ) -> Trained:
        """Stores the shares of all the texts, as the labelled ones may be no sample of them.

        Held-out rows stand for the fair ones, and the other texts are sampled at the same rate.
        """
        pool, others = self.pool, np.arange(len(self.pool.texts))
        if trained.results:
            others = np.setdiff1d(others, pool.labelled[pool.is_fair])
            others = others[: round(len(others) * len(trained.held_out) / pool.fair_rows)]
        parts = trained.results, answer(others) if len(others) else None
        return trained._replace(model=scope.with_shares(trained.model, *parts))

    @first_look()
    def _answered(self, model: Checkpoint, rows: np.ndarray) -> EvaluationResults:
        """Any label serves, as only the answers count."""
        label = model.settings.labels[0]
        examples = [dataclasses.replace(self.pool.texts[row], label=label) for row in rows]
        return Dataset(model.settings, examples).evaluate(pipeline_of(model))

    def _like_off_topic(self, is_off_topic: np.ndarray) -> np.ndarray:
        """Marks the unlabelled texts whose nearest labelled text or name is out of scope.

        As members of a class, they would bring the rows that the user has ruled out back in.
        """
        probe, is_junk = self.probe, np.zeros(len(is_off_topic), bool)
        if is_off_topic.any():
            is_unlabelled = np.array([text.label is None for text in self.pool.texts])
            texts, classes = (
                probe.pool[is_unlabelled],
                np.vstack([probe.vectors, probe.label_vectors]),
            )
            nearest_other = np.max(texts @ probe.pool[is_off_topic].T, axis=1)
            is_junk[is_unlabelled] = nearest_other > np.max(texts @ classes.T, axis=1, initial=-1)
        return is_junk

    def _pseudo_labelled(
        self, rows: np.ndarray, model: Checkpoint
    ) -> tuple[scope.ScopeFitting, EvaluationResults]:
        """Returns some of the texts, with a frozen model's answer wherever they have no class."""
        labels, head = model.settings.labels, stored_head(model)
        assert head is not None
        answers = Calibration(self.probe.link).results(head.logits(self.probe.pool[rows]), labels)
        texts = (self.pool.texts[row] for row in rows)
        examples = [
            text if text.label in labels else dataclasses.replace(text, label=answer["label"])
            for text, answer in zip(texts, answers, strict=True)
        ]
        data = dataclasses.replace(self.pool.data, examples=examples)
        return scope.ScopeFitting.of(data, model, self.probe.pool[rows]), data.score(answers)

    def write_label_next(self) -> None:
        pool, probe, count = self.pool, self.probe, active_learning.ROWS_A_ROUND
        reserve, others = pool.candidates()
        if not (reserve or others):
            return
        # What is picked must not depend on the rows that give the score.
        rows = np.flatnonzero([picked_as(row) != reviews.RANDOM for row in pool.data.rows])
        fair = pool.fair_rows
        wanted = min(active_learning.random_rows_wanted(len(pool.data), fair), len(reserve))
        informative = active_learning.most_informative(
            probe.head(rows).logits(probe.pool),
            probe.graph,
            np.array(others, int),
            pool.labelled[rows],
            count - wanted,
        )
        picks = dict.fromkeys(informative, reviews.INFORMATIVE)
        picks |= dict.fromkeys(reserve[: count - len(informative)], reviews.RANDOM)
        labels = pool.data.settings.labels
        sheet = [
            {
                **(pool.texts[row].cells or {}),
                reviews.SUGGESTED: labels[self._logits[row].argmax()],
                reviews.PICKED: picks[row],
                reviews.ROW_KEY: reviews.row_key(pool.texts[row].text),
            }
            for row in sorted(picks)  # In the pool's order, so half a sheet is still a fair sample.
        ]
        content = reviews.sheet_text(sheet, pool.texts[0].label_columns)
        logging.info(
            "Fill in the empty labels of %s. Then train again with that file added to "
            "--train_file, after a comma, and another --output_dir.",
            self.cache.folder.write_result(reviews.LABEL_NEXT, content),
        )

    def unscored_report(self) -> Report:
        """Shows what the probe makes of each category, and says what a score takes."""
        answers, logits, pool = self._logits.argmax(axis=1), self._logits, self.pool
        described = []
        for index, category in enumerate(pool.categories):
            rows = np.flatnonzero(answers == index)
            typical = rows[np.argsort(-logits[rows, index])[:_TYPICAL_TEXTS]]
            facts = {"labelled": pool.counts[category.name], "answered": len(rows)}
            texts = [pool.texts[row].text for row in typical]
            described.append({"label": category.name, **facts, "texts": texts})
        assert pool.data.spec.report is not None
        return unscored_report(
            pool.data.spec.report,
            described,
            model=self.cache.folder.path,
            needs=pool.labels_needed(),
            joined_columns=len(pool.texts[0].text_columns),
            choices=self.choices,
        )
