"""Statistics over time windows that do not depend on how often a value is charted."""

from collections.abc import Sequence

import numpy as np

from models.chart.measures import BY_INDEX, INDEX, Values
from models.chart.snapshot import Snapshot


def hourly(now: Snapshot, measures: Sequence[str], hours: int) -> Values:
    """The last value in each hour before the moment, as [hours ago, measure, row].

    So a monitor that charts every minute looks like the hourly charts that the models were fitted on.
    """
    place = np.full(len(BY_INDEX), -1)
    place[[INDEX[measure] for measure in measures]] = np.arange(len(measures))
    seen = now.history(min(measures, key=INDEX.__getitem__), max(measures, key=INDEX.__getitem__))
    pairs = ((seen.hours_ago < hours) & (place[seen.measure] >= 0)).nonzero()[0]
    cell = (seen.hours_ago[pairs].astype(np.int64) * len(measures) + place[seen.measure[pairs]]) * len(now) + seen.row[
        pairs
    ]
    last = np.full(hours * len(measures) * len(now), -1)
    np.maximum.at(last, cell, pairs)
    values: Values = np.append(seen.value, np.nan)[last].reshape(hours, len(measures), len(now))
    return values


def mean_and_sd(grid: Values, windows: Sequence[tuple[int, int]]) -> tuple[Values, Values]:
    """Of an `hourly` grid, from each window's first hour up to its last, as [window, measure, row]."""
    hours = np.arange(len(grid))
    inside = np.array([(hours >= first) & (hours < last) for first, last in windows], float)
    there = ~np.isnan(grid)
    # In hundredths the sums are exact, so that one row and a thousand give the same digits.
    whole = np.rint(np.where(there, grid, 0) * 100).reshape(len(grid), -1)
    count, total, squares = inside @ there.reshape(len(grid), -1), inside @ whole, inside @ (whole * whole)
    count[count == 0] = np.nan
    shape = (len(windows), *grid.shape[1:])
    return (total / count / 100).reshape(shape), (np.sqrt(squares * count - total * total) / count / 100).reshape(shape)


def previous(now: Snapshot, measures: Sequence[str], hours: float) -> Values:
    """The newest value that is at least an hour older than the newest of all, as [measure, row]."""
    seen = now.history(min(measures, key=INDEX.__getitem__), max(measures, key=INDEX.__getitem__))
    pairs = ((seen.hours_ago < hours) & (seen.hours_ago > now.hours_old[seen.measure, seen.row] + 0.99)).nonzero()[0]
    last = np.full(now.newest.size, -1)
    np.maximum.at(last, seen.measure[pairs] * len(now) + seen.row[pairs], pairs)
    values: Values = np.append(seen.value, np.nan)[last.reshape(now.newest.shape)[[INDEX[m] for m in measures]]]
    return values
