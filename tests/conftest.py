"""Fixtures that every test may use."""

import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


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
