"""Draws the manual's charts from its own tables. It needs `pip install matplotlib`."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
OURS, OTHER = "#2f6f8f", "#b4bcc2"

Table = dict[str, dict[str, str]]


def table(heading: str) -> Table:
    """The first one under that heading of benchmarks.md, by row and then by column."""
    section = (DOCS / "benchmarks.md").read_text("utf-8").partition(f"\n## {heading}\n")[2]
    lines = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def draw(name: str, panels: dict[str, dict[str, str]], *, columns: int) -> None:
    """A panel of bars for each title. Its first bar is the one that the others are held to."""
    rows, bars = len(panels) // columns, max(map(len, panels.values()))
    figure = Figure(figsize=(8, rows * (0.5 + 0.3 * bars)), layout="constrained")
    for at, (title, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, at)
        colours = [OURS] + [OTHER] * (len(values) - 1)
        drawn = axes.barh(list(values), list(map(float, values.values())), color=colours)
        axes.bar_label(drawn, list(values.values()), padding=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.tick_params(left=False, bottom=False, labelbottom=False)
        axes.spines[:].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(DOCS / f"{name}.svg", metadata=dict.fromkeys(("Date", "Creator")))


def main() -> None:
    servers = "memhold", "mcp-memory-service"
    rows = list(table("Speed").items())[:4]
    beside = {figure: {s: row[s] for s in servers} for figure, row in rows}
    draw("speed", beside, columns=2)
    times = {tenant: row["Search p50, ms"] for tenant, row in table("Scale").items()}
    draw("scale", {"Search p50, ms": times}, columns=1)


if __name__ == "__main__":
    main()
