"""The manual's code runs, its links lead somewhere, and it covers the whole public surface."""

import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
import typer
from markdown_it import MarkdownIt

import lakehouse as lh
from lakehouse.cli import app
from lakehouse.format import limits
from lakehouse.write.altering import Alteration
from lakehouse.write.distributed import DistributedWrite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[i + 1].content for i, each in enumerate(parsed) if each.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@every_page
def test_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    """A block with a title, such as "needs a server", is only compiled."""
    monkeypatch.chdir(tmp_path)
    module = ModuleType("manual")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in tokens(page):
        if block.type == "fence" and block.info.startswith("python"):
            # Padded, so that a traceback shows the page's own lines.
            code = compile("\n" * (block.map[0] + 1) + block.content, page, "exec")
            if block.info == "python":
                exec(code, vars(module))


@every_page
def test_relative_links_lead_to_a_file_and_heading(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def commands(command, path="lakehouse"):
    children = getattr(command, "commands", {})
    if not children:
        yield path
    for name, child in children.items():
        yield from commands(child, f"{path} {name}")


def test_every_command_is_documented():
    page, names = text_of("cli.md"), list(commands(typer.main.get_command(app)))
    assert "lakehouse compact" in names
    assert [name for name in names if not re.search(rf"{name}\b", page)] == []


def test_every_public_name_and_parameter_is_in_the_reference():
    owners = {
        "lh": lh,
        "table": lh.Table,
        "catalog": lh.Catalog,
        "session": lh.Session,
        "change": Alteration,
        "write": DistributedWrite,
    }
    page, missing = text_of("api.md"), []
    for prefix, owner in owners.items():
        for name in (name for name in dir(owner) if not name.startswith("_")):
            member = getattr(owner, name)
            if inspect.ismethod(member):
                continue  # A class method is a constructor for our own use.
            words = [rf"{prefix}\.{name}"]
            if inspect.isfunction(member):
                parameters = inspect.signature(member).parameters.values()
                words += [
                    each.name
                    for each in parameters
                    if each.name != "self" and each.kind != each.VAR_POSITIONAL
                ]
            missing += [(name, word) for word in words if not re.search(rf"\b{word}\b", page)]
    assert missing == []


def test_every_limit_is_stated():
    page = text_of("limits.md")
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, value in stated.items() if f"| {value:,} " not in page] == []
