"""Multiple choice, as in SWAG (section 4.4 of the paper)."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Batch
from keras_bert.data.readers.choices import Choice
from keras_bert.data.readers.inputs import read_choices
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.evaluation import baselines, classification
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.pipelines.multiple_choice import MultipleChoicePipeline
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.task_specs.classification import SINGLE_LABEL
from keras_bert.task_specs.spec import Dataset, LabelHints, TaskSpec
from keras_bert.text.tensors import Tensors


def _read(source: Source, options: TableOptions, settings: Settings) -> list[Choice]:
    return list(read_choices(source, options, labelled=True))


def _read_training(source: Source, options: TableOptions, hints: LabelHints) -> Dataset[Choice]:
    return Dataset.read(source, options, Settings(task="multiple_choice"))


def _as_row(choice: Choice) -> Example:
    endings = "\n".join(f"{number}. {ending}" for number, ending in enumerate(choice.endings))
    place = choice.line, choice.source, None, choice.sheet_row
    return Example(choice.context, endings, str(choice.label), choice.id, *place)


def answer(model: Predictor, choices: Sequence[Choice]) -> list[Result]:
    return model.predict([x.context for x in choices], [x.endings for x in choices])


def _score(
    settings: Settings, choices: Sequence[Choice], results: Sequence[Result]
) -> EvaluationResults:
    """An ending's number stands in for a label."""
    as_labels = [
        {"label": str(x["choice"]), "scores": {str(i): p for i, p in enumerate(x["scores"])}}
        for x in results
    ]
    scored = classification.single_label(list(map(_as_row, choices)), as_labels)
    loss = {"eval_loss": scored.other_metrics["eval_loss"]}
    return dataclasses.replace(
        scored, metrics={"eval_accuracy": scored.main}, other_metrics=loss, labels=()
    )


def _training_chunks(
    pipeline: Pipeline, choices: Sequence[Choice], class_weights: str | None
) -> Iterator[tuple[Tensors, Batch]]:
    tensors = pipeline.to_tensors([x.context for x in choices], [x.endings for x in choices])
    for rows, texts, prepared in pipeline.prepared_chunks(tensors):
        shape = (*texts["endings"].shape, -1)  # [examples, choices, length]
        labels = np.array([choice.label for choice in choices[rows]])
        inputs = {name: tf.reshape(ids, shape) for name, ids in prepared.inputs.items()}
        yield inputs, {"labels": labels, "weights": np.ones(len(labels))}


MULTIPLE_CHOICE = TaskSpec[Choice](
    name="multiple_choice",
    pipeline=MultipleChoicePipeline,
    read=_read,
    has_labels=SINGLE_LABEL.has_labels,
    as_row=_as_row,
    as_input=Choice.as_input,
    answer=answer,
    score=_score,
    report=ReportSpec(
        pipeline_tag="multiple-choice",
        purpose="picks the best of several endings",
        arguments='["A text"], [["one ending.", "another."]]',
        row_noun="question",
        label_caption="Right ending",
        simple_baseline=baselines.MAJORITY_CLASS,
    ),
    read_training=_read_training,
    training_chunks=_training_chunks,
)
RECORDS = (MULTIPLE_CHOICE,)
