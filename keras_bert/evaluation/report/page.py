"""Lays out the figures as one page. It has no script, so a mail program's preview shows it too."""

from importlib import resources

from keras_bert.evaluation.report import curves, findings, listings, wording
from keras_bert.evaluation.report.markup import Html, bar, tag
from keras_bert.evaluation.report.wording import Figures

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
    '<link rel="icon" href="data:,">'
)


def render(figures: Figures) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head", _HEAD, tag("title", f"Report: {figures['model']}"), tag("style", Html(style))
    )
    header = tag(
        "header",
        tag("p.note", "Model report"),
        tag("h1", tag("bdi", figures["model"])),
        tag("p", wording.tested_on(figures)),
    )
    sections = (
        *(_summary, _scores, listings.comparison),
        *(curves.scatter, curves.coverage, curves.calibration),
        *(
            listings.confusions,
            listings.classes,
            curves.learning_curve,
            listings.suspects,
            _choices,
        ),
    )
    body = tag("body", header, tag("main", [section(figures) for section in sections]))
    return "<!doctype html>" + tag("html", head, body, lang="en")


def _summary(figures: Figures) -> Html:
    name, score = figures["main_score"], wording.main_score(figures)
    main = tag(
        "div",
        tag("h2", score.title),
        tag("p.big", score.written(figures[name])),
        tag("p", score.meaning),
        tag("p.note", f"Allowing for luck in the test: {wording.interval(figures, name)}."),
    )
    points = [
        tag("li.warning" if x.is_warning else "li", tag("h3", x.topic), x.text)
        for x in findings.findings(figures)
    ]
    return tag("section.summary", main, tag("ul", points) if points else None)


def _scores(figures: Figures) -> Html:
    main, score = figures["main_score"], wording.main_score(figures)

    def ranked(selector: str, name: str, value: float, ends: list[float]) -> Html:
        whole = score.whole or 1
        drawn = bar(value / whole, [end / whole for end in ends])
        return tag(selector, tag("bdi", name), drawn, tag("span.value", score.written(value)))

    rivals = [(wording.BASELINES[name], x) for name, x in figures["baselines"].items()]
    rivals.sort(key=lambda rival: -rival[1]["score"])
    if other := figures["comparison"]:
        rivals.insert(0, (other["model"], other))
    bars = [
        ranked("div.ranked.own", "This model", figures[main], figures["intervals"][main]),
        *(ranked("div.ranked", name, x["score"], x["interval"]) for name, x in rivals),
    ]
    explanation = [
        "Other rows would give a slightly different score. The thin line shows the range that the "
        "true score most likely lies in (its 95% interval).",
        " The counting methods (TF-IDF) learnt from the same rows, but know nothing of language."
        * ("tfidf_words" in figures["baselines"]),
        " No row that it was tested on is in the training data."
        * bool(figures["shared"] and not figures["shared"]["rows"]),
        " Whether it was trained on any of these rows was not checked." * (not figures["shared"]),
    ]
    others = [
        tag(
            "div",
            tag("h3", wording.score(name).title),
            tag("strong", wording.score(name).written(figures[name])),
            tag("small", wording.interval(figures, name)),
            tag("p.note", wording.score(name).meaning),
        )
        for name in figures["intervals"]
        if name != main
    ]
    title = tag("h2", "How good is that?")
    return tag("section", title, tag("p", explanation), bars, others and tag("div.tiles", others))


def _choices(figures: Figures) -> Html | None:
    items = [
        [tag("dt", x["what"]), tag("dd", tag("bdi", x["value"]), tag("small", x["why"]))]
        for x in figures["choices"]
    ]
    return tag("section", tag("h2", "How was it made?"), tag("dl", items)) if items else None
