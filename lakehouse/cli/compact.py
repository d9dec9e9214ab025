"""`lakehouse compact`: one round of maintenance, or the service."""

from __future__ import annotations

from contextlib import ExitStack
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from lakehouse.cli import options
from lakehouse.cli.output import progress_bar
from lakehouse.errors import LakehouseError, NotFoundError

if TYPE_CHECKING:
    from lakehouse.connectors.compactor.events import Event


def compact(
    uri: Annotated[str, typer.Argument(metavar="URI", help="A table, or a folder of tables.")],
    full: Annotated[
        bool,
        typer.Option("--full", help="Rewrite every log and dead row, even where it gains little."),
    ] = False,
    watch: options.Watch = False,
    interval: options.Interval = options.DEFAULT_INTERVAL,
    clean: Annotated[
        bool, typer.Option("--clean", help="Also delete the files that only old versions need.")
    ] = False,
    retain: options.Retain = None,
    expire_tombstones: Annotated[
        timedelta | None,
        typer.Option(
            parser=options.parse_duration,
            metavar="AGE",
            help="Forget deletes older than this, such as 30d.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            parser=options.parse_size,
            metavar="SIZE",
            help="Bytes to rewrite in one round, such as 2GB.",
        ),
    ] = None,
    memory: Annotated[
        int | None,
        typer.Option(
            parser=options.parse_size, metavar="SIZE", help="Memory for the jobs that run at once."
        ),
    ] = None,
    dry_run: options.DryRun = False,
    json: options.Json = False,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=0, max=65535, help="Serve Prometheus metrics on loopback."
        ),
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Ray cluster.")
    ] = None,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Settle logs and rewrite files so that reads stay quick."""
    if retain is not None and not clean:
        raise typer.BadParameter("it needs --clean", param_hint="--retain")
    if metrics_port is not None and not watch:
        raise typer.BadParameter("it needs --watch", param_hint="--metrics-port")
    storage_options = options.parse_storage_options(storage_option)

    from lakehouse.cli.compact_log import Log
    from lakehouse.connectors.compactor.metrics import Metrics
    from lakehouse.connectors.compactor.service import Policy, Service

    policy = Policy(
        full=full,
        dry_run=dry_run,
        budget_bytes=budget,
        memory_bytes=memory,
        expire_tombstones=expire_tombstones,
        retain=options.retention(retain) if clean else None,
    )
    log = Log(as_json=json, watching=watch)
    metrics = Metrics()

    def report(event: Event) -> None:
        metrics.record(event)
        log.record(event)

    with ExitStack() as stack:
        executor = None
        if ray is not None:
            from lakehouse.connectors.ray import ray_executor

            executor = stack.enter_context(ray_executor(ray))
        # After Ray, which sets a SIGTERM handler of its own.
        stop = stack.enter_context(options.stop_on_signal())
        service = Service(
            uri,
            policy,
            report,
            storage_options=storage_options,
            single_writer=single_writer,
            executor=executor,
            stop=stop,
            progress=None if watch or json else progress_bar,
        )
        if watch:
            url = (
                None if metrics_port is None else stack.enter_context(metrics.served(metrics_port))
            )
            log.started(service.name, interval, url)
            service.watch(interval)
            log.stopped()
            return
        ended = service.run_round()
    if ended.failures:
        raise typer.Exit(1)
    if not ended.tables:
        raise NotFoundError(f"{service.name} is not a table, and holds none")
    if stop.is_set():
        raise LakehouseError("stopped before all work was done")
