"""Measurements, the targets they are held to, and their rows in a Markdown table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

OURS, DELTA, LANCE, PARQUET = "lakehouse", "deltalake", "lance", "parquet"
ENGINES = (OURS, DELTA, LANCE, PARQUET)
PEERS = (DELTA, LANCE)  # Plain Parquet has no keys: it is a yardstick, not a peer.
BASELINE = "baseline"  # lakehouse itself in an easier case, which the measurement names.

_VALUES = (*ENGINES, BASELINE)
_COLUMNS = ("Measurement", "Unit", *_VALUES, "Ratio", "Must", "Aim", "Verdict")
HEADER = f"| {' | '.join(_COLUMNS)} |\n|{' --- |' * len(_COLUMNS)}"


@dataclass(frozen=True)
class Target:
    """A bound on our value or, with `against`, on its ratio to the lowest of theirs."""

    against: tuple[str, ...]
    is_floor: bool
    must: float | None = None
    aim: float | None = None

    def score(self, values: Mapping[str, float]) -> float | None:
        """None if an engine that it needs was left out of the run."""
        theirs = [values[name] for name in self.against if name in values]
        if OURS not in values or (self.against and not theirs):
            return None
        if not self.against:
            return values[OURS]
        return min(theirs) / values[OURS] if self.is_floor else values[OURS] / min(theirs)

    def holds(self, score: float, bound: float) -> bool:
        return score >= bound if self.is_floor else score <= bound

    def verdict(self, score: float) -> str:
        if self.must is not None and not self.holds(score, self.must):
            return "MISSED"
        if self.aim is not None and self.holds(score, self.aim):
            return "aim met"
        return "" if self.must is None else "met"

    def describe_bound(self, bound: float | None) -> str:
        if bound is None:
            return ""
        return f"{'≥' if self.is_floor else '≤'} {bound:,.10g}{'x' if self.against else ''}"

    def describe_score(self, score: float, values: Mapping[str, float]) -> str:
        if not self.against:
            return ""
        best = min((name for name in self.against if name in values), key=values.__getitem__)
        return f"{figure(score)}x {'the speed of' if self.is_floor else 'of'} {best}"


def faster(than: tuple[str, ...], must: float | None = None, aim: float | None = None) -> Target:
    return Target(than, True, must, aim)


def within(of: tuple[str, ...], must: float | None = None, aim: float | None = None) -> Target:
    return Target(of, False, must, aim)


def at_least(must: float | None, aim: float | None = None) -> Target:
    return Target((), True, must, aim)


def at_most(must: float | None, aim: float | None = None) -> Target:
    return Target((), False, must, aim)


@dataclass(frozen=True)
class Result:
    suite: str
    name: str
    case: str
    unit: str
    values: Mapping[str, float]
    targets: tuple[Target, ...] = ()

    @property
    def label(self) -> str:
        return label(self.name, self.case)

    @property
    def scores(self) -> list[tuple[Target, float]]:
        scored = ((target, target.score(self.values)) for target in self.targets)
        return [(target, score) for target, score in scored if score is not None]

    @property
    def missed(self) -> bool:
        return any(target.verdict(score) == "MISSED" for target, score in self.scores)

    def markdown(self) -> str:
        judged = [
            (
                target.describe_score(score, self.values),
                target.describe_bound(target.must),
                target.describe_bound(target.aim),
                target.verdict(score),
            )
            for target, score in self.scores
        ]
        notes = ["; ".join(filter(None, (each[at] for each in judged))) for at in range(4)]
        figures = [figure(self.values[name]) if name in self.values else "" for name in _VALUES]
        return f"| {' | '.join([self.label, self.unit, *figures, *notes])} |"

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Result":
        targets = (Target(**each | {"against": tuple(each["against"])}) for each in body["targets"])
        return cls(**body | {"targets": tuple(targets)})


def label(name: str, case: str) -> str:
    return f"{name} ({case})" if case else name


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
