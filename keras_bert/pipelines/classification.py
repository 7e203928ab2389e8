"""Labels or a score for a text or a pair."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Batch
from keras_bert.data.class_weights import example_weights
from keras_bert.data.readers.texts import Example, check_labels, read_labelled
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source
from keras_bert.evaluation import classification as metrics
from keras_bert.models import losses
from keras_bert.models.classifier import BertClassifier
from keras_bert.pipelines import whole_texts
from keras_bert.pipelines.pipeline import (
    Arrays,
    Evaluation,
    Pipeline,
    Prepared,
    Result,
    joined,
    mean_loss,
)
from keras_bert.text import strings
from keras_bert.text.tensors import Tensors

_PAIR = ("text", "text_pair")


class ClassificationPipeline(Pipeline):
    model_class = BertClassifier

    @property
    def pairs(self) -> bool | None:
        return self.settings.pairs

    @property
    def picks_one_label(self) -> bool:
        return self.settings.problem_type == "single_label"

    def to_tensors(self, texts: Any, text_pairs: Any) -> Tensors:
        given = [strings.to_tensor(part) for part in (texts, text_pairs) if part is not None]
        pairs = self.settings.pairs
        return self.named(given, _PAIR[: len(given) if pairs is None else 1 + pairs])

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        names = _PAIR if self.settings.pairs else _PAIR[:1]
        return {name: tf.TensorSpec([None], tf.string, name) for name in names}

    def prepare(self, texts: Tensors) -> Prepared:
        if "text_pair" in texts:
            return whole_texts.prepare_pairs(
                self, *(self.tokenizer.encode(texts[n]) for n in _PAIR)
            )
        return whole_texts.prepare_single(self, texts["text"])

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        logits = whole_texts.mean_of_windows(outputs["logits"], prepared)  # [texts, labels]
        if self.settings.problem_type == "regression":
            is_squashed = self.settings.score_activation == "sigmoid"
            return {
                "_logits": logits,
                "score": (tf.sigmoid(logits) if is_squashed else logits)[:, 0],
            }
        names = tf.constant(self.labels)
        decoded = {"_logits": logits, "class_names": tf.tile(names[None], [tf.shape(logits)[0], 1])}
        if self.settings.problem_type == "multi_label":
            scores = tf.sigmoid(logits)
            chosen = scores > self._thresholds
            decoded |= {"chosen": chosen} if self.settings.label_thresholds else {}
            # That every label is rightly given or left out.
            confidence = tf.reduce_prod(tf.where(chosen, scores, 1 - scores), axis=-1)
        else:
            scores = tf.nn.softmax(logits)
            decoded["label"] = tf.gather(names, tf.argmax(logits, axis=-1))
            confidence = tf.reduce_max(scores, axis=-1)
        if self.settings.confidence_threshold is not None:
            decoded["confident"] = confidence >= self.settings.confidence_threshold
        return decoded | {"scores": scores}

    @property
    def _thresholds(self) -> np.ndarray:
        stored = self.settings.label_thresholds or {}
        return np.array([stored.get(label, 0.5) for label in self.labels], np.float32)

    def to_results(self, decoded: Arrays) -> list[Result]:
        if "score" in decoded:
            return [{"score": score} for score in decoded["score"].tolist()]
        labels = self.labels
        columns: dict[str, list[Any]] = {}
        if "label" in decoded:
            columns["label"] = [label.decode() for label in decoded["label"]]
        else:
            chosen = decoded.get("chosen", decoded["scores"] > 0.5)
            columns["labels"] = [list(itertools.compress(labels, row)) for row in chosen]
        columns["scores"] = [dict(zip(labels, x, strict=True)) for x in decoded["scores"].tolist()]
        if "confident" in decoded:
            columns["confident"] = decoded["confident"].tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def best_results(self, texts: Tensors, count: int) -> list[Result]:
        if self.settings.problem_type == "regression":
            return super().best_results(texts, count)
        return [
            result | {"scores": dict(Counter(result["scores"]).most_common(count))}
            for result in self.results(texts)
        ]

    def texts_of(self, examples: Sequence[Example]) -> Tensors:
        pairs = [example.text_pair for example in examples]
        return self.to_tensors([e.text for e in examples], None if None in pairs else pairs)

    def score(self, examples: Sequence[Example]) -> Evaluation:
        problem_type, targets = self.settings.problem_type, targets_of(examples, self.settings)
        logits = joined(self.run(self.texts_of(examples)), "_logits")
        loss = mean_loss(losses.of_problem(problem_type), targets, logits)
        common = {"eval_loss": loss, "eval_examples": len(examples)}
        if problem_type == "regression":
            return Evaluation(common | metrics.regression_metrics(targets, logits))
        if problem_type == "multi_label":
            predicted = tf.sigmoid(logits).numpy() > self._thresholds
            scores = metrics.multi_label_metrics(targets, predicted)
        else:
            predicted = logits.argmax(axis=-1)
            scores = metrics.single_label_metrics(targets, predicted, self.labels)
            if len(set(predicted)) == 1 < len(set(targets)):
                logging.warning(
                    "The model predicts %r for every example.", self.labels[predicted[0]]
                )
        return Evaluation(common | scores, metrics.class_report(targets, predicted, self.labels))

    @staticmethod
    def read_labelled(path: Source, options: TableOptions, settings: Settings) -> list[Example]:
        """Refuses a label that the model doesn't have."""
        kind = settings.problem_type
        examples = read_labelled(path, options, problem_type=kind, pair=settings.pairs)
        if kind != "regression":
            check_labels(examples, settings.labels, path)
        return examples

    def training_chunks(
        self, examples: Sequence[Example], class_weights: str | None
    ) -> Iterator[tuple[Tensors, Batch]]:
        """With windows, each one is an example that has its text's label."""
        targets = targets_of(examples, self.settings)
        weights = example_weights(class_weights, self.labels, targets)
        for chunk, _, prepared in self.prepared_chunks(self.texts_of(examples)):
            rows = chunk.start + prepared.text_index.numpy()
            yield prepared.inputs, {"labels": targets[rows], "weights": weights[rows]}


def targets_of(examples: Sequence[Example], settings: Settings) -> np.ndarray:
    gold: list[Any] = [example.label for example in examples]
    if settings.problem_type == "regression":
        return np.array(gold, np.float32)
    if settings.problem_type == "multi_label":
        return np.array([[label in row for label in settings.labels] for row in gold], np.float32)
    ids = {label: index for index, label in enumerate(settings.labels)}
    return np.array([ids[label] for label in gold], np.int32)
