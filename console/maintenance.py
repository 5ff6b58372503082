"""The commands that look after the cache and the batches, which judge nothing."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..config.engine import EngineOptions
from ..config.flags import command
from ..config.settings import ConfigOptions, Settings
from ..engine.cache import maintenance
from .output import write_rows
from .process import run_process

cache = typer.Typer(
    help="Look after the cache of replies.",
    epilog="Example: judgeline cache stats",
    no_args_is_help=True,
)
batch = typer.Typer(
    help="List or cancel batches that are under way.",
    epilog="Example: judgeline batch list",
    no_args_is_help=True,
)

Folder = Annotated[Path | None, typer.Option("--cache", metavar="DIR", help="The cache's folder.")]
Server = Annotated[
    str | None, typer.Option(metavar="URL", help="The server, if the run named one.")
]


def _rows(*rows: Any) -> None:
    write_rows(None, rows)


@command(cache, "cache stats")
def stats(folder: Folder = None) -> None:
    """Count the replies, by model."""
    _rows(maintenance.statistics(folder))


@command(cache, "cache prune --older-than 90")
def prune(
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Only replies older than this.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Only this model's replies."),
    ] = None,
    served_by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only replies that this model served. Repeatable."),
    ] = None,
    folder: Folder = None,
) -> None:
    """Delete replies."""
    _rows({"deleted": maintenance.prune(folder, older_than, model, served_by or ())})


@command(cache, "cache verify")
def verify(folder: Folder = None) -> None:
    """Check every reply. A damaged one is bought again when it is next needed."""
    sound, damaged = maintenance.verify(folder)
    _rows({"sound": sound, "damaged": damaged})
    raise typer.Exit(1 if damaged else 0)


@command(cache, "cache merge shard-1 shard-2")
def merge(
    sources: Annotated[list[Path], typer.Argument(help="Other caches' folders.")],
    folder: Folder = None,
) -> None:
    """Copy in the replies of other caches."""
    for source in sources:
        added, unreadable = maintenance.merge(folder, source)
        _rows({"added": added, "unreadable": unreadable})


@command(batch, "batch list", ConfigOptions, name="list")
def list_batches(folder: Folder = None, base_url: Server = None, **flags: Any) -> None:
    """List the batches that have not been collected."""
    from ..engine.batch import batches

    settings = Settings(flags | {"cache": folder, "base_url": base_url})
    _rows(*run_process(batches(settings.of(EngineOptions), settings.config)))


@command(batch, "batch cancel batch_abc123", ConfigOptions)
def cancel(
    ids: Annotated[
        list[str] | None, typer.Argument(help="The batches to cancel. By default, all.")
    ] = None,
    folder: Folder = None,
    base_url: Server = None,
    **flags: Any,
) -> None:
    """Cancel batches. What they have finished is kept."""
    from ..engine.batch import cancel

    settings = Settings(flags | {"cache": folder, "base_url": base_url})
    _rows(*run_process(cancel(ids or [], settings.of(EngineOptions), settings.config)))
