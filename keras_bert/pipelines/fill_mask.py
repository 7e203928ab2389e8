"""The likeliest tokens for each `[MASK]` in a text."""

import copy
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.engines.batching import by_row, resized, widened
from keras_bert.engines.engine import Forward
from keras_bert.models.pretrainer import BertPretrainer
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result
from keras_bert.text.sequences import best_places, sliding_windows
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors


class FillMaskPipeline(Pipeline):
    model_class = BertPretrainer
    takes_any_model = answers_with_tokens = True
    id_inputs = (*TOKEN_INPUTS, "mask_positions")
    candidates = 5  # For each mask.

    @classmethod
    def trained_model(cls, checkpoint: Checkpoint, **arguments: Any) -> PretrainedModel:
        has_head = checkpoint.has_pooler and checkpoint.count_outputs("fill_mask", "next_sentence")
        return super().trained_model(checkpoint, **{"next_sentence": bool(has_head)} | arguments)

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        return {"logits": model(inputs, training=False)["masked_lm_logits"]}

    @classmethod
    def transformers_outputs(cls, model: PretrainedModel, inputs: Tensors) -> Tensors:
        positions = tf.cumsum(tf.ones_like(inputs["token_ids"]), axis=1, exclusive=True)
        return cls.forward(model, inputs | {"mask_positions": positions})

    def prepare(self, texts: Tensors) -> Prepared:
        ids = self.tokenizer.tokenize(texts["text"], keep_mask=True).ids
        windows = sliding_windows(self.vocabulary, ids, self.max_length)
        is_mask = windows.is_best & tf.equal(windows.inputs["token_ids"], self.vocabulary.mask_id)
        places = tf.where(is_mask)
        positions = by_row({"at": places[:, 1]}, places[:, 0], tf.size(windows.text_index))["at"]
        inputs = windows.inputs | {"mask_positions": widened(tf.cast(positions, tf.int32), 1)}

        masks = tf.where(tf.equal(ids.values, self.vocabulary.mask_id))[:, 0]
        places = tf.gather(best_places(windows), masks)  # [masks, 2]
        numbers = tf.cumsum(tf.cast(is_mask, tf.int64), axis=1, exclusive=True)
        for_decoding = {
            "slots": tf.stack([places[:, 0], tf.gather_nd(numbers, places)], axis=1),
            "rows": tf.gather(tf.cast(ids.value_rowids(), tf.int64), masks),
        }
        return Prepared(inputs, windows.text_index, for_decoding)

    def work_of_rows(self, prepared: Prepared) -> Tensors:
        work = super().work_of_rows(prepared)
        rows = tf.cast(prepared.for_decoding["rows"], tf.int32)
        return work | {"masks": tf.math.bincount(rows, minlength=tf.size(work["windows"]))}

    def run_batch(self, engine: Forward, batch: Tensors, whole: Tensors) -> Tensors:
        """Keeps the best candidates alone, as a vocabulary's logits for each mask are large."""
        positions = batch["mask_positions"]
        most = tf.reduce_max(tf.math.count_nonzero(positions, axis=1, dtype=tf.int32))
        outputs = engine(batch | {"mask_positions": positions[:, : tf.maximum(most, 1)]})
        known = tf.nn.softmax(outputs["logits"])[:, :, : len(self.vocabulary)]
        scores, ids = tf.math.top_k(known, min(self.candidates, len(self.vocabulary)))
        masks = tf.shape(whole["mask_positions"])[1]
        return {"scores": resized(scores, masks), "ids": resized(ids, masks)}

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        slots = prepared.for_decoding["slots"]
        found = {
            "token": tf.gather(
                self.vocabulary.readable_tokens, tf.gather_nd(outputs["ids"], slots)
            ),
            "score": tf.gather_nd(outputs["scores"], slots),
        }
        return by_row(found, prepared.for_decoding["rows"], tf.size(texts["text"]))

    def to_results(self, decoded: Arrays) -> list[Result]:
        def candidates(tokens: list[bytes], scores: list[float]) -> list[Result]:
            return [{"token": t.decode(), "score": p} for t, p in zip(tokens, scores, strict=True)]

        rows = zip(decoded["token"], decoded["score"], decoded["count"], strict=True)
        return [
            {"masks": list(map(candidates, tokens[:count].tolist(), scores[:count].tolist()))}
            for tokens, scores, count in rows
        ]

    def best_results(self, texts: Tensors, count: int) -> list[Result]:
        other = copy.copy(self)  # Threads may share this one.
        other.candidates = count
        return other.results(texts)

    def sample_inputs(self, texts: Sequence[str]) -> Tensors:
        return self.to_tensors([text.replace(" ", " [MASK] ", 1) for text in texts], None)


PIPELINE = FillMaskPipeline
