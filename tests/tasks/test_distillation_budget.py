import contextlib
import re

import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.distill import students
from keras_bert.distill.budget import Cost
from keras_bert.distill.pruning import Pruner, arithmetic
from keras_bert.export import to_tflite
from keras_bert.export.costs import Meter
from keras_bert.tasks import distillation_budget
from tests import support
from tests.tasks.test_distillation import trained, write_reviews

distill = keras_bert.tasks.distillation.run

SHAPE = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "intermediate_size": 256,
    "initializer_range": 0.05,
    **support.NO_DROPOUT,
}
RECIPE = {"learning_rate": 0.002, "num_texts": 300, "num_train_epochs": 4}


def teacher_for(task, path, folders, tmp_path):
    getattr(keras_bert.tasks, task).run(
        train_file=path,
        init_checkpoint=folders(**SHAPE),
        output_dir=tmp_path / "teacher",
        learning_rate=0.002,
        num_train_steps=60,
    )
    return tmp_path / "teacher"


@pytest.fixture
def counted(monkeypatch):
    """A byte for each weight, and a microsecond for 100 products. Each export takes seconds."""

    def cost(meter, pipeline):
        model = pipeline.model
        return Cost(model.count_params() / 1e6, arithmetic(model.config) / 1e5)

    monkeypatch.setattr(Meter, "_written", lambda _, pipeline: contextlib.nullcontext(pipeline))
    monkeypatch.setattr(Meter, "of_file", cost)
    monkeypatch.setattr(distillation_budget, "load", lambda pipeline: pipeline)


@pytest.mark.slow
def test_a_stopped_run_keeps_its_shape_and_its_student_keeps_the_teachers_vectors(
    counted, tmp_path, monkeypatch
):
    monkeypatch.setattr(students.defaults, "is_english", lambda rows: True)  # It would download.
    model, settings = support.tiny_model(**SHAPE), {"normalize": True, "prompts": {"q": "where "}}
    model.settings = model.settings.replace(**settings)
    model.save_pretrained(tmp_path / "teacher", keras_bert.BertTokenizer(support.TOKENS))
    texts = [{"text": text} for text, _ in support.reviews(600) if text.count(" ") == 4]
    options = {"teacher": tmp_path / "teacher", "train_file": texts, "max_latency_ms": 0.5}
    options |= {"output_dir": tmp_path / "out", **RECIPE, "num_texts": 0, "num_train_epochs": 10}
    with monkeypatch.context() as patch:
        patch.setattr(students.TeacherTargets, "teach", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            distill(**options)
    monkeypatch.setattr(distillation_budget, "best_fit", lambda *_: 1 / 0)
    monkeypatch.setattr(Pruner, "pruned", lambda *_: 1 / 0)
    figures = distill(**options)
    assert 0.4 < figures["export"]["latency_ms"] <= 0.5
    assert figures["agreement"] > 0.95
    assert figures["export"]["agreement"] == pytest.approx(figures["agreement"], abs=1e-4)
    student = keras_bert.load(tmp_path / "out")
    assert student.model.config.hidden_size < student.embed(["a"], prompt="q").shape[1] == 64
    assert {name: getattr(student.settings, name) for name in settings} == settings


@pytest.mark.exhaustive
def test_a_pruned_teacher_fits_its_size_and_keeps_its_promises(folders, tmp_path):
    path = write_reviews(tmp_path / "a.csv", 1000)
    figures = distill(
        teacher=teacher_for(
            "classification", write_reviews(tmp_path / "b.csv", 200, 2), folders, tmp_path
        ),
        init_checkpoint=tmp_path / "teacher",
        train_file=path,
        output_dir=tmp_path / "out",
        max_size_mb=0.18,
        target_precision=0.8,
        **RECIPE,
    )
    report = to_tflite(
        tmp_path / "out", tmp_path / "a.tflite", quantize="int8", trim_vocabulary_to=path
    )
    assert 0.8 * 180_000 < report.size_bytes <= 180_000
    assert report.size_bytes == pytest.approx(1e6 * figures["export"]["size_mb"], rel=0.02)
    assert figures["student"]["score"] > 0.9
    assert figures["export"]["score"] == pytest.approx(figures["student"]["score"], abs=0.05)
    student = keras_bert.load(tmp_path / "out")
    assert student.model.config.hidden_size < 64
    assert student.settings.target_precision == 0.8
    assert {"in_scope", "confident"} <= student.predict(["a good film"])[0].keys()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("task", "write", "name", "family"),
    [
        ("tagging", support.write_conll, "a.conll", "modernbert"),
        ("question_answering", support.write_squad, "a.json", "deberta-v2"),
    ],
)
def test_another_encoder_is_taught_then_pruned(
    task, write, name, family, counted, folders, tmp_path
):
    path = write(tmp_path / name, 200)
    figures = distill(
        teacher=trained(task, path, folders, tmp_path),
        init_checkpoint=folders(model_type=family, **SHAPE),
        train_file=path,
        output_dir=tmp_path / "out",
        max_size_mb=0.06,
        **RECIPE | {"num_train_epochs": 12},
    )
    assert figures["export"]["size_mb"] <= 0.06
    assert figures["agreement"] >= 0.85
    config = keras_bert.load(tmp_path / "out").model.config
    assert config.model_type == family
    assert config.hidden_size < 64


