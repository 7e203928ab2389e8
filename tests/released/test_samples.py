"""What each release wrote still opens, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.data.pretraining import shards
from keras_bert.training.loop import Loop
from tests import support
from tests.released import version_2 as new
from tests.released.recipes import TEXTS, as_arrays, functional_model, outputs_of, pretrain, train
from tests.support import assert_same_results, weights_of

TASKS = [
    *("classification", "question_answering", "tagging"),
    *("multiple_choice", "fill_mask", "embedding"),
]


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("*/expected.json")), ids=lambda x: x.parent.name
)
def release(request):
    return request.param.parent, json.loads(request.param.read_text())


@pytest.mark.parametrize("name", ["model", "saved_model", "model.tflite", "google", "keras_hub"])
def test_a_stored_model_gives_its_answers(release, name):
    folder, expected = release
    assert_same_results(keras_bert.load(folder / name).predict(TEXTS), expected["results"])


def test_a_keras_file_gives_its_answers(release, tmp_path):
    folder, expected = release
    keras.saving.load_model(folder / "model.keras").save_pretrained(tmp_path)
    assert_same_results(keras_bert.load(tmp_path).predict(TEXTS), expected["results"])


def test_a_stopped_run_resumes_from_its_checkpoint_and_shard(release, tmp_path, caplog):
    folder, expected = release
    caplog.set_level("INFO", "absl")
    metrics = pretrain(folder, shutil.copytree(folder / "run", tmp_path / "run"))
    assert "Resuming from step 2" in caplog.text
    assert "An earlier release began this run" in caplog.text
    assert (metrics.keys(), metrics["global_step"]) == (expected["metrics"].keys(), 4)


@pytest.mark.parametrize("name", ["model", "saved_model", "model.tflite"])
@pytest.mark.parametrize("task", TASKS)
def test_each_tasks_folder_and_exports_give_their_answers(samples, task, name):
    folder = samples / "tasks" / task
    pipeline, expected = keras_bert.load(folder / name), expected_in(folder)
    assert (pipeline.task, pipeline.labels) == (task, expected["labels"])
    assert_same_results(pipeline.predict(*expected["requests"]), expected["results"])


@pytest.mark.parametrize("task", TASKS)
def test_each_models_keras_file_and_weights_file_give_its_outputs(samples, task):
    folder = samples / "tasks" / task
    model, expected = keras.saving.load_model(folder / "model.keras"), expected_in(folder)
    assert type(model) is getattr(keras_bert, expected["class"])
    assert_same_results(outputs_of(model, expected["inputs"]), expected["outputs"])

    fresh = keras_bert.BertEncoder(
        keras_bert.BertConfig.from_json_file(folder / "model/config.json")
    )
    if task != "embedding":
        fresh = type(model)(fresh, **{"labels": expected["labels"]} if expected["labels"] else {})
    fresh.load_weights(folder / "model.weights.h5")
    assert_same_results(outputs_of(fresh, expected["inputs"]), expected["outputs"])


def test_a_users_functional_model_and_its_weights_file_give_its_outputs(samples):
    folder = samples / "own_model"
    expected = expected_in(folder)
    fresh = functional_model(keras_bert.BertEncoder(keras_bert.BertConfig(**expected["config"])))
    fresh.load_weights(folder / "functional.weights.h5")
    for model in (keras.saving.load_model(folder / "functional.keras"), fresh):
        assert_same_results(outputs_of(model, expected["inputs"]), expected["functional"])


def assert_goes_on_training(model, expected):
    model.train_on_batch(as_arrays(expected["inputs"]), np.array(expected["next_targets"]))
    assert_same_results(outputs_of(model, expected["inputs"]), expected["after_next_step"])


def test_a_compiled_models_file_gives_a_new_optimizer_its_state(samples):
    path = samples / "own_model/compiled.keras"
    model = keras.saving.load_model(path, compile=False)
    model.compile(keras.optimizers.AdamW(1e-2, epsilon=1e-4), metrics=["accuracy"])
    model.optimizer.build(model.trainable_variables)
    model.load_weights(path)
    assert_goes_on_training(model, expected_in(path.parent))


def test_a_compiled_model_opens_compiled_with_its_optimizers_state(samples):
    path = samples / "own_model/compiled.keras"
    assert_goes_on_training(keras.saving.load_model(path), expected_in(path.parent))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("archive", "task"),
    [
        *(("samples", x) for x in ("classification", "question_answering", "multiple_choice")),
        *(("runs_1_1", x) for x in ("classification", "tagging", "pretraining", "embedding")),
    ],
)
def test_a_stopped_run_ends_as_the_unbroken_one_did(request, archive, task, tmp_path, caplog):
    folder = shutil.copytree(request.getfixturevalue(archive) / "runs" / task, tmp_path / task)
    expected = expected_in(folder)
    caplog.set_level("INFO", "absl")
    metrics = train(folder, "stopped")
    assert f"Resuming from step {expected['stopped_at']}" in caplog.text
    assert "An earlier release" not in caplog.text

    resumed = weights_of(folder / "stopped")
    for name, unbroken in weights_of(folder / "unbroken").items():
        # A step moves a weight by up to 1e-2.
        np.testing.assert_allclose(resumed[name], unbroken, atol=2e-4, err_msg=name)
    found = {key: metrics[key] for key in expected["metrics"]}
    assert found == pytest.approx(expected["metrics"], abs=1e-3)


@pytest.mark.parametrize(
    ("archive", "task"),
    [("samples", "tagging"), ("samples", "pretraining"), ("runs_1_1", "reranking")],
)
def test_a_run_of_other_examples_resumes_from_its_state_on_todays(
    request, archive, task, tmp_path, caplog, monkeypatch
):
    folder = shutil.copytree(request.getfixturevalue(archive) / "runs" / task, tmp_path / task)
    stored = tf.train.load_checkpoint(str(folder / "stopped/checkpoints/step-4"))
    old_labels = json.loads((folder / "stopped/run.json").read_text())["identity"].get("labels")
    state = {}

    def stop_before_a_step(loop, steps, wants_stop, first_step):
        state.update({name: x.numpy() for name, x in loop.variables.items()}, step=first_step)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "run_steps", stop_before_a_step)
        with pytest.raises(KeyboardInterrupt):
            train(folder, "stopped")
    assert "An earlier release began this run" in caplog.text
    assert train(folder, "stopped")["global_step"] == 8

    labels = keras_bert.load(folder / "stopped").labels
    assert state.pop("step") == 4
    assert state.keys() == stored.get_variable_to_shape_map().keys()
    for name, value in state.items():
        if task == "tagging" and name.startswith("classifier."):
            assert set(labels) - set(old_labels) == {"I-SUM"}
            value = value[..., [labels.index(label) for label in old_labels]]
        np.testing.assert_array_equal(value, stored.get_tensor(name), err_msg=name)


@pytest.mark.parametrize(
    ("task", "file", "old", "new", "difference"),
    [
        ("tagging", "options.json", "0.01", "0.02", "--learning_rate"),
        ("tagging", "data.conll", "B-SUM", "B-MONEY", "labels"),
        ("tagging", "data.conll", "film\tO", "film\tB-FILM", "labels"),
        ("pretraining", "data.txt", "film", "rome", "training data"),
    ],
)
def test_another_run_is_refused_the_folder_of_1_0(
    samples, tmp_path, task, file, old, new, difference
):
    folder = shutil.copytree(samples / "runs" / task, tmp_path / task)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"holds a run with another .*{difference}"):
        train(folder, "stopped")
    assert (folder / "stopped/checkpoints/step-4.json").exists()


@pytest.mark.parametrize("name", ["tagger", "tagger_saved_model", "tagger.tflite", "student"])
def test_a_tagger_and_a_student_of_1_1_give_their_answers(runs_1_1, name):
    expected = expected_in(runs_1_1)
    results = keras_bert.load(runs_1_1 / name).predict(expected["texts"])
    assert_same_results(results, expected["results"][name])


def test_each_format_of_version_2_gives_its_answers(version_2):
    for name, expected in json.loads((version_2 / "expected.json").read_text()).items():
        support.assert_same_results(keras_bert.load(version_2 / name).predict(new.TEXTS), expected)


def test_each_format_of_version_3_gives_its_answers(version_3):
    expected = expected_in(version_3)
    for name, results in expected["results"].items():
        assert_same_results(keras_bert.load(version_3 / name).predict(expected["texts"]), results)
    model = keras_bert.load(version_3 / "classifier")
    assert model.report["eval_examples"] == 30
    assert shards.read_vocabulary(str(version_3 / "corpus.shard")).tokens == model.vocabulary.tokens


def test_what_train_adds_in_version_3_gives_its_answers(trained_1_2):
    expected = expected_in(trained_1_2)
    for name, results in expected["results"].items():
        assert_same_results(keras_bert.load(trained_1_2 / name).predict(expected["texts"]), results)


def test_the_rows_that_a_model_of_1_1_learnt_from_are_still_known(version_2, tmp_path):
    """Its learnt_rows.json holds the first 30 rows, so only the others may be scored."""
    rows = [{"text": text, "label": label} for text, label in support.reviews(30)]
    rows += [{"text": f"{text} rome", "label": label} for text, label in support.reviews(30, 1)]
    options = {"init_checkpoint": version_2 / "trained", "num_train_epochs": 0}
    report = keras_bert.train(rows, tmp_path / "again", **options).report
    stored = json.loads((version_2 / "trained/report.json").read_text())
    assert report.keys() >= stored.keys()
    assert 0 < report["eval_examples"] <= 30


@pytest.mark.slow
@pytest.mark.usefixtures("one_fold")
def test_an_unfinished_train_starts_again_and_says_so(version_2, tmp_path, caplog):
    root = shutil.copytree(version_2, tmp_path / "copy")
    with pytest.raises(InputError, match=r"holds a run with another .*--target_precision"):
        keras_bert.train(
            [{"text": text, "label": label} for text, label in support.reviews(30)],
            root / "stopped",
            init_checkpoint=root / "modernbert",
        )
    resumed = new.train(root, "stopped").predict(new.TEXTS)
    assert "An earlier release left this run unfinished. It starts again." in caplog.text
    assert_same_results(resumed, new.train(root, "afresh").predict(new.TEXTS))
