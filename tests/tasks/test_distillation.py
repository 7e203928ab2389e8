import json
import random

import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.auto.run_cache import RunCache
from keras_bert.data.learnt_rows import LearntRows, key_of
from keras_bert.distill.augmentation import changed
from keras_bert.task_specs import TASKS
from tests import support
from tests.text import small_tokenizers


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    """Another family and another vocabulary than any teacher's."""
    folder = tmp_path_factory.mktemp("student")
    tokenizer = keras_bert.BertTokenizer.from_pretrained(small_tokenizers.write("roberta", folder))
    shape = {"vocab_size": tokenizer.vocab_size, "hidden_size": 32, "max_position_embeddings": 64}
    model = support.tiny_model(
        model_type="roberta", initializer_range=0.05, **shape, **support.NO_DROPOUT
    )
    model.save_pretrained(folder / "model", tokenizer)
    return {
        "init_checkpoint": folder / "model",
        "learning_rate": 0.005,
        "num_texts": 600,
        "num_train_epochs": 12,
    }


def trained(task, path, folders, tmp_path):
    getattr(keras_bert.tasks, task).run(
        train_file=path,
        init_checkpoint=folders(),
        output_dir=tmp_path / "teacher",
        learning_rate=0.01,
        num_train_steps=80,
    )
    return tmp_path / "teacher"


def write_reviews(path, count, seed=0):
    return support.write_csv(path, ["text", "label"], support.reviews(count, seed))


@pytest.mark.parametrize(
    ("task", "write", "name"),
    [
        ("classification", write_reviews, "a.csv"),
        pytest.param("tagging", support.write_conll, "a.conll", marks=pytest.mark.slow),
        pytest.param("question_answering", support.write_squad, "a.json", marks=pytest.mark.slow),
    ],
)
def test_a_student_of_another_family_learns_its_teachers_answers(
    task, write, name, student, folders, tmp_path, capsys
):
    path = write(tmp_path / name, 200)
    teacher = trained(task, path, folders, tmp_path)
    files = {"train_file": path, "eval_file": write(tmp_path / f"dev{name}", 40, seed=1)}
    figures = keras_bert.tasks.distillation.run(
        teacher=teacher, output_dir=tmp_path / "out", **files, **student
    )
    assert figures["agreement"] >= 0.85
    assert figures["student"]["score"] >= 0.85 * figures["teacher"]["score"] > 0
    assert "latency" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/report.json").read_text())["comparison"]
    assert "| knowledge distillation |" in (tmp_path / "out/README.md").read_text()


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("embedding", {"normalize": True, "prompts": {"query": "where "}}),
        pytest.param("classification", {"problem_type": "multi_label"}, marks=pytest.mark.slow),
        pytest.param(
            "classification",
            {"problem_type": "regression", "pairs": True, "score_activation": "sigmoid"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_texts_without_labels_do_and_the_teachers_settings_carry_over(
    task, settings, student, tmp_path
):
    model = support.tiny_model(task, num_hidden_layers=1)
    if "pairs" in settings:
        model = keras_bert.BertClassifier(model.encoder, ["score"])
    model.settings = model.settings.replace(**settings)
    model.save_pretrained(tmp_path / "teacher", keras_bert.BertTokenizer(support.TOKENS))
    texts = [
        {"text": x} | ({"text_pair": x[::-1]} if "pairs" in settings else {})
        for x, _ in support.reviews(300)
    ]
    figures = keras_bert.tasks.distillation.run(
        teacher=tmp_path / "teacher", train_file=texts, output_dir=tmp_path / "out", **student
    )
    assert figures["agreement"] > 0.75
    stored = keras_bert.load(tmp_path / "out").settings
    assert {name: getattr(stored, name) for name in settings} == settings


def test_labelled_and_unlabelled_rows_are_both_taught(student, tmp_path):
    rows = list(dict(support.reviews(300)).items())[:60]
    model = support.tiny_model("classification", num_hidden_layers=1)
    model = keras_bert.BertClassifier(model.encoder, sorted({label for _, label in rows}))
    model.save_pretrained(tmp_path / "teacher", keras_bert.BertTokenizer(support.TOKENS))
    mixed = [(text, label * (index % 2)) for index, (text, label) in enumerate(rows[:40])]
    (tmp_path / "b.txt").write_text("".join(f"{text}\n" for text, _ in rows[40:]))
    figures = keras_bert.tasks.distillation.run(
        teacher=tmp_path / "teacher",
        train_file=[
            tmp_path / "b.txt",
            support.write_csv(tmp_path / "a.csv", ["text", "label"], mixed),
        ],
        output_dir=tmp_path / "out",
        **student | {"num_texts": 60, "num_train_epochs": 1},
    )
    is_taught = LearntRows.of(tmp_path / "out").holds(key_of(text, None) for text, _ in rows)
    held = [row for row, taught in enumerate(is_taught) if not taught]
    assert 0 < len(held) <= 10
    assert all(row < 40 and row % 2 for row in held)  # Only labelled rows can give the score.
    assert "score" in figures["student"]


@pytest.mark.slow
def test_a_stopped_run_asks_the_teacher_nothing_again(
    student, folders, tmp_path, monkeypatch, caplog
):
    options = student | {
        "teacher": folders("tagging"),
        "output_dir": tmp_path / "out",
        "learning_rate": 0,
        "num_train_epochs": 0,
    }
    options["train_file"] = [{"text": text} for text, _ in support.reviews(50)]
    with monkeypatch.context() as patch:
        patch.setattr(RunCache, "fine_tuned", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            keras_bert.tasks.distillation.run(**options)
    monkeypatch.setattr(TASKS["tagging"].teacher, "ask", lambda *_: 1 / 0)
    keras_bert.tasks.distillation.run(**options)
    assert "far below its teacher" in caplog.text
    assert not (tmp_path / "out/keras_bert_work").exists()


def test_a_student_that_cant_read_the_words_and_a_teacher_with_no_task_are_refused(
    folders, tmp_path
):
    tokenizer = keras_bert.BertTokenizer(support.TOKENS[:8])
    support.tiny_model().save_pretrained(tmp_path / "student", tokenizer)
    options = {"init_checkpoint": tmp_path / "student", "output_dir": tmp_path / "out"}
    options["train_file"] = [{"text": text} for text, _ in support.reviews(50)]
    for task, message in (("tagging", "can't be aligned"), ("fill_mask", "can't be distilled")):
        with pytest.raises(InputError, match=message):
            keras_bert.tasks.distillation.run(teacher=folders(task), **options)
        assert not (tmp_path / "out").exists()


def test_a_text_without_spaces_is_changed_by_its_characters():
    text, other, rng = "今天的天气很好" * 4, "我们去公园" * 5, random.Random(0)
    made = {changed(text, other, rng) for _ in range(30)}
    assert len(made) > 25
    assert all(set(x) <= set(text + other) for x in made)
