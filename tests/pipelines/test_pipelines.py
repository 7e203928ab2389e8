import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.settings import Settings
from keras_bert.engines.engine import KerasEngine
from keras_bert.task_specs import pipeline_class
from keras_bert.text.vocabulary import Vocabulary
from tests.support import TASKS, TOKENS, assert_same_results, requests

TOKENIZER = keras_bert.BertTokenizer(TOKENS)


@pytest.mark.parametrize("task", TASKS)
def test_a_text_gets_the_same_answer_alone_and_among_others(pipelines, task):
    pipeline, arguments = pipelines(task), requests(task, 40)
    alone = [pipeline.predict(*([x] for x in row))[0] for row in zip(*arguments, strict=True)]
    assert_same_results(pipeline.predict(*arguments), alone, 1e-5)
    assert pipeline.predict(*([] for _ in arguments)) == []


def test_scores_are_the_softmax_of_the_models_logits(pipelines):
    pipeline, pair = pipelines("classification"), (["the film"], ["is good"])
    [scores] = tf.nn.softmax(pipeline.model(TOKENIZER(*pair))).numpy().tolist()
    expected = {
        "label": pipeline.labels[np.argmax(scores)],
        "scores": dict(zip(pipeline.labels, scores, strict=True)),
    }
    assert_same_results(pipeline.predict(*pair), [expected], 1e-6)


@pytest.mark.parametrize(
    ("long_text", "sees_end"), [("truncate", False), ("head_tail", True), ("windows", True)]
)
@pytest.mark.parametrize("task", ["classification", "embedding"])
def test_the_end_of_a_long_text_counts_if_asked(folders, task, long_text, sees_end):
    pipeline = keras_bert.load(folders(task), long_text=long_text)
    good, bad = (pipeline.predict(["the film " * 40 + word]) for word in ("good", "bad"))
    assert (good != bad) == sees_end


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("question_answering", (["a"],), "pass text_pairs"),
        ("embedding", (["a"], ["b"]), "no text_pairs"),
        ("classification", (["a", "b"], ["c"]), "2 texts, but 1"),
        ("classification", (["a", None],), "index 1"),
        ("multiple_choice", (["a"], ["b"]), "list of endings"),
    ],
)
def test_wrong_arguments_are_named(pipelines, task, arguments, message):
    with pytest.raises(InputError, match=message):
        pipelines(task).predict(*arguments)


def test_texts_may_have_different_numbers_of_endings(pipelines):
    results = pipelines("multiple_choice").predict(
        ["a", "b", "a"], [["x", "it"], ["x"] * 3, ["it", "x"]]
    )
    assert [len(result["scores"]) for result in results] == [2, 3, 2]
    np.testing.assert_allclose(results[0]["scores"], results[2]["scores"][::-1], atol=1e-6)


def scripted(task, tables, **settings):
    """A pipeline whose engine looks each token's outputs up in a table."""
    tables = {
        name: tf.constant([of(token) for token in TOKENS], tf.float32)
        for name, of in tables.items()
    }

    def forward(inputs):
        ids = inputs["token_ids"]
        if "mask_positions" in inputs:  # A mask is answered from the token before it.
            ids = tf.gather(ids, tf.maximum(inputs["mask_positions"] - 1, 0), batch_dims=1)
        return {name: tf.gather(table, ids) for name, table in tables.items()}

    settings = Settings(task=task, max_seq_length=16, **settings)
    engine = KerasEngine(None, forward, pipeline_class(task).id_inputs)
    return pipeline_class(task)(Vocabulary.from_tokens(TOKENS), settings, engine)


def answerer(first, last, **settings):
    def logit(wanted):
        return lambda token: {wanted: 9, "[CLS]": 1}.get(token, 0)

    return scripted(
        "question_answering", {"start_logits": logit(first), "end_logits": logit(last)}, **settings
    )


def test_an_answer_is_cut_from_the_context_in_any_script_and_any_window():
    contexts = ["他说“你好”然后走了", "naïve film " * 50 + "你 好 the end"]
    results = answerer("你", "好").predict(["你好?"] * 2, contexts)
    assert [(r["answer"], r["start"], r["end"]) for r in results] == [
        ("你好", 3, 5),
        ("你 好", 550, 553),
    ]
    assert all(result["score"] > 0.99 for result in results)


def test_empty_contexts_answer_nothing_and_leave_their_neighbours_alone():
    results = answerer("paris", "paris").predict(["where " * 99] * 3, ["", "in Paris", " "])
    assert [result["answer"] for result in results] == ["", "Paris", ""]
    assert np.isfinite([result["score"] for result in results]).all()


@pytest.mark.parametrize(("threshold", "answer"), [(None, "a"), (2.1, "a"), (1.9, "")])
def test_no_answer_wins_by_more_than_the_threshold(threshold, answer):
    [result] = answerer("paris", "paris", null_threshold=threshold).predict(["where"], ["a"])
    assert result["answer"] == answer  # [CLS] scores 1 + 1, and the one span 0.


def tagger(tags):
    labels = ("O", *sorted(set(tags.values())))
    logits = {"logits": lambda token: [9 * (label == tags.get(token, "O")) for label in labels]}
    return scripted("tagging", logits, labels=labels)


@pytest.mark.parametrize(
    ("tags", "text", "expected"),
    [
        ({"a": "I-PER", "b": "B-PER", "x": "I-LOC"}, "a a b it x", ["a a", "b", "x"]),
        ({"a": "B-X", "b": "E-X", "x": "S-X"}, "a b x x a", ["a b", "x", "x", "a"]),
        ({"a": "DET", "film": "NOUN"}, "a a films", ["a", "a", "films"]),
        ({"paris": "I-LOC"}, "é " * 30 + "Paris  Pariss" + " it" * 30, ["Paris  Pariss"]),
    ],
)
def test_words_are_grouped_into_entities(tags, text, expected):
    for result in tagger(tags).predict([text, text]):
        assert [entity["text"] for entity in result["entities"]] == expected
        assert [text[entity["start"] : entity["end"]] for entity in result["entities"]] == expected


def test_each_mask_is_filled_in_order_wherever_it_is():
    pipeline = scripted("fill_mask", {"logits": lambda before: [9 * (x == before) for x in TOKENS]})
    results = pipeline.predict(["good [MASK]." + " it" * 40 + " bad [MASK] oslo [MASK]", "none"])
    assert [[tokens[0]["token"] for tokens in r["masks"]] for r in results] == [
        ["good", "bad", "oslo"],
        [],
    ]
    assert len(results[0]["masks"][0]) == 5
