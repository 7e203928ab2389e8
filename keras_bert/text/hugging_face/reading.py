"""Reads the tokenizer files of a Hugging Face folder. `docs/tokenizer.md` lists their keys.

Here and in the files beside this one, `config` is `tokenizer_config.json`, and `backend` is
`tokenizer.json`.
"""

import dataclasses
import os
import re
from typing import TypeVar

from absl import logging

from keras_bert.errors import InputError, at
from keras_bert.io import files
from keras_bert.io.text_files import read_json
from keras_bert.text import tokenizer_json
from keras_bert.text.hugging_face.tokenizer_class import OLDER_FILES, TokenizerClass, find_class
from keras_bert.text.spec import TokenizerSpec
from keras_bert.text.subwords import Unigram
from keras_bert.text.template import MARKER, Matching, SpecialTokens
from keras_bert.text.tokenizer_json import Json, Unsupported

# Every file that a tokenizer is read from.
VOCABULARY_NAMES = ("vocab.txt", "tokenizer.json", *OLDER_FILES)
NAMES = (*VOCABULARY_NAMES, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")

# Settings that are supported with one value only, or unset.
_FIXED_SETTINGS = {
    "truncation_side": "right",
    "padding_side": "right",
    "add_bos_token": True,
    "add_eos_token": True,
    "auto_map": None,
}

# `transformers` writes 1e30 for a tokenizer without a length.
_NO_LENGTH = 10**9

_MAX_TOKENS = 2**24

# An embedding table is often rounded up to suit the hardware, by fewer rows than this.
SPARE_ROWS = 128


Spec = TypeVar("Spec", bound=TokenizerSpec)


def _shown(folder: files.Path) -> str:
    """Returns a folder as messages name it: one in the hub's cache by its model's name."""
    cached = re.search(r"/models--([^/]+)/snapshots/\w+(.*)", os.fspath(folder))
    return cached[1].replace("--", "/") + cached[2] if cached else os.fspath(folder)


def _read_object(folder: files.Path, name: str) -> Json:
    path = files.join(folder, name)
    value = read_json(path) if files.exists(path) else {}
    if not isinstance(value, dict):
        raise InputError(f"{at(path)}: expected a JSON object. Save the tokenizer again.")
    return value


def _switch(config: Json, name: str, default: bool | None) -> bool | None:
    value = config.get(name, default)
    if value not in (None, True, False):
        raise ValueError(f"{name} is neither true nor false")
    return value


def _check_settings(folder: str, config: Json) -> None:
    tokenizer_json.require(config, **_FIXED_SETTINGS)
    unsplit = set(config.get("never_split") or ()) - set(SpecialTokens())
    if unsplit or config.get("do_basic_tokenize") is False:
        logging.warning(
            "%s sets %s, which is ignored here, as it is by the fast tokenizers of transformers. "
            "To keep a word whole, make it an added token.",
            folder,
            "never_split" if unsplit else "do_basic_tokenize=false",
        )


def _max_length(config: Json) -> int | None:
    length = config.get("model_max_length") or config.get("max_len") or _NO_LENGTH
    return int(length) if 0 < length < _NO_LENGTH else None


def _with_wordpiece_settings(
    spec: Spec, config: Json, backend: Json, lowercase: bool | None
) -> Spec:
    steps = {step["type"]: step for step in tokenizer_json.steps(backend, "normalizer")}
    normalizer = steps.get("BertNormalizer", {})
    chinese = _switch(config, "tokenize_chinese_chars", normalizer.get("handle_chinese_chars"))
    stored_lowercase = _switch(config, "do_lower_case", normalizer.get("lowercase"))
    strip_accents = _switch(config, "strip_accents", normalizer.get("strip_accents"))
    if "Lowercase" in steps and not stored_lowercase:  # sentence-transformers' `do_lower_case`.
        stored_lowercase, strip_accents = True, bool(strip_accents)
        logging.warning(
            "%s: texts are lower-cased, as tokenizer.json says. BertTokenizer of transformers 5 "
            "drops that step when it opens the folder, and then differs on texts with capitals.",
            spec.source,
        )
    spec = dataclasses.replace(spec, split_chinese=chinese is not False)
    return spec.with_casing(stored_lowercase if lowercase is None else lowercase, strip_accents)


def _added_by_id(added_tokens_json: Json, config: Json, backend: Json) -> dict[int, Json]:
    """Merges the lists of added tokens that versions of `transformers` wrote. The newer wins."""
    added = {
        **{index: {"content": token} for token, index in added_tokens_json.items()},
        **{token["id"]: token for token in backend.get("added_tokens", [])},
        **{int(index): token for index, token in config.get("added_tokens_decoder", {}).items()},
    }
    if not all(0 <= index < _MAX_TOKENS for index in added):
        raise ValueError("ids don't count up from 0")
    return added


def _named_as_special(config: Json) -> list[Json]:
    """Returns `bos_token` and its like, and the lists of markers under their old and new names."""
    named = [value for key, value in config.items() if key.endswith("_token")]
    for key in (
        "additional_special_tokens",
        "extra_special_tokens",
        "model_specific_special_tokens",
    ):
        listed = config.get(key) or []
        named += listed.values() if isinstance(listed, dict) else listed
    tokens = [token for token in named if token and isinstance(token, str | dict)]
    return [{"content": token} if isinstance(token, str) else token for token in tokens]


def _matching(token: Json, is_named_special: bool) -> Matching:
    special = is_named_special or bool(token.get("special"))
    flags = {name: bool(token[name]) for name in Matching._fields if name in token}
    return (MARKER if special else Matching())._replace(**flags | {"special": special})


def _matching_by_token(
    added: list[Json], named: list[Json], special_tokens: SpecialTokens, config: Json
) -> dict[str, Matching]:
    """Returns how each added token is found in a text, and how the mask is."""
    markers = {token["content"] for token in named}
    matching = {t["content"]: _matching(t, t["content"] in markers) for t in added}
    # Of the five, only the mask is ever looked for, and then as it was typed.
    masks = (t for t in (*reversed(added), *named) if t["content"] == special_tokens.mask)
    mask = _matching(next(masks, {}), True)._replace(normalized=False, single_word=False)
    # MPNet's unknown token is "[UNK]", and its files list an unused "<unk>" too. That is no marker.
    plain_text = {*special_tokens, *(["<unk>"] if special_tokens.cls == "<s>" else [])}
    is_split = config.get("split_special_tokens")
    return {
        token: flags
        for token, flags in matching.items()
        if token not in plain_text and not (is_split and flags.special)
    } | {special_tokens.mask: mask}


def read_tokens(path: files.Path) -> tuple[str, ...]:
    """Returns a token for each line. Only LF ends one: the Chinese vocabulary holds U+2028."""
    content = files.read_bytes(path)
    try:
        lines = content.decode("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        place = at(path, content.count(b"\n", 0, error.start) + 1)
        raise InputError(
            f"{place}: this is not UTF-8 text, or the file is truncated. Save it as UTF-8, or copy "
            "it again."
        ) from None
    if (hole := content.find(bytes(8))) >= 0:
        place = at(path, content.count(b"\n", 0, hole) + 1)
        raise InputError(f"{place}: the file is damaged, as it holds NUL bytes. Copy it again.")
    tokens = [line.strip(" \t\r") for line in lines]
    while tokens and not tokens[-1]:
        tokens.pop()
    if not tokens:
        raise InputError(f"{path} is empty. A vocabulary has one token a line.")
    return tuple(tokens)


def _read_whole_vocab_txt(
    path: str, config: Json, listed: dict[int, str], added: set[int], vocab_size: int
) -> tuple[str, ...]:
    """Reads `vocab.txt`, which may have been edited or added to, but not cut short.

    `listed` holds the tokens of `tokenizer.json`, and `added` the ids of added tokens.
    """
    lines = read_tokens(path)
    # Added tokens are numbered on from the last line, so a gap before them is lost lines.
    whole = max([*listed, *added], default=-1) + 1
    while whole - 1 in added:
        whole -= 1
    if stamp := config.get("keras_bert"):
        whole, listed = stamp["lines"], {stamp["lines"] - 1: stamp["last_line"]}
    is_truncated = len(lines) < whole
    if not files.read_bytes(path).endswith(b"\n"):
        last = listed.get(len(lines) - 1, "")
        is_truncated |= last != lines[-1] and last.startswith(lines[-1])
        is_truncated |= not listed and vocab_size - len({*range(len(lines)), *added}) >= SPARE_ROWS
    if is_truncated:
        raise InputError(
            f"{at(path, len(lines))}: the file is truncated. It ends with {lines[-1]!r}, but the "
            f"files beside it are for {max(whole, vocab_size):,} whole tokens. Copy it again."
        )
    return lines


def _no_vocabulary(folder: files.Path, tokenizer_class: TokenizerClass) -> InputError:
    is_wordpiece = tokenizer_class.model_type == "WordPiece"
    older = "vocab.txt" if is_wordpiece else " with ".join(tokenizer_class.older_files)
    return InputError(
        f"{_shown(folder)} has no tokenizer.json{older and f' or {older}'}, which a "
        f"{tokenizer_class.name} tokenizer is read from. Copy the model's files again, or name its "
        "tokenizer_class in tokenizer_config.json."
    )


def _for_wordpiece(matching: dict[str, Matching]) -> dict[str, Matching]:
    """WordPiece has no token for a space, so stripping one changes no id."""
    for token, flags in matching.items():
        if flags.single_word and flags.normalized:
            raise Unsupported(f"single_word, for the added token {token!r}")
    return {token: flags._replace(lstrip=False, rstrip=False) for token, flags in matching.items()}


def _read_folder(kind: type[Spec], folder: files.Path, lowercase: bool | None) -> Spec:
    older, newer, backend, model_config = (
        _read_object(folder, f"{name}.json")
        for name in ("special_tokens_map", "tokenizer_config", "tokenizer", "config")
    )
    config = older | newer
    tokenizer_class = find_class(config, model_config, backend)
    _check_settings(_shown(folder), config)
    source, vocab_txt = (files.join(folder, name) for name in ("tokenizer.json", "vocab.txt"))
    converted = None if backend else tokenizer_class.convert(folder)
    if converted:
        tokenizer_class, backend, source = converted
    elif not backend and not (
        tokenizer_class.model_type == "WordPiece" and files.exists(vocab_txt)
    ):
        raise _no_vocabulary(folder, tokenizer_class)
    subwords = tokenizer_class.read_subwords(config, backend) if backend else None
    added = _added_by_id(_read_object(folder, "added_tokens.json"), config, backend)

    listed = backend["model"]["vocab"] if backend else {}
    if isinstance(subwords, Unigram):
        tokens = {index: token for index, (token, _) in enumerate(listed)}
    else:
        tokens = {index: token for token, index in listed.items()}
    if subwords is None and files.exists(vocab_txt):
        source, vocab_size = vocab_txt, model_config.get("vocab_size") or 0
        lines = _read_whole_vocab_txt(source, config, tokens, set(added), vocab_size)
        tokens = dict(enumerate(lines))
    tokens |= {index: token["content"] for index, token in added.items()}
    # A token that was in vocab.txt twice leaves a gap in the ids of tokenizer.json.
    if min(tokens) < 0 or max(tokens) >= 2 * len(tokens):
        raise ValueError("ids don't count up from 0")
    special_tokens, template = tokenizer_class.read_special_tokens(config, backend, tokens)
    # A tokenizer that gives no segment ids leaves both texts of a pair in the first segment.
    # The generic class of `transformers` 5 is one, though version 4's was not.
    is_generic_5 = config.get("tokenizer_class") == "TokenizersBackend"
    gives_segments = ["token_type_ids"] * (
        tokenizer_class.name != "DistilBert" and not is_generic_5
    )
    has_segments = (model_config.get("type_vocab_size") or 0) > 1
    if has_segments and "token_type_ids" not in config.get("model_input_names", gives_segments):
        template = dataclasses.replace(template, second_segment_id=0)

    # A marker that has no id yet gets the next one, as in `transformers`. So does DeBERTa's mask,
    # which its SentencePiece model lacks.
    named = _named_as_special(newer) + _named_as_special(older)
    markers = [token for token in named if token["content"] not in special_tokens]
    ids = {token: index for index, token in sorted(tokens.items())}
    lacks_mask = converted and isinstance(subwords, Unigram) and special_tokens.mask not in ids
    for token in [{"content": special_tokens.mask}, *markers] if lacks_mask else markers:
        index = ids.setdefault(token["content"], max(tokens) + 1)
        tokens[index] = added.setdefault(index, token)["content"]
    in_order = [added[index] for index in sorted(added)]
    matching = _matching_by_token(in_order, named, special_tokens, config)
    matching = matching if subwords else _for_wordpiece(matching)

    usual = {special_tokens.mask: MARKER}
    spec = kind(
        tuple(tokens.get(index, "") for index in range(max(tokens) + 1)),
        lowercase=False,
        strip_accents=False,
        added_tokens=tuple(token for token in matching if token != special_tokens.mask),
        matching={t: flags for t, flags in matching.items() if flags != usual.get(t, Matching())},
        special_tokens=special_tokens,
        template=template,
        subwords=subwords,
        max_length=_max_length(config),
        source=_shown(source),
    )
    if subwords:
        return spec.with_casing(lowercase)
    return _with_wordpiece_settings(spec, config, backend, lowercase)


def read_folder(kind: type[Spec], folder: files.Path, lowercase: bool | None) -> Spec:
    """Returns the folder's tokenizer as an instance of `kind`, or says why it can't be used."""
    try:
        return _read_folder(kind, folder, lowercase)
    except InputError:
        raise
    except Unsupported as error:
        raise InputError(
            f"{_shown(folder)}: its tokenizer uses {error}, which is not supported. Choose another "
            "model, or change the tokenizer's files if the model doesn't need it."
        ) from None
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise InputError(
            f"{_shown(folder)}: the tokenizer's JSON files are not as transformers writes them "
            f"({error!r}). Save the tokenizer again."
        ) from None
