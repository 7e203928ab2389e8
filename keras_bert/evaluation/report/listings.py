"""The sections of the page that list classes and rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from keras_bert.evaluation.report import findings, wording
from keras_bert.evaluation.report.markup import Content, Html, Section, bar, folded, table, tag
from keras_bert.evaluation.report.wording import Figures, counted, percent, plural, quoted

# These keep the page small. The figures have every row, whole.
_LISTED_ROWS, _LISTED_CHARACTERS = 500, 1000
_CONFUSED_ROWS, _CONFUSED_CHARACTERS = 10_000, 400
_LISTED_CONFUSIONS = 8

_CHANGES = {
    "better": "Better",
    "worse": "Worse",
    "same": "The same",
    "unclear": "Could be chance",
    "harmless": "Both good enough",
    "off_target": "The larger misses the target",
}

Label = str | float | list[str]  # As JSON holds a label or an answer.
Marks = Sequence[tuple[int, int, str]]


def paragraphs(selector: str, every: Iterable[findings.Finding]) -> list[Html]:
    return [tag(selector + ".warning" * x.is_warning, x.text) for x in every]


def label_name(label: Label, wrong: Sequence[Label] = ()) -> Html:
    """Shows a label or a list of them. Those in `wrong` are coloured."""
    if isinstance(label, list):
        return tag("span", [[label_name(x, wrong), " "] for x in label] or tag("em", "nothing"))
    text = label if isinstance(label, str) else wording.number(label)
    name = tag("bdi.name.wrong" if label in wrong else "bdi.name", _excerpt(text, 300))
    return Html(name.replace("_", "_<wbr>"))  # Where a phone may break the line.


def _excerpt(text: str, most: int, marks: Marks = ()) -> Iterator[str]:
    """Marks spans of a text. Of a long text, it keeps the start or what is around the marks."""
    if not text.strip():
        yield tag("em", "an empty text")
    cuts = sorted({0, len(text), *(cut for mark in marks for cut in mark[:2])})
    for start, end in itertools.pairwise(cuts):
        piece, kinds = text[start:end], [x[2] for x in marks if x[0] <= start and end <= x[1]]
        after, before = (most // 3 * (start > 0), most // 3 * (end < len(text)))
        after = after if marks else most
        if kinds:
            yield tag(f"mark.{min(kinds)}", piece)  # Where they overlap, "right" comes first.
        elif len(piece) > after + before + 20:
            yield f"{piece[:after]} … {piece[len(piece) - before :]}"
        else:
            yield piece


def _row(row: Figures, most: int, facts: Sequence[Content], marks: tuple[Marks, Marks]) -> Html:
    """`marks` has the spans to mark in the first text, and those in the second."""
    second = row["text_pair"]
    return tag(
        "div.row",
        tag("p", _excerpt(row["text"], most, marks[0]), dir="auto"),
        None if second is None else tag("p.second", _excerpt(second, most, marks[1]), dir="auto"),
        tag("p.facts", [tag("span", fact) for fact in facts], tag("bdi", row["place"])),
        _similar(row.get("similar")),
    )


def _similar(rows: Sequence[Figures] | None) -> Html | None:
    if not rows:
        return None
    items = [
        tag("p.facts", tag("bdi", x["text"]), label_name(x["label"]), tag("bdi", x["place"]))
        for x in rows
    ]
    return tag("details.more", tag("summary", "Training rows most like it"), items)


def plain_rows(rows: Sequence[Figures], total: int | None = None) -> list[Html]:
    """Lists texts, each with the model's answer if it has one."""
    answers = ([["Model ", label_name(x["answer"])]] if "answer" in x else [] for x in rows)
    pairs = zip(rows, answers, strict=True)
    return folded([_row(x, _CONFUSED_CHARACTERS, facts, ((), ())) for x, facts in pairs], 5, total)


def _rows(figures: Figures, rows: Sequence[Figures], shown: int, **captions: str) -> list[Html]:
    """`captions` names each model whose answer is shown, by the field that holds that answer."""
    spec = wording.spec(figures)

    def answer(row: Figures, key: str) -> Content:
        label, given = row["label"], row[key]
        is_right = row.get(key.replace("answer", "is_right"))
        if is_right is not False:
            return [label_name(given), " (right)" if is_right else None]
        if not isinstance(given, list):
            return label_name(given, [given])
        missed = [] if spec.answers_are_spans or not given else [x for x in label if x not in given]
        extra = [x for x in given if x not in label]
        return [label_name(given, extra), missed and ["but missed ", label_name(missed)]]

    def listed(row: Figures) -> Html:
        facts: list[Content] = [
            [f"{spec.label_caption} ", label_name(row["label"])],
            *([f"{caption} ", answer(row, key)] for key, caption in captions.items()),
        ]
        marks = row.get("marks", ())
        return _row(
            row, _LISTED_CHARACTERS, facts, ((), marks) if spec.answers_are_spans else (marks, ())
        )

    return folded([listed(row) for row in rows[:_LISTED_ROWS]], shown, len(rows))


def times(count: int) -> Html:
    return tag("span.count", f"{count:,}\N{MULTIPLICATION SIGN}")


def _fault(confusion: Figures, named: bool = True) -> Html:
    """Says what went wrong. It may leave out the class, where it stands under that."""
    label, answer = confusion["label"], confusion["answer"]
    if label is None or answer is None:
        name, fault = (answer, ["false alarm"]) if label is None else (label, ["missed"])
    else:
        name, fault = label, ["taken for ", label_name(answer)]
    return tag("span", [label_name(name), " "] if named else None, fault)


