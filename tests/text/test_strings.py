import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io.text_files import MAX_TEXT_BYTES
from keras_bert.text import strings


@pytest.mark.parametrize(
    "form",
    [
        *(list, tuple, iter, np.array, tf.constant, pa.array),
        lambda texts: pd.Series(texts, index=[7, 3]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pa.table({"text": texts})["text"],
        lambda texts: tf.constant(texts)[:, None],
    ],
)
def test_any_sequence_of_texts_becomes_a_tensor(form):
    assert strings.to_tensor(form(["a", "é"])).numpy().tolist() == [b"a", "é".encode()]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [([], []), ("ab", [b"ab"]), ([b"\xff\0"], [b"\xff\0"]), (["\ud800"], ["\ufffd".encode()])],
)
def test_odd_texts_keep_their_count_and_length(texts, expected):
    assert strings.to_tensor(texts).numpy().tolist() == expected


@pytest.mark.parametrize("text", [None, 1.5, ["nested"]])
def test_what_is_no_text_is_refused_with_its_index(text):
    with pytest.raises(InputError, match="index 1"):
        strings.to_tensor(["a", text])


@pytest.mark.parametrize(
    ("texts", "fix"),
    [
        ({"id": [1], "text": ["a"]}, r"texts\['text'\]"),
        (pa.table({"review": ["a"]}), r"texts\['review'\]"),
        (pd.DataFrame({"review": ["a"]}), r"texts\['review'\]"),
        ([{"text": "a"}], "not a string"),
        (pd.Series(["a", None]), "index 1"),
        ({"a", "b"}, "Pass a list"),
        (np.array([["a", "b"]]), r"texts\[:, 0\]"),
        (tf.constant([["a", "b"]]), r"texts\[:, 0\]"),
    ],
)
def test_a_table_or_a_set_is_refused_with_the_fix(texts, fix):
    with pytest.raises(InputError, match=fix):
        strings.to_tensor(texts)


def test_in_a_graph_one_column_is_read_and_two_are_refused():
    convert = tf.function(strings.to_tensor, autograph=False)
    assert convert(tf.constant([["a"], ["b"]])).shape == [2]
    with pytest.raises(InputError, match="shape"):
        convert(tf.constant([["a", "b"]]))


def test_a_text_over_the_limit_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        strings.to_tensor(["a" * (MAX_TEXT_BYTES + 1)])


def test_substrings_are_pythons_slices():
    texts = ["他说“你好”然后走了", "", "\ufeffa😀\uffff\0é", b"a\xffb\xe2\x82 c"]
    decoded = [*texts[:3], texts[3].decode(errors="replace")]
    spans = [(row, start, end) for row in range(4) for start in range(12) for end in range(12)]
    found = strings.substrings(strings.to_tensor(texts), *tf.unstack(tf.constant(spans), axis=1))
    assert [text.decode() for text in found.numpy()] == [decoded[r][s:e] for r, s, e in spans]
