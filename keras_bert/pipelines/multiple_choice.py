"""The best of several endings for a text."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.models.fine_tuning import BertMultipleChoice
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result, Texts
from keras_bert.text import strings
from keras_bert.text.tensors import Tensors


class MultipleChoicePipeline(Pipeline):
    model_class = BertMultipleChoice
    text_inputs = ("text", "endings")

    def predict(
        self, texts: Texts, text_pairs: Any = None, *, top_k: int | None = None
    ) -> list[Result]:
        """`text_pairs` holds a list of endings for each text, as many as that text has."""
        contexts = strings.to_tensor(texts).numpy()
        endings = _as_lists(text_pairs, len(contexts))
        results: dict[int, Result] = {}
        for count in sorted({len(row) for row in endings}):
            rows = [index for index, row in enumerate(endings) if len(row) == count]
            chosen = super().predict(contexts[rows], [endings[row] for row in rows], top_k=top_k)
            results.update(zip(rows, chosen, strict=True))
        return [results[index] for index in range(len(contexts))]

    def to_tensors(self, texts: Texts, text_pairs: Any) -> Tensors:
        endings = strings.to_tensor([ending for row in text_pairs for ending in row])
        return self.named([strings.to_tensor(texts), tf.reshape(endings, [len(text_pairs), -1])])

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        return super().text_specs() | {"endings": tf.TensorSpec([None, None], tf.string, "endings")}

    def prepare(self, texts: Tensors) -> Prepared:
        rows, choices = tf.unstack(tf.shape(texts["endings"]))
        text_index = tf.range(rows * choices) // choices
        # Cut before copying, so that a long text isn't held once for each ending.
        contexts = tf.gather(self.tokenizer.encode(texts["text"])[:, : self.max_length], text_index)
        endings = self.tokenizer.encode(tf.reshape(texts["endings"], [-1]))
        return self.prepare_pairs(contexts, endings, text_index)

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        logits = tf.reshape(outputs["logits"], tf.shape(texts["endings"]))  # [texts, choices]
        choice = tf.argmax(logits, axis=-1, output_type=tf.int32)
        return {"choice": choice, "scores": tf.nn.softmax(logits)}

    def to_results(self, decoded: Arrays) -> list[Result]:
        rows = zip(decoded["choice"].tolist(), decoded["scores"].tolist(), strict=True)
        return [{"choice": choice, "scores": scores} for choice, scores in rows]

    def sample_inputs(self, texts: Sequence[str]) -> Tensors:
        return self.to_tensors(texts, [(other, "That was all.") for other in reversed(texts)])


def _as_lists(endings: Any, count: int) -> list[Any]:
    rows = [] if endings is None else list(endings.numpy() if tf.is_tensor(endings) else endings)
    if len(rows) != count or any(isinstance(row, str | bytes) or not len(row) for row in rows):
        raise InputError("Pass a list of endings for each text: predict(texts, [[a, b], ...]).")
    return rows


PIPELINE = MultipleChoicePipeline
