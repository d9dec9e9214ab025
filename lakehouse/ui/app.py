"""The pages. They only read, run no script and load nothing from elsewhere."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import polars as pl
from rich.filesize import decimal

import lakehouse as lh
from lakehouse.connectors.files.cells import as_text
from lakehouse.extras import needs_extra
from lakehouse.ui.summary import Summary, summarize
from lakehouse.ui.tablets import tablet_bars

with needs_extra("ui"):
    from flask import Flask, Response, abort, redirect, render_template, request, url_for
    from flask.typing import ResponseReturnValue
    from werkzeug.exceptions import HTTPException

SAMPLE_ROWS = 20
CELL_CHARACTERS = 200
TIMELINE_COMMITS = 50

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def create_app(catalog: lh.Catalog, hosts: Iterable[str] = ()) -> Flask:
    """`hosts` are names to answer to, besides those of loopback."""
    app = Flask(__name__)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.add_template_filter(decimal, "size")
    app.add_template_filter("{:,}".format, "number")
    app.jinja_env.globals["warehouse"] = catalog.uri
    trusted = {"127.0.0.1", "localhost", "::1", *(host.lower() for host in hosts)}

    @app.before_request
    def refuse_foreign_host() -> ResponseReturnValue | None:
        # Otherwise any site could point its own name at 127.0.0.1 and read these pages.
        if urlsplit(f"//{request.host}").hostname in trusted:
            return None
        return Response("Unknown Host header. See --allow-host.\n", 400, mimetype="text/plain")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def home() -> ResponseReturnValue:
        return redirect(url_for("tables"))

    @app.get("/tables")
    def tables() -> str:
        def read(name: str) -> tuple[str, Summary | None, str | None]:
            try:
                return name, summarize(catalog.table(name)), None
            except lh.LakehouseError as error:
                return name, None, str(error)

        with ThreadPoolExecutor(8) as pool:
            return render_template(
                "tables.html", tables=list(pool.map(read, catalog.list_tables()))
            )

    @app.get("/tables/<name>")
    def table(name: str) -> str:
        if name not in catalog.list_tables():
            abort(404, f"There is no table named {name}.")
        opened = catalog.table(name)
        summary = summarize(opened)
        bars, more_tablets = tablet_bars(opened.files(as_of=summary.version))
        sample, sample_error = _sample(opened, summary.version)
        return render_template(
            "table.html",
            name=name,
            table=summary,
            bars=bars,
            more_tablets=more_tablets,
            commits=opened.history(limit=TIMELINE_COMMITS).reverse().to_dicts(),
            sample=sample,
            sample_error=sample_error,
        )

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        page = render_template("error.html", title=error.name, message=error.description)
        return page, error.code or 500

    @app.errorhandler(lh.LakehouseError)
    def unreadable(error: lh.LakehouseError) -> ResponseReturnValue:
        return render_template("error.html", title="Cannot be read", message=str(error)), 500

    return app


def _sample(table: lh.Table, version: int) -> tuple[pl.DataFrame, str | None]:
    """A damaged data file spoils the sample only: the rest of the page helps to find it."""
    text = pl.all()
    cut = pl.when(text.str.len_chars() > CELL_CHARACTERS).then(text.str.head(CELL_CHARACTERS) + "…")
    try:
        rows = as_text(table.scan(as_of=version).head(SAMPLE_ROWS))
        return rows.select(cut.otherwise(text)).collect(), None
    except (lh.LakehouseError, pl.exceptions.PolarsError, OSError) as error:
        return pl.DataFrame(), str(error)
