"""The TF1 checkpoints of google-research/bert."""

import glob
import re
from collections.abc import Callable

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint, Source, unnamed_head
from keras_bert.checkpoints.settings import Settings
from keras_bert.checkpoints.tensor_files import Tensors, UnreadableError
from keras_bert.config import BertConfig
from keras_bert.errors import InputError
from keras_bert.families.bert import GOOGLE_NAMES
from keras_bert.io import files, outputs
from keras_bert.io.text_files import read_json, write_json

CONFIG = "bert_config.json"
PREFIX = "bert_model.ckpt"

_TRAINING_STATE = re.compile(r"global_step|.*/(adam_[mv]|AdamWeightDecayOptimizer(_1)?)")


def _our_name(name: str) -> str:
    if name in GOOGLE_NAMES:
        return GOOGLE_NAMES[name]
    name = re.sub(r"/(kernel|gamma)$|(?<=_embeddings)$", "/weight", name)
    return re.sub(r"/beta$", "/bias", name).replace("/layer_", "/layer/").replace("/", ".")


def _google_name(name: str) -> str:
    heads = {ours: theirs for theirs, ours in GOOGLE_NAMES.items()}
    if name in heads:
        return heads[name]
    for ours, theirs in (
        ("LayerNorm.weight", "LayerNorm.gamma"),
        ("LayerNorm.bias", "LayerNorm.beta"),
        ("_embeddings.weight", "_embeddings"),
        (".weight", ".kernel"),
        (".layer.", ".layer_"),
    ):
        name = name.replace(ours, theirs)
    return name.replace(".", "/")


def _transposed(google_name: str, tensor: np.ndarray) -> np.ndarray:
    """A `kernel` is [in, out]; every `output_weights` is [out, in], as ours are."""
    return tensor.T if google_name.endswith("/kernel") else tensor


def recognises(source: Source) -> bool:
    return bool(source.matching("*.index"))


def newest_prefix(source: Source) -> str:
    """Released folders have one checkpoint and no `checkpoint` file; a run's have several."""
    names = [name.removesuffix(".index") for name in source.matching("*.index")]
    newest = max(names, key=lambda name: [int(step) for step in re.findall(r"-(\d+)$", name)])
    state = files.join(source.folder, "checkpoint")
    text = files.read_bytes(state).decode(errors="replace") if files.is_file(state) else ""
    last = re.match(r'model_checkpoint_path: "(?:.*[/\\])?(.*)"', text)
    if last and last[1] != newest and last[1] in names:
        message = "Opening the highest step, %s. TensorFlow would restore %s. For that, name it."
        logging.warning(message, newest, files.join(source.folder, last[1]))
    return files.join(source.folder, newest)


def read_bundle(prefix: str, is_wanted: Callable[[str], object]) -> Tensors:
    """Reads tensors from a TensorFlow checkpoint: an `.index` file and its `.data` files."""
    import tensorflow as tf

    try:
        reader = tf.compat.v1.train.NewCheckpointReader(prefix)
        keys = filter(is_wanted, reader.get_variable_to_shape_map())
        return {key: reader.get_tensor(key) for key in keys}
    except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
        if not files.glob(f"{glob.escape(prefix)}.data-*"):
            raise InputError(f"{prefix}.index lacks its .data files. Copy them too.") from None
        raise InputError(f"{prefix} {UnreadableError.damaged(error)}") from None


def read(source: Source) -> Checkpoint:
    prefix, config_path = newest_prefix(source), files.join(source.folder, CONFIG)
    has_config = files.exists(config_path)
    if source.config is None and not has_config:
        raise InputError(f"{prefix} has no {CONFIG} beside it. Add it, or pass --bert_config_file.")
    stored = read_bundle(prefix, lambda name: not _TRAINING_STATE.fullmatch(name))
    tensors = {_our_name(name): _transposed(name, tensor) for name, tensor in stored.items()}
    ours = read_json(config_path).get("keras_bert") if has_config else None
    width = len(tensors.get(GOOGLE_NAMES["output_bias"], ()))
    return Checkpoint(
        source=prefix,
        config=source.config or BertConfig.from_json_file(config_path),
        tensors=tensors,
        vocabulary=source.read_vocabulary(),
        settings=Settings.from_folder(ours, config_path) if ours else unnamed_head(width),
    )


def write(checkpoint: Checkpoint, folder: files.Path) -> None:
    """Writes a folder like Google's releases. Its scripts pass over our key in the config."""
    import tensorflow as tf

    checkpoint.require_plain_bert("google")
    tensors = {_google_name(name): tensor for name, tensor in checkpoint.tensors.items()}
    vocabulary = checkpoint.required_vocabulary()
    ours = {"keras_bert": checkpoint.settings.to_dict(vocabulary.format_version)}
    with outputs.publishing(folder) as new:
        tf.raw_ops.SaveV2(
            prefix=files.join(new, PREFIX),
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=[_transposed(name, x).astype(np.float32) for name, x in tensors.items()],
        )
        files.write_all(new, vocabulary.to_files())
        write_json(files.join(new, CONFIG), checkpoint.config.to_dict() | ours)
