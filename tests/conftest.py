"""Fixtures that every test may use."""

import functools
import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# MLflow would otherwise send usage data, and fetch a catalogue from GitHub.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1")
if "PYTEST_XDIST_WORKER" in os.environ:  # Each has a core, where idle threads would only spin.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")
gc.set_threshold(100_000)  # As the commands do: tracing makes millions of objects that stay.
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    folder = os.environ.get("BERT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("BERT_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def peer_python():
    """The interpreter of the environment that holds transformers and the other peers."""
    if "PEER_PYTHON" not in os.environ:
        pytest.skip("PEER_PYTHON is not set")
    return os.environ["PEER_PYTHON"]


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A function from a task, and changes to the config, to a tiny model's folder."""
    import keras_bert
    from tests import support

    tokenizer = keras_bert.BertTokenizer(support.TOKENS)

    @functools.cache
    def folder(task="embedding", **changes):
        path = tmp_path_factory.mktemp(task)
        support.tiny_model(task, **changes).save_pretrained(path, tokenizer)
        return str(path)

    return folder


@pytest.fixture(scope="session")
def pipelines(folders):
    """A function from a task to the pipeline of its tiny model."""
    import keras_bert

    return functools.cache(lambda task: keras_bert.load(folders(task)))


@pytest.fixture
def one_fold(monkeypatch):
    """`train` fine-tunes on one fold, where so few rows would get up to five."""
    for module in ("cross_validation", "labelling"):
        monkeypatch.setattr(f"keras_bert.auto.{module}.ENOUGH_TO_TEST", 1)


@pytest.fixture
def recipe(folders, tmp_path):
    """The options of a short classification run."""
    from tests import support

    return {
        "init_checkpoint": folders(),
        "train_file": support.write_csv(
            tmp_path / "train.csv", ["text", "label"], support.reviews(96)
        ),
        "eval_file": support.write_csv(
            tmp_path / "dev.csv", ["text", "label"], support.reviews(23, 1)
        ),
        "output_dir": str(tmp_path / "out"),
        "num_train_steps": 10,
        "learning_rate": 1e-3,
    }
