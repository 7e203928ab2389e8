"""What the figures say, in sentences. The page, the terminal and the model card share them."""

from collections.abc import Iterator
from typing import NamedTuple

from keras_bert.evaluation.figures import RELIABLE_CALIBRATION, WORTH_MENDING, is_miscalibrated
from keras_bert.evaluation.report import search, wording
from keras_bert.evaluation.report.comparison import SIGNIFICANT
from keras_bert.evaluation.report.wording import Figures, counted, percent, quoted

# A class with fewer rows is not singled out, as its score is mostly luck.
FEW_ROWS = 5
# The width of an interval from which the score is called rough.
_ROUGH = 0.15
# The share of rows that were trained on from which a score is no longer to be trusted.
_FLATTERING = 0.01
# The share of repeated rows from which an interval may be a twentieth too narrow.
REPEATED = 0.05
# The scope keeps 98% of held-out rows. Under this share, labelled rows are not like those.
_LEAST_IN_SCOPE = 0.9
# Under this share of rightly marked words, a recall target has cost too much.
_LEAST_WORD_PRECISION = 0.5

NEAR_THE_TOPIC = "Texts that are near the topic but in no class mostly get through, mislabelled."

_VERDICTS = {
    "better": "this model is {slightly}better than {other}.",
    "worse": "this model is {slightly}worse than {other}.",
    "mixed": "this model is better than {other} in some ways and worse in others. Choose by which "
    "matter more to you.",
    "same": "this model and {other} score the same.",
    "unclear": "this test doesn't show which is better, this model or {other}.",
}


class Finding(NamedTuple):
    topic: str
    text: str
    is_warning: bool = False

    @property
    def line(self) -> str:
        """The finding where there is no colour to show a warning."""
        needs_prefix = self.is_warning and not self.text.startswith("Verdict")
        return f"Warning: {self.text}" if needs_prefix else self.text


def headline(figures: Figures) -> str:
    return " ".join(
        f"{metric.title}: {metric.written(figures[name])} on {wording.rows(figures)} "
        f"(95% interval: {wording.interval(figures, name)})."
        for name in wording.featured(figures)
        for metric in [wording.metric(name)]
    )


def findings(figures: Figures) -> list[Finding]:
    """The warnings come first. The comparison comes last, as its verdict follows."""
    finders = (
        *(overlap, _reviewed, automation, redaction, _label_noise, scope, _baselines, _search),
        *(calibration, _classes, learning, _repeats, _test_size),
    )
    every = [finding for find in finders for finding in find(figures)]
    return [*sorted(every, key=lambda finding: not finding.is_warning), *comparison(figures)]


def about_the_rows(figures: Figures) -> list[Finding]:
    """Returns the warnings that hold for any model's score on the same rows."""
    return [x for find in (_reviewed, _repeats) for x in find(figures) if x.is_warning]


def overlap(figures: Figures) -> Iterator[Finding]:
    if not (shared := figures["shared"]):
        text = "Overlap with its training data couldn't be checked, as there is no record of that."
        yield Finding("Seen before?", f"{text} Any overlap would flatter these figures.")
        return
    if figures.get("is_record_partial"):
        text = "There is no full record of what it, or a model that it came from, was trained on"
        yield Finding("Seen before?", f"{text}, so some overlap couldn't be checked.")
    if shared["score_without"] is None:
        text = "The model, or one that it came from, was trained on all that it was tested on"
        yield Finding("Seen before", f"{text}, so these figures say nothing about new texts.", True)
    elif shared["rows"]:
        metric = wording.main_metric(figures)
        yield Finding(
            "Seen before",
            f"The training data also has {shared['rows']:,} of these {wording.rows(figures)}, "
            f"which can flatter a model. On the others, its {metric.in_sentence} is "
            f"{metric.written(shared['score_without'])}.",
            _is_flattered(figures, shared),
        )


