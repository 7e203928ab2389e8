"""Out-of-scope detection and explanations, on public data.

    python -m benchmarks.scope DATA_DIR OUTPUT_DIR 50,all,normal 5,10,quick student planted sst2

`50,all,normal` trains on that many intents of `banking77_scope`, rows a class and effort. `student`
distils that very model. In that set, 6% of the training rows and 7% of the test rows carry a
neighbouring row's label; `20,all,quick,mended` takes each text's label from `banking77` instead.
Finished runs in OUTPUT_DIR are reused.
"""

import csv
import json
import random
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import keras_bert
from keras_bert import export, lite
from keras_bert.tasks import distillation

SST2_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TINY = "google/bert_uncased_L-2_H-128_A-2"


def read(path, **dialect):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, **dialect))


def rows_of(data, split, name):
    rows = read(data / f"banking77_scope/{split}.csv")
    if not name.endswith(",mended"):
        return rows
    labels = {
        x["text"].lower().strip(): x["category"] for x in read(data / f"banking77/{split}.csv")
    }
    intents = {row["label"] for row in rows}
    mended = (row | {"label": labels.get(row["text"].strip())} for row in rows)
    return [row for row in mended if row["label"] in intents]


def show_shares(name, model, data):
    tests = {x: read(data / f"banking77_scope/{x}.csv") for x in ("far", "near")}
    tests["test"] = [row for row in rows_of(data, "test", name) if row["label"] in model.labels]
    tests["goemotions"] = read(data / "goemotions/test.csv")[:500]
    for test, rows in tests.items():
        results = model.predict([row["text"] for row in rows])
        right = [x["label"] == y.get("label") for x, y in zip(results, rows, strict=True)]
        inside, sure = (np.array([x[key] for x in results]) for key in ("in_scope", "confident"))
        line = f"{name} {test}: out of scope {1 - inside.mean():.1%}, confident {sure.mean():.1%}"
        if test == "test":
            line += f", accuracy {np.mean(right):.1%}, precision {np.mean(right, where=sure):.1%}"
        print(line, flush=True)


def intents(data, output, name):
    count, each, effort = name.split(",")[:3]
    rows = rows_of(data, "train", name)
    rng, labels = random.Random(0), sorted({row["label"] for row in rows})
    groups = {x: [row for row in rows if row["label"] == x] for x in rng.sample(labels, int(count))}
    kept = [row for row in rows if row["label"] in groups]
    if each != "all":
        kept = [row for group in groups.values() for row in rng.sample(group, int(each))]
    folder = output / name.replace(",", "_")
    show_shares(name, keras_bert.train(kept, folder, effort=effort, target_precision=0.95), data)


def student(data, output):
    train_file, folder = str(data / "banking77_scope/train.csv"), output / "student"
    distillation.run(teacher=output / "50_all_normal", train_file=train_file, output_dir=folder)
    show_shares("student", keras_bert.load(folder), data)
    unscoped = keras_bert.BertClassifier.from_pretrained(folder)
    unscoped.settings = unscoped.settings.replace(scope_threshold=None)
    models = []
    for source, path in ((folder, output / "student.tflite"), (unscoped, output / "plain.tflite")):
        flags = {"quantize": "int8", "trim_vocabulary_to": train_file, "overwrite": True}
        export.to_tflite(source, path, **flags)
        models.append(lite.load(path))
    show_shares("int8, trimmed", models[0], data)
    seconds = [[], []]
    for row in 3 * read(data / "banking77_scope/test.csv"):
        for index in random.sample([0, 1], 2):
            start = time.perf_counter()
            models[index].predict([row["text"]])
            seconds[index].append(time.perf_counter() - start)
    scoped, plain = (1000 * statistics.median(x) for x in seconds)
    print(f"a request: {scoped:.3f} ms with the scope, {plain:.3f} without")


def sentences(data, split):
    rows = read(data / f"glue/SST-2/{split}.tsv", delimiter="\t", quoting=csv.QUOTE_NONE)
    return [{"text": row["sentence"].strip(), "label": row["label"]} for row in rows]


def planted(data, output):
    """A fifth of the training rows get a made-up word that decides their label."""
    rng, words = random.Random(0), {"0": "zorblat", "1": "quifnex"}

    def with_word(row):
        label, parts = rng.choice("01"), row["text"].split()
        parts.insert(rng.randint(0, len(parts)), words[label])
        return {"text": " ".join(parts), "label": label}

    rows = rng.sample(sentences(data, "train"), 4000)
    rows += map(with_word, rng.sample(rows, 1000))
    model = keras_bert.train(rows, output / "planted", init_checkpoint=TINY, num_train_epochs=4)
    tests = [with_word(row) for row in sentences(data, "dev")]
    found = model.explain([row["text"] for row in tests])
    tops = [max(x["words"], key=lambda word: word["weight"])["text"] for x in found]
    right = np.mean([x["label"] == row["label"] for x, row in zip(found, tests, strict=True)])
    first = np.mean([top == words[row["label"]] for top, row in zip(tops, tests, strict=True)])
    print(f"planted: accuracy {right:.1%}, top weight in {first:.1%} of {len(tests)} texts")


def sst2(data, output):
    model, rng = keras_bert.load(SST2_MODEL), random.Random(0)
    texts, falls = [row["text"] for row in sentences(data, "dev")[:100]], {"top": [], "random": []}
    for text, found in zip(texts, model.explain(texts), strict=True):
        words = sorted(found["words"], key=lambda word: -word["weight"])
        variants = [text]
        for deleted in (words[:3], rng.sample(words, min(len(words), 3))):
            gone = {index for word in deleted for index in range(word["start"], word["end"])}
            variants.append("".join(x for index, x in enumerate(text) if index not in gone))
        whole, *shorter = (x["scores"][found["label"]] for x in model.predict(variants))
        for name, score in zip(falls, shorter, strict=True):
            falls[name].append(whole - score)
    print("sst2, fall in probability:", json.dumps({k: np.mean(x) for k, x in falls.items()}))


if __name__ == "__main__":
    data_dir, output_dir = map(Path, sys.argv[1:3])
    for part in sys.argv[3:]:
        if "," in part:
            intents(data_dir, output_dir, part)
        else:
            {"student": student, "planted": planted, "sst2": sst2}[part](data_dir, output_dir)
