"""Reads the steps of a `tokenizer.json`, as `tokenizers` wrote it before version 1.0 and since."""

import base64
import functools
import re
from typing import Any

import numpy as np

from keras_bert.text.template import Template
from keras_bert.text.wordpiece import CONTINUATION, MAX_WORD_CHARACTERS

Json = dict[str, Any]

# The regular expressions that a `Replace` may have.
SPACE_RUNS = " {2,}"
WHITE_SPACE_RUNS = r"\s{2,}|[\n\r\t]"


class Unsupported(Exception):
    """Names a step or a setting that we don't implement."""


def steps(backend: Json, stage: str) -> list[Json]:
    """Returns a stage's steps, however many sequences they are wrapped in."""

    def flat(step: Json | None) -> list[Json]:
        if step and step["type"] == "Sequence":
            inner = next(value for value in step.values() if isinstance(value, list))
            return [leaf for part in inner for leaf in flat(part)]
        return [step] if step else []

    return flat(backend.get(stage))


def require(step: Json, **values: Any) -> None:
    """Refuses a step that sets one of these keys to another value. `None` stands for unset."""
    for key, value in values.items():
        if step.get(key) not in (None, value):
            raise Unsupported(f"{key}={step[key]!r}")


def pattern(step: Json) -> str | None:
    """Returns a step's regular expression."""
    regex = step["pattern"].get("Regex")
    return regex["pattern"] if isinstance(regex, dict) else regex


def model_type(backend: Json) -> str:
    """Returns "WordPiece", "BPE" or "Unigram". Old files don't name it, but their keys tell."""
    model = backend["model"]
    by_keys = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    return model.get("type", by_keys)


def check_sides(backend: Json) -> None:
    for stage in ("truncation", "padding"):
        if (backend.get(stage) or {}).get("direction", "Right") != "Right":
            raise Unsupported(f"{stage} on the left")


def replace_step(kind: str, pattern: str, content: str) -> Json:
    """Returns a normalizer that replaces a "String" or a "Regex"."""
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _read_normalizer(step: Json) -> Json:
    """Returns a step with the keys that matter and no others."""
    match step:
        case {"type": "NFC" | "NFD" | "NFKC" | "NFKD" | "Lowercase" | "StripAccents" as kind}:
            return {"type": kind}
        case {"type": "Precompiled", "precompiled_charsmap": charsmap}:
            read_charsmap(charsmap)  # A damaged one is refused now.
            return {"type": "Precompiled", "precompiled_charsmap": charsmap}
        case {"type": "Strip"}:
            return {key: step[key] for key in ("type", "strip_left", "strip_right")}
        case {"type": "Replace", "content": content} if len(content) == 1:
            if (regex := pattern(step)) in (SPACE_RUNS, WHITE_SPACE_RUNS):
                return replace_step("Regex", regex, content)
            if re.fullmatch(r"(.)\1?", string := step["pattern"].get("String", "")):
                return replace_step("String", string, content)
    raise Unsupported(f"the normalizer {step['type']} {step.get('pattern', '')}".strip())


def read_normalizers(backend: Json) -> tuple[Json, ...]:
    """Returns the steps before BPE or Unigram. A `Precompiled` without a table is left out."""
    stored = steps(backend, "normalizer")
    return tuple(_read_normalizer(x) for x in stored if x.get("precompiled_charsmap", True))


def check_wordpiece(backend: Json, *, is_complete: bool) -> None:
    """Refuses all but BERT's steps. Unless `is_complete`, the tokenizer's class supplies them."""
    model = backend["model"]
    require(model, continuing_subword_prefix=CONTINUATION)
    require(model, max_input_chars_per_word=MAX_WORD_CHARACTERS)
    if extra := steps(backend, "piece_normalizer"):
        raise Unsupported(f"the piece_normalizer {extra[0]['type']}")
    for stage, expected in ("normalizer", "BertNormalizer"), ("pre_tokenizer", "BertPreTokenizer"):
        for step in steps(backend, stage):
            if step["type"] != expected and (stage, step["type"]) != ("normalizer", "Lowercase"):
                raise Unsupported(f"the {stage} {step['type']}")
            require(step, clean_text=True)
        if is_complete and expected not in (step["type"] for step in steps(backend, stage)):
            raise Unsupported(f"no {stage} {expected}")


