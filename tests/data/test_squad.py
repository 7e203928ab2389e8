import json

import pytest

from keras_bert.data.readers.squad import Answer, Question, has_unanswerable, read_questions
from keras_bert.errors import InputError

CONTEXT = "Ada met Bo, then Ada left Zürich."


def row(name="q", text="Bo", start=8, **fields):
    answers = [{"text": text, "answer_start": start}]
    return {"id": name, "question": "Who?", "context": CONTEXT, "answers": answers} | fields


@pytest.fixture
def read(tmp_path):
    def read(*rows, training, name="a.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return read_questions(tmp_path / name, training=training)

    return read


def test_all_layouts_give_the_same_questions(read):
    expected = [
        Question("a", "Who?", CONTEXT, (Answer("Bo", 8),), False),
        Question("b", "Who?", CONTEXT, (), True),
    ]
    qas = [row("a"), row("b", answers=[], is_impossible=True)]
    qas = [{key: value for key, value in qa.items() if key != "context"} for qa in qas]
    nested = {"data": [{"paragraphs": [{"context": CONTEXT, "qas": qas}]}]}
    flat = [
        row("a", answers={"text": ["Bo"], "answer_start": [8]}),
        row("b", answers={"text": [], "answer_start": []}),
    ]
    assert read(nested, training=True, name="a.json") == expected
    assert read({"data": flat}, training=True, name="a.json") == expected
    assert read(*flat, training=True, name="a.json") == read(*flat, training=True) == expected


def test_withheld_answers_are_not_impossible_ones(read):
    questions = read({"question": "Who?", "context": ""}, row("b", answers=[]), training=False)
    assert [question.id for question in questions] == ["1", "b"]
    assert not has_unanswerable(questions)


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("Ada", 18, Answer("Ada", 17)),
        (" Ada ", 16, Answer("Ada", 17)),
        ("Zürich", 0, Answer("Zürich", 26)),
        ("Bo", None, Answer("Bo", 8)),
    ],
)
def test_a_wrong_start_is_corrected_where_the_place_is_clear(read, text, start, expected):
    assert read(row(text=text, start=start), training=True)[0].answers == (expected,)


def test_training_skips_and_counts_what_prediction_keeps(read, caplog):
    rows = [row("a"), row("b", "Ada", 9), row("c", "Cy"), row("d", context=" "), row("e", start=9)]
    assert [question.id for question in read(*rows, training=True)] == ["a", "e"]
    assert "2 of 5 questions skipped for an answer" in caplog.text
    assert "1 of 5 questions skipped for an empty context; the first is d" in caplog.text
    assert "1 of 5 questions kept with answer_start corrected" in caplog.text
    assert len(read(*rows, training=False)) == 5
    assert "2 of 5 questions have no answer that is in their context; the first is c" in caplog.text


def test_a_repeated_id_is_counted_in_training_and_refused_in_prediction(read, caplog):
    assert len(read(row(), row(), training=True)) == 2
    assert "used twice" in caplog.text
    with pytest.raises(InputError, match="line 2: two questions have the id q"):
        read(row(), row(), training=False)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"data": 1}, "under 'data'"),
        ({"data": [{"paragraphs": [{}]}]}, "article 1: .* 'qas'"),
        ({"data": []}, "no questions"),
        ({"id": 7, "question": "Who?"}, "has no column 'context', only 'id', 'question'"),
        (row(answers=["Bo"]), "question q: write answers as"),
        (row(is_impossible="perhaps"), "true or false"),
        (row(answers=[]), "no question with an answer"),
    ],
)
def test_other_shapes_are_refused_with_their_place(read, document, message):
    with pytest.raises(InputError, match=message):
        read(document, training=True, name="a.json")


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("squad/dev-v1.1.json", 10_570),
        ("squad/train-v1.1.part.json", 3807),
        ("squad/train-v2.0.part.json", 4719),
        *((f"xquad/xquad.{language}.json", 1190) for language in ("en", "de", "zh")),
    ],
)
def test_real_files_lose_no_question(real_data, name, size):
    questions = read_questions(real_data / name, training=True)
    assert (len(questions), has_unanswerable(questions)) == (size, "v2.0" in name)
