"""Our compiled programs give TensorFlow's results in JAX's client, in which a GPU times them."""

import json
import subprocess

import numpy as np
import pytest

from benchmarks.stablehlo import run, store
from tests import support

# Whoever imports one of these fails.
WITHOUT_TENSORFLOW = "raise ImportError('The runner must do without it.')"


def stored(folder, work):
    family = store.WORKS[work][0]
    config = support.tiny_config(
        model_type=family, num_hidden_layers=1, max_position_embeddings=128
    )
    store.store(folder / work, work, config, "float32", 4, steps=3, checked_steps=3)
    return folder / work


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        pytest.param(work, marks=() if work == "fine_tuning" else pytest.mark.exhaustive)
        for work in ("fine_tuning", "pretraining", "modernbert_pretraining")
    ],
)
def test_three_training_steps_have_tensorflows_losses_and_gradient_norms(tmp_path, work):
    _, figures = run.our_round(run.Work(stored(tmp_path, work)))
    assert figures["error"] < 1e-5


@pytest.mark.slow
def test_the_runner_needs_no_tensorflow_and_gives_no_time_for_wrong_results(tmp_path):
    for name in ("tensorflow", "keras"):
        (tmp_path / f"{name}.py").write_text(WITHOUT_TENSORFLOW)
    right, wrong = stored(tmp_path, "prediction"), tmp_path / "wrong"
    wrong.mkdir()
    for path in right.iterdir():
        (wrong / path.name).write_bytes(path.read_bytes())
    arrays = dict(np.load(right / "arrays.npz"))
    np.savez(wrong / "arrays.npz", **arrays | {"result/2": 1.01 * arrays["result/2"]})
    output = tmp_path / "figures.jsonl"
    status, _, errors = support.run_python(
        *("-m", "benchmarks.stablehlo.run", tmp_path, "--contenders=ours", f"--output={output}"),
        env={"PYTHONPATH": str(tmp_path)},
    )
    first, second = map(json.loads, output.read_text().splitlines())
    assert first["error"] < 1e-5
    assert first["ms_a_step"] > 0
    assert (status, second.keys()) == (1, {"work", "contender", "failed"})
    assert "off TensorFlow's" in errors


@pytest.mark.peer
@pytest.mark.parametrize("work", store.WORKS)
def test_transformers_runs_the_same_work(tmp_path, peer_python, work):
    stored(tmp_path, work)
    command = [peer_python, "-m", "benchmarks.stablehlo.run", tmp_path, "--contenders=transformers"]
    output = subprocess.check_output(command, cwd=support.ROOT)
    assert json.loads(output)["ms_a_step"] > 0
