"""A patient's history with the moments to judge and what then happened."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from models.chart.chart import Chart
from models.chart.measures import MEASURES, Values
from models.chart.readings import Times
from models.chart.skips import SkipKind
from models.chart.snapshot import Snapshot
from models.errors import InputError

_TELLTALES = ("temperature", "glucose", "lactate", "creatinine", "haemoglobin", "wbc", "platelets")
_OF_WRONG_UNITS: tuple[SkipKind, ...] = ("implausible", "unknown unit", "no unit")
_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class Case:
    chart: Chart
    moments: Times
    hours: Times
    """The hour of the stay at each moment."""
    sick: Values
    """1 or 0 at each moment. NaN where it is not known, or where the moment is not to be counted."""
    onset: int | None = None
    site: str = ""
    fair_until_hour: float = np.inf
    """Later moments give their label away by being in the data at all."""
    simulated: bool = False
    source: str = "The site's own records."
    """For the model card."""
    model: str = "committee"
    """The model that such data is usually meant for."""

    @property
    def fair(self) -> np.typing.NDArray[np.bool_]:
        return ~np.isnan(self.sick) & (self.hours <= self.fair_until_hour)


def snapshots(cases: Iterable[Case]) -> Iterator[tuple[list[Case], Snapshot]]:
    """In batches that stay in the processor's cache."""
    batch: list[Case] = []
    rows = 0
    for case in cases:
        batch.append(case)
        rows += len(case.moments)
        if rows >= _ROWS_AT_ONCE:
            yield batch, _snapshot(batch)
            batch, rows = [], 0
    if rows:
        yield batch, _snapshot(batch)


def _snapshot(cases: Sequence[Case]) -> Snapshot:
    return Snapshot([case.chart for case in cases], [case.moments for case in cases])


def check_units(cases: Sequence[Case]) -> None:
    """A stray value is skipped, but a whole measure in the wrong unit would give figures that mean nothing."""
    sample = [case.chart for case in islice(cases, 0, None, len(cases) // 2000 + 1)]
    readings = np.concatenate([chart.readings for chart in sample])
    refused = Counter(skip.measure for chart in sample for skip in chart.skipped if skip.kind in _OF_WRONG_UNITS)
    for name, measure in MEASURES.items():
        values = readings["value"][readings["measure"] == measure.index]
        if refused[name] > max(len(values), 4):
            raise InputError(f"most values of {name} are implausible or in an unknown unit: check the data's units")
        if name in _TELLTALES and len(sample) >= 20 and len(values) >= 20:
            median = np.median(values)
            if not measure.normal_low / 3 <= median <= measure.normal_high * 4:
                raise InputError(f"{name} has a median of {median:g} {measure.unit}: check the data's units")
