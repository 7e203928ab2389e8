"""Writes a sample of every stored format: `python -m tests.released.write_samples NEW_FOLDER`.

Run it once for each release that changes a format, on the oldest TensorFlow that is supported.
Never write an older release's samples again.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import keras_bert
from keras_bert import export, tasks
from keras_bert.training.checkpoints import Checkpoints
from tests import support

TEXTS = ["a good film", "Paris was dull", "“你好” films"]
SHAPE = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1} | support.NO_DROPOUT


def pretrain(folder, output_dir):
    return tasks.pretraining.run(
        input_file=folder / "corpus.shard",
        eval_file=folder / "corpus.shard",
        init_checkpoint=folder / "model",
        output_dir=output_dir,
        num_train_steps=4,
        save_checkpoints_steps=2,
        learning_rate=1e-2,
    )


def main(folder):
    model = support.tiny_model("classification", **SHAPE)
    model.save_pretrained(folder / "model", keras_bert.BertTokenizer(support.TOKENS))
    keras_bert.BertClassifier.from_pretrained(folder / "model").save(folder / "model.keras")
    for name in ("saved_model", "google", "keras_hub"):
        export.run(model=folder / "model", output=folder / name, format=name)
    export.to_tflite(folder / "model", folder / "model.tflite")

    corpus = support.write_corpus(folder / "corpus.txt", 8)
    tasks.pretraining_data.run(
        input_file=corpus, output_file=folder / "corpus.shard", vocab_file=folder / "model"
    )
    metrics = pretrain(folder, folder / "unbroken")
    save = Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with (
        mock.patch.object(Checkpoints, "save", save_and_stop),
        contextlib.suppress(KeyboardInterrupt),
    ):
        pretrain(folder, folder / "run")
    for leftover in ("unbroken", "run/tensorboard"):
        shutil.rmtree(folder / leftover)
    Path(corpus).unlink()
    expected = {"results": keras_bert.load(folder / "model").predict(TEXTS), "metrics": metrics}
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
