"""Commands that look after a table: clean, verify, savepoint, restore and drop."""

from dataclasses import asdict
from typing import Annotated

import typer

from lakehouse.cli import options
from lakehouse.cli.compact_log import describe_clean
from lakehouse.cli.output import Format, count, print_json, printable, progress_bar, say, show
from lakehouse.errors import CorruptionError


def clean(
    uri: options.TableUri,
    retain: options.Retain = None,
    dry_run: options.DryRun = False,
    json: options.Json = False,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Delete the files that only old versions need."""
    table = options.open_table(uri, storage_option, single_writer)
    with progress_bar("Cleaning"):
        result = table.clean(retain=options.retention(retain), dry_run=dry_run)
    if json:
        print_json({"dry_run": dry_run, **asdict(result)})
        return
    for path in result.files if dry_run else ():
        say(printable(path))
    say(describe_clean(dry_run, len(result.files), result.bytes, result.oldest_version))


def verify(
    uri: options.TableUri,
    json: options.Json = False,
    storage_option: options.StorageOptions = None,
) -> None:
    """Check every file and invariant. Exits 1 if anything is wrong."""
    table = options.open_table(uri, storage_option)
    with progress_bar("Verifying") as progress:
        result = table.verify(progress)
    if json:
        print_json({"ok": result.ok, **asdict(result)})
    elif result.ok:
        say(f"version {result.version} is sound: {count(result.files, 'file')} checked")
    else:
        say("\n".join(map(printable, result.problems)))
    if not result.ok:
        raise CorruptionError(f"{table.uri}: {count(len(result.problems), 'problem')} found")


def savepoint(
    uri: options.TableUri,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list the savepoints.")
    ] = None,
    as_of: options.AsOf = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the savepoint.")] = False,
    format: options.FormatOption = Format.TABLE,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Name a version and keep it from cleaning, or list or remove such names."""
    if name is None and (delete or as_of is not None):
        raise typer.BadParameter("--delete and --as-of need the savepoint's name")
    if delete and as_of is not None:
        raise typer.BadParameter("--delete takes no --as-of")
    if name is not None and not delete and not isinstance(options.parse_as_of(name), str):
        raise typer.BadParameter(
            f"{name!r} would be read as a version or a time", param_hint="NAME"
        )
    table = options.open_table(uri, storage_option, single_writer)
    if name is None:
        show(table.savepoints(), format, max_rows=None)
    elif delete:
        table.delete_savepoint(name)
        say(f"removed savepoint {name!r}")
    else:
        version = table.savepoint(name, as_of=options.optional_as_of(as_of))
        say(f"savepoint {name!r} is version {version}")


def restore(
    uri: options.TableUri,
    when: Annotated[
        str, typer.Argument(metavar="WHEN", help="A version, an ISO 8601 time or a savepoint.")
    ],
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Bring back an earlier version, as a new commit."""
    table = options.open_table(uri, storage_option, single_writer)
    version = table.version_at(options.parse_as_of(when))
    say(f"restored version {version}; now at version {table.restore(version).version}")


def drop(
    uri: options.TableUri,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Delete a table with all its versions. This cannot be undone."""
    import lakehouse as lh

    storage_options = options.parse_storage_options(storage_option)
    name = lh.Catalog(uri, storage_options).uri  # Without any password.
    if not yes:
        typer.confirm(printable(f"Delete {name} with all its versions?"), abort=True, err=True)
    lh.drop_table(uri, storage_options, single_writer)
    say(f"dropped {name}")
