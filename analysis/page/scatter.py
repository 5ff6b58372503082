"""A scatter plot of one figure against another, with each point's name beside it."""

from collections.abc import Iterator, Sequence

from ..report.document.blocks import Plot
from .axes import extent, linear_axis, log_axis, tick_text
from .markup import Content, Markup, caption, cases_address, element
from .plots import colour, star_note

WIDTHS = {"roomy": 520, "narrow": 330}
"""Scaling would shrink the text, so it is drawn at two widths, and the style sheet shows one."""

LEFT, TOP, BOTTOM, HEIGHT = 48, 8, 262, 288
LONGEST_NAME = 30
LETTER_WIDTH = 6.4


def _first_difference(one: str, other: str) -> int:
    return next((at for at, letter in enumerate(one) if letter != other[at : at + 1]), 0)


def _shortened(name: str, names: Sequence[str]) -> str:
    """A long name is cut down to the part in which it first differs from the name most like it."""
    if len(name) <= LONGEST_NAME:
        return name
    differs = max(_first_difference(name, other) for other in names)
    start = max(min(differs - LONGEST_NAME // 2, len(name) - LONGEST_NAME), 0)
    end = start + LONGEST_NAME
    return f"{'…' if start else ''}{name[start:end]}{'…' if end < len(name) else ''}"


def _labels(points: Sequence[tuple[str, float, float]], width: int) -> Iterator[Markup]:
    """Each name takes the first free place round its point. With none, the tooltip must do."""
    names = [name for name, _, _ in points]
    taken = [(x - 5, x + 5, y) for _, x, y in points]
    for name, point_x, point_y in points:
        text = _shortened(name, names)
        half = len(text) * LETTER_WIDTH / 2
        for right, down in ((half + 12, 0), (-half - 12, 0), (0, -17), (0, 17), (-half, -17)):
            x, y = point_x + right, point_y + down
            start, end = x - half, x + half
            overlaps = any(a <= end and start <= b and abs(at - y) <= 15 for a, b, at in taken)
            if start > LEFT and end < width and not overlaps:
                taken.append((start, end, y))
                yield element("text.halo.middle", text, x=x, y=y)
                break


def _drawing(plot: Plot, logarithmic: bool, width: int) -> Iterator[Content]:
    upward, across = plot.figures
    make_axis = log_axis if logarithmic else linear_axis
    x_axis = make_axis([line.row[across.key] for line in plot.lines], LEFT, width - 40)
    y_axis = linear_axis([end for line in plot.lines for end in extent(line, upward)], BOTTOM, TOP)
    for tick in y_axis.ticks:
        y = y_axis.place(tick)
        yield element("line.grid", x1=LEFT, y1=y, x2=width - 12, y2=y)
        yield element("text.tick.end", tick_text(tick, upward), x=LEFT - 8, y=y)
    for tick in (tick for tick in x_axis.ticks if tick >= 0):
        x = x_axis.place(tick)
        yield element("line.grid", x1=x, y1=TOP, x2=x, y2=BOTTOM)
        yield element("text.tick.middle", tick_text(tick, across), x=x, y=BOTTOM + 16)
    points: list[tuple[str, float, float]] = []
    for line in sorted(plot.lines, key=lambda line: line.row[across.key]):
        x, y = x_axis.place(line.row[across.key]), y_axis.place(line.row[upward.key])
        ends = [y_axis.place(end) for end in extent(line, upward)]
        values = f"{line.texts(upward)[0]} for {line.texts(across)[0]}"
        yield element(
            f"a.{colour(line)}",
            element("title", f"{line.name} ({line.column}): {values}"),
            element("line.whisker", x1=x, y1=min(ends), x2=x, y2=max(ends)),
            line.badge and element("circle.ring", cx=x, cy=y, r=9),
            element("circle", cx=x, cy=y, r=4.5),
            href=cases_address(line.cases_behind(upward) or line.cases),
        )
        points.insert(0 if line.badge else len(points), (line.name, x, y))  # First pick of places.
    yield _labels(points, width)


def scatter(plot: Plot) -> Content:
    """The first figure against the second. The legend has the lines' columns."""
    across = [line.row[plot.figures[1].key] for line in plot.lines]
    logarithmic = 0 < min(across) < max(across) / 10
    drawings = [
        element(f"svg.{name}", _drawing(plot, logarithmic, width), viewBox=f"0 0 {width} {HEIGHT}")
        for name, width in WIDTHS.items()
    ]
    colours = {line.column: colour(line) for line in plot.lines}
    legend = element("p.legend", (element(f"span.{hue}", name) for name, hue in colours.items()))
    scale = "The scale across is logarithmic." if logarithmic else ""
    return [drawings, legend, caption(plot.caption, scale, star_note(plot.lines, plot.figures))]
