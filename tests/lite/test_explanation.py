"""Word weights, on a linear model whose true weights are known."""

import math

import pytest

from keras_bert import export, lite
from keras_bert.errors import InputError
from keras_bert.lite.explanation import Explainer, words_of

WEIGHTS = {"good": 2.0, "bad": -3.0, "zork": 5.0}


def linear_explainer(room=10**6, long_text="truncate"):
    """Each space-separated word is a token. It also returns the list of the texts that it read."""
    read = []

    def result(*texts):
        words = [word for text in texts for word in text.split()]
        read.append(words)
        if len(words) > room and len(texts) == 1:
            head = room // 4 if long_text == "head_tail" else room
            words = words[:head] + words[len(words) - (room - head) :]
        positive = 1 / (1 + math.exp(-sum(WEIGHTS.get(word, 0) for word in words)))
        scores = {"no": 1 - positive, "yes": positive}
        return {"label": max(scores, key=scores.get), "scores": scores}

    explainer = Explainer(
        predict=lambda texts, seconds: list(map(result, texts, *[seconds] * bool(seconds))),
        labels=["no", "yes"],
        count_tokens=lambda text: len(text.split()),
        room=lambda count: room,
        long_text=long_text,
    )
    return explainer, read


def weights(words):
    return [round(word["weight"], 6) for word in words]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I can't pay, top-up 5€!", ["I", "can't", "pay", ",", "top", "-", "up", "5", "€", "!"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("很好ok 좋다", ["很", "好", "ok", "좋다"]),
        ("می\u200cخواهم cafe\u0301", ["می\u200cخواهم", "cafe\u0301"]),
        ("wow👍🏽👩\u200d💻\r\n", ["wow", "👍🏽", "👩\u200d💻"]),
        (" ", []),
    ],
)
def test_words_are_whole_in_each_script(text, words):
    assert [text[word.start : word.end] for word in words_of(text)] == words


def test_a_weight_is_the_fall_in_the_answers_log_odds():
    explainer, _ = linear_explainer()
    first, second, empty = explainer.explain(["a good  one", "bad but good", ""], None)
    assert (first["label"], weights(first["words"])) == ("yes", [0, 2, 0])
    assert (second["label"], weights(second["words"])) == ("no", [3, 0, -2])
    assert [(x["text"], x["start"], x["end"]) for x in first["words"]][2] == ("one", 8, 11)
    assert empty["words"] == []
    assert weights(explainer.explain(["bad"], None, "yes")[0]["words"]) == [-3]
    [pair] = explainer.explain(["good one"], ["not bad"])
    assert (weights(pair["words"]), weights(pair["pair_words"])) == ([-2, 0], [0, 3])


@pytest.mark.parametrize("length", [65, 500, 20_000])
def test_a_long_text_costs_few_predictions_and_its_deciding_word_is_found(length):
    words = ["filler"] * length
    words[length // 3], words[-2] = "zork", "bad"
    explainer, read = linear_explainer()
    found = weights(explainer.explain([" ".join(words)], None)[0]["words"])
    assert found == [WEIGHTS.get(word, 0) for word in words]
    assert len(read) <= 18 + 16 * math.ceil(math.log(length / 16, 4))


@pytest.mark.parametrize(
    ("long_text", "expected"),
    [("truncate", [2, 0, 0, 0, 0, 0, 0, 0]), ("head_tail", [2, 0, 0, 0, 0, 0, 0, 5])],
)
def test_words_that_the_model_never_reads_have_no_weight(long_text, expected):
    explainer, _ = linear_explainer(4, long_text)
    [result] = explainer.explain(["good a b c bad d e zork"], None)
    assert weights(result["words"]) == expected


@pytest.mark.slow
def test_lite_explains_as_the_library_does(folders, pipelines, tmp_path):
    texts = ["the film was good , not bad", "good " * 300]
    export.to_tflite(folders("classification"), tmp_path / "model.tflite")
    found, model = lite.load(tmp_path / "model.tflite").explain(texts), pipelines("classification")
    assert weights(found[0]["words"]) == pytest.approx(
        weights(model.explain(texts)[0]["words"]), abs=1e-4
    )
    whole, shorter = model.predict([texts[0], "the film was good , not"])
    odds = [
        x["scores"][whole["label"]] / (1 - x["scores"][whole["label"]]) for x in (whole, shorter)
    ]
    assert found[0]["words"][-1]["weight"] == pytest.approx(math.log(odds[0] / odds[1]), abs=1e-4)
    assert len(found[1]["words"]) == 300
    with pytest.raises(InputError, match="Only a classifier"):
        pipelines("tagging").explain(texts)
