"""Runs a `.tflite` file from `keras-bert export` on raw text, without TensorFlow.

keras_bert_lite.load("tickets.tflite").predict(["The app crashes."])
"""

import os
from typing import Any, Literal

from .errors import InputError
from .model import Model
from .stored import Interpreter, read_content, read_files, read_settings
from .tasks import TASKS
from .tokenizer import Tokenizer

__all__ = ["InputError", "Model", "load"]


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    max_seq_length: int | None = None,
    long_text: Literal["truncate", "head_tail", "windows"] | None = None,
    pairs: bool | None = None,
    prompt: str | None = None,
    null_threshold: float | None = None,
    confidence_threshold: float | None = None,
) -> Model:
    """Opens a file. `threads` compute one call; the other keywords override what it stores."""
    path = os.fspath(path)
    content = read_content(path)
    files = read_files(content, path)
    settings = read_settings(files, path)
    if (max_seq_length or 0) > settings["max_seq_length"]:
        raise InputError(
            f"{path} was exported with max_seq_length={settings['max_seq_length']}. Export it "
            f"again with {max_seq_length}."
        )
    if max_seq_length is not None and max_seq_length < 5:
        raise InputError(f"max_seq_length={max_seq_length} is too small: the least is 5.")
    if long_text not in (None, "truncate", "head_tail", "windows"):
        raise InputError(f"long_text={long_text} is not one of truncate, head_tail, windows.")
    if confidence_threshold is not None and not 0 <= confidence_threshold <= 1:
        raise InputError(f"confidence_threshold={confidence_threshold} is not from 0 to 1.")
    changes = {
        "max_seq_length": max_seq_length,
        "long_text": long_text,
        "pairs": pairs,
        "prompt": prompt,
        "null_threshold": null_threshold,
        "confidence_threshold": confidence_threshold,
    }
    settings |= {name: value for name, value in changes.items() if value is not None}
    return open_model(content, files, settings, path, threads)


def open_model(
    content: bytes,
    files: dict[str, bytes],
    settings: dict[str, Any],
    path: str,
    threads: int | None = None,
) -> Model:
    if settings["task"] not in TASKS:
        raise InputError(
            f"{path} was exported from {settings['task']}, for which keras-bert has no pipeline. "
            "Open it with LiteRT."
        )
    gives_labels = settings["task"] == "classification" and settings["problem_type"] != "regression"
    gives_spans = settings["task"] in ("tagging", "question_answering")
    if settings.get("confidence_threshold") is not None and not (gives_labels or gives_spans):
        raise InputError("confidence_threshold is for labels, entities or answers. Leave it out.")
    model = TASKS[settings["task"]](settings, Tokenizer(files), Interpreter(content, path, threads))
    model._opened_by = open_model, (content, files, settings, path, threads)
    return model
