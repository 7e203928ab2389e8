"""Text classification, single-label and multi-label, and regression; on texts or on pairs."""

import contextlib
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.heads import in_usual_order
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import ProblemType
from keras_bert.data.batches import Batch
from keras_bert.data.class_weights import example_weights
from keras_bert.data.learnt_rows import visible_key
from keras_bert.data.readers import texts
from keras_bert.data.readers.inputs import read_inputs
from keras_bert.data.readers.texts import Example, warn_of_conflicts
from keras_bert.data.tables.header import CLASS_NAMES, NUMBER_NAMES
from keras_bert.data.tables.labelling_tools import annotated
from keras_bert.data.tables.labels import MOST_FRACTIONAL_CLASSES, is_blank
from keras_bert.data.tables.sources import Several, Source, TableOptions, parts
from keras_bert.data.tables.table import is_table, listing, read_table
from keras_bert.errors import InputError
from keras_bert.evaluation import baselines, classification, intervals
from keras_bert.evaluation.classification import labels_of
from keras_bert.evaluation.report_spec import ReportSpec, Section
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Result
from keras_bert.task_specs import links
from keras_bert.task_specs.spec import (
    DISTILROBERTA,
    MANY_ROWS,
    MINILM,
    MPNET,
    MULTILINGUAL_MPNET,
    NLI_MDEBERTA,
    NLI_MINILM,
    XLM_ROBERTA,
    AllOutOfScopeError,
    Dataset,
    DefaultCheckpoints,
    LabelHints,
    TaskSpec,
    Teacher,
)
from keras_bert.text.tensors import Tensors
from keras_bert.training.objectives import distillation

# With fewer rows a class, fine-tuning adds less than a larger encoder does.
_FEW_ROWS_A_CLASS = 20
_SAMPLE_ROWS = 500
# A label of natural language inference (NLI), by its letters, and the relations that it covers.
_RELATIONS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("entailment", "neutral", "contradiction")},
    **dict.fromkeys(("notentailment", "nonentailment"), ("neutral", "contradiction")),
}
_SECTIONS: tuple[Section, ...] = ("coverage", "calibration", "classes", "reasons", "suspects")


def _read(
    source: Source, options: TableOptions, settings: Settings, *, skips_blanks: bool = False
) -> list[Example]:
    """Refuses a label that the model doesn't have."""
    kind, pair, labels = settings.problem_type, settings.pairs, settings.labels
    labels += (settings.out_of_scope_label,) if settings.out_of_scope_label else ()
    return texts.read_labelled(
        source,
        texts.with_text_columns(options, settings, source),
        problem_type=kind,
        pair=pair,
        model_labels=labels,
        skips_blanks=skips_blanks,
    )


@first_look()
def _has_labels(source: Source, options: TableOptions, settings: Settings) -> bool:
    if options.label_column is not None:
        return bool(options.label_column)
    names = NUMBER_NAMES if settings.problem_type == "regression" else CLASS_NAMES

    def shows_labels(part: Source, count: int | None) -> bool:
        table = read_table(part, options, texts.FIRST_TEXT_NAMES)
        table = dataclasses.replace(table, rows=itertools.islice(table.rows, count))
        table = annotated(table, options)
        columns = [x for x in map(table.find, names) if x and x not in table.predicted]
        return any(not is_blank(row, column) for row in table.rows for column in columns)

    tables = list(filter(is_table, parts(source)))
    with contextlib.suppress(InputError):  # Nobody may have annotated the first rows.
        if any(shows_labels(part, _SAMPLE_ROWS) for part in tables):
            return True
    return any(shows_labels(part, None) for part in tables)


@first_look()
def _with_label_column(source: Source, options: TableOptions) -> Source:
    """Of several files, leaves out those that lack --label_column, unless all do."""
    if not (options.label_column and parts(source)[1:]):
        return source
    names = (options.label_column, *options.label_column.split(","))

    def has_it(part: Source) -> bool:
        table = read_table(part, options, texts.FIRST_TEXT_NAMES)
        return any(map(annotated(table, options).find, names))

    return Several(x for x in parts(source) if is_table(x) and has_it(x)) or source


