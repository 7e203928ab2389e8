"""Entities in a text, and tags for given words."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Batch
from keras_bert.data.class_weights import label_weights
from keras_bert.data.readers.tagged import read_sentences, with_model_tags
from keras_bert.data.sentences import Parts, Scheme, Sentence, gold_entities
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source
from keras_bert.data.tags import Entity, split_tags
from keras_bert.engines.batching import by_row, resized
from keras_bert.evaluation.entities import entity_metrics, entity_report
from keras_bert.models import losses
from keras_bert.models.tagger import BertTagger
from keras_bert.pipelines.pipeline import (
    Arrays,
    Evaluation,
    Pipeline,
    Prepared,
    Result,
    mean_loss,
)
from keras_bert.text import strings
from keras_bert.text.tensors import Tensors
from keras_bert.text.windows import best_places, sliding_windows

_FIELDS = ("label", "text", "start", "end", "score")
_OF_PARTS = ("rows", "starts", "ends")


class Tagged(NamedTuple):
    """What the model makes of one sentence."""

    result: Result  # As `predict` returns it.
    entities: set[Entity]
    gold: set[Entity]
    tags: list[str]  # Of its words.
    logits: np.ndarray  # [parts, labels]
    parts: Parts


def _parts_by_text(count: int, *columns: Any) -> Iterator[tuple[slice, Parts]]:
    rows, starts, ends = map(np.asarray, columns)
    for own in itertools.starmap(slice, itertools.pairwise(rows.searchsorted(range(count + 1)))):
        yield own, Parts(starts[own].tolist(), ends[own].tolist())


class TaggingPipeline(Pipeline):
    """A part's tag is its first piece's, in the window that gives that piece the most context."""

    model_class = BertTagger

    def prepare(self, texts: Tensors) -> Prepared:
        tokens = self.tokenizer.tokenize(texts["text"])
        windows = sliding_windows(self.vocabulary, tokens.ids, self.max_length)
        firsts = tf.where(tokens.begins_word.values)[:, 0]  # [parts]
        lasts = tf.concat([firsts, [tf.size(tokens.ids.values, tf.int64)]], 0)[1:] - 1
        parts = {
            "places": tf.gather(best_places(windows), firsts),
            "rows": tf.gather(tf.cast(tokens.ids.value_rowids(), tf.int64), firsts),
            "starts": tf.gather(tokens.starts.values, firsts),
            "ends": tf.gather(tokens.ends.values, lasts),
        }
        return Prepared(windows.inputs, windows.text_index, parts)

    def run_batch(self, batch: Tensors, whole: Tensors) -> Tensors:
        return {"logits": resized(self.engine(batch)["logits"], tf.shape(whole["token_ids"])[1])}

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        parts = prepared.for_decoding
        logits = tf.gather_nd(outputs["logits"], parts["places"])
        probabilities = tf.nn.softmax(logits)
        tags = tf.argmax(probabilities, axis=-1)  # [parts]
        prefixes, types = (
            tf.gather(column, tags) for column in zip(*split_tags(self.labels), strict=True)
        )

        # As in `data.tags`, an entity goes on with I- or E- after B- or I- of its type.
        def before(values: tf.Tensor) -> tf.Tensor:
            return tf.concat([tf.zeros([1], values.dtype), values], 0)[:-1]

        continues = (
            (tf.equal(prefixes, "I") | tf.equal(prefixes, "E"))
            & before(tf.equal(prefixes, "B") | tf.equal(prefixes, "I"))
            & tf.equal(types, before(types))
            & tf.equal(parts["rows"], before(parts["rows"]))
        )
        is_inside = tf.not_equal(prefixes, "O")
        is_first = is_inside & ~continues
        entity = tf.where(is_inside, tf.cumsum(tf.cast(is_first, tf.int32)) - 1, -1)
        firsts = tf.where(is_first)[:, 0]  # [entities]

        rows, starts = tf.gather(parts["rows"], firsts), tf.gather(parts["starts"], firsts)
        ends = tf.math.unsorted_segment_max(parts["ends"], entity, tf.size(firsts))
        scores = tf.reduce_max(probabilities, axis=-1)
        found = {
            "label": tf.gather(types, firsts),
            "text": strings.substrings(texts["text"], rows, starts, ends),
            "start": starts,
            "end": ends,
            "score": tf.math.unsorted_segment_mean(scores, entity, tf.size(firsts)),
        }
        unserved = {f"_{name}": parts[name] for name in _OF_PARTS} | {"_logits": logits}
        return by_row(found, rows, tf.size(texts["text"])) | unserved

    def to_results(self, decoded: Arrays) -> list[Result]:
        def entity(label: bytes, text: bytes, *numbers: float) -> Result:
            return dict(zip(_FIELDS, (label.decode(), text.decode(), *numbers), strict=True))

        return [
            {"entities": list(map(entity, *(decoded[f][row, :count].tolist() for f in _FIELDS)))}
            for row, count in enumerate(decoded["count"])
        ]

    def texts_of(self, sentences: Sequence[Sentence]) -> Tensors:
        return self.to_tensors([sentence.text for sentence in sentences], None)

    def tag(self, sentences: Sequence[Sentence]) -> Iterator[Tagged]:
        """Runs `predict` on each sentence's text, and lines the answer up with its words."""
        tags = list({*self.labels, *(tag for one in sentences for tag in one.tags or ())})
        meanings, remaining = dict(zip(tags, split_tags(tags), strict=True)), iter(sentences)
        for decoded in self.run(self.texts_of(sentences)):
            results = self.to_results(decoded)
            cuts = _parts_by_text(len(results), *(decoded[f"_{name}"] for name in _OF_PARTS))
            for result, (own, parts), sentence in zip(results, cuts, remaining, strict=False):
                found = {Entity(x["label"], x["start"], x["end"]) for x in result["entities"]}
                logits = decoded["_logits"][own]
                part_tags = [self.settings.labels[index] for index in logits.argmax(axis=-1)]
                word_tags = self._scheme.word_tags(sentence, parts, part_tags)
                gold = gold_entities(sentence, parts, meanings)
                yield Tagged(result, found, gold, word_tags, logits, parts)

    @functools.cached_property
    def _scheme(self) -> Scheme:
        return Scheme(self.labels)

    def targets_of(self, sentence: Sentence, parts: Parts) -> list[int]:
        """Returns the label of each part, or -1 if the model doesn't have it."""
        return [self._scheme.ids.get(tag, -1) for tag in self._scheme.part_tags(sentence, parts)]

    def score(self, sentences: Sequence[Sentence]) -> Evaluation:
        """Entities are compared by their characters. Accuracy counts words, and the loss parts."""
        tagged = list(self.tag(sentences))
        pairs = list(zip(sentences, tagged, strict=True))
        right = [x == y for s, t in pairs for x, y in zip(s.tags or (), t.tags, strict=True)]
        targets = np.array([x for s, t in pairs for x in self.targets_of(s, t.parts)], np.int32)
        logits, known = np.concatenate([one.logits for one in tagged]), targets >= 0
        loss = mean_loss(losses.cross_entropy(), targets[known], logits[known]) if any(known) else 0
        common = {"eval_loss": loss, "eval_examples": len(sentences)}
        common["eval_accuracy"] = sum(right) / max(len(right), 1)
        compared = [one.gold for one in tagged], [one.entities for one in tagged]
        return Evaluation(common | entity_metrics(*compared), entity_report(*compared))

    @staticmethod
    def read_labelled(path: Source, options: TableOptions, settings: Settings) -> list[Sentence]:
        """Unknown tags count as misses, as in seqeval and conlleval: a rare I- tag may be new."""
        labels = settings.labels
        sentences = with_model_tags(read_sentences(path, options, tagged=True), labels)
        if unknown := [
            (s.place, tag) for s in sentences for tag in s.tags or () if tag not in labels
        ]:
            place, tag = unknown[0]
            message = "%s: the model has no tag %r. %d such tags count as misses."
            logging.warning(message, place, tag, len(unknown))
        return sentences

    def training_chunks(
        self, examples: Sequence[Sentence], class_weights: str | None
    ) -> Iterator[tuple[Tensors, Batch]]:
        """Labels each part once: on its first piece, in the window that predicts it."""
        chunks = []
        for rows, _, (inputs, _, found) in self.prepared_chunks(self.texts_of(examples)):
            cuts = _parts_by_text(len(examples[rows]), *(found[name] for name in _OF_PARTS))
            pairs = zip(examples[rows], cuts, strict=True)
            targets = [
                x for sentence, (_, parts) in pairs for x in self.targets_of(sentence, parts)
            ]
            labels = np.full(inputs["token_ids"].shape, -1, np.int32)
            labels[tuple(found["places"].numpy().T)] = targets
            chunks.append((inputs, labels))
        counts: Any = sum(np.bincount(x[x >= 0], minlength=len(self.labels)) for _, x in chunks)
        weight_of = np.append(label_weights(class_weights, self.labels, counts), 0)
        for inputs, labels in chunks:
            yield inputs, {"labels": labels.clip(0), "weights": weight_of[labels].astype("float32")}
