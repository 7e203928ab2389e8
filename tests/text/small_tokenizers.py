"""Small tokenizers of each family, in the files that `transformers` writes for them."""

import base64
import collections
import functools
import itertools
import json
import math
from pathlib import Path

from tests.support import TOKENS

KINDS = ["roberta", "modernbert", "xlm-roberta", "mpnet", "albert", "mmbert", "deberta-v3"]

WORDS = [token for token in TOKENS if token[0] not in "[#"] + ["Paris", "Rome", "Oslo"]
ANGLED = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
SQUARE = {role: f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
ROBERTA_PROCESSING = {
    **BYTE_LEVEL,
    "type": "RobertaProcessing",
    "cls": ["<s>", 0],
    "sep": ["</s>", 2],
}


def _added(index, content, special=True, **flags):
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip"], False)
    entry = {"id": index, "content": content, **unset, "normalized": not special}
    return entry | {"special": special, **flags}


def _specials(tokens, roles):
    return [_added(tokens.index(t), t, lstrip=role == "mask") for role, t in roles.items()]


def _template(tokens, cls, sep, separators, second_segment_id=0):
    def items(*words, type_id=0):
        return [
            {"Sequence" if word in "AB" else "SpecialToken": {"id": word, "type_id": type_id}}
            for word in words
        ]

    return {
        "type": "TemplateProcessing",
        "single": items(cls, "A", sep),
        "pair": items(cls, "A", *[sep] * separators) + items("B", sep, type_id=second_segment_id),
        "special_tokens": {
            t: {"id": t, "ids": [tokens.index(t)], "tokens": [t]} for t in (cls, sep)
        },
    }


def _learn_bpe(spell=None):
    """Returns tokens and merges, by which each of `WORDS` after a space is one token."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    shifted = [byte for byte in range(256) if byte not in printable]
    letter = {b: chr(b) for b in printable} | {b: chr(256 + i) for i, b in enumerate(shifted)}
    texts = [*(f" {word}" for word in WORDS), "ly", "'s", "é", "\n\n", "..", "12"]
    spell = spell or (lambda text: [letter[byte] for byte in text.encode()])
    words, merges = list(map(spell, texts)), []
    while counts := collections.Counter(p for word in words for p in itertools.pairwise(word)):
        left, right = counts.most_common(1)[0][0]
        merges.append([left, right])
        spaced = (f" {'  '.join(word)} " for word in words)
        words = [text.replace(f" {left}  {right} ", f" {left}{right} ").split() for text in spaced]
    return list(dict.fromkeys([*letter.values(), *map("".join, merges)])), merges


def _bpe_steps(tokens, merges):
    vocab = {token: index for index, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    return {"pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL, "model": model}


def _roberta():
    learnt, merges = _learn_bpe()
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *learnt, "<mask>"]
    steps = {"added_tokens": _specials(tokens, ANGLED), "post_processor": ROBERTA_PROCESSING}
    return "RobertaTokenizer", ANGLED, steps | _bpe_steps(tokens, merges)


def _modernbert():
    learnt, merges = _learn_bpe()
    plain = ["    ", "   ", "  ", "|||EMAIL_ADDRESS|||"]
    tokens = [*learnt, *plain, "<|endoftext|>", *SQUARE.values()]
    added = [_added(tokens.index(t), t, t not in plain) for t in (*plain, "<|endoftext|>")]
    steps = {
        "added_tokens": added + _specials(tokens, SQUARE),
        "normalizer": {"type": "NFC"},
        "post_processor": _template(tokens, "[CLS]", "[SEP]", 1),
    }
    return "PreTrainedTokenizerFast", SQUARE, steps | _bpe_steps(tokens[: -len(SQUARE)], merges)


def mmbert_steps(pieces, merges):
    """mmBERT's layout, which is Gemma 2's: a tab stands in the place of "<0x09>"."""
    roles = {"pad": "<pad>", "sep": "<eos>", "cls": "<bos>", "unk": "<unk>", "mask": "<mask>"}
    plain = ["<unused0>", "\n", "\n\n", "▁▁", "<td>"]
    fallback = ["\t" if byte == 9 else f"<0x{byte:02X}>" for byte in range(256)]
    tokens = list(dict.fromkeys([*roles.values(), *plain, *fallback, *pieces]))
    vocab = {token: index for index, token in enumerate(tokens)}
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    added = [_added(vocab[token], token, False, normalized=False) for token in plain]
    return roles, {
        "added_tokens": _specials(tokens, roles) + added,
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": METASPACE,
        "post_processor": _template(tokens, "<bos>", "<eos>", 1),
        "model": {"type": "BPE", **options, "vocab": vocab, "merges": merges},
    }


def _mmbert():
    _, merges = _learn_bpe(lambda text: list(text.replace(" ", "▁").replace("\n", "")))
    letters = ["▁", *map(chr, range(33, 127)), *"“”你好éя가"]
    return "PreTrainedTokenizerFast", *mmbert_steps([*letters, *map("".join, merges)], merges)


def _parts_of_words():
    """Returns single characters, and the pieces of two and three that `WORDS` are made of."""
    parts = [word[at : at + size] for size in (2, 3) for word in WORDS for at in range(len(word))]
    return list(dict.fromkeys([*map(chr, range(33, 127)), *"“”你好éя가", *parts, "ly", ".."]))


def _charsmap():
    import sentencepiece
    from sentencepiece import sentencepiece_model_pb2

    rules = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_model_proto()
    charsmap = sentencepiece_model_pb2.ModelProto.FromString(rules).normalizer_spec
    encoded = base64.b64encode(charsmap.precompiled_charsmap).decode()
    return {"type": "Precompiled", "precompiled_charsmap": encoded}


def _scored_pieces(spell=str):
    starts = [f"▁{word}" for word in (*WORDS, *"abcdefghijklmnopqrstuvwxyz")]
    pieces = dict.fromkeys(map(spell, ["▁", *starts, *_parts_of_words()]))
    # Sixty-fourths add up exactly, so that even a tie has one right answer.
    return [(piece, round(-64 * math.log(rank + 20)) / 64) for rank, piece in enumerate(pieces)]


def _unigram_steps(before, pieces, after, roles, *normalizers):
    """`before` and `after` are the special tokens on either side of the pieces."""
    vocab = [*((token, 0.0) for token in before), *pieces, *((token, 0.0) for token in after)]
    tokens = [token for token, _ in vocab]
    layout = (2, 0) if roles is ANGLED else (1, 1)
    return {
        "added_tokens": _specials(tokens, roles),
        "normalizer": {"type": "Sequence", "normalizers": list(normalizers)},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE],
        },
        "post_processor": _template(tokens, roles["cls"], roles["sep"], *layout),
        "decoder": METASPACE,
        "model": {"type": "Unigram", "unk_id": tokens.index(roles["unk"]), "vocab": vocab},
    }


def _xlm_roberta():
    before = ["<s>", "<pad>", "</s>", "<unk>"]
    steps = _unigram_steps(before, _scored_pieces(), ["<mask>"], ANGLED)
    return "XLMRobertaTokenizer", ANGLED, steps | {"normalizer": _charsmap()}


def _albert():
    roles = SQUARE | {"pad": "<pad>", "unk": "<unk>"}
    normalizers = [
        *({"type": "Replace", "pattern": {"String": x}, "content": '"'} for x in ("``", "''")),
        *({"type": kind} for kind in ("NFKD", "StripAccents", "Lowercase")),
        _charsmap(),
    ]
    before, pieces = ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"], _scored_pieces(str.lower)
    return "AlbertTokenizer", roles, _unigram_steps(before, pieces, [], roles, *normalizers)


def _deberta():
    """Its mask is an added token, after the last piece."""
    normalizers = [
        _charsmap(),
        {"type": "Strip", "strip_left": False, "strip_right": True},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
    ]
    before = ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]
    steps = _unigram_steps(before, _scored_pieces(), ["[MASK]"], SQUARE, *normalizers)
    steps["model"]["vocab"].pop()
    return "DebertaV2Tokenizer", SQUARE, steps | {"pre_tokenizer": METASPACE}


def _mpnet():
    parts = [part.lower() for part in _parts_of_words()]
    pieces = [*TOKENS, *(part for part in parts if len(part) == 1), *(f"##{p}" for p in parts)]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *dict.fromkeys(pieces), "<mask>"]
    roles = ANGLED | {"unk": "[UNK]"}
    switches = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    steps = {
        "added_tokens": [*_specials(tokens, roles), _added(3, "<unk>")],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **switches},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": ROBERTA_PROCESSING,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate(tokens)},
        },
    }
    return "MPNetTokenizer", roles, steps


@functools.cache
def contents(kind):
    """Returns the files of one of `KINDS`, as bytes by name."""
    build = dict(
        zip(
            KINDS,
            (_roberta, _modernbert, _xlm_roberta, _mpnet, _albert, _mmbert, _deberta),
            strict=True,
        )
    )[kind]
    class_name, roles, steps = build()
    steps["added_tokens"].sort(key=lambda token: token["id"])
    found = {
        "tokenizer.json": {"version": "1.0", "normalizer": None, **steps},
        "tokenizer_config.json": {
            "tokenizer_class": class_name,
            **{f"{role}_token": token for role, token in roles.items()},
        },
    }
    return {name: json.dumps(content).encode() for name, content in found.items()}


def _with_prefix_space(backend):
    for stage in ("pre_tokenizer", "post_processor"):
        backend[stage]["add_prefix_space"] = True


def _with_merges_that_no_training_gave(backend):
    """The word "XYZ" becomes "XY" and "Z", though the token "XYZ" exists."""
    backend["added_tokens"][-1]["id"] += 4
    backend["model"]["merges"] += [["X", "Y"], ["Y", "Z"], ["X", "YZ"], ["A", "B"]]
    tokens = [*list(backend["model"]["vocab"])[:-1], "XY", "YZ", "XYZ", "AB", "<mask>"]
    backend["model"]["vocab"] = {token: index for index, token in enumerate(tokens)}


def _with_spaces_kept(backend):
    """As version 4 of `transformers` converts a SentencePiece model."""
    strip = {"type": "Strip", "strip_left": False, "strip_right": True}
    replace = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"}
    steps = [backend["normalizer"], strip, replace]
    backend["normalizer"] = {"type": "Sequence", "normalizers": steps}
    backend["pre_tokenizer"] = METASPACE


def _with_added_tokens(backend):
    first = backend["added_tokens"][-1]["id"] + 1
    backend["added_tokens"] += [
        _added(first, "[E1]", lstrip=True),
        _added(first + 1, "[E2]", rstrip=True),
        _added(first + 2, "covid", False, single_word=True, lstrip=True),
        _added(first + 3, "e\u0301a", False),
    ]


def _with_normalizer(kind):
    return lambda backend: backend.update(normalizer={"type": kind})


def _with_byte_fallback(backend):
    backend["model"]["byte_fallback"] = True
    backend["model"]["vocab"] += [[f"<0x{byte:02X}>", -1000.0] for byte in range(256)]


def _without_a_charsmap(backend):
    """As version 5 of `transformers` builds DeBERTa's steps when it has none."""
    replace = {"type": "Replace", "pattern": {"Regex": r"\s{2,}|[\n\r\t]"}, "content": " "}
    steps = backend["normalizer"]["normalizers"]
    steps[:] = [replace, {"type": "NFC"}, steps[1]]


VARIANTS = {
    "no charsmap": ("deberta-v3", _without_a_charsmap),
    "unigram, byte fallback": ("xlm-roberta", _with_byte_fallback),
    **{form: ("roberta", _with_normalizer(form)) for form in ("NFD", "NFKC", "NFKD")},
    "prefix space": ("roberta", _with_prefix_space),
    "odd merges": ("roberta", _with_merges_that_no_training_gave),
    "bpe, added": ("roberta", _with_added_tokens),
    "spaces kept": ("xlm-roberta", _with_spaces_kept),
    "unigram, added": ("xlm-roberta", _with_added_tokens),
}


def variant(name):
    """Returns the files of one of `KINDS`, or of `VARIANTS`, whose class runs them as they are."""
    if name in KINDS:
        return contents(name)
    kind, change = VARIANTS[name]
    backend = json.loads(contents(kind)["tokenizer.json"])
    change(backend)
    return configured(kind, tokenizer_class="PreTrainedTokenizerFast") | {
        "tokenizer.json": json.dumps(backend).encode()
    }


def configured(kind, **settings):
    """Returns the files of one of `KINDS`, with more settings in `tokenizer_config.json`."""
    config = json.loads(contents(kind)["tokenizer_config.json"]) | settings
    return contents(kind) | {"tokenizer_config.json": json.dumps(config).encode()}


def write(kind, folder):
    """Writes the tokenizer of one of `KINDS` into `folder`, and returns the folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in contents(kind).items():
        (Path(folder) / name).write_bytes(content)
    return folder
