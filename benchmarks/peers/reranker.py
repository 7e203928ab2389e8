"""sentence-transformers' `CrossEncoderTrainer`, on the groups that `benchmarks.search` wrote.

python -m benchmarks.peers.reranker GROUPS.jsonl OUTPUT_DIR STEPS
"""

import json
import sys
import time
from pathlib import Path

import datasets
import torch
import transformers
from sentence_transformers import cross_encoder
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss

_NEGATIVES, _GROUPS_A_STEP = 4, 8


class _Clock(transformers.TrainerCallback):
    def __init__(self):
        self.ticks = []

    def on_step_end(self, *arguments, **keywords):
        self.ticks.append(time.process_time())


def main(groups, folder, steps):
    """The loss and its `pos_weight` are those of the library's own example for rerankers."""
    pairs = [
        {"query": group["query"], "passage": text, "label": float(not place)}
        for group in map(json.loads, Path(groups).read_text().splitlines())
        for place, text in enumerate([group["positive"], *group["negatives"]])
    ]
    start, clock = time.process_time(), _Clock()
    model = cross_encoder.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    arguments = cross_encoder.CrossEncoderTrainingArguments(
        folder,
        max_steps=int(steps),
        per_device_train_batch_size=_GROUPS_A_STEP * (1 + _NEGATIVES),
        learning_rate=2e-5,
        warmup_steps=0.1,
        bf16=True,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    loss = BinaryCrossEntropyLoss(model, pos_weight=torch.tensor(float(_NEGATIVES)))
    data = datasets.Dataset.from_list(pairs)
    cross_encoder.CrossEncoderTrainer(model, arguments, data, loss=loss, callbacks=[clock]).train()
    model.save_pretrained(folder, create_model_card=False)
    each = (clock.ticks[-1] - clock.ticks[0]) / (len(clock.ticks) - 1)
    print(f"CrossEncoderTrainer: {time.process_time() - start:.0f} s in all, {each:.2f} s a step")


if __name__ == "__main__":
    main(*sys.argv[1:])
