"""Lays out the figures as one page. It has no script, so a mail program's preview shows it too."""

import math
from collections.abc import Callable, Iterable
from importlib import resources

from keras_bert.evaluation.report import findings, listings, scope, search, unscored, wording
from keras_bert.evaluation.report.listings import paragraphs
from keras_bert.evaluation.report.markup import Axis, Dot, Html, Section, bar, chart, table, tag
from keras_bert.evaluation.report.wording import Figures, counted, percent, plural

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
    '<link rel="icon" href="data:,">'
)


def render(figures: Figures) -> str:
    makers = (
        *(listings.comparison, _scores, search.methods, search.vectors),
        *(_scatter, _coverage, _calibration, scope.section, listings.confusions),
        *(listings.classes, listings.worst, _learning_curve, listings.suspects, _choices),
    )
    return _page(figures, wording.tested_on(figures), _summary(figures), makers)


def render_traffic(figures: Figures) -> str:
    about = f"Answers to {wording.quoted(figures['source'])}. {scope.traffic_headline(figures)}"
    makers = scope.topics, scope.label_mix, _choices
    return _page(figures, about, scope.traffic_summary(figures), makers)


def render_unscored(figures: Figures) -> str:
    makers = unscored.categories, _choices
    return _page(figures, unscored.headline(figures), unscored.summary(figures), makers)


def _page(
    figures: Figures,
    about: str,
    summary: Html,
    makers: Iterable[Callable[[Figures], Section | None]],
) -> str:
    style = Html(resources.files(__package__).joinpath("page.css").read_text("utf-8"))
    head = tag("head", _HEAD, tag("title", f"Report: {figures['model']}"), tag("style", style))
    sections = {x.name.lower().replace(" ", "-"): x for make in makers if (x := make(figures))}
    links = [tag("a", section.name, href=f"#{key}") for key, section in sections.items()]
    header = tag(
        "header",
        tag("p.note", "Model report"),
        tag("h1", tag("bdi", figures["model"])),
        tag("p", about),
    )
    main = tag(
        "main",
        summary,
        tag("nav", tag("h2", "Contents"), links),
        [tag("section", tag("h2", x.question), x.content, id=key) for key, x in sections.items()],
    )
    return "<!doctype html>" + tag("html", head, tag("body", header, main), lang="en")


def _summary(figures: Figures) -> Html:
    """Leads with what can be automated and the main score, then whatever bears on all figures."""
    leads, confident = [], figures["confident"]
    for finding in (automation := list(findings.automation(figures))):
        is_missed = finding.is_warning and confident["rows"]
        title = tag("h2", "Automated, with too many mistakes" if is_missed else "Can be automated")
        parts = tag("p.big", percent(confident["coverage"])), title, tag("p", finding.text)
        leads.append(tag("div.warning" if finding.is_warning else "div", parts))
    for name in wording.featured(figures):
        metric = wording.metric(name)
        value, title = tag("p.big", metric.written(figures[name])), tag("h2", metric.title)
        luck = tag("p.note", f"Allowing for luck in the test: {wording.interval(figures, name)}.")
        leads.append(tag("div", value, title, tag("p", metric.meaning), luck))
    banners = [*(x for x in findings.overlap(figures) if x.is_warning), *findings.verdict(figures)]
    reasons = list(findings.comparison(figures))
    points = [
        tag("li.warning" if x.is_warning else "li", tag("h3", x.topic), x.text)
        for x in findings.findings(figures)
        if x not in automation + banners + reasons
    ]
    return tag(
        "section.summary",
        tag("div.leads", leads),
        paragraphs("p.banner", banners),
        paragraphs("p.reasons", reasons),
        points and tag("ul", points),
    )


def _scores(figures: Figures) -> Section:
    main, metric = figures["main_score"], wording.main_metric(figures)
    methods = [(wording.BASELINES[name], x) for name, x in figures["baselines"].items()]
    methods.sort(key=lambda method: -wording.gain(figures, method[1]["score"]))
    if other := figures["comparison"]:
        methods.insert(0, (other["model"], other))
    methods.insert(
        0, ("This model", {"score": figures[main], "interval": figures["intervals"][main]})
    )
    whole = metric.whole or max(1, *(x["interval"][1] for _, x in methods))
    bars = [
        tag(
            "div.ranked" if place else "div.ranked.own",
            tag("bdi", name),
            bar(x["score"] / whole, [end / whole for end in x["interval"]]),
            tag("span.value", metric.written(x["score"])),
        )
        for place, (name, x) in enumerate(methods)
    ]
    explanation = [
        f"Each bar shows the {metric.in_sentence}. Another test would give a slightly different "
        "score: the thin line shows where the true one most likely lies (its 95% interval).",
        " The counting methods (TF-IDF) learnt from the same rows, but know nothing of language."
        * ("tfidf_words" in figures["baselines"]),
        " Nothing that it was tested on is in the training data."
        * bool(
            figures["shared"]
            and not (figures["shared"]["rows"] or figures.get("is_record_partial"))
            and not figures.get("off_topic_trained_on")
        ),
    ]
    tiles = [
        tag(
            "div",
            tag("h3", words.title),
            tag("strong", words.written(figures[name])),
            tag("small", wording.interval(figures, name)),
            tag("p.note", words.meaning),
        )
        for name in list(figures["intervals"])[1:]
        for words in [wording.metric(name)]
    ]
    content = tag("p", explanation), bars, tiles and tag("div.tiles", tiles)
    return Section("Scores", "How good is it?", content)


def _share_axis(title: str, low: float = 0) -> Axis:
    return Axis(title, low, 1, "{:.0%}".format)


