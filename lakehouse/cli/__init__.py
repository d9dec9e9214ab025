"""The `lakehouse` command.

Command modules import Polars and the table API inside their functions, so `--help` is quick.
"""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from lakehouse.cli import compact, info, ingest, interop, maintain, read, sql, sync, ui
from lakehouse.cli.output import failures, print_error


class _Commands(TyperGroup):
    """Ends a failed command with one message and exit code 1."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Our reader left, as `head` does: Typer ends quietly.
        except failures() as error:
            print_error(str(error))
            raise typer.Exit(1) from None


app = typer.Typer(
    name="lakehouse",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    # Rich tracebacks can show local variables, and those hold credentials.
    pretty_exceptions_enable=False,
)


@app.callback()
def _root() -> None:
    """Keyed tables on Parquet: load, query and maintain them, on disk or S3."""


_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Rows": [ingest.ingest, read.scan, read.get, read.changes, sql.sql],
    "Inspect": [info.info, read.history, maintain.verify, ui.ui],
    "Maintain": [
        compact.compact,
        maintain.clean,
        maintain.savepoint,
        maintain.restore,
        maintain.drop,
    ],
}
for _group, _commands in _GROUPS.items():
    for _command in _commands:
        app.command(rich_help_panel=_group)(_command)
app.add_typer(sync.app, name="sync", rich_help_panel="Other systems")
app.command(rich_help_panel="Other systems")(interop.publish)
app.command("import", rich_help_panel="Other systems")(interop.import_table)
app.command(rich_help_panel="Other systems")(interop.replicate)


def main() -> None:
    app(prog_name="lakehouse")
