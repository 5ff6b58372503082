"""The plots that are tables: of intervals, of counts, and of shaded cells.

The page's security policy allows no inline style, so bars are small SVG images and shades are
classes. Places along a bar are in per cent, which fits it to any width.
"""

from collections.abc import Iterator, Sequence

from ..report.catalogue import Figure, percent
from ..report.document.blocks import Line, Plot
from ..report.wording import TIED, tied
from .axes import Axis, extent, linear_axis, tick_text
from .markup import (
    Content,
    Markup,
    TableCell,
    capital,
    caption,
    cases_address,
    element,
    figure_link,
    name_with_badge,
    table,
)

COLOURS = 6
SHADES = 20
SHADE_STYLE = "".join(f".shade{n} {{ --heat: {n / SHADES}; }}\n" for n in range(SHADES + 1))


def colour(line: Line) -> str:
    return f"hue{line.colour % COLOURS}"


def star_note(lines: Sequence[Line], figures: Sequence[Figure]) -> str:
    starred = any(one.interval(line.row).endswith("*") for line in lines for one in figures)
    return "* The interval does not allow for stopping early." if starred else ""


def _bounds(line: Line, figure: Figure) -> list[float]:
    return line.row[f"{figure.key}_bounds"] if figure.bounds(line.row) else []


def _axis(lines: Sequence[Line], figure: Figure) -> Axis:
    values = [end for line in lines for end in (*extent(line, figure), *_bounds(line, figure))]
    if figure.on_scale:
        values += lines[0].row.get("scale", ())
    if figure.even is not None:
        values.append(figure.even)
    return linear_axis(values, 3, 97, most_ticks=5)


def _bar(line: Line, figure: Figure, axis: Axis) -> TableCell:
    """A dot for the value, a line for its interval, and a band for its bounds."""

    def at(value: float) -> str:
        return f"{axis.place(value):.1f}%"

    def upright(kind: str, value: float) -> Markup:
        return element(f"line.{kind}", x1=at(value), x2=at(value), y2="100%")

    def span(kind: str, ends: Sequence[float]) -> Markup:
        return element(f"line.{kind}", x1=at(min(ends)), x2=at(max(ends)), y1="50%", y2="50%")

    marks = [upright("grid", tick) for tick in axis.ticks]
    if figure.even is not None:
        marks.append(upright("even", figure.even))
    if bounds := _bounds(line, figure):
        marks.append(span("bounds", bounds))
    marks.append(span("range", extent(line, figure)))
    marks.append(element("circle", cx=at(line.row[figure.key]), cy="50%", r=4.5))
    return TableCell(f"td.bar.{colour(line)}", element("svg", marks, aria_hidden="true"))


def _ruler(axis: Axis, figure: Figure) -> TableCell:
    ticks = (
        element("text.tick.middle", tick_text(tick, figure), x=f"{axis.place(tick):.1f}%", y="50%")
        for tick in axis.ticks
    )
    return TableCell("td.bar.ruler", element("svg", ticks, aria_hidden="true"))


def _value(line: Line, figure: Figure) -> TableCell:
    interval = element("small", figure.interval(line.row))
    return TableCell("td", [figure_link(line, figure), " ", interval])


def _key(plot: Plot) -> Iterator[str]:
    """How to read the bars."""
    figure = plot.figures[0]
    yield "A line is the 95% interval."
    if figure.even is not None:
        yield f"The dashes mark {tick_text(figure.even, figure)}."
    if any(_bounds(line, figure) for line in plot.lines):
        yield "A pale band is the worst and the best that unscored cases could make the figure."
    yield star_note(plot.lines, [figure])


def intervals(plot: Plot) -> Content:
    """Scores on different scales share no axis, so each is drawn along its own."""
    figure, shared = plot.figures[0], _axis(plot.lines, plot.figures[0])
    scales = {tuple(line.row.get("scale", ())) for line in plot.lines}
    own_scales = figure.on_scale and len(scales) > 1
    rows = []
    for line in plot.lines:
        bar = _bar(line, figure, _axis([line], figure) if own_scales else shared)
        rows.append([TableCell("th", name_with_badge(line)), bar, _value(line, figure)])
    if not own_scales:
        rows.append([TableCell("td"), _ruler(shared, figure)])
    return [
        table("bars.headless", ["", "", capital(figure.title)], rows),
        caption(plot.caption, *_key(plot), "Each is drawn on its own scale." if own_scales else ""),
    ]


