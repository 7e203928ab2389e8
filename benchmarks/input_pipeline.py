"""Measures the pre-training input pipeline alone, on WikiText-2 and on ten copies of it.

    python benchmarks/input_pipeline.py --data_dir DATA

Each row comes from a fresh process, so that it has its own peak memory. Tokens are the real ones
in masked batches, without padding. CPU time is that of all threads.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

BATCH_SIZE = 256  # The paper's.


def write(text: str, shard: str, model: str) -> str:
    from keras_bert.data.pretraining.shards import write_shards
    from keras_bert.text.tokenizer import BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(model)
    wall, cpu = time.perf_counter(), time.process_time()
    tokens = write_shards(text, [shard], tokenizer).tokens
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return (
        f"wrote {tokens:,} tokens into {os.path.getsize(shard) / 1e6:.1f} MB "
        f"in {wall:.1f} s ({cpu:.1f} s of CPU)"
    )


def read(path: str, model: str, steps: int) -> str:
    from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
    from keras_bert.text.tokenizer import BertTokenizer

    tokenizer = BertTokenizer.from_pretrained(model)
    wall, cpu = time.perf_counter(), time.process_time()
    batches = PretrainingData(path, tokenizer, ExampleConfig()).batches(BATCH_SIZE, seed=0)
    next(batches)
    first_wall, first_cpu = time.perf_counter(), time.process_time()
    tokens = sum(int(next(batches)[0]["padding_mask"].sum()) for _ in range(steps))
    last_wall, last_cpu = time.perf_counter(), time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB.
    return (
        f"first batch {first_wall - wall:.2f} s ({first_cpu - cpu:.2f} s of CPU), "
        f"{tokens / (last_wall - first_wall) / 1e6:.2f} M tokens/s "
        f"({tokens / (last_cpu - first_cpu) / 1e6:.2f} M per CPU second), peak {peak:.0f} MiB"
    )


def share(path: str, model: str, steps: int) -> str:
    """Times one worker's 32 rows a step, alone and as one of eight."""
    from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
    from keras_bert.text.tokenizer import BertTokenizer

    data, seconds = PretrainingData(path, BertTokenizer.from_pretrained(model), ExampleConfig()), []
    for workers in (1, 8):
        batches = data.share(32 * workers, range(32), seed=0, cursor=(0, 0))
        next(batches)
        cpu = time.process_time()
        for _ in range(steps):
            next(batches)
        seconds.append((time.process_time() - cpu) / steps)
    return (
        f"a worker's step: {1000 * seconds[0]:.2f} ms of CPU alone, {1000 * seconds[1]:.2f} among 8"
    )


def leak(path: str, model: str, steps: int) -> str:
    """Guesses the next-sentence label from the two lengths, with boosted trees."""
    import numpy as np
    from sklearn.ensemble import HistGradientBoostingClassifier

    from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
    from keras_bert.text.tokenizer import BertTokenizer

    data = PretrainingData(path, BertTokenizer.from_pretrained(model), ExampleConfig())
    batches = [
        batch for (batch, _), _ in zip(data.batches(BATCH_SIZE, seed=0), range(steps), strict=False)
    ]
    names = ("padding_mask", "segment_ids")
    lengths = np.concatenate(
        [np.stack([x[name].sum(axis=1) for name in names], 1) for x in batches]
    )
    labels, half = np.concatenate([x["next_sentence_labels"] for x in batches]), len(lengths) // 2
    guesser = HistGradientBoostingClassifier().fit(lengths[:half], labels[:half])
    return (
        f"the lengths give the label of {guesser.score(lengths[half:], labels[half:]):.1%} of pairs"
    )


def in_fresh_process(function: Callable[..., str], *arguments: object) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data_dir", required=True, help="holds wikitext-2/wiki.train.tokens")
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="its vocabulary")
    parser.add_argument("--steps", type=int, default=300, help="batches to time")
    options = parser.parse_args()

    corpus = Path(options.data_dir, "wikitext-2", "wiki.train.tokens").read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            text, shard = f"{folder}/{copies}.txt", f"{folder}/{copies}.shard"
            Path(text).write_bytes(corpus * copies)
            print(f"{copies:>2}x       ", in_fresh_process(write, text, shard, options.model))
            for kind, path in [("text", text), ("shards", shard)]:
                result = in_fresh_process(read, path, options.model, options.steps)
                print(f"{copies:>2}x {kind:<6}", result, flush=True)
        for function in (share, leak):
            print(in_fresh_process(function, text, options.model, options.steps), flush=True)


if __name__ == "__main__":
    main()
