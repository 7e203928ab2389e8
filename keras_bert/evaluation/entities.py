"""Scores of entities, as CoNLL's scorer and seqeval's default mode count them."""

from collections import Counter
from collections.abc import Collection, Sequence

from keras_bert.data.tags import Entity
from keras_bert.evaluation.reports import precision_recall_f1, score_table

# The entities of each sentence.
Entities = Sequence[Collection[Entity]]


def entity_scores(gold: Entities, predicted: Entities) -> dict[str, dict[str, float]]:
    """Returns the precision, recall, f1 and support of each type of entity."""
    correct, found, wanted = _counts(gold, predicted)
    return {
        kind: precision_recall_f1(correct[kind], found[kind], wanted[kind])
        for kind in sorted(found | wanted)
    }


def _counts(gold: Entities, predicted: Entities) -> list[Counter[str]]:
    """Counts the correct, the predicted and the gold entities, by type."""
    correct = [set(wanted) & set(found) for wanted, found in zip(gold, predicted, strict=True)]
    return [Counter(x.type for one in group for x in one) for group in (correct, predicted, gold)]


def _overall(gold: Entities, predicted: Entities) -> dict[str, float]:
    return precision_recall_f1(*(count.total() for count in _counts(gold, predicted)))


def entity_metrics(gold: Entities, predicted: Entities) -> dict[str, float]:
    """Scores whole entities, right in type and in both ends."""
    overall = _overall(gold, predicted)
    return {f"eval_{name}": overall[name] for name in ("precision", "recall", "f1")}


def entity_report(gold: Entities, predicted: Entities) -> str:
    rows = [*entity_scores(gold, predicted).items(), ("all", _overall(gold, predicted))]
    return score_table("type", rows)
