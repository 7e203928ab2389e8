"""Teaches a small model to answer as a large one does."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.cli.binary import telling
from keras_bert.cli.options import keywords
from keras_bert.data.augmentation import made_up
from keras_bert.data.batches import Batch
from keras_bert.data.readers.inputs import in_chunks
from keras_bert.data.readers.texts import Example
from keras_bert.data.splits import deal_folds
from keras_bert.errors import InputError
from keras_bert.evaluation.baselines import text_key
from keras_bert.evaluation.report import make_report
from keras_bert.export.check import size_of
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.loading import open_pipeline, pipeline_of
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.pipelines.progress import progress_bar
from keras_bert.training.imitation import Imitation

from . import starting_point
from .automatic import choices, comparison, holding_out, students
from .automatic.lessons import LESSONS, tensors_of
from .automatic.problem import Problem
from .automatic.workspace import Workspace, digest, examples_digest
from .options.automatic import DistillOptions

__all__ = ["run"]

_MOST_HELD_OUT = 1000
_TOKENS = (150_000, 600_000, 2_400_000)  # For the teacher to read, by effort.
_MOST_MADE_OF_ONE = 50


@keywords(DistillOptions)
def run(options: DistillOptions) -> dict[str, Any]:
    """Does what `keras-bert distill` does, and returns the figures of its table."""
    with telling():
        return _Command(options).run()


class _Command:
    def __init__(self, options: DistillOptions) -> None:
        self.options, self.work = options, Workspace(options)
        self.choices = choices.Choices(options)
        self.teacher = teacher = open_pipeline(options.teacher, PipelineOptions())
        if teacher.task not in LESSONS:
            raise InputError(
                f"{options.teacher} is a model for {teacher.task}, which can't be distilled. Name "
                "a classifier, a reranker, a tagger, a question answerer or an embedder."
            )
        self.lesson = LESSONS[teacher.task](teacher)
        self.rows, self.labelled = students.read_texts(teacher, options)
        self.dev = options.eval_file and teacher.read_labelled(
            options.eval_file, options, teacher.settings
        )
        self.held, self.taught = self._split()
        self.precision = options.target_precision or teacher.settings.target_precision
        self.has_classes = (
            isinstance(teacher, ClassificationPipeline)
            and teacher.settings.problem_type != "regression"
        )
        holding_out.check_precision(self.has_classes, options.target_precision, len(self.held))
        self.source, self.start = self._student()

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows that are held out, and the others. A context stays on one side."""
        keys = [key[self.lesson.keeps_second :] for key in map(text_key, self.rows)]
        if len(set(keys)) < 2:
            raise InputError(f"{self.options.train_file} has too few texts. Add others.")
        count, strata = max(10, len(keys) // _MOST_HELD_OUT), [str(x.label) for x in self.rows]
        folds = deal_folds(keys, strata, count, self.options.random_seed)
        return np.flatnonzero(folds == 0), np.flatnonzero(folds)

    def _student(self) -> tuple[str, Checkpoint]:
        teacher = self.teacher
        name, encoder = students.choose(self.choices, self.lesson, self.rows)
        self.lesson.check_alignment(encoder, choices.sample(self.rows, 200))
        start = self.lesson.student(encoder)
        length = min(teacher.max_length, start.config.max_length)
        length = self.choices.flag(
            "max_seq_length", length, "the teacher and student both read so much"
        )
        settings = start.settings.replace(max_seq_length=length)
        if teacher.pairs is None:
            settings = settings.replace(pairs=self.rows[0].text_pair is not None)
        return name, start.replace(settings=settings)

    def run(self) -> dict[str, Any]:
        model, options = self.teacher.model, self.options
        weights = (
            [x.numpy().flat[:64] for x in model.weights] if model else size_of(options.teacher)
        )
        identity = {
            "command": "distill",
            "--teacher": digest([weights, self.teacher.settings]),
            "model": starting_point.fingerprint(self.start),
            "training data": examples_digest(self.rows),
        }
        with self.work.claimed(identity, self.start) as is_open:
            if is_open:
                self.work.publish(self._calibrated(self.lesson.finished(self._taught())))
            return self._compare()

    def _taught(self) -> Checkpoint:
        given, lesson = [self.rows[row] for row in self.taught], self.lesson
        tokens = choices.token_counts(self.start, given).mean()
        wanted = min(round(_TOKENS[self.choices.effort] / tokens), _MOST_MADE_OF_ONE * len(given))
        why = f"{len(given):,} texts are given to learn from"
        count = self.choices.flag("num_texts", max(wanted, len(given)), why) - len(given)
        more = made_up(given, count, self.options.random_seed, keeps_second=lesson.keeps_second)
        rows = lesson.rephrased(given + more)
        recipe = students.recipe_for(self.choices, self.start, len(rows))

        chunks, answers = list(in_chunks(rows, lambda row: (row.text, row.text_pair))), []
        with progress_bar("Asking the teacher", len(rows)) as advance:
            for number, chunk in enumerate(chunks):
                answers.append(self.work.kept(f"answers_{number}", lambda x=chunk: lesson.ask(x)))  # type: ignore[misc]
                advance(len(chunk))
        lesson.note(answers)

        def with_targets(student: Any) -> Iterator[tuple[Any, Batch]]:
            for chunk, answered in zip(chunks, answers, strict=True):
                for own, _, prepared in student.prepared_chunks(tensors_of(student, chunk)):
                    yield prepared.inputs, lesson.targets(answered, own.start, prepared)

        def data_and_objective(student: Any) -> Any:
            return student.compacted(with_targets(student)), Imitation(
                student.model, lesson.distance
            )

        return self.work.fine_tuned("student", self.start, recipe, data_and_objective)

    def _calibrated(self, student: Checkpoint) -> Checkpoint:
        if not self.has_classes:
            return student
        rows: Sequence[Example] = [self.rows[row] for row in self.held]
        if not self.labelled:
            logging.info("With no labels, confidence is in agreeing with the teacher.")
            results = self.teacher.results(tensors_of(self.teacher, rows))
            labels = (x["label"] if "label" in x else tuple(x["labels"]) for x in results)
            rows = [dataclasses.replace(x, label=y) for x, y in zip(rows, labels, strict=True)]
        problem, every = Problem(student.settings, rows), np.arange(len(rows))
        answers = holding_out.raw_answers(problem, pipeline_of(student), every)
        return holding_out.HeldOut(problem, every, answers).calibrated(student, self.precision)

    def _compare(self) -> dict[str, Any]:
        options, folder = self.options, self.work.folder
        student = open_pipeline(folder.path, PipelineOptions())
        rows, labelled = [self.rows[row] for row in self.held], self.dev
        if self.labelled and not labelled:
            labelled = [self.labelled[row] for row in self.held]
            logging.info(
                "The scores are on %d rows that the student didn't learn from. If the teacher did, "
                "they flatter it: pass --eval_file.",
                len(rows),
            )
        figures: dict[str, Any] = {
            "teacher": comparison.figures_of(self.teacher, options.teacher, rows, labelled),
            "student": comparison.figures_of(student, folder.path, rows, labelled),
            "agreement": comparison.agreement(self.teacher, student, rows),
        }
        theirs, ours = (figures[x].pop("outcomes", None) for x in ("teacher", "student"))
        if ours and not folder.has_model():  # The run is still to finish.
            report = make_report(
                ours,
                model=folder.path,
                source=str(options.eval_file or options.train_file),
                baseline=(options.teacher, theirs),
                choices=self.choices,
            )
            self.work.write_report(report, self.source)
        comparison.show(figures)
        logging.info("The student is in %s. For the smallest file, export it as int8.", folder.path)
        return figures
