"""int4 beside int8 and float32, and students that are pruned to a budget.

    python -m benchmarks.budget quantize MODEL TRAIN_FILE TEST_FILE OUTPUT_DIR
    python -m benchmarks.budget distill TEACHER TRAIN_FILE TEST_FILE OUTPUT_DIR 4MB 2MB 1ms 10MB,3ms

Each file is scored on all of TEST_FILE, and int4 is calibrated on TRAIN_FILE. A latency is that of
the median text through `lite/` on one thread: its least CPU time, over rounds in which the files
take turns. `distill` also draws accuracy against latency. Finished work in OUTPUT_DIR is reused.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import keras_bert
from keras_bert import export, lite
from keras_bert.data.readers.texts import iter_texts
from keras_bert.data.tables.sources import TableOptions
from keras_bert.tasks import distillation

FLAGS = {"MB": "max_size_mb", "ms": "max_latency_ms"}


def exported(model, path, **flags):
    if not path.exists():
        print(f"{path.name}: {export.to_tflite(model, path, **flags)}", flush=True)
    return path


def latencies(paths, test_file, rounds=5):
    rows = list(iter_texts(test_file, TableOptions()))
    texts = [row.text for row in rows[:: max(len(rows) // 50, 1)]]
    models = [lite.load(path, threads=1) for path in paths]

    def seconds(model, text):
        start = time.thread_time()
        model.predict([text])
        return time.thread_time() - start

    times = [[[seconds(model, x) for x in texts] for model in models] for _ in range(rounds)]
    return [1000 * statistics.median(least) for least in np.min(times, axis=0)]


def measured(paths, test_file):
    """Prints and returns each file's name, score, size and latency."""
    rows = []
    for path, latency in zip(paths, latencies(paths, test_file), strict=True):
        score = next(iter(keras_bert.load(path).evaluate(test_file).values()))
        rows.append((path.stem, 100 * score, path.stat().st_size / 1e6, latency))
        print("{}: score {:.1f}, {:.2f} MB, {:.2f} ms".format(*rows[-1]), flush=True)
    return rows


def quantize(arguments):
    forms = {
        "float32": {},
        "int8": {"quantize": "int8"},
        "int4": {"quantize": "int4", "calibration_file": arguments.train_file},
        "int4_uncalibrated": {"quantize": "int4"},
    }
    paths = [
        exported(arguments.model, arguments.output_dir / f"{name}.tflite", **forms[name])
        for name in arguments.cases or forms
    ]
    measured(paths, arguments.test_file)


def distill(arguments):
    from matplotlib.figure import Figure

    paths, train_file = [], arguments.train_file
    recipe = {x: getattr(arguments, x) for x in ("effort", "num_texts", "num_train_epochs")}
    for name in arguments.cases:
        budget = {FLAGS[x[-2:]]: float(x[:-2]) for x in name.split(",")}
        folder, path = arguments.output_dir / name, arguments.output_dir / f"{name}.tflite"
        if not path.exists():
            began, given = time.process_time(), {"train_file": train_file, **budget, **recipe}
            distillation.run(teacher=arguments.model, output_dir=folder, **given)
            print(f"{name}: {(time.process_time() - began) / 60:.1f} CPU minutes", flush=True)
        paths.append(exported(folder, path, quantize="int8", trim_vocabulary_to=train_file))

    axes = Figure().subplots(subplot_kw={"xlabel": "latency, ms", "ylabel": "score"})
    for name, score, size, latency in measured(paths, arguments.test_file):
        axes.plot(latency, score, "o", label=f"{name}: {size:.1f} MB")
    axes.legend()
    axes.figure.savefig(arguments.output_dir / "budgets.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", choices=["quantize", "distill"])
    for name in ("model", "train_file", "test_file"):
        parser.add_argument(name)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--num_texts", type=int)
    parser.add_argument("--num_train_epochs", type=float)
    parsed = parser.parse_args()
    parsed.output_dir.mkdir(parents=True, exist_ok=True)
    {"quantize": quantize, "distill": distill}[parsed.work](parsed)
