"""Builds HTML and SVG. Any string that is not already `Markup` is escaped, and so stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import urlencode

from ..report.catalogue import Figure, Filter
from ..report.document.blocks import Line

WIDE = 10
"""A table of more columns than this takes the whole width, and is printed as blocks."""

LONG = 40
"""A table of more lines than this scrolls in a box, and says so."""

Content = str | Iterable["Content"]

_DIRECTION_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")


class Markup(str):
    """HTML that is safe as it stands."""


def _as_text(text: str) -> str:
    """A control such as U+202E in a name would reverse the figures after it, so it is spelt out."""
    if not text.isascii():
        text = _DIRECTION_CONTROL.sub(lambda found: f"\\u{ord(found[0]):x}", text)
    return escape(text)


def joined(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    return Markup(_as_text(content) if isinstance(content, str) else "".join(map(joined, content)))


def element(selector: str, *content: Content, **attributes: str | float) -> Markup:
    """`selector` is a tag and its classes, as in "td.heat". `aria_label` stands for aria-label."""
    tag, _, classes = selector.partition(".")
    opening = f'{tag} class="{classes.replace(".", " ")}"' if classes else tag
    for name, value in attributes.items():
        written = escape(value) if isinstance(value, str) else f"{value:g}"
        opening += f' {name.replace("_", "-")}="{written}"'
    return Markup(f"<{opening}>{joined(content)}</{tag}>")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def caption(*sentences: str) -> Markup:
    text = " ".join(filter(None, sentences))
    return element("p.caption", text) if text else Markup()


def cases_address(cases: Filter) -> str:
    return "#" + urlencode({"view": "cases"} | {name: one for name, one in cases.items() if one})


def figure_link(line: Line, figure: Figure) -> Markup:
    """The figure's value, which leads to the cases behind it if there are any."""
    value, cases = figure.shown(line.row[figure.key]), line.cases_behind(figure)
    if cases is None:
        return element("span.value", value)
    return element("a", value, href=cases_address(cases))


def name_with_badge(line: Line) -> Content:
    return [line.name, line.badge and element("span.badge.good", line.badge)]


class TableCell(NamedTuple):
    selector: str
    content: Content = ""


def table(
    classes: str, headers: Sequence[str], lines: Iterable[Sequence[TableCell]], whole: bool = False
) -> Markup:
    """Each cell carries its column's name, to show where there is no room for columns.

    A table that is to be seen `whole` takes all the height that it needs.
    """

    def row(cells: Sequence[TableCell]) -> Iterable[Markup]:
        for (selector, content), header in zip(cells, headers, strict=False):
            if selector == "th":
                yield element(selector, content, scope="row")
            else:
                yield element(selector, content, data_name=header)

    head = element("tr", (element("th", header, scope="col") for header in headers))
    body = [element("tr", row(cells)) for cells in lines]
    selector = f"table.{classes}.wide" if len(headers) > WIDE else f"table.{classes}"
    made = element(selector, element("thead", head), element("tbody", body))
    if whole or len(body) <= LONG:
        return element("div.scroll", made)
    hint = element("p.caption.more", "The table is long: scroll in it for the rest.")
    return joined([element("div.scroll.long", made), hint])
