"""Data augmentation: more texts out of few, for a teacher to label (Tang et al. 2019).

They need not be good sentences: a student learns most where its teacher is of two minds.
"""

import dataclasses
import random
import re
from collections.abc import Sequence

from keras_bert.data.readers.texts import Example

_CHANGED_SHARE = 0.2  # Of a text's words, when masking or swapping.
_LONGEST_WORD = 20  # On average. Over that, spaces don't part the words.
_WORD = re.compile(r"[Ġ▁]?([^\W\d_]{3,})")  # A token, after any mark of a space.
_COMMON_TOKENS = 15_000  # A vocabulary lists the commonest first.
_SHORT_WORD = 3  # Such words mostly carry the grammar.


def augment(rows: Sequence[Example], count: int, seed: int, *, keeps_second: bool) -> list[Example]:
    """Returns up to `count` new rows. `keeps_second` leaves a question with its own context."""
    rng = random.Random(seed)
    seen, made = {(row.text, row.text_pair) for row in rows}, []
    for _ in range(2 * count):
        row, other = rng.choice(rows), rng.choice(rows)
        text, second = row.text, row.text_pair
        way = 0 if second is None or keeps_second else rng.randrange(3)
        if way == 0:
            text = changed(text, other.text, rng)
        elif way == 1:
            second = changed(str(second), str(other.text_pair), rng)
        else:
            second = other.text_pair
        if (text, second) not in seen:
            seen.add((text, second))
            made.append(dataclasses.replace(row, text=text, text_pair=second, label=None))
    return made[:count]


def off_topic(
    rows: Sequence[Example], tokens: Sequence[str], count: int, seed: int
) -> list[Example]:
    """Returns rows in which words of the vocabulary take the place of most longer words.

    They keep the texts' style and lose their topic: "how do i top up" gives "how do i harvest up".
    """
    rng = random.Random(seed)
    words = [match[1] for match in map(_WORD.fullmatch, tokens[:_COMMON_TOKENS]) if match]

    def replaced(text: str, share: float) -> str:
        old = text.split()
        shares = (share if len(word) > _SHORT_WORD else share / 4 for word in old)
        pairs = zip(old, shares, strict=True)
        return " ".join(rng.choice(words) if rng.random() < x else word for word, x in pairs)

    made = []
    for row in rng.choices(rows, k=count if words else 0):
        share = rng.uniform(0.3, 1)
        second = row.text_pair and replaced(row.text_pair, share)
        made.append(
            dataclasses.replace(row, text=replaced(row.text, share), text_pair=second, label=None)
        )
    return made


def changed(text: str, other: str, rng: random.Random) -> str:
    """Masks words out, swaps some for the other text's, or splices the two texts."""
    space = " " if len(text) <= _LONGEST_WORD * len(text.split()) else ""
    words, others = (x.split() if space else list(x) for x in (text, other))
    way = rng.randrange(3)
    if way == 0 or not others:
        words = [word for word in words if rng.random() > _CHANGED_SHARE]
    elif way == 1:
        words = [rng.choice(others) if rng.random() < _CHANGED_SHARE else word for word in words]
    else:
        words = words[: rng.randint(1, len(words) or 1)] + others[rng.randrange(len(others)) :]
    return space.join(words)
