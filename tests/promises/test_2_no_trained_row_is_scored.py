"""No score counts a row that a model or its ancestor was trained on, unless it says so."""

import shutil
from pathlib import Path

import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.export.formats import FORMATS
from keras_bert.task_specs import TASKS
from tests import support
from tests.promises import commands
from tests.promises.samples import SAMPLES
from tests.promises.test_1_figures_are_true import SCORED, slow_but

OLD, NEW = SAMPLES["single_label"].rows(120), SAMPLES["single_label"].rows(90, seed=1)
UNCHECKED = "couldn't be checked"


def evaluate(model, rows, **flags):
    return commands.run("evaluate", {"model": model, "eval_file": rows, "output": "", **flags})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def memoriser(folders, tmp_path_factory):
    """Its labels are random, so all that it knows of its rows it knows by heart."""
    folder = tmp_path_factory.mktemp("memoriser")
    start = folders(hidden_size=64, **support.NO_DROPOUT)
    flags = {"num_train_steps": 120, "learning_rate": 0.005, "output_dir": folder}
    commands.run("run_classifier", {"init_checkpoint": start, "train_file": OLD, **flags})
    return str(folder)


def assert_retraining_is_honest(start):
    flags = {"init_checkpoint": start, "num_train_epochs": 1, "learning_rate": 1e-5}
    report = keras_bert.train(OLD + NEW, "retrained", **flags).report
    if UNCHECKED not in report.summary:
        assert report["eval_examples"] <= len(NEW) + 12  # A student is kept from a tenth.
        assert report["intervals"]["eval_accuracy"][0] < 0.4  # Chance is a third.
    return report


def test_evaluate_names_the_rows_that_flatter_a_model(memoriser, caplog):
    report = evaluate(memoriser, OLD + NEW)
    assert report["eval_accuracy"] > 0.6
    assert report["shared"]["rows"] == len(OLD)
    assert report["shared"]["score_without"] < 0.5
    keras_bert.load(memoriser).evaluate(
        [row | {"text": row["text"].upper().replace(" ", "", 1)} for row in OLD]
    )
    assert "trained on 120 of these 120 rows" in caplog.text


@pytest.mark.parametrize("name", slow_but(SCORED, "retrieval"))
def test_each_run_command_keeps_a_record_and_consults_it(name, folders, caplog):
    sample = SAMPLES[name]
    old, new = sample.rows(12), sample.rows(8, seed=1)
    flags = {"init_checkpoint": folders(), "num_train_steps": 1, **dict(sample.flags)}
    flags |= {"train_file": old, "eval_file": old + new, "output_dir": "out"}
    commands.run(sample.command, flags)
    assert "trained on 12 of these 20 rows" in caplog.text
    assert evaluate("out", old + new)["shared"]["rows"] == 12
    if name == "retrieval":
        flags |= {"train_file": new, "retriever": "out", "output_dir": "reranker"}
        commands.run("run_reranker", flags)
        assert "--retriever was trained on 12 of these 20 rows" in caplog.text


@pytest.mark.parametrize("name", slow_but([x for x in SCORED if TASKS[x].teacher], "single_label"))
def test_a_student_inherits_its_teachers_record(name, folders):
    sample = SAMPLES[name]
    old, other = sample.rows(12), sample.rows(12, seed=1)
    flags = {"init_checkpoint": folders(), "num_train_steps": 1, **dict(sample.flags)}
    commands.run(sample.command, flags | {"train_file": old, "output_dir": "teacher"})
    flags = {"teacher": "teacher", "init_checkpoint": folders(), "num_train_epochs": 1}
    commands.run("distill", flags | {"train_file": other, "output_dir": "out", "num_texts": 0})
    assert evaluate("out", old)["shared"]["rows"] == 12


@pytest.mark.slow
def test_distill_never_scores_a_teacher_on_its_own_rows(memoriser, folders, caplog):
    flags = {"teacher": memoriser, "init_checkpoint": folders(), "num_train_epochs": 1}
    figures = commands.run("distill", flags | {"train_file": OLD, "output_dir": "a"})
    assert "score" not in figures["teacher"]
    assert "student's may be flattered" in caplog.text
    assert UNCHECKED not in assert_retraining_is_honest("a").summary
    figures = commands.run("distill", flags | {"train_file": OLD + NEW, "output_dir": "b"})
    assert figures["teacher"]["score"] < 0.65
    assert keras_bert.load("b").report["shared"]["rows"] == 0


