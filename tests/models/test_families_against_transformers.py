"""Every family's six models, on small random weights: from transformers to us, and back.

What transformers computed is stored, so only the way back needs it installed.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import keras_bert
from keras_bert.families import FAMILIES
from tests.family_models_side import INPUTS, VARIANTS, sampled, seeded_tensor
from tests.support import HEADS, ROOT, TASKS, TOKENS

STORED = dict(np.load(Path(__file__).with_name("transformers_outputs.npz")))
FOLDERS = json.loads(STORED["folders"].item())
NAMES = [f"{variant} {task}" for variant in VARIANTS for task in TASKS]
THEIR_NAMES = {
    "sequence_output": "last_hidden_state",
    "pooled_output": "pooler_output",
    "masked_lm_logits": "logits",
    "attention_scores": "attentions",
}


def peer(python, command, folder):
    script = ROOT / "tests" / "family_models_side.py"
    reply = subprocess.run([python, script, command, folder], capture_output=True, text=True)
    assert reply.returncode == 0, reply.stderr
    return folder


def opened(name, folder):
    """Writes the folder that transformers wrote, and returns our model of it."""
    stored, task = FOLDERS[name], name.split()[1]
    (folder / "config.json").write_text(json.dumps(stored["config"]))
    tensors = {key: seeded_tensor(key, shape) for key, shape in stored["shapes"].items()}
    save_file(tensors, folder / "model.safetensors")
    options = {"next_sentence": False, "pooler": False} if task == "fill_mask" else {}
    model_class = getattr(keras_bert, HEADS.get(task, ["BertEncoder"])[0])
    return model_class.from_pretrained(folder, **options)


def expected_of(name):
    return {key.split()[2]: x for key, x in STORED.items() if key.startswith(f"{name} ")}


def test_every_family_in_the_table_has_stored_outputs():
    assert {folder["config"]["model_type"] for folder in FOLDERS.values()} == FAMILIES.keys()


@pytest.mark.parametrize("name", NAMES)
def test_we_compute_what_transformers_does(name, tmp_path):
    model, expected = opened(name, tmp_path), expected_of(name)
    assert model.load_report.new == model.load_report.unused == ()
    inner = {"return_hidden_states": True, "return_attention_scores": True}
    outputs = model(INPUTS, **inner if name.endswith(" embedding") else {})
    outputs = outputs if isinstance(outputs, dict) else {"logits": outputs}
    outputs = {THEIR_NAMES.get(key, key): x for key, x in outputs.items()}
    assert outputs.keys() == expected.keys()
    for key, output in outputs.items():
        np.testing.assert_allclose(sampled(key, output), expected[key], atol=2e-5, err_msg=key)


@pytest.fixture(scope="module")
def ours(peer_python, tmp_path_factory):
    root, tokenizer = tmp_path_factory.mktemp("ours"), keras_bert.BertTokenizer(TOKENS)
    for name in NAMES:
        opened(name, tmp_path_factory.mktemp("theirs")).save_pretrained(root / name, tokenizer)
    return peer(peer_python, "run", root)


@pytest.mark.peer
@pytest.mark.parametrize("name", NAMES)
def test_transformers_computes_the_same_from_our_folder(ours, name):
    architecture, missing_or_unused = json.loads((ours / name / "loaded.json").read_text())
    assert missing_or_unused == []
    assert json.loads((ours / name / "config.json").read_text())["architectures"] == [architecture]
    computed = np.load(ours / name / "computed.npz")
    for key, expected in expected_of(name).items():
        np.testing.assert_allclose(computed[key], expected, atol=1e-5, err_msg=key)
