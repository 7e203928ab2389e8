import json
import multiprocessing
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.io import files
from keras_bert.tasks import classification, pretraining
from keras_bert.tasks.training_command import Evaluation, TrainingCommand
from keras_bert.training.run_folder import RunFolder
from keras_bert.training.step import StepRunner
from tests import support
from tests.support import largest_difference


@pytest.fixture
def before_step(monkeypatch):
    """Calls `action` once, just before the step of that number, counted from this call."""

    def arrange(number, action):
        run, count = StepRunner.run, iter(range(1, 10**6))

        def run_after_action(*arguments):
            if next(count) == number:
                action()
            return run(*arguments)

        monkeypatch.setattr(StepRunner, "run", run_after_action)

    return arrange


def raising(error):
    def action():
        raise error

    return action


def saved_steps(folder):
    return sorted(int(path.stem[5:]) for path in Path(folder).glob("checkpoints/step-*.json"))


def test_a_run_survives_signals_damage_and_a_full_disk_bit_for_bit(
    recipe, tmp_path, before_step, caplog
):
    recipe |= {"save_checkpoints_steps": 2, "precision": "float16"}  # So the loss scale counts too.
    out = Path(recipe["output_dir"])
    classification.run(**recipe | {"output_dir": tmp_path / "unbroken"})
    assert saved_steps(tmp_path / "unbroken") == [8, 10]

    before_step(5, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        classification.run(**recipe)
    assert saved_steps(out) == [4, 5]
    with pytest.raises(InputError, match="has not finished"):
        classification.run(output_dir=out, eval_file=recipe["eval_file"])

    [newest] = out.glob("checkpoints/step-5.data*")
    newest.write_bytes(newest.read_bytes()[:-50] + bytes(range(50)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    before_step(1, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1])))
    try:
        with pytest.raises(InputError, match=r"step-6 could not be written.*Make room"):
            classification.run(**recipe)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "step-5 is damaged" in caplog.text
    assert not list(out.glob("checkpoints/step-6*"))

    classification.run(**recipe)
    assert largest_difference(out, tmp_path / "unbroken") == 0


def test_a_used_folder_is_finished_refused_or_overwritten(recipe, tmp_path, caplog):
    caplog.set_level("INFO", "absl")
    metrics = classification.run(**recipe)
    weights = Path(recipe["output_dir"], "model.safetensors")
    written = weights.stat().st_mtime_ns
    assert classification.run(**recipe) == metrics
    assert "already finished" in caplog.text

    other = support.write_csv(tmp_path / "other.csv", ["text", "label"], support.reviews(96, 5))
    with pytest.raises(
        InputError, match=r"another training data, --learning_rate \(0.001, now 0.5\)"
    ):
        classification.run(**recipe | {"train_file": other, "learning_rate": 0.5})
    with pytest.raises(InputError, match="would replace the model"):
        classification.run(**recipe | {"output_dir": recipe["init_checkpoint"]})
    assert weights.stat().st_mtime_ns == written
    assert classification.run(**recipe | {"num_train_steps": 3}, overwrite=True)["global_step"] == 3
    assert saved_steps(recipe["output_dir"]) == [3]


def test_two_runs_cannot_write_one_folder(tmp_path):
    with RunFolder(str(tmp_path), False).claimed({}, b""):
        second = RunFolder(str(tmp_path), True).claimed({}, b"")
        with pytest.raises(InputError, match="Another run is writing"):
            second.__enter__()
    first = RunFolder("ram://shared", False)
    with first.claimed({}, b""), RunFolder("ram://shared", False).claimed({}, b""):  # noqa: SIM117
        with pytest.raises(InputError, match="taken over"):
            first.check_owner()


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(recipe):
    with pytest.raises(InputError, match=r"NaN or infinite at step 3.*--learning_rate"):
        classification.run(**recipe | {"learning_rate": 1e30}, save_checkpoints_steps=1)
    assert saved_steps(recipe["output_dir"]) == [1, 2]


