"""Trains a tagger on WNUT-17's columns and on the same data as spans, and scores what is served.

python -m benchmarks.entity_spans FOLDER_OF_WNUT17 [SEED ...]
"""

import sys
import tempfile

import keras_bert
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tags import entities

RECIPE = {
    "init_checkpoint": "google/bert_uncased_L-2_H-128_A-2",
    "learning_rate": 5e-4,
    "num_train_epochs": 5,
}


def as_spans(path):
    rows = []
    for sentence in read_sentences(path, TableOptions(), tagged=True):
        words = list(sentence.word_spans())
        spans = [(words[a][0], words[b - 1][1], kind) for kind, a, b in entities(sentence.tags)]
        rows.append({"text": sentence.text, "label": spans})
    return rows


def served_f1(model, rows):
    results = keras_bert.load(model).predict([row["text"] for row in rows])
    gold = {(i, *span) for i, row in enumerate(rows) for span in row["label"]}
    found = {
        (i, x["start"], x["end"], x["label"]) for i, y in enumerate(results) for x in y["entities"]
    }
    return 2 * len(gold & found) / (len(gold) + len(found))


def main(folder, *seeds):
    names = ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")
    columns = [f"{folder}/{name}" for name in names]
    spans = list(map(as_spans, columns))
    for seed in map(int, seeds or [1]):
        for form, (train, dev, test) in {"columns": columns, "spans": spans}.items():
            with tempfile.TemporaryDirectory() as model:
                keras_bert.tasks.tagging.run(
                    train_file=train, output_dir=model, random_seed=seed, **RECIPE
                )
                pipeline = keras_bert.load(model)
                for split, source, rows in (("dev", dev, spans[1]), ("test", test, spans[2])):
                    scored, served = pipeline.evaluate(source)["eval_f1"], served_f1(model, rows)
                    print(f"seed {seed}, {form}, {split}: {scored:.4f}, served {served:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
