"""Entities from tags, and their scores as CoNLL's scorer and seqeval's default mode count them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from keras_bert.metrics.reports import precision_recall_f1, score_table

Tags = Sequence[str]

_SPAN_TAG = re.compile(r"([BIESLUM])(?:[-_](.+))?")
# BILOU's last and unit, and BMES's middle.
_SYNONYMS = {"L": "E", "U": "S", "M": "I"}
# The type of an entity that is tagged with a bare B and I.
UNTYPED = "ENTITY"


class Entity(NamedTuple):
    """The words `start:end` of a sentence."""

    type: str
    start: int
    end: int


def split_tags(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Returns each label's prefix (B, I, E, S or O) and type: `B-PER` is `("B", "PER")`.

    It takes the whole set to tell a span scheme from plain tags, each of which is a span of one
    word: `L` is a prefix beside `B`, and a part of speech beside `N` and `V`.
    """
    matches = [(label, _SPAN_TAG.fullmatch(label)) for label in labels]
    typed = any(match and match[2] for _, match in matches)
    bare = all(match or label == "O" for label, match in matches) and any(
        label in ("B", "I") for label, _ in matches
    )

    def split(label: str, match: re.Match[str] | None) -> tuple[str, str]:
        if match and (typed or bare):
            return _SYNONYMS.get(match[1], match[1]), match[2] or UNTYPED
        return ("O", "") if label == "O" else ("S", label)

    return list(itertools.starmap(split, matches))


def _spans(tags: Iterable[tuple[str, str]]) -> list[Entity]:
    found: list[Entity] = []
    is_open = False
    for index, (prefix, kind) in enumerate(tags):
        if is_open and prefix in "IE" and kind == found[-1].type:
            found[-1] = Entity(kind, found[-1].start, index + 1)
        elif prefix != "O":
            found.append(Entity(kind, index, index + 1))
        is_open = prefix in "BI"
    return found


def entities(tags: Tags) -> list[Entity]:
    """Returns a sentence's entities. An `I-` tag that continues nothing starts one."""
    return _spans(split_tags(tags))


def entity_scores(gold: Sequence[Tags], predicted: Sequence[Tags]) -> dict[str, dict[str, float]]:
    """Returns the precision, recall, f1 and support of each type of entity."""
    correct, found, wanted = _counts(gold, predicted)
    return {
        kind: precision_recall_f1(correct[kind], found[kind], wanted[kind])
        for kind in sorted(found | wanted)
    }


def _counts(gold: Sequence[Tags], predicted: Sequence[Tags]) -> list[Counter[str]]:
    """Counts the correct, the predicted and the gold entities, by type."""
    labels = set(itertools.chain(*gold, *predicted))
    parts = dict(zip(labels, split_tags(labels), strict=True))
    counts: list[Counter[str]] = [Counter(), Counter(), Counter()]
    for sentence in zip(gold, predicted, strict=True):
        wanted, found = (set(_spans(parts[tag] for tag in tags)) for tags in sentence)
        for count, spans in zip(counts, (wanted & found, found, wanted), strict=True):
            count.update(span.type for span in spans)
    return counts


def _overall(gold: Sequence[Tags], predicted: Sequence[Tags]) -> dict[str, float]:
    return precision_recall_f1(*(count.total() for count in _counts(gold, predicted)))


def entity_metrics(gold: Sequence[Tags], predicted: Sequence[Tags]) -> dict[str, float]:
    """Scores whole entities, right in type and in both ends; accuracy counts words."""
    overall = _overall(gold, predicted)
    right = [
        a == b for x, y in zip(gold, predicted, strict=True) for a, b in zip(x, y, strict=True)
    ]
    metrics = {f"eval_{name}": overall[name] for name in ("precision", "recall", "f1")}
    return metrics | {"eval_accuracy": sum(right) / max(len(right), 1)}


def entity_report(gold: Sequence[Tags], predicted: Sequence[Tags]) -> str:
    rows = [*entity_scores(gold, predicted).items(), ("all", _overall(gold, predicted))]
    return score_table("type", rows)
