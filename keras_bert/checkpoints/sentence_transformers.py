"""What a sentence-transformers folder adds to a Hugging Face one, read and written.

Its modules run in the order of `modules.json`: the Transformer, Pooling, then any Dense and
Normalize. Each key is followed, or refused by name.
"""

import dataclasses
import fnmatch
import json
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import numpy as np
import safetensors.numpy

from keras_bert.checkpoints import pytorch
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import DenseLayer, Settings, Similarity
from keras_bert.checkpoints.tensor_files import SAFETENSORS, Tensors
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import read_json

_MODULES, _MODEL_CONFIG = "modules.json", "config_sentence_transformers.json"
_SETFIT_HEAD = "model_head.pkl"
# sentence-transformers has no such module, so it refuses a model that it would compute wrongly.
_BAG_OF_WORDS = "KerasBertBagOfWords"
_DENSE_FILES = (SAFETENSORS, pytorch.WEIGHTS)

# Older folders have a switch for each mode, which take effect in this order.
_POOLING_SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu": "torch.nn.modules.activation.GELU",
    "silu": "torch.nn.modules.activation.SiLU",
    "sigmoid": "torch.nn.modules.activation.Sigmoid",
}

# For each file, the keys that may be set: to anything, or else only to one of the listed values.
_ON_THE_VECTOR = dict.fromkeys(("module_input_name", "module_output_name"), ("sentence_embedding",))
_KEYS: dict[str, dict[str, Any]] = {
    "model": {
        "model_type": ("SentenceTransformer", "CrossEncoder"),
        "similarity_fn_name": get_args(Similarity),
        **dict.fromkeys(("prompts", "default_prompt_name", "truncate_dim", "activation_fn")),
        **dict.fromkeys(("__version__", "requirements", "keep_in_fp32_modules")),  # No effect.
    },
    "Transformer": {
        "transformer_task": ("feature-extraction", "sequence-classification"),
        "module_output_name": ("token_embeddings", "scores"),
        "modality_config": [
            {"text": {"method": "forward", "method_output_name": name}}
            for name in ("last_hidden_state", "logits")
        ],
        **dict.fromkeys(("max_seq_length", "do_lower_case", "unpad_inputs")),
    },
    "Pooling": dict.fromkeys(
        ("word_embedding_dimension", "embedding_dimension", "pooling_mode", "include_prompt")
    )
    | dict.fromkeys(_POOLING_SWITCHES),
    "Dense": dict.fromkeys(("in_features", "out_features", "bias", "activation_function"))
    | _ON_THE_VECTOR,
    "Normalize": _ON_THE_VECTOR,
    "Dropout": {"dropout": None},  # It acts in training alone.
}


def _read(kind: str, folder: str, name: str, *, is_optional: bool = False) -> dict[str, Any]:
    path, known = files.join(folder, name), _KEYS[kind]
    stored = {} if is_optional and not files.exists(path) else read_json(path)
    for key, value in stored.items():
        if value and (key not in known or value not in (known[key] or [value])):
            raise InputError(
                f"{path} sets {key} to {value!r}, which this release can't follow. Choose another "
                "model, or remove the key to do without it."
            )
    return stored


def apply_modules(folder: str, checkpoint: Checkpoint) -> Checkpoint:
    config = read_json(files.join(folder, "config.json"))  # Older cross-encoders are marked here.
    path = files.join(folder, _MODULES)
    listed = read_json(path) if files.exists(path) else []
    modules = [(module["type"].rpartition(".")[2], module["path"]) for module in listed]
    if checkpoint.settings.bag_of_words:
        modules = [module for module in modules if module[0] != _BAG_OF_WORDS]
    model = _read("model", folder, _MODEL_CONFIG, is_optional=True) if modules else {}
    is_marked = config.keys() & {"sentence_transformers", "sbert_ce_default_activation_function"}
    is_cross_encoder = model.get("model_type") == "CrossEncoder" or (
        checkpoint.task == "classification" and not modules[1:] and (is_marked or modules)
    )
    if not (modules or is_cross_encoder):
        return checkpoint

    kinds = [kind for kind, _ in modules]
    start = ["Transformer"] if is_cross_encoder else ["Transformer", "Pooling"]
    later = () if is_cross_encoder else ("Dense", "Normalize", "Dropout")
    if modules and (kinds[: len(start)] != start or set(kinds[len(start) :]) - set(later)):
        raise InputError(
            f"{path} lists the modules {', '.join(kinds)}. This release applies a Transformer, and "
            "for an embedder then Pooling, Dense and Normalize. Choose another model."
        )
    if modules:
        checkpoint = _with_transformer(checkpoint, folder)
    if files.exists(files.join(folder, _SETFIT_HEAD)):
        why = (
            f"is a SetFit classifier, whose head ({_SETFIT_HEAD}) is pickled code that is never run"
        )
        checkpoint = checkpoint.replace(unread_head=why)
    if is_cross_encoder:
        return _as_cross_encoder(checkpoint, model, config)
    return _as_embedder(checkpoint, model, [(x, files.join(folder, y)) for x, y in modules[1:]])


