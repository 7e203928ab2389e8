import json
import random
import subprocess

import pytest

from keras_bert.data.readers.texts import Example
from keras_bert.data.tags import entities, split_tags
from keras_bert.evaluation.entities import score_entities

SEQEVAL = """
import json, sys
from seqeval import metrics
results = [metrics.classification_report(*case, output_dict=True) for case in json.load(sys.stdin)]
print(json.dumps(results, default=int))
"""


def scored(gold, predicted, types=("X", "Y")):
    rows = [Example("", None, None, None, 0)] * len(gold)
    return score_entities(rows, gold, [dict.fromkeys(x, 1.0) for x in predicted], types)


def entity_metrics(gold, predicted):
    metrics = scored(gold, predicted).to_dict()
    return {name: metrics[name] for name in ("eval_precision", "eval_recall", "eval_f1")}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("I-PER I-PER B-PER O I-LOC", [("PER", 0, 2), ("PER", 2, 3), ("LOC", 4, 5)]),
        ("B-a-b E-a-b S-X E-X", [("a-b", 0, 2), ("X", 2, 3), ("X", 3, 4)]),
        ("B-X I-X L-X U-X", [("X", 0, 3), ("X", 3, 4)]),
        ("B I O", [("ENTITY", 0, 2)]),
        ("NN NN O -LRB-", [("NN", 0, 1), ("NN", 1, 2), ("-LRB-", 3, 4)]),
    ],
)
def test_entities_are_found_in_every_scheme(tags, expected):
    assert entities(tags.split()) == expected


def test_the_whole_set_tells_a_prefix_from_a_part_of_speech():
    assert split_tags(["O", "B", "I", "L"])[-1] == ("E", "ENTITY")
    assert split_tags(["O", "N", "V", "L"]) == [("O", ""), ("S", "N"), ("S", "V"), ("S", "L")]


def test_only_whole_entities_count_and_none_spans_two_sentences():
    gold = [entities(["B-X", "I-X", "B-Y"]), entities(["I-Y"])]
    predicted = [entities(["B-X", "O", "B-Y"]), []]
    assert entity_metrics(gold, predicted) == pytest.approx(
        {"eval_precision": 1 / 2, "eval_recall": 1 / 3, "eval_f1": 0.4}
    )
    assert [
        line.split() for line in scored(gold, predicted).classification_report().splitlines()[1:]
    ] == [
        ["X", "0.000", "0.000", "0.000", "1"],
        ["Y", "1.000", "0.500", "0.667", "2"],
    ]


@pytest.mark.peer
def test_scores_equal_seqevals_on_random_tags(peer_python):
    rng, cases = random.Random(0), []
    for prefixes in ["BI", "BIIII", "BIES"] * 100:
        tags = ["O", "O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("X", "a-b"))]
        gold = [rng.choices(tags, k=rng.randint(1, 12)) for _ in range(8)]
        cases.append((gold, [[rng.choice([t, t, rng.choice(tags)]) for t in x] for x in gold]))
    output = subprocess.check_output([peer_python, "-c", SEQEVAL], input=json.dumps(cases).encode())
    for tagged, report in zip(cases, json.loads(output), strict=True):
        case = [list(map(entities, side)) for side in tagged]
        expected = [*report["micro avg"].values()][:3]
        assert list(entity_metrics(*case).values()) == pytest.approx(expected)
        for kind, scores in scored(*case, ["X", "a-b"]).class_scores().items():
            assert list(scores.values()) == pytest.approx(list(report[kind].values()))