def _tick(value: float) -> str:
    """Short enough that six fit across a phone."""
    unit, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e4 else (1, "")
    return f"{value / unit:,.8g}{suffix}"


def _coverage(figures: Figures) -> Section | None:
    if not (points := figures["coverage"]):
        return None
    noun, confident = wording.spec(figures).answer_noun, figures["confident"] or {}
    line = [(point["coverage"], point["accuracy"]) for point in points]
    dots, dashed = [Dot(*line[-1])], []
    explanation = (
        f"Each {noun} that it gives comes with a confidence. Keep only the surest, leave the "
        "others to a person, and fewer mistakes should get through."
    )
    if confident.get("is_on_curve") and confident["rows"]:
        dots = [Dot(confident["coverage"], confident["accuracy"], 6)]
        explanation += (
            " The dot shows the answers that it marks as confident. It may lie off the curve, as "
            "those must be in scope, and in cross-validation other rows set each one's threshold."
        )
    if confident.get("is_on_curve") and (target := confident["target"]):
        dashed = [(0.0, target), (1.0, target)]
        explanation += " The dashed line is the target."
    lowest = min(0.96, dots[0].y, *(accuracy for _, accuracy in line + dashed))
    x = _share_axis(f"Share of {plural(noun)} kept, surest first")
    y = _share_axis("Right, of those kept", math.floor(lowest * 20) / 20)
    steps = (next(p for p in points if p["coverage"] >= least) for least in (1, 0.9, 0.75, 0.5))
    rows = [
        [percent(point[key]) for key in ("coverage", "threshold", "accuracy")]
        for point in {step["coverage"]: step for step in steps}.values()
    ]
    drawing = chart(x, y, line=line, dots=dots, dashed=dashed)
    beside = tag("div.beside", drawing, table(("Kept", "Confidence at least", "Right"), rows))
    content = paragraphs("p.finding", findings.automation(figures)), tag("p", explanation), beside
    return Section("Automation", "How much can be left to it?", content)


def _calibration(figures: Figures) -> Section | None:
    if not (scores := figures["calibration"]):
        return None
    noun, most = wording.spec(figures).answer_noun, max(x["count"] for x in scores["bins"])
    dots = [
        Dot(
            group["confidence"],
            group["accuracy"],
            round(2.5 + 9 * math.sqrt(group["count"] / most), 1),
            f"{counted(group['count'], noun)}: {percent(group['confidence'])} sure, "
            f"{percent(group['accuracy'])} right",
        )
        for group in scores["bins"]
    ]
    x, y = _share_axis("How sure it said it was"), _share_axis("How often it was right")
    explanation = (
        f"Of the {plural(noun)} that it is 80% sure of, 80% should be right. Each dot is a group "
        "of them, larger for more. Below the dashed line it is too sure; above, too unsure."
    )
    error = (
        "is the average gap between the two (the expected calibration error). With this many "
        f"{plural(noun)}, luck alone would leave about {100 * scores['error_by_chance']:.1f}."
    )
    aside = tag("p.aside", tag("strong", f"{100 * scores['error']:.1f} points"), " ", error)
    beside = tag("div.beside", chart(x, y, dots=dots, dashed=[(0, 0), (1, 1)]), aside)
    content = paragraphs("p.finding", findings.calibration(figures)), tag("p", explanation), beside
    return Section("Confidence", "Does its confidence mean what it says?", content)


def _scatter(figures: Figures) -> Section | None:
    if not (pairs := figures["scatter"]):
        return None
    spec, (labels, answers), dashed = wording.spec(figures), zip(*pairs, strict=True), []
    ideal = "Its numbers have a scale of their own. A good model's dots climb from left to right."
    if spec.answers_share_scale:
        labels = answers = labels + answers
        dashed = [(end, end) for end in (min(labels), max(labels))]
        ideal = (
            "A perfect model would put them all on the dashed line. Above it the model's number "
            "is too high; below, too low."
        )
    x = Axis.fitted("The true number", labels, _tick)
    y = Axis.fitted("The model's number", answers, _tick)
    explanation = f"Each dot is a {spec.row_noun}, and {len(pairs):,} are drawn. {ideal}"
    drawing = chart(x, y, dots=[Dot(a, b, 2.5) for a, b in pairs], dashed=dashed)
    return Section("Closeness", "How close does it get?", [tag("p", explanation), drawing])


def _learning_curve(figures: Figures) -> Section | None:
    if len(line := [(point["rows"], point["score"]) for point in figures["learning_curve"]]) < 2:
        return None
    metric, (counts, scores) = wording.main_metric(figures), zip(*line, strict=True)
    x = Axis("Rows learnt from", 0, 1.04 * counts[-1], _tick)
    y = Axis.fitted(metric.title, scores, lambda value: metric.written(value).replace(".0%", "%"))
    dots = [
        Dot(n, score, title=f"{counted(n, 'row')}: {metric.written(score)}") for n, score in line
    ]
    explanation = (
        "Each dot is a trial that learnt from only that many rows. While the line still climbs, "
        "labelling more rows is the surest way to a better model."
    )
    finding, drawing = findings.learning(figures), chart(x, y, line=line, dots=dots)
    content = paragraphs("p.finding", finding), tag("p", explanation), drawing
    return Section("More examples", "Would more examples help?", content)


def _choices(figures: Figures) -> Section | None:
    items = [
        [tag("dt", x["what"]), tag("dd", tag("bdi", x["value"]), tag("small", x["why"]))]
        for x in figures["choices"]
    ]
    return Section("Training", "How was it made?", tag("dl", items)) if items else None
