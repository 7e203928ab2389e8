"""The strict loader: the only path between a checkpoint's tensors and a model's weights."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.errors import InputError
from keras_bert.keras_compat.internals import own_weights, sublayers
from keras_bert.keras_compat.layers import Dense


@dataclasses.dataclass(frozen=True)
class Slot:
    """A weight and the checkpoint tensors that it is made of, side by side on its last axis."""

    names: tuple[str, ...]
    weight: keras.Variable
    is_optional: bool  # Heads and the pooler may start afresh; the rest of the encoder may not.
    dense: Dense | None = None  # The layer, if the weight is its kernel.

    def value(self) -> np.ndarray:
        """Returns the weight in float32, with any LoRA merged into it."""
        weight = np.atleast_1d(self.weight.numpy()).astype(np.float32, copy=False)
        return weight if self.dense is None else weight + self.dense.lora_update()

    def transposed(self, tensor: np.ndarray) -> np.ndarray:
        """Keras's kernels are [in, out], and a checkpoint's [out, in]."""
        return tensor.T if self.weight.name == "kernel" else tensor


def is_lora(weight: keras.Variable) -> bool:
    return weight.name.startswith("lora_")


def slots_of(
    part: keras.Layer | keras.Variable, scopes: Sequence[str], *, is_optional: bool
) -> list[Slot]:
    """Returns the slots of a dense or LayerNorm layer, or of a lone table or bias."""
    _refuse_quantised(part)
    slots = []
    for weight in part.weights if isinstance(part, keras.Layer) else [part]:
        if not is_lora(weight):
            leaf = "bias" if weight.name in ("bias", "beta") else "weight"
            dense = part if isinstance(part, Dense) and leaf == "weight" else None
            slots.append(Slot(tuple(f"{x}.{leaf}" for x in scopes), weight, is_optional, dense))
    return slots


def numbered_slots(model: keras.Layer, named: Sequence[Slot], scope: str) -> list[Slot]:
    """Returns a slot for each weight that `named` leaves out, numbered as in `get_weights`."""
    has_name = {id(slot.weight) for slot in named}
    owners = {id(weight): layer for layer in sublayers(model) for weight in own_weights(layer)}
    weights = [x for x in model.weights if id(x) not in has_name and not is_lora(x)]
    slots = []
    for index, weight in enumerate(weights):
        owner = owners[id(weight)]
        _refuse_quantised(owner)
        has_lora = getattr(owner, "lora_enabled", False)
        if has_lora and not isinstance(owner, Dense):
            continue  # Its update would be lost, so `check_storable` must refuse the model.
        dense = owner if has_lora and weight.name == "kernel" else None
        slots.append(Slot((f"{scope}.{index}.{weight.name}",), weight, True, dense))
    return slots


def _refuse_quantised(part: keras.Layer | keras.Variable) -> None:
    if getattr(part, "quantization_mode", None):
        raise InputError(
            'A model folder holds no quantised weights. Call model.save("model.keras"); or call '
            "save_pretrained before quantize, and then `keras-bert export --quantize=int8`."
        )


@dataclasses.dataclass(frozen=True)
class LoadReport:
    """Names of the tensors that were loaded, that start from random values, and that were left."""

    loaded: tuple[str, ...]
    new: tuple[str, ...]
    unused: tuple[str, ...]

    def __str__(self) -> str:
        new, unused = layers_of(self.new), layers_of(self.unused)
        return f"{len(self.loaded)} tensors loaded; new: {new}; unused: {unused}"

    def log(self, source: str) -> None:
        logging.log(logging.WARNING if self.new else logging.INFO, "%s: %s.", source, self)


def layers_of(names: Sequence[str]) -> str:
    """Groups names by their first two parts: `cls.predictions.bias` is in `cls.predictions`."""
    stems = (re.sub(r"\.(weight|bias)\b", "", name) for name in names)
    return ", ".join(dict.fromkeys(".".join(stem.split(".")[:2]) for stem in stems)) or "none"


def require_tensor(checkpoint: Checkpoint, name: str | None) -> None:
    if name not in checkpoint.tensors:
        raise InputError(
            f"{checkpoint.source} lacks the tensor {name}. Check that its weights are whole and "
            "belong to its config."
        )


def load_weights(slots: Iterable[Slot], checkpoint: Checkpoint) -> LoadReport:
    """Assigns every slot, and raises on a missing encoder tensor or any misshapen one."""
    loaded: list[str] = []
    new: list[str] = []
    for slot in slots:
        missing = [name for name in slot.names if name not in checkpoint.tensors]
        if missing and not slot.is_optional:
            require_tensor(checkpoint, missing[0])
        if missing:
            new += slot.names
            continue
        parts = [slot.transposed(checkpoint.tensors[name]) for name in slot.names]
        *rows, columns = tuple(slot.weight.shape) or (1,)
        expected = (*rows, columns // len(parts))
        for name, part in zip(slot.names, parts, strict=True):
            if part.shape != expected:
                raise InputError(
                    f"{checkpoint.source}: {name} has the shape {part.shape}, but the config asks "
                    f"for {expected}. Use the config that the weights were trained with."
                )
        joined = np.concatenate(parts, axis=-1) if parts[1:] else parts[0]
        slot.weight.assign(joined.reshape(tuple(slot.weight.shape)))
        loaded += slot.names

    unused = sorted(checkpoint.tensors.keys() - set(loaded))
    family = checkpoint.config.family
    first_extra_block = family.encoder_scopes("qkv", checkpoint.config.num_hidden_layers)[0]
    if any(name.startswith(first_extra_block) for name in unused):
        message = "%s has the weights of more layers than its config's %d. Those are left out."
        logging.warning(message, checkpoint.source, checkpoint.config.num_hidden_layers)
    return LoadReport(tuple(loaded), tuple(new), tuple(unused))


def check_unused(checkpoint: Checkpoint, task: str, unused: Sequence[str]) -> None:
    """A matrix that no class of the family has is a layer of the model's own."""
    family = checkpoint.config.family
    if adapters := [name for name in unused if re.search("lora_|adapter", name)]:
        raise InputError(
            f"{checkpoint.source} holds an adapter ({adapters[0]}), without which it gives other "
            "answers. Merge it into the weights first, as PEFT's merge_and_unload does."
        )
    known = tuple(f"{x}." for head in family.heads.values() for x in head.scopes.values())
    known += (f"{task}.",)  # Ours, such as a bag of words that is switched off.
    matrices = (x for x in unused if x.endswith(".weight") and checkpoint.tensors[x].ndim == 2)
    own = [x for x in matrices if not (family.is_in_encoder(x) or x.startswith(known))]
    if own and task in family.heads:
        message = "%s has layers that are not applied (%s), so its answers may not be the model's."
        logging.warning(message, checkpoint.source, layers_of(own))


def gather_weights(slots: Iterable[Slot]) -> dict[str, np.ndarray]:
    """The inverse of `load_weights`."""
    tensors = {}
    for slot in slots:
        parts = np.split(slot.value(), len(slot.names), axis=-1)
        for name, part in zip(slot.names, parts, strict=True):
            tensors[name] = np.ascontiguousarray(slot.transposed(part))
    return tensors
