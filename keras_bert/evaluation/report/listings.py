"""The sections of the page that list classes and rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from keras_bert.evaluation.report import findings, wording
from keras_bert.evaluation.report.curves import verdicts
from keras_bert.evaluation.report.markup import Html, bar, folded, tag
from keras_bert.evaluation.report.wording import Figures, counted, percent, quoted

# These keep the page small. The figures have every row, whole.
_LISTED_ROWS, _LISTED_CHARACTERS = 500, 1500
_CONFUSED_ROWS, _CONFUSED_CHARACTERS = 10_000, 400


def _name(label: Any) -> Html:
    if isinstance(label, list):
        return tag("span", [[_name(x), " "] for x in label] or tag("em", "nothing"))
    if not isinstance(label, str):
        label = f"{label:,.0f}" if abs(label) >= 1000 else f"{label:.3g}"
    return Html(tag("bdi.name", label).replace("_", "_<wbr>"))  # Where a phone may break the line.


def _excerpt(text: str, most: int, span: Sequence[int] | None = None) -> list[str]:
    """Cuts a long text, around the span that it marks."""
    if not text.strip():
        return [tag("em", "an empty text")]
    start, end = span or (0, 0)
    first = max(start - most // 2, 0)
    last = max(first + most, end)
    marked = tag("mark", text[start:end]) if span else ""
    return ["…" * (first > 0), text[first:start], marked, text[end:last], "…" * (last < len(text))]


def _row(row: Figures, most: int, facts: Sequence[Any]) -> Html:
    second = row["text_pair"]
    return tag(
        "div.row",
        tag("p", _excerpt(row["text"], most, row.get("span")), dir="auto"),
        None if second is None else tag("p.second", _excerpt(second, most), dir="auto"),
        tag("p.facts", [tag("span", fact) for fact in facts], tag("bdi", row["place"])),
    )


def _rows(rows: Sequence[Figures], shown: int, **answers: str) -> list[Html]:
    """`answers` has the fields to show under each text, and their captions."""

    def facts(row: Figures) -> Iterator[list[str]]:
        yield ["Label ", _name(row["label"])]
        for key, caption in answers.items():
            is_right = row[key] == row["label"]
            yield [f"{caption} ", "was right" if is_right else tag("b.differs", _name(row[key]))]

    listed = [_row(row, _LISTED_CHARACTERS, list(facts(row))) for row in rows[:_LISTED_ROWS]]
    return folded(listed, shown, len(rows))


def _confusion(confusion: Figures, most: int, named: bool) -> tuple[list[str], list[Html]]:
    """Returns a title, which may leave out the class that it stands under, and the texts."""
    label, answer = confusion["label"], confusion["answer"]
    if label is None or answer is None:
        name, fault = (answer, ["false alarm"]) if label is None else (label, ["missed"])
    else:
        name, fault = label, ["taken for ", _name(answer)]
    title = tag("span", [_name(name), " "] if named else None, fault)
    rows = [
        _row(row, _CONFUSED_CHARACTERS, [] if answer is None else [f"{percent(sure, 0)} sure"])
        for row in confusion["rows"][:most]
        for sure in [row["confidence"]]
    ]
    count = tag("span.count", f"{confusion['count']:,}\N{MULTIPLICATION SIGN}")
    return [title, count], folded(rows, 5, confusion["count"])


def confusions(figures: Figures) -> Html | None:
    if not (found := figures["confusions"]):
        return None
    commonest = [_confusion(confusion, 100, named=True) for confusion in found[:8]]
    share = sum(x["count"] for x in found[:8]) / (total := sum(x["count"] for x in found))
    explanation = (
        f"These make up {percent(share, 0)} of its {counted(total, 'mistake')}. Open one to read "
        "the texts. If you can't tell two classes apart either, merge them or define them better."
    )
    return tag(
        "section",
        tag("h2", "What does it get wrong most often?"),
        tag("p", explanation),
        [tag("details.item", tag("summary", title), rows) for title, rows in commonest],
    )


def classes(figures: Figures) -> Html | None:
    if not figures["classes"]:
        return None
    most = min(max(_CONFUSED_ROWS // max(len(figures["confusions"]), 1), 1), 50)
    mistakes = defaultdict(list)
    for confusion in figures["confusions"]:
        title, rows = _confusion(confusion, most, named=False)
        owner = confusion["answer"] if confusion["label"] is None else confusion["label"]
        mistakes[owner].append([tag("h4", title), rows])
    before = (figures["comparison"] or {}).get("class_f1", {})
    items = [_class(x, before.get(x["label"]), mistakes[x["label"]]) for x in figures["classes"]]
    explanation = (
        "The weakest come first. A class's mark (its F1) is high only if the model finds most of "
        "its cases, with few false alarms. Open a class to read its mistakes."
    )
    heading = tag("h2", "How does it do on each class?")
    return tag("section", heading, tag("p", explanation), folded(items, 10))


def _class(found: Figures, f1_before: float | None, mistakes: list[Any]) -> Html:
    facts = [
        wording.class_counts(found),
        *([] if f1_before is None else [f"other model: {percent(f1_before, 0)}"]),
        *(["too few to judge"] if found["support"] < findings.FEW_ROWS else []),
    ]
    summary = tag(
        "summary",
        tag("span", tag("bdi", found["label"]), tag("small", " · ".join(facts))),
        bar(found["f1"]),
        tag("span.value", percent(found["f1"], 0)),
    )
    return tag("details.item.class", summary, mistakes or tag("p.note", "None was missed."))


def comparison(figures: Figures) -> Html | None:
    if not (other := figures["comparison"]):
        return None
    chance = "less than 0.1%" if other["p_value"] < 0.001 else percent(other["p_value"])
    explanation = (
        "Both answered the same rows. If they were equally good, luck would make a gap at least "
        f"this wide {chance} of the time. Under 5% counts as more than chance."
    )
    answers = {"baseline_answer": "Other model", "answer": "This model"}
    lists = [
        [tag("h3", f"{title}: {counted(len(rows), 'row')}"), _rows(rows, 3, **answers)]
        for title, rows in (("Mended", other["mended"]), ("Broken", other["broken"]))
    ]
    title = tag("h2", "Is it better than ", tag("bdi", quoted(other["model"])), "?")
    return tag(
        "section", title, verdicts(findings.comparison(figures)), tag("p", explanation), lists
    )


def suspects(figures: Figures) -> Html | None:
    if not figures["suspects"]:
        return None
    source = figures["suspects_source"] and f" of {quoted(figures['suspects_source'])}"
    explanation = (
        f"Labels can be wrong too. These are the rows{source} whose label the model disputes most "
        "firmly. Check them from the top, and stop when the labels turn out to be right."
    )
    rows = _rows(figures["suspects"], 6, answer="Model")
    return tag("section", tag("h2", "Which labels may be wrong?"), tag("p", explanation), rows)
