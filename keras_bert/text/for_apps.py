"""The tokenizer's files in a TFLite model, for programs that have no TensorFlow.

Three of them let a WordPiece tokenizer in another language give our ids without Unicode tables.
They go beside `vocab.txt`. Each is UTF-8, with LF after each line and a tab between two columns.

`normalization.tsv` says what a character becomes. The first column is a code point or an inclusive
range, in hexadecimal. The second lists the replacement's code points, with `*` for the character
itself. Lines are in ascending order and don't overlap, and a character on no line stays.

    0-8         (nothing: dropped)
    C9          65
    4E00-9FFF   20 * 20

`special_ids.tsv` has a role and an id on each line: `pad`, `unk`, `cls`, `sep`, and any number of
`added` and `marker`. Two more lines give the `separators` between two texts and the
`second_segment_id`, where these are not 1. `test_vectors.tsv` has a text and its ids, without
special tokens, on each line.

To tokenize, cut out the markers, leftmost and longest first. In the rest, replace each character.
Cut out the added tokens, normalised in the same way, as the markers were. Split the rest at U+0020.
Cut each word into its longest pieces from the left, all but the first starting with "##". A word
that can't be cut, or has over 100 code points, is one `unk`. `examples/java/BertTokenizer.java`
does this.
"""

import dataclasses
import itertools
from collections.abc import Iterable

from keras_bert.text import unicode
from keras_bert.text.hugging_face import writing
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import MAX_WORD_CHARACTERS

# Each tries something that a port may get wrong.
_TEST_TEXTS = (
    "",
    "The tokenizer's output isn't unreadable: $3.50, e-mail [SEP]!",
    "Größere Straßen, naïve café, cafe\u0301, İstanbul, ΟΔΟΣ",
    "co\u00adop zero\u200bwidth no\u00a0break\u3000space",
    "他说“你好”然后走了。東京タワーが見える",
    "이 영화는 정말 재미있었다",
    "Привет, мир! مرحبا بالعالم नमस्ते दुनिया",
    "ｆｕｌｌ ﬁt ½ 😀 𠀀𝐀",
    f"{'я' * MAX_WORD_CHARACTERS} {'a' * (MAX_WORD_CHARACTERS + 1)}",
)


def _tsv(rows: Iterable[tuple[object, object]]) -> bytes:
    return "".join(f"{first}\t{second}\n" for first, second in rows).encode()


def _normalization(vocabulary: Vocabulary) -> Iterable[tuple[str, str]]:
    rules = dict.fromkeys(itertools.chain(*unicode.DROPPED), "")
    if vocabulary.split_chinese:
        rules |= dict.fromkeys(itertools.chain(*unicode.CHINESE), "20 * 20")
    for code, text in vocabulary.normalizer.changes.items():
        rules[code] = " ".join("*" if ord(part) == code else f"{ord(part):X}" for part in text)
    # Consecutive code points are all equally far from their places in the sorted list.
    runs = itertools.groupby(enumerate(sorted(rules)), lambda at: (at[1] - at[0], rules[at[1]]))
    for (_, rule), run in runs:
        first, *rest = (code for _, code in run)
        yield (f"{first:X}-{rest[-1]:X}" if rest else f"{first:X}"), rule


def portable_files(tokenizer: BertTokenizer) -> dict[str, bytes]:
    """Returns the three files by name, or none for a tokenizer that they can't describe."""
    vocabulary = tokenizer.vocabulary
    if vocabulary.subwords or any(flags.single_word for flags in vocabulary.matching.values()):
        return {}
    special_ids = [
        ("pad", vocabulary.pad_id),
        ("unk", vocabulary.unk_id),
        ("cls", vocabulary.cls_id),
        ("sep", vocabulary.sep_id),
        *(
            (
                "added" if vocabulary.matching_of(token).normalized else "marker",
                vocabulary.ids[token],
            )
            for token in vocabulary.added_tokens
        ),
        *(item for item in dataclasses.asdict(vocabulary.template).items() if item[1] != 1),
    ]
    tried = dict.fromkeys([*vocabulary.added_tokens[:3], *list(vocabulary.matching)[:3]])
    texts = [*_TEST_TEXTS, *(f"a{' '.join(token.split())}s" for token in tried)]
    ids = (" ".join(map(str, row)) for row in tokenizer.encode(texts).to_list())
    return {
        "normalization.tsv": _tsv(_normalization(vocabulary)),
        "special_ids.tsv": _tsv(special_ids),
        "test_vectors.tsv": _tsv(zip(texts, ids, strict=True)),
    }


def tokenizer_files(vocabulary: Vocabulary, *, keep_mask: bool = False) -> dict[str, bytes]:
    """Returns files by name, from which `Vocabulary.from_files` also gets the vocabulary back.

    `tokenizers` gets our ids from their `tokenizer.json`, with its default options: a typed "[SEP]"
    is ordinary text. With `keep_mask`, it finds the mask in the model's own spelling.
    """
    matched = [*vocabulary.added_tokens, *([vocabulary.special_tokens.mask] if keep_mask else [])]
    matching = {token: vocabulary.matching_of(token)._replace(special=False) for token in matched}
    content = writing.to_bytes(writing.to_json(vocabulary, matching))
    return vocabulary.to_files() | {"tokenizer.json": content}


def files_for_apps(tokenizer: BertTokenizer, *, keep_mask: bool = False) -> dict[str, bytes]:
    return {
        **tokenizer_files(tokenizer.vocabulary, keep_mask=keep_mask),
        **portable_files(tokenizer),
    }
