import json
import random
from pathlib import Path

import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.tasks.classification import run
from tests import support
from tests.promises.samples import SAMPLES
from tests.support import reviews, weights_of, write_csv

LEARN = {"num_train_steps": 80, "learning_rate": 1e-2}


def read_results(path):
    return {
        k: float(v) for k, v in (line.split(" = ") for line in Path(path).read_text().splitlines())
    }


def test_a_table_becomes_a_model_with_googles_result_files(recipe, tmp_path, capsys):
    rows = [("007", "a good film"), ("008", ""), ("009", "it was bad")]
    new = write_csv(tmp_path / "new.csv", ["key", "text"], rows)
    metrics = run(**recipe | LEARN)
    out = Path(recipe["output_dir"])
    assert metrics["eval_accuracy"] == 1
    assert read_results(out / "eval_results.txt") == pytest.approx(metrics)
    assert {"eval_loss", "loss", "eval_f1", "eval_matthews"} < metrics.keys()
    assert (metrics["global_step"], metrics["eval_examples"]) == (80, 23)
    assert "precision" in capsys.readouterr().out
    assert list((out / "tensorboard").iterdir())

    run(output_dir=out, predict_file=new, id_column="key")
    lines = [json.loads(line) for line in (out / "predictions.jsonl").read_text().splitlines()]
    assert [(line["id"], line["label"]) for line in lines[::2]] == [("007", "yes"), ("009", "no")]
    scores = [list(line["scores"].values()) for line in lines]
    np.testing.assert_allclose(np.loadtxt(out / "test_results.tsv"), scores, atol=1e-7)

    served = keras_bert.load(out).evaluate(recipe["eval_file"])
    assert served == pytest.approx({key: metrics[key] for key in served})
    for size in (1, 7):
        assert run(
            output_dir=out, eval_file=recipe["eval_file"], eval_batch_size=size
        ) == pytest.approx(metrics, abs=1e-6)

    before = (out / "eval_results.txt").read_text()
    run(output_dir=out, eval_file=recipe["train_file"])
    assert read_results(out / "eval_results.txt")["eval_examples"] == 96
    assert before in [path.read_text() for path in out.glob("eval_results.*.txt")]


def test_multi_label(recipe, tmp_path):
    rng = random.Random(0)
    picks = [[word for word in ("good", "paris") if rng.random() < 0.5] for _ in range(96)]
    rows = [(" ".join(["it", *words]), ",".join(words)) for words in picks]
    data = write_csv(tmp_path / "multi.csv", ["text", "label"], rows)
    options = {"train_file": data, "eval_file": data, "class_weights": "balanced"}
    assert run(**recipe | LEARN | options, problem_type="multi_label")["eval_f1"] == 1
    results = keras_bert.load(recipe["output_dir"]).predict(["it", "it good paris"])
    assert [result["labels"] for result in results] == [[], ["good", "paris"]]


def write_glue(folder, name, header, rows):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.tsv").write_text(
        "".join("\t".join(map(str, row)) + "\n" for row in [header, *rows])
    )


@pytest.mark.slow
def test_one_command_runs_every_glue_task_that_has_data(recipe, tmp_path, capsys):
    pairs = [(index, "the film", *row) for index, row in enumerate(reviews(64))]
    header = ["index", "sentence1", "sentence2"]
    for split in ("train", "dev"):
        write_glue(
            tmp_path / "STS-B",
            split,
            [*header, "score"],
            [(*r[:3], 2 * (r[3] == "yes")) for r in pairs],
        )
    names = {"yes": "entailment", "no": "neutral"}
    for split, count in {"train": 64, "dev_matched": 9, "dev_mismatched": 7}.items():
        write_glue(
            tmp_path / "MNLI",
            split,
            [*header, "gold_label"],
            [(*r[:3], names[r[3]]) for r in pairs[:count]],
        )
    for split in ("test_matched", "test_mismatched"):
        write_glue(tmp_path / "MNLI", split, header, [row[:3] for row in pairs[:2]])

    del recipe["train_file"], recipe["eval_file"]
    scores = run(**recipe | LEARN, task_name="all", data_dir=tmp_path)
    assert scores["MNLI"] == 1
    assert scores["STS-B"] > 0.85
    assert scores["average"] == pytest.approx((1 + scores["STS-B"]) / 2)
    assert "average" in capsys.readouterr().out
    out = Path(recipe["output_dir"])
    results = read_results(out / "MNLI/eval_results.txt")
    assert (results["eval_examples"], results["eval_examples_mismatched"]) == (9, 7)
    assert (
        out / "MNLI/MNLI-mm.tsv"
    ).read_text() == "index\tprediction\n0\tentailment\n1\tneutral\n"
    assert list(np.loadtxt(out / "MNLI/test_results.tsv").argmax(axis=1)) == [1, 2]
    assert keras_bert.load(out / "STS-B").predict(["the film"], ["is good"])[0]["score"] > 1