def _read_training(source: Source, options: TableOptions, hints: LabelHints) -> Dataset[Example]:
    options = texts.with_text_columns(options, hints.start, source)
    examples = texts.read_labelled(
        hints.table or source,
        options,
        problem_type=hints.problem_type or ("auto" if hints.detects_problem_type else None),
        start_labels=(*hints.start.labels, *filter(None, [hints.out_of_scope_label])),
    )
    examples, off_topic = _without_off_topic(examples, source, hints.out_of_scope_label)
    problem_type = texts.problem_type_of(examples)
    # New rows for a multi-label model may happen to have one label each.
    known = hints.start.labels if hints.start.problem_type == "multi_label" else ()
    if not hints.problem_type and any(example.label in known for example in examples):
        examples = [dataclasses.replace(x, label=labels_of(x)) for x in examples]
        problem_type = "multi_label"
    if problem_type == "regression":
        labels = ["score"]
    else:
        labels = list(in_usual_order({x for example in examples for x in labels_of(example)}))
    if len({example.label for example in examples}) < 2:
        raise InputError(
            f"{source} has too few labels to tell apart: it gives every row the label "
            f"{examples[0].label!r:.40}. Add rows of other labels; to extend an earlier model, "
            "name its files too, with commas."
        )
    if hints.detects_problem_type and problem_type != "regression":
        _check_classes(examples, source, hints)
    pairs = examples[0].text_pair is not None
    settings = Settings(task="classification", problem_type=problem_type, pairs=pairs)
    settings = settings.replace(labels=tuple(labels), out_of_scope_label=hints.out_of_scope_label)
    settings = settings.replace(trained_column=texts.trained_column(options, examples[0]))
    return Dataset(settings.replace(text_columns=examples[0].text_columns), examples, off_topic)


def _without_off_topic(
    examples: list[Example], source: Source, label: str | None
) -> tuple[list[Example], list[Example]]:
    if label is None:
        return examples, []
    kept = [example for example in examples if example.label != label]
    if not kept:
        raise InputError(f"Every row of {source} is out of scope. Add rows with other labels.")
    return kept, [example for example in examples if example.label == label]


def _may_be_amounts(labels: Collection[str]) -> bool:
    """Classes that are numbered leave few gaps."""
    if len(labels) <= MOST_FRACTIONAL_CLASSES or not all(re.fullmatch(r"-?\d+", x) for x in labels):
        return False
    return max(map(float, labels)) - min(map(float, labels)) > 2 * len(labels)


def _check_classes(examples: Sequence[Example], source: Source, hints: LabelHints) -> None:
    counts = Counter(label for example in examples for label in labels_of(example))
    alone = [label for label, count in counts.items() if count == 1]
    if 2 * len(alone) > len(examples) > 4 and not hints.problem_type:
        raise InputError(
            f"{source}: {len(alone)} of {len(examples)} rows have a label of their own, such as "
            f"{alone[0][:40]!r}, as ids or texts would. Name the labels with --label_column. For "
            "numbers, pass --problem_type=regression."
        )
    if not hints.problem_type and _may_be_amounts(counts):
        logging.warning(
            "%s: %d different numbers are learnt as classes. If they are amounts, pass "
            "--problem_type=regression.",
            *(source, len(counts)),
        )
    if alone:
        message = "%d classes have one row, which is learnt from but can't be tested: %s. Add more."
        logging.warning(message, len(alone), listing(alone, 1))
    warn_of_conflicts(
        (visible_key(x.text, x.text_pair), frozenset(labels_of(x)), x.place) for x in examples
    )


def _training_chunks(
    pipeline: Pipeline, examples: Sequence[Example], class_weights: str | None
) -> Iterator[tuple[Tensors, Batch]]:
    """With windows, each one is an example that has its text's label."""
    link = _LINKS[pipeline.settings.problem_type]
    targets = link.targets(examples, pipeline.labels)
    if link.is_exclusive:
        targets = targets.argmax(axis=1).astype(np.int32)
    elif not link.gives_probabilities:
        targets = targets[:, 0]
    weights = example_weights(class_weights, pipeline.labels, targets)
    for chunk, _, prepared in pipeline.prepared_chunks(pipeline.tensors_of(examples)):
        rows = chunk.start + prepared.text_index.numpy()
        yield prepared.inputs, {"labels": targets[rows], "weights": weights[rows]}


def _rarest_labels(examples: Sequence[Example]) -> list[Hashable]:
    counts = Counter(label for example in examples for label in labels_of(example))
    return [min(((counts[x], x) for x in labels_of(one)), default=(0, "")) for one in examples]


def _is_few_shot(data: Dataset[Example]) -> bool:
    return not data.settings.pairs and len(data) < _FEW_ROWS_A_CLASS * len(data.settings.labels)


def nli_relations(data: Dataset[Example]) -> list[tuple[str, ...]]:
    """Returns those of each label, or nothing if the task isn't natural language inference."""
    settings = data.settings
    names = ["".join(filter(str.isalpha, label.lower())) for label in settings.labels]
    is_nli = settings.pairs and settings.problem_type == "single_label"
    return [_RELATIONS[x] for x in names] if is_nli and _RELATIONS.keys() >= set(names) else []


