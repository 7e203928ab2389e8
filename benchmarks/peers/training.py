"""The training steps of `transformers`, at its best settings."""

import itertools

import numpy as np
import torch
import transformers

from benchmarks import workloads
from benchmarks.peers import pretraining_accuracy
from benchmarks.peers.torch_recipe import DEVICE, adamw, update

HAS_BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()


def time_steps(tick, model, batches, steps, count, compiled):
    optimizer = adamw(model.to(DEVICE).train(), 5e-5)
    forward = torch.compile(model, dynamic=True) if compiled else model
    for size in itertools.chain([1], itertools.repeat(steps)):
        total = 0
        for batch in itertools.islice(batches, size):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=HAS_BFLOAT16):
                loss = forward(**{key: x.to(DEVICE) for key, x in batch.items()}).loss
            update(model, optimizer, loss)
            total += count(batch)
        loss.item()  # Waits for the device.
        tick(total)


def fine_tune(tick, model, task, data_dir, batch_size, steps, compiled=False):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    # Left to find the problem's type in its first step, a compiled model would compile twice.
    _, names = workloads.training_set(task, data_dir)
    outputs, problem = (len(names), "single_label_classification") if names else (1, "regression")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, num_labels=outputs, problem_type=problem
    )
    batches = (
        {
            **tokenizer(
                texts, pairs, padding=True, truncation=True, max_length=128, return_tensors="pt"
            ),
            "labels": torch.tensor(labels),
        }
        for texts, pairs, labels in workloads.training_batches(task, data_dir, batch_size)
    )
    time_steps(tick, network, batches, steps, lambda batch: batch_size, compiled)


def pretrain(tick, model, corpus, batches, batch_size, steps, compiled=False):
    """The batches come ready-made, which spares this side the masking."""
    stored = itertools.cycle(pretraining_accuracy.batches(np.load(batches), "train", batch_size))
    network = transformers.BertForPreTraining.from_pretrained(model)
    time_steps(
        tick, network, stored, steps, lambda batch: int(batch["attention_mask"].sum()), compiled
    )
