"""The table and the chart of docs/performance.md."""

import html
import itertools
import re
from pathlib import Path
from statistics import geometric_mean

from .figures import Figure

TABLE = re.compile(r"^\| Measure \|.*\n(\|.*\n)+", re.MULTILINE)
ROW_HEIGHT = 19
LABEL_WIDTH = 330
UNIT_WIDTH = 130
LONGEST_BAR = 3.3
STYLE = """text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
.win { fill: #1a7f64 } .loss { fill: #cf3e2e } .paper { fill: #fff } line { stroke: #59636e }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .paper { fill: #0d1117 } }"""


def is_loss(figure: Figure) -> bool:
    ours, *peers = figure.values
    return any(peer > ours if figure.more_is_better else peer < ours for peer in peers)


def row(figure: Figure) -> str:
    ratio = "" if figure.ratio is None else f"{figure.ratio:.{2 if figure.ratio > 0.01 else 4}f}×"
    cells = [figure.name, *map(figure.form.format, figure.values)]
    return f"| {' | '.join(cells)} | {ratio}{' (worse)' if is_loss(figure) else ''} |"


def mean_row(members: list[Figure]) -> list[str]:
    """For a group of speeds. Each counts against whichever peer is better at it."""
    ratios = [it.ratio for it in members if it.ratio and it.more_is_better]
    blanks = " |" * len(members[0].values)
    return [f"| Geometric mean |{blanks} {geometric_mean(ratios):.2f}× |"] if ratios[2:] else []


def grouped(figures: list[Figure]) -> dict[str, list[Figure]]:
    titles = dict.fromkeys(figure.group for figure in figures)
    return {title: [it for it in figures if it.group == title] for title in titles}


def table(names: list[str], figures: list[Figure]) -> str:
    lines = [f"| Measure | {' | '.join(names)} | Over the better peer |"]
    lines.append("|---" + "|--:" * (len(names) + 1) + "|")
    for title, members in grouped(figures).items():
        lines += [f"| **{title}** |{' |' * (len(names) + 1)}", *map(row, members)]
        lines += mean_row(members)
    return "".join(f"{line}\n" for line in lines)


def bar(figure: Figure, ratio: float, y: int) -> str:
    width = min(ratio, LONGEST_BAR) * UNIT_WIDTH
    return (
        f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{html.escape(figure.name)}</text>'
        f'<rect class="{"loss" if is_loss(figure) else "win"}" x="{LABEL_WIDTH}" y="{y - 11}" '
        f'width="{width:.0f}" height="13"/>'
        f'<line x1="{LABEL_WIDTH + UNIT_WIDTH}" x2="{LABEL_WIDTH + UNIT_WIDTH}" '
        f'y1="{y - 14}" y2="{y + 5}"/>'
        f'<text x="{LABEL_WIDTH + max(width, UNIT_WIDTH) + 6:.0f}" y="{y}">{ratio:.2f}×</text>'
    )


def chart(figures: list[Figure]) -> str:
    """A bar for each ratio, against a line for the better peer."""
    rows = itertools.count(ROW_HEIGHT + 4, ROW_HEIGHT)
    shapes = [f'<text x="12" y="{next(rows)}">Slotwise against the better peer (the line)</text>']
    for title, members in grouped([it for it in figures if it.ratio]).items():
        next(rows)
        sense = "longer" if members[0].more_is_better else "shorter"
        heading = html.escape(f"{title} ({sense} is better)")
        shapes.append(f'<text class="title" x="12" y="{next(rows)}">{heading}</text>')
        shapes += [bar(figure, figure.ratio or 0, next(rows)) for figure in members]
    width, height = LABEL_WIDTH + LONGEST_BAR * UNIT_WIDTH + 60, next(rows)
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}">'
    paper = '<rect class="paper" width="100%" height="100%"/>'
    return "\n".join([frame, f"<style>{STYLE}</style>", paper, *shapes, "</svg>\n"])


def publish(page: Path, names: list[str], figures: list[Figure]) -> None:
    text, tables = TABLE.subn(lambda _: table(names, figures), page.read_text())
    if tables != 1:
        raise SystemExit(f"{page} must have one table whose first column is Measure")
    page.write_text(text)
    page.with_suffix(".svg").write_text(chart(figures))
