"""Tagged sentences, their entities, and how their words line up with the parts that a tagger reads.

A tagger cuts a text at spaces and punctuation, so a word of the data may be several parts:

    words   paid  $566.29            tags   O  B-SUM
    parts   paid  $ 566 . 29         tags   O  B-SUM I-SUM I-SUM I-SUM
"""

import bisect
import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from keras_bert.data.tables.sources import Source
from keras_bert.data.tables.table import place_of
from keras_bert.lite.tags import CONTINUED, UNSPACED_PATTERN, position_of, span_tags, split_tags

_UNSPACED = re.compile(UNSPACED_PATTERN)


class Entity(NamedTuple):
    """The words, or the characters, `start:end` of a sentence."""

    type: str
    start: int
    end: int


@dataclasses.dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    tags: tuple[str, ...] | None
    line: int
    id: str | None = None
    source: Source = dataclasses.field(default="", compare=False)  # The one table that holds it.
    original: str | None = None  # The text that the words come from, if the data has it.
    sheet_row: int | None = dataclasses.field(default=None, compare=False)
    always_spaced: bool = False  # For a model that learnt every language with spaces.

    @property
    def place(self) -> str:
        return place_of(self.source, self.line, self.sheet_row)

    @property
    def text(self) -> str:
        if self.original is not None:
            return self.original
        return " ".join(self.words) if self.always_spaced else join_words(self.words)

    def word_spans(self) -> Iterator[tuple[int, int]]:
        text, end = self.text, 0
        for word in self.words:
            start = text.index(word, end)
            end = start + len(word)
            yield start, end


def join_words(words: Sequence[str]) -> str:
    """Joins words as their language writes them.

    Japanese, Chinese and Thai get a space only between two foreign words, and none at all if the
    data has a character a line.

    >>> join_words(["New", "York", "に", "いた"])
    'New Yorkにいた'
    """
    spaced = " ".join(words)
    if spaced.isascii() or 3 * sum(bool(_UNSPACED.search(word)) for word in words) < len(words):
        return spaced
    if all(len(word) == 1 for word in words):
        return "".join(words)
    edges = (left[-1:] + right[:1] for left, right in itertools.pairwise(words))
    gaps = [" " if edge.isalnum() and not _UNSPACED.search(edge) else "" for edge in edges]
    return "".join(word + gap for word, gap in zip(words, [*gaps, ""], strict=True))


def spans(tags: Iterable[tuple[str, str]]) -> list[Entity]:
    """Returns the entities of a sentence whose tags are split into position and type."""
    entities: list[Entity] = []
    is_open = False
    for index, (position, kind) in enumerate(tags):
        if is_open and position in "IE" and kind == entities[-1].type:
            entities[-1] = Entity(kind, entities[-1].start, index + 1)
        elif position != "O":
            entities.append(Entity(kind, index, index + 1))
        is_open = position in "BI"
    return entities


def entities(tags: Sequence[str]) -> list[Entity]:
    """Returns a sentence's entities. An `I-` tag that continues nothing starts one."""
    return spans(split_tags(tags))


def is_one_part(word: str) -> bool:
    """Whether these characters are one part, whatever the tokenizer."""
    has_only_letters = all(unicodedata.category(x)[0] in "LMN" for x in word)
    return len(word) < 2 or (has_only_letters and not _UNSPACED.search(word))


def tags_of_parts(tag: str, count: int, labels: Collection[str]) -> list[str]:
    """Returns tags for the `count` parts of one word, such that they form the word's entity.

    They are spelled as `labels` are, and may not be among them yet. For `566 . 29`:

        B-X: B-X I-X I-X    S-X: B-X I-X E-X    NUM: NUM ##NUM ##NUM
    """
    matches = span_tags(frozenset([*labels, tag]))
    if (match := matches.get(tag)) is None:
        later = CONTINUED + tag.removeprefix(CONTINUED)
        repeats = split_tags([tag, *labels])[0][0] in "OI" and later not in labels
        return [tag, *[tag if repeats else later] * (count - 1)][:count]
    if count < 2:
        return [tag] * count

    def with_letter(letter: str) -> str:
        start, end = match.span("letter")
        return tag[:start] + (letter if match["letter"].isupper() else letter.lower()) + tag[end:]

    letters = {other["letter"].upper() for other in matches.values()}
    inside = with_letter("M" if "M" in letters and "I" not in letters else "I")
    end = with_letter("L" if letters & {"L", "U"} and "E" not in letters else "E")
    first = with_letter("B") if position_of(match) in "BS" else inside
    return [first, *[inside] * (count - 2), end if position_of(match) in "ES" else inside]


