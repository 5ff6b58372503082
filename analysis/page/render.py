"""A document as HTML. It reads without a script, which only switches between a chart's plots."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import assert_never

from ..report.catalogue import Figure
from ..report.document.blocks import (
    Block,
    Bullets,
    Callout,
    Chart,
    Exhibit,
    Figures,
    Heading,
    Line,
    Listing,
    Opening,
    Plot,
    Section,
    Sentence,
)
from ..texts import excerpt
from . import plots
from .markup import (
    Content,
    Markup,
    TableCell,
    capital,
    caption,
    cases_address,
    element,
    figure_link,
    joined,
    name_with_badge,
    table,
)
from .scatter import scatter

EXCERPT = 12_000  # The characters that are shown of an example's text.

_COMMAND = re.compile(r"`(judgeline [^`]*)`")
_DRAW: dict[str, Callable[[Plot], Content]] = {
    "intervals": plots.intervals,
    "ranking": plots.ranking,
    "counts": plots.counts,
    "heat map": plots.heat_map,
    "confusion": plots.confusion,
    "scatter": scatter,
}


def _sentence(text: str) -> Content:
    """A command stands between backticks."""
    parts = enumerate(_COMMAND.split(text))
    return [element("code", part) if place % 2 else part for place, part in parts]


def _bullets(items: Iterable[str]) -> Markup:
    return element("ul", (element("li", _sentence(item)) for item in items))


def _card(title: str, content: Content, control: Content = "", kind: str = "") -> Markup:
    title = capital(title)
    heading = title and element("div.heading", element("h3", title), control)
    return element(f"section.card.{kind}", heading, content, aria_label=title)


def _with_link(sentence: Sentence) -> Markup:
    if sentence.cases is None:
        return element("p", _sentence(sentence.text))
    link = element("a.evidence", sentence.link, href=cases_address(sentence.cases))
    return element("p", _sentence(sentence.text), " ", link)


def _opening(block: Opening) -> Markup:
    parts = []
    for about, sentences in itertools.groupby(block.sentences, lambda sentence: sentence.about):
        paragraphs = map(_with_link, sentences)
        parts.append(element("div", element("h2", f"The {about}"), paragraphs))
    return element("section.card.opening", parts, caption(block.caption), aria_label="Conclusion")


def _callout(block: Callout) -> Markup:
    if block.tone == "aside":
        return element("details", element("summary", block.title), _bullets(block.items))
    return _card(block.title, _bullets(block.items), kind=block.tone)


def _listing(block: Listing) -> Markup:
    rows = []
    for line in block.lines:
        name, *texts = (cell if isinstance(cell, str) else " ".join(cell) for cell in line)
        rows.append([TableCell("th", name), *(TableCell("td", text) for text in texts)])
    return _card(block.title, table("figures", ["", *block.headers], rows), kind="whole")


def _figure(line: Line, figure: Figure) -> Content:
    value, interval, bounds = line.texts(figure)
    if not value:
        return "–"
    unscored = bounds and element("small.unscored", f"with the unscored {bounds}")
    return [figure_link(line, figure), element("small", interval), unscored]


def _figures(block: Figures) -> Markup:
    """A single line's figures are tiles, and those of several a table."""
    lines, figures = block.lines, block.figures
    notes = caption(block.note, block.legend, plots.star_note(lines, figures))
    if len(lines) == 1:
        tiles = (
            element("div", element("dt", capital(one.title)), element("dd", _figure(lines[0], one)))
            for one in figures
        )
        return _card(block.title, [element("dl.tiles", tiles), notes])
    rows = (
        [TableCell("th", name_with_badge(line))]
        + [TableCell("td", _figure(line, figure)) for figure in figures]
        for line in lines
    )
    headers = ["", *(capital(figure.title) for figure in figures)]
    return _card(block.title, [table("figures", headers, rows), notes], kind="whole")


def _chart(block: Chart) -> Markup:
    """The plots that are not on view wait in templates, which a browser does not lay out."""
    first, *others = (element("div.plot", _DRAW[plot.style](plot)) for plot in block.plots)
    control = element("span", block.plots[0].name)
    if others:
        options = (element("option", plot.name) for plot in block.plots)
        control = element("select", options, aria_label=block.title, autocomplete="off")
    return _card(block.title, [first, (element("template", plot) for plot in others)], control)


def _exhibit(block: Exhibit) -> Markup:
    def panel(name: str, text: str) -> Markup:
        return element("div", element("h5", name), element("pre", excerpt(text, EXCERPT)))

    asked = block.asked and panel("Instruction", block.asked)
    texts = element("div.panels", (panel(*named) for named in block.texts))
    return _card(block.title, [asked, texts], kind="whole.exhibit")


def _section(block: Section) -> Content:
    if not (content := render(block.blocks)):
        return ""
    cards = element("div.plots", content)
    return element("section.stack", element("h2", block.title), cards, aria_label=block.title)


def _block(block: Block) -> Content:
    match block:
        case str():
            return block and element("p", _sentence(block))
        case Heading():
            return element("h2", block.text)
        case Bullets():
            return _bullets(block.items) if block.items else ""
        case Listing():
            filled = block.without_empty_columns()
            return _listing(filled) if filled.headers else ""
        case Opening():
            return _opening(block)
        case Callout():
            return _callout(block) if block.items else ""
        case Figures():
            return _figures(block) if block.figures else ""
        case Chart():
            return _chart(block) if block.plots else render(block.text)
        case Exhibit():
            return _exhibit(block)
        case Section():
            return _section(block)
        case _:
            assert_never(block)


def render(blocks: Iterable[Block]) -> Markup:
    return joined(map(_block, blocks))