def _reviewed(figures: Figures) -> Iterator[Finding]:
    counts, among = figures.get("reviewed") or {}, f"Of these {wording.rows(figures)},"
    if picked := counts.get("picked"):
        text = f"{among} {picked:,} were picked for labelling because they are hard."
        yield Finding("No fair sample", f"{text} So these figures don't hold for new texts.", True)
    if mended := counts.get("mended"):
        text = f"{among} {mended:,} had their label reviewed because a model disputed it."
        flatters = "Labels that it wrongly agreed with were not, which flatters these figures."
        yield Finding(
            "Reviewed labels", f"{text} {flatters}", mended / figures["eval_examples"] > _FLATTERING
        )


def _is_flattered(figures: Figures, shared: Figures | None) -> bool:
    return bool(shared and shared["rows"] > _FLATTERING * figures["eval_examples"])


def _repeats(figures: Figures) -> Iterator[Finding]:
    if (repeated := figures.get("repeated", 0)) > REPEATED * figures["eval_examples"]:
        text = (
            f"Of these {wording.rows(figures)}, {repeated:,} repeat an earlier one and its label. "
            "Unless real texts repeat so, remove them: they make intervals too narrow and gaps too "
            "sure."
        )
        yield Finding("Repeated rows", text, True)
    if conflicting := figures.get("conflicting"):
        text = (
            f"Of these {wording.rows(figures)}, {conflicting:,} repeat an earlier text under "
            "another label. Each row is scored, so no model can get them all right."
        )
        yield Finding(
            "Conflicting labels", text, conflicting > _FLATTERING * figures["eval_examples"]
        )


def _test_size(figures: Figures) -> Iterator[Finding]:
    low, high = figures["intervals"][figures["main_score"]]
    if high - low > _ROUGH * (wording.main_metric(figures).whole or max(high, 1)):
        text = f"A test on {wording.rows(figures)} gives only a rough score. More would sharpen it."
        yield Finding("A small test", text, True)


def automation(figures: Figures) -> Iterator[Finding]:
    if not (confident := figures["confident"]):
        return
    target = confident.get("target")
    goal = target and f"the target of {100 * target:.4g}%"
    if not confident["rows"]:
        text = "It marks no answer as confident, so every row would go to a person."
        yield Finding("Working alone", f"{text} It can't assure {goal}." if goal else text, True)
        return
    is_missed = bool(target) and confident["accuracy"] < target
    text = (
        f"It marks {percent(confident['coverage'])} of its answers as confident, "
        f"{'but only' if is_missed else 'and'} {percent(confident['accuracy'])} of those are right"
    )
    if is_missed:
        by_luck = ", though that could be chance" if confident["interval"][1] >= target else ""
        text += f". That misses {goal}{by_luck}"
    elif goal:
        text += f", which meets {goal}"
    rest = " The rest should go to a person." if confident["coverage"] < 1 and not is_missed else ""
    yield Finding("Working alone", f"{text}.{rest}", is_missed)


def _label_noise(figures: Figures) -> Iterator[Finding]:
    noise, today = figures.get("label_noise"), (figures["confident"] or {}).get("coverage", 0)
    if noise and noise["if_mended"] > today + WORTH_MENDING:
        yield Finding(
            "Wrong labels",
            f"The model strongly disputes {counted(noise['suspects'], 'training label')}. Those "
            "count as its mistakes, which raises the threshold. If it is right about them and "
            f"they are mended, about {percent(noise['if_mended'], 0)} of its answers could reach "
            "the target.",
        )


def redaction(figures: Figures) -> Iterator[Finding]:
    if (target := figures.get("target_recall")) is None:
        return
    names = ("eval_word_recall", "eval_word_precision", "eval_f1")
    recall, precision, f1 = (percent(figures[name]) for name in names)
    without = [percent(figures[f"{name}_without_target"]) for name in names]
    is_missed, is_costly = figures[names[0]] < target, figures[names[1]] < _LEAST_WORD_PRECISION
    by_luck = is_missed and figures["intervals"][names[0]][1] >= target
    text = (
        f"It marks {recall} of the words in entities, which {'misses' if is_missed else 'meets'} "
        f"the target of {100 * target:.4g}%{', though that could be chance' * by_luck}. Of the "
        f"words that it marks, {precision} are in one, and its F1 is {f1}. Without the target, it "
        f"would mark {without[0]}, with {without[1]} right and an F1 of {without[2]}."
    )
    advice = " Most of what it marks is no entity: lower --target_recall, or add rows."
    yield Finding("Redaction", text + advice * is_costly, is_missed or is_costly)


