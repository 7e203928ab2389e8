"""Trains BERT-large on full batches of 32 x 384 tokens, and prints the process's peak memory."""

import resource
import tempfile
from pathlib import Path

from keras_bert.__main__ import main

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = "".join(f"{'the film is long ' * 100},{index % 2}\n" for index in range(32))
        Path(folder, "train.csv").write_text("text,label\n" + rows)
        flags = {
            "init_checkpoint": "google-bert/bert-large-uncased-whole-word-masking-finetuned-squad",
            "train_file": f"{folder}/train.csv",
            "output_dir": f"{folder}/out",
            "max_seq_length": 384,
            "num_train_steps": 1,
            "gradient_accumulation_steps": 8,
            "recompute_activations": True,
        }
        status = main(["run_classifier", *(f"--{name}={value}" for name, value in flags.items())])
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
    raise SystemExit(status)
