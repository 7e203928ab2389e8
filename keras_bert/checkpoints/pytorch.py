"""`pytorch_model.bin`, as `torch.save` writes it: a zip archive, or the legacy stream before 1.6.

Both hold a pickle, which is a program that may call any function. So Python's unpickler never sees
it. `_unpickle` follows the instructions that build plain data, and imports and calls nothing.
A tensor is a view of a storage, which is a flat array that lies outside the pickle.
"""

import io
import math
import os
import pickletools
import zipfile
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from keras_bert.checkpoints.tensor_files import TensorFile, Tensors, UnreadableError

_STORAGE_TYPES = {
    "torch.FloatStorage": "float32",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.DoubleStorage": "float64",
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
}
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_MOST_PICKLE_BYTES = 2**22  # BERT-large's takes under 100 kB.


class _Global(NamedTuple):
    """The name of a class or function, which stays a name."""

    name: str


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    size: int


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


# The allow-list: what stands in for each function that a state dict names.
_CALLS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": lambda pairs=(): _with_items({}, pairs),
    "torch._utils._rebuild_tensor": _Tensor,
    "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    # These two would also set the attributes that Python code gave a tensor.
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda f, _, arguments, __: _CALLS[f.name](*arguments),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINSTRING", "BINUNICODE"}
_LITERALS |= {"SHORT_BINSTRING", "SHORT_BINUNICODE"}


def _allowed(name: str) -> _Global:
    if name not in (*_CALLS, *_STORAGE_TYPES, "torch.Tensor"):
        raise UnreadableError(
            f"names {name[:100]!r}, which is no part of a plain tensor, so nothing in it was run. "
            "If you trust the file, open it in PyTorch and save it with save_pretrained."
        )
    return _Global(name)


def _with_items(target: dict[object, Any], pairs: Iterable[Any]) -> dict[object, Any]:
    for key, value in pairs:
        if not isinstance(key, str | int):  # Hashing a deeply nested tuple would never end.
            raise ValueError("a key is not a name")
        target[key] = value
    return target


def _unpickle(stream: IO[bytes], storages: dict[str, _Storage]) -> Any:
    """Returns the data in the stream's next pickle, and adds the storages that it mentions."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int | None = None) -> list[Any]:
        """Takes that many items off the stack, or else all since the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        items, stack[start:] = stack[start:], []
        return items

    argument: Any
    for opcode, argument, _ in pickletools.genops(stream):
        match name := opcode.name:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if name == "EMPTY_DICT" else [])
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3" | "TUPLE":
                stack.append(tuple(pop(None if name == "TUPLE" else len(opcode.stack_before))))
            case "APPEND" | "APPENDS":
                items = pop(1 if name == "APPEND" else None)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop(2 if name == "SETITEM" else None)
                _with_items(stack[-1], zip(items[::2], items[1::2], strict=True))
            case "BUILD":  # It would set attributes, such as a state dict's `_metadata`.
                stack.pop()
            case "GLOBAL":
                stack.append(_allowed(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(_allowed(".".join(pop(2))))
            case "REDUCE":
                function, arguments = pop(2)
                stack.append(_CALLS[function.name](*arguments))
            case "BINPERSID":
                _, kind, key, _, size, *view = stack.pop()
                if not isinstance(key, str) or not _are_counts(size) or any(view):
                    raise ValueError("a storage is not described as PyTorch does")
                storage = _Storage(key, np.dtype(_STORAGE_TYPES[kind.name]), size)
                stack.append(storages.setdefault(key, storage))
            case _ if name in _LITERALS or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, argument))
            case _:
                raise UnreadableError(
                    f"is not a state dict of PyTorch's (it has the pickle instruction {name}), so "
                    "nothing in it was run. Save the model with save_pretrained."
                )
    return stack.pop()


def _are_counts(*values: object) -> bool:
    return all(isinstance(value, int) and value >= 0 for value in values)


