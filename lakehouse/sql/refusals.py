"""The limits on a statement, and the errors for what is outside them or unsupported."""

from sqlglot import ErrorLevel, exp

from lakehouse.errors import DefinitionError

MAX_CHARACTERS = 8 * 2**20
MAX_BRACKET_DEPTH = 24
MAX_EXPRESSION_DEPTH = 128
MAX_EXPRESSION_PARTS = 100_000
MAX_SOURCES = 1_000
MAX_GROUPING_SETS = 64
# Of one string or array that a function makes, which could otherwise exhaust memory.
MAX_LENGTH = 2**24

_EXCERPT_CHARACTERS = 80


def unsupported(construct: str) -> DefinitionError:
    return DefinitionError(f"{construct} is not supported")


def too_large(what: str, limit: int) -> DefinitionError:
    return DefinitionError(f"The statement is over the limit of {limit:,} {what}")


def shorten(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARACTERS else text[:_EXCERPT_CHARACTERS] + "..."


def excerpt(node: exp.Expr) -> str:
    """The node as SQL, short enough for a message."""
    return shorten(node.sql("spark", unsupported_level=ErrorLevel.IGNORE).strip())


def allow_only(node: exp.Expr, *handled: str) -> None:
    """Refuse a node with any other part: ignoring a clause would give another answer."""
    for key, part in node.args.items():
        if part and key not in handled:
            first = part[0] if isinstance(part, list) else part
            clause = key.strip("_").replace("_", " ").upper()
            shown = excerpt(first if isinstance(first, exp.Expr) else node)
            raise unsupported(f"{clause} in {node.key.upper()} ({shown})")
