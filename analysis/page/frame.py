"""The file around a rendered document. It may load nothing, and run only our code."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from string import Template

from ...common.files import write_file
from ..report.document.findings import Findings
from .markup import Content, joined
from .plots import SHADE_STYLE
from .render import render


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def write_frame(
    path: Path, command: str, title: str, content: Content, script: str = "", data: str = "null"
) -> None:
    """`data` is JSON for the `script` to read."""
    style = asset("page.css") + SHADE_STYLE
    page = Template(asset("page.html")).substitute(
        command=joined(command),
        title=joined(title),
        kind="" if script else "plain",
        style=style,
        style_hash=_digest(style),
        script=script,
        script_hash=_digest(script),
        content=joined(content),
        data=data,
    )
    write_file(path, page.encode())


def write_findings(path: Path, findings: Findings) -> None:
    if findings.write_page:
        return findings.write_page(path)
    write_frame(path, findings.title, f"judgeline {findings.title}", render(findings.document))
