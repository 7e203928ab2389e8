"""What each release wrote still opens, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import keras
import pytest

import keras_bert
from tests.released.write_samples import TEXTS, pretrain
from tests.support import assert_same_results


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
    assert metrics == pytest.approx(expected["metrics"], abs=1e-3)
