"""Takes a BERT-large step on SQuAD at length 384 and batch 32, and prints the peak memory.

python -m benchmarks.large_memory train-v1.1.json
"""

import resource
import sys
import tempfile

from keras_bert.__main__ import main

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        flags = {
            "init_checkpoint": "google-bert/bert-large-uncased-whole-word-masking-finetuned-squad",
            "train_file": sys.argv[1],
            "output_dir": folder,
            "max_seq_length": 384,
            "train_batch_size": 32,
            "num_train_steps": 1,
            "gradient_accumulation_steps": 8,
            "recompute_activations": True,
        }
        status = main(["run_squad", *(f"--{name}={value}" for name, value in flags.items())])
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
    raise SystemExit(status)
