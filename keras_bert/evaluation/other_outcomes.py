"""The outcomes of the tasks that are not classification: entities, questions and choices."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from keras_bert.data.collection import Collection
from keras_bert.data.readers.choices import Choice
from keras_bert.data.readers.squad import Question, has_unanswerable
from keras_bert.data.readers.texts import Example
from keras_bert.data.sentences import Sentence
from keras_bert.data.tags import Entity, split_tags
from keras_bert.evaluation import measures, retrieval, squad
from keras_bert.evaluation.results import (
    Decision,
    EvaluationResults,
    f1_measures,
    regression,
    rows_without_fault,
    single_label,
)


@functools.singledispatch
def as_row(example: Any) -> Example:
    """Returns any task's example as texts and a label that a person can read."""
    return example


@as_row.register
def _sentence_row(sentence: Sentence) -> Example:
    return Example(sentence.text, None, None, sentence.id, sentence.line, sentence.source)


@as_row.register
def _question_row(question: Question) -> Example:
    answers = tuple(dict.fromkeys(answer.text for answer in question.answers))
    return Example(question.question, question.context, answers, question.id, 0)


@as_row.register
def _choice_row(choice: Choice) -> Example:
    endings = "\n".join(f"{number}. {ending}" for number, ending in enumerate(choice.endings))
    return Example(choice.context, endings, str(choice.label), choice.id, choice.line)


def choices(examples: Sequence[Choice], probabilities: np.ndarray) -> EvaluationResults:
    numbers = [str(number) for number in range(probabilities.shape[1])]
    found = single_label([as_row(example) for example in examples], probabilities, numbers)
    accuracy = {"eval_accuracy": found.main}
    return dataclasses.replace(found, kind="multiple_choice", measures=accuracy, labels=())


def questions(
    examples: Sequence[Question], answers: Sequence[str], confidences: Sequence[float]
) -> EvaluationResults:
    """Scores run from 0 to 100, as SQuAD's do. Every question's answer must be known."""
    version_2 = has_unanswerable(examples)
    pairs = zip(examples, answers, strict=True)
    exact, f1 = np.array([squad.score(*pair, version_2) for pair in pairs], float).T
    return EvaluationResults(
        kind="question_answering",
        rows=[as_row(example) for example in examples],
        answers=[(answer,) if answer else () for answer in answers],
        measures={"f1": measures.mean(f1, 100), "exact_match": measures.mean(exact, 100)},
        example_scores=f1 / 100,
        doubt=np.array(confidences) * (1 - f1 / 100),
        decisions=[
            Decision(row, None, answers[row], bool(exact[row]), confidence)
            for row, confidence in enumerate(confidences)
        ],
    )


def entities(
    sentences: Sequence[Sentence],
    gold: Sequence[set[Entity]],
    found: Sequence[Mapping[Entity, float]],
    labels: Sequence[str],
) -> EvaluationResults:
    """Entities are placed by characters. Each that was found has its confidence."""
    rows, answers, decisions, doubt = [], [], [], np.zeros(len(sentences))
    for row, sentence in enumerate(sentences):
        rows.append(dataclasses.replace(as_row(sentence), label=_named(sentence, gold[row])))
        answers.append(_named(sentence, found[row]))
        wanted = {(x.start, x.end): x.type for x in gold[row]}
        for (kind, start, end), confidence in found[row].items():
            label = wanted.pop((start, end), None)
            decisions.append(Decision(row, label, kind, label == kind, confidence, (start, end)))
            doubt[row] = max(doubt[row], confidence * (label != kind))
        decisions += [Decision(row, wanted[x], None, False, span=x) for x in sorted(wanted)]
    scores = f1_measures(decisions, len(rows))
    return EvaluationResults(
        kind="tagging",
        rows=rows,
        answers=answers,
        measures={name: scores[name] for name in ("eval_f1", "eval_precision", "eval_recall")},
        example_scores=rows_without_fault(decisions, len(rows)),
        doubt=doubt,
        decisions=decisions,
        labels=sorted({kind for place, kind in split_tags(labels) if place != "O"}),
    )


def _named(sentence: Sentence, found: Iterable[Entity]) -> tuple[str, ...]:
    in_order = sorted(found, key=lambda entity: entity.start)
    return tuple(f"{sentence.text[x.start : x.end]} ({x.type})" for x in in_order)


def searches(collection: Collection, rankings: retrieval.Rankings) -> EvaluationResults:
    """A query's label is its best relevant document, and its answer the first that was found."""
    texts, grades = collection.documents, collection.grades
    each = [retrieval.query_metrics(rankings[query], grades[query]) for query in grades]
    scores = {name: np.array([one[name] for one in each]) for name in each[0]}
    best = (texts.get(max(found, key=found.__getitem__), "") for found in grades.values())
    return EvaluationResults(
        kind="retrieval",
        rows=[
            Example(collection.queries[x], None, y, x, 0) for x, y in zip(grades, best, strict=True)
        ],
        answers=[next((texts[x] for x in rankings[query]), "") for query in grades],
        measures={name: measures.mean(values) for name, values in scores.items()},
        example_scores=scores["eval_ndcg_at_10"],
        doubt=np.zeros(len(grades)),
    )


def similarities(pairs: Sequence[Example], found: np.ndarray) -> EvaluationResults:
    """Only the order of an embedder's similarities counts, as they are on a scale of their own."""
    whole = regression(pairs, found)
    ranks = stats.rankdata([[pair.label for pair in pairs], found], axis=1)
    gaps = abs(ranks[0] - ranks[1]) / len(pairs)
    kept = {name: whole.measures[name] for name in ("eval_spearman", "eval_pearson")}
    return dataclasses.replace(
        whole, kind="similarity", measures=kept, example_scores=1 - gaps, doubt=gaps
    )
