"""Statistics over time windows that do not depend on how often a value is charted."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from models.chart.measures import BY_INDEX, INDEX, Values, quotient
from models.chart.snapshot import History, Indices, Snapshot, last_in_each, pick

_ABOUT_AN_HOUR = 0.99  # a result of exactly an hour before must count, however the hours were rounded


def hourly(snapshot: Snapshot, measures: Sequence[str], hours: int) -> Values:
    """The last value in each hour before the moment, as [hours ago, measure, row].

    So a monitor that charts every minute looks like the hourly charts that the models were fitted on.
    """
    seen, place = _history(snapshot, measures)
    pairs = ((place >= 0) & (seen.hours_ago < hours)).nonzero()[0]
    cells = (seen.hours_ago[pairs].astype(np.int64), place[pairs], seen.row[pairs])
    return pick(seen.value, last_in_each(cells, pairs, (hours, len(measures), len(snapshot))))


def previous(snapshot: Snapshot, measures: Sequence[str], hours: float) -> Values:
    """The newest value that is at least an hour older than the newest of all, as [measure, row]."""
    seen, place = _history(snapshot, measures)
    older = seen.hours_ago > snapshot.hours_old[seen.measure, seen.row] + _ABOUT_AN_HOUR
    pairs = ((place >= 0) & older & (seen.hours_ago < hours)).nonzero()[0]
    return pick(seen.value, last_in_each((place[pairs], seen.row[pairs]), pairs, (len(measures), len(snapshot))))


def mean_and_sd(grid: Values, windows: Sequence[tuple[int, int]]) -> tuple[Values, Values]:
    """Of an `hourly` grid, from each window's first hour up to its last, as [window, measure, row]."""
    hours = np.arange(len(grid))
    inside = np.array([(hours >= first) & (hours < last) for first, last in windows], float)

    def sums(table: Values) -> Values:
        flat: Values = inside @ table.reshape(len(grid), -1)
        return flat.reshape(len(windows), *grid.shape[1:])

    charted = ~np.isnan(grid)
    # In hundredths the sums are exact, so that one row and a thousand give the same digits.
    hundredths = np.rint(np.where(charted, grid, 0) * 100)
    count, total, squares = sums(charted.astype(float)), sums(hundredths), sums(hundredths * hundredths)
    mean, sd = quotient([total, np.sqrt(squares * count - total * total)], count) / 100
    return mean, sd


def _history(snapshot: Snapshot, measures: Sequence[str]) -> tuple[History, Indices]:
    """A history that takes in `measures`, and for each pair its measure's place among them, or else -1."""
    first, last, places = _places(tuple(measures))
    seen = snapshot.history(first, last)
    return seen, places[seen.measure]


@cache
def _places(measures: tuple[str, ...]) -> tuple[str, str, Indices]:
    indices = [INDEX[measure] for measure in measures]
    places = np.full(len(BY_INDEX), -1)
    places[indices] = np.arange(len(measures))
    return BY_INDEX[min(indices)].name, BY_INDEX[max(indices)].name, places
