"""Gets a pipeline's answers to labelled rows, and compares them with the labels.

The two steps are apart, so that the answers of a cross-validation's models can be put together.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection
from keras_bert.data.tags import Entity
from keras_bert.evaluation import other_outcomes
from keras_bert.evaluation import results as outcomes
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.pipelines.search import Search


def answers_of(pipeline: Any, examples: Sequence[Any]) -> list[Any]:
    """Answers each example, as the pipeline's `read_labelled` gives them."""
    return SCORED_TASKS[pipeline.task].answer(pipeline, examples)


def outcomes_from(
    settings: Settings, examples: Sequence[Any], answers: Sequence[Any]
) -> EvaluationResults:
    return SCORED_TASKS[settings.task].compare(settings, examples, answers)


def outcomes_of(pipeline: Any, examples: Any) -> EvaluationResults:
    if isinstance(examples, Collection):
        return other_outcomes.searches(examples, Search(examples, pipeline).rankings())
    if pipeline.gives_vectors:
        return other_outcomes.similarities(examples, pipeline.compare(examples))
    settings = pipeline.settings.replace(task=pipeline.task)
    return outcomes_from(settings, examples, answers_of(pipeline, examples))


def _results(pipeline: Any, examples: Sequence[Any]) -> list[Any]:
    return pipeline.results(pipeline.texts_of(examples))


def _tags(pipeline: Any, sentences: Sequence[Any]) -> list[Any]:
    """Returns each sentence's gold entities, and those that were found with their scores."""
    return [
        (one.gold, {Entity(x["label"], x["start"], x["end"]): x["score"] for x in found})
        for one in pipeline.tag(sentences)
        for found in [one.result["entities"]]
    ]


def _classes(
    settings: Settings, examples: Sequence[Any], results: Sequence[Any]
) -> EvaluationResults:
    if settings.problem_type == "regression":
        return outcomes.regression(examples, np.array([result["score"] for result in results]))
    labels = settings.labels
    scores = np.array([[result["scores"][label] for label in labels] for result in results])
    confident = np.array([x["confident"] for x in results]) if "confident" in results[0] else None
    if settings.problem_type == "single_label":
        return outcomes.single_label(examples, scores, labels, confident=confident)
    chosen = np.array([[label in result["labels"] for label in labels] for result in results])
    return outcomes.multi_label(examples, scores, labels, chosen=chosen, confident=confident)


def _choices(
    settings: Settings, examples: Sequence[Any], results: Sequence[Any]
) -> EvaluationResults:
    return other_outcomes.choices(examples, np.array([result["scores"] for result in results]))


def _questions(
    settings: Settings, examples: Sequence[Any], results: Sequence[Any]
) -> EvaluationResults:
    known = [
        (question, result["answer"], result["score"])
        for question, result in zip(examples, results, strict=True)
        if question.answers or question.is_impossible
    ]
    if unknown := len(examples) - len(known):
        logging.warning("%d questions have no answer to compare with, and are left out.", unknown)
    return other_outcomes.questions(*zip(*known, strict=True))


def _entities(
    settings: Settings, sentences: Sequence[Any], answers: Sequence[Any]
) -> EvaluationResults:
    gold, found = zip(*answers, strict=True)
    return other_outcomes.entities(sentences, gold, found, settings.labels)


class _Scoring(NamedTuple):
    answer: Callable[[Any, Sequence[Any]], list[Any]]
    compare: Callable[[Settings, Sequence[Any], Sequence[Any]], EvaluationResults]


SCORED_TASKS: dict[str | None, _Scoring] = {
    "classification": _Scoring(_results, _classes),
    "multiple_choice": _Scoring(_results, _choices),
    "question_answering": _Scoring(_results, _questions),
    "tagging": _Scoring(_tags, _entities),
}