def _with_transformer(checkpoint: Checkpoint, folder: str) -> Checkpoint:
    names = fnmatch.filter(files.list_folder(folder), "sentence_*_config.json")
    stored = _read("Transformer", folder, names[0]) if names else {}
    vocabulary, settings = checkpoint.vocabulary, checkpoint.settings
    if length := stored.get("max_seq_length") or (vocabulary and vocabulary.max_length):
        settings = settings.replace(max_seq_length=min(int(length), checkpoint.config.max_length))
    if vocabulary is not None and stored.get("do_lower_case") and not vocabulary.lowercase:
        if vocabulary.subwords:
            raise InputError(
                f"{folder}/{names[0]} sets do_lower_case, which this release follows for WordPiece "
                "alone. Remove it, and lower-case the texts yourself."
            )
        vocabulary = dataclasses.replace(vocabulary, lowercase=True)
    return checkpoint.replace(settings=settings, vocabulary=vocabulary)


def _activation(name: str, source: str, choices: Iterable[str] = tuple(_ACTIVATIONS)) -> str:
    for ours in choices:
        if name.startswith("torch.") and name.split(".")[-1] == _ACTIVATIONS[ours].split(".")[-1]:
            return ours
    raise InputError(
        f"{source} has the activation {name}, which this release lacks. Choose another model."
    )


