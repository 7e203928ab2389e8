"""Each word's weight in a classifier's answer, by occlusion (Li et al. 2016).

A weight is how far the answer's log-odds fall when the word is deleted. That asks only for
`predict`, so it is the same for every family and format. The library uses this code too.

A long text is first deleted from in spans, and only the heaviest spans are split further:

    round 1    [the parcel came late] [and I want a refund]
    round 2    [the parcel came late] [and I] [want] [a] [refund]

The words of a span that was never split share its weight evenly.
"""

import bisect
import dataclasses
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .errors import InputError
from .model import Result
from .tags import UNSPACED_PATTERN

_MOST_SINGLE_WORDS = 64  # Up to here, each word is deleted on its own.
_FIRST_SPANS, _SPLIT_SPANS, _PARTS = 16, 4, 4  # So each round costs 16 predictions.
_LEAST_PROBABILITY = 1e-38  # A float32 score can round to 0.
_LEAST_COMPLEMENT = 6e-8  # Or to 1.


class Word(NamedTuple):
    side: int  # 1 in a pair's second text.
    start: int
    end: int


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """Python's `\\w` leaves out the combining marks, which Hindi and Thai have inside words."""
    marks = "".join(x for x in map(chr, range(0x20000)) if unicodedata.category(x)[0] == "M")
    unspaced = UNSPACED_PATTERN.removeprefix("(").removesuffix("+)()")
    letters = rf"(?:(?!{unspaced})\w[{marks}\u200c\u200d\xad]*)+"
    sign = rf"\S[{marks}\U0001f3fb-\U0001f3ff]*"
    return re.compile(rf"{letters}(?:['’]{letters})*|{sign}(?:\u200d{sign})*")


def words_of(text: str, side: int = 0) -> list[Word]:
    """A punctuation mark, an emoji and a character of a script with no spaces are each a word."""
    return [Word(side, *match.span()) for match in _word_pattern().finditer(text)]


def _without(texts: Sequence[str], words: Sequence[Word]) -> list[str]:
    """Deletes a run of words, and a space with it, as BPE would read two."""
    shorter = list(texts)
    for side, group in itertools.groupby(words, lambda word: word.side):
        text, run = texts[side], list(group)
        before, after = text[: run[0].start], text[run[-1].end :]
        if not before.strip():
            after = after.lstrip()
        elif not after[:1].isalnum():
            before = before.rstrip()
        elif before[-1].isalnum() and not re.match(UNSPACED_PATTERN, after):
            before += " "  # Without its hyphen, "card-payment" is still two words.
        shorter[side] = before + after
    return shorter


