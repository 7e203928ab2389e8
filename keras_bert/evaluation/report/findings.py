"""What the figures say, in sentences. The page, the terminal and the model card share them."""

from collections.abc import Iterator
from typing import NamedTuple

from keras_bert.evaluation.report import wording
from keras_bert.evaluation.report.wording import Figures, counted, percent, quoted

SIGNIFICANT = 0.05
# The calibration error, beyond what chance explains, up to which confidence is called reliable.
_RELIABLE = 0.03
# A class with fewer rows is not singled out, as its score is mostly luck.
FEW_ROWS = 5
# The width of an interval from which the score is called rough.
_ROUGH = 0.15


class Finding(NamedTuple):
    topic: str
    text: str
    is_warning: bool = False


def headline(figures: Figures) -> str:
    name, score = figures["main_score"], wording.main_score(figures)
    return (
        f"{score.title}: {score.written(figures[name])} on "
        f"{counted(figures['eval_examples'], 'row')} (95% interval: "
        f"{wording.interval(figures, name)})."
    )


def findings(figures: Figures) -> list[Finding]:
    """The warnings come first."""
    finders = (comparison, _baselines, confident, calibration, _classes, learning, _test_rows)
    found = [finding for find in finders for finding in find(figures)]
    return sorted(found, key=lambda finding: not finding.is_warning)


def _test_rows(figures: Figures) -> Iterator[Finding]:
    score, shared = wording.main_score(figures), figures["shared"]
    rows, (low, high) = figures["eval_examples"], figures["intervals"][figures["main_score"]]
    if high - low > _ROUGH * (score.whole or 1):
        text = f"A test on {counted(rows, 'row')} gives only a rough score. More would sharpen it."
        yield Finding("A small test", text, True)
    if shared and shared["score_without"] is None:
        text = "Every row is in the training data too, so this says nothing about new texts."
        yield Finding("Rows seen before", text, True)
    elif shared and shared["rows"]:
        yield Finding(
            "Rows seen before",
            f"The training data also has {shared['rows']:,} of these {rows:,} rows, which can "
            f"flatter a model. On the others it scores {score.written(shared['score_without'])}.",
            shared["rows"] > 0.01 * rows,
        )


def _against(figures: Figures, name: str, rival: Figures) -> str:
    score, difference = wording.main_score(figures), rival["difference"]
    name = f"{name} ({score.written(rival['score'])})"
    if abs(difference) < 1e-6:
        return f"It scores the same as {name}."
    gap = f"It is {score.gap(difference)} {'ahead of' if difference > 0 else 'behind'} {name}"
    if rival["p_value"] < SIGNIFICANT:
        return f"{gap}, which is more than chance."
    return f"{gap}, which could be chance."


def comparison(figures: Figures) -> Iterator[Finding]:
    if other := figures["comparison"]:
        yield Finding(
            "Against the other model",
            f"{_against(figures, quoted(other['model']), other)} It does better on "
            f"{counted(len(other['mended']), 'row')}, and worse on {len(other['broken']):,}.",
            other["difference"] < 0 and other["p_value"] < SIGNIFICANT,
        )


def _baselines(figures: Figures) -> Iterator[Finding]:
    if simple := figures["baselines"]:
        name, best = max(simple.items(), key=lambda item: item[1]["score"])
        method = wording.BASELINES[name].lower()
        method = f"the best simple method, {method}" if len(simple) > 1 else method
        is_ahead = best["difference"] > 0 and best["p_value"] < SIGNIFICANT
        yield Finding("Against simple methods", _against(figures, method, best), not is_ahead)


def confident(figures: Figures) -> Iterator[Finding]:
    if (found := figures["confident"]) and not found["rows"]:
        text = "It marks no answer as confident, so every row would go to a person."
        yield Finding("Working alone", text, True)
    elif found:
        rest = " The rest should go to a person." if found["coverage"] < 1 else ""
        yield Finding(
            "Working alone",
            f"It marks {percent(found['coverage'])} of its answers as confident, and "
            f"{percent(found['accuracy'])} of those are right.{rest}",
        )


def calibration(figures: Figures) -> Iterator[Finding]:
    if not (found := figures["calibration"]):
        return
    error, by_chance = found["error"], found["error_by_chance"]
    lean = found["confidence"] - found["accuracy"]
    is_off = error > max(by_chance + _RELIABLE, 1.5 * by_chance)
    if is_off and abs(lean) < error / 2:
        verdict = "It is too sure of some answers and too unsure of others"
    elif is_off:
        verdict = f"It is too {'sure' if lean > 0 else 'unsure'} of itself"
    elif error > 2 * _RELIABLE or by_chance > 2 * _RELIABLE:
        verdict = "There are too few answers to judge its confidence closely"
    else:
        verdict = "Its confidence can be taken at face value"
    yield Finding(
        "Confidence",
        f"{verdict}. On average it is {percent(found['confidence'], 0)} sure, and right "
        f"{percent(found['accuracy'], 0)} of the time.",
        is_off,
    )


def _classes(figures: Figures) -> Iterator[Finding]:
    judged = [found for found in figures["classes"] if found["support"] >= FEW_ROWS]
    if len(judged) > 1 and (weakest := judged[0])["f1"] < 1:
        text = f"It does worst on {quoted(weakest['label'])}: it {wording.class_counts(weakest)}."
        yield Finding("Weakest class", text)
    if untested := figures["untested"]:
        others = f", or of {counted(len(untested) - 1, 'other class')}" if untested[1:] else ""
        text = f"The test has no case of {quoted(untested[0])}{others}."
        yield Finding("Untested classes", text, True)


def learning(figures: Figures) -> Iterator[Finding]:
    if len(curve := figures["learning_curve"]) < 2:
        return
    score, (before, last) = wording.main_score(figures), curve[-2:]
    gain = last["score"] - before["score"]
    helps = gain >= 0.005 * (score.whole or 1)
    yield Finding(
        "More examples",
        f"More labelled rows {'would probably help' if helps else 'may not help much'}: going "
        f"from {before['rows']:,} to {last['rows']:,} {'lost' if gain < 0 else 'added'} "
        f"{score.gap(gain)}.",
    )