def _confused_rows(confusion: Figures, most: int) -> list[Html]:
    rows = []
    for row in confusion["rows"][:most]:
        facts = [] if confusion["answer"] is None else [f"{percent(row['confidence'], 0)} sure"]
        spans = row.get("reasons", [[row["span"]] if row["span"] else (), ()])
        first, second = ([(start, end, "wrong") for start, end in side] for side in spans)
        rows.append(_row(row, _CONFUSED_CHARACTERS, facts, (first, second)))
    return folded(rows, 5, confusion["count"])


def confusions(figures: Figures) -> Section | None:
    """Two classes that are taken for each other are one confusion, in both its directions."""
    groups = defaultdict(list)
    for confusion in figures["confusions"]:
        ends = confusion["label"], confusion["answer"]
        groups[ends if None in ends else frozenset(ends)].append(confusion)
    if not groups:
        return None
    counts = {key: sum(x["count"] for x in group) for key, group in groups.items()}
    commonest = sorted(counts, key=lambda key: -counts[key])[:_LISTED_CONFUSIONS]
    items = []
    for key in commonest:
        first, *reverse = groups[key]
        title = _fault(first)
        if reverse:
            title = tag(
                "span", label_name(first["label"]), " mixed up with ", label_name(first["answer"])
            )
        content = [
            [reverse and tag("h4", _fault(x), times(x["count"])), _confused_rows(x, 50)]
            for x in groups[key]
        ]
        summary = tag("summary", title, times(counts[key]))
        items.append(tag("details.item", summary, content))
    total = sum(counts.values())
    explanation = (
        f"These make up {percent(sum(counts[key] for key in commonest) / total, 0)} of its "
        f"{counted(total, 'mistake')}. Open one to read the texts. If you can't tell two classes "
        "apart either, merge them or define them better."
    )
    answered = [row for x in figures["confusions"] if x["answer"] is not None for row in x["rows"]]
    if explained := sum("reasons" in row for row in answered):
        explanation += " The marked words speak most for the wrong answer, in the saved model."
        if explained < len(answered):
            explanation += f" To save time, only {explained:,} mistakes have such marks."
    return Section("Mistakes", "What does it get wrong most often?", [tag("p", explanation), items])


def classes(figures: Figures) -> Section | None:
    if not figures["classes"]:
        return None
    most = min(max(_CONFUSED_ROWS // max(len(figures["confusions"]), 1), 1), 50)
    mistakes: defaultdict[str, list[Content]] = defaultdict(list)
    for x in figures["confusions"]:
        title = tag("h4", _fault(x, named=False), times(x["count"]))
        mistakes[x["answer"] if x["label"] is None else x["label"]] += (
            title,
            _confused_rows(x, most),
        )
    before = (figures["comparison"] or {}).get("class_f1", {})
    items = [_class(x, before.get(x["label"]), mistakes[x["label"]]) for x in figures["classes"]]
    explanation = (
        "The weakest come first. A class's mark (its F1) is high only if the model finds most of "
        "its cases, with few false alarms. Open a class to read its mistakes."
    )
    content = tag("p", explanation), folded(items, 10)
    return Section("Classes", "How does it do on each class?", content)


def _class(scores: Figures, f1_before: float | None, mistakes: Content) -> Html:
    facts = [
        wording.class_counts(scores),
        *([] if f1_before is None else [f"other model: {percent(f1_before, 0)}"]),
        *(["too few to judge"] if scores["support"] < findings.FEW_ROWS else []),
    ]
    summary = tag(
        "summary",
        tag("span", tag("bdi", scores["label"]), tag("small", " · ".join(facts))),
        bar(scores["f1"]),
        tag("span.value", percent(scores["f1"], 0)),
    )
    return tag("details.item.class", summary, mistakes or tag("p.note", "None was missed."))


def comparison(figures: Figures) -> Section | None:
    if not (other := figures["comparison"]):
        return None
    tests = [
        [
            metric.title,
            metric.written(test["value"]),
            metric.written(test["baseline_value"]),
            tag(f"span.{test['change']}", _CHANGES[test["change"]]),
        ]
        for name, test in other.get("tests", {}).items()
        for metric in [wording.metric(name)]
    ]
    explanation = (
        f"Both answered the same {plural(wording.spec(figures).row_noun)}. A gap counts only if "
        "luck would make one so wide less than 5% of the time."
    )
    captions = {"baseline_answer": "Other model", "answer": "This model"}
    lists = [
        [
            tag("h3", f"{title} on {wording.rows(figures, len(rows))}"),
            _rows(figures, rows, 3, **captions),
        ]
        for title, rows in (("Better", other["mended"]), ("Worse", other["broken"]))
    ]
    content = (
        tag("p", explanation),
        tests and tag("div.tests", table(("", "This model", "Other model", "Result"), tests)),
        lists,
        paragraphs("p.banner", findings.verdict(figures)),
    )
    question = "Is it better than ", tag("bdi", quoted(other["model"])), "?"
    return Section("Comparison", question, content)


def worst(figures: Figures) -> Section | None:
    if not (rows := figures.get("worst")):
        return None
    explanation = (
        f"These are the {plural(wording.spec(figures).row_noun)} on which it is furthest from the "
        "truth. Look for what they have in common."
    )
    content = tag("p", explanation), _rows(figures, rows, 5, answer="Model")
    return Section("Worst cases", "Where does it do worst?", content)


def suspects(figures: Figures) -> Section | None:
    if not figures["suspects"]:
        return None
    source = figures["suspects_source"] and f" of {quoted(figures['suspects_source'])}"
    explanation = (
        f"Labels can be wrong too. These are the {plural(wording.spec(figures).row_noun)}{source} "
        "whose label the model disputes most firmly. Check them from the top, and stop when the "
        "labels turn out to be right."
    )
    content = tag("p", explanation), _rows(figures, figures["suspects"], 6, answer="Model")
    return Section("Suspect labels", "Which labels may be wrong?", content)
