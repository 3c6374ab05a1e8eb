"""The inputs of a fitted model, by name. A column about one measure is named `measure:statistic`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.chart.measures import MEASURES, MID_NORMAL, Values
from models.chart.snapshot import Snapshot

_LEVELS = ("last", "mean", "min", "max")
_CHANGES = ("change", "sd", "distance")


class FeatureSet(NamedTuple):
    columns: Sequence[str]
    compute: Callable[[Snapshot], Values]
    """As [column, row]."""
    enough: Callable[[Snapshot], NDArray[np.bool_]]
    """Where the model has enough of its own inputs to speak."""
    covers: Callable[[Snapshot], NDArray[np.bool_]] = lambda now: np.ones(len(now), bool)
    """Whom it is for, where that is narrower than its cohorts."""

    def at(self, *columns: str) -> list[int]:
        return [self.columns.index(column) for column in columns]


def when_normal(column: str) -> float:
    """What a column would hold if its measure had been steady and normal. NaN if that would not change it."""
    measure, _, statistic = column.partition(":")
    if measure not in MEASURES:
        return np.nan
    normal = float(MID_NORMAL[MEASURES[measure].index])
    if statistic.startswith("log"):
        return float(np.log1p(normal))
    return normal if statistic.startswith(_LEVELS) else 0 if statistic.startswith(_CHANGES) else np.nan
