"""The sections of the page that are built around a chart."""

import math
from collections.abc import Iterable

from keras_bert.evaluation.report import findings, wording
from keras_bert.evaluation.report.markup import Axis, Dot, Html, chart, tag
from keras_bert.evaluation.report.wording import Figures, counted, percent

_SHARES = (0, 0.25, 0.5, 0.75, 1)
_whole_percent = "{:.0%}".format


def _ticks(values: Iterable[float]) -> list[float]:
    """Returns up to six round numbers that span the values."""
    low, *_, high = sorted([*values] * 2)
    rough = (high - low or abs(high) / 10 or 1) / 4
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 4, 5, 10) if unit * factor >= rough)
    last = math.ceil(high / step - 1e-9)
    first = min(math.floor(low / step + 1e-9), last - 1)
    return [index * step for index in range(first, last + 1)]


def verdicts(found: Iterable[findings.Finding]) -> list[Html]:
    return [tag("p.verdict", finding.text) for finding in found]


def coverage(figures: Figures) -> Html | None:
    if not (points := figures["coverage"]):
        return None
    line = [(point["coverage"], point["accuracy"]) for point in points]
    own, dots, legend = figures["confident"], [Dot(*line[-1])], ""
    if own and own["rows"] and figures["kind"] == "single_label":  # Its answers are its rows.
        dots = [Dot(own["coverage"], own["accuracy"], 6)]
        legend = " The dot shows where this model draws the line."
    ticks = _ticks([0.96, 1, dots[0].y, *(accuracy for _, accuracy in line)])
    x = Axis("Share of answers kept, surest first", _SHARES, _whole_percent)
    y = Axis("Right, of those kept", ticks, _whole_percent)
    steps = (next(p for p in points if p["coverage"] >= least) for least in (1, 0.9, 0.75, 0.5))
    rows = [
        tag("tr", [tag("td", percent(point[key])) for key in ("coverage", "threshold", "accuracy")])
        for point in {step["coverage"]: step for step in steps}.values()
    ]
    head = tag("tr", [tag("th", x) for x in ("Answers kept", "Confidence at least", "Right")])
    explanation = (
        "Each answer comes with a confidence. Keep only the surest answers, leave the others to a "
        "person, and fewer mistakes should get through."
    )
    return tag(
        "section",
        tag("h2", "How much can be left to it?"),
        verdicts(findings.confident(figures)),
        tag("p", explanation, legend),
        tag("div.beside", chart(x, y, line=line, dots=dots), tag("table.numbers", head, rows)),
    )


def calibration(figures: Figures) -> Html | None:
    if not (found := figures["calibration"]):
        return None
    most = max(group["count"] for group in found["bins"])
    dots = [
        Dot(
            group["confidence"],
            group["accuracy"],
            round(2.5 + 9 * math.sqrt(group["count"] / most), 1),
            f"{counted(group['count'], 'answer')}: {percent(group['confidence'])} sure, "
            f"{percent(group['accuracy'])} right",
        )
        for group in found["bins"]
    ]
    x = Axis("How sure it said it was", _SHARES, _whole_percent)
    y = Axis("How often it was right", _SHARES, _whole_percent)
    explanation = (
        "Of the answers that it is 80% sure of, 80% should be right. Each dot is a group of "
        "answers, larger for more. Below the dashed line it is too sure; above, too unsure."
    )
    error = (
        "is the average gap between the two (the expected calibration error). With this many "
        f"answers, luck alone would leave about {100 * found['error_by_chance']:.1f}."
    )
    aside = tag("p.aside", tag("strong", f"{100 * found['error']:.1f} points"), " ", error)
    return tag(
        "section",
        tag("h2", "Does its confidence mean what it says?"),
        verdicts(findings.calibration(figures)),
        tag("p", explanation),
        tag("div.beside", chart(x, y, dots=dots, diagonal=True), aside),
    )


def scatter(figures: Figures) -> Html | None:
    if not (pairs := figures["scatter"]):
        return None
    ticks, written = _ticks(value for pair in pairs for value in pair), "{:,.6g}".format
    x, y = Axis("The true number", ticks, written), Axis("The model's number", ticks, written)
    explanation = (
        f"Each dot is a row, and {len(pairs):,} are drawn. A perfect model would put them all on "
        "the dashed line. Above it the model's number is too high; below, too low."
    )
    drawing = chart(x, y, dots=[Dot(a, b, 2.5) for a, b in pairs], diagonal=True)
    return tag("section", tag("h2", "How close does it get?"), tag("p", explanation), drawing)


def learning_curve(figures: Figures) -> Html | None:
    score = wording.main_score(figures)
    line = [(point["rows"], point["score"]) for point in figures["learning_curve"]]
    if len(line) < 2:
        return None
    x = Axis("Rows learnt from", _ticks([0, line[-1][0]]), "{:,.7g}".format)
    y = Axis(
        score.title,
        _ticks(value for _, value in line),
        lambda value: score.written(value).replace(".0%", "%"),
    )
    dots = [
        Dot(n, value, title=f"{counted(n, 'row')}: {score.written(value)}") for n, value in line
    ]
    explanation = (
        "Each dot is a trial that learnt from only that many rows. While the line still climbs, "
        "labelling more rows is the surest way to a better model."
    )
    return tag(
        "section",
        tag("h2", "Would more examples help?"),
        verdicts(findings.learning(figures)),
        tag("p", explanation),
        chart(x, y, line=line, dots=dots),
    )
