"""What the TensorFlow classes of `transformers` 4 stored: `tf_model.h5`, or safetensors like it."""

import dataclasses
import functools
import os
import re
from typing import Any

import numpy as np

from keras_bert.checkpoints.tensor_files import TensorFile, Tensors, UnreadableError
from keras_bert.config import BertConfig

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FIX = "Save the model with save_pretrained of transformers."
# These classes compute with these values, whatever the config says.
_FIXED_FIELDS = {"pad_token_id": 1, "legacy": True}


def has_tensorflow_names(tensors: Tensors) -> bool:
    return bool(tensors) and all(name.endswith(":0") for name in tensors)


def as_in_pytorch(tensors: Tensors, config: BertConfig) -> tuple[Tensors, BertConfig]:
    """Returns the tensors and the config with which PyTorch's classes compute the same model."""
    fixed: dict[str, Any] = {k: x for k, x in _FIXED_FIELDS.items() if hasattr(config, k)}
    renamed = {_our_name(k): x.T if k.endswith("/kernel:0") else x for k, x in tensors.items()}
    return renamed, dataclasses.replace(config, **fixed)


def _our_name(variable: str) -> str:
    """Returns the name that a variable has in PyTorch.

    >>> _our_name("encoder/layer_._0/output/dense/kernel:0")
    'encoder.layer.0.output.dense.weight'
    >>> _our_name("old___new/bias:0")
    'new.bias'
    """
    name = re.sub(r"[^/]*___|:0$", "", variable).replace("_._", ".").replace("/", ".")
    return re.sub(r"\.(kernel|embeddings)$", ".weight", name)


def read_tensors(path: str, most_axes: int | None = None) -> Tensors:
    import h5py

    with open(path, "rb") as stream:
        if not _SIGNATURE.startswith(stream.read(len(_SIGNATURE))):
            raise UnreadableError(f"is not an HDF5 file. {_FIX}")
    datasets: dict[str, h5py.Dataset] = {}

    def collect(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            # Except in a shard, a variable's name follows those of its layer and its model.
            datasets[name.split("/", 2)[-1] if is_whole else name] = item

    try:
        with h5py.File(path, "r") as file:
            is_whole = "keras_version" in file.attrs
            file.visititems(collect)  # It follows no link, and so stays inside the file.
            if not has_tensorflow_names(datasets) or "layer_names" not in file.attrs:
                raise UnreadableError(f"is an HDF5 file, but not one of transformers. {_FIX}")
            is_elsewhere = any(x.external or x.is_virtual for x in datasets.values())
            if is_elsewhere or sum(x.nbytes for x in datasets.values()) > os.path.getsize(path):
                raise UnreadableError(f"has tensors that are compressed or lie elsewhere. {_FIX}")
            wanted = (x for x in datasets.items() if x[1].ndim <= (most_axes or x[1].ndim))
            return {name: np.asarray(dataset) for name, dataset in wanted}
    except (KeyError, OSError, RuntimeError, ValueError) as error:
        raise UnreadableError.damaged(error) from None


WEIGHTS = TensorFile("tf_model.h5", read_tensors)
BIASES_AND_NORMS = TensorFile(WEIGHTS.name, functools.partial(read_tensors, most_axes=1))
