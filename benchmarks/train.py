"""Runs `keras-bert train` with no flags but the files, and prints a row for each data set.

python -m benchmarks.train DATA [SET ...] [--effort=quick] [--seeds=3] [--peer_python=PYTHON]

With `--set_aside`, a random fifth of each training file is the test, and the row also gives the
score that `train` reported without it. The peer is `transformers`, fine-tuning the same checkpoint
for as long as `train` took.
"""

import argparse
import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class Set(NamedTuple):
    train: str
    test: str
    metric: str
    published: str = ""


def suite(name, metric="eval_accuracy", published="", suffix="csv"):
    return Set(f"suite/{name}/train.{suffix}", f"suite/{name}/test.{suffix}", metric, published)


SETS = {
    "tweet_emotion": suite("tweet_emotion", "eval_macro_f1", "79.3, BERTweet"),
    "korean_topics": suite("korean_topics"),
    "swahili_topics": suite("swahili_topics"),
    "indonesian_sentiment": suite("indonesian_sentiment"),
    "english_news": suite("english_news"),
    "german_offence": suite("german_offence", "eval_macro_f1", "76.8, GermEval's winner"),
    "chinese_inference": suite("chinese_inference", published="64.4, BERT-base"),
    "japanese_similarity": suite("japanese_similarity", "eval_pearson", "87.7, XLM-R on all rows"),
    "politics_entities": suite("politics_entities", "eval_f1", "72.7, NuNER Zero", "conll"),
    "banking77_10_shot": Set(
        "banking77/train_10_shot.csv", "banking77/test.csv", "eval_accuracy", "83.4, BERT-large"
    ),
    "banking77": Set(
        "banking77/train.csv", "banking77/test.csv", "eval_accuracy", "93.7, BERT-large"
    ),
    "goemotions": Set(
        "goemotions/train.csv", "goemotions/test.csv", "eval_macro_f1", "46, BERT-base"
    ),
    "wnut17": Set(
        "wnut17/wnut17train.conll", "wnut17/emerging.test.annotated", "eval_f1", "49.6, Flair"
    ),
}


def run(*command, python=sys.executable):
    process = subprocess.run([python, "-m", *map(str, command)], capture_output=True, text=True)
    print(process.stderr, file=sys.stderr, flush=True)
    process.check_returncode()
    return process


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def set_aside(path, folder, seed):
    """Returns files of four fifths of the rows, and of the rest."""
    if path.suffix == ".csv":
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        write = lambda part, name: part.to_csv(name, index=False)  # noqa: E731
    else:
        rows = pd.Series(re.split(r"\n\s*\n", path.read_text().strip()))
        write = lambda part, name: name.write_text("\n\n".join(part) + "\n")  # noqa: E731
    test = rows.sample(frac=0.2, random_state=seed)
    paths = folder / f"train{path.suffix}", folder / f"test{path.suffix}"
    for part, name in zip((rows.drop(test.index), test), paths, strict=True):
        write(part, name)
    return paths


def measure(data, seed, flags, folder):
    train, test, model = flags.data_dir / data.train, flags.data_dir / data.test, folder / "model"
    if flags.set_aside:
        train, test = set_aside(train, folder, seed)
    options = [f"--train_file={train}", f"--output_dir={model}", f"--random_seed={seed}"]
    options += [f"--effort={flags.effort}"] + [f"--eval_file={test}"] * (not flags.set_aside)
    began, cpu_before = time.monotonic(), cpu_seconds()
    log = run("keras_bert", "train", *options).stderr
    row = {
        "minutes": (time.monotonic() - began) / 60,
        "CPU minutes": (cpu_seconds() - cpu_before) / 60,
        "peak GB so far": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6,
    }
    report = json.loads((model / "report.json").read_text())
    chosen = {choice["what"]: choice["value"] for choice in report["choices"]}
    row |= {
        "checkpoint": chosen["--init_checkpoint"],
        "estimate": re.search("This takes (.*?)[.]", log)[1],
    }
    if flags.set_aside:
        import keras_bert

        tested = keras_bert.load(model).evaluate(test)[data.metric]
        return row | {"score": 100 * tested, "reported": 100 * report[data.metric]}
    row |= {"score": 100 * report[data.metric], "main score": 100 * report[report["main_score"]]}
    if words := [x["score"] for name, x in report["baselines"].items() if "tfidf" in name]:
        row["TF-IDF's"] = 100 * max(words)
    if flags.peer_python and report["kind"] in ("single_label", "regression"):
        arguments = train, test, row["checkpoint"], 60 * row["minutes"], seed
        peer = run("benchmarks.peers.timed_fine_tuning", *arguments, python=flags.peer_python)
        row["transformers"] = 100 * json.loads(peer.stdout)[data.metric]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set_aside", action="store_true")
    parser.add_argument("--peer_python")
    flags = parser.parse_intermixed_args()
    for name in flags.sets:
        runs = []
        for seed in range(12345, 12345 + flags.seeds):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(measure(SETS[name], seed, flags, Path(folder)))
        cells = (
            f"{key}: {value}"
            if isinstance(value, str)
            else f"{key}: {statistics.fmean(one[key] for one in runs):.1f}"
            for key, value in runs[0].items()
        )
        print(
            name,
            SETS[name].metric,
            *cells,
            f"published: {SETS[name].published or 'none'}",
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()
