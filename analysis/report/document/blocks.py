"""The blocks that a document is made of, and how each reads where there is only text.

A renderer of text needs only the four kinds of `TextBlock`, which `as_text` reduces a document to.
All text in a block is literal, since users wrote much of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from ...stats.rows import ReportRow
from ...texts import excerpt
from ..catalogue import Figure, Filter

EXCERPT = 280
"""The characters of an example's text that are shown where there is only text."""

Cell = str | tuple[str, ...]
"""A text, or several that stand under one another."""


class Heading(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]


class Listing(NamedTuple):
    """A table of texts. The first cell of a line names it, and has `title` for its header."""

    title: str
    headers: Sequence[str]
    lines: Sequence[Sequence[Cell]]

    def without_empty_columns(self) -> "Listing":
        width = len(self.headers) + 1
        kept = [at for at in range(1, width) if any(any(line[at]) for line in self.lines)]
        lines = [[line[0], *(line[at] for at in kept)] for line in self.lines]
        return Listing(self.title, [self.headers[at - 1] for at in kept], lines)


TextBlock = Heading | Bullets | Listing | str
"""A string is a paragraph."""


def authors_of(row: ReportRow) -> dict[str, str]:
    """The model that "output 1" and "output 2" each stand for, in a row on two models."""
    baseline, candidate = row.get("baseline"), row.get("candidate")
    named = baseline and candidate and baseline != candidate
    return {"output 1": row["baseline"], "output 2": row["candidate"]} if named else {}


def by_author(cases: Filter, row: ReportRow) -> Filter:
    """The filter with models in place of outputs, as a model may be on either side of a case."""
    authors, found = authors_of(row), dict(cases)
    for by_side, by_model in (("verdict", "winner"), ("label", "winner_by_label")):
        if found.get(by_side) in authors:
            found[by_model] = authors[found.pop(by_side)]
    return found


class Line(NamedTuple):
    """A row of figures, or a part of one, under the name that a table or a chart gives it."""

    name: str
    row: ReportRow
    cases: Filter = {}
    column: str = ""
    """What tells it from other lines of the same name, such as its group."""
    colour: int = 0
    badge: str = ""

    def texts(self, figure: Figure) -> tuple[str, str, str]:
        """The figure's value, its interval and its bounds. Those that it lacks are empty.

        Where a proxy left only bounds, they stand in the place of the interval.
        """
        if not figure.is_in(self.row):
            bounds = figure.bounds(self.row)
            return "", bounds and f"only bounds: {bounds}", ""
        value = figure.shown(self.row[figure.key])
        return value, figure.interval(self.row), figure.bounds(self.row)

    def cases_behind(self, figure: Figure) -> Filter | None:
        """None if the figure is not about cases, or there are none."""
        share = self.row.get("label_shares" if figure.of_labels else "shares")
        if figure.cases is None or share == 0 or (figure.counts and not self.row[figure.key]):
            return None
        cases = {**by_author(figure.cases, self.row), **self.cases}
        if figure.of_labels and "verdict" in cases:
            cases["label"] = cases.pop("verdict")
        return cases


class Sentence(NamedTuple):
    """A page follows it with a link called `link` to its `cases`. An empty filter passes all."""

    about: Literal["outputs", "judge"]
    text: str
    cases: Filter | None = None
    link: str = "See the cases"


class Opening(NamedTuple):
    """The conclusion, which a page shows in large type, with a caption on what it rests on."""

    sentences: Sequence[Sentence]
    caption: str = ""


class Callout(NamedTuple):
    """What a reader must not miss. An `aside` is folded in a page, and left out of text."""

    tone: Literal["failure", "warning", "aside"]
    title: str
    items: Sequence[str]


class Figures(NamedTuple):
    """Every one of some figures for each line, with its interval and its bounds."""

    title: str
    lines: Sequence[Line]
    figures: Sequence[Figure]
    note: str = ""

    @property
    def legend(self) -> str:
        has_interval = any(one.interval(line.row) for line in self.lines for one in self.figures)
        return "Brackets hold the 95% interval." if has_interval else ""


class Plot(NamedTuple):
    """One drawing of the first of `figures`. Only a ranking and a scatter plot use the others."""

    name: str
    style: Literal["intervals", "ranking", "counts", "heat map", "confusion", "scatter"]
    lines: Sequence[Line]
    figures: Sequence[Figure]
    caption: str = ""
    warnings: Sequence[str] = ()


class Chart(NamedTuple):
    """Plots of which the reader chooses one. Where none can be drawn, `text` takes their place."""

    title: str
    plots: Sequence[Plot]
    text: Sequence[TextBlock] = ()


class Exhibit(NamedTuple):
    """An example: what was `asked`, and texts that a page shows side by side, each under a name.

    Long texts are cut in the middle, and in a terminal much sooner than in a page.
    """

    title: str
    asked: str
    texts: Sequence[tuple[str, str]]


class Section(NamedTuple):
    """It is left out if its blocks come to nothing."""

    title: str
    blocks: Sequence["Block"]


Block = TextBlock | Opening | Callout | Figures | Chart | Exhibit | Section
Document = Sequence[Block]


def _figures_as_text(block: Figures) -> list[TextBlock]:
    """One line reads best as a list of figures, and several side by side."""
    if len(block.lines) == 1:
        lines = [(figure.title, *block.lines[0].texts(figure)) for figure in block.figures]
        return [Listing("", ("value", "95% interval", "with the unscored"), lines), block.note]
    cells: list[list[Cell]] = [[line.name, *map(line.texts, block.figures)] for line in block.lines]
    titles = [figure.title for figure in block.figures]
    notes = [block.note, block.legend]
    if any(figure.bounds(line.row) for line in block.lines for figure in block.figures):
        notes.append("Then comes the range with the unscored cases.")
    return [Listing("", titles, cells), " ".join(filter(None, notes))]


def _exhibit_as_text(block: Exhibit) -> list[TextBlock]:
    named = [("Instruction", block.asked), *block.texts]
    lines = [f"{name}: {excerpt(' '.join(text.split()), EXCERPT)}" for name, text in named if text]
    return [block.title, Bullets(lines)]


def as_text(blocks: Iterable[Block]) -> Iterator[TextBlock]:
    """The blocks as headings, paragraphs, bullets and tables, without any that are empty."""
    for block in blocks:
        match block:
            case Section() if content := list(as_text(block.blocks)):
                yield Heading(block.title)
                yield from content
            case Opening():
                yield from (sentence.text for sentence in block.sentences)
            case Callout() if block.items and block.tone != "aside":
                yield Heading(block.title)
                yield Bullets(block.items)
            case Figures() if block.figures:
                yield from as_text(_figures_as_text(block))
            case Chart():
                yield from as_text(block.text)
            case Exhibit():
                yield from as_text(_exhibit_as_text(block))
            case Listing() if (filled := block.without_empty_columns()).headers:
                yield filled
            case Bullets() if block.items:
                yield block
            case Heading() | str() if block:
                yield block
