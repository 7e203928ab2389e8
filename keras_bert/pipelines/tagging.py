"""Entities in a text, and tags for given words."""

import tensorflow as tf

from keras_bert.data.tags import split_tags
from keras_bert.engines.batching import by_row, resized
from keras_bert.models.fine_tuning import BertTagger
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result
from keras_bert.text import strings
from keras_bert.text.sequences import best_places, sliding_windows
from keras_bert.text.tensors import Tensors

_FIELDS = ("label", "text", "start", "end", "score")
OF_PARTS = ("rows", "starts", "ends")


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
        unserved = {f"_{name}": parts[name] for name in OF_PARTS} | {"_logits": logits}
        return by_row(found, rows, tf.size(texts["text"])) | unserved

    def to_results(self, decoded: Arrays) -> list[Result]:
        def entity(label: bytes, text: bytes, *numbers: float) -> Result:
            return dict(zip(_FIELDS, (label.decode(), text.decode(), *numbers), strict=True))

        return [
            {"entities": list(map(entity, *(decoded[f][row, :count].tolist() for f in _FIELDS)))}
            for row, count in enumerate(decoded["count"])
        ]


PIPELINE = TaggingPipeline
