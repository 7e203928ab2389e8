"""Tokens a second, from a list of Python strings to ids, beside Hugging Face `tokenizers`.

    python -m benchmarks.tokenizing --data_dir DATA

DATA holds `squad/dev-v1.1.json`, `xquad/xquad.{de,zh}.json` and `nsmc/ratings_test.txt`. Both
sides use every core, take turns, and must give the same ids.
"""

import argparse
import functools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import tokenizers

from keras_bert.text.tokenizer import BertTokenizer

_ENGLISH = "google-bert/bert-base-uncased"
_MULTILINGUAL = "google-bert/bert-base-multilingual-cased"

# Each language's file, and the model that its users would pick.
LANGUAGES = {
    "English": ("squad/dev-v1.1.json", _ENGLISH),
    "German": ("xquad/xquad.de.json", _MULTILINGUAL),
    "Chinese": ("xquad/xquad.zh.json", _MULTILINGUAL),
    "Korean": ("nsmc/ratings_test.txt", _MULTILINGUAL),
}

# A smaller file is repeated up to this size, so that a round is long enough to time.
_MIN_BYTES = 4_000_000


def read_texts(path: Path) -> list[str]:
    """Returns the paragraphs of a SQuAD-style file, or the reviews of NSMC."""
    content = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        articles = json.loads(content)["data"]
        return [part["context"] for article in articles for part in article["paragraphs"]]
    return [line.split("\t")[1] for line in content.rstrip("\n").split("\n")[1:]]


def _peer(model: str) -> Callable[[list[str]], list]:
    """Returns the fastest batch call of the installed `tokenizers`, which computes no offsets."""
    peer = tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(model, "tokenizer.json"))
    encode = peer.compile().encode_batch if hasattr(peer, "compile") else peer.encode_batch_fast
    return functools.partial(encode, add_special_tokens=False)


def measure(data_dir: str | Path, rounds: int) -> dict[str, dict[str, list[float]]]:
    """Returns tokens a second in each round, by language and then for "ours" and "tokenizers"."""
    speeds: dict[str, dict[str, list[float]]] = {}
    for language, (name, model) in LANGUAGES.items():
        texts = read_texts(Path(data_dir, name))
        texts *= -(-_MIN_BYTES // len("".join(texts).encode()))
        sides = {"ours": BertTokenizer.from_pretrained(model).encode, "tokenizers": _peer(model)}
        ids = sides["ours"](texts)  # The first call of each side is its warm-up.
        if ids.to_list() != [list(encoding.ids) for encoding in sides["tokenizers"](texts)]:
            raise AssertionError(f"The two sides give different ids in {language}.")
        speeds[language] = {side: [] for side in sides}
        for _ in range(rounds):
            for side, encode in sides.items():
                start = time.perf_counter()
                result = encode(texts)
                speeds[language][side].append(len(ids.values) / (time.perf_counter() - start))
                del result  # Freeing it is not timed.
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    print(f"Million tokens a second, beside tokenizers {tokenizers.__version__}")
    for language, speeds in measure(flags.data_dir, flags.rounds).items():
        ours, theirs = speeds["ours"], speeds["tokenizers"]
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{language:8} {statistics.median(ours) / 1e6:5.2f} against "
            f"{statistics.median(theirs) / 1e6:5.2f}: {statistics.median(ratios):.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
