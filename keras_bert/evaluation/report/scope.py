"""What a report says about off-topic texts, and the page on traffic that has no labels."""

from collections.abc import Iterator

from keras_bert.evaluation.report import wording
from keras_bert.evaluation.report.comparison import SIGNIFICANT
from keras_bert.evaluation.report.findings import NEAR_THE_TOPIC, REPEATED, Finding, scope
from keras_bert.evaluation.report.listings import label_name, paragraphs, plain_rows, times
from keras_bert.evaluation.report.markup import Content, Html, Section, table, tag
from keras_bert.evaluation.report.wording import Figures, counted, percent, quoted

_FEW_TO_COMPARE = 100  # Rows. A share of fewer may be ten points off.
_LEAST_SHIFT = 0.02  # A smaller change in a share is not worth a warning, however sure.
_WORDS = {"in_scope": "in scope", "confident": "confident"}


def section(figures: Figures) -> Section | None:
    if not (found := figures.get("scope")):
        return None
    explanation = (
        "A text is in scope if it is close to the training texts of some class. The line is drawn "
        "so that about 2% of ordinary texts fall outside, and an answer outside is never "
        "confident. That catches texts on quite other matters."
    )
    lists = [
        [tag("h3", title), plain_rows(rows, total)]
        for title, rows, total in (
            ("Labelled rows that it puts out of scope", found["refused"], found["refused_count"]),
            ("Out-of-scope rows that get through", found["missed"], found["missed_count"]),
        )
        if rows
    ]
    content = paragraphs("p.finding", scope(figures)), tag("p", explanation), lists
    return Section("Scope", "Does it know what it doesn't know?", content)


def _has_moved(share: Figures) -> bool:
    if share["p_value"] is None or share["p_value"] >= SIGNIFICANT:
        return False
    gap = abs(share["share"] - share["at_training"])
    return gap >= min(_LEAST_SHIFT, max(share["share"], share["at_training"]) / 2)


def traffic_headline(figures: Figures) -> str:
    texts = counted(figures["examples"], "text")
    if label := figures["out_of_scope_label"]:
        return f"All {texts} are labelled {quoted(label)}, so none should be in scope."
    return f"These {texts} have no labels, so there is no score."


def traffic_findings(figures: Figures) -> Iterator[Finding]:
    if seen := figures["trained_on"]:
        text = f"The model was trained on {seen:,} of them, which flatters these shares."
        yield Finding("Seen before", text, seen > 0.01 * figures["examples"])
    if figures.get("is_record_partial"):
        text = "There is no full record of what it was trained on, so overlap couldn't be checked."
        yield Finding("Seen before?", f"{text} Any overlap would flatter these shares.")
    if (repeated := figures["repeated"]) > REPEATED * figures["examples"]:
        text = f"{repeated:,} of them repeat an earlier one. Each copy counts, so a few texts may"
        yield Finding("Repeated texts", f"{text} move these shares.", True)
    is_compared = not figures["out_of_scope_label"]
    for name, word in _WORDS.items():
        if share := figures[name]:
            low, high = map(percent, share["interval"])
            text = f"{percent(share['share'])} are {word} (95% interval: {low} to {high})"
            if is_compared and share["at_training"] is not None:
                text += f", against {percent(share['at_training'])} at training time"
            elif is_compared and figures["rows_at_training"]:
                text += ", and that share wasn't recorded at training time"
            is_fall = is_compared and _has_moved(share) and share["share"] < share["at_training"]
            yield Finding(word.capitalize(), f"{text}.", is_fall)
    if figures["in_scope"]:
        yield Finding("What it can't see", NEAR_THE_TOPIC)
    else:
        yield Finding("No scope", "This model doesn't say which texts are off its topic.")
    if is_compared:
        yield _mix(figures)
    if is_compared and figures["rows_at_training"]:
        yield _reference(figures)


def _reference(figures: Figures) -> Finding:
    count = figures["rows_at_training"]
    text = f"The shares at training time are those of {counted(count, 'row')}"
    if source := figures.get("source_at_training"):
        text += f" of {source}, on which it was tested, and mislead if those were no fair sample"
    if is_few := count < _FEW_TO_COMPARE:
        text += ". That is too few to show any but a large change"
    return Finding("Compared with", f"{text}.", is_few)


def _mix(figures: Figures) -> Finding:
    if not figures["rows_at_training"]:
        commonest = max(figures["labels"], key=lambda x: x["share"])
        text = f"Its commonest answer is {quoted(commonest['label'])}, at"
        text += f" {percent(commonest['share'])}. It has no record of its shares at training time."
        return Finding("Mix of labels", text)
    moved = [
        f"{quoted(x['label'])} from {percent(x['at_training'])} to {percent(x['share'])}"
        for x in figures["labels"]
        if _has_moved(x)
    ]
    if not moved:
        return Finding("Mix of labels", "No label's share has clearly changed since training.")
    more = f", and {counted(len(moved) - 3, 'other label')}" if moved[3:] else ""
    text = f"The mix of labels has changed: {', '.join(moved[:3])}{more}."
    return Finding("Mix of labels", text, True)


def traffic_summary(figures: Figures) -> Html:
    leads = [
        tag("div", tag("p.big", percent(figures[name]["share"])), tag("h2", word.capitalize()))
        for name, word in _WORDS.items()
        if figures[name]
    ]
    points = [
        tag("li.warning" if x.is_warning else "li", tag("h3", x.topic), x.text)
        for x in traffic_findings(figures)
    ]
    return tag("section.summary", tag("div.leads", leads), tag("ul", points))


def topics(figures: Figures) -> Section | None:
    items: list[Content] = [
        tag(
            "details.item",
            tag("summary", tag("bdi", _title(x)), times(x["count"])),
            plain_rows(x["rows"]),
        )
        for x in figures["topics"]
    ]
    explanation = (
        "The texts that are out of scope, in groups of like ones. Open a group to read its most "
        "typical texts. One that is large and about a single matter is a candidate for a new class."
    )
    content = tag("p", explanation), items
    return Section("New topics", "What are the other texts about?", content) if items else None


def _title(topic: Figures) -> str:
    return ", ".join(topic["keywords"]) or wording.quoted(topic["rows"][0]["text"])


def label_mix(figures: Figures) -> Section:
    rows: list[list[Content]] = [
        [
            label_name(x["label"]),
            "" if x["at_training"] is None else percent(x["at_training"]),
            tag("span.worse" if _has_moved(x) else "span", percent(x["share"])),
        ]
        for x in figures["labels"]
    ]
    tables = [
        tag("div.tests", table(("Label", "At training", "Now"), part))
        for part in (rows[:15], rows[15:])
        if part
    ]
    explanation = (
        "How often it gives each label"
        + (", among the texts that are in scope" if figures["in_scope"] else "")
        + ". The largest changes come first, and those that are more than chance are coloured."
    )
    more = tables[1:] and tag("details.more", tag("summary", "Show the others"), tables[1])
    return Section("Labels", "Has the mix changed?", [tag("p", explanation), tables[0], more])