def ranking(plot: Plot) -> Content:
    """Lines that have a `rank`, with `rank_ci` and `tied_with` as a leaderboard gives them."""
    figure, *others = plot.figures
    axis, rows = _axis(plot.lines, figure), []
    for line in plot.lines:
        best, worst = line.row["rank_ci"]
        possible = element("small", f" ({best}–{worst})") if best < worst else ""
        name = element("a", line.name, href=cases_address(line.cases))
        badge = line.badge and element("span.badge.failed", line.badge)
        ties = element("small.ties", tied(line.row["tied_with"])) if line.row["tied_with"] else ""
        cells = [
            TableCell("td.rank", [str(line.row["rank"]), possible]),
            TableCell("th", [name, badge, ties]),
            _bar(line, figure, axis),
            _value(line, figure),
        ]
        rows.append(cells + [TableCell("td.minor", line.texts(other)[0]) for other in others])
    rows.append([TableCell("td"), TableCell("td"), _ruler(axis, figure)])
    headers = ["Rank", "Model", "", *(capital(one.title) for one in plot.figures)]
    ranks = f"In parentheses are the possible ranks. {TIED}."
    return [
        table("bars.board", headers, rows, whole=True),
        [element("p.caution", warning) for warning in plot.warnings],
        caption(ranks, *_key(plot), plot.caption),
    ]


def counts(plot: Plot) -> Content:
    """Lines that have a count, and perhaps a `share` of all."""
    figure, rows = plot.figures[0], []
    most = max(line.row[figure.key] for line in plot.lines)
    for line in plot.lines:
        bar = element("rect", width=f"{line.row[figure.key] / most:.1%}", height=14, rx=3)
        share = element("small", f"({percent(line.row['share'])})") if "share" in line.row else ""
        cells = [
            TableCell("th", line.name),
            TableCell("td.bar.count.hue0", element("svg", bar, aria_hidden="true")),
            TableCell("td", [figure_link(line, figure), " ", share]),
        ]
        rows.append(cells)
    return [table("bars.headless", ["", "", capital(figure.title)], rows), caption(plot.caption)]


def _matrix(classes: str, corner: str, cells: Sequence[tuple[Line, TableCell]]) -> Markup:
    """Puts each cell by its line's name and column."""
    columns = list(dict.fromkeys(line.column for line, _ in cells))
    by_name: dict[str, dict[str, TableCell]] = {}
    for line, cell in cells:
        by_name.setdefault(line.name, {})[line.column] = cell
    rows = (
        [TableCell("th", name), *(own.get(column, TableCell("td", "–")) for column in columns)]
        for name, own in by_name.items()
    )
    return table(classes, [corner, *columns], rows)


def heat_map(plot: Plot) -> Content:
    figure = plot.figures[0]
    values = [line.row[figure.key] for line in plot.lines if figure.is_in(line.row)]
    low, high = min(values), max(values)

    def cell(line: Line) -> TableCell:
        if not figure.is_in(line.row):
            return TableCell("td", "–")
        shade = round(SHADES * (line.row[figure.key] - low) / (high - low or 1))
        size = f"{line.row['n']:,} cases" if "n" in line.row else ""
        interval = element("small", figure.interval(line.row))
        link = element("div", figure_link(line, figure), interval, title=size)
        return TableCell(f"td.heat.shade{shade}", link)

    key = "A stronger colour is higher. Brackets hold the 95% interval."
    matrix = _matrix("heats", "", [(line, cell(line)) for line in plot.lines])
    return [matrix, caption(plot.caption, key, star_note(plot.lines, [figure]))]


def confusion(plot: Plot) -> Content:
    """Lines that are named for a label, in the column of a verdict, and shaded by `share`."""
    figure, cells = plot.figures[0], []
    for line in plot.lines:
        tone = "right" if line.name == line.column else "off"
        content = figure_link(line, figure) if line.row[figure.key] else element("span.value", "0")
        shade = round(SHADES * line.row["share"])
        cells.append((line, TableCell(f"td.heat.{tone}.shade{shade}", content)))
    return [_matrix("heats.confusion", "Label ↓ Verdict →", cells), caption(plot.caption)]