def _layout(processor: Json, name: str, tokens: dict[int, str]) -> list[tuple[str, int]]:
    """Returns a template's tokens, with "$A" and "$B" for the texts, and their segment ids."""
    layout = []
    for item in processor[name]:
        if "Sequence" in item:
            item = {"seq": item["Sequence"]["id"], **item["Sequence"]}
        elif "SpecialToken" in item:
            item = processor["special_tokens"][item["SpecialToken"]["id"]] | item["SpecialToken"]
        words = [f"${item['seq']}"] if "seq" in item else [tokens[index] for index in item["ids"]]
        layout += [(word, item.get("type_id", 0)) for word in words]
    return layout


def layouts(template: Template, cls: str, sep: str) -> dict[str, list[tuple[str, int]]]:
    """Returns the tokens and segment ids of `template`, for one text and for two."""
    first, second = [(cls, 0), ("$A", 0)], template.second_segment_id
    return {
        "single": [*first, (sep, 0)],
        "pair": [*first, *[(sep, 0)] * template.separators, ("$B", second), (sep, second)],
    }


def read_template(backend: Json, tokens: dict[int, str]) -> tuple[Template, dict[str, str]]:
    """Returns a post-processor's template, and its `cls` and `sep`."""
    processors = [step for step in steps(backend, "post_processor") if step["type"] != "ByteLevel"]
    kind = " and ".join(step["type"] for step in processors) or "ByteLevel"
    if kind in ("BertProcessing", "RobertaProcessing"):
        template = Template() if kind == "BertProcessing" else Template(2, second_segment_id=0)
        return template, {role: processors[0][role][0] for role in ("cls", "sep")}
    if kind != "TemplateProcessing":
        raise Unsupported(f"the post_processor {kind}")
    stored = {name: _layout(processors[0], name, tokens) for name in ("single", "pair")}
    (cls, _), *_, (sep, second_segment_id) = stored["pair"]
    template = Template(len(stored["pair"]) - 4, second_segment_id)
    for name, expected in layouts(template, cls, sep).items():
        if stored[name] != expected or template.separators < 1:
            spelt = " ".join(f"{word}:{segment}" for word, segment in stored[name])
            raise Unsupported(f"the post_processor's template {spelt!r}")
    return template, {"cls": cls, "sep": sep}


# `tokenizers` looks up nothing longer.
MAX_GRAPHEME_BYTES = 5


@functools.lru_cache(maxsize=2)
def read_charsmap(charsmap: str) -> dict[str, str]:
    """Returns the entries of up to `MAX_GRAPHEME_BYTES` in SentencePiece's table of replacements.

    The table, in base 64, is the size of a trie in four bytes, the trie as a double array (of the
    library Darts-clone), and the replacements, each ended by a zero byte.
    """
    content = base64.b64decode(charsmap)
    end = 4 + int.from_bytes(content[:4], "little")
    units, replacements = np.frombuffer(content[4:end], "<u4").astype(np.int64), content[end:]
    # A node's child for a byte is at `bases[node] ^ byte`, if the label there is that byte.
    bases = np.arange(len(units)) ^ ((units >> 10) << ((units & 0x200) >> 6))
    labels, has_value = units & 0x800000FF, (units & 0x100) > 0
    following = np.arange(1, 256)

    entries, nodes, keys = {}, np.array([0]), [b""]
    for _ in range(MAX_GRAPHEME_BYTES):
        children = bases[nodes, None] ^ following  # [nodes, bytes]
        parents, columns = np.nonzero(labels[children] == following)
        nodes = children[parents, columns]
        keys = [
            keys[p] + bytes([byte]) for p, byte in zip(parents, following[columns], strict=True)
        ]
        for index in np.flatnonzero(has_value[nodes]):
            start = units[bases[nodes[index]]] & 0x7FFFFFFF
            replacement = replacements[start : replacements.index(b"\0", start)]
            entries[keys[index].decode()] = replacement.decode()
    return entries