def _checkpoints(data: Dataset[Example]) -> DefaultCheckpoints:
    """A frozen encoder costs little, so few rows get a larger one."""
    if nli_relations(data) or (data.settings.pairs and len(data) < MANY_ROWS):
        return DefaultCheckpoints((NLI_MINILM,) * 3, (NLI_MDEBERTA,) * 3)
    if data.settings.pairs:
        return DefaultCheckpoints((MINILM, MINILM, DISTILROBERTA))
    english = MINILM, MPNET if data.spec.is_few_shot(data) else MINILM, MPNET
    larger = XLM_ROBERTA, MULTILINGUAL_MPNET
    return DefaultCheckpoints(english, english_trials=(MPNET,), multilingual_trials=larger)


def _correlation(first: Sequence[Result], second: Sequence[Result]) -> float:
    numbers = (np.array([x["score"] for x in results]) for results in (first, second))
    return intervals.correlation(*numbers).value


class _RegressionTeacher(Teacher):
    loss: ClassVar[Callable[..., tf.Tensor]] = distillation.squared_error

    def read_labelled(
        self, source: Source, options: TableOptions
    ) -> tuple[Dataset | None, list[Example]]:
        """A row whose label is empty is unlabelled, but in multi-label data it has no labels."""
        examples = _read(
            _with_label_column(source, options), options, self.settings, skips_blanks=True
        )
        data = Dataset(self.settings, examples).set_apart()
        if not data:
            raise AllOutOfScopeError(source, data.off_topic)
        labelled = {(x.place, x.text, x.text_pair) for x in examples}
        with first_look():
            rows = read_inputs(source, options, self.model)
            return data, [x for x in rows if (x.place, x.text, x.text_pair) not in labelled]

    def ask(self, rows: Sequence[Example]) -> Batch:
        return {"targets": self.graph.logits(rows)}


class _MultiLabelTeacher(_RegressionTeacher):
    """A row's own label, if it has one, counts as much as the teacher's answer."""

    loss = distillation.binary_cross_entropy
    temperature = 1.0

    def ask(self, rows: Sequence[Example]) -> Batch:
        link = _LINKS[self.settings.problem_type]
        targets = link.scores(super().ask(rows)["targets"] / self.temperature)
        if known := [index for index, row in enumerate(rows) if row.label is not None]:
            gold = link.targets([rows[index] for index in known], self.settings.labels)
            targets[known] = (targets[known] + gold) / 2
        return {"targets": targets}


class _SingleLabelTeacher(_MultiLabelTeacher):
    loss = distillation.soft_cross_entropy
    temperature = distillation.TEMPERATURE


_LINKS: dict[ProblemType, links.Link] = {
    "single_label": links.Softmax(),
    "multi_label": links.Sigmoid(),
    "regression": links.Link(),
}

SINGLE_LABEL = TaskSpec[Example](
    name="single_label",
    pipeline=ClassificationPipeline,
    describes=lambda settings, _: settings.problem_type == "single_label",
    read=_read,
    has_labels=_has_labels,
    as_row=lambda example: example,
    score=lambda _, examples, results: classification.single_label(examples, results),
    report=ReportSpec(
        pipeline_tag="text-classification",
        purpose="gives {input} one label",
        simple_baseline=baselines.CLASSIFIER,
        sections=_SECTIONS,
    ),
    read_training=_read_training,
    data_settings=(
        *("labels", "problem_type", "pairs", "score_activation"),
        *("out_of_scope_label", "text_columns", "trained_column"),
    ),
    training_chunks=_training_chunks,
    checkpoints=_checkpoints,
    is_few_shot=_is_few_shot,
    strata=lambda examples: [example.label for example in examples],
    link=_LINKS["single_label"],
    teacher=_SingleLabelTeacher,
)
MULTI_LABEL = dataclasses.replace(
    SINGLE_LABEL,
    name="multi_label",
    describes=lambda settings, _: settings.problem_type == "multi_label",
    score=lambda _, examples, results: classification.multi_label(examples, results),
    report=ReportSpec(
        pipeline_tag="text-classification",
        purpose="gives {input} every label that applies",
        answer_noun="label",
        label_caption="Labels",
        simple_baseline=baselines.MULTI_LABEL_CLASSIFIER,
        sections=_SECTIONS,
    ),
    is_few_shot=lambda _: False,
    strata=_rarest_labels,
    link=_LINKS["multi_label"],
    teacher=_MultiLabelTeacher,
)
REGRESSION = dataclasses.replace(
    SINGLE_LABEL,
    name="regression",
    describes=lambda settings, _: settings.problem_type == "regression",
    score=lambda _, examples, results: classification.regression(examples, results),
    report=ReportSpec(
        pipeline_tag="text-classification",
        purpose="gives {input} a number",
        simple_baseline=baselines.REGRESSOR,
        sections=("scatter", "worst", "suspects"),
    ),
    agreement=_correlation,
    agreement_name="correlation",
    is_few_shot=lambda _: False,
    link=_LINKS["regression"],
    teacher=_RegressionTeacher,
)
RECORDS = (SINGLE_LABEL, MULTI_LABEL, REGRESSION)
