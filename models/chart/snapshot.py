"""What was known about some patients at some moments. Every model reads charts through this, and only this.

A snapshot has a row for each pair of chart and moment. A hook makes one row, a round one for each patient, and
training one for each hour of many stays. A reading is paired with every row that can see it, from the moment it was
known until it leaves the look-back window, so that no question can be answered from the future.
"""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from models.chart.chart import INTENSIVE_CARE, Chart, WardKind
from models.chart.measures import BY_INDEX, DAY, HOUR, INDEX, LOOK_BACK_HOURS, SHELF_HOURS, YEAR, Values, quotient
from models.chart.readings import Readings, Times

WARD_KINDS: tuple[WardKind, ...] = get_args(WardKind)
Result = TypeVar("Result")
Indices = NDArray[np.int64]

_IN_VIEW = (np.maximum(SHELF_HOURS, LOOK_BACK_HOURS) * HOUR).astype(np.int64)
_CHART_STRIDE = 2**40  # lays the charts end to end on one time line, out of each other's sight


class History(NamedTuple):
    """Pairs of a row and a reading that it can see. A later reading of a measure has a higher index."""

    row: Indices
    reading: Indices
    measure: Indices
    hours_ago: Values
    """Since the measurement, or since a treatment ended: 0 while it runs."""
    value: Values


