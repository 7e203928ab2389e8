"""Trains a model on examples, in a folder from which the run can resume."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import keras
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.errors import InputError
from keras_bert.training.checkpoints import checkpoint_files
from keras_bert.training.devices import dtype_policy, find_devices
from keras_bert.training.loop import Loop, Plan
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.options import Callback, LoopOptions
from keras_bert.training.run_folder import Record, RunFolder, differences

M = TypeVar("M", bound=PretrainedModel)

# The options that decide the trained weights. The others may change when a run resumes.
_RECIPE = (
    "train_batch_size",
    "learning_rate",
    "optimizer",
    "weight_decay",
    "max_grad_norm",
    "random_seed",
    "eval_steps",
    "best_metric",
    "early_stopping_patience",
)
# Some trainers made their examples in another way in an earlier release. Each has a key that its
# records lacked then, beside the keys that may differ for that reason alone.
_CHANGED_EXAMPLES = {
    "--recipe": set[str](),
    "way of labelling": {"labels", "training data"},
    "way of mining": {"training data"},
}


class Trainer:
    """Make it before any other TensorFlow work, as several workers require.

    trainer = Trainer(LoopOptions(output_dir="out"))
    model = trainer.new_model(BertClassifier, checkpoint, labels=["bug", "billing"])
    trainer.train(objective_of(model), Plan(data=examples, steps=100))
    """

    def __init__(self, options: LoopOptions) -> None:
        self.options = options
        self.folder = RunFolder(options.output_dir, options.overwrite, inputs=options.inputs())
        self.devices = find_devices(options)

    def new_model(self, model_class: type[M], checkpoint: Checkpoint, **arguments: Any) -> M:
        """Builds a model on this run's devices, in its precision and from its seed."""
        precision = self.devices.precision(self.options.precision, checkpoint.config.hidden_size)
        logging.info("Training with %s, in %s.", self.devices, precision)
        keras.utils.set_random_seed(self.options.random_seed)
        with self.devices.strategy.scope():
            return model_class.from_checkpoint(
                checkpoint,
                dtype=dtype_policy(precision),
                recompute_activations=self.options.recompute_activations,
                **arguments,
            )

    def train(
        self,
        objective: Objective,
        plan: Plan,
        identity: Mapping[str, Any] | None = None,
        *,
        callback: Callback | None = None,
        before_finish: Callable[[], object] | None = None,
    ) -> int | None:
        """Trains and saves the model. Returns the kept step; None if the run had already finished.

        `identity` is whatever else decides the weights. A stopped run resumes only if it is equal.
        `callback` defaults to that of the options. The chief calls `before_finish` when the model
        is saved, to write the files without which the run must not count as finished.
        """
        model, folder, devices = objective.model, self.folder, self.devices
        if (vocabulary := model.vocabulary) is None:
            raise InputError(
                "The model has no vocabulary to be saved with. Start from one that has."
            )
        identity = {
            "task": model.task,
            **(identity or {}),
            "vocabulary": vocabulary.fingerprint,
            "training data": plan.data.fingerprint,
            "number of steps": plan.steps,
            "number of warm-up steps": plan.warmup_steps,
            **{f"--{name}": getattr(self.options, name) for name in _RECIPE},
        }
        claim = folder.claimed(
            identity, vocabulary.to_files().get("vocab.txt", b""), self._upgraded
        )
        with (
            claim if devices.is_chief else contextlib.nullcontext(),
            devices.noticing_lost_workers(),
        ):
            if devices.from_chief(devices.is_chief and folder.has_model()):
                logging.info("The run in %s has already finished.", folder.path)
                return None
            loop = Loop(objective, plan, self.options, devices)
            step = loop.train(folder, callback or self.options.callback)
            if devices.is_chief:
                folder.check_owner()
                model.save_pretrained(folder.path)
                if before_finish:
                    before_finish()
                folder.finish(step)
        return step

    def _upgraded(self, record: Record, identity: Record) -> Record:
        """Lets a run resume on today's examples, if its release made others of the same data."""
        stored = record["identity"]
        marker = next((x for x in _CHANGED_EXAMPLES if x in identity and x not in stored), None)
        if marker is None or "cache_version" in record:
            return record
        changed = differences(record, identity).keys() - {marker}
        old_labels, labels = stored.get("labels", []), identity.get("labels", [])
        # Today a tagger also has the tags for the later parts of a word, such as I-SUM for B-SUM.
        has_new_type = {x[2:] for x in labels} - {x[2:] for x in old_labels}
        is_same_head = {*old_labels} <= {*labels} and not has_new_type
        if not is_same_head or changed - _CHANGED_EXAMPLES[marker]:
            return record
        if changed and self.options.overwrite:
            return record  # The data may be other data, and the user has said what to do then.
        if changed:
            logging.warning(
                "An earlier release recorded the data of %s in a way that can't be compared. If "
                "--train_file has changed, pass --overwrite to start again.",
                self.folder.path,
            )
        if not record["finished"]:
            logging.warning(
                "An earlier release began this run. It resumes from its weights, optimizer and "
                "step, on the examples that this release makes of the data."
            )
        steps = checkpoint_files(self.folder / "checkpoints").values()
        inherited = {"step": max(steps, default=0), "rows": list(map(labels.index, old_labels))}
        return record | {"identity": {marker: None} | identity, "inherited": inherited}
