"""Which files in a folder belong to a model, and which of those we wrote."""

import fnmatch
import os
from collections.abc import Iterable
from typing import Any

from keras_bert.errors import InputError
from keras_bert.io import files, presets
from keras_bert.io.text_files import read_json, write_json

# It lists our files while one model takes the place of another, and keeps the folder from loading.
JOURNAL = ".keras_bert_saving.json"
# No library opens a folder that lacks its format's marker.
MARKERS = ("config.json", "bert_config.json", "saved_model.pb")
TOKENIZER = ("vocab.txt", "tokenizer_config.json", "tokenizer.json")

_FILE_LIST = "keras_bert_files"  # In a config: the files that were written with it.
_VOCABULARY = ("vocab.txt", "tokenizer_config.json")
# What a folder holds whose config has no such list, as the first release wrote none.
_UNLISTED = {
    "config.json": ("config.json", "model.safetensors", *_VOCABULARY),
    "bert_config.json": ("bert_config.json", "bert_model.ckpt.*", *_VOCABULARY),
}
_SAVED_MODEL = (
    *("saved_model.pb", "fingerprint.pb", "variables/variables.index"),
    *("variables/variables.data-*", "assets.extra/tf_serving_warmup_requests"),
    *(f"assets.extra/keras_bert/{name}" for name in ("settings.json", "labels.txt", *TOKENIZER)),
)
_PRESET = (
    *("config.json", "metadata.json", "tokenizer.json", "preprocessor.json", "task.json"),
    *("model.weights.h5", "task.weights.h5", "assets/tokenizer/vocabulary.txt", presets.EXTRAS),
)
# Whoever wrote them, these would be read as part of a model that is saved beside them.
_READ_WITH_A_MODEL = (
    *("config.json", "saved_model.pb", "model.safetensors", "*.ckpt*.index", "*.ckpt*.data-*"),
    *("model.safetensors.index.json", "model-*-of-*.safetensors", "adapter_config.json"),
    *(*TOKENIZER, "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model", "spm.model"),
    *("model_head.pkl", "config_setfit.json"),
    *("modules.json", "sentence_*_config.json", "config_sentence_transformers.json"),
    *("?_Pooling/config.json", "?_Normalize/config.json", "?_Dense/*"),
)
# These are read only where there are no safetensors, so they may stay beside a model that we save.
_OTHER_WEIGHTS = (
    *("pytorch_model*.bin", "pytorch_model.bin.index.json", "tf_model*.h5"),
    *("tf_model.h5.index.json", "*.index", "*.data-*-of-*", "checkpoint", "params.yaml"),
    *("assets/vocab.txt", "keras_metadata.pb"),
)
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin", "tf_model.h5")


def _matching(folder: files.Path, patterns: Iterable[str]) -> list[str]:
    """Returns the files that match, by their paths inside `folder`, in the patterns' order."""
    matches: list[str] = []
    top = files.list_folder(folder)
    for subfolder, pattern in map(os.path.split, patterns):
        for place in fnmatch.filter(top, subfolder) if "?" in subfolder else [subfolder]:
            names = files.list_folder(files.join(folder, place)) if place else top
            matches += [files.join(place, name) for name in fnmatch.filter(names, pattern)]
    return [
        name for name in dict.fromkeys(matches) if not files.is_folder(files.join(folder, name))
    ]


def json_object(folder: files.Path, name: str) -> dict[str, Any]:
    """Returns a file's keys; none if it is missing or holds anything else."""
    try:
        stored = read_json(files.join(folder, name))
    except InputError:
        return {}
    return stored if isinstance(stored, dict) else {}


def _our_configs(folder: files.Path) -> dict[str, dict[str, Any]]:
    """`transformers` carries our key over into the folders that it saves, and adds its own."""
    configs = {name: json_object(folder, name) for name in _UNLISTED}
    return {
        k: x for k, x in configs.items() if "keras_bert" in x and "transformers_version" not in x
    }


def record(folder: str, names: Iterable[str]) -> None:
    """Notes in a new model's config which files are written with it."""
    for name, config in _our_configs(folder).items():
        write_json(files.join(folder, name), config | {_FILE_LIST: sorted(names)})


def ours(folder: files.Path) -> list[str]:
    """Returns the files of the model or export that we wrote there, whole or interrupted."""
    patterns = list(json_object(folder, JOURNAL).get("files", ()))
    if _matching(folder, set(patterns) & set(MARKERS)):
        patterns = []  # A whole model is there, and says itself whose it is.
    for name, config in _our_configs(folder).items():
        listed = config.get(_FILE_LIST, _UNLISTED[name])
        if _matching(folder, _UNLISTED[name][1:2]):  # Without weights, it is somebody's copy.
            patterns += [name, *listed]
    if files.exists(files.join(folder, "assets.extra/keras_bert/settings.json")):
        patterns += _SAVED_MODEL
    date = json_object(folder, presets.EXTRAS).get("date_saved")
    if date and date == json_object(folder, "metadata.json").get("date_saved"):
        patterns += _PRESET
    return _matching(folder, (x for x in patterns if not os.path.isabs(x) and ".." not in x))


def is_same_model(first: str, second: str) -> bool:
    """Whether two of our model folders have the same config, settings and weights."""
    ours, theirs = (json_object(x, "config.json") | {_FILE_LIST: None} for x in (first, second))
    weights = [files.join(x, "model.safetensors") for x in (first, second)]
    if ours != theirs or not all(map(files.exists, weights)):
        return False
    return files.read_bytes(weights[0]) == files.read_bytes(weights[1])


def anybodys(folder: files.Path) -> list[str]:
    """Returns the files that make up the model in `folder`, whoever wrote them."""
    return list(dict.fromkeys(_matching(folder, _READ_WITH_A_MODEL) + ours(folder)))


def read_from(folder: files.Path) -> list[str]:
    """Returns every file that opening the model in `folder` may read."""
    return anybodys(folder) + _matching(
        folder, (*MARKERS, *_PRESET, *_SAVED_MODEL, *_OTHER_WEIGHTS)
    )


def folder_of(model: str) -> str | None:
    """Returns the folder that holds a model's files, given it, its weights or its TF1 prefix."""
    if files.is_folder(model):
        return model if _matching(model, (*MARKERS, "*.index")) else None
    name = os.path.basename(model)
    is_part = name in _WEIGHT_FILES or ".ckpt" in name or files.exists(model + ".index")
    return os.path.dirname(model) or "." if is_part else None
