"""Follows `label_next.csv` on Banking77, from the categories' names to 600 labels.

    python -m benchmarks.labelling DATA [SEED ...]

Each round is a call of `keras_bert.train`, and the data set's own labels fill in its sheet. The
encoder stays frozen, so a model is scored by its stored head on the test set's vectors, which are
computed once. `keras-bert evaluate` gives the same figures, more slowly.
"""

import contextlib
import functools
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import keras_bert
from keras_bert.auto.calibration import head_names
from keras_bert.auto.starting_model import embedder_of
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.data.readers.reviews import row_key
from keras_bert.io.outputs import VECTORS
from keras_bert.task_specs.spec import MINILM

ROUNDS = 12
TRAIN, TEST = (pd.read_csv(f"{sys.argv[1]}/banking77/{name}.csv") for name in ("train", "test"))
TRUTH = dict(zip(map(row_key, TRAIN.text), TRAIN.category, strict=True))


@functools.cache
def vectors_of_test_set():
    return embedder_of(read_checkpoint(MINILM)).embed(TEST.text)


def accuracy(folder):
    model = read_checkpoint(folder)
    weight, bias = (model.tensors[name] for name in head_names(model))
    answers = np.take(model.settings.labels, (vectors_of_test_set() @ weight.T + bias).argmax(1))
    return np.mean(answers == TEST.category.to_numpy())


def follow(home, seed):
    """Yields each round's figures."""
    files = [home / "texts.csv"]
    for number in range(ROUNDS + 1):
        folder, began = home / f"{seed}_{number}", time.process_time()
        with contextlib.redirect_stdout(sys.stderr):
            model = keras_bert.train(files, folder, labels=set(TRAIN.category), random_seed=seed)
        low, high = model.report.get("intervals", {}).get("eval_accuracy", (np.nan, np.nan))
        figures = {"seed": seed, "labels": 50 * number, "seconds": time.process_time() - began}
        yield figures | {"accuracy": accuracy(str(folder)), "low": low, "high": high}
        sheet = pd.read_csv(path := folder / "label_next.csv")
        sheet.assign(label=sheet.row_key.map(TRUTH)).to_csv(path, index=False)
        files.append(path)
        shutil.copy(folder / VECTORS, home)  # Later seeds find them beside the texts.
        (folder / "model.safetensors").unlink()


def main():
    rounds = []
    with tempfile.TemporaryDirectory() as home:
        TRAIN[["text"]].to_csv(f"{home}/texts.csv", index=False)
        for seed in map(int, sys.argv[2:] or range(1, 11)):
            for figures in follow(Path(home), seed):
                print(*(f"{name} {x:.4g}" for name, x in figures.items()), sep=", ", flush=True)
                rounds.append(figures)
    table = pd.DataFrame(rounds).eval("width = high - low")
    table["holds"] = table.accuracy.between(table.low, table.high).where(table.low.notna())
    columns = ["accuracy", "width", "holds", "seconds"]
    print(table.astype(float).groupby("labels")[columns].agg(["mean", "min", "max"]).round(3))


if __name__ == "__main__":
    main()