def _check_room(storages: dict[str, _Storage], file: IO[bytes]) -> None:
    """Nothing is allocated for a storage that the file is too small to hold."""
    needed = sum(storage.size * storage.dtype.itemsize for storage in storages.values())
    if needed > (size := os.fstat(file.fileno()).st_size):
        raise ValueError(f"its tensors take {needed:,} bytes, and it has {size:,}")


def _read_zipped(file: IO[bytes]) -> tuple[Any, Tensors]:
    storages: dict[str, _Storage] = {}
    with zipfile.ZipFile(file) as archive:
        # Every member is in one folder, whose name varies.
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "data.pkl" not in members or any(x.compress_type for x in members.values()):
            raise UnreadableError(
                "is a zip archive, but not one of torch.save. Use the original file."
            )

        def read(name: str, most: int) -> bytes:
            with archive.open(members[name]) as member:
                return member.read(most)

        if "byteorder" in members and read("byteorder", 6) != b"little":
            raise UnreadableError("is big-endian. Save the model again with save_pretrained.")
        state = _unpickle(io.BytesIO(read("data.pkl", _MOST_PICKLE_BYTES)), storages)
        _check_room(storages, file)
        return state, {
            key: np.frombuffer(read(f"data/{key}", size * dtype.itemsize), dtype, size)
            for key, dtype, size in storages.values()
        }


def _read_legacy(file: IO[bytes]) -> tuple[Any, Tensors]:
    """The stream has five pickles, and then each storage's length and elements."""
    storages: dict[str, _Storage] = {}
    pickles = io.BytesIO(file.read(_MOST_PICKLE_BYTES))
    if pickles.getvalue()[:1] not in (b"\x80", b"") or (
        _unpickle(pickles, storages) != _LEGACY_MAGIC_NUMBER
    ):
        raise UnreadableError("is not a file of torch.save. Save the model with save_pretrained.")
    _version, _platform, state, keys = (_unpickle(pickles, storages) for _ in range(4))
    _check_room(storages, file)
    file.seek(pickles.tell())
    arrays = {}
    for key in keys:
        _, dtype, size = storages.pop(key if isinstance(key, str) else "")
        if int.from_bytes(file.read(8), "little") != size:
            raise ValueError("a storage has another length than the pickle says")
        arrays[key] = np.frombuffer(file.read(size * dtype.itemsize), dtype, size)
    return state, arrays


def _view(name: str, tensor: _Tensor, arrays: Tensors) -> np.ndarray:
    """Returns the tensor without a copy, once its first and last element lie in its storage."""
    storage, offset, shape, strides = tensor
    array = arrays[storage.key]
    if len(shape) > 8 or not _are_counts(offset, *shape, *strides):
        raise ValueError(f"{name} has an impossible shape or stride")
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if math.prod(shape) > array.size or (last >= array.size and all(shape)):
        raise ValueError(f"{name} reaches beyond its storage")
    steps = [step * array.itemsize for step in strides]
    return np.lib.stride_tricks.as_strided(array[offset:], shape, steps, writeable=False)


def read_tensors(path: str) -> Tensors:
    try:
        with open(path, "rb") as file:
            is_zipped = file.read(2) == b"PK"
            file.seek(0)
            state, arrays = (_read_zipped if is_zipped else _read_legacy)(file)
        if not isinstance(state, dict) or not all(
            isinstance(name, str) and isinstance(x, _Tensor) for name, x in state.items()
        ):
            raise UnreadableError(
                "holds something other than tensors by name, as a trainer's checkpoint does. Save "
                "the model's state_dict alone, or call save_pretrained."
            )
        return {name: _view(name, tensor, arrays) for name, tensor in state.items()}
    except (
        *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),  # The pickle's.
        *(EOFError, OSError, RuntimeError, zipfile.BadZipFile),
    ) as error:
        raise UnreadableError.damaged(error) from None


WEIGHTS = TensorFile("pytorch_model.bin", read_tensors)