def scope(figures: Figures) -> Iterator[Finding]:
    if not (found := figures.get("scope")):
        return
    text = "It doesn't say which texts are out of scope."
    if found["in_scope"] is not None:
        text = f"It finds {percent(found['in_scope'])} of these {wording.rows(figures)} in scope."
    is_warning = found["in_scope"] is None or found["in_scope"] < _LEAST_IN_SCOPE
    if not (count := found["off_topic_count"]):
        untested = "No off-topic text was tested."
        yield Finding("Off-topic texts", f"{text} {untested} {NEAR_THE_TOPIC}", is_warning)
        return
    others = f"{counted(count, 'more row')}, labelled as out of scope and left out of the scores"
    if found["in_scope"] is None:
        text += f" There are {others}."
    else:
        text += f" Of {others}, it catches {percent(1 - found['missed_count'] / count)}."
    if seen := figures.get("off_topic_trained_on"):
        text += f" It was trained on {seen:,} of those, which flatters it."
        is_warning = True
    if wrong := found["confident_count"]:
        sure = figures["confident"]
        precision = sure["rows"] * (sure["accuracy"] or 0) / (sure["rows"] + wrong)
        text += (
            f" It is confident of {percent(wrong / count)} of those. Counting them, "
            f"{percent(precision)} of its confident answers are right."
        )
        is_warning |= precision < (sure["target"] or 0)
    yield Finding("Off-topic texts", f"{text} {NEAR_THE_TOPIC}", is_warning)


def _against(figures: Figures, name: str, test: Figures) -> str:
    metric, gain = wording.main_metric(figures), wording.gain(figures, test["difference"])
    name = f"{name} ({metric.written(test['score'])})"
    if abs(gain) < 1e-6:
        return f"It scores the same as {name}."
    gap = f"It is {metric.gap(gain)} {'ahead of' if gain > 0 else 'behind'} {name}"
    return f"{gap}, which {'is more than' if test['p_value'] < SIGNIFICANT else 'could be'} chance."


def _baselines(figures: Figures) -> Iterator[Finding]:
    if simple := figures["baselines"]:
        name, best = max(simple.items(), key=lambda x: wording.gain(figures, x[1]["score"]))
        method = wording.BASELINES[name].lower()
        method = f"the best simple method, {method}" if len(simple) > 1 else method
        is_ahead = wording.gain(figures, best["difference"]) > 0 and best["p_value"] < SIGNIFICANT
        yield Finding("Against simple methods", _against(figures, method, best), not is_ahead)


def _search(figures: Figures) -> Iterator[Finding]:
    if methods := figures.get("search"):
        if methods["long_documents"]:
            yield Finding("Long documents", search.long_documents(methods))
        yield Finding("What to deploy", search.advice(methods))
        yield Finding("Smaller vectors", search.smaller_vectors(methods))


def comparison(figures: Figures) -> Iterator[Finding]:
    if not (other := figures["comparison"]):
        return
    name, gaps = quoted(other["model"]), []
    for change in ("worse", "better"):
        if listed := [
            f"{metric.in_sentence} ({metric.written(test['value'])} against "
            f"{metric.written(test['baseline_value'])})"
            for key, test in other.get("tests", {}).items()
            if test["change"] == change
            for metric in [wording.metric(key)]
        ]:
            *most, last = listed
            gaps.append(f"{change} on {', '.join(most)}{' and ' if most else ''}{last}")
    text = f"Beside {name}, it is {', but '.join(gaps)}."
    if not gaps:  # The main metric's gap is then judged by its adjusted p-value, as in the table.
        text = _against(
            figures, name, other | other.get("tests", {}).get(figures["main_score"], {})
        )
        if other["p_value"] < SIGNIFICANT and text.endswith("could be chance."):
            text = text.removesuffix(".") + ", as several metrics are tested."
    mended, broken = wording.rows(figures, len(other["mended"])), len(other["broken"])
    text += f" It does better on {mended}, and worse on {broken:,}."
    if "confident" in other and bool(other["confident"]) != bool(figures["confident"]):
        text += f" Only {name if other['confident'] else 'this model'} marks answers as confident."
    yield Finding("Against the other model", text)


