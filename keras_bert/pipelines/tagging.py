"""Named-entity recognition (NER) and other token classification: from text to entities."""

import re

import tensorflow as tf

from keras_bert.checkpoints.settings import TagUnit
from keras_bert.engines.batching import by_row, resized
from keras_bert.engines.engine import Forward
from keras_bert.lite.entities import Decoder
from keras_bert.lite.tags import UNSPACED_PATTERN, WORD_PATTERN
from keras_bert.models.fine_tuning import BertTagger
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Result
from keras_bert.pipelines.scores import rated
from keras_bert.pipelines.viterbi import viterbi
from keras_bert.text import strings
from keras_bert.text.sequences import best_places, sliding_windows
from keras_bert.text.tensors import Tensors, Tokens, shifted

_MARK = "\x01"
_FIELDS = ("label", "text", "start", "end", "score", "confident")
OF_PARTS = ("rows", "starts", "ends")


def _match_numbers(texts: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Does what `lite.tags.match_numbers` does, for all texts in a row. Also returns their starts.

    RE2 gives no offsets, so each match is put between two marks, and the marks are counted:

        text    a   U . N .   b
        marks   0 0 1 1 1 1 2 2     an odd count is inside a match
    """
    unmarked = tf.strings.regex_replace(strings.valid_utf8(texts), _MARK, "\x02")
    groups = [rf"\{number}" for number in range(1, re.compile(pattern).groups + 1)]
    rewrite = _MARK + "".join(groups[::2]) + _MARK + "".join(groups[1::2])
    codes, _ = strings.code_points(tf.strings.regex_replace(unmarked, pattern, rewrite))
    is_mark = tf.equal(codes, ord(_MARK))
    counts = tf.cumsum(tf.cast(is_mark, tf.int32))[~is_mark]  # [characters]
    return tf.pad(counts * (counts % 2), [[1, 1]]), strings.code_points(texts)[1]


def _begins_unit(texts: tf.Tensor, tokens: Tokens, unit: TagUnit) -> tf.Tensor:
    """Returns whether each piece is the first of a unit that gets a tag, as `lite.tags` defines."""
    begins = tokens.begins_word.values  # [pieces]
    if unit == "spaced_part":
        return begins
    matches, text_starts = _match_numbers(
        texts, WORD_PATTERN if unit == "word" else UNSPACED_PATTERN
    )
    rows = tf.cast(tokens.ids.value_rowids(), tf.int32)
    starts, ends = (x.values + tf.gather(text_starts, rows) for x in (tokens.starts, tokens.ends))
    at_previous = tf.gather(matches, starts)  # The match that has the character before the piece.
    if unit == "word":
        is_inside = (at_previous > 0) & tf.equal(at_previous, tf.gather(matches, ends))
        return begins & ~(is_inside & tf.equal(rows + 1, shifted(rows + 1)))
    # Byte-level BPE may spell one character in several pieces, of which only the first is new.
    is_new = (shifted(starts) < starts) & (shifted(ends) <= starts) & (starts < ends)
    return begins | (is_new & (at_previous + tf.gather(matches, starts + 1) > 0))


class TaggingPipeline(Pipeline):
    """Cuts a text into the parts that `tag_unit` defines, and joins their tags into entities.

    A part's tag is its first piece's, in the window that gives that piece the most context.
    """

    model_class = BertTagger

    @property
    def gives_confidence(self) -> bool:
        return True

    def prepare(self, texts: Tensors) -> Prepared:
        tokens = self.tokenizer.tokenize(texts["text"])
        windows = sliding_windows(self.vocabulary, tokens.ids, self.max_length)
        firsts = tf.where(_begins_unit(texts["text"], tokens, self.settings.tag_unit))[:, 0]
        lasts = tf.concat([firsts, [tf.size(tokens.ids.values, tf.int64)]], 0)[1:] - 1
        parts = {
            "places": tf.gather(best_places(windows), firsts),
            "rows": tf.gather(tf.cast(tokens.ids.value_rowids(), tf.int64), firsts),
            "starts": tf.gather(tokens.starts.values, firsts),
            "ends": tf.gather(tokens.ends.values, lasts),
        }
        return Prepared(windows.inputs, windows.text_index, parts)

    def run_batch(self, engine: Forward, batch: Tensors, whole: Tensors) -> Tensors:
        return {"logits": resized(engine(batch)["logits"], tf.shape(whole["token_ids"])[1])}

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        parts = prepared.for_decoding
        logits = tf.gather_nd(outputs["logits"], parts["places"])
        probabilities, decoder = tf.nn.softmax(logits), Decoder(vars(self.settings))
        if decoder.transitions is None:
            tags = tf.argmax(logits + decoder.bias, axis=-1)  # [parts]
        else:
            tags = viterbi(logits + decoder.bias, parts["rows"], decoder.transitions)
        prefixes, types = (tf.gather(x, tags) for x in zip(*decoder.meanings, strict=True))

        # As in `data.tags`, an entity continues with I- or E- after B- or I- of its type.
        continues = (
            (tf.equal(prefixes, "I") | tf.equal(prefixes, "E"))
            & shifted(tf.equal(prefixes, "B") | tf.equal(prefixes, "I"))
            & tf.equal(types, shifted(types))
            & tf.equal(parts["rows"], shifted(parts["rows"]))
        )
        is_inside = tf.not_equal(prefixes, "O")
        is_first = is_inside & ~continues
        entity = tf.where(is_inside, tf.cumsum(tf.cast(is_first, tf.int32)) - 1, -1)
        firsts = tf.where(is_first)[:, 0]  # [entities]

        rows, starts = tf.gather(parts["rows"], firsts), tf.gather(parts["starts"], firsts)
        ends = tf.math.unsorted_segment_max(parts["ends"], entity, tf.size(firsts))
        # An entity is only as right as its weakest tag, so that is what gets calibrated.
        scores, combine = (
            tf.gather(probabilities, tags, batch_dims=1),
            tf.math.unsorted_segment_mean,
        )
        if self.settings.score_calibration:
            combine = tf.math.unsorted_segment_min
        entities = {
            "label": tf.gather(types, firsts),
            "text": strings.substrings(texts["text"], rows, starts, ends),
            "start": starts,
            "end": ends,
            **rated(combine(scores, entity, tf.size(firsts)), self.settings),
        }
        unserved = {f"_{name}": parts[name] for name in OF_PARTS} | {"_logits": logits}
        return by_row(entities, rows, tf.size(texts["text"])) | unserved

    def to_results(self, decoded: Arrays) -> list[Result]:
        fields = [name for name in _FIELDS if name in decoded]

        def entity(label: bytes, text: bytes, *numbers: float) -> Result:
            return dict(zip(fields, (label.decode(), text.decode(), *numbers), strict=True))

        return [
            {"entities": list(map(entity, *(decoded[f][row, :count].tolist() for f in fields)))}
            for row, count in enumerate(decoded["count"])
        ]


PIPELINE = TaggingPipeline