@pytest.mark.exhaustive
def test_a_teacher_is_pruned_where_the_default_student_leaves_the_budget_unused(
    counted, folders, tmp_path, monkeypatch
):
    """Its numbers are far from 0, and students learn them on another scale."""
    monkeypatch.setattr(students, "choose_to_prune", lambda *_: folders())
    model = keras_bert.BertClassifier(support.tiny_model(**SHAPE), ["score"])
    model.head.dense.kernel.assign(model.head.dense.kernel * 100)
    model.head.dense.bias.assign([500.0])
    model.save_pretrained(tmp_path / "teacher", keras_bert.BertTokenizer(support.TOKENS))
    texts = [text for text, _ in support.reviews(300)]
    distill(
        teacher=tmp_path / "teacher",
        train_file=[{"text": text} for text in texts],
        output_dir=tmp_path / "out",
        max_size_mb=0.08,
        **RECIPE | {"learning_rate": 0.0005},
    )
    models = [keras_bert.load(tmp_path / name) for name in ("teacher", "out")]
    assert 16 < models[1].model.config.hidden_size <= 64
    assert models[1].model.count_params() <= 80_000
    expected, found = (np.array([x["score"] for x in y.predict(texts)]) for y in models)
    np.testing.assert_allclose(found, expected, rtol=0.005)


@pytest.mark.exhaustive
def test_a_budget_that_costs_too_much_is_named_with_one_that_wouldnt(
    counted, folders, tmp_path, caplog, monkeypatch
):
    def ruined_if_narrow(pruner, config, prune=Pruner.pruned):
        pruned = prune(pruner, config)
        pruned.model.tensors["classifier.weight"] *= 1 if config.hidden_size >= 48 else -1
        return pruned

    monkeypatch.setattr(Pruner, "pruned", ruined_if_narrow)
    teacher = teacher_for(
        "classification", write_reviews(tmp_path / "a.csv", 200), folders, tmp_path
    )
    options = {"teacher": teacher, "init_checkpoint": teacher, "num_texts": 0, "learning_rate": 0}
    options |= {"train_file": write_reviews(tmp_path / "b.csv", 1000, 1), "num_train_epochs": 0}
    with pytest.raises(InputError, match="No student can meet") as refusal:
        distill(output_dir=tmp_path / "least", max_size_mb=0.001, **options)
    assert not (tmp_path / "least").exists()

    least = float(re.search(r"Pass --max_size_mb=([\d.]+) ", str(refusal.value))[1])
    distill(output_dir=tmp_path / "least", max_size_mb=least, **options)
    ample = float(re.search(r"far below.* With --max_size_mb=([\d.]+),", caplog.text)[1])
    caplog.clear()
    figures = distill(output_dir=tmp_path / "ample", max_size_mb=ample, **options)
    assert figures["student"]["score"] >= figures["teacher"]["score"] - 0.05
    assert "far below" not in caplog.text
    assert keras_bert.load(tmp_path / "ample").model.config.hidden_size == 48


def test_layers_are_not_chosen_twice():
    with pytest.raises(InputError, match="--num_hidden_layers has no effect beside a budget"):
        distill(teacher="a", train_file="b", output_dir="c", max_size_mb=1, num_hidden_layers=2)