def labels_of(sentences: Sequence[Sentence]) -> tuple[str, ...]:
    """Returns the sentences' tags, and those that the later parts of their words need."""
    from keras_bert.checkpoints.heads import in_usual_order  # `predict` needn't wait for it.

    pairs = {pair for s in sentences for pair in zip(s.words, s.tags or (), strict=True)}
    tags = {tag for _, tag in pairs}
    cut = {tag for word, tag in pairs if not is_one_part(word)}
    return in_usual_order(tags.union(*(tags_of_parts(tag, 3, tags) for tag in cut)))


class Parts(NamedTuple):
    """Where in its text each part of one sentence starts and ends. A part gets one tag."""

    starts: Sequence[int]
    ends: Sequence[int]

    def overlapping(self, start: int, end: int) -> range:
        return range(bisect.bisect_right(self.ends, start), bisect.bisect_left(self.starts, end))


class Scheme:
    """Carries tags from words to parts and back, in the spelling of a model's labels."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.ids: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
        self.meanings = dict(zip(labels, split_tags(labels), strict=True))
        self.outside = next((tag for tag in labels if self.meanings[tag][0] == "O"), "O")
        self.spread = functools.cache(lambda tag, count: tags_of_parts(tag, count, labels))
        # A word that ends its entity has parts from B or I to E.
        closing = (tag for tag in labels if self.meanings[tag][0] in "ES")
        self._tag_by_ends = {tuple(self.spread(tag, 2)): tag for tag in closing}

    def part_tags(self, sentence: Sentence, parts: Parts) -> list[str | None]:
        """A part that reaches into several words belongs to the first entity among them."""
        tags: list[str | None] = [None] * len(parts.starts)
        for span, tag in zip(sentence.word_spans(), sentence.tags or (), strict=True):
            indices = parts.overlapping(*span)
            for index, part_tag in zip(indices, self.spread(tag, len(indices)), strict=True):
                if tags[index] in (None, self.outside):
                    tags[index] = part_tag
        return tags

    def word_tags(self, sentence: Sentence, parts: Parts, tags: Sequence[str]) -> list[str]:
        """A word has its first part's tag. An invisible one has that of the entity around it."""
        entities = spans(map(self.meanings.__getitem__, tags))
        inside = {index for one in entities for index in range(one.start + 1, one.end)}

        def tag_of(indices: range) -> str:
            if not indices:
                is_inside = indices.start in inside
                return self.spread(tags[indices.start - 1], 3)[1] if is_inside else self.outside
            first, last = tags[indices[0]], tags[indices[-1]]
            return self._tag_by_ends.get((first, last), first) if indices[1:] else first

        # Words may share a part, as 1, 9, 9 and 8 do in data with a character a line.
        ranges = itertools.starmap(parts.overlapping, sentence.word_spans())
        shared = itertools.groupby(ranges, lambda indices: indices or object())
        groups = (list(group) for _, group in shared)
        spread = (tag for group in groups for tag in self.spread(tag_of(group[0]), len(group)))
        return [tag.removeprefix(CONTINUED) or tag for tag in spread]


def gold_entities(
    sentence: Sentence, parts: Parts, meanings: Mapping[str, tuple[str, str]]
) -> set[Entity]:
    """Returns a sentence's entities by characters, less any invisible characters at their ends."""
    words, gold = list(sentence.word_spans()), set()
    for kind, first, stop in spans(meanings[tag] for tag in sentence.tags or ()):
        start, end = words[first][0], words[stop - 1][1]
        if indices := parts.overlapping(start, end):
            start, end = max(start, parts.starts[indices[0]]), min(end, parts.ends[indices[-1]])
        gold.add(Entity(kind, start, end))
    return gold
