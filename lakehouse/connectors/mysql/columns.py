"""The source's column types, and the table types that they map to."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from lakehouse.connectors.mysql.tokens import Tokens, UnknownSyntaxError, tokenize

# Bytes on the server, and the signed and unsigned type here.
INTEGERS = {
    "tinyint": (1, pl.Int8(), pl.UInt8()),
    "smallint": (2, pl.Int16(), pl.UInt16()),
    "mediumint": (3, pl.Int32(), pl.UInt32()),
    "int": (4, pl.Int32(), pl.UInt32()),
    "bigint": (8, pl.Int64(), pl.UInt64()),
}
TEXTS = ("tinytext", "text", "mediumtext", "longtext")
BLOBS = ("tinyblob", "blob", "mediumblob", "longblob")
# MariaDB shows these as text but logs them as BINARY of this length.
FIXED_BINARIES = {"uuid": 16, "inet6": 16, "inet4": 4}
MAX_PRECISION = 38

_DTYPES: dict[str, pl.DataType] = {
    "float": pl.Float32(),
    "double": pl.Float64(),
    "bit": pl.UInt64(),
    "year": pl.Int16(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "timestamp": pl.Datetime("us", "UTC"),
    "time": pl.Duration("us"),
    **dict.fromkeys(
        ("char", "varchar", *TEXTS, "enum", "set", "json", *FIXED_BINARIES), pl.String()
    ),
    **dict.fromkeys(("binary", "varbinary", *BLOBS, "geometry", "vector"), pl.Binary()),
}
_ALIASES = {
    **dict.fromkeys(("BOOL", "BOOLEAN", "INT1"), "tinyint"),
    **dict.fromkeys(("INTEGER", "INT4"), "int"),
    **dict.fromkeys(("DEC", "NUMERIC", "FIXED"), "decimal"),
    **dict.fromkeys(("DOUBLE PRECISION", "REAL", "FLOAT8"), "double"),
    **dict.fromkeys(("CHARACTER VARYING", "CHAR VARYING", "NVARCHAR"), "varchar"),
    **dict.fromkeys(("CHARACTER", "NCHAR"), "char"),
    **dict.fromkeys(("POINT", "LINESTRING", "POLYGON", "GEOMETRYCOLLECTION"), "geometry"),
    **dict.fromkeys(("MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON"), "geometry"),
    "GEOMCOLLECTION": "geometry",
    "INT8": "bigint",
}
_DEFAULT_SIZES = {"decimal": (10, 0), "char": (1,), "binary": (1,), "bit": (1,)}
_DEFAULT_SIZES |= dict.fromkeys(("datetime", "timestamp", "time"), (0,))


@dataclass(frozen=True)
class ColumnType:
    """A type under its canonical name. `sizes` and `labels` are what its parentheses hold."""

    name: str
    sizes: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()
    unsigned: bool = False

    @classmethod
    def of(cls, sql: str) -> ColumnType:
        return cls.parse(Tokens(tokenize(sql)))

    @classmethod
    def parse(cls, tokens: Tokens) -> ColumnType:
        alias = tokens.take(*_ALIASES)
        name = _ALIASES[alias] if alias else tokens.name().lower()
        if name not in (*INTEGERS, *_DTYPES, "decimal"):
            raise UnknownSyntaxError
        arguments = [item.next() for item in tokens.group()]
        if name in ("enum", "set"):
            if any(token.kind != "string" for token in arguments):
                raise UnknownSyntaxError
            return cls(name, labels=tuple(token.text.rstrip(" ") for token in arguments))
        if not all(token.text.isdecimal() for token in arguments):
            raise UnknownSyntaxError
        sizes = tuple(int(token.text) for token in arguments)
        unsigned = False
        while word := tokens.take("UNSIGNED", "ZEROFILL", "SIGNED"):
            unsigned |= word != "SIGNED"
        if name in INTEGERS:
            sizes = ()  # a display width
        elif name == "float" and len(sizes) == 1:
            name, sizes = "float" if sizes[0] <= 24 else "double", ()
        elif name == "decimal" and sizes[:1] == (0,):
            sizes = ()
        return cls(name, sizes + _DEFAULT_SIZES.get(name, ())[len(sizes) :], (), unsigned)

    def __str__(self) -> str:
        """SQL that `of` reads back."""
        labels = ("'" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in self.labels)
        arguments = ",".join((*map(str, self.sizes), *labels))
        return self.name + (f"({arguments})" if arguments else "") + " unsigned" * self.unsigned

    @property
    def dtype(self) -> pl.DataType:
        if self.name in INTEGERS:
            _, signed, unsigned = INTEGERS[self.name]
            return unsigned if self.unsigned else signed
        if self.name == "decimal":
            precision, scale = self.sizes
            return pl.Decimal(precision, scale) if precision <= MAX_PRECISION else pl.String()
        return _DTYPES[self.name]

    def survives(self, new: ColumnType) -> bool:
        """Whether a conversion to `new` that strict mode let pass left every value as it was.

        Strict mode refuses what is out of range, but still rounds fractions and trims spaces.
        """
        names = (self.name, new.name)
        if self == new or all(name in INTEGERS for name in names):
            return True
        if names == ("float", "double"):
            return not new.sizes
        if names == ("decimal", "decimal"):
            as_text = pl.String() in (self.dtype, new.dtype)
            return new.sizes[1] == self.sizes[1] or (new.sizes[1] > self.sizes[1] and not as_text)
        if self.name == new.name and self.labels:
            return new.labels[: len(self.labels)] == self.labels
        if self.name == new.name:
            grows = ("char", "varchar", "varbinary", "bit", "datetime", "timestamp", "time")
            return self.name in grows and new.sizes >= self.sizes
        for ladder in (("varchar", *TEXTS), ("varbinary", *BLOBS)):
            if self.name in ladder and new.name in ladder[2:]:
                return ladder.index(self.name) < ladder.index(new.name)
        return names == ("char", "varchar")

    def from_text(self, text: pl.Series) -> pl.Series:
        """Read values as the server prints them. Dates that no calendar has become null."""
        dtype = self.dtype
        if self.name == "date":
            return text.str.to_date("%Y-%m-%d", strict=False)
        if isinstance(dtype, pl.Datetime):
            naive = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
            return naive.dt.replace_time_zone(dtype.time_zone)
        if self.name == "time":
            parts = text.str.extract_groups(r"(\d+):(\d+):(\d+)\.?(\d*)").struct.unnest()
            hours, minutes, seconds = (part.cast(pl.Int64) for part in parts.get_columns()[:3])
            fraction = parts.to_series(3).str.pad_end(6, "0").cast(pl.Int64)
            micros = ((hours * 60 + minutes) * 60 + seconds) * 1_000_000 + fraction
            return (-micros).zip_with(text.str.starts_with("-"), micros).cast(dtype)
        return text.cast(dtype)


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
