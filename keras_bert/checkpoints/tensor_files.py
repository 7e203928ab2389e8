"""Files of named tensors, whole or in shards, and what to say about one that can't be read."""

import dataclasses
from collections.abc import Callable

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
import safetensors

from keras_bert.errors import InputError
from keras_bert.io import files, model_files

Tensors = dict[str, np.ndarray]


class UnreadableError(Exception):
    """Says what is wrong with a file, and the fix, in words that follow the file's name."""

    @classmethod
    def damaged(cls, cause: object) -> "UnreadableError":
        return cls(f"is truncated or damaged ({cause}). Copy or download it again.")


@dataclasses.dataclass(frozen=True)
class TensorFile:
    """One of the files in which `transformers` stores weights.

    A large model has shards instead, such as `model-00001-of-00002.safetensors`, which
    `model.safetensors.index.json` lists.
    """

    name: str
    read_local: Callable[[str], Tensors]

    @property
    def index(self) -> str:
        return f"{self.name}.index.json"

    @property
    def patterns(self) -> tuple[str, ...]:
        return self.name, self.name.replace(".", "-*.")

    def read(self, folder: str) -> Tensors:
        names = [self.name]
        if not files.exists(files.join(folder, self.name)):
            shards = model_files.json_object(folder, self.index).get("weight_map")
            if not shards or not isinstance(shards, dict):
                cause = UnreadableError.damaged("it lists no shards")
                raise InputError(f"{files.join(folder, self.index)} {cause}")
            names = sorted(set(map(str, shards.values())))
        if missing := set(names) - set(files.list_folder(folder)):
            raise InputError(
                f"{files.join(folder, self.index)} lists the shard {min(missing)}, which is not "
                "beside it. Copy or download the model again."
            )
        return {k: x for name in names for k, x in self._read(files.join(folder, name)).items()}

    def _read(self, path: str) -> Tensors:
        with files.reading(path) as file:
            if file.read(23) == b"version https://git-lfs":
                raise InputError(f"{path} is only a pointer of Git LFS. Run `git lfs pull` there.")
        try:
            with files.local_copy(path) as local:
                return self.read_local(local)
        except UnreadableError as error:
            raise InputError(f"{path} {error}") from None


def _read_safetensors(path: str) -> Tensors:
    try:
        with safetensors.safe_open(path, "np") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UnreadableError.damaged(error) from None


SAFETENSORS = TensorFile("model.safetensors", _read_safetensors)