def _as_cross_encoder(
    checkpoint: Checkpoint, model: Mapping[str, Any], config: Mapping[str, Any]
) -> Checkpoint:
    if model.get("default_prompt_name"):
        raise InputError(
            f"{checkpoint.source}/{_MODEL_CONFIG} sets default_prompt_name for a cross-encoder. "
            "Remove it, and put the prompt before each first text."
        )
    settings = checkpoint.settings.replace(pairs=True)
    has_one_output = len(settings.labels) == 1
    name = (
        model.get("activation_fn")
        or (config.get("sentence_transformers") or {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or _ACTIVATIONS["sigmoid" if has_one_output else "linear"]
    )
    is_sigmoid = _activation(name, checkpoint.source, ("linear", "sigmoid")) == "sigmoid"
    if has_one_output and settings.problem_type == "regression":
        settings = settings.replace(score_activation="sigmoid" if is_sigmoid else None)
    elif is_sigmoid:
        settings = settings.replace(problem_type="multi_label")
    return checkpoint.replace(settings=settings)


def _as_embedder(
    checkpoint: Checkpoint, model: Mapping[str, Any], modules: list[tuple[str, str]]
) -> Checkpoint:
    pooling = _read("Pooling", modules[0][1], "config.json")
    switched_on = [mode for key, mode in _POOLING_SWITCHES.items() if pooling.get(key)]
    modes = pooling.get("pooling_mode") or switched_on or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := set(modes) - set(_POOLING_SWITCHES.values()):
        raise InputError(
            f"{modules[0][1]}/config.json asks for the pooling {min(unknown)!r}. Choose among "
            f"{', '.join(_POOLING_SWITCHES.values())}."
        )

    tensors, normalize = dict(checkpoint.tensors), False
    dense: list[DenseLayer] = []
    for kind, folder in modules[1:]:
        stored = _read(kind, folder, "config.json", is_optional=kind != "Dense")
        normalize |= kind == "Normalize"
        if kind == "Dense":
            activation = _activation(
                stored.get("activation_function", _ACTIVATIONS["tanh"]), folder
            )
            tensors |= {f"dense.{len(dense)}.{k}": x for k, x in _dense_tensors(folder).items()}
            dense.append(DenseLayer(stored["out_features"], activation, normalize))
            normalize = False

    old = checkpoint.settings
    if old.head_reads_embedding and [layer.activation for layer in dense] == ["linear"]:
        weight, bias = checkpoint.output_tensors(checkpoint.task)
        tensors[weight], tensors[bias] = tensors.pop("dense.0.weight"), tensors.pop("dense.0.bias")
        settings = old.replace(pooling="+".join(modes), normalize=dense[0].normalizes_input)
        return checkpoint.replace(tensors=tensors, settings=settings)

    width = dense[-1].units if dense else len(modes) * checkpoint.config.hidden_size
    prompts = {name: text or "" for name, text in (model.get("prompts") or {}).items()}
    has_prompts = any(prompts.values())
    settings = Settings(
        task="embedding",
        max_seq_length=old.max_seq_length,
        long_text=old.long_text,
        pooling="+".join(modes),
        dense=tuple(dense),
        normalize=normalize,
        truncate_dim=min(model.get("truncate_dim") or width, width) % width or None,
        similarity=model.get("similarity_fn_name") or "cosine",
        prompts=prompts if has_prompts else None,
        prompt=model.get("default_prompt_name") if has_prompts else None,
        include_prompt=pooling.get("include_prompt", True),
    )
    return checkpoint.replace(tensors=tensors, settings=settings)


def _dense_tensors(folder: str) -> Tensors:
    weights = next((x for x in _DENSE_FILES if files.exists(files.join(folder, x.name))), None)
    stored = weights.read(folder) if weights else {}
    if "linear.weight" not in stored:
        raise InputError(f"{folder} lacks a Dense module's weights. Copy or download it again.")
    weight = stored["linear.weight"]
    return {"weight": weight, "bias": stored.get("linear.bias", np.zeros_like(weight[:, 0]))}


def cross_encoder_keys(settings: Settings) -> dict[str, Any]:
    """For `config.json`. Unless told, a `CrossEncoder` puts a lone output through a sigmoid."""
    is_sigmoid = settings.score_activation or settings.problem_type == "multi_label"
    activation = _ACTIVATIONS["sigmoid" if is_sigmoid else "linear"]
    return {"sentence_transformers": {"activation_fn": activation}} if settings.pairs else {}


def split_modules(checkpoint: Checkpoint) -> tuple[Checkpoint, dict[str, bytes]]:
    """Returns the checkpoint without the modules' tensors, and the modules' files.

    These use the spellings that every version of sentence-transformers reads.
    """
    settings, tensors = checkpoint.settings, dict(checkpoint.tensors)
    if settings.head_reads_embedding:  # The head is one more Dense.
        weight, bias = checkpoint.output_tensors(checkpoint.task)
        tensors["dense.0.weight"], tensors["dense.0.bias"] = tensors.pop(weight), tensors.pop(bias)
        head = DenseLayer(len(settings.labels), "linear", settings.normalize)
        settings = settings.replace(dense=(head,), normalize=False)
    elif settings.task != "embedding" or settings == Settings(task="embedding"):
        return checkpoint, {}

    modes = settings.pooling.split("+")
    pooling: dict[str, Any] = {"word_embedding_dimension": checkpoint.config.hidden_size}
    switches = {key: mode in modes for key, mode in _POOLING_SWITCHES.items()}
    pooling |= {"pooling_mode": modes} if modes[1:] else switches
    modules = [
        ("Transformer", {}),
        ("Pooling", pooling | {"include_prompt": settings.include_prompt}),
    ]
    contents = {}
    for index, layer in enumerate(settings.dense):
        if f"dense.{index}.weight" not in tensors:
            raise InputError(
                "This encoder came with a Dense module, whose weights a .keras file of the encoder "
                "alone doesn't hold. Open the original with BertEmbedder.from_pretrained."
            )
        own = {
            f"linear.{leaf}": np.ascontiguousarray(tensors.pop(f"dense.{index}.{leaf}"))
            for leaf in ("weight", "bias")
        }
        modules += [("Normalize", {})] * layer.normalizes_input
        contents[f"{len(modules)}_Dense/model.safetensors"] = safetensors.numpy.save(own)
        config = {
            "in_features": own["linear.weight"].shape[1],
            "out_features": layer.units,
            "bias": True,
            "activation_function": _ACTIVATIONS[layer.activation],
        }
        modules.append(("Dense", config))
    modules += [("Normalize", {})] * settings.normalize
    modules += [(_BAG_OF_WORDS, {})] * settings.bag_of_words

    stored: dict[str, Any] = {
        _MODULES: [
            {
                "idx": index,
                "name": str(index),
                "path": f"{index}_{kind}" if index else "",
                "type": f"sentence_transformers.models.{kind}",
            }
            for index, (kind, _) in enumerate(modules)
        ],
        "sentence_bert_config.json": {
            "max_seq_length": settings.max_seq_length or min(512, checkpoint.config.max_length),
            "do_lower_case": False,  # The tokenizer's own files say so.
        },
        _MODEL_CONFIG: {
            "model_type": "SentenceTransformer",
            "prompts": settings.prompts or {},
            "default_prompt_name": settings.prompt,
            "similarity_fn_name": settings.similarity,
            "truncate_dim": settings.truncate_dim,
        },
    }
    stored |= {f"{i}_{kind}/config.json": x for i, (kind, x) in enumerate(modules) if x}
    contents |= {name: json.dumps(value, indent=2).encode() for name, value in stored.items()}
    return checkpoint.replace(tensors=tensors), contents
