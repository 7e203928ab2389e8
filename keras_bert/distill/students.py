"""Which student a teacher gets, and how that learns its answers."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from absl import logging

from keras_bert.auto import defaults, scope
from keras_bert.auto.calibration import Calibration, calibrate
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.run_cache import RunCache
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.batches import Batch, Examples
from keras_bert.data.readers.inputs import in_chunks
from keras_bert.data.readers.texts import Example
from keras_bert.distill import augmentation
from keras_bert.errors import InputError
from keras_bert.io.progress import progress_bar
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.spec import (
    DISTILROBERTA,
    MINILM,
    MULTILINGUAL_MINILM,
    Dataset,
    Teacher,
    predict_rows,
    spec_of,
)
from keras_bert.text.tensors import Tensors
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.training.objectives.distillation import Distillation, LayerwiseDistillation

_TINY = "google/bert_uncased_L-2_H-128_A-2"
# Each student's layers and width.
_SHAPES = {
    DISTILROBERTA: (6, 768),
    MULTILINGUAL_MINILM: (12, 384),
    MINILM: (6, 384),
    _TINY: (2, 128),
}
_OF_THE_HEAD = ("head_reads_embedding", "pooling", "dense", "normalize", "truncate_dim")
_LEAST_ALIGNED = 0.8
_MOST_MADE_OF_ONE = 50
_OFF_TOPIC_SHARE, _MOST_OFF_TOPIC = 0.2, 20_000  # Beside the other texts.


def choose(choices: Choices, teacher: Teacher, rows: Sequence[Example]) -> tuple[str, int | None]:
    """Returns the largest student for the language that has at most half the teacher's arithmetic.

    The second value is how many of its layers to keep, if not all.
    """
    name, layers, why = choices.flags["init_checkpoint"], None, ""
    if not name:
        config = getattr(teacher.graph.model, "config", None)  # An export is taken to be base.
        half = _cost(*((config.num_hidden_layers, config.hidden_size) if config else (12, 768))) / 2
        names, why = _suited(teacher, rows)
        name = next((x for x in names if _cost(*_SHAPES[x]) <= half), names[-1])
        if _cost(*_SHAPES[name]) > half:
            layers = max(int(half / _cost(1, _SHAPES[name][1])), 2)
        if _cost(layers or _SHAPES[name][0], _SHAPES[name][1]) > half:
            logging.warning(
                "No default student is much smaller than this teacher. Name one with "
                "--init_checkpoint, or name the teacher there and pass --num_hidden_layers."
            )
    name = choices.flag("init_checkpoint", name, why)
    if layers or choices.flags["num_hidden_layers"]:
        layers = choices.flag("num_hidden_layers", layers, "more would hardly be faster")
    return name, layers


def choose_to_prune(choices: Choices, teacher: Teacher, rows: Sequence[Example]) -> str:
    """Returns the largest student for the language, or the teacher if that is no larger."""
    name, why = choices.flags["init_checkpoint"], ""
    if not name:
        (name, *_), why = _suited(teacher, rows)
        config = getattr(teacher.graph.model, "config", None)
        if config and _cost(config.num_hidden_layers, config.hidden_size) <= _cost(*_SHAPES[name]):
            name, why = choices.flags["teacher"], "the teacher is small enough to be pruned itself"
    return choices.flag("init_checkpoint", name, why)


def _suited(teacher: Teacher, rows: Sequence[Example]) -> tuple[list[str], str]:
    if not defaults.is_english(rows):
        return [MULTILINGUAL_MINILM], "it reads many languages"
    if teacher.needs_capitals and not teacher.graph.vocabulary.lowercase:
        return [DISTILROBERTA, MINILM, _TINY], "it suits a cased teacher"
    return [MINILM, _TINY], "it reads English"


def teacher_as_student(teacher: Teacher, source: str) -> Checkpoint:
    """Returns the teacher with a student's settings, but for those that its weights rest on."""
    model = teacher.graph.model.to_checkpoint().replace(source=source)
    own = {name: getattr(teacher.settings, name) for name in _OF_THE_HEAD}
    return model.replace(settings=teacher.student(model).settings.replace(**own))


def _cost(layers: int, width: int) -> int:
    return layers * width**2


def lowest_layers(encoder: Checkpoint, count: int) -> Checkpoint:
    config = encoder.config
    if count > config.num_hidden_layers:
        raise InputError(
            f"--num_hidden_layers={count} is over the student's {config.num_hidden_layers}."
        )
    return encoder.lowest_layers(count)


