"""The output folder of a command that trains more than once. It keeps each step, so it resumes."""

import contextlib
import dataclasses
import hashlib
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert import task_specs
from keras_bert.auto.defaults import Recipe
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.data.batches import Batch, Examples
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.errors import InputError
from keras_bert.evaluation.report import Report, model_card
from keras_bert.io import files
from keras_bert.io.outputs import LEARNT_ROWS
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.job import TrainingJob
from keras_bert.training.checkpoints import checkpoint_files
from keras_bert.training.devices import find_devices
from keras_bert.training.loop import Plan, seconds_a_step
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.options import LoopOptions
from keras_bert.training.run_folder import WORK, RunFolder
from keras_bert.training.trainer import Trainer

_WARMUP_SHARE = 0.1


def digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def name_of(start: Checkpoint) -> str:
    """Tells the files of one starting model from those of the others."""
    reading = start.config.num_hidden_layers, start.settings.pooling, start.settings.long_text
    return "_" + digest([start.source, *reading])[:8]


def examples_digest(examples: Iterable[Any]) -> str:
    """Leaves out where they stand, so that a run resumes even if its files have moved."""

    def content(example: Any) -> object:
        if not dataclasses.is_dataclass(example):
            return example
        fields = dataclasses.fields(example)
        return [getattr(example, x.name) for x in fields if x.compare and x.name != "line"]

    return digest(list(map(content, examples)))


class RunCache:
    """Make it before any other TensorFlow work. `inputs` are the paths that the command reads."""

    def __init__(self, options: LoopOptions, inputs: Sequence[str]) -> None:
        self._options = options
        self.folder = RunFolder(options.output_dir, options.overwrite, inputs=inputs)
        self.devices = find_devices(options)
        if self.devices.name == "multi_worker":
            raise InputError(
                "This command runs on one machine. Unset TF_CONFIG, or train on several with "
                "run_classifier, run_tagger or run_squad."
            )

    @contextlib.contextmanager
    def claimed(self, identity: Mapping[str, Any], start: Checkpoint) -> Iterator[bool]:
        """Yields whether there is work left. If the block ends well, the run has finished."""
        folder = self.folder
        with folder.claimed(identity, start.required_vocabulary().to_files().get("vocab.txt", b"")):
            is_open = not folder.has_model()
            if not is_open:
                logging.info("The run in %s has already finished.", folder.path)
            yield is_open
            if is_open:
                folder.finish(0)
            files.remove(folder / WORK)

    def path(self, name: str) -> str:
        return files.join(self.folder / WORK, name)

    def arrays(self, name: str, compute: Callable[[], Batch]) -> Batch:
        if files.exists(path := self.path(f"{name}.npz")):
            return dict(np.load(io.BytesIO(files.read_bytes(path))))
        arrays: Any = compute()
        np.savez(content := io.BytesIO(), **arrays)
        self.folder.check_owner()
        files.write_bytes(path, content.getvalue())
        return arrays

    def fine_tuned(
        self,
        name: str,
        start: Checkpoint,
        recipe: Recipe,
        prepare: Callable[[Pipeline], tuple[Objective, Examples]],
    ) -> Checkpoint:
        """`prepare` takes the new model's pipeline, and returns what it is to learn."""
        size, path, trainer = recipe.train_batch_size, self.path(name), self._trainer(name, recipe)
        if not trainer.folder.has_model():
            self.folder.check_owner()
            frozen = recipe.freeze_embeddings
            job = TrainingJob(trainer, start.task, start, {}, freeze_embeddings=frozen)
            objective, data = prepare(job.pipeline)
            steps = max(math.ceil(recipe.num_train_epochs * len(data) / size), 1)
            job.run(
                objective, Plan(data=data, steps=steps, warmup_steps=int(_WARMUP_SHARE * steps))
            )
        for file in checkpoint_files(files.join(path, "checkpoints")):
            files.remove(files.join(path, "checkpoints", file))
        return read_checkpoint(path)

    def seconds_an_epoch(
        self,
        start: Checkpoint,
        recipe: Recipe,
        prepare: Callable[[Pipeline], tuple[Objective, Examples]],
    ) -> float:
        trainer = self._trainer("timing", recipe)
        with first_look():
            frozen = recipe.freeze_embeddings
            job = TrainingJob(trainer, start.task, start, {}, freeze_embeddings=frozen)
            objective, data = prepare(job.pipeline)
        seconds = seconds_a_step(objective, data, trainer.options, trainer.devices, steps=3)
        return seconds * len(data) / recipe.train_batch_size

    def _trainer(self, name: str, recipe: Recipe) -> Trainer:
        options = dataclasses.replace(self._options, output_dir=self.path(name), overwrite=False)
        size, rate = recipe.train_batch_size, recipe.learning_rate
        return Trainer(dataclasses.replace(options, train_batch_size=size, learning_rate=rate))

    def publish(self, model: Checkpoint, learnt: LearntRows) -> None:
        self.folder.check_owner()
        task_specs.pipeline_class(model.task).trained_model(model).save_pretrained(self.folder.path)
        self.folder.write_result(LEARNT_ROWS, learnt.to_json(self.folder.path))

    def write_report(self, report: Report, base_model: str) -> str:
        """Writes the figures, the model card and the page, and returns the page's path."""
        folder = self.folder
        folder.write_result("report.json", json.dumps(report, ensure_ascii=False))
        card = model_card(report, folder=folder.path, base_model=base_model)
        folder.write_result("README.md", card)
        return folder.write_result("report.html", report.html)
