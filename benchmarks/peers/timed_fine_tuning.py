"""`transformers` fine-tunes a checkpoint for a given time, and prints its scores as JSON.

python -m benchmarks.peers.timed_fine_tuning TRAIN.csv TEST.csv CHECKPOINT SECONDS SEED

The last column is the label. The learning rate's schedule follows the clock, and training also
ends after ten epochs. Loading and scoring are not counted.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn import metrics

from benchmarks.peers.torch_recipe import adamw, update

BATCH, MOST_EPOCHS = 16, 10


def main(train_file, test_file, checkpoint, seconds, seed):
    transformers.set_seed(int(seed))
    train, test = (pd.read_csv(x, keep_default_na=False) for x in (train_file, test_file))
    is_regression = train.iloc[:, -1].dtype == float
    names, targets = np.unique(train.iloc[:, -1], return_inverse=True)
    targets = torch.tensor(train.iloc[:, -1].to_numpy("f") if is_regression else targets)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        checkpoint, num_labels=1 if is_regression else len(names)
    )

    def inputs(rows):
        texts = (rows[column].tolist() for column in rows.columns[:-1])
        return tokenizer(*texts, padding=True, truncation=True, max_length=256, return_tensors="pt")

    peak = 3e-5 if model.config.hidden_size > 384 else 1e-4
    optimizer, began = adamw(model.train(), peak), time.monotonic()
    batches = [x for _ in range(MOST_EPOCHS) for x in torch.randperm(len(train)).split(BATCH)]
    for step, rows in enumerate(batches, 1):
        done = max((time.monotonic() - began) / float(seconds), step / len(batches))
        if done >= 1:
            break
        for group in optimizer.param_groups:
            group["lr"] = peak * min(done / 0.1, (1 - done) / 0.9)
        update(model, optimizer, model(**inputs(train.iloc[rows]), labels=targets[rows]).loss)

    with torch.inference_mode():
        parts = (test[start : start + 32] for start in range(0, len(test), 32))
        logits = torch.cat([model.eval()(**inputs(part)).logits for part in parts]).numpy()
    wanted = test.iloc[:, -1]
    if is_regression:
        return {"eval_pearson": np.corrcoef(wanted, logits[:, 0])[0, 1]}
    answered = names[logits.argmax(axis=1)]
    return {
        "eval_accuracy": metrics.accuracy_score(wanted, answered),
        "eval_macro_f1": metrics.f1_score(wanted, answered, average="macro"),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
