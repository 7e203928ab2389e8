"""Tiny models that other libraries wrote. `samples/write_samples.py` says how."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import keras_bert
from tests import support
from tests.checkpoints.samples.write_samples import INPUTS


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    root = tmp_path_factory.mktemp("samples")
    for path in Path(__file__).with_name("samples").glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(root)
    return root


@pytest.fixture(scope="session")
def assert_as_recorded(samples):
    """Checks that a sample has its task, and computes what the library that wrote it did."""
    from keras_bert.checkpoints.formats import read_checkpoint

    def check(name):
        task, expected = json.loads((samples / name / "expected.json").read_text()).values()
        checkpoint = read_checkpoint(samples / name)
        assert (checkpoint.task, checkpoint.unread_head) == (task, None)
        model_class = getattr(keras_bert, support.HEADS.get(task, ["BertEncoder"])[0])
        heads = {"next_sentence": "next_sentence_logits" in expected} if task == "fill_mask" else {}
        model = model_class.from_checkpoint(checkpoint, trained=True, **heads)
        outputs = model({k: x[None] if task == "multiple_choice" else x for k, x in INPUTS.items()})
        outputs = outputs if isinstance(outputs, dict) else {"logits": outputs}
        assert expected
        for key, theirs in expected.items():
            differences = np.abs(np.asarray(outputs[key]) - theirs)
            if differences.shape[:2] == INPUTS["padding_mask"].shape:
                differences = differences[INPUTS["padding_mask"] == 1]
            print(f"{name} {key} differs by {differences.max():.1e}")
            assert differences.max() < 2e-5

    return check
