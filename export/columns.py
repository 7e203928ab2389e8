"""A SavedModel's inputs, for a model whose text is several columns."""

import re
from collections.abc import Sequence

import tensorflow as tf

from keras_bert.data.tables.header import fold
from keras_bert.lite.model import COLUMN_SEPARATOR
from keras_bert.text.tensors import Tensors


class TextColumns:
    """Puts an input for each column in the place of `text`. With no columns, it changes nothing."""

    def __init__(self, columns: Sequence[str]) -> None:
        names = [fold(column) for column in columns]
        # TensorFlow would rewrite any other name.
        is_plain = all(re.fullmatch("[a-z][a-z0-9_]*", name) for name in names)
        is_free = len({*names, "text_pair"}) > len(names)
        numbered = [f"text_{place}" for place in range(1, len(names) + 1)]
        self.names = (names if is_plain and is_free else numbered) or ["text"]

    def specs(self, specs: dict[str, tf.TensorSpec]) -> dict[str, tf.TensorSpec]:
        if not self.names[1:]:
            return specs
        own = {name: tf.TensorSpec([None], tf.string, name) for name in self.names}
        return own | {name: spec for name, spec in specs.items() if name != "text"}

    def joined(self, inputs: Tensors) -> Tensors:
        if not self.names[1:]:
            return inputs
        text = tf.strings.join([inputs[name] for name in self.names], COLUMN_SEPARATOR)
        return {"text": text} | {name: x for name, x in inputs.items() if name not in self.names}

    def split(self, texts: Tensors) -> Tensors:
        """Gives each column a line of the text, and the last one the rest."""
        if not self.names[1:]:
            return texts
        separator, gaps = COLUMN_SEPARATOR.encode(), len(self.names) - 1
        rows = [text.split(separator, gaps) + [b""] * gaps for text in texts["text"].numpy()]
        own = [tf.constant([row[place] for row in rows], tf.string) for place in range(gaps + 1)]
        others = {name: x for name, x in texts.items() if name != "text"}
        return dict(zip(self.names, own, strict=True)) | others
