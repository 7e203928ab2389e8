"""Hugging Face `tokenizers` as the reference, and random texts to compare on."""

import json
import random
import re

import tokenizers

from keras_bert.text.template import MARKER, Matching
from keras_bert.text.vocabulary import Vocabulary

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]

_LETTERS = "abcdeAEßσςΣяéÉ\u0301i\u0307你好。가\u1100\u1161\u11a8😀1"
TOKENS = [
    *SPECIAL,
    *_LETTERS,
    *(f"##{letter}" for letter in _LETTERS),
    *"[]-#,“",
    *("ab", "abc", "##bc", "##cd", "##aa", "Ab", "яя", "##яя", "a-b", "你好", "##\u1161\u11a8"),
]
_PARTS = [
    *_LETTERS,
    *"    \t\n\r\x00\x01\x02\x0b\x1f\x7f\x85\xa0\xad\u200b\u2028\u3000\ufeff\ufffd\uffff",
    *"[]-#,“$Z¿İЯ각世\uf900\u2260\U0002b820",
    *("ab", "ABC", "a-b", "[a b]", "[SEP]", "##", "a" * 50, "я" * 50),
]


# Markers are found as typed, so "ABC" is one and "abc" is not.
_WAYS = {"ABC": MARKER, "[a b]": Matching(normalized=False), "Z": MARKER._replace(single_word=True)}
WITH_MARKERS = Vocabulary(
    (*TOKENS, *_WAYS), True, True, added_tokens=("a-b", *_WAYS), matching=_WAYS
)


def random_texts(seed, count):
    """Texts that are dense in what tokenizers get wrong."""
    rng = random.Random(seed)
    return ["".join(rng.choices(_PARTS, k=rng.randrange(20))) for _ in range(count)]


_MORE_PARTS = [
    *_PARTS,
    *"\u0302\u0323\u0334\u0344\u0600\u0958\u0f73\u200d\u2126ﬁ½▁Ġ_ｶﾞ\u0b47\u0b3e",
    *("'s", "'ll", "'S", "12", "...", "\r\n", "     ", " film", " Paris", "ly", "very", "good"),
    *("`", "``", "'", "''", "\u00b4", "\u1e9b", "\u093e", "\U0001e030", "<0x41>", "\n\n"),
    *("<|endoftext|>", "|||EMAIL_ADDRESS|||", "[E1]", "[E2]", "covid", "\U0001611e\U0001611f"),
]
_MORE_PARTS.remove("[SEP]")


def random_texts_for_subwords(seed, count):
    """Likewise for BPE and Unigram, with no special token in them."""
    rng = random.Random(seed)
    return ["".join(rng.choices(_MORE_PARTS, k=rng.randrange(16))) for _ in range(count)]


def peer_json(vocabulary):
    """A `tokenizer.json` in which special tokens are ordinary text."""
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [
                {
                    "id": vocabulary.tokens.index(token),
                    "content": token,
                    **vocabulary.matching_of(token)._asdict(),
                }
                for token in vocabulary.added_tokens
            ],
            "normalizer": {
                "type": "BertNormalizer",
                "clean_text": True,
                "handle_chinese_chars": vocabulary.split_chinese,
                "strip_accents": vocabulary.strip_accents,
                "lowercase": vocabulary.lowercase,
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {token: index for index, token in enumerate(vocabulary.tokens)},
            },
        }
    )


def peer_ids(vocabulary, texts):
    return ids_from_json(peer_json(vocabulary), texts)


def ids_from_json(content, texts):
    """The ids that `tokenizers` gives with a `tokenizer.json`."""
    peer = tokenizers.Tokenizer.from_str(content)
    peer = peer.compile() if hasattr(peer, "compile") else peer  # Version 1 has this step.
    return [list(encoding.ids) for encoding in peer.encode_batch(texts, add_special_tokens=False)]


def differing(texts, ours, theirs):
    """The first few texts with different results, which reads better than a diff of long lists."""
    return [row for row in zip(texts, ours, theirs, strict=True) if row[1] != row[2]][:3]


def real_texts(folder, patterns=("squad/dev-v1.1.json", "xquad/*", "nsmc/*", "wnut17/*")):
    """The paragraphs and questions, reviews and tweets of the public data sets."""
    texts = []
    for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
        content = path.read_text("utf-8")
        if path.suffix == ".json":
            for part in (
                p for article in json.loads(content)["data"] for p in article["paragraphs"]
            ):
                texts += [part["context"], *(question["question"] for question in part["qas"])]
        elif path.parent.name == "nsmc":
            texts += [line.split("\t")[1] for line in content.split("\n")[1:] if line]
        else:
            texts += [re.sub(r"\t.*\n?", " ", tweet) for tweet in re.split(r"\n\t?\n", content)]
    return texts