def _split(span: range, parts: int) -> list[range]:
    cuts = sorted({span.start + len(span) * part // parts for part in range(parts + 1)})
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Explainer:
    """A classifier, and how much of a text it reads."""

    predict: Callable[[list[str], list[str] | None], list[Result]]
    labels: Sequence[str]
    count_tokens: Callable[[str], int]
    room: Callable[[int], int]  # The tokens that one text, or two, may have.
    long_text: str

    def explain(
        self, texts: list[str], seconds: list[str] | None, label: str | None = None
    ) -> list[Result]:
        if label is not None and label not in self.labels:
            raise InputError(f"The model has no label {label!r:.40}. Choose one of its `labels`.")
        rows = zip(*([texts] if seconds is None else [texts, seconds]), strict=True)
        results = self.predict(texts, seconds) if texts else []
        return [
            self._explained(row, self._answer(result) if label is None else label)
            for row, result in zip(rows, results, strict=True)
        ]

    def _answer(self, result: Result) -> str:
        """Of several labels that apply, or of none, it is the likeliest."""
        if "score" in result:
            return self.labels[0]
        return max(result.get("labels") or result["scores"], key=result["scores"].get)

    def _explained(self, texts: Sequence[str], label: str) -> Result:
        words = [words_of(text, side) for side, text in enumerate(texts)]
        read, shorter = list[Word](), list(texts)
        for side, unread in enumerate(self._unread(texts, words)):
            read += words[side][: unread.start] + words[side][unread.stop :]
            shorter = _without(shorter, words[side][unread.start : unread.stop])
        # With the unread words left in, a deletion would also bring one of them into view.
        falls = self._weights(shorter, _moved(read, texts, shorter), label)
        weights = dict(zip(read, falls, strict=True))
        result: Result = {"label": label}
        for name, text, side_words in zip(("words", "pair_words"), texts, words, strict=False):
            result[name] = [
                {"text": text[x.start : x.end], "start": x.start, "end": x.end}
                | {"weight": weights.get(x, 0.0)}
                for x in side_words
            ]
        return result

    def _unread(self, texts: Sequence[str], words: Sequence[Sequence[Word]]) -> list[range]:
        """Returns the words of each text that truncation hides from the model."""
        room, counts = self.room(len(texts)), list(map(self.count_tokens, texts))
        if self.long_text == "windows" or sum(counts) <= room:
            return [range(0)] * len(texts)
        tail = room - room // 4 if self.long_text == "head_tail" else 0
        heads = [room - tail]
        if len(texts) == 2:  # The longer is cut.
            first = min(counts[0], max(room - counts[1], (room + 1) // 2))
            heads = [first, room - first]
        return [self._middle(*side, tail) for side in zip(texts, words, heads, strict=True)]

    def _middle(self, text: str, words: Sequence[Word], head: int, tail: int) -> range:
        """Returns the words that lie neither in the first `head` tokens nor in the last `tail`."""
        count = self.count_tokens
        first = bisect.bisect_right(words, head, key=lambda word: count(text[: word.end]))
        last = len(words)
        if tail:
            last = bisect.bisect_left(words, -tail, first, key=lambda x: -count(text[x.start :]))
        return range(first, last)

    def _weights(self, texts: Sequence[str], words: Sequence[Word], label: str) -> list[float]:
        def log_odds(deleted: Sequence[range]) -> list[float]:
            rows = [_without(texts, words[span.start : span.stop]) for span in deleted]
            firsts, *seconds = map(list, zip(*rows, strict=True))
            return [_log_odds(x, label) for x in self.predict(firsts, next(iter(seconds), None))]

        is_short = len(words) <= _MOST_SINGLE_WORDS
        spans = _split(range(len(words)), max(len(words), 1) if is_short else _FIRST_SPANS)
        whole, *shortened = log_odds([range(0), *spans])
        falls = {span: whole - x for span, x in zip(spans, shortened, strict=True)}
        for _ in range(0 if is_short else math.ceil(math.log(len(words) / _FIRST_SPANS, _PARTS))):
            heaviest = sorted((x for x in falls if len(x) > 1), key=lambda x: -abs(falls[x]))
            spans = [part for span in heaviest[:_SPLIT_SPANS] for part in _split(span, _PARTS)]
            falls = {span: x for span, x in falls.items() if span not in heaviest[:_SPLIT_SPANS]}
            falls |= {span: whole - x for span, x in zip(spans, log_odds(spans), strict=True)}
        in_order = sorted(falls, key=lambda span: span.start)
        return [falls[span] / len(span) for span in in_order for _ in span]


def _moved(read: Sequence[Word], texts: Sequence[str], shorter: Sequence[str]) -> list[Word]:
    """Returns where the words lie, now that a run of others is gone from each text."""
    moved, ends = [], [0] * len(texts)
    for side, start, end in read:
        place = shorter[side].index(texts[side][start:end], ends[side])
        ends[side] = place + end - start
        moved.append(Word(side, place, ends[side]))
    return moved


def _log_odds(result: Result, label: str) -> float:
    """A regression model's number stands in for them."""
    if "score" in result:
        return result["score"]
    scores = result["scores"]
    against = max(1 - scores[label], _LEAST_COMPLEMENT)
    if "label" in result:  # The others' sum is exact where the complement has rounded to 0.
        against = sum(score for other, score in scores.items() if other != label)
    return math.log(max(scores[label], _LEAST_PROBABILITY) / max(against, _LEAST_PROBABILITY))
