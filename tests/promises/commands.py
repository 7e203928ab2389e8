"""A folder of tiny models and data, and for each command the flags of a short run in it."""

import csv
import json
import pkgutil
from pathlib import Path

import keras_bert
from keras_bert.__main__ import COMMANDS
from keras_bert.cli.options import OutputPath
from tests import support

_SHORT = {"init_checkpoint": "encoder", "num_train_steps": 4, "train_batch_size": 4}
_AUTOMATIC = {"init_checkpoint": "encoder", "train_file": "reviews.csv", "num_train_epochs": 1}
USUAL_FLAGS = {
    "train": _AUTOMATIC,
    "distill": _AUTOMATIC | {"teacher": "classification", "num_texts": 50},
    "run_classifier": _SHORT | {"train_file": "reviews.csv"},
    "run_squad": _SHORT | {"train_file": "squad.json"},
    "run_tagger": _SHORT | {"train_file": "spans.csv"},
    "run_multiple_choice": _SHORT | {"train_file": "choices.csv"},
    "run_embedder": _SHORT | {"train_file": "pairs.csv"},
    "run_reranker": _SHORT | {"train_file": "pairs.csv"},
    "run_pretraining": _SHORT | {"input_file": "corpus.txt"},
    "train_vocab": {"input_file": "corpus.txt"},
    "create_pretraining_data": {"input_file": "corpus.txt", "vocab_file": "encoder"},
    "extract_features": {"input_file": "corpus.txt", "init_checkpoint": "encoder", "layers": "-1"},
    "evaluate": {"model": "classification", "eval_file": "reviews.csv"},
    "predict": {"model": "classification", "input_file": "reviews.csv"},
    "export": {"model": "classification", "format": "huggingface", "check_file": "reviews.csv"},
    "show_attention": {"model": "encoder", "text": "a good film"},
}


def run(command, flags):
    """Calls a command's function. A flag whose value is None is left out."""
    function = pkgutil.resolve_name(f"keras_bert.{COMMANDS[command].function}")
    return function(**{name: value for name, value in flags.items() if value is not None})


def output_flag(command):
    [name] = COMMANDS[command].options.names_of_type(OutputPath)
    return name


def writes_a_folder(command):
    return output_flag(command) == "output_dir" or command == "export"


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def write_models(root):
    tokenizer = keras_bert.BertTokenizer(support.TOKENS)
    for task in support.HEADS:
        support.tiny_model(task).save_pretrained(root / task, tokenizer)
    support.tiny_model().save_pretrained(root / "encoder", tokenizer)
    support.tiny_model(seed=1).save_pretrained(root / "other_encoder", tokenizer)
    other = support.tiny_model("classification", seed=1)
    other.save_pretrained(root / "other_classification", tokenizer)
    reranker = keras_bert.BertClassifier(support.tiny_model(), ["score"], pairs=True)
    reranker.save_pretrained(root / "reranker", tokenizer)

    tokens = [*support.TOKENS[:5], *reversed(support.TOKENS[5:])]
    (root / "other_vocab.txt").write_text("".join(f"{token}\n" for token in tokens))
    config = support.tiny_config(layer_norm_eps=1.0).to_dict()
    (root / "other_config.json").write_text(json.dumps(config))
    (root / "words.txt").write_text("cinema\n")


def write_data(root, prefix="", seed=0, word="Films"):
    """Each kind of data, with `word` in every text."""

    def table(name, header, rows):
        support.write_csv(root / f"{prefix}{name}", header, rows)

    reviews = [(f"{text} {word}", label) for text, label in support.reviews(40, seed)]
    texts = list(dict.fromkeys(text for text, _ in reviews))
    table("reviews.csv", ["text", "label"], reviews)
    table("pairs.csv", ["query", "positive"], zip(texts[:12], texts[12:], strict=False))
    spans = [(f"Paris {text}", json.dumps([[0, 5, "LOC"]])) for text in texts]
    table("spans.csv", ["text", "label"], spans)
    header, *rows = read_rows(support.write_choices(root / f"{prefix}choices.csv", 12, seed))
    table("choices.csv", header, [[f"{context} {word}", *rest] for context, *rest in rows])

    squad = Path(support.write_squad(root / f"{prefix}squad.json", 12, seed=seed))
    content = json.loads(squad.read_text())
    for paragraph in content["data"][0]["paragraphs"]:
        paragraph["context"] += f" {word}"
        paragraph["qas"][0]["question"] = "where is it?"
    squad.write_text(json.dumps(content))
    corpus = Path(support.write_corpus(root / f"{prefix}corpus.txt", 8, seed))
    corpus.write_text(corpus.read_text().replace(" .", f" {word} ."))

    (root / f"{prefix}glue/SST-2").mkdir(parents=True)
    for split in ("train", "dev"):
        lines = "".join(f"{text}\t{int(label == 'yes')}\n" for text, label in reviews)
        (root / f"{prefix}glue/SST-2/{split}.tsv").write_text(f"sentence\tlabel\n{lines}")
    (beir := root / f"{prefix}beir/qrels").mkdir(parents=True)
    for name, part in {"queries": texts[:12], "corpus": texts[12:]}.items():
        lines = (json.dumps({"_id": f"{name[0]}{i}", "text": x}) + "\n" for i, x in enumerate(part))
        (beir.parent / f"{name}.jsonl").write_text("".join(lines))
    for split, numbers in {"train": range(8), "dev": range(8, 12)}.items():
        lines = "".join(f"q{i}\tc{i}\t1\n" for i in numbers)
        (beir / f"{split}.tsv").write_text(f"query-id\tcorpus-id\tscore\n{lines}")