def test_class_weights_move_the_scores_and_one_class_is_warned_about(recipe, tmp_path, caplog):
    data = write_csv(tmp_path / "even.csv", ["text", "label"], [("it", "yes"), ("it", "no")] * 16)
    run(**recipe | LEARN | {"train_file": data, "eval_file": data}, class_weights="yes=4")
    [result] = keras_bert.load(recipe["output_dir"]).predict(["it"])
    assert result["scores"]["yes"] == pytest.approx(0.8, abs=0.05)
    assert "predicts 'yes' for every example" in caplog.text


def test_freezing_added_words_and_windows(recipe, tmp_path):
    (tmp_path / "words.txt").write_text("Films\ngoodly\n")
    options = {
        "freeze_embeddings": True,
        "freeze_layers": 1,
        "long_text": "windows",
        "max_seq_length": 6,
    }
    run(**recipe, **options, added_words_file=tmp_path / "words.txt")
    old, new = weights_of(recipe["init_checkpoint"]), weights_of(recipe["output_dir"])
    table = old.pop("embeddings.word_embeddings.weight")
    for name, tensor in old.items():
        if not name.endswith("key.bias"):  # It has no gradient.
            assert np.array_equal(new[f"bert.{name}"], tensor) == name.startswith(
                ("embeddings", "encoder.layer.0")
            )

    pipeline = keras_bert.load(recipe["output_dir"])
    assert pipeline.settings.long_text == "windows"
    assert pipeline.tokenizer.encode(["films"]).to_list() == [[len(table)]]
    pieces = [support.TOKENS.index(piece) for piece in ("film", "##s")]
    np.testing.assert_allclose(
        new["bert.embeddings.word_embeddings.weight"][len(table)], table[pieces].mean(0)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_file": "absent.csv"}, r"absent\.csv does not exist"),
        ({"text_column": "body"}, r"train\.csv.*body"),
        ({"max_seq_length": 33}, "33.*32"),
        ({"class_weights": "other=2"}, "other=2"),
        ({"do_predict": True}, "--predict_file"),
        ({"init_checkpoint": None}, "--init_checkpoint"),
        ({"train_batch_size": 0}, "--train_batch_size"),
        ({"freeze_layers": 3}, "2 layers"),
        ({"train_file": None}, "no trained head"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(recipe, changes, message):
    with pytest.raises(InputError, match=message):
        run(**recipe | changes)
    assert not Path(recipe["output_dir"]).exists()


def test_a_label_that_training_never_saw_is_named_with_its_line(recipe, tmp_path):
    dev = write_csv(tmp_path / "odd.csv", ["text", "label"], [("a", "yes"), ("b", "perhaps")])
    with pytest.raises(InputError, match=r"odd\.csv, line 3.*perhaps"):
        run(**recipe | {"eval_file": dev})


@pytest.mark.parametrize(("steps", "is_warned"), [(2, True), (80, False)])
def test_a_run_that_learnt_nothing_points_to_train(recipe, caplog, steps, is_warned):
    changes = {"num_train_steps": steps, "learning_rate": 0.01 / (1 + 999 * is_warned)}
    keras_bert.tasks.classification.run(**recipe | changes, do_train=True)
    assert ("`keras-bert train`" in caplog.text) == is_warned


def test_a_new_head_has_the_class_n_at_output_n(folders, tmp_path):
    rows = [{"text": text, "label": n % 12} for n, (text, _) in enumerate(support.reviews(24))]
    options = {"init_checkpoint": folders(), "num_train_steps": 1}
    keras_bert.tasks.classification.run(train_file=rows, output_dir=tmp_path, **options)
    assert keras_bert.load(tmp_path).labels == [str(n) for n in range(12)]


def test_a_run_that_began_as_single_label_stays_so_from_a_multi_label_model(tmp_path):
    class Stop(Exception):
        pass

    def stop(event):
        raise Stop

    flags = {"train_file": SAMPLES["single_label"].rows(12), "output_dir": tmp_path / "out"}
    flags |= {"init_checkpoint": SAMPLES["multi_label"].save(tmp_path / "start")}
    with pytest.raises(Stop):  # Release 1.1 chose this type with no flag.
        run(problem_type="single_label", callback=stop, num_train_steps=1, **flags)
    run(num_train_steps=1, **flags)
    assert keras_bert.load(tmp_path / "out").settings.problem_type == "single_label"


def test_a_multi_label_model_stays_one_and_a_lost_sigmoid_is_named(tmp_path, caplog):
    def trained_further(name, rows, **flags):
        flags |= {"init_checkpoint": SAMPLES[name].save(tmp_path / name), "num_train_steps": 1}
        keras_bert.tasks.classification.run(
            train_file=rows, output_dir=tmp_path / f"{name}2", **flags
        )
        return keras_bert.load(tmp_path / f"{name}2").settings

    assert (
        trained_further("multi_label", SAMPLES["single_label"].rows(12)).problem_type
        == "multi_label"
    )
    assert "sigmoid" not in caplog.text
    trained_further("regression", SAMPLES["regression"].rows(12), problem_type="regression")
    assert "loses its sigmoid" in caplog.text