def test_running_out_of_memory_names_the_flags_that_help(recipe, before_step):
    before_step(1, raising(tf.errors.ResourceExhaustedError(None, None, "OOM")))
    with pytest.raises(InputError, match=r"--gradient_accumulation_steps.*--recompute_activations"):
        classification.run(**recipe)


def test_the_best_model_is_kept_across_a_restart_and_patience_ends_the_run(
    recipe, monkeypatch, before_step
):
    scores, seen = iter([0.5, 0.9, 0.7, 0.8, 0.0]), []

    def score(command, pipeline, examples):
        seen.append(pipeline.model.head.dense.bias.numpy().tolist())
        return Evaluation({"eval_accuracy": next(scores)})

    monkeypatch.setattr(TrainingCommand, "score", score)
    recipe |= {"eval_steps": 2, "early_stopping_patience": 2, "keep_checkpoint_max": 1}
    before_step(7, raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        classification.run(**recipe)
    assert classification.run(**recipe)["global_step"] == 4
    assert saved_steps(recipe["output_dir"]) == [4, 8]
    assert support.weights_of(recipe["output_dir"])["classifier.bias"].tolist() == seen[1]


@pytest.mark.slow
def test_data_runs_and_exports_can_all_live_on_another_file_system(recipe, before_step):
    local = classification.run(**recipe)
    for name in ("init_checkpoint", "train_file", "eval_file"):
        remote = f"ram://bucket/{Path(recipe[name]).name}"
        files.copy(recipe[name], remote)
        recipe[name] = remote
    recipe |= {"output_dir": "ram://bucket/run", "save_checkpoints_steps": 2}
    before_step(8, raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        classification.run(**recipe)
    assert classification.run(**recipe) == local
    assert not Path("ram:").exists()

    keras_bert.export.to_saved_model("ram://bucket/run", "ram://bucket/serving/1")
    served = keras_bert.load("ram://bucket/serving/1").evaluate(recipe["eval_file"])
    assert served["eval_loss"] == pytest.approx(local["eval_loss"])


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_sigkill_at_any_moment_loses_nothing(folders, tmp_path, kills):
    """Every other kill comes in the middle of a save. Dropout and masking are on."""
    options = {
        "init_checkpoint": folders("fill_mask"),
        "input_file": support.write_corpus(tmp_path / "corpus.txt"),
        "num_train_steps": 30 * kills,
        "save_checkpoints_steps": 3,
        "learning_rate": 1e-3,
    }
    pretraining.run(**options, output_dir=tmp_path / "unbroken")
    out, rng = tmp_path / "killed", random.Random(0)

    processes = multiprocessing.get_context("forkserver")  # It imports TensorFlow once for all.
    processes.set_forkserver_preload([pretraining.__name__])

    def is_saving():
        names = os.listdir(out / "checkpoints")
        return any(f"{name.split('.')[0]}.json" not in names for name in names)

    for kill in range(kills):
        before = saved_steps(out)[-1:]
        process = processes.Process(target=pretraining.run, kwargs=options | {"output_dir": out})
        process.start()
        support.wait_for(lambda: saved_steps(out)[-1:] != before)  # noqa: B023
        support.wait_for(is_saving) if kill % 2 else time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.join()
        assert not json.loads((out / "run.json").read_text())["finished"]
    pretraining.run(**options, output_dir=out)
    assert largest_difference(out, tmp_path / "unbroken") == 0


def test_a_callback_gets_each_step_and_evaluation_as_a_plain_dict(recipe):
    events = []
    recipe |= {"num_train_steps": 2, "eval_steps": 2, "warmup_proportion": 0.0}
    metrics = classification.run(**recipe, callback=events.append)
    assert json.loads(json.dumps(events)) == events
    first, second, evaluation = events
    assert [(x["event"], x["step"]) for x in events] == [
        ("step", 1),
        ("step", 2),
        ("evaluation", 2),
    ]
    assert [x["metrics"]["learning_rate"] for x in (first, second)] == [1e-3, 5e-4]
    assert evaluation["metrics"]["eval_loss"] == pytest.approx(metrics["eval_loss"])
