"""The rows of a chart, as one numpy record array. Times are whole seconds since 1970, UTC."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.chart.measures import ANY_AGE, MID_NORMAL, ROUNDING, Values

READING = np.dtype([
    ("measure", np.int64),  # its index in the table of measures
    ("time", np.int64),  # when it was measured, or began
    ("until", np.int64),  # when a treatment ended; for a measurement, `time` again
    ("known", np.int64),  # when it reached the record, never before `time`
    ("value", np.float64),  # in the measure's own unit
    ("source", np.int32),  # a number that the chart can turn into the name of a resource
    ("note", np.int16),  # its index in the chart's notes: a drug or an organism
    ("bound", np.int8),  # -1 for "less than", 1 for "more than"
    ("derived", np.int8),  # 1 if it was worked out from other readings
])  # fmt: skip
Readings = NDArray[np.void]
Times = NDArray[np.int64]

_IDENTITY = ("measure", "time", "until", "value", "note")

STILL_RUNNING = 2**38
"""The `until` of a treatment with no end yet: later than any date that FHIR can write."""


class Reading(NamedTuple):
    """One row, with the fields of `READING` in the same order: `np.array(rows, READING)` packs a list of them."""

    measure: int
    time: int
    until: int
    known: int
    value: float
    source: int
    note: int = 0
    bound: int = 0
    derived: bool = False


def readings_at(measures: ArrayLike, times: ArrayLike, values: Values) -> Readings:
    """Measurements that were known as soon as they were taken."""
    readings = np.zeros(len(values), READING)
    readings["measure"], readings["value"] = measures, values
    readings["time"] = readings["until"] = readings["known"] = times
    return readings


def rounded(readings: Readings) -> Readings:
    """At each measure's own precision, so that 100.4 °F is 38.0 °C and not a hair above a limit."""
    readings = readings.copy()
    scale = ROUNDING[readings["measure"]]
    values = readings["value"].clip(-1e12, 1e12)  # far beyond anything plausible, and scaling cannot overflow
    readings["value"] = np.rint(values * scale) / scale
    return readings


def plausible(readings: Readings, bounds: Values = ANY_AGE) -> NDArray[np.bool_]:
    measure, value = readings["measure"], readings["value"]
    lowest, highest = bounds
    within: NDArray[np.bool_] = (value >= lowest[measure]) & (value <= highest[measure])
    return within


def in_order(readings: Readings) -> Readings:
    """By measure and time, without repeats.

    Of several at one time the last counts: measured before derived, then the latest issued, then the least normal.
    """
    measure, time, value = readings["measure"], readings["time"], readings["value"]
    oddness = np.abs(value - MID_NORMAL[measure])
    # `lexsort` goes by the last key first.
    keys = (readings["note"], value, oddness, readings["known"], -readings["derived"], time, measure)
    ordered = readings.take(np.lexsort(keys))
    repeat = np.zeros(len(ordered), bool)
    repeat[1:] = np.all([ordered[key][1:] == ordered[key][:-1] for key in _IDENTITY], axis=0)
    return ordered.compress(~repeat)
