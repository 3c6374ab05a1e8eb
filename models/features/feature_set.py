"""The inputs of a fitted model, by name. A column about one measure is named `measure:statistic`.

A stored pack asks for its columns by name, so what a name means never changes. A new meaning takes a new name.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from models.chart.chart import Chart, Patient
from models.chart.measures import MEASURES, MID_NORMAL, Values
from models.chart.readings import READING
from models.chart.snapshot import Snapshot
from models.opinion import Rows

Column = tuple[str, Values]
"""A name, and its value in each row of a snapshot."""

_LEVELS = ("last", "mean", "min", "max")
_CHANGES = ("change", "sd", "distance")
_OLDEST_AGE = 90  # PhysioNet 2019 gives no true age beyond this


def _everyone(snapshot: Snapshot) -> Rows:
    return np.ones(len(snapshot), bool)


@dataclass(frozen=True)
class FeatureSet:
    define: Callable[[Snapshot], Iterable[Column]]
    """Gives the same names, in the same order, whatever the snapshot holds."""
    enough: Callable[[Snapshot], Rows]
    """Where the model has enough of its own inputs to speak."""
    covers: Callable[[Snapshot], Rows] = _everyone
    """Whom it is for, where that is narrower than its cohorts."""

    @cached_property
    def columns(self) -> Sequence[str]:
        blank = Snapshot([Chart(Patient(""), np.zeros(0, READING))], [np.array([0])])
        return tuple(name for name, _ in self.define(blank))

    def compute(self, snapshot: Snapshot) -> Values:
        """As [column, row]."""
        return np.array([values for _, values in self.define(snapshot)], float)

    def at(self, *columns: str) -> list[int]:
        return [self.columns.index(column) for column in columns]


def for_each(measures: tuple[str, ...], statistic: str, table: Iterable[Values]) -> Iterator[Column]:
    """A column for each measure, from a table of [measure, row]."""
    return zip(_names(measures, statistic), table, strict=True)


@cache
def _names(measures: tuple[str, ...], statistic: str) -> list[str]:
    return [f"{measure}:{statistic}" for measure in measures]


def adult_age(snapshot: Snapshot) -> Values:
    """In completed years."""
    return np.minimum(np.floor(snapshot.age_years), _OLDEST_AGE)


def when_normal(column: str) -> float:
    """What a column would hold if its measure had been steady and normal. NaN if that would not change it."""
    measure, _, statistic = column.partition(":")
    if measure not in MEASURES:
        return np.nan
    normal = float(MID_NORMAL[MEASURES[measure].index])
    if statistic.startswith("log"):
        return float(np.log1p(normal))
    if statistic.startswith(_LEVELS):
        return normal
    return 0 if statistic.startswith(_CHANGES) else np.nan