def check_alignment(teacher: Teacher, student: Checkpoint, rows: Sequence[Example]) -> None:
    """Refuses a student that can't point at the words that the teacher does."""
    texts = [x.text if x.text_pair is None else x.text_pair for x in defaults.sample(rows, 200)]
    ours = _known_words(BertTokenizer(student.required_vocabulary()), texts)
    theirs = _known_words(teacher.graph.tokenizer, texts)
    if len(ours & theirs) < _LEAST_ALIGNED * len(theirs):
        raise InputError(
            f"{student.source} knows the start of only {len(ours & theirs) / len(theirs):.0%} of "
            "the teacher's words, so their tokens can't be aligned. Name a student for this "
            "language with --init_checkpoint."
        )


def _known_words(tokenizer: BertTokenizer, texts: Sequence[str]) -> set[tuple[int, int]]:
    tokens = tokenizer.tokenize(texts)
    is_word = tokens.begins_word.values & (tokens.ids.values != tokenizer.vocabulary.unk_id)
    rows, starts = tokens.ids.value_rowids()[is_word], tokens.starts.values[is_word]
    return set(zip(rows.numpy().tolist(), starts.numpy().tolist(), strict=True))


def _recipe(choices: Choices, start: Checkpoint, rows: int, is_pruned: bool) -> Recipe:
    """A teacher's answers can't be learnt by heart to any harm, so longer is only better."""
    size = choices.flag(
        "train_batch_size", 64 if rows > 20_000 else 32, f"there are {rows:,} texts"
    )
    least = 8 if start.config.hidden_size < 256 else 4 if is_pruned else 2
    epochs = min(max(least, 500 * size / rows), 30) * choices.by_effort(0.5, 1, 1.5)
    return defaults.finish_recipe(choices, start.config, math.ceil(epochs), size, boost=2)


def _wanted_texts(choices: Choices, start: Checkpoint, given: Sequence[Example]) -> int:
    budget = choices.by_effort(150_000, 600_000, 2_400_000)  # Tokens for the teacher to read.
    fitting = round(budget / defaults.token_counts(start, given).mean())
    return max(min(fitting, _MOST_MADE_OF_ONE * len(given)), len(given))


class Parent(NamedTuple):
    """The model that a student was pruned from, and the layers and hidden units that it kept."""

    model: Checkpoint
    layers: np.ndarray
    width: np.ndarray


class TeacherTargets:
    """Augments the rows and asks the teacher about them once, for any number of students.

    For rows that are `off_topic`, a student learns to favour no class (Hendrycks et al. 2019).
    """

    def __init__(
        self,
        teacher: Teacher,
        start: Checkpoint,
        given: list[Example],
        off_topic: Sequence[Example],
        cache: RunCache,
        choices: Choices,
        seed: int,
    ) -> None:
        wanted = _wanted_texts(choices, start, given)
        count = choices.flag("num_texts", wanted, f"{len(given):,} texts are given to learn from")
        more = augmentation.augment(
            given, count - len(given), seed, keeps_second=teacher.keeps_second
        )
        self.rows = rows = teacher.rephrased(given + more)

        chunks, answers = list(in_chunks(rows, lambda row: (row.text, row.text_pair))), []
        with progress_bar("Asking the teacher", len(rows)) as advance:
            for number, chunk in enumerate(chunks):
                ask = functools.partial(teacher.ask, chunk)
                answers.append(cache.arrays(f"answers_{number}", ask))
                advance(len(chunk))
        for chunk in in_chunks(off_topic, lambda row: (row.text, row.text_pair)):
            count = len(teacher.settings.labels)
            chunks.append(chunk)
            answers.append({"targets": np.full((len(chunk), count), 1 / count, np.float32)})
        back = None
        if (link := spec_of(teacher.settings).link) and not link.gives_probabilities:
            numbers = np.concatenate([x["targets"] for x in answers])
            back = Calibration.unstandardizing(link, numbers)
            answers = [{"targets": back.inverse().logits(x["targets"])} for x in answers]
        self._teacher, self._cache, self._choices = teacher, cache, choices
        self._chunks, self._answers, self._back = chunks, answers, back

    def teach(self, name: str, start: Checkpoint, parent: Parent | None = None) -> Checkpoint:
        """Trains a student, which is then to be `finished`. `name` is its place in the cache."""
        teacher, distance = self._teacher, type(self._teacher).loss

        def with_targets(student: Pipeline) -> Iterator[tuple[Tensors, Batch]]:
            for chunk, answered in zip(self._chunks, self._answers, strict=True):
                for part, _, prepared in student.prepared_chunks(student.tensors_of(chunk)):
                    targets = teacher.targets(answered, part.start, prepared)
                    if parent:
                        targets["token_weights"] = np.asarray(prepared.inputs["padding_mask"], "i1")
                    yield prepared.inputs, targets

        def prepare(student: Pipeline) -> tuple[Distillation, Examples]:
            model, data = student.model, job.compacted(student, with_targets(student))
            if not parent:
                return Distillation(model, distance), data
            with model.distribute_strategy.scope():
                whole = student.trained_model(parent.model, dtype=model.dtype_policy)
            return LayerwiseDistillation(model, distance, whole, parent.layers, parent.width), data

        recipe = _recipe(self._choices, start, len(self.rows), is_pruned=bool(parent))
        return self._cache.fine_tuned(name, start, recipe, prepare)

    def standardized(self, trained: Checkpoint) -> Checkpoint:
        """Puts a model that gives the teacher's numbers on the scale that students learn them."""
        return self._back.inverse().applied_to(trained) if self._back else trained

    def finished(self, student: Checkpoint) -> Checkpoint:
        student = self._teacher.finished(student)
        return self._back.applied_to(student) if self._back else student


