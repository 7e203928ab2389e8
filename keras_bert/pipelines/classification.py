"""Labels or a score for a text or a pair."""

import functools
import itertools
from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.lite.explanation import Explainer
from keras_bert.lite.model import as_texts, joined_columns
from keras_bert.models.fine_tuning import BertClassifier
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result, Texts, lite_errors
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

    @property
    def gives_confidence(self) -> bool:
        return self.settings.problem_type != "regression"

    def explain(
        self, texts: Texts, text_pairs: Texts | None = None, *, label: str | None = None
    ) -> list[Result]:
        explainer = Explainer(
            predict=self.predict,
            labels=self.labels,
            count_tokens=lambda text: len(self.tokenizer.encode([text]).values),
            room=functools.partial(self.vocabulary.template.room, self.max_length),
            long_text=self.settings.long_text,
        )
        with lite_errors():
            first, *second = map(as_texts, self.to_tensors(texts, text_pairs).values())
            return explainer.explain(first, second[0] if second else None, label)

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        if model.settings.scope_threshold is None:
            return {"logits": model(inputs, training=False)}
        logits, vectors = model.logits_and_topic(inputs)
        return {"logits": logits, "scope_score": model.scope(vectors)}

    @classmethod
    def transformers_outputs(cls, model: PretrainedModel, inputs: Tensors) -> Tensors:
        return {"logits": model(inputs, training=False)}

    def to_tensors(self, texts: Texts, text_pairs: Texts | None) -> Tensors:
        with lite_errors():
            texts = joined_columns(texts, self.settings.text_columns)
        given = [strings.to_tensor(part) for part in (texts, text_pairs) if part is not None]
        pairs = self.settings.pairs
        return self.named(given, _PAIR[: len(given) if pairs is None else 1 + pairs])

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        names = _PAIR if self.settings.pairs else _PAIR[:1]
        return {name: tf.TensorSpec([None], tf.string, name) for name in names}

    def prepare(self, texts: Tensors) -> Prepared:
        if "text_pair" in texts:
            return self.prepare_pairs(*(self.tokenizer.encode(texts[name]) for name in _PAIR))
        return self.prepare_single(texts["text"])

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        logits = prepared.mean_of_windows(outputs["logits"])  # [texts, labels]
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
        if self.settings.scope_threshold is not None:
            closeness = prepared.mean_of_windows(outputs["scope_score"])[:, 0]
            decoded["in_scope"] = closeness >= self.settings.scope_threshold
        if self.settings.confidence_threshold is not None:
            is_sure = confidence >= self.settings.confidence_threshold
            decoded["confident"] = is_sure & decoded.get("in_scope", True)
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
        columns |= {x: decoded[x].tolist() for x in ("in_scope", "confident") if x in decoded}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def best_results(self, texts: Tensors, count: int) -> list[Result]:
        if self.settings.problem_type == "regression":
            return super().best_results(texts, count)
        return [
            result | {"scores": dict(Counter(result["scores"]).most_common(count))}
            for result in self.results(texts)
        ]


PIPELINE = ClassificationPipeline
