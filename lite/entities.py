"""From a tagger's logits to its entities. `keras_bert.pipelines.tagging` is the same as a graph.

Where each word takes its own likeliest tag, one doubtful word breaks a name in two. Constrained
Viterbi decoding gives the likeliest sequence of tags that the scheme allows:

    words      United   States   Senate
    greedy     B-ORG    I-LOC    I-ORG      three entities
    viterbi    B-ORG    I-ORG    I-ORG      one
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .model import Result, softmax
from .tags import split_tags

# It is finite, so that even labels that allow no sequence give an answer.
_FORBIDDEN = -1e6
# In float32, a probability that is nearer to 0 or 1 says no more.
LEAST_PROBABILITY = 1e-6


def transition_scores(meanings: Sequence[tuple[str, str]]) -> np.ndarray:
    """Returns [tag, next tag]: 0 where that may follow. The last of each is the text's edge."""
    known = set(meanings)

    def may_follow(position: str, kind: str, next_position: str, next_kind: str) -> bool:
        if position in "BI" and next_position in "IE" and kind == next_kind:
            return True
        is_unfinished = position in "BI" and ("E", kind) in known
        has_no_start = next_position in "IE" and ("B", next_kind) in known
        return not (is_unfinished or has_no_start)

    tags = [*meanings, ("O", "")]
    is_allowed = [[may_follow(*one, *following) for following in tags] for one in tags]
    return np.where(is_allowed, 0, _FORBIDDEN).astype(np.float32)


def viterbi(logits: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Returns the tags of the best sequence, from logits of [parts, tags]."""
    tags = logits.argmax(axis=1)
    path = np.concatenate([[-1], tags, [-1]])
    if not transitions[path[:-1], path[1:]].any():  # As for most texts.
        return tags
    arriving, totals = transitions[-1, :-1], []  # The best sequence's score up to each tag.
    for row in logits:
        total = arriving + row
        totals.append(total - total.max())
        arriving = np.max(totals[-1][:, None] + transitions[:-1, :-1], axis=0)
    for part in reversed(range(len(tags))):
        path[part + 1] = np.argmax(totals[part] + transitions[:-1, path[part + 2]])
    return path[1:-1]


def log_odds(probabilities: Any) -> np.ndarray:
    clipped = np.clip(np.asarray(probabilities, float), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.log(clipped / (1 - clipped))


def rated(score: float, settings: Mapping[str, Any]) -> Result:
    """Returns the `score` of an entity or an answer, calibrated, and whether it is `confident`."""
    if calibration := settings.get("score_calibration"):
        slope, intercept = calibration
        score = float(np.exp(-np.logaddexp(0, -slope * log_odds(score) - intercept)))
    threshold = settings.get("confidence_threshold")
    return {"score": score} | ({} if threshold is None else {"confident": score >= threshold})


class Decoder:
    """A text's logits are [parts, tags], with a row for each unit that gets a tag."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self.meanings = split_tags(settings["labels"], settings["tag_unit"])
        costs = {"O": settings.get("recall_bias")} | dict.fromkeys(
            "BS", settings.get("entity_cost")
        )
        self.bias = -np.array([costs.get(position) or 0 for position, _ in self.meanings], "f")
        is_constrained = settings.get("tag_decoding") == "viterbi"
        self.transitions = transition_scores(self.meanings) if is_constrained else None

    def tags(self, logits: np.ndarray) -> np.ndarray:
        if self.transitions is None:
            return np.argmax(logits + self.bias, axis=1)
        return viterbi(logits + self.bias, self.transitions)

    def entities(
        self, text: str, starts: Sequence[int], ends: Sequence[int], logits: np.ndarray
    ) -> list[Result]:
        tags, before = self.tags(logits), ("O", "")
        groups: list[tuple[str, list[int]]] = []
        for part, (position, kind) in enumerate(map(self.meanings.__getitem__, tags)):
            if position != "O":
                if not (position in "IE" and before[0] in "BI" and kind == before[1]):
                    groups.append((kind, []))
                groups[-1][1].append(part)
            before = position, kind

        scores, entities = softmax(logits)[np.arange(len(tags)), tags], []
        combine = np.min if self._settings.get("score_calibration") else np.mean
        for kind, parts in groups:
            start, end = starts[parts[0]], max(ends[part] for part in parts)
            entity = {"label": kind, "text": text[start:end], "start": start, "end": end}
            entities.append(entity | rated(float(combine(scores[parts])), self._settings))
        return entities
