"""The steps of a command that trains more than once. Each is kept, so that it can resume."""

import contextlib
import dataclasses
import hashlib
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.sources import read_checkpoint
from keras_bert.data.batches import Batch
from keras_bert.errors import InputError
from keras_bert.evaluation.report import Report, model_card
from keras_bert.io import files
from keras_bert.pipelines.loading import PIPELINES
from keras_bert.training.checkpoints import checkpoint_files
from keras_bert.training.loop import Plan
from keras_bert.training.options import LoopOptions
from keras_bert.training.run_folder import WORK
from keras_bert.training.trainer import Trainer

from ..options.automatic import AutomaticOptions
from .choices import Recipe

# Beside the data and the starting point, these flags decide the outcome.
_DECISIVE = (
    *("effort", "target_precision", "random_seed", "max_seq_length", "num_train_epochs"),
    *("learning_rate", "train_batch_size", "freeze_embeddings", "long_text", "num_texts"),
)
_WARMUP_SHARE = 0.1


def digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def examples_digest(examples: Iterable[Any]) -> str:
    """Leaves out where they stand, so that a run goes on even if its files have moved."""
    places = ("source", "line", "cells")
    return digest([[x for k, x in vars(one).items() if k not in places] for one in examples])


class Workspace:
    """Make it before any other TensorFlow work."""

    def __init__(self, options: AutomaticOptions) -> None:
        self.options = options
        trainer = Trainer(options)  # type: ignore[arg-type]
        self.folder, self.devices = trainer.folder, trainer.devices
        if self.devices.name == "multi_worker":
            raise InputError(
                "This command runs on one machine. Unset TF_CONFIG, or train on several with "
                "run_classifier, run_tagger or run_squad."
            )

    @contextlib.contextmanager
    def claimed(self, identity: Mapping[str, Any], start: Checkpoint) -> Iterator[bool]:
        """Yields whether there is work left. If the block ends well, the run has finished."""
        flags = {f"--{name}": getattr(self.options, name, None) for name in _DECISIVE}
        vocabulary = start.required_vocabulary().to_files().get("vocab.txt", b"")
        with self.folder.claimed({**identity, **flags}, vocabulary):
            is_open = not self.folder.has_model()
            if not is_open:
                logging.info("The run in %s has already finished.", self.folder.path)
            yield is_open
            if is_open:
                self.folder.finish(0)
            files.remove(self.folder / WORK)

    def path(self, name: str) -> str:
        return files.join(self.folder / WORK, name)

    def kept(self, name: str, compute: Callable[[], Batch]) -> Batch:
        path = self.path(f"{name}.npz")
        if files.exists(path):
            return dict(np.load(io.BytesIO(files.read_bytes(path))))
        arrays: Any = compute()
        np.savez(content := io.BytesIO(), **arrays)
        self.folder.check_owner()
        files.write_bytes(path, content.getvalue())
        return arrays

    def fine_tuned(
        self, name: str, start: Checkpoint, recipe: Recipe, lesson: Callable[[Any], Any]
    ) -> Checkpoint:
        """`lesson` takes the new model's pipeline, and returns its data and its objective."""
        own, path = vars(self.options) | vars(recipe), self.path(name)
        names = {field.name for field in dataclasses.fields(LoopOptions)} - {"overwrite"}
        options: Any = {x: own[x] for x in names & own.keys()} | {"output_dir": path}
        trainer = Trainer(LoopOptions(**options))
        if not trainer.folder.has_model():
            self.folder.check_owner()
            pipeline_class = PIPELINES[start.settings.task]
            model = trainer.new_model(pipeline_class.model_class, start)
            model.encoder.embeddings.trainable = not recipe.freeze_embeddings
            data, objective = lesson(pipeline_class.of_model(model))
            steps = max(math.ceil(recipe.num_train_epochs * len(data) / recipe.train_batch_size), 1)
            plan = Plan(data=data, steps=steps, warmup_steps=int(_WARMUP_SHARE * steps))
            trainer.train(objective, plan)
        for file in checkpoint_files(files.join(path, "checkpoints")):
            files.remove(files.join(path, "checkpoints", file))
        return read_checkpoint(path)

    def publish(self, checkpoint: Checkpoint) -> None:
        self.folder.check_owner()
        PIPELINES[checkpoint.task].trained_model(checkpoint).save_pretrained(self.folder.path)

    def write_report(self, report: Report, base_model: str) -> str:
        """Writes the figures, the model card and the page, and returns the page's path."""
        folder = self.folder
        folder.write_result("report.json", json.dumps(report, ensure_ascii=False))
        folder.write_result(
            "README.md", model_card(report, folder=folder.path, base_model=base_model)
        )
        return folder.write_result("report.html", report.html)
