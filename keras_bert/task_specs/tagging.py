"""Token classification: named-entity recognition (NER), and plain tags such as parts of speech."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from absl import logging
from numpy.typing import ArrayLike
from scipy import special

from keras_bert.checkpoints.settings import Settings, TagDecoding, TagUnit
from keras_bert.data.batches import Batch
from keras_bert.data.class_weights import label_weights
from keras_bert.data.learnt_rows import Key, key_of, offset_after, visible_key
from keras_bert.data.readers.inputs import has_tagged_words
from keras_bert.data.readers.tagged import read_sentences, with_model_tags
from keras_bert.data.readers.texts import Example, warn_of_conflicts
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.data.tables.table import listing
from keras_bert.data.tags import (
    Entity,
    Parts,
    Scheme,
    Sentence,
    gold_entities,
    labels_of,
    spans,
    split_tags,
)
from keras_bert.errors import InputError
from keras_bert.evaluation.entities import score_entities, word_metrics
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.lite.entities import Decoder, transition_scores
from keras_bert.lite.tags import UNSPACED_PATTERN, WORD_PATTERN, match_numbers
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.pipelines.tagging import OF_PARTS, TaggingPipeline
from keras_bert.task_specs.span_scores import SpanScores
from keras_bert.task_specs.spec import (
    BERT_NER,
    XLM_ROBERTA,
    Dataset,
    DefaultCheckpoints,
    LabelHints,
    TaskSpec,
    Teacher,
    predict_with_details,
)
from keras_bert.text.tensors import Tensors
from keras_bert.training.objectives import distillation

# Reading a published tagger by parts costs it about 4 points of F1, until it has learnt them.
_MOST_ENTITIES_INSIDE_WORDS = 0.04
# If more of a type's entities break the tags' rules, that is the data's scheme, such as IOB1.
_MOST_IRREGULAR = 0.1


@dataclasses.dataclass(frozen=True)
class _Row(Example):
    spaced_text: str = ""  # It identifies a sentence, however a model joins its words.


class Tagged(NamedTuple):
    """What the model makes of one sentence."""

    result: Result  # As `predict` returns it.
    tags: list[str]  # Of its words.
    parts: Parts
    logits: np.ndarray  # [parts, labels]
    settings: Settings | None = None  # Those that decoded it, where each fold has its own.


def spaced_for(settings: Settings, sentences: list[Sentence]) -> list[Sentence]:
    """Keeps spaces between all words, unless the model has learnt languages without them."""
    if settings.tag_unit == "part":
        return sentences
    spaced = [dataclasses.replace(sentence, always_spaced=True) for sentence in sentences]
    if places := [a.place for a, b in zip(sentences, spaced, strict=True) if a.text != b.text]:
        logging.warning(
            "%s: the model reads these words with spaces between them, and may miss entities in "
            "text that has none. Fine-tune it on this language to change that.",
            places[0],
        )
    return spaced


def _read(source: Source, options: TableOptions, settings: Settings) -> list[Sentence]:
    """Unknown tags count as misses, as in seqeval and conlleval: a rare I- tag may be new."""
    labels = settings.labels
    sentences = with_model_tags(read_sentences(source, options, tagged=True), labels)
    if unknown := [(s.place, tag) for s in sentences for tag in s.tags or () if tag not in labels]:
        message = "%s: the model has no tag %r. %d such tags count as misses."
        logging.warning(message, *unknown[0], len(unknown))
    return spaced_for(settings, sentences)


def _tag_unit(sentences: Sequence[Sentence], labels: Sequence[str], start: Settings) -> TagUnit:
    """A head that learnt whole words keeps to them, if the entities can be told in words."""
    keeps_head = start.task == "tagging" and (set(start.labels) & set(labels)) - {"O"}
    if not keeps_head or start.tag_unit != "word":
        return "part"
    meanings, is_inside = dict(zip(labels, split_tags(labels), strict=True)), []
    for sentence in sentences:
        words = list(sentence.word_spans())
        matches = [match_numbers(sentence.text, x) for x in (WORD_PATTERN, UNSPACED_PATTERN)]
        for _, first, stop in spans(meanings[tag] for tag in sentence.tags or ()):
            ends = words[first][0], words[stop - 1][1]
            is_inside.append(any(0 < x[end] == x[end + 1] for x in matches for end in ends))
    return "part" if sum(is_inside) > _MOST_ENTITIES_INSIDE_WORDS * len(is_inside) else "word"


def _entities(settings: Settings, sentences: Sequence[Sentence]) -> list[list[Entity]]:
    tags = list({*settings.labels, *(tag for one in sentences for tag in one.tags or ())})
    meanings = dict(zip(tags, split_tags(tags, settings.tag_unit), strict=True))
    return [spans(meanings[tag] for tag in one.tags or ()) for one in sentences]


def _has_outside(settings: Settings) -> bool:
    return ("O", "") in split_tags(settings.labels)


def _tag_decoding(settings: Settings, sentences: Sequence[Sentence]) -> TagDecoding:
    """Viterbi decoding is for entities whose tags have rules, and keep to them."""
    transitions, ids = transition_scores(split_tags(settings.labels)), Scheme(settings.labels).ids
    counts, irregular = Counter[str](), Counter[str]()
    for sentence, entities in zip(sentences, _entities(settings, sentences), strict=True):
        for kind, start, end in entities:
            path = [-1, *(ids[tag] for tag in (sentence.tags or ())[start:end]), -1]
            counts[kind] += 1
            irregular[kind] += bool(transitions[path[:-1], path[1:]].any())
    is_regular = all(x <= 1 + _MOST_IRREGULAR * counts[kind] for kind, x in irregular.items())
    return "viterbi" if is_regular and transitions.any() and _has_outside(settings) else "greedy"


def _check(settings: Settings, sentences: Sequence[Sentence]) -> None:
    if settings.target_recall is not None and not _has_outside(settings):
        raise InputError("--target_recall is for entities, and no word is tagged O. Leave it out.")
    found = zip(sentences, _entities(settings, sentences), strict=True)
    places = [(entity.type, one.place) for one, entities in found for entity in entities]
    counts = Counter(kind for kind, _ in places)
    if rare := [(kind, place) for kind, place in places if counts[kind] == 1]:
        logging.warning(
            "%s: %d of the %d types have only one example, which is too few to learn or to test: "
            "%s. Add examples, or check the spelling.",
            *(rare[0][1], len(rare), len(counts), listing([kind for kind, _ in rare])),
        )
    rows = []
    for one, entities in zip(sentences, _entities(settings, sentences), strict=True):
        at = [0, *itertools.accumulate(map(offset_after, one.words))]
        marked = tuple((x.type, at[x.start], at[x.end]) for x in entities)
        rows.append((visible_key(one.text), marked, one.place))
    warn_of_conflicts(rows)


def _read_training(source: Source, options: TableOptions, hints: LabelHints) -> Dataset[Sentence]:
    sentences = read_sentences(hints.table or source, options, tagged=True)
    if len(tags := sorted({tag for sentence in sentences for tag in sentence.tags or ()})) < 2:
        raise InputError(f"{source} has too few tags to tell apart: {tags}. Add others.")
    labels = labels_of(sentences)
    unit = _tag_unit(sentences, labels, hints.start)
    settings = Settings(task="tagging", labels=labels, tag_unit=unit)
    settings = settings.replace(tag_decoding=_tag_decoding(settings, sentences))
    return Dataset(settings, spaced_for(settings, sentences))


def _checkpoints(data: Dataset[Sentence]) -> DefaultCheckpoints:
    """A model that finds names leans on capitals, and is of no help with parts of speech."""
    english, multilingual = (
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
    )
    if any(one.text != one.text.lower() for one in data.examples):
        english = BERT_NER if _has_outside(data.settings) else "google-bert/bert-base-cased"
    return DefaultCheckpoints(
        english=(english,) * 3,
        multilingual=(multilingual, multilingual, XLM_ROBERTA),
        english_trials=("FacebookAI/roberta-base",),
        multilingual_trials=(XLM_ROBERTA,),
        large_trials=("FacebookAI/roberta-large",),
    )


def _as_row(sentence: Sentence) -> Example:
    place = sentence.id, sentence.line, sentence.source
    spaced = dataclasses.replace(sentence, always_spaced=True).text
    return _Row(sentence.text, None, None, *place, sheet_row=sentence.sheet_row, spaced_text=spaced)


def _key(row: Example) -> Key:
    return key_of(row.spaced_text if isinstance(row, _Row) else row.text)


def _parts_by_text(count: int, *columns: ArrayLike) -> Iterator[tuple[slice, Parts]]:
    rows, starts, ends = map(np.asarray, columns)
    for cut in itertools.starmap(slice, itertools.pairwise(rows.searchsorted(range(count + 1)))):
        yield cut, Parts(starts[cut].tolist(), ends[cut].tolist())


def tag(model: Predictor, sentences: Sequence[Sentence]) -> list[Tagged]:
    """Runs `predict` on each sentence's text, and lines the answer up with its words."""

    def details(decoded: Arrays) -> Iterator[tuple[Parts, np.ndarray]]:
        columns = (decoded[f"_{name}"] for name in OF_PARTS)
        for cut, parts in _parts_by_text(len(decoded["count"]), *columns):
            yield parts, decoded["_logits"][cut]

    answers = predict_with_details(model, list(map(_as_row, sentences)), details)
    return _with_word_tags(model.settings, sentences, [Tagged(x, [], *more) for x, more in answers])


