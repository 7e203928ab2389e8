"""What a user's data asks for, and whether anything can be learnt from it."""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.config import ProblemType
from keras_bert.data.readers import squad
from keras_bert.data.readers.kinds import kind_of
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.readers.texts import Example, read_labelled
from keras_bert.data.sentences import labels_of
from keras_bert.data.tables.labels import MOST_FRACTIONAL_CLASSES
from keras_bert.data.tables.lists import parse_list
from keras_bert.data.tables.names import CLASS_NAMES, NUMBER_NAMES, PAIR_NAMES, TEXT_NAMES
from keras_bert.data.tables.table import listing, read_table
from keras_bert.errors import InputError
from keras_bert.evaluation.baselines import text_key
from keras_bert.evaluation.other_outcomes import as_row
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.classification import targets_of
from keras_bert.pipelines.loading import PIPELINES

from ..options.automatic import TrainOptions

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclasses.dataclass(frozen=True)
class Problem:
    """Labelled examples, with the settings that they decide."""

    settings: Settings
    examples: Sequence[Any]

    @property
    def pipeline_class(self) -> Any:
        return PIPELINES[self.settings.task]

    @functools.cached_property
    def rows(self) -> list[Example]:
        return list(map(as_row, self.examples))

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.examples[0], Example)

    @property
    def kind(self) -> str:
        """Such as "single_label", "pairs" or "tagging"."""
        settings = self.settings
        if self.is_classifier:
            return "pairs" if settings.pairs else settings.problem_type
        return str(settings.task)

    @property
    def has_classes(self) -> bool:
        return self.is_classifier and self.settings.problem_type != "regression"

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return targets_of(self.examples, self.settings)

    @functools.cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """Equal for rows that must stay on one side: the same texts, or questions on one."""
        return [
            key if self.is_classifier else (key[1] or key[0],) for key in map(text_key, self.rows)
        ]

    @functools.cached_property
    def strata(self) -> list[Any]:
        """What to spread evenly over the folds: the label, or the rarest of several."""
        labels = [row.label if self.is_classifier else 0 for row in self.rows]
        if self.settings.problem_type != "multi_label":
            return labels
        sets: Any = labels
        counts = Counter(label for row in sets for label in row)
        return [min(((counts[x], x) for x in row), default=(0, "")) for row in sets]

    def of_rows(self, rows: np.ndarray) -> list[Any]:
        return [self.examples[row] for row in rows]


def read_problem(options: TrainOptions) -> Problem:
    asks_for_labels = options.problem_type or options.label_separator
    task = options.task or (
        "classification" if asks_for_labels else kind_of(options.train_file, options)
    )
    settings, examples = _READERS[task](options)
    return Problem(settings.replace(task=task), examples)


def _tagged(options: TrainOptions) -> tuple[Settings, Sequence[Any]]:
    sentences = read_sentences(options.train_file, options, tagged=True)
    if len(labels := labels_of(sentences)) < 2:
        raise InputError(f"{options.train_file} marks no entity. Name a file that does.")
    return Settings(labels=labels), sentences


def _questions(options: TrainOptions) -> tuple[Settings, Sequence[Any]]:
    questions = squad.read_questions(options.train_file, training=True, encoding=options.encoding)
    return Settings(null_threshold=0.0 if squad.has_unanswerable(questions) else None), questions


def _labelled(options: TrainOptions) -> tuple[Settings, Sequence[Any]]:
    seen = options.problem_type or _problem_type(options)
    examples = read_labelled(options.train_file, options, problem_type=seen)
    settings = Settings(
        problem_type=seen or "single_label", pairs=examples[0].text_pair is not None
    )
    if len({example.label for example in examples}) < 2:
        raise InputError(
            f"{options.train_file} gives every row the label {examples[0].label!r:.40}, so there "
            "is nothing to tell apart. Add rows of other labels; to extend an earlier model, name "
            "its files too, with commas."
        )
    if seen == "regression":
        return settings.replace(labels=("score",)), examples
    gold: list[Any] = [x.label if seen == "multi_label" else (x.label,) for x in examples]
    counts = Counter(label for labels in gold for label in labels)
    _check_classes(counts, examples, options)
    return settings.replace(labels=tuple(sorted(counts))), examples


_READERS = {"classification": _labelled, "tagging": _tagged, "question_answering": _questions}


@first_look()
def _problem_type(options: TrainOptions) -> ProblemType | None:
    """Returns what the labels plainly are. With None, the reader takes classes, or else asks."""
    table = read_table(options.train_file, options, (*TEXT_NAMES, *dict(PAIR_NAMES)))
    flag = options.label_column
    if options.label_separator or (flag and "," in flag and not table.find(flag, is_given=True)):
        return "multi_label"
    column = table.column("label_column", flag, CLASS_NAMES)
    column = column or table.column("label_column", None, NUMBER_NAMES)
    cells = [row.value(column) for row in table.rows] if column else []
    distinct = {str(cell).strip() for cell in cells}
    if cells and all(isinstance(x, list) or str(x)[:1] in "[{" for x in cells):
        is_lists = all(parse_list(x, ordered=False) is not None for x in distinct - {""})
        return "multi_label" if is_lists or isinstance(cells[0], list) else None
    if cells and all(map(_NUMBER.fullmatch, distinct)):
        fractions = sum(not float(cell).is_integer() for cell in distinct)
        return "regression" if fractions and len(distinct) > MOST_FRACTIONAL_CLASSES else None
    # Cells are lists if most of what they list also stands alone.
    parts = {part.strip() for x in distinct for part in re.split("[,;|]", x) if part.strip() != x}
    return "multi_label" if parts and 2 * len(parts & distinct) > len(parts) else None


def _check_classes(counts: Counter[str], examples: list[Example], options: TrainOptions) -> None:
    alone = [label for label, count in counts.items() if count == 1]
    if 2 * len(alone) > len(examples) > 4 and not options.problem_type:
        raise InputError(
            f"{options.train_file}: {len(alone)} of {len(examples)} rows have a label of their "
            f"own, such as {alone[0][:40]!r}, as ids or texts would. Name the labels with "
            "--label_column. For numbers, pass --problem_type=regression."
        )
    if alone:
        message = "%d classes have one row, which is learnt from but can't be tested: %s. Add more."
        logging.warning(message, len(alone), listing(alone, 1))
    labels_of_text = defaultdict(list)
    for example in examples:
        labels_of_text[text_key(example)].append(example)
    torn = [same for same in labels_of_text.values() if len({_as_set(x) for x in same}) > 1]
    if torn:
        message = "%d texts are there several times with different labels, the first in %s."
        logging.warning(message, len(torn), " and ".join(x.place for x in torn[0][:3]))


def _as_set(example: Example) -> frozenset[Any]:
    return frozenset(example.label if isinstance(example.label, tuple) else [example.label])
