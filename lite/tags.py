"""What a tag means, and which stretch of text gets one. The library follows these rules too.

A model's `tag_unit` says how it was labelled, and each unit is read at its first piece:

    spaced_part    U . N . thanked Jean - Luc    トムは     BERT's own cuts, as in release 1.1
    part           U . N . thanked Jean - Luc    ト ム は   the same, and pieces where no spaces are
    word           U.N. thanked Jean-Luc         トムは     as in CoNLL, and so in published taggers
"""

import functools
import re
from collections.abc import Iterable

# The type of an entity that is tagged with a bare B and I.
UNTYPED = "ENTITY"
# Marks a later part of a word whose tag has no place in a span: `566 . 29` is `NUM ##NUM ##NUM`.
CONTINUED = "##"

# Python and TensorFlow's RE2 both run the next two patterns, so these have no lookaround and no
# named classes. The letters are those of the alphabets that are written with spaces.
_ALPHABETS = "\xc0-\xd6\xd8-\xf6\xf8-\u05bd\u05d0-\u05f2\u0620-\u0669\u0671-\u06d3\u0900-\u0963"
_ALPHABETS += "\u0966-\u0dff\u10a0-\u10fa\u1e00-\u1fff"
_INITIAL, ALNUM = f"[A-Za-z{_ALPHABETS}]", f"[0-9A-Za-z{_ALPHABETS}]"
_NOT_S = f"[0-9A-RT-Za-rt-z{_ALPHABETS}]"
# Each odd group is a word, and the even group after it is the context that the word needs.
WORD_PATTERN = "|".join(
    [
        r"(?m:^)([0-9]{1,3}\.)( )",  # The number of an item in a list.
        rf"({_INITIAL}\.)( )",  # R. Okafor
        f"(['’][sS])([^0-9A-Za-z{_ALPHABETS}]|$)",  # A final 's is a word of its own.
        rf"((?:(?:{_INITIAL}\.){{2,}}|[0-9]+(?:[,:][0-9]+)+|{ALNUM}){ALNUM}*"  # U.N., 1,500
        rf"(?:[-&./]{ALNUM}+|['’](?:{ALNUM}{{2,}}|{_NOT_S}))*)()",  # Jean-Luc, AT&T, O'Neil
    ]
)
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese are written without spaces.
UNSPACED_PATTERN = (
    "([\u0e00-\u109f\u1780-\u17ff\u3001-\u312f\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff]+)()"
)

# A word's position in its span: begin, inside, end or single. The rest are BILOU's and BMEWO's.
_POSITIONS = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S", "M": "I", "W": "S"}
_LETTER = f"(?P<letter>[{''.join(_POSITIONS)}])"
_USUAL = re.compile(rf"{_LETTER}[-_](?P<type>.+)")
_LETTER_FIRST = re.compile(rf"{_LETTER}[-_:./ ]+(?P<type>.+)", re.IGNORECASE)
_LETTER_LAST = re.compile(rf"(?P<type>.+?)[-_:./ ]+{_LETTER}", re.IGNORECASE)
_JOINED = re.compile(rf"{_LETTER}(?P<type>\w\w+)")
_BARE = re.compile(rf"{_LETTER}(?P<type>)", re.IGNORECASE)
# What stands for `O` beside tags that mark spans.
OUTSIDE = frozenset(["O", "o", "0", "-", "_"])

_Matches = dict[str, re.Match[str]]


def match_numbers(text: str, pattern: str) -> list[int]:
    """Numbers a pattern's matches. Item `i + 1` is the match that has character `i`, or 0."""
    numbers = [0] * (len(text) + 2)
    for number, match in enumerate(re.finditer(pattern, text), 1):
        start, end = match.span((match.lastindex or 0) - 1)
        numbers[start + 1 : end + 1] = [number] * (end - start)
    return numbers


def position_of(match: re.Match[str]) -> str:
    return _POSITIONS[match["letter"].upper()]


def _is_scheme(spelling: re.Pattern[str], matches: _Matches, labels: frozenset[str]) -> bool:
    """Whether the labels that fit a spelling are a scheme, or fit by chance, as `i-adj` does."""
    parts = {(position_of(match), match["type"]) for match in matches.values()}
    has_pair = any(("B", kind) in parts for position, kind in parts if position in "IE")
    has_opener = any(position in "BI" for position, _ in parts)
    has_outside = not OUTSIDE.isdisjoint(labels)
    all_fit = matches.keys() == labels - OUTSIDE
    if spelling is _USUAL:
        return has_opener or all_fit or "O" in labels
    if spelling is _JOINED:
        return all_fit and has_pair
    if spelling is _BARE:
        return all_fit and (has_pair or (has_opener and has_outside))
    return has_pair or (all_fit and has_outside)


@functools.lru_cache(maxsize=16)
def span_tags(labels: frozenset[str]) -> _Matches:
    """Returns the labels that mark a position in a span, matched to their letter and type."""
    labels = frozenset(label for label in labels if not label.startswith(CONTINUED))
    fits = {
        spelling: {label: match for label in labels if (match := spelling.fullmatch(label))}
        for spelling in (_USUAL, _LETTER_FIRST, _LETTER_LAST, _BARE, _JOINED)
    }
    schemes = [fit for spelling, fit in fits.items() if _is_scheme(spelling, fit, labels)]
    matches: _Matches = {}
    # `S-B` fits two spellings, and is read as most of the other labels are.
    for scheme in sorted(schemes, key=len, reverse=True):
        matches = scheme | matches
    return matches and fits[_BARE] | matches


def split_tags(labels: Iterable[str], tag_unit: str = "part") -> list[tuple[str, str]]:
    """Returns each label's position (B, I, E, S or O) and type: `B-PER` is `("B", "PER")`.

    So are `PER-B`, `PER_B` and `B:PER`. It takes the whole set to tell a span scheme from plain
    tags: `L` ends a span beside `B`, and is a part of speech beside `N` and `V`. Plain tags beside
    `O` are the IO scheme, where `PER` is `I-PER`, except in release 1.1's models. Any other plain
    tag, such as `NUM`, is a span of one word, which only `##NUM` continues.
    """
    labels = list(labels)
    known = frozenset(labels)
    matches = span_tags(known)
    has_nouns = bool(known & {"NN", "NOUN"}) or known >= {"N", "V"}  # Some POS sets have an `O`.
    is_io = "O" in known and not (matches or has_nouns or tag_unit == "spaced_part")

    def split(label: str) -> tuple[str, str]:
        if match := matches.get(label):
            return position_of(match), match["type"] or UNTYPED
        if label == "O" or (matches and label in OUTSIDE):
            return "O", ""
        if label.startswith(CONTINUED) and label != CONTINUED:
            return "I", label.removeprefix(CONTINUED)
        if is_io:
            return "I", label
        return "B" if CONTINUED + label in known else "S", label

    return list(map(split, labels))
