"""The span of a context that answers a question (sections 4.2 and 4.3 of the paper)."""

from collections.abc import Sequence

import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.engines.batching import resized
from keras_bert.engines.engine import Forward
from keras_bert.models.fine_tuning import BertQuestionAnswerer
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result
from keras_bert.pipelines.scores import rated
from keras_bert.text import sequences, strings
from keras_bert.text.sequences import sliding_windows
from keras_bert.text.tensors import Tensors

# The logit of a position that can't be part of an answer.
_IMPOSSIBLE = -1e9


def best_spans(
    start_logits: tf.Tensor, end_logits: tf.Tensor, max_length: int, count: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the score, first and last position of each window's best spans: [windows, count]."""
    windows, length = tf.unstack(tf.shape(start_logits))
    lasts = tf.range(length)[:, None] + tf.range(max_length)  # [first, size]
    end_logits = tf.pad(end_logits, [[0, 0], [0, max_length]], constant_values=_IMPOSSIBLE)
    scores = start_logits[:, :, None] + tf.gather(end_logits, lasts, axis=1)
    count = tf.minimum(count, length * max_length)
    scores, spans = tf.math.top_k(tf.reshape(scores, [windows, length * max_length]), count)
    firsts = spans // max_length
    return scores, firsts, tf.minimum(firsts + spans % max_length, length - 1)


class QuestionAnsweringPipeline(Pipeline):
    model_class = BertQuestionAnswerer
    text_inputs = ("question", "context")
    default_length = 384

    @property
    def gives_confidence(self) -> bool:
        return True

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        return model(inputs, training=False)

    def prepare(self, texts: Tensors) -> Prepared:
        # A question leaves at least a quarter of the window to the context.
        budget = min(
            self.settings.max_query_length,
            3 * self.vocabulary.template.room(self.max_length, 2) // 4,
        )
        question = self.tokenizer.encode(texts["question"])
        context = self.tokenizer.tokenize(texts["context"])
        windows = sliding_windows(
            self.vocabulary,
            context.ids,
            self.max_length,
            self.settings.doc_stride,
            prefix=sequences.truncate(question, budget),
        )

        def in_windows(offsets: tf.RaggedTensor) -> tf.Tensor:
            return tf.gather(tf.pad(offsets.values, [[1, 0]]), windows.token_index + 1)

        for_decoding = {  # [windows, length]
            "token_index": windows.token_index,
            "may_start": windows.is_best,
            "starts": in_windows(context.starts),
            "ends": in_windows(context.ends),
        }
        for_decoding["truncated"] = tf.math.count_nonzero(question.row_lengths() > budget)
        return Prepared(windows.inputs, windows.text_index, for_decoding)

    def run_batch(self, engine: Forward, batch: Tensors, whole: Tensors) -> Tensors:
        length = tf.shape(whole["token_ids"])[1]
        return {name: resized(logits, length) for name, logits in engine(batch).items()}

    def decode(
        self, texts: Tensors, prepared: Prepared, outputs: Tensors, candidates: int = 1
    ) -> Tensors:
        """`candidates` is how many spans are kept from each window."""
        for_decoding, text_index = prepared.for_decoding, prepared.text_index
        start_logits, end_logits = outputs["start_logits"], outputs["end_logits"]
        is_context = for_decoding["token_index"] >= 0
        scores, firsts, lasts = best_spans(
            tf.where(for_decoding["may_start"], start_logits, _IMPOSSIBLE),
            tf.where(is_context, end_logits, _IMPOSSIBLE),
            self.settings.max_answer_length,
            candidates,
        )
        starts = tf.gather(for_decoding["starts"], firsts, batch_dims=1)  # [windows, candidates]
        ends = tf.gather(for_decoding["ends"], lasts, batch_dims=1)

        null_scores = start_logits[:, 0] + end_logits[:, 0]  # [windows]
        best = _first_best(scores[:, 0], text_index)
        least_null = _first_best(-null_scores, text_index)
        best_score, null_score = tf.gather(scores[:, 0], best), tf.gather(null_scores, least_null)
        has_span = best_score > _IMPOSSIBLE / 2
        null_odds = null_score - tf.where(has_span, best_score, null_score)
        threshold = self.settings.null_threshold
        is_answered = has_span if threshold is None else has_span & (null_odds <= threshold)

        # The score is P(start) * P(end), among a window's context and its [CLS].
        is_choice = is_context | tf.equal(tf.range(tf.shape(is_context)[1]), 0)
        totals = sum(
            tf.reduce_logsumexp(tf.where(is_choice, logits, _IMPOSSIBLE), axis=1)
            for logits in (start_logits, end_logits)
        )
        chosen = tf.where(is_answered, best, least_null)
        log_score = tf.where(is_answered, best_score, null_score) - tf.gather(totals, chosen)
        start, end = (tf.where(is_answered, tf.gather(x[:, 0], best), 0) for x in (starts, ends))
        return {
            "answer": strings.substrings(texts["context"], tf.range(tf.size(best)), start, end),
            "start": start,
            "end": end,
            **rated(tf.exp(log_score), self.settings),
            "_null_odds": null_odds,
            "_null": tf.gather(tf.stack([start_logits[:, 0], end_logits[:, 0]], 1), least_null),
            "_text_index": text_index,
            "_is_span": scores > _IMPOSSIBLE / 2,
            "_starts": starts,
            "_ends": ends,
            "_start_logits": tf.gather(start_logits, firsts, batch_dims=1),
            "_end_logits": tf.gather(end_logits, lasts, batch_dims=1),
        }

    def to_results(self, decoded: Arrays) -> list[Result]:
        names = [name for name in ("start", "end", "score", "confident") if name in decoded]
        rows = zip(decoded["answer"], *(decoded[name].tolist() for name in names), strict=True)
        return [{"answer": x.decode(), **dict(zip(names, rest, strict=True))} for x, *rest in rows]

    def sample_inputs(self, texts: Sequence[str]) -> Tensors:
        questions = ["What happened?", "Where is it?", "When was that?"] * len(texts)
        return self.to_tensors(questions[: len(texts)], texts)


def _first_best(scores: tf.Tensor, text_index: tf.Tensor) -> tf.Tensor:
    """Returns each text's highest-scoring window, or the first of equals."""
    is_beaten = scores < tf.gather(tf.math.segment_max(scores, text_index), text_index)
    windows = tf.size(scores)
    return tf.math.segment_min(tf.where(is_beaten, windows, tf.range(windows)), text_index)


PIPELINE = QuestionAnsweringPipeline
