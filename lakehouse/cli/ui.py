"""`lakehouse ui`: the web page."""

from typing import Annotated

import typer

from lakehouse.cli import options
from lakehouse.cli.output import note, say


def ui(
    warehouse: options.WarehouseUri,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8051,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also answer to this Host header, as behind a proxy."),
    ] = None,
    storage_option: options.StorageOptions = None,
) -> None:
    """Serve a read-only web page of the tables."""
    import lakehouse as lh
    from lakehouse.ui.app import create_app
    from lakehouse.ui.server import is_loopback, serving

    catalog = lh.Catalog(warehouse, storage_options=options.parse_storage_options(storage_option))
    if not catalog.list_tables():
        note(f"note: {catalog.uri} holds no table yet")
    if not is_loopback(host):
        note(f"warning: the page has no login; whoever reaches {host} can read sample rows")
    app = create_app(catalog, hosts=[host, *(allow_host or ())])
    with options.stop_on_signal() as stop, serving(app, host, port) as url:
        say(f"serving {url}/tables")
        stop.wait()
