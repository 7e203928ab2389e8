import json
from pathlib import Path

import numpy as np
import pytest

import keras_bert
from keras_bert import tasks
from keras_bert.data.readers.squad import Answer, Question
from keras_bert.evaluation.squad import as_row
from keras_bert.task_specs.question_answering import answer_positions
from tests import support


@pytest.fixture
def learn(folders, tmp_path):
    return {
        "init_checkpoint": folders(),
        "output_dir": tmp_path / "out",
        "num_train_steps": 100,
        "learning_rate": 1e-2,
    }


def read(path):
    return json.loads(Path(path).read_text())


def test_squad_2_learns_to_answer_and_to_abstain(learn, tmp_path):
    train = support.write_squad(tmp_path / "train.json", 200, unanswerable=True)
    dev = support.write_squad(tmp_path / "dev.json", 30, unanswerable=True, seed=1)
    metrics = tasks.question_answering.run(
        **learn, train_file=train, predict_file=dev, max_seq_length=16, doc_stride=6, n_best_size=3
    )
    assert metrics["exact_match"] == metrics["f1"] == metrics["NoAns_f1"] == 100

    out = learn["output_dir"]
    answers, n_best, odds = (
        read(out / f"{name}.json") for name in ("predictions", "nbest_predictions", "null_odds")
    )
    assert list(answers) == list(n_best) == list(odds) == [f"q{index}" for index in range(30)]
    assert all((odds[id] > 0) == (answer == "") for id, answer in answers.items())
    assert n_best["q1"][0]["text"] == answers["q1"]
    assert n_best["q1"][0].keys() == {"text", "probability", "start_logit", "end_logit"}
    assert sum(candidate["probability"] for candidate in n_best["q1"]) == pytest.approx(1)

    pipeline = keras_bert.load(out)
    assert pipeline.settings.null_threshold == metrics["best_f1_thresh"]
    assert pipeline.evaluate(dev)["f1"] == metrics["best_f1"]


def test_squad_2_reports_and_writes_what_the_stored_model_answers(learn, tmp_path):
    data = support.write_squad(tmp_path / "data.json", 30, unanswerable=True)
    options = learn | {"num_train_steps": 1, "train_file": data, "predict_file": data}
    metrics = tasks.question_answering.run(**options)
    pipeline = keras_bert.load(learn["output_dir"])
    assert pipeline.settings.null_threshold != 0
    assert metrics["f1"] == pipeline.evaluate(data)["f1"]
    contexts = [part["context"] for part in read(data)["data"][0]["paragraphs"]]
    served = [result["answer"] for result in pipeline.predict(["where?"] * 30, contexts)]
    assert list(read(learn["output_dir"] / "predictions.json").values()) == served


def test_version_2_turned_off_always_answers(learn, tmp_path, caplog):
    data = support.write_squad(tmp_path / "data.json", 30, unanswerable=True)
    options = learn | {"num_train_steps": 1, "train_file": data, "predict_file": data}
    tasks.question_answering.run(**options, version_2_with_negative=False)
    assert "10 questions with no answer are skipped" in caplog.text
    assert keras_bert.load(learn["output_dir"]).settings.null_threshold is None
    assert all(read(learn["output_dir"] / "predictions.json").values())


def test_only_windows_with_the_whole_answer_are_labelled(folders):
    pipeline = keras_bert.load(folders("question_answering"), max_seq_length=8)
    pipeline.settings = pipeline.settings.replace(doc_stride=2)
    questions = [Question("q", "where", "a b x new rome it is a", (Answer("new rome", 6),), False)]
    [(_, _, prepared)] = pipeline.prepared_chunks(pipeline.tensors_of([*map(as_row, questions)]))
    # After "[CLS] where [SEP]" the windows are "a b x new", "x new rome it" and "rome it is a".
    assert answer_positions(prepared, questions).tolist() == [[0, 0], [4, 5], [0, 0]]


def test_a_tagger_learns_entities(learn, tmp_path):
    train, dev = (support.write_conll(tmp_path / f"{n}.conll", n, seed=n) for n in (100, 20))
    metrics = tasks.tagging.run(
        **learn, train_file=train, eval_file=dev, predict_file=dev, class_weights="balanced"
    )
    assert metrics["eval_f1"] == 1
    rows = [
        json.loads(line)
        for line in (learn["output_dir"] / "predictions.jsonl").read_text().splitlines()
    ]
    predicted = [
        f"{word}\t{tag}"
        for row in rows
        for word, tag in zip(row["tokens"], row["tags"], strict=True)
    ]
    assert predicted == [line for line in Path(dev).read_text().splitlines() if line]
    [result] = keras_bert.load(learn["output_dir"]).predict(["It is in New Rome"])
    assert [(entity["label"], entity["text"]) for entity in result["entities"]] == [
        ("LOC", "New Rome")
    ]


def test_multiple_choice_learns_the_right_ending(learn, tmp_path):
    train, dev = (support.write_choices(tmp_path / f"{n}.csv", n, seed=n) for n in (100, 9))
    assert (
        tasks.multiple_choice.run(**learn, train_file=train, eval_file=dev, predict_file=dev)[
            "eval_accuracy"
        ]
        == 1
    )
    lines = (learn["output_dir"] / "predictions.jsonl").read_text().splitlines()
    assert [json.loads(line)["choice"] for line in lines] == [0, 1, 2] * 3


def test_features_are_in_googles_format(folders, tmp_path):
    (tmp_path / "in.txt").write_text("the film ||| is good\nfilms\n" + "it " * 20 + "\n")
    output = tmp_path / "out.jsonl"
    tasks.features.run(
        init_checkpoint=folders(),
        input_file=tmp_path / "in.txt",
        output_file=output,
        layers="-1,0",
        max_seq_length=8,
    )
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["linex_index"] for row in rows] == [0, 1, 2]
    assert [" ".join(feature["token"] for feature in row["features"]) for row in rows] == [
        "[CLS] the film [SEP] is good [SEP]",
        "[CLS] film ##s [SEP]",
        "[CLS] it it it it it it [SEP]",
    ]
    inputs = keras_bert.BertTokenizer(support.TOKENS)(["films"])
    states = keras_bert.BertEncoder.from_pretrained(folders())(inputs, return_hidden_states=True)[
        "hidden_states"
    ]
    last, first = rows[1]["features"][1]["layers"]
    assert (last["index"], first["index"]) == (-1, 0)
    np.testing.assert_allclose(
        [last["values"], first["values"]], [states[2][0, 1], states[1][0, 1]], atol=1e-5
    )


def test_predict_answers_every_line_in_order_as_json_or_vectors(
    folders, pipelines, tmp_path, capsys
):
    texts = ["good film", "", "bad"] * 700  # More than one chunk.
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    expected = pipelines("embedding").predict(texts[:3]) * 700
    options = {"model": folders(), "input_file": tmp_path / "texts.txt"}
    tasks.prediction.run(**options)
    support.assert_same_results(
        [json.loads(line) for line in capsys.readouterr().out.splitlines()], expected
    )
    tasks.prediction.run(**options, output_file=tmp_path / "vectors.npy")
    np.testing.assert_allclose(
        np.load(tmp_path / "vectors.npy"), [r["embedding"] for r in expected], atol=1e-5
    )
    with pytest.raises(keras_bert.InputError, match="--overwrite"):
        tasks.prediction.run(**options, output_file=tmp_path / "vectors.npy")
