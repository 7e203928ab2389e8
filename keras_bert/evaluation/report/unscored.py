"""The report on a model that has no score yet, as too few of its rows have labels to test on."""

from keras_bert.evaluation.report.findings import Finding
from keras_bert.evaluation.report.listings import label_name
from keras_bert.evaluation.report.markup import Content, Html, Section, tag
from keras_bert.evaluation.report.wording import Figures, counted, quoted

KIND = "unscored"
_SHOWN_CHARACTERS = 400


def headline(figures: Figures) -> str:
    texts, labels = counted(figures["examples"], "text"), counted(figures["labelled"], "label")
    return f"No score yet. It has learnt from the categories' names, {texts} and {labels}."


def findings(figures: Figures) -> list[Finding]:
    every = [
        Finding("What a score takes", f"Its accuracy can't be measured: {figures['needs']}."),
        Finding(
            "Confidence",
            "Its scores rank the labels, but are not calibrated, so don't read them as the chance "
            "of being right.",
            True,
        ),
    ]
    if unused := [x["label"] for x in figures["categories"] if not x["answered"]]:
        others = f", or {counted(len(unused) - 1, 'other')}" if unused[1:] else ""
        text = f"It gives no text the label {quoted(unused[0])}{others}. A description may help."
        every.append(Finding("Unused categories", text, True))
    return every


def summary(figures: Figures) -> Html:
    points = [
        tag("li.warning" if x.is_warning else "li", tag("h3", x.topic), x.text)
        for x in findings(figures)
    ]
    return tag("section.summary", tag("ul", points))


def categories(figures: Figures) -> Section:
    items: list[Content] = [
        tag(
            "details.item",
            tag("summary", label_name(x["label"]), " ", counted(x["answered"], "text")),
            [tag("div.row", tag("p", text[:_SHOWN_CHARACTERS], dir="auto")) for text in x["texts"]],
            tag("p.note", f"It has {counted(x['labelled'], 'labelled row')}."),
        )
        for x in sorted(figures["categories"], key=lambda x: -x["answered"])
    ]
    explanation = (
        "How many texts it puts in each category. Open one to read its most typical texts. If "
        "those don't belong there, give the category a clearer name or a description."
    )
    return Section("Categories", "What does it make of each?", [tag("p", explanation), items])