@pytest.mark.parametrize("format", slow_but(FORMATS))
def test_an_export_carries_the_record_or_says_that_it_has_none(format, memoriser, request):
    saved = "saved" if FORMATS[format].is_folder else "saved.tflite"
    commands.run("export", {"model": memoriser, "format": format, "output": saved})
    report = evaluate(saved, OLD)
    if format == "huggingface":
        assert report["shared"]["rows"] == len(OLD)
    else:
        assert UNCHECKED in report.summary
        request.getfixturevalue("one_fold")  # With no record, the tested rows aren't counted.
    if format not in ("saved_model", "tflite"):  # Training can start from the others.
        report = assert_retraining_is_honest(saved)
        assert (UNCHECKED in report.summary) == (format != "huggingface")
        assert ("Nothing that it was tested on" in report.html) == (format == "huggingface")
    compared = evaluate(memoriser, NEW, baseline=saved).summary
    assert (UNCHECKED in compared) == (format != "huggingface")


def test_a_record_stops_vouching_for_weights_that_were_replaced(memoriser):
    folder = shutil.copytree(memoriser, "copy")
    assert UNCHECKED not in evaluate(folder, NEW).summary
    model = keras_bert.BertClassifier.from_pretrained(folder)
    model.head.dense.bias.assign_add([0.0, 0.0, 1.0])
    record = Path(folder, "learnt_rows.json").read_text()
    model.save_pretrained(folder)
    Path(folder, "learnt_rows.json").write_text(record)
    assert UNCHECKED in evaluate(folder, NEW).summary


@pytest.mark.slow
def test_with_random_labels_trains_default_path_scores_at_chance(folders):
    report = keras_bert.train(OLD, "out", init_checkpoint=folders(), learning_rate=0.01).report
    assert "Fine-tuning" in [choice["what"] for choice in report["choices"]]
    low, high = report["intervals"]["eval_accuracy"]
    assert low < 1 / 3 < high
    with pytest.raises(InputError, match="no rows to test on"):
        keras_bert.train(OLD, "again", init_checkpoint="out")


def test_without_a_dev_split_eval_steps_holds_out_training_queries(folders, tmp_path, caplog):
    from tests.tasks.test_search import write_beir

    caplog.set_level("INFO", "absl")
    flags = {"init_checkpoint": folders(), "data_dir": write_beir(tmp_path / "beir")}
    events = []
    flags |= {"output_dir": "out", "num_train_steps": 2, "eval_steps": 1, "callback": events.append}
    judgements = tmp_path / "beir/qrels/test.tsv"
    judgements.write_text("".join(judgements.read_text().splitlines(keepends=True)[:6]))
    assert commands.run("run_embedder", flags)["eval_examples"] == 5
    assert "picked the model on these rows" not in caplog.text
    picked_on = {x["metrics"]["eval_examples"] for x in events if x["event"] == "evaluation"}
    [count] = picked_on
    assert count == pytest.approx(18, abs=3)  # A tenth of the 180 training queries.
    assert f"{180 - count:.0f} examples" in caplog.text


READINGS = ["body", "subject,body", "body,subject", "subject,body,notes"]


@pytest.mark.parametrize("second", [None, "shop"])
@pytest.mark.parametrize("tested", READINGS)
@pytest.mark.parametrize("trained", READINGS)
def test_a_row_is_known_through_more_or_fewer_of_its_columns(trained, tested, second):
    def keys(rows, columns):
        table = [
            {"subject": "Help", "body": x["text"], "notes": "", "shop": "in", "label": "a"}
            for x in rows
        ]
        read = read_labelled(
            table,
            TableOptions(text_column=columns, text_pair_column=second),
            problem_type="single_label",
        )
        return list(map(TASKS["single_label"].key, read))

    learnt = LearntRows().with_rows(keys([*OLD, {"text": ""}], trained))
    assert learnt.holds(keys(OLD, tested)).all()
    assert not learnt.holds(keys(NEW, tested)).any()  # Though they have the same subject.
