"""The table of scalar functions, and the checks on their arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.values.casts import coerce
from lakehouse.sql.values.stage import Stage, Value

# A type that the argument is cast to, or None for an argument of any type.
Parameter = pl.DataType | None


@dataclass(frozen=True)
class Call:
    name: str
    stage: Stage

    def constant(self, value: Value, role: str) -> Any:
        """The Python value of an argument that must be a constant other than null."""
        constant = value.constant(f"The {role} of {self.name}")
        if constant is None:
            raise DefinitionError(f"The {role} of {self.name} must not be null")
        return constant

    def coerce(self, value: Value, dtype: pl.DataType) -> Value:
        return coerce(self.stage, value, dtype, self.name)

    def arguments(
        self, values: Sequence[Value], parameters: Sequence[Parameter], required: int, more: bool
    ) -> list[Value]:
        """The values, counted and cast. With `more`, the last parameter may repeat."""
        check_count(self.name, len(values), required, None if more else len(parameters))
        wanted = (parameters[min(i, len(parameters) - 1)] for i in range(len(values)))
        return [
            value if dtype is None else self.coerce(value, dtype)
            for value, dtype in zip(values, wanted, strict=True)
        ]


Body = Callable[..., Value]
FUNCTIONS: dict[str, Callable[[Call, Sequence[Value]], Value]] = {}


def check_count(name: str, given: int, least: int, most: int | None) -> None:
    if given < least or (most is not None and given > most):
        span = "" if most == least else " or more" if most is None else f" to {most}"
        raise DefinitionError(f"{name} takes {least}{span} arguments, not {given}")


def function(
    names: str, *parameters: Parameter, optional: int = 0, more: bool = False
) -> Callable[[Body], Body]:
    """Register `body(call, *values)` under each of the space-separated names."""

    def register(body: Body) -> Body:
        def invoke(call: Call, values: Sequence[Value]) -> Value:
            return body(call, *call.arguments(values, parameters, len(parameters) - optional, more))

        FUNCTIONS.update(dict.fromkeys(names.split(), invoke))
        return body

    return register


def define(
    names: str,
    parameters: Sequence[pl.DataType],
    result: pl.DataType,
    body: Callable[..., pl.Expr],
    optional: int = 0,
) -> None:
    """Register a function of fixed types that is one Polars expression of its arguments."""

    @function(names, *parameters, optional=optional)
    def _(call: Call, *values: Value) -> Value:
        return Value(body(*(value.expr for value in values)).cast(result, strict=False), result)
