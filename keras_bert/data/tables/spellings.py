"""Labels that are spelled in several ways.

There are four degrees of likeness, each with a function that gives alike labels the same key.
`1.0` is surely `1`, and `Billing` is nearly always `billing`. `yes.` is probably a typo for `yes`.
`01` and `1`, or `1.10` and `1.1`, may well be two codes.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from absl import logging

from keras_bert.data.tables.header import visible

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:\.0*)?(?:[eE]\+00)?")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")


def tidy(label: str) -> str:
    """Removes the differences that nobody can see: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", label.strip())


def meaning(label: str) -> str:
    """Returns the same text for labels that are surely the same."""
    label = visible(tidy(label))
    if whole := _WHOLE_NUMBER.fullmatch(label):
        return whole[1]
    return label.lower() if label.lower() in ("true", "false") else label


def caseless(label: str) -> str:
    """Returns the same text for labels that differ only in letter case or width."""
    return unicodedata.normalize("NFKC", meaning(label)).casefold()


def look(label: str) -> str:
    """Returns the same text for labels that may be typos for each other."""
    plain = caseless(label).replace("’", "'")
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", plain.strip("'\"").rstrip(".")) or label


def value(label: str) -> str:
    """As `look`, and also the same text for codes of one value, such as `01` and `1`."""
    plain = look(label)
    return repr(float(plain)) if _NUMBER.fullmatch(plain) and len(plain) < 16 else plain


def twins(labels: Iterable[str], key: Callable[[str], object]) -> Iterator[tuple[str, str]]:
    """Yields each label that has the `key` of an earlier one, and that earlier one."""
    firsts: dict[object, str] = {}
    for label in labels:
        if (first := firsts.setdefault(key(label), label)) != label:
            yield label, first


def merged(
    places: Mapping[str, str],
    key: Callable[[str], object] = meaning,
    cost: Callable[[str], int] = len,
    fix: str = "",
) -> dict[str, str]:
    """Maps each label to its spelling of least `cost`. `places` says where each is first used."""
    # Sorted, so that the result doesn't depend on the order of the rows.
    changes = dict(twins(sorted(places, key=lambda label: (cost(label), label)), key))
    _warn_of_each(f"the label %r is read as %r.{fix}", changes.items(), places)
    return {label: changes.get(label, label) for label in places}


def matched(
    places: Mapping[str, str], known: Collection[str], key: Callable[[str], str]
) -> dict[str, str]:
    """Maps the labels that are one of `known`, or share a `key` with just one, to that label."""
    alike = defaultdict(list)
    for label in known:
        alike[key(label)].append(label)
    changes = {x: alike[key(x)][0] for x in places if x not in known and len(alike[key(x)]) == 1}
    _warn_of_each("the label %r is read as the model's %r.", changes.items(), places)
    return {label: label for label in places if label in known} | changes


def warn_of_twins(places: Mapping[str, str], known: Collection[str] = ()) -> None:
    new_twins = [pair for pair in twins([*known, *places], value) if pair[0] not in known]
    _warn_of_each("%r and %r count as different labels.", new_twins, places)


def _warn_of_each(
    message: str, pairs: Iterable[tuple[str, str]], places: Mapping[str, str]
) -> None:
    """The first five get their places, and the rest one line."""
    listed = list(pairs)
    for label, other in listed[:5]:
        logging.warning("%s: %s", places[label], message % (label, other))
    if rest := [f"{label!r} and {other!r}" for label, other in listed[5:]]:
        more = f"; and {len(rest) - 20:,} more" * (len(rest) > 20)
        logging.warning("The same goes for %s%s.", "; ".join(rest[:20]), more)


def twin_among(label: str, known: Iterable[str]) -> str | None:
    """Returns the known label that `label` looks like."""
    return next((other for other in known if value(other) == value(label)), None)
