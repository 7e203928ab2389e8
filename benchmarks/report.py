"""The benchmark's records as a table and a chart."""

import statistics

import matplotlib.figure


def _speeds(rounds):
    return [record["count"] / record["seconds"] for record in rounds[1:]]


def _ratios(contenders, name):
    """Our speed over a peer's in each round, as neighbouring turns share the machine's mood."""
    return [
        a / b for a, b in zip(_speeds(contenders["ours"]), _speeds(contenders[name]), strict=True)
    ]


def table(records):
    lines = [
        "| work | contender | speed | ours over it (range) | accuracy | peak GB | start, s |",
        "|---" * 7 + "|",
    ]
    for title, contenders in records.items():
        for name, rounds in contenders.items():
            ratios, accuracy = _ratios(contenders, name), rounds[-1]["accuracy"]
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            cells = [
                title if name == "ours" else "",
                name,
                f"{statistics.median(_speeds(rounds)):.1f}",
                "" if name == "ours" else spread,
                "" if accuracy is None else f"{100 * accuracy:.1f}",
                f"{rounds[-1]['peak_gb']:.1f}",
                f"{rounds[0]['seconds']:.0f}" if accuracy is None else "",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(records, path):
    bars = {
        f"{title.rpartition(',')[0]} / {name}": statistics.median(_ratios(contenders, name))
        for title, contenders in records.items()
        for name in contenders
        if name != "ours"
    }
    figure = matplotlib.figure.Figure((9, 1 + 0.3 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if ratio >= 1 else "#c8553d" for ratio in bars.values()]
    axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt=" %.2f")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("our speed over the peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
