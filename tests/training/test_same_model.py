"""However a step's work is divided, it trains the same model."""

import json
import re
import socket

import pytest
import tensorflow as tf

from keras_bert import tasks
from keras_bert.training.step import StepRunner
from tests import support
from tests.support import NO_DROPOUT, flags, largest_difference, start_python

MODULES = ["classification", "pretraining", "question_answering", "tagging", "multiple_choice"]
COMMANDS = {"classification": "run_classifier", "pretraining": "run_pretraining"}


@pytest.fixture(scope="module")
def recipes(folders, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    table = support.write_csv(data / "train.csv", ["text", "label"], support.reviews(75))
    corpus = support.write_corpus(data / "corpus.txt")
    own = {
        "classification": {"train_file": table, "eval_file": table},
        "pretraining": {"input_file": corpus, "eval_file": corpus, "max_eval_steps": 3},
        "question_answering": {"train_file": support.write_squad(data / "squad.json", 40)},
        "tagging": {"train_file": support.write_conll(data / "tags.conll", 40)},
        "multiple_choice": {"train_file": support.write_choices(data / "choices.csv", 40)},
    }
    shared = {
        "init_checkpoint": folders("fill_mask", **NO_DROPOUT),
        "num_train_steps": 20,
        "learning_rate": 2e-4,
    }
    return {name: shared | options for name, options in own.items()}


@pytest.fixture(scope="module")
def train(recipes, tmp_path_factory):
    """Returns a run's folder and metrics. Each run is made once."""
    done = {}

    def run(name, **changes):
        if (key := repr((name, changes))) not in done:
            folder = tmp_path_factory.mktemp(name)
            done[key] = (
                folder,
                getattr(tasks, name).run(**recipes[name] | changes, output_dir=folder),
            )
        return done[key]

    return run


def metrics_in(folder):
    lines = (folder / "eval_results.txt").read_text().splitlines()
    return {key: float(value) for key, value in (line.split(" = ") for line in lines)}


@pytest.mark.parametrize("name", COMMANDS)
def test_accumulation_equals_one_large_batch(train, name):
    assert largest_difference(train(name)[0], train(name, gradient_accumulation_steps=4)[0]) < 1e-5


@pytest.mark.slow
def test_recomputation_changes_nothing_with_dropout_on_and_the_seed_does(train, folders):
    def folder(**changes):
        return train("classification", init_checkpoint=folders("classification"), **changes)[0]

    assert largest_difference(folder(), folder(recompute_activations=True)) < 1e-5
    assert largest_difference(folder(), folder(random_seed=1)) > 1e-3


@pytest.mark.parametrize("use_xla", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_recomputation_works_under_a_head_that_reads_every_token(train, folders, use_xla):
    options = {"init_checkpoint": folders(), "use_xla": use_xla}
    plain, frugal = (train("tagging", **options, recompute_activations=x) for x in (False, True))
    assert largest_difference(plain[0], frugal[0]) < 1e-5


@pytest.mark.parametrize(
    "name", [x if x in COMMANDS else pytest.param(x, marks=pytest.mark.slow) for x in MODULES]
)
def test_the_xla_step_has_one_fixed_shape_and_equals_the_plain_step(train, name, monkeypatch):
    plain, metrics = train(name)
    calls, run = [], StepRunner.run
    monkeypatch.setattr(
        StepRunner, "run", lambda *arguments: calls.append(arguments) or run(*arguments)
    )
    compiled, compiled_metrics = train(name, use_xla=True, iterations_per_loop=8)
    assert largest_difference(plain, compiled) < 1e-4
    assert compiled_metrics == pytest.approx(metrics, abs=1e-4)
    assert [len(steps) for _, steps, _ in calls] == [8, 8, 4]

    runner, [step, *_], _ = calls[0]
    assert runner.add_gradients.experimental_get_tracing_count() == 1
    batch = tf.nest.map_structure(tf.constant, step.micro_batches[0][0])
    hlo = runner.add_gradients.experimental_get_compiler_ir(batch)("hlo")
    assert not re.search(r"[\[,]<=\d", hlo)  # How a dynamic dimension is written.


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_trains_nearly_the_same_float32_model(train, precision):
    folder, metrics = train("classification", precision=precision)
    assert {tensor.dtype.name for tensor in support.weights_of(folder).values()} == {"float32"}
    assert metrics["eval_loss"] == pytest.approx(train("classification")[1]["eval_loss"], abs=0.005)
    assert largest_difference(folder, train("classification")[0]) > 0


@pytest.mark.parametrize("count", [2, pytest.param(4, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_mirrored_devices_equal_one(train, recipes, tmp_path, count):
    support.on_logical_devices(
        count, [(n, recipes[n] | {"output_dir": str(tmp_path / n)}) for n in COMMANDS]
    )
    for name in COMMANDS:
        folder, metrics = train(name)
        assert largest_difference(folder, tmp_path / name) < 1e-4
        assert metrics_in(tmp_path / name) == pytest.approx(metrics, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("use_xla", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_two_replicas_train_at_every_precision_with_accumulation(train, recipes, tmp_path, use_xla):
    shared = recipes["classification"] | {"gradient_accumulation_steps": 4, "use_xla": use_xla}
    precisions = ["float32", "bfloat16", "float16"]
    runs = [
        ("classification", shared | {"precision": p, "output_dir": str(tmp_path / p)})
        for p in precisions
    ]
    support.on_logical_devices(2, runs)
    losses = [metrics_in(tmp_path / precision)["eval_loss"] for precision in precisions]
    assert losses == pytest.approx([train("classification")[1]["eval_loss"]] * 3, abs=0.005)


def start_workers(command, options):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {
            "worker": [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second)]
        }
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    arguments = ["-m", "keras_bert", command, *flags(options)]
    return [start_python(*arguments, env={"TF_CONFIG": json.dumps(config)}) for config in configs]


def finish(workers):
    try:
        outputs = [worker.communicate(timeout=300) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    return outputs


@pytest.mark.parametrize(
    "name", ["classification", pytest.param("pretraining", marks=pytest.mark.exhaustive)]
)
@pytest.mark.slow
def test_two_workers_equal_one_device_and_only_the_chief_writes(train, recipes, tmp_path, name):
    (chief, log), (other, _) = finish(
        start_workers(COMMANDS[name], recipes[name] | {"output_dir": tmp_path})
    )
    folder, metrics = train(name)
    assert "multi_worker on 2 CPU" in log
    assert largest_difference(folder, tmp_path) < 1e-4
    assert metrics_in(tmp_path) == pytest.approx(metrics, abs=1e-5)
    assert ("global_step = 20" in chief, other) == (True, "")
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1


@pytest.mark.slow
def test_when_a_worker_dies_the_other_stops_and_the_pair_resumes(recipes, folders, tmp_path):
    options = recipes["classification"] | {"init_checkpoint": folders(), "num_train_steps": 300}
    options |= {"save_checkpoints_steps": 20, "worker_timeout": 60}
    finish(start_workers("run_classifier", options | {"output_dir": tmp_path / "unbroken"}))

    options["output_dir"] = tmp_path / "broken"
    chief, other = start_workers("run_classifier", options)
    support.wait_for(lambda: list(tmp_path.glob("broken/checkpoints/step-*.json")))
    other.kill()
    _, errors = chief.communicate(timeout=70)
    assert chief.returncode == 1
    assert "worker" in errors.splitlines()[-1]
    assert "Traceback" not in errors

    assert "Resuming from step" in finish(start_workers("run_classifier", options))[0][1]
    assert largest_difference(tmp_path / "unbroken", tmp_path / "broken") == 0