def verdict(figures: Figures) -> Iterator[Finding]:
    """Ends a comparison. The first reports tested only one metric, and have no verdict."""
    if "verdict" not in (other := figures["comparison"] or {}):
        return
    name, tests = quoted(other["model"]), other["tests"].values()
    is_slight = all(test["is_slight"] for test in tests if test["change"] == other["verdict"])
    text = _VERDICTS[other["verdict"]].format(slightly="slightly " * is_slight, other=name)
    flattered = [
        f" Note that {model} was trained on {shared['rows']:,} of these {wording.rows(figures)}, "
        "which flatters it."
        for model, shared in (("this model", figures["shared"]), (name, other["shared"]))
        if _is_flattered(figures, shared)
    ]
    is_warning = other["verdict"] in ("worse", "mixed") or bool(flattered)
    if other["shared"] is None:
        flattered.append(
            f" Whether {name} was trained on what it was tested on couldn't be checked."
        )
    yield Finding("Verdict", f"Verdict: {text}{''.join(flattered)}", is_warning)


def calibration(figures: Figures) -> Iterator[Finding]:
    if not (scores := figures["calibration"]):
        return
    error, by_chance = scores["error"], scores["error_by_chance"]
    lean, is_off = scores["confidence"] - scores["accuracy"], is_miscalibrated(error, by_chance)
    if is_off and abs(lean) < error / 2:
        text = "It is too sure of some answers and too unsure of others"
    elif is_off:
        text = f"It is too {'sure' if lean > 0 else 'unsure'} of itself"
    elif max(error, by_chance) > 2 * RELIABLE_CALIBRATION:
        text = "There are too few answers to judge its confidence closely"
    else:
        text = "Its confidence can be taken at face value"
    of_what = " of a label that it gives" * (figures["kind"] == "multi_label")
    yield Finding(
        "Confidence",
        f"{text}. On average it is {percent(scores['confidence'], 0)} sure{of_what}, and right "
        f"{percent(scores['accuracy'], 0)} of the time.",
        is_off,
    )


def _classes(figures: Figures) -> Iterator[Finding]:
    judged = [scores for scores in figures["classes"] if scores["support"] >= FEW_ROWS]
    if len(judged) > 1 and (weakest := judged[0])["f1"] < 1:
        among = f" among the classes of {FEW_ROWS} rows or more" * (
            weakest != figures["classes"][0]
        )
        text = f"By F1, it does worst on {quoted(weakest['label'])}{among}"
        text += f": it {wording.class_counts(weakest)}."
        yield Finding("Weakest class", text)
    if untested := figures["untested"]:
        others = f", or of {counted(len(untested) - 1, 'other class')}" if untested[1:] else ""
        text = f"The test has no case of {quoted(untested[0])}{others}."
        if "eval_macro_f1" in figures and any(not x["support"] for x in figures["classes"]):
            text += " Such a class has an F1 of 0 once it is answered, which lowers macro F1."
        yield Finding("Untested classes", text, True)


def learning(figures: Figures) -> Iterator[Finding]:
    metric, curve = wording.main_metric(figures), figures["learning_curve"]
    if len(curve) < 2 or figures[figures["main_score"]] == metric.whole:
        return
    *earlier, last = curve
    before = max(reversed(earlier), key=lambda point: wording.gain(figures, point["score"]))
    gain = wording.gain(figures, last["score"] - before["score"])
    helps = gain >= 0.005 * (metric.whole or 1)
    yield Finding(
        "More examples",
        f"More labelled rows {'would probably help' if helps else 'may not help much'}: going "
        f"from {before['rows']:,} to {last['rows']:,}, a linear probe alone "
        f"{'lost' if gain < 0 else 'gained'} {metric.gap(gain)}.",
    )