class Snapshot:
    at: Times
    """Each row's moment."""
    chart: Indices
    """Each row's index in `charts`."""
    readings: Readings
    """Of all the charts, by measure."""

    # Tables of [measure, row], about the newest reading in view, however stale.
    newest: Indices
    """Its index in `readings`, or -1."""
    value: Values
    hours_old: Values

    # For each row.
    age_years: Values
    male: Values
    dead: NDArray[np.bool_]
    ward_kind: Values
    """An index in `WARD_KINDS`. Ask `in_ward` for a kind by its name."""
    hours_in_unit: Values
    """Since the present stay began."""
    hours_before_icu: Values
    """From admission until the present stay began, where that is in adult intensive care."""

    def __init__(self, charts: Sequence[Chart], moments: Sequence[Times]) -> None:
        """`moments` holds, for each chart, its times in rising order."""
        self.charts = charts
        self.at = np.concatenate(moments)
        self.chart = np.arange(len(charts)).repeat([len(times) for times in moments])
        self.memory: dict[object, Any] = {}
        self._pair_readings()
        self._find_newest()
        self._place_patients(moments)

    def __len__(self) -> int:
        return len(self.at)

    @property
    def age_days(self) -> Values:
        return np.asarray(self.age_years * (YEAR / DAY))

    def __getitem__(self, measure: str) -> Values:
        """The newest value, if it is within its shelf life."""
        current: Values = self._current[INDEX[measure]]
        return current

    def current(self, measures: Sequence[str]) -> Values:
        """The same for several measures, as [measure, row]."""
        return self._current.take(_indices(tuple(measures)), axis=0)

    def within(self, measures: Sequence[str], hours: float) -> Values:
        """The newest value of each measure, if at most `hours` old, as [measure, row]."""
        chosen = _indices(tuple(measures))
        return np.where(self.hours_old.take(chosen, axis=0) <= hours, self.value.take(chosen, axis=0), np.nan)

    def has(self, measures: Sequence[str], hours: float) -> NDArray[np.bool_]:
        """Whether each measure has a value at most `hours` old, as [measure, row]."""
        return self.hours_since(measures) <= hours

    def hours_since(self, measures: Sequence[str]) -> Values:
        """The age of each measure's newest value in view, as [measure, row]."""
        return self.hours_old.take(_indices(tuple(measures)), axis=0)

    def in_ward(self, kind: WardKind) -> NDArray[np.bool_]:
        rows: NDArray[np.bool_] = self.ward_kind == WARD_KINDS.index(kind)
        return rows

    def history(self, first: str, last: str | None = None) -> History:
        """Of one measure, or of all from `first` to `last` in the table of measures."""
        part = slice(self._edges[INDEX[first]], self._edges[INDEX[last or first] + 1])
        return History._make([column[part] for column in self._history])

    def seen_by(self, measure: str, row: int) -> Readings:
        """The readings in view of one row, oldest first."""
        seen = self.history(measure)
        readings: Readings = self.readings[seen.reading[seen.row == row]]
        return readings

    def highest(self, measure: str, hours: float = np.inf) -> Values:
        return self._reduce(np.fmax, measure, hours)

    def lowest(self, measure: str, hours: float = np.inf) -> Values:
        return self._reduce(np.fmin, measure, hours)

    def ongoing(self, measure: str) -> Values:
        """The highest among treatments that still run, or else the newest value within its shelf life."""
        return np.fmax(self.highest(measure, 0), self[measure])

    def hours_charted(self, measure: str) -> Values:
        """How far back the oldest reading in view lies."""
        seen, oldest = self.history(measure), np.full(len(self), np.nan)
        np.fmax.at(oldest, seen.row, seen.hours_ago)
        return oldest

    def hours_running(self, measure: str) -> Values:
        """Since the earliest start in view, for a treatment that is current."""
        seen, began = self.history(measure), np.full(len(self), np.nan)
        given = seen.value > 0
        np.fmin.at(began, seen.row[given], self.readings["time"][seen.reading[given]].astype(float))
        return np.where(self.ongoing(measure) > 0, (self.at - began) / HOUR, np.nan)

    def mean(self, measure: str, hours: float) -> Values:
        seen = self.history(measure)
        recent = seen.hours_ago <= hours
        rows, values = seen.row[recent], seen.value[recent]
        return quotient(np.bincount(rows, values, len(self)), np.bincount(rows, minlength=len(self)))

    def _reduce(self, how: np.ufunc, measure: str, hours: float) -> Values:
        result = np.full(len(self), np.nan)
        if self._edges[INDEX[measure]] < self._edges[INDEX[measure] + 1]:
            seen = self.history(measure)
            recent = seen.hours_ago <= hours
            how.at(result, seen.row[recent], seen.value[recent])
        return result

    def _pair_readings(self) -> None:
        readings = np.concatenate([chart.readings for chart in self.charts])
        owner = np.arange(len(self.charts)).repeat([len(chart.readings) for chart in self.charts])
        by_measure = readings["measure"].argsort(kind="stable")
        self.readings = readings = readings.take(by_measure)
        shift = owner[by_measure] * _CHART_STRIDE
        time_line = self.chart * _CHART_STRIDE + self.at

        # The rows that see a reading follow one another, from `first_row` up to `end_row`.
        first_row = time_line.searchsorted(shift + readings["known"])
        end_row = time_line.searchsorted(shift + readings["until"] + _IN_VIEW[readings["measure"]], "right")
        pairs = np.maximum(end_row - first_row, 0)
        first_pair = pairs.cumsum() - pairs

        reading = np.arange(len(readings)).repeat(pairs)
        row = np.arange(len(reading)) + (first_row - first_pair).repeat(pairs)
        measure = readings["measure"].repeat(pairs)
        hours_ago = np.maximum(self.at[row] - readings["until"].repeat(pairs), 0) / HOUR
        self._history = History(row, reading, measure, hours_ago, readings["value"].repeat(pairs))
        self._edges: list[int] = measure.searchsorted(np.arange(len(BY_INDEX) + 1)).tolist()

    def _find_newest(self) -> None:
        seen = self._history
        newest = last_in_each((seen.measure, seen.row), np.arange(len(seen.row)), (len(BY_INDEX), len(self)))
        self.newest = np.append(seen.reading, -1)[newest]
        self.value = pick(seen.value, newest)
        self.hours_old = pick(seen.hours_ago, newest)
        self._current = np.where(self.hours_old <= SHELF_HOURS[:, None], self.value, np.nan)

    def _place_patients(self, moments: Sequence[Times]) -> None:
        unknown = np.full((5, len(self)), np.nan)
        self.age_years, self.male, self.ward_kind, self.hours_in_unit, self.hours_before_icu = unknown
        self.dead = np.zeros(len(self), bool)
        end = 0
        for chart, times in zip(self.charts, moments, strict=True):
            start, end = end, end + len(times)
            if chart.patient.born is not None:
                self.age_years[start:end] = (times - chart.patient.born) / YEAR
            if chart.patient.died is not None:
                self.dead[start:end] = times >= chart.patient.died
            if chart.patient.sex:
                self.male[start:end] = chart.patient.sex == "male"
            # Where stays overlap, the one that began last says where the patient is.
            for spell in sorted(chart.spells, key=lambda spell: (spell.start, spell.ward_kind or "")):
                rows = slice(start + times.searchsorted(spell.start), start + times.searchsorted(spell.end, "right"))
                self.ward_kind[rows] = WARD_KINDS.index(spell.ward_kind) if spell.ward_kind else np.nan
                self.hours_in_unit[rows] = (self.at[rows] - spell.start) / HOUR
                waited = (spell.start - spell.admitted) / HOUR
                self.hours_before_icu[rows] = waited if spell.ward_kind in INTENSIVE_CARE else np.nan


@cache
def _indices(measures: tuple[str, ...]) -> Indices:
    return np.array([INDEX[measure] for measure in measures], np.int64)


def last_in_each(cells: Sequence[Indices], pairs: Indices, shape: tuple[int, ...]) -> Indices:
    """A table of the latest of the `pairs` that fall in each cell, or -1. `cells` has their places on each axis."""
    last = np.full(shape, -1)
    np.maximum.at(last.ravel(), np.ravel_multi_index(tuple(cells), shape), pairs)
    return last


def pick(values: Values, indices: Indices) -> Values:
    """Unknown where the index is -1."""
    return np.append(values, np.nan)[indices]


def once(compute: Callable[[Snapshot], Result]) -> Callable[[Snapshot], Result]:
    """For a result that several models share: work it out once for each snapshot."""

    @wraps(compute)
    def remembered(snapshot: Snapshot) -> Result:
        if compute not in snapshot.memory:
            snapshot.memory[compute] = compute(snapshot)
        result: Result = snapshot.memory[compute]
        return result

    return remembered
