"""What `distill` reads, which student it takes, and how long that learns."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.readers import kinds, squad
from keras_bert.data.readers.inputs import read_inputs
from keras_bert.data.readers.texts import Example, iter_texts
from keras_bert.data.tables.names import CLASS_NAMES, NUMBER_NAMES, PAIR_NAMES, TEXT_NAMES
from keras_bert.data.tables.table import is_table, read_table
from keras_bert.errors import InputError
from keras_bert.evaluation.other_outcomes import as_row
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.classification import ClassificationPipeline

from .. import starting_point
from ..options.automatic import DistillOptions
from .choices import (
    DISTILROBERTA,
    MINILM,
    MULTILINGUAL,
    Choices,
    Recipe,
    freezes_embeddings,
    is_english,
    learning_rate_for,
)
from .lessons import Lesson
from .starting import without_head

_TINY = "google/bert_uncased_L-2_H-128_A-2"
# Each student's layers and width, from the largest down.
_SHAPES = {DISTILROBERTA: (6, 768), MULTILINGUAL: (12, 384), MINILM: (6, 384), _TINY: (2, 128)}


def read_texts(teacher: Any, options: DistillOptions) -> tuple[list[Example], Sequence[Any]]:
    """Returns the rows to ask the teacher about, and the same as labelled examples if they are."""
    source = options.train_file
    if teacher.gives_vectors:  # Each text of a pair is one to learn from.
        texts = (x for row in iter_texts(source, options) for x in (row.text, row.text_pair) if x)
        return [Example(text, None, None, None, 0) for text in dict.fromkeys(texts)], ()
    if not _has_labels(teacher, options):
        return list(read_inputs(source, options, teacher.text_inputs, teacher.pairs)), ()
    labelled = teacher.read_labelled(source, options, teacher.settings)
    return list(map(as_row, labelled)), labelled


@first_look()
def _has_labels(teacher: Any, options: DistillOptions) -> bool:
    source = options.train_file
    if "context" in teacher.text_inputs:
        if kinds.kind_of(source, options) == "classification":
            return False
        questions = squad.read_questions(source, training=False, encoding=options.encoding)
        return any(question.answers for question in questions)
    if not isinstance(teacher, ClassificationPipeline):
        return kinds.has_tagged_words(source, options)
    if options.label_column is not None or not is_table(source):
        return bool(options.label_column)
    table = read_table(source, options, (*TEXT_NAMES, *dict(PAIR_NAMES)))
    names = NUMBER_NAMES if teacher.settings.problem_type == "regression" else CLASS_NAMES
    return any(map(table.find, names))


def choose(choices: Choices, lesson: Lesson, rows: Sequence[Example]) -> tuple[str, Checkpoint]:
    """Returns the largest student for the language with at most half the teacher's arithmetic."""
    options: Any = choices.options
    name, layers, why = options.init_checkpoint, None, ""
    if not name:
        config = getattr(lesson.teacher.model, "config", None)  # An export is taken to be base.
        half = _cost(*((config.num_hidden_layers, config.hidden_size) if config else (12, 768))) / 2
        names, why = [MINILM, _TINY], "it reads English"
        if not is_english(rows):
            names, why = [MULTILINGUAL], "it reads many languages"
        elif (
            lesson.marks_words
            and not lesson.keeps_second
            and not lesson.teacher.vocabulary.lowercase
        ):
            names, why = [DISTILROBERTA, *names], "it suits a cased teacher"
        name = next((x for x in names if _cost(*_SHAPES[x]) <= half), names[-1])
        if _cost(*_SHAPES[name]) > half:
            layers = max(int(half / _cost(1, _SHAPES[name][1])), 2)
    name = choices.flag("init_checkpoint", name, f"{why}, and is far smaller than the teacher")
    encoder = without_head(
        starting_point.stored_checkpoint(dataclasses.replace(options, init_checkpoint=name))
    )
    if layers or options.num_hidden_layers:
        layers = choices.flag("num_hidden_layers", layers, "more would hardly be faster")
        encoder = _lowest_layers(encoder, int(layers or 0))
    return name, encoder


def _cost(layers: int, width: int) -> int:
    return layers * width**2


def _lowest_layers(encoder: Checkpoint, count: int) -> Checkpoint:
    config = encoder.config
    if count > config.num_hidden_layers:
        raise InputError(
            f"--num_hidden_layers={count} is over the student's {config.num_hidden_layers}."
        )
    dropped = tuple(
        f"{scope}."
        for role, pattern in config.family.encoder.items()
        if "{}" in str(pattern)
        for block in range(count, config.num_hidden_layers)
        for scope in config.family.encoder_scopes(role, block)
    )
    tensors = {name: x for name, x in encoder.tensors.items() if not name.startswith(dropped)}
    return encoder.replace(
        config=dataclasses.replace(config, num_hidden_layers=count), tensors=tensors
    )


def recipe_for(choices: Choices, start: Checkpoint, rows: int) -> Recipe:
    """A teacher's answers can't be learnt by heart to any harm, so longer is only better."""
    is_narrow = start.config.hidden_size < 256
    size = choices.flag(
        "train_batch_size", 64 if rows > 20_000 else 32, f"there are {rows:,} texts"
    )
    epochs = min(max(8 if is_narrow else 2, 500 * size / rows), 30) * (0.5, 1, 1.5)[choices.effort]
    return Recipe(
        choices.flag(
            "num_train_epochs", math.ceil(epochs), f"--effort is {choices.options.effort}"
        ),
        size,
        learning_rate_for(choices, start.config, 2),
        freezes_embeddings(choices, start.config),
    )
