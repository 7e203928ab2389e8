"""The vocabulary of a stored model, in whichever format that is."""

import contextlib
import dataclasses
import json

from absl import logging

from keras_bert.errors import InputError
from keras_bert.io import files, presets
from keras_bert.io.sources import find_model
from keras_bert.text.hugging_face import reading
from keras_bert.text.hugging_face.reading import read_tokens
from keras_bert.text.template import SpecialTokens
from keras_bert.text.vocabulary import Vocabulary, has_vocabulary

_PRESET_WORDPIECES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
# For KerasHub's other tokenizers: the class in `transformers`, and which asset each file is.
_SENTENCEPIECE = {"vocabulary.spm": "vocabulary.spm"}
_PRESET_SUBWORDS = {
    "RobertaTokenizer": (
        "RobertaTokenizer",
        {"vocab.json": "vocabulary.json", "merges.txt": "merges.txt"},
    ),
    "XLMRobertaTokenizer": ("XLMRobertaTokenizer", _SENTENCEPIECE),
    "AlbertTokenizer": ("AlbertTokenizer", _SENTENCEPIECE),
    "DebertaV3Tokenizer": ("DebertaV2Tokenizer", _SENTENCEPIECE),
}
# Both libraries build their tokenizers from tensorflow-text's steps, which aren't quite Google's.
_AS_GOOGLE = (
    "%s: texts are tokenized as in Google's BERT. %s gives some texts outside ASCII other ids, as "
    "those with no-break spaces, invisible characters or words of over 100 bytes.%s Compare the "
    "ids of your own texts: docs/migrating.md shows how."
)
_RESPELLING = " It also respells ß, ™, …, ligatures and full-width letters and punctuation."


def read_vocabulary(name: files.Path, *, lowercase: bool | None = None) -> Vocabulary:
    """Reads a model's vocabulary, without its weights."""
    vocabulary = stored_vocabulary(find_model(name)[0], lowercase)
    if vocabulary is None:
        raise InputError(f"{name} has no vocab.txt or tokenizer.json. Name a folder that has one.")
    return vocabulary


def write_vocabulary(vocabulary: Vocabulary, folder: files.Path, max_length: int | None) -> None:
    """Writes its files, unless another tokenizer's would stay beside them and change its ids."""
    new = vocabulary.to_files(max_length=max_length)
    names = sorted(set(files.list_folder(folder)).intersection(reading.NAMES) - new.keys())
    staying = {name: files.read_bytes(files.join(folder, name)) for name in names}
    if staying and Vocabulary.from_files(staying | new) != Vocabulary.from_files(new):
        raise InputError(
            f"{folder} holds {' and '.join(names)} of another tokenizer, which would be read with "
            "this one. Choose another folder, or remove those files."
        )
    files.write_all(folder, new)


def stored_vocabulary(folder: str, lowercase: bool | None) -> Vocabulary | None:
    """Returns the vocabulary in a model's folder, if there is one."""
    if presets.is_preset(folder):
        return _of_preset(folder, lowercase)
    if has_vocabulary(folder):
        return Vocabulary.from_folder(folder, lowercase=lowercase)
    return _of_tf_hub(folder, lowercase)


def _of_tf_hub(folder: str, lowercase: bool | None) -> Vocabulary | None:
    """A SavedModel of TF Hub has its vocabulary as an asset, and its casing as a variable."""
    path, prefix = files.join(folder, "assets/vocab.txt"), files.join(folder, "variables/variables")
    if not files.exists(path):
        return None
    import tensorflow as tf

    if lowercase is None:
        with contextlib.suppress(tf.errors.NotFoundError):
            key = "do_lower_case/.ATTRIBUTES/VARIABLE_VALUE"
            lowercase = bool(tf.compat.v1.train.NewCheckpointReader(prefix).get_tensor(key))
    vocabulary = Vocabulary.from_file(path, lowercase=lowercase)
    respelling = _RESPELLING * vocabulary.lowercase
    logging.warning(_AS_GOOGLE, folder, "TF Hub's preprocessing model", respelling)
    return vocabulary


def _of_preset(folder: str, lowercase: bool | None) -> Vocabulary | None:
    """Reads the tokenizer of a KerasHub preset, if it has one."""
    assets = files.join(folder, "assets/tokenizer")
    with presets.reporting_damage(folder):
        kind, stored = presets.stored_object(folder, "tokenizer.json")
        if not kind:
            return None
        if presets.stored_object(folder, "preprocessor.json")[1].get("truncate") == "waterfall":
            logging.warning(
                "%s cuts a long pair by `waterfall`. Here its longer text is cut first.", folder
            )
        if stored.get("special_tokens_in_strings"):
            message = "%s sets special_tokens_in_strings. Here a typed [SEP] is ordinary text."
            logging.warning(message, folder)
        if kind in _PRESET_SUBWORDS:
            class_name, names = _PRESET_SUBWORDS[kind]
            contents = {k: files.read_bytes(files.join(assets, x)) for k, x in names.items()}
            config = {"tokenizer_class": class_name} | {
                key: stored[key] for key in stored.keys() & {"add_prefix_space"}
            }
            contents["tokenizer_config.json"] = json.dumps(config).encode()
            vocabulary = dataclasses.replace(Vocabulary.from_files(contents), source=assets)
        elif kind in _PRESET_WORDPIECES and stored.get("suffix_indicator", "##") == "##":
            ours = presets.read_extras(folder).get("vocabulary", {})
            if not ours:
                logging.warning(_AS_GOOGLE, folder, "KerasHub", _RESPELLING * stored["lowercase"])
            vocabulary = Vocabulary(
                read_tokens(path := files.join(assets, "vocabulary.txt")),
                lowercase=stored["lowercase"],
                strip_accents=stored["strip_accents"],
                split_chinese=ours.get("split_chinese", True),
                added_tokens=tuple(ours.get("added_tokens", ())),
                special_tokens=SpecialTokens(unk=stored["oov_token"]),
                source=path,
            )
        else:
            raise InputError(
                f"{folder}: its {kind} is not the standard tokenizer of a family that keras-bert "
                "has. Choose another model."
            )
    is_as_stored = lowercase in (None, vocabulary.lowercase)
    return vocabulary if is_as_stored else vocabulary.with_casing(lowercase)
