"""The GPUs that TensorFlow can use, what suits them, and why it may have found none."""

import ctypes
import functools
import glob
import importlib.metadata
import os
from typing import Any

import tensorflow as tf
from absl import logging

# NVIDIA's driver makes a file for each GPU. Under WSL there is its library instead.
_SIGNS_OF_A_GPU = ("/dev/nvidia[0-9]*", "/usr/lib/wsl/lib/libcuda.so.1")
# TensorFlow registers no GPU unless it can open all of these, and its own warning names none.
_LIBRARIES = (
    *("libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libcufft.so.11"),
    *("libcusolver.so.11", "libcusparse.so.12", "libcudnn.so.9"),
)
_TURING, _AMPERE = (7, 5), (8, 0)


def visible_gpus() -> list[Any]:
    _warn_once()
    return tf.config.get_visible_devices("GPU")


def fastest_precision() -> str:
    """Returns the type that the first GPU's tensor cores multiply, if it has any."""
    capability = _capability(visible_gpus()[0])
    return "bfloat16" if capability >= _AMPERE else "float16" if capability[0] == 7 else "float32"


def _capability(gpu: Any) -> tuple[int, int]:
    return tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0))


@functools.cache
def _warn_once() -> None:
    if gpus := tf.config.list_physical_devices("GPU"):
        if (0, 0) < _capability(gpus[0]) < _TURING and _cudnn_version() >= (9, 11):
            logging.warning(
                "This GPU is older than Turing, and cuDNN dropped those in 9.11. If it fails, try "
                'pip install "nvidia-cudnn-cu12<9.11".'
            )
        return
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not is_hidden and any(map(glob.glob, _SIGNS_OF_A_GPU)):
        logging.warning(
            "This machine has an NVIDIA GPU, but this runs on the CPU: %s. To choose the CPU, set "
            "CUDA_VISIBLE_DEVICES=-1.",
            _why_unused(),
        )


def _why_unused() -> str:
    """Follows TensorFlow's own steps. A library that it found is loaded, so its name opens it."""
    if not tf.test.is_built_with_cuda():
        return "this build of TensorFlow has no CUDA. Install the `tensorflow` wheel for Linux"
    if (driver := _opened("libcuda.so.1")) is None:
        return "the driver's libcuda.so.1 can't be opened. Install the driver again"
    if error := driver.cuInit(0):
        return (
            f"the driver fails with CUDA error {error}. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    if missing := [name for name in _LIBRARIES if _opened(name) is None]:
        return f'TensorFlow can\'t open {", ".join(missing)}. Run pip install "keras3-bert[gpu]"'
    return "TensorFlow rejected it. TF_CPP_MIN_LOG_LEVEL=0 shows why"


def _opened(library: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(library)
    except OSError:
        return None


def _cudnn_version() -> tuple[int, ...]:
    try:
        return tuple(map(int, importlib.metadata.version("nvidia-cudnn-cu12").split(".")[:2]))
    except importlib.metadata.PackageNotFoundError:
        return ()
