import json
import sys

import polars as pl
import pytest
import typer

from lakehouse.cli.output import Format, progress_bar, show

ODD = pl.DataFrame({"[b]name[/b]": ["[red]a[/] :smile:", "\x1b[2J\x9b\u202e", "x" * 300]})


def test_a_table_shows_markup_and_controls_as_text_and_cuts_no_value(capsys):
    show(ODD)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == "[b]name[/b]"
    assert lines[2:] == ["[red]a[/] :smile:", r"\u001b[2J\u009b\u202e", "x" * 300]


def test_a_long_table_says_that_it_was_cut(capsys):
    show(pl.DataFrame({"n": range(10)}), max_rows=3)
    printed = capsys.readouterr()
    assert printed.out.split()[2:] == ["0", "1", "2"]
    assert "first 3 rows" in printed.err


def test_a_terminal_gets_escapes_and_no_parquet(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(ODD, Format.CSV)
    assert not set("\x1b\x9b\u202e") & set(capsys.readouterr().out)
    show(ODD, Format.JSON)
    assert json.loads(capsys.readouterr().out) == ODD.to_dicts()
    with pytest.raises(typer.BadParameter, match="--output"):
        show(ODD, Format.PARQUET)


def test_a_failed_query_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "out.parquet"
    show(ODD, output=path)
    with pytest.raises(pl.exceptions.PolarsError):
        show(ODD.lazy().select(pl.first().cast(pl.Int8)), output=path)
    assert pl.read_parquet(path).equals(ODD)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("terminal", [True, False])
def test_the_progress_bar_shows_on_a_terminal_only(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("[orders]") as progress:
        progress(1, 4)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert ("[orders]" in printed.err and "25%" in printed.err) if terminal else not printed.err