def off_topic_rows(
    teacher: Teacher, start: Checkpoint, given: Sequence[Example], choices: Choices, seed: int
) -> list[Example]:
    """Makes up texts that the teacher finds out of scope, as a small model can't tell by itself."""
    if teacher.settings.scope_threshold is None:
        return []
    with first_look():
        texts = choices.flags["num_texts"] or _wanted_texts(choices, start, given)
    count = min(round(_OFF_TOPIC_SHARE * texts), _MOST_OFF_TOPIC)
    made = augmentation.off_topic(given, start.required_vocabulary().tokens, count, seed)
    with first_look():
        results = predict_rows(teacher.model, made) if made else []
    return [row for row, result in zip(made, results, strict=True) if not result["in_scope"]]


def calibrated(
    teacher: Teacher, student: Checkpoint, rows: Sequence[Example], precision: float | None
) -> Checkpoint:
    """Calibrates a classifier on held-out rows: against their labels, or else against the teacher.

    A teacher with a precision target is calibrated, so its probability of the student's answer is
    the chance that this is right. Where the teacher isn't confident, the answer counts as wrong.
    """
    link, labels = spec_of(teacher.settings).link, teacher.settings.labels
    if not (link and link.gives_probabilities):
        return student
    if rows[0].label is not None:
        targets = truth = link.targets(rows, labels)
    else:
        results = predict_rows(teacher.model, rows)
        targets = np.array([list(result["scores"].values()) for result in results])
        if "confident" in results[0]:
            truth = np.where([[result["confident"]] for result in results], targets, np.nan)
            logging.info("With no labels, confidence is measured against the teacher's.")
        else:
            truth = link.choose(targets, _label_thresholds(teacher)).astype(float)
            if precision is not None:
                logging.warning(
                    "With no labels, and a teacher that has no precision target, "
                    "--target_precision is the share of confident answers that agree with the "
                    "teacher's. Fewer are right."
                )
    logits = pipeline_of(student).logits(rows).astype(float)
    calibration = calibrate(link, logits, targets)
    if rows[0].label is None and not link.is_exclusive:  # The student is to answer as it does.
        calibration = dataclasses.replace(calibration, label_thresholds=_label_thresholds(teacher))
    own = teacher.settings.confidence_threshold  # It stays, unless there is a target to meet.
    calibration = dataclasses.replace(calibration, confidence_threshold=own)
    return calibration.with_target(precision, logits, truth).applied_to(student)


def with_scope(
    teacher: Teacher,
    student: Checkpoint,
    taught: Sequence[Example],
    held: Sequence[Example],
    off_topic: Sequence[Example],
) -> Checkpoint:
    """Gives a single-label student its own scope. Of a row with no label, the teacher decides."""
    if not ((link := spec_of(teacher.settings).link) and link.is_exclusive):
        return student

    @first_look()
    def in_scope(rows: Sequence[Example]) -> list[Example]:
        asked = [row for row in rows if row.label is None]
        pairs = zip(asked, predict_rows(teacher.model, asked) if asked else [], strict=True)
        kept = [
            dataclasses.replace(x, label=y["label"]) for x, y in pairs if y.get("in_scope", True)
        ]
        return [row for row in rows if row.label is not None] + kept

    known, tested = in_scope(defaults.sample(taught, _MOST_OFF_TOPIC)), in_scope(held)
    if not (known and tested):
        logging.warning("The teacher finds these texts out of scope, so the student gets no scope.")
        return student.replace(settings=student.settings.uncalibrated())
    fitting = scope.ScopeFitting.of(Dataset(student.settings, known), student)
    fitted = fitting.scope(np.arange(len(known)), off_topic)
    # The rows that the teacher has put out of scope count towards the usual share.
    share = max(scope.REFUSED_SHARE - (1 - len(tested) / len(held)), scope.REFUSED_SHARE / 2)
    threshold = scope.threshold(fitted.scores(fitting.encode(tested)), share)
    student = fitted.applied_to(student, threshold)
    with first_look():
        results = Dataset(student.settings, held).evaluate(pipeline_of(student))
    return scope.with_shares(student, results)


def _label_thresholds(teacher: Teacher) -> np.ndarray:
    stored = teacher.settings.label_thresholds or {}
    return np.array([stored.get(label, 0.5) for label in teacher.settings.labels])
