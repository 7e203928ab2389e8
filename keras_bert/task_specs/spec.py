"""All that the library knows about a task, as one record; its labelled data; its teacher."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import ProblemType
from keras_bert.data.batches import Batch
from keras_bert.data.learnt_rows import Key, LearntRows, key_of, visible_key
from keras_bert.data.readers.inputs import read_inputs, without_empty
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Several, Source, TableOptions, as_source, parts
from keras_bert.data.tables.table import Table
from keras_bert.errors import InputError, NoLabelsError
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Predictor, Result, columns_of
from keras_bert.task_specs.links import Link
from keras_bert.task_specs.span_scores import SpanScores
from keras_bert.text.tensors import Tensors

D = TypeVar("D")
E = TypeVar("E")  # A task's labelled example.

_BY_THRESHOLD = ("in_scope", "confident")

# From here on, a small model learns well, and a tenth of the rows is enough to test it on.
MANY_ROWS = 5000

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
BERT_NER = "dslim/bert-base-NER"
DISTILROBERTA = "distilbert/distilroberta-base"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_MPNET = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
NLI_MINILM = "cross-encoder/nli-MiniLM2-L6-H768"
NLI_MDEBERTA = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"


@dataclasses.dataclass(frozen=True)
class DefaultCheckpoints:
    """The models that `train` starts from, for each --effort: quick, normal and thorough."""

    english: tuple[str, str, str]
    multilingual: tuple[str, str, str] = (
        MULTILINGUAL_MINILM,
        MULTILINGUAL_MINILM,
        XLM_ROBERTA,
    )
    # Models of BERT-base's size that replace the first one if their linear probe does better.
    english_trials: tuple[str, ...] = ()
    multilingual_trials: tuple[str, ...] = ()
    large_trials: tuple[str, ...] = ()  # Of BERT-large's size: for English, at `thorough`.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelHints:
    """What is known about a training file's labels before it is read."""

    problem_type: ProblemType | None = None
    detects_problem_type: bool = False  # Otherwise, labels that aren't plainly classes are refused.
    start: Settings = dataclasses.field(default_factory=Settings)  # The starting model's.
    out_of_scope_label: str | None = None
    table: Table | None = None  # The file, if it is already open.


def predict_rows(model: Predictor, rows: Sequence[Example]) -> list[Result]:
    return model.predict(*columns_of(rows))


def explainer(model: Predictor) -> Callable[[str, str | None, str], Result]:
    """Returns `explain` for one row, without the warnings that answering it has given already."""

    @first_look()
    def explain(text: str, text_pair: str | None, label: str) -> Result:
        return model.explain([text], None if text_pair is None else [text_pair], label=label)[0]

    return explain


def predict_with_details(
    model: Predictor,
    rows: Sequence[Example],
    details: Callable[[Arrays], Iterable[D]],
    decode: Callable[..., Tensors] | None = None,
) -> list[tuple[Result, D]]:
    """Returns each result of `predict`, with what `details` reads from the unserved outputs."""
    graph, answers = model.graph, list[tuple[Result, D]]()
    for decoded in graph.run(graph.tensors_of(rows), decode):
        answers += zip(graph.to_results(decoded), details(decoded), strict=True)
    if model is graph:
        return answers
    return list(zip(predict_rows(model, rows), (detail for _, detail in answers), strict=True))


def without_scores(result: Any) -> Any:
    """Returns a result's labels, spans and choices, which rounding should leave as they are."""
    if isinstance(result, dict):
        return {key: without_scores(x) for key, x in result.items() if key not in _BY_THRESHOLD}
    if isinstance(result, list):
        return list(map(without_scores, result))
    return None if isinstance(result, float) else result


