"""Splits text into statements, and reads one statement from left to right."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn, TypeVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import Token, TokenType

from lakehouse.errors import DefinitionError
from lakehouse.sql.refusals import MAX_BRACKET_DEPTH, MAX_CHARACTERS, shorten, too_large

T = TypeVar("T")

_DIALECT = Spark()
_QUOTED = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)
_DEPTH_CHANGE = {
    TokenType.L_PAREN: 1,
    TokenType.L_BRACKET: 1,
    TokenType.R_PAREN: -1,
    TokenType.R_BRACKET: -1,
}
_CALLS_WITH_KEYWORDS = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTR", "SUBSTRING", "TRIM")
_BIT_OPERATORS: tuple[tuple[TokenType, type[exp.Expr]], ...] = (
    (TokenType.PIPE, exp.BitwiseOr),
    (TokenType.CARET, exp.BitwiseXor),
    (TokenType.AMP, exp.BitwiseAnd),
)


class _Tokenizer(Spark.Tokenizer):
    # sqlglot would take the rest of a SHOW or CALL as one string.
    COMMANDS: ClassVar[set[TokenType]] = set()
    # Two quotes inside a string stand for one, where sqlglot would join two strings.
    STRING_ESCAPES: ClassVar[list[str]] = ["\\", "'", '"']


def statements(text: str) -> list["Reader"]:
    """A reader for each statement. Text past the limits is refused before any is parsed."""
    return [Reader(tokens, text) for tokens in _split(_tokenize(text))]


def is_complete(text: str) -> bool:
    """Whether the text ends in a semicolon that is outside quotes and comments."""
    try:
        tokens = _tokenize(text)
    except DefinitionError:
        return False
    return bool(tokens) and tokens[-1].token_type is TokenType.SEMICOLON


def _tokenize(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise too_large("characters", MAX_CHARACTERS)
    try:
        text.encode()
        tokens = _Tokenizer(_DIALECT).tokenize(text)
    except UnicodeEncodeError as error:
        raise DefinitionError(f"Character {error.start + 1} is not valid Unicode") from None
    except TokenError as error:
        raise DefinitionError(f"Syntax error: {error.__cause__ or 'unclosed comment'}") from None
    for token in tokens:
        # Spark has no literals such as 0x10: that is a name.
        if token.token_type is TokenType.HEX_STRING and text[token.start] == "0":
            token.token_type, token.text = TokenType.VAR, text[token.start : token.end + 1]
    return tokens


def _split(tokens: list[Token]) -> Iterator[list[Token]]:
    start = depth = 0
    for index, token in enumerate(tokens):
        if token.token_type is TokenType.SEMICOLON:
            if index > start:
                yield tokens[start:index]
            start, depth = index + 1, 0
        elif change := _DEPTH_CHANGE.get(token.token_type):
            depth += change
            if depth > MAX_BRACKET_DEPTH:
                raise too_large("levels of brackets", MAX_BRACKET_DEPTH)
    if start < len(tokens):
        yield tokens[start:]


class Reader(SparkParser):
    """A cursor over one statement.

    sqlglot parses queries, expressions and types. The statements that it lacks (Kudu's
    partitioning, CALL, SHOW, most of ALTER) are read word by word through the public methods.
    """

    # Every call stays under the name it was written with. sqlglot would rewrite many of them
    # into forms that suit other dialects and lose Spark's meaning.
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    EXTRACT_FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SparkParser.FUNCTION_PARSERS[name] for name in _CALLS_WITH_KEYWORDS
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SparkParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
    }
    ARRAY_CONSTRUCTORS: ClassVar[dict[str, Any]] = {}
    BITWISE: ClassVar[dict[TokenType, Any]] = {}

    def __init__(self, tokens: list[Token], text: str) -> None:
        super().__init__(dialect=_DIALECT)
        self.sql = text
        self._chunks = [tokens]
        self._advance_chunk()

    @property
    def at_end(self) -> bool:
        return not self._curr

    def opening(self) -> str:
        """The next two words, which name a statement or clause in a message."""
        ahead = self._tokens[self._index : self._index + 2]
        return shorten(" ".join(token.text.upper() for token in ahead))

    def sees(self, *phrases: str) -> bool:
        return any(self._length_of(phrase) for phrase in phrases)

    def accept(self, *phrases: str) -> str | None:
        """Step over the first of the upper-case phrases that comes next, and return it."""
        for phrase in phrases:
            if length := self._length_of(phrase):
                self._advance(length)
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        return self.accept(*phrases) or self.refuse(" or ".join(phrases))

    def finish(self) -> None:
        if not self.at_end:
            self.refuse("the end of the statement")

    def refuse(self, expected: str) -> NoReturn:
        self.raise_error(f"Expected {expected}")

    def name(self) -> str:
        token = self._curr
        if token.token_type is not TokenType.IDENTIFIER and (
            self.at_end or token.token_type in _QUOTED or not token.text.replace("_", "").isalnum()
        ):
            self.refuse("a name")
        self._advance()
        return token.text

    def path(self) -> list[str]:
        parts = [self.name()]
        while self.accept("."):
            parts.append(self.name())
        return parts

    def label(self) -> str | None:
        """The name in `name => value`, if that comes next."""
        if self._next.token_type is not TokenType.FARROW:
            return None
        name = self.name()
        self._advance()
        return name

    def string(self) -> str:
        if not self._match_set((TokenType.STRING, TokenType.RAW_STRING)):
            self.refuse("a string in quotes")
        return self._prev.text

    def word(self) -> str:
        """A string, number or dotted name, as the keys and values of options are written."""
        if self._match_set((TokenType.STRING, TokenType.RAW_STRING, TokenType.NUMBER)):
            return self._prev.text
        return "-" + self.word() if self.accept("-") else ".".join(self.path())

    def integer(self) -> int:
        digits = self._curr.text if self._curr.token_type is TokenType.NUMBER else ""
        if not (digits.isdecimal() and len(digits) < 19):
            self.refuse("a whole number")
        return int(self.word())

    def rest(self) -> str:
        """The remaining text as it was written."""
        text = "" if self.at_end else self.sql[self._curr.start : self._tokens[-1].end + 1]
        self._advance(len(self._tokens) - self._index)
        return text

    def several(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def bracketed(self, read: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = [] if self.sees(")") else self.several(read)
        self.expect(")")
        return items

    def operand(self) -> exp.Expr:
        """An expression that stops before a comparison or a keyword such as NOT NULL."""
        return self._parse_bitwise() or self.refuse("a value")

    def data_type(self) -> exp.Expr:
        return self._parse_types(schema=True) or self.refuse("a type")

    def tree(self) -> exp.Expr:
        """The rest, as a query or a statement that sqlglot knows."""
        node = self._parse_statement() or self.refuse("a query")
        self.finish()
        return node

    def raise_error(self, message: str, token: Token | None = None) -> NoReturn:
        # sqlglot catches its own error type to try another reading, so that type is raised here.
        place = token or self._curr or self._prev
        # A string is not quoted back: it may be a credential.
        shown = "a string" if place.token_type is TokenType.STRING else repr(shorten(place.text))
        near = "at the end" if self.at_end else f"near {shown}"
        reason = "Incomplete expression" if message.startswith("Required keyword") else message
        raise ParseError(
            f"Syntax error on line {place.line}, {near}: {reason.split(' but got')[0]}"
        )

    def _length_of(self, phrase: str) -> int:
        """How many tokens the phrase takes if it comes next. Some tokens hold two words."""
        seen = ""
        for length, token in enumerate(self._tokens[self._index : self._index + 6], 1):
            seen = f"{seen} {token.text.upper()}".lstrip()
            if token.token_type in _QUOTED or not phrase.startswith(seen):
                break
            if seen == phrase:
                return length
        return 0

    def _warn_unsupported(self) -> None:
        self.refuse("a supported form of the statement")

    def _parse_csv(
        self, parse_method: Callable[[], T | None], sep: TokenType = TokenType.COMMA
    ) -> list[T]:
        # sqlglot skips empty items, so `VALUES (1,,2)` would shift a value to another column.
        first = parse_method()
        items = [] if first is None else [first]
        while self._match(sep):
            item = parse_method()
            if item is None or not items:
                self.refuse("an item on each side of the comma")
            items.append(item)
        return items

    def _parse_types(self, check_func: bool = False, *args: Any, **kwargs: Any) -> exp.Expr | None:
        # Where a call may stand, `array(1)[0]` is one. sqlglot would first try it as a type.
        if check_func and self._next.token_type is TokenType.L_PAREN:
            return None
        return super()._parse_types(check_func, *args, **kwargs)

    def _parse_bitwise(self) -> exp.Expr | None:
        # sqlglot gives |, ^ and & one precedence. In Spark each binds tighter than the one before.
        return self._bit_operations(super()._parse_bitwise(), 0)

    def _bit_operations(self, left: exp.Expr | None, lowest: int) -> exp.Expr | None:
        while True:
            for level in range(lowest, len(_BIT_OPERATORS)):
                token, operation = _BIT_OPERATORS[level]
                if self._match(token):
                    right = self._bit_operations(super()._parse_bitwise(), level + 1)
                    left = self.expression(operation(this=left, expression=right))
                    break
            else:
                return left

    def _replace_lambda(
        self, node: exp.Expr | None, expressions: list[exp.Expr]
    ) -> exp.Expr | None:
        # Parameters stay columns, and so are resolved in any letter case like other names.
        return node
