"""A run's checkpoints: `step-N.index` and `step-N.data-*`, made whole by `step-N.json`."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import tensorflow as tf
from absl import logging

from keras_bert.data.batches import Cursor
from keras_bert.errors import InputError, NewerFormatError, check_version
from keras_bert.io import files
from keras_bert.io.text_files import read_json, write_json

FORMAT_VERSION = 1

# TensorFlow writes each part under a "tempstate" name first.
_FILE = re.compile(r"step-(\d+)\.(json|(index|data-\d{5}-of-\d{5})(\.tempstate\d+)?)")


def checkpoint_files(folder: str) -> dict[str, int]:
    """Returns the step of each file that is named as a checkpoint's. Markers come first."""
    names = sorted(files.list_folder(folder), key=lambda name: not name.endswith(".json"))
    return {name: int(match[1]) for name in names if (match := _FILE.fullmatch(name))}


@dataclasses.dataclass
class Position:
    """How far a run has come. With the variables, it is all that a resume needs."""

    step: int = 0
    cursor: Cursor = (0, 0)
    best_step: int | None = None
    best_score: float | None = None
    evaluations_since_best: int = 0


@dataclasses.dataclass(frozen=True)
class Inherited:
    """The checkpoints up to `step` are those of an earlier release, which made other examples."""

    step: int = 0
    rows: Sequence[int] = ()  # For each label of their head, its index among today's labels.


class Checkpoints:
    def __init__(
        self, folder: str, variables: Mapping[str, tf.Variable], keep: int, inherited: Inherited
    ) -> None:
        """`variables` names each variable. The names are part of the format."""
        self._folder, self._variables, self._keep = folder, variables, keep
        self._inherited = inherited

    def _prefix(self, step: int) -> str:
        return files.join(self._folder, f"step-{step}")

    def steps(self) -> list[int]:
        steps = checkpoint_files(self._folder)
        return sorted(step for name, step in steps.items() if name.endswith(".json"))

    def save(self, position: Position) -> None:
        prefix = self._prefix(position.step)
        try:
            files.make_folder(self._folder)
            files.remove(prefix + ".json")
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=list(self._variables),
                shape_and_slices=[""] * len(self._variables),
                tensors=[tf.convert_to_tensor(variable) for variable in self._variables.values()],
            )
            stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(position)}
            write_json(prefix + ".json", stored)
        except (OSError, tf.errors.OpError) as error:
            self._prune(self.steps())
            cause = re.sub(r"\{\{.*?\}\} ?| \[Op:.*", "", getattr(error, "message", str(error)))
            raise InputError(
                f"The checkpoint {prefix} could not be written ({cause.splitlines()[0]}). Make "
                "room on that disk, and run the same command to resume from the last checkpoint."
            ) from None
        # Later steps can only be damaged checkpoints that this run fell back from.
        earlier = [step for step in self.steps() if step <= position.step]
        self._prune([*earlier[-self._keep :], position.best_step])

    def _prune(self, kept: Sequence[int | None]) -> None:
        """Removes other steps, and what an interrupted save left."""
        for name, step in checkpoint_files(self._folder).items():
            if step not in kept or ".tempstate" in name:
                files.remove(files.join(self._folder, name))

    def restore(self, step: int) -> Position:
        prefix = self._prefix(step)
        stored = read_json(prefix + ".json")
        check_version(stored, FORMAT_VERSION, prefix)
        reader = tf.compat.v1.train.NewCheckpointReader(prefix)  # It checks each tensor's checksum.
        for name, variable in self._variables.items():
            if name.startswith("loss_scale/") and not reader.has_tensor(name):
                continue  # The run changed to float16.
            value = reader.get_tensor(name)
            if self._inherited.rows and value.shape != variable.shape:
                grown = variable.numpy()  # New labels keep their initial values.
                grown[..., self._inherited.rows] = value
                value = grown
            variable.assign(value)
        if (stored["best_step"] or 0) <= self._inherited.step:  # Its score doesn't compare.
            stored |= {"best_step": None, "best_score": None, "evaluations_since_best": 0}
        fields = {field.name: stored[field.name] for field in dataclasses.fields(Position)}
        return dataclasses.replace(Position(**fields), cursor=tuple(stored["cursor"]))

    def restore_newest(self) -> Position:
        """Restores the newest sound checkpoint, if there is any."""
        steps = self.steps()
        for step in reversed(steps):
            try:
                return self.restore(step)
            except NewerFormatError:
                raise
            except (tf.errors.OpError, ValueError, IndexError, KeyError, RuntimeError):
                logging.warning("%s is damaged; trying the one before.", self._prefix(step))
        if steps:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged. Remove its step-* files to start "
                "again."
            )
        return Position()
