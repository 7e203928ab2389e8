"""The two parts of a file: a graph for LiteRT, and after it a zip of the settings and tokenizer."""

import io
import json
import os
import threading
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import InputError

FORMAT_VERSION = 3

# XNNPACK packs its weights once, so a larger batch would only spill from the processor's cache.
BATCH_TOKENS = 512
# A smaller model is done before a second thread has woken.
_BYTES_FOR_THREADS = 6_000_000


def read_content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from None


def read_files(content: bytes, path: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, ValueError):
        files = {}
    for name in ("settings.json", "tokenizer_config.json"):
        if name not in files:
            raise InputError(
                f"{path} has no {name} inside, so it is truncated or `keras-bert export` didn't "
                "write it. Export the model again."
            )
    return files


def read_settings(files: Mapping[str, bytes], path: str) -> dict[str, Any]:
    settings = json.loads(files["settings.json"])
    if settings["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {settings['format_version']}, from a newer release; this "
            f"one reads up to {FORMAT_VERSION}. Upgrade keras3-bert or keras3-bert-lite."
        )
    if settings["task"] == "tagging":  # Release 1.0 labelled words, and wrote no tokenizer.json.
        settings.setdefault("tag_unit", "spaced_part" if "tokenizer.json" in files else "word")
    return settings


class Interpreter:
    """Turns int32 arrays into the graph's outputs, one call at a time."""

    def __init__(
        self, content: bytes, path: str, threads: int | None, batch_tokens: int = BATCH_TOKENS
    ) -> None:
        from ai_edge_litert import interpreter  # Late, as training imports `tags` and needs none.

        if threads is None:
            threads = usable_cores() if len(content) > _BYTES_FOR_THREADS else 1
        try:
            self._litert = interpreter.Interpreter(model_content=content, num_threads=threads)
            self._litert.allocate_tensors()
            # A file from `export --signature` has another library's signature first, then ours.
            has_two = "serving_token_ids" in self._litert.get_signature_list()
            self.signature = "serving_token_ids" if has_two else "serving_default"
            runner = self.runner(self.signature)
            self._second = runner if has_two else None
        except (ValueError, RuntimeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"{path} is damaged ({cause}). Export the model again.") from None
        inputs = runner.get_input_details()
        self._inputs = {name: details["index"] for name, details in inputs.items()}
        self._outputs = {name: x["index"] for name, x in runner.get_output_details().items()}
        # The length of a file whose inputs are [1, length]; otherwise 0.
        self.fixed_length = max(int(inputs["token_ids"]["shape_signature"][1]), 0)
        self.batch_tokens = 1 if self.fixed_length else batch_tokens
        self._shapes: list[tuple[int, ...]] = []
        self._lock = threading.Lock()

    def runner(self, signature: str) -> Any:
        """Returns LiteRT's own runner of a signature."""
        return self._litert.get_signature_runner(signature)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        shapes, interpreter = [inputs[name].shape for name in self._inputs], self._litert
        with self._lock:
            if self._second:  # The faster calls below reach only the first signature.
                return self._second(**{name: inputs[name] for name in self._inputs})
            if shapes != self._shapes:
                self._shapes = []  # If resizing fails, the next call resizes again.
                for index, shape in zip(self._inputs.values(), shapes, strict=True):
                    interpreter.resize_tensor_input(index, shape)
                interpreter.allocate_tensors()
                self._shapes = shapes
            for name, index in self._inputs.items():
                interpreter.set_tensor(index, inputs[name])
            interpreter.invoke()
            outputs = {name: interpreter.get_tensor(index) for name, index in self._outputs.items()}
        if "probability" in outputs:  # MediaPipe's form. These logits give the same softmax.
            return {"logits": np.log(np.maximum(outputs["probability"], 1e-30))}
        return outputs


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
