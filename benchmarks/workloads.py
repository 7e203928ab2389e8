"""The work that every contender does, so that all see the same texts in the same order."""

import itertools
import json
from pathlib import Path

import numpy as np

from keras_bert.data.batches import Examples
from keras_bert.data.readers import glue
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions

SEED = 12345  # The commands' default.

_MULTILINGUAL = "google-bert/bert-base-multilingual-cased"

# Each language's file, and the model that its users would pick.
LANGUAGES = {
    "English": ("squad/dev-v1.1.json", "google-bert/bert-base-uncased"),
    "German": ("xquad/xquad.de.json", _MULTILINGUAL),
    "Chinese": ("xquad/xquad.zh.json", _MULTILINGUAL),
    "Korean": ("nsmc/ratings_test.txt", _MULTILINGUAL),
}

# A smaller file is repeated up to this size, so that a round is long enough to time.
_FEWEST_BYTES = 4_000_000


def texts_of(examples):
    pairs = [example.text_pair for example in examples]
    return [example.text for example in examples], None if None in pairs else pairs


def training_flags(task, data_dir):
    """Names a task's rows to `run_classifier`: a GLUE task, or Banking77."""
    if task == "Banking77":
        return {"train_file": f"{data_dir}/banking77/train.csv"}
    return {"task_name": task, "data_dir": f"{data_dir}/glue"}


def training_set(task, data_dir):
    """Returns the examples and the labels. A regression has none."""
    flags = training_flags(task, data_dir)
    if "train_file" in flags:
        examples = read_labelled(flags["train_file"], TableOptions(), problem_type="single_label")
        return examples, sorted({example.label for example in examples})
    task = glue.find_task(task)
    return glue.read_split(task, "train", flags["data_dir"]), task.labels


def training_batches(task, data_dir, batch_size):
    """Yields the (texts, pairs or None, labels) that `run_classifier` draws."""
    examples, names = training_set(task, data_dir)
    order = Examples({"token_ids": np.arange(len(examples))}).batches(batch_size, seed=SEED)
    for batch, _ in order:
        chosen = [examples[index] for index in batch["token_ids"]]
        yield *texts_of(chosen), [names.index(e.label) if names else e.label for e in chosen]


def serve(tick, classify, task, data_dir, texts, rounds, count_flop=lambda texts, pairs: 0):
    """Times `classify(texts, pairs) -> class ids`, and scores it on the dev set.

    A round is a file of `texts`: the dev set, filled up with training texts. Without `texts`, the
    rounds share the dev set, and each text is a request of its own.
    """
    task = glue.find_task(task)
    dev, train = (glue.read_split(task, split, f"{data_dir}/glue") for split in ("dev", "train"))
    if texts:
        shares = [list(itertools.islice(itertools.cycle(dev + train), texts))] * rounds
    else:
        shares = [dev[first::rounds] for first in range(rounds)]
    flops = [count_flop(*texts_of(share)) for share in shares]

    for examples, flop in zip([dev[:16], *shares], [0, *flops], strict=True):
        calls = [examples] if texts else [[example] for example in examples]
        found = [label for call in calls for label in classify(*texts_of(call))]
        scored = list(zip(found, examples, strict=True))[: len(dev)]
        right = sum(task.labels[label] == example.label for label, example in scored)
        tick(len(examples), flop=flop, right=right, scored=len(scored))


def beir_texts(path):
    """Returns {id: text} of a corpus or of queries in BEIR's layout."""
    rows = map(json.loads, Path(path).read_text().splitlines())
    return {row["_id"]: f"{row.get('title', '')} {row['text']}".strip() for row in rows}


def beir_judgements(data_dir, split):
    lines = Path(data_dir, f"qrels/{split}.tsv").read_text().splitlines()
    return [(query, document, int(x)) for query, document, x in map(str.split, lines[1:])]


def beir_pairs(data_dir):
    queries, documents = (beir_texts(f"{data_dir}/{x}.jsonl") for x in ("queries", "corpus"))
    return [(queries[q], documents[d]) for q, d, _ in beir_judgements(data_dir, "train")]


def embed(tick, encode, data_dir, size):
    """Times `encode` from documents to vectors. Each round has documents of its own."""
    documents = itertools.cycle(beir_texts(f"{data_dir}/corpus.jsonl").values())
    while True:
        tick(len(encode(list(itertools.islice(documents, size)))))


def read_texts(path):
    """Returns the paragraphs of a SQuAD-style file, or the reviews of NSMC."""
    content = Path(path).read_text(encoding="utf-8")
    if Path(path).suffix == ".json":
        articles = json.loads(content)["data"]
        return [part["context"] for article in articles for part in article["paragraphs"]]
    return [line.split("\t")[1] for line in content.rstrip("\n").split("\n")[1:]]


def tokenize(tick, encode, path):
    """Times `encode` from a list of Python strings to ids."""
    texts = read_texts(path)
    texts *= -(-_FEWEST_BYTES // len("".join(texts).encode()))
    megabytes, kept = len("".join(texts).encode()) / 1e6, []
    while True:
        kept.append(encode(texts))  # Freeing the results is not timed.
        tick(megabytes)
