"""HTML in which any string is text unless it was built here, and charts drawn with it."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Html(str):
    """Markup, as opposed to text."""


Content = str | Iterable["Content"] | None
Point = tuple[float, float]


class Section(NamedTuple):
    name: str  # In the list of contents.
    question: Content  # Its heading.
    content: Content


def _joined(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else html.escape(content).replace("\0", "�")
    return "".join(map(_joined, content or ()))


def tag(selector: str, *content: Content, **attributes: object) -> Html:
    """`tag("p.note", "a < b")` is `<p class="note">a &lt; b</p>`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    written = "".join(
        f' {key.replace("_", "-")}="{html.escape(str(value))}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{_joined(content)}</{name}>")


def folded(items: Sequence[Html], shown: int, total: int | None = None) -> list[Html]:
    """Shows the first items, and the others on request. `total` counts those left out, too."""
    shown = len(items) if len(items) <= shown + 2 else shown
    rest, left_out = list(items[shown:]), (total or len(items)) - len(items)
    note = [tag("p.note", f"{left_out:,} more are not shown.")] if left_out else []
    if not rest:
        return [*items, *note]
    more = tag("details.more", tag("summary", f"Show {len(rest):,} more"), rest, note)
    return [*items[:shown], more]


def table(header: Sequence[str], rows: Iterable[Sequence[Content]]) -> Html:
    body = [tag("tr", [tag("td", cell) for cell in row]) for row in rows]
    return tag("table", tag("tr", [tag("th", title) for title in header]), body)


def bar(share: float, interval: Sequence[float] = ()) -> Html:
    low, high = (f"{max(end, 0):.1%}" for end in interval or (0, 0))
    whisker = tag("b", style=f"left: {low}; right: calc(100% - {high})") if interval else None
    return tag("span.bar", tag("i", style=f"width: {max(share, 0):.1%}"), whisker)


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    written: Callable[[float], str]

    @classmethod
    def fitted(cls, title: str, values: Sequence[float], written: Callable[[float], str]) -> "Axis":
        """Spans the values, with a little room at each end."""
        room = (max(values) - min(values) or abs(values[0]) or 1) / 25
        return cls(title, min(values) - room, max(values) + room, written)

    @property
    def ticks(self) -> list[float]:
        """Two to six round numbers between the ends."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough - 1e-12)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [index * step for index in range(first, last + 1)]

    def place(self, value: float) -> float:
        return 100 * (value - self.low) / (self.high - self.low)


class Dot(NamedTuple):
    x: float
    y: float
    radius: float = 4
    title: str = ""


def chart(
    x: Axis,
    y: Axis,
    *,
    line: Sequence[Point] = (),
    dots: Sequence[Dot] = (),
    dashed: Sequence[Point] = (),
) -> Html:
    """Positions are percentages, so that the chart fits any screen and its text keeps its size."""

    def across(value: float) -> str:
        return f"{x.place(value):.2f}%"

    def up(value: float) -> str:
        return f"{100 - y.place(value):.2f}%"

    lines = [
        tag(selector, points=" ".join(f"{across(a)},{up(b)}" for a, b in points).replace("%", ""))
        for selector, points in (("polyline.dashed", dashed), ("polyline", line))
    ]
    marks = [
        [tag("line", x1=0, x2="100%", y1=up(tick), y2=up(tick)) for tick in y.ticks],
        [tag("text.y", y.written(tick), x=-8, y=up(tick), dy=4) for tick in y.ticks],
        [tag("text.x", x.written(tick), x=across(tick), y="100%", dy=20) for tick in x.ticks],
        tag("svg", lines, viewBox="0 0 100 100", preserveAspectRatio="none"),
        [
            tag("circle", tag("title", dot.title), cx=across(dot.x), cy=up(dot.y), r=dot.radius)
            for dot in dots
        ],
    ]
    drawing = tag("svg", marks, role="img", aria_label=f"{y.title}, against: {x.title}")
    margin = f"--ticks: {max(len(y.written(tick)) for tick in y.ticks)}ch"
    parts = tag("p.y", y.title), tag("div", drawing), tag("p.x", x.title)
    return tag("div.chart", parts, style=margin)
