"""Records what a SavedModel of `transformers` 4 takes and gives, for the model in this folder.

    TF_USE_LEGACY_KERAS=1 python record.py

It needs transformers 4, tensorflow and tf-keras. The model is tiny and has random weights.
"""

import json
import tempfile
from pathlib import Path

import tensorflow as tf
import transformers

HERE = Path(__file__).parent
REQUEST = {
    "input_ids": [[2, 5, 6, 3, 7, 10, 3], [2, 9, 3, 8, 3, 1, 1]],
    "attention_mask": [[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]],
    "token_type_ids": [[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0]],
}


def described(tensors):
    return {name: [x.dtype.name, x.shape.as_list()] for name, x in tensors.items()}


def record(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, saved_model=True)
        loaded = tf.saved_model.load(f"{folder}/saved_model/1")
    request = {name: tf.constant(ids) for name, ids in REQUEST.items()}
    response = loaded.signatures["serving_default"](**request)
    signatures = {
        name: [described(x.structured_input_signature[1]), described(x.structured_outputs)]
        for name, x in loaded.signatures.items()
    }
    return {
        "signatures": signatures,
        "response": {k: x.numpy().tolist() for k, x in response.items()},
    }


if __name__ == "__main__":
    classes = {
        "classification": transformers.TFBertForSequenceClassification,
        "embedding": transformers.TFBertModel,
    }
    tasks = {task: record(x.from_pretrained(HERE)) for task, x in classes.items()}
    content = {"transformers": transformers.__version__, "request": REQUEST, **tasks}
    (HERE / "recorded.json").write_text(json.dumps(content) + "\n")
