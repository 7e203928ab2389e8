"""Writes a vocabulary as the files that `transformers` and `tokenizers` read."""

import json

from keras_bert.text import tokenizer_json
from keras_bert.text.spec import TokenizerSpec
from keras_bert.text.subwords import ByteLevelBpe, Unigram
from keras_bert.text.template import MARKER, Matching, Template
from keras_bert.text.tokenizer_json import Json
from keras_bert.text.wordpiece import CONTINUATION, MAX_WORD_CHARACTERS

# Put before a token, this keeps it from being found: Unicode reserves it for such inner uses.
_HIDDEN = "\ufdd0"


def _post_processor(vocabulary: TokenizerSpec) -> Json | None:
    cls, sep = vocabulary.special_tokens.cls, vocabulary.special_tokens.sep
    if not vocabulary.ids.keys() >= {cls, sep}:
        return None

    def item(word: str, segment: int) -> Json:
        if word in ("$A", "$B"):
            return {"Sequence": {"id": word[1], "type_id": segment}}
        return {"SpecialToken": {"id": word, "type_id": segment}}

    layouts = tokenizer_json.layouts(vocabulary.template, cls, sep)
    template = {
        "type": "TemplateProcessing",
        **{name: [item(*entry) for entry in layout] for name, layout in layouts.items()},
        "special_tokens": {
            token: {"id": token, "ids": [vocabulary.ids[token]], "tokens": [token]}
            for token in (cls, sep)
        },
    }
    model = vocabulary.subwords
    if isinstance(model, ByteLevelBpe) and model.trim_offsets:
        return {"type": "Sequence", "processors": [model.steps_json()["decoder"], template]}
    return template


def _wordpiece_steps(vocabulary: TokenizerSpec) -> Json:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": vocabulary.split_chinese,
            "strip_accents": _accents_setting(vocabulary),
            "lowercase": vocabulary.lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": vocabulary.special_tokens.unk,
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": MAX_WORD_CHARACTERS,
            "vocab": vocabulary.ids,
        },
    }


def _accents_setting(vocabulary: TokenizerSpec) -> bool | None:
    return None if vocabulary.strip_accents == vocabulary.lowercase else vocabulary.strip_accents


def to_json(vocabulary: TokenizerSpec, matched: dict[str, Matching]) -> Json:
    """Returns a `tokenizer.json` that matches only these special and added tokens in a text."""
    model, tokens = vocabulary.subwords, list(vocabulary.tokens)
    entries = {vocabulary.ids[token]: flags for token, flags in matched.items()}
    if isinstance(model, Unigram):
        # Unigram would match "<s>" as it does any piece, and only added tokens have later ids.
        later = range(len(model.scores), len(tokens))
        for index, token in enumerate(tokens):
            if token not in matched and (token in vocabulary.special_tokens or index in later):
                tokens[index] = _HIDDEN + token
        entries = dict.fromkeys(later, MARKER) | entries
    if model is None:
        steps = _wordpiece_steps(vocabulary)
    else:
        sequence = {"type": "Sequence", "normalizers": model.normalizers}
        steps = {"normalizer": sequence if model.normalizers else None, **model.steps_json()}
        steps["model"] = model.model_json(tokens)
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": index, "content": tokens[index], **entries[index]._asdict()}
            for index in sorted(entries)
        ],
        "post_processor": _post_processor(vocabulary),
        **steps,
    }


def to_bytes(content: Json, indent: int | None = None) -> bytes:
    return f"{json.dumps(content, indent=indent, ensure_ascii=False)}\n".encode()


def _wordpiece_config(vocabulary: TokenizerSpec, lines: list[str]) -> Json:
    return {
        **({"tokenizer_class": "BertTokenizer"} if vocabulary.template == Template() else {}),
        "do_lower_case": vocabulary.lowercase,
        "strip_accents": _accents_setting(vocabulary),
        "tokenize_chinese_chars": vocabulary.split_chinese,
        # By this a truncated vocab.txt is told from one that was edited.
        "keras_bert": {"lines": len(lines), "last_line": lines[-1]},
    }


def to_files(vocabulary: TokenizerSpec, max_length: int | None) -> dict[str, bytes]:
    special = [token for token in vocabulary.special_tokens if token in vocabulary.ids]
    added = {t: vocabulary.matching_of(t) for t in (*special, *vocabulary.added_tokens)}
    roles = vocabulary.special_tokens._asdict()
    if vocabulary.subwords or vocabulary.template != Template():  # BERT's own has no such names.
        roles |= {"bos": roles["cls"], "eos": roles["sep"]}
    markers = [token for token in vocabulary.added_tokens if added[token].special]
    config: Json = {
        # A model's own class would put its own steps and template in the place of the file's.
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{
            f"{role}_token": t for role, t in roles.items() if t in added or not vocabulary.subwords
        },
        **({"additional_special_tokens": markers} if markers else {}),
        **({"model_max_length": max_length} if max_length else {}),
        "added_tokens_decoder": {
            vocabulary.ids[token]: {"content": token, **flags._asdict()}
            for token, flags in added.items()
        },
    }
    if vocabulary.template.second_segment_id:
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    stored = {"tokenizer.json": to_bytes(to_json(vocabulary, added))}
    if isinstance(vocabulary.subwords, ByteLevelBpe):
        config["add_prefix_space"] = vocabulary.subwords.add_prefix_space
    elif vocabulary.subwords is None:
        # An added token may hold a line break. Its spelling is in the other two files.
        text = "".join("\n" if "\n" in token else f"{token}\n" for token in vocabulary.tokens)
        stored["vocab.txt"] = text.encode()
        config |= _wordpiece_config(vocabulary, text.rstrip(" \t\r\n").split("\n"))
    return stored | {"tokenizer_config.json": to_bytes(config, indent=2)}
