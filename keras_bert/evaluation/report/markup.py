"""HTML in which any string is text unless it was built here, and charts drawn with it."""

import html
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple


class Html(str):
    """Markup, as opposed to text."""


def _joined(content: Any) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Html) else html.escape(content).replace("\0", "�")
    return "".join(map(_joined, content or ()))


def tag(selector: str, *content: str | Iterable[Any] | None, **attributes: object) -> Html:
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


def bar(share: float, interval: Sequence[float] = ()) -> Html:
    low, high = (f"{max(end, 0):.1%}" for end in interval or (0, 0))
    whisker = tag("b", style=f"left: {low}; right: calc(100% - {high})") if interval else None
    return tag("span.bar", tag("i", style=f"width: {max(share, 0):.1%}"), whisker)


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float]  # From one end to the other.
    written: Callable[[float], str]

    def place(self, value: float) -> float:
        return 100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Dot(NamedTuple):
    x: float
    y: float
    radius: float = 4
    title: str = ""


def chart(
    x: Axis,
    y: Axis,
    *,
    line: Sequence[tuple[float, float]] = (),
    dots: Sequence[Dot] = (),
    diagonal: bool = False,
) -> Html:
    """Positions are percentages, so that the chart fits any screen and its text keeps its size."""

    def across(value: float) -> str:
        return f"{x.place(value):.2f}%"

    def up(value: float) -> str:
        return f"{100 - y.place(value):.2f}%"

    points = " ".join(f"{across(a)},{up(b)}" for a, b in line).replace("%", "")
    marks = [
        [tag("line", x1=0, x2="100%", y1=up(tick), y2=up(tick)) for tick in y.ticks],
        [tag("text.y", y.written(tick), x=-8, y=up(tick), dy=4) for tick in y.ticks],
        [tag("text.x", x.written(tick), x=across(tick), y="100%", dy=20) for tick in x.ticks],
        tag("line.ideal", x1=0, y1="100%", x2="100%", y2=0) if diagonal else None,
        tag(
            "svg", tag("polyline", points=points), viewBox="0 0 100 100", preserveAspectRatio="none"
        ),
        [
            tag("circle", tag("title", dot.title), cx=across(dot.x), cy=up(dot.y), r=dot.radius)
            for dot in dots
        ],
    ]
    drawing = tag("svg", marks, role="img", aria_label=f"{y.title}, against: {x.title}")
    return tag("div.chart", tag("p.y", y.title), tag("div", drawing), tag("p.x", x.title))
