"""Writes the batches of a pre-training run to a file, for `peers/pretraining_accuracy.py`."""

import argparse
import itertools

import numpy as np

import keras_bert
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.data.pretraining.stream import PretrainingData


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("input_file", "eval_file", "vocab_file", "output"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("max_seq_length", "max_predictions_per_seq", "num_train_steps", "max_eval_steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    arguments = parser.parse_args()
    tokenizer = keras_bert.BertTokenizer(arguments.vocab_file)
    recipe = ExampleConfig(
        max_seq_length=arguments.max_seq_length,
        max_predictions_per_seq=arguments.max_predictions_per_seq,
    )
    train = PretrainingData(arguments.input_file, tokenizer, recipe).batches(32, seed=12345)
    held_out = PretrainingData(arguments.eval_file, tokenizer, recipe).evaluation_batches(8)
    splits = {
        "train": [batch for batch, _ in itertools.islice(train, arguments.num_train_steps)],
        "eval": list(itertools.islice(held_out, arguments.max_eval_steps)),
    }
    arrays = {
        f"{split}/{key}": np.concatenate([batch[key] for batch in batches]).astype(np.int32)
        for split, batches in splits.items()
        for key in batches[0]
    }
    np.savez_compressed(arguments.output, **arrays)


if __name__ == "__main__":
    main()