def _labels_and_weights(model: Any, batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
    return batch["labels"], batch["weights"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskSpec(Generic[E]):
    """A task's record. No code outside the task's own module knows anything else about it."""

    name: str
    pipeline: type[Pipeline]  # It names the model class.
    # Where several tasks share a pipeline: whether a model and its examples are this one's.
    describes: Callable[[Settings, Sequence[Any]], bool] = lambda settings, examples: True

    # Scoring, for `evaluate` and for every other command.
    read: Callable[[Source, TableOptions, Settings], Sequence[E]]  # Labelled rows for that model.
    has_labels: Callable[[Source, TableOptions, Settings], bool]  # Whether `read` may find any.
    as_row: Callable[[E], Example]  # Its texts, and its label as a person reads it.
    as_input: Callable[[E], Example] | None = None  # If `predict` can't take that row's texts.
    # The further texts that `predict` must answer for the examples to be scored, such as a corpus.
    other_inputs: Callable[[Sequence[E]], Iterable[str]] = lambda examples: ()
    # Equal for rows that must stay on one side of a split.
    key: Callable[[Example], Key] = lambda row: key_of(row.text, row.text_pair, *row.text_parts)
    # Returns what `score` takes for each example. None: the result of `predict` for its row.
    answer: Callable[[Predictor, Sequence[E]], Sequence[Any]] | None = None
    score: Callable[[Settings, Sequence[E], Sequence[Any]], EvaluationResults]
    unused_options: tuple[str, ...] = ()  # Those of its pipeline that `answer` overrules.
    report: ReportSpec | None  # None: the task has metrics, and no page.

    # Comparing two models, for `distill` and `export`.
    decision: Callable[[Result], object] = without_scores
    # From 0 to 1. None: the share of equal decisions.
    agreement: Callable[[Sequence[Result], Sequence[Result]], float] | None = None
    agreement_name: str | None = None  # What that function computes.

    # Supervised training.
    read_training: Callable[[Source, TableOptions, LabelHints], "Dataset[E]"] | None = None
    data_settings: tuple[str, ...] = ()  # The fields of `Settings` that the training data decides.
    # From a pipeline, examples and --class_weights: the model's inputs and their targets.
    training_chunks: (
        Callable[[Pipeline, Sequence[E], str | None], Iterator[tuple[Tensors, Batch]]] | None
    ) = None
    # From the model and a batch of those: labels and weights, as Keras's `fit` takes them.
    targets_and_weights: Callable[[Any, Tensors], tuple[Any, Any]] = _labels_and_weights

    # `train` and `distill`. A task without `checkpoints` or `teacher` is refused by that command.
    checkpoints: Callable[["Dataset[E]"], DefaultCheckpoints] | None = None
    # Whether there are so few examples that a linear probe does as well as fine-tuning.
    is_few_shot: Callable[["Dataset[E]"], bool] = lambda data: False
    # What the folds of cross-validation should have evenly.
    strata: Callable[[Sequence[E]], Sequence[Hashable]] = lambda examples: [0] * len(examples)
    # If an answer follows from one row of logits, which can be calibrated.
    link: Link | None = None
    labels_tokens: bool = False  # Whether `training_chunks` gives each token a class, or no weight.
    spans: SpanScores[E] | None = None  # If answers are spans, whose scores can be calibrated.
    teacher: "type[Teacher] | None" = None

    @property
    def task(self) -> str:
        """What its models store as their task."""
        return self.pipeline.model_class.task

    def agreement_of(self, first: Sequence[Result], second: Sequence[Result]) -> float:
        if self.agreement:
            return self.agreement(first, second)
        pairs = zip(map(self.decision, first), map(self.decision, second), strict=True)
        return statistics.fmean(a == b for a, b in pairs)


def spec_of(settings: Settings, examples: Sequence[Any] = ()) -> TaskSpec[Any]:
    records = task_specs.records_of(str(settings.task))
    return next(spec for spec in records if spec.describes(settings, examples))


class AllOutOfScopeError(InputError):
    """There is nothing to score but the scope, which `evaluate` can do with these `rows`."""

    def __init__(self, source: Source, rows: Sequence[Example]) -> None:
        super().__init__(f"Every row of {source} is out of scope. Add rows with other labels.")
        self.rows = rows


@dataclasses.dataclass(frozen=True)
class Dataset(Generic[E]):
    """Labelled examples, with the settings of the model that they are for."""

    settings: Settings
    examples: Sequence[E]
    off_topic: Sequence[Example] = ()  # Those with the `out_of_scope_label`, which are set apart.

    @classmethod
    def read(cls, source: Source, options: TableOptions, settings: Settings) -> "Dataset[Any]":
        data = cls(settings, spec_of(settings).read(source, options, settings)).set_apart()
        if data.off_topic and not data.examples:
            raise AllOutOfScopeError(source, data.off_topic)
        return data

    def set_apart(self) -> Self:
        """Moves the rows that are labelled as out of scope from `examples` to `off_topic`."""
        if (label := self.settings.out_of_scope_label) is None:
            return self
        kept = self.subset(index for index, row in enumerate(self.rows) if row.label != label)
        return dataclasses.replace(kept, off_topic=[x for x in self.rows if x.label == label])

    @classmethod
    def read_if_labelled(
        cls, source: Source, options: TableOptions, settings: Settings
    ) -> "Dataset[Any] | None":
        if not spec_of(settings).has_labels(source, options, settings):
            return None
        try:
            return cls.read(source, options, settings)
        except NoLabelsError:
            return None

    def __len__(self) -> int:
        return len(self.examples)

    @functools.cached_property
    def spec(self) -> TaskSpec[E]:
        return spec_of(self.settings, self.examples)

    @functools.cached_property
    def rows(self) -> list[Example]:
        return list(map(self.spec.as_row, self.examples))

    @functools.cached_property
    def keys(self) -> list[Key]:
        return list(map(self.spec.key, self.rows))

    @property
    def decided(self) -> dict[str, Any]:
        """The settings that a model gets from being trained on these examples."""
        return {name: getattr(self.settings, name) for name in self.spec.data_settings}

    def subset(self, indices: Iterable[int]) -> Self:
        return dataclasses.replace(self, examples=[self.examples[index] for index in indices])

    def answers(self, model: Predictor) -> Sequence[Any]:
        answer = self.spec.answer
        return answer(model, self.examples) if answer else predict_rows(model, self.rows)

    def score(self, answers: Sequence[Any]) -> EvaluationResults:
        """This step stands apart, as in cross-validation the answers come from several models."""
        results = self.spec.score(self.settings, self.examples, answers)
        return dataclasses.replace(
            results,
            kind=self.spec.name,
            report=self.spec.report or results.report,
            target_precision=self.settings.target_precision,
        )

    def evaluate(self, model: Predictor) -> EvaluationResults:
        data = dataclasses.replace(self, settings=model.settings)
        results = data.score(data.answers(model))
        if not self.off_topic:
            return results
        off_topic = Dataset(model.settings, self.off_topic).evaluate(model)
        return dataclasses.replace(results, off_topic=off_topic)

    def trained_on(self, learnt: LearntRows) -> np.ndarray | None:
        """Says of each row whether it is in a model's record; None if that can't tell."""
        is_learnt = learnt.holds(self.keys)
        return is_learnt if learnt.is_complete or is_learnt.any() else None

    def off_topic_trained_on(self, learnt: LearntRows) -> int:
        return int(learnt.holds(map(self.spec.key, self.off_topic)).sum())

    def warn_of_off_topic_overlap(self, learnt: LearntRows) -> None:
        if count := self.off_topic_trained_on(learnt):
            message = "The model was trained on %d of the %d out-of-scope rows, which flatters it."
            logging.warning(message, count, len(self.off_topic))

    def warn_of_overlap(self, model: str | LearntRows | None) -> None:
        """Goes with every score that has no report. `model` is a path, or its record."""
        learnt = model if isinstance(model, LearntRows) else LearntRows.of(model)
        if not self.spec.report:
            return
        self.warn_of_off_topic_overlap(learnt)
        if count := learnt.holds(self.keys).sum():
            message = "The model was trained on %d of these %d rows, which flatters its scores."
            logging.warning(message, count, len(self))
        elif not learnt.is_complete:
            logging.warning(
                "The model has no full record of the rows that it was trained on, so their overlap "
                "with these couldn't be checked."
            )


class Teacher:
    """What a teacher is asked in knowledge distillation, and how its answers become targets.

    A subclass defines `ask` and `loss`. Answers are tied to characters and not to tokens, so a
    student may have another vocabulary.
    """

    # Takes the targets and the student's outputs, and returns the shape of the targets' weights.
    loss: ClassVar[Callable[..., tf.Tensor]]
    keeps_second: ClassVar[bool] = False  # Augmentation leaves the second text as it is.
    points_at_words: ClassVar[bool] = False  # So the student must be able to read those words.
    needs_capitals: ClassVar[bool] = False  # If the teacher is cased, so is its default student.

    def __init__(self, model: Predictor) -> None:
        self.model, self.graph, self.settings = model, model.graph, model.settings

    def read(self, source: Source, options: TableOptions) -> tuple[list[Example], Dataset | None]:
        """Returns the rows to ask about, with the labelled ones first, and those as a data set."""
        has_labels, model, source = spec_of(self.settings).has_labels, self.model, as_source(source)
        labelled = Several(x for x in parts(source) if has_labels(x, options, self.settings))
        data, rows = self.read_labelled(labelled, options) if labelled else (None, [])
        for part in parts(source):
            if data is None or part not in labelled:
                rows += read_inputs(part, options, model)
        rows = without_empty(rows)
        if data is None:
            return rows, None
        known = {visible_key(row.text, row.text_pair) for row in [*data.rows, *data.off_topic]}
        return data.rows + [x for x in rows if visible_key(x.text, x.text_pair) not in known], data

    def read_labelled(
        self, source: Source, options: TableOptions
    ) -> tuple[Dataset | None, list[Example]]:
        """Returns the labelled rows of files that have some, and their other rows."""
        return Dataset.read_if_labelled(source, options, self.settings), []

    def student(self, encoder: Checkpoint) -> Checkpoint:
        """Returns an encoder with the settings that make it answer as the teacher does."""
        settings = self.settings.uncalibrated()
        settings = settings.replace(head_reads_embedding=False, bag_of_words=False)
        return encoder.replace(settings=settings.replace(pooling="mean", normalize=False))

    def rephrased(self, rows: list[Example]) -> list[Example]:
        """Returns the rows as the student is to read them."""
        return rows

    def ask(self, rows: Sequence[Example]) -> Batch:
        raise NotImplementedError

    def targets(self, answers: Batch, first: int, prepared: Prepared) -> Batch:
        """`prepared` holds the student's inputs for the rows of `answers` from `first` on."""
        targets = answers["targets"][first + prepared.text_index.numpy()]
        return {"targets": targets, "weights": np.ones(len(targets), np.float32)}

    def finished(self, student: Checkpoint) -> Checkpoint:
        return student