def _with_word_tags(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> list[Tagged]:
    labels, scheme, decoder = settings.labels, Scheme(settings.labels), Decoder(vars(settings))
    return [
        one._replace(tags=scheme.word_tags(sentence, one.parts, part_tags))
        for sentence, one in zip(sentences, tagged, strict=True)
        for part_tags in [[labels[index] for index in decoder.tags(one.logits)]]
    ]


def _with_entities(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> list[Tagged]:
    entities = Decoder(vars(settings)).entities
    return [
        one._replace(result={"entities": entities(sentence.text, *one.parts, one.logits)})
        for sentence, one in zip(sentences, tagged, strict=True)
    ]


def _decoded(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> list[Tagged]:
    decoded = [x._replace(settings=settings) for x in _with_entities(settings, sentences, tagged)]
    return _with_word_tags(settings, sentences, decoded)


def _word_metrics(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> dict[str, Metric]:
    def words(sentence: Sentence, one: Tagged, gold: list[Entity]) -> list[tuple[bool, bool, bool]]:
        entities = (one.parts.overlapping(x["start"], x["end"]) for x in one.result["entities"])
        marked = set(itertools.chain.from_iterable(entities))
        wanted = {word for entity in gold for word in range(entity.start, entity.end)}
        parts = enumerate(itertools.starmap(one.parts.overlapping, sentence.word_spans()))
        return [
            (i in wanted, marked.issuperset(x), not marked.isdisjoint(x)) for i, x in parts if x
        ]

    return word_metrics(map(words, sentences, tagged, _entities(settings, sentences)))


def _word_recall(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> Metric:
    decoded = _with_entities(settings, sentences, tagged)
    return _word_metrics(settings, sentences, decoded)["eval_word_recall"]


def _targets(scheme: Scheme, sentence: Sentence, parts: Parts) -> list[int]:
    """Returns the label of each part, or -1 if the model doesn't have it."""
    return [scheme.ids.get(tag, -1) for tag in scheme.part_tags(sentence, parts)]


def _score(
    settings: Settings, sentences: Sequence[Sentence], tagged: Sequence[Tagged]
) -> EvaluationResults:
    """Entities are compared by their characters. Accuracy counts words, and the loss parts."""
    tags = list({*settings.labels, *(tag for one in sentences for tag in one.tags or ())})
    meanings = dict(zip(tags, split_tags(tags, settings.tag_unit), strict=True))
    scheme, pairs = Scheme(settings.labels), list(zip(sentences, tagged, strict=True))
    found = [
        {Entity(x["label"], x["start"], x["end"]): x for x in one.result["entities"]}
        for one in tagged
    ]
    confident = [[x for x in row if row[x].get("confident")] for row in found]
    is_marked = any("confident" in x for row in found for x in row.values())
    results = score_entities(
        list(map(_as_row, sentences)),
        [gold_entities(sentence, one.parts, meanings) for sentence, one in pairs],
        [{entity: x["score"] for entity, x in row.items()} for row in found],
        sorted({kind for position, kind in split_tags(settings.labels) if position != "O"}),
        confident if is_marked or settings.confidence_threshold is not None else None,
    )
    right = [x == y for s, one in pairs for x, y in zip(s.tags or (), one.tags, strict=True)]
    targets = np.array([x for s, one in pairs for x in _targets(scheme, s, one.parts)], int)
    logits, is_known = np.concatenate([one.logits for one in tagged], dtype=float), targets >= 0
    losses = special.logsumexp(logits[is_known], axis=1) - logits[is_known, targets[is_known]]
    other_metrics = {"eval_accuracy": sum(right) / max(len(right), 1)}
    if is_known.any():
        other_metrics["eval_loss"] = float(losses.mean())
    if settings.target_recall is None:
        return dataclasses.replace(results, other_metrics=other_metrics)

    # What the target costs: the same logits, decoded without the bias that reaches it.
    plain = settings.replace(target_recall=None, recall_bias=None)
    decoder = functools.cache(lambda cost: Decoder(vars(plain.replace(entity_cost=cost))))
    unbiased = [
        one._replace(result={"entities": entities(sentence.text, *one.parts, one.logits)})
        for sentence, one in pairs
        for entities in [decoder((one.settings or settings).entity_cost).entities]
    ]
    without = _word_metrics(plain, sentences, unbiased)
    without["eval_f1"] = _score(plain, sentences, unbiased).main
    other_metrics |= {f"{name}_without_target": x.value for name, x in without.items()}
    other_metrics["target_recall"] = settings.target_recall
    metrics = {**results.metrics, **_word_metrics(settings, sentences, tagged)}
    return dataclasses.replace(results, metrics=metrics, other_metrics=other_metrics)


def _training_chunks(
    pipeline: Pipeline, sentences: Sequence[Sentence], class_weights: str | None
) -> Iterator[tuple[Tensors, Batch]]:
    """Labels each part once: on its first piece, in the window that predicts it."""
    scheme, chunks = Scheme(pipeline.labels), []
    texts = pipeline.to_tensors([sentence.text for sentence in sentences], None)
    for rows, _, (inputs, _, columns) in pipeline.prepared_chunks(texts):
        cuts = _parts_by_text(len(sentences[rows]), *(columns[name] for name in OF_PARTS))
        pairs = zip(sentences[rows], cuts, strict=True)
        targets = [x for sentence, (_, parts) in pairs for x in _targets(scheme, sentence, parts)]
        labels = np.full(inputs["token_ids"].shape, -1, np.int32)
        labels[tuple(columns["places"].numpy().T)] = targets
        chunks.append((inputs, labels))
    size = len(pipeline.labels)
    counts = np.sum([np.bincount(x[x >= 0], minlength=size) for _, x in chunks], axis=0)
    weight_of = np.append(label_weights(class_weights, pipeline.labels, counts), 0)
    for inputs, labels in chunks:
        yield inputs, {"labels": labels.clip(0), "weights": weight_of[labels].astype("float32")}


class _Teacher(Teacher):
    loss = distillation.soft_cross_entropy
    points_at_words = needs_capitals = True

    def ask(self, rows: Sequence[Example]) -> Batch:
        places, logits, first = [], [], 0
        for decoded in self.graph.run(self.graph.tensors_of(rows)):
            places.append(_places(first + decoded["_rows"], decoded["_starts"]))
            logits.append(decoded["_logits"])
            first += len(decoded["count"])
        targets = special.softmax(np.concatenate(logits) / distillation.TEMPERATURE, axis=1)
        return {"places": np.concatenate(places), "targets": targets}

    def targets(self, answers: Batch, first: int, prepared: Prepared) -> Batch:
        """The student learns only those of its parts that start where one of the teacher's does."""
        parts = {name: x.numpy() for name, x in prepared.for_decoding.items()}
        starts = _places(first + parts["rows"], parts["starts"])
        _, ours, theirs = np.intersect1d(starts, answers["places"], return_indices=True)
        weights = np.zeros(prepared.inputs["token_ids"].shape, np.float32)
        targets = np.zeros((*weights.shape, len(self.settings.labels)), np.float16)
        places = tuple(parts["places"][ours].T)
        targets[places], weights[places] = answers["targets"][theirs], 1
        return {"targets": targets, "weights": weights}


def _places(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return (rows.astype(np.int64) << 32) + starts


TAGGING = TaskSpec[Sentence](
    name="tagging",
    pipeline=TaggingPipeline,
    read=_read,
    has_labels=lambda source, options, _: has_tagged_words(source, options),
    as_row=_as_row,
    key=_key,
    answer=tag,
    score=_score,
    report=ReportSpec(
        pipeline_tag="token-classification",
        purpose="finds entities in a text",
        row_noun="text",
        answer_noun="entity",
        label_caption="Labels",
    ),
    read_training=_read_training,
    data_settings=("labels", "tag_unit", "tag_decoding"),
    training_chunks=_training_chunks,
    checkpoints=_checkpoints,
    labels_tokens=True,
    spans=SpanScores(
        of_result=lambda result: result["entities"],
        counts=lambda settings, sentences: list(map(len, _entities(settings, sentences))),
        decoded=_decoded,
        recall=_word_recall,
        entity_costs=(None, 1.0, 2.0),  # A cost keeps a doubtful word from splitting a name.
        check=_check,
    ),
    teacher=_Teacher,
)
RECORDS = (TAGGING,)
