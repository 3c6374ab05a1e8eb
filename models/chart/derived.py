"""Values that follow from others: mean pressure, absolute counts, I:T ratio, P/F, GCS and antibiotic starts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from models.chart.measures import BY_INDEX, HOUR, INDEX, Values
from models.chart.readings import Readings, in_order, plausible, rounded

NEW_COURSE_AFTER_HOURS = 48
"""A dose starts a course when the same antibiotic was not given for this long."""


class Formula(NamedTuple):
    measure: str
    inputs: tuple[str, ...]
    compute: Callable[..., Values]
    within_hours: float = 0
    """How much older than the first input the others may be. At 0 they are of one specimen or one round."""
    if_reported: tuple[str, ...] = ()
    """Further inputs that a laboratory leaves out when it saw none."""


def _immature_share(bands: Values, mature: Values, *younger: Values) -> Values:
    immature: Values = bands + sum(younger)
    return immature / (immature + mature)


_CELLS = (
    "neutrophils",
    "segmented",
    "bands",
    "metamyelocytes",
    "myelocytes",
    "lymphocytes",
    "monocytes",
    "eosinophils",
)
_YOUNGER = ("metamyelocytes", "myelocytes")

# In order: a formula may use the result of an earlier one.
FORMULAS = (
    Formula("mean_bp", ("systolic_bp", "diastolic_bp"), lambda s, d: np.where(s > d, (s + 2 * d) / 3, np.nan)),
    Formula("gcs", ("gcs_eye", "gcs_verbal", "gcs_motor"), lambda eye, verbal, motor: eye + verbal + motor),
    Formula("pf_ratio", ("pao2", "fio2"), lambda pao2, fio2: 100 * pao2 / fio2, within_hours=8),
    *(Formula(cells, (f"{cells}_percent", "wbc"), lambda share, wbc: share * wbc / 100) for cells in _CELLS),
    Formula("neutrophils", ("segmented",), np.add, if_reported=("bands",)),
    *(Formula(f"{cells}_percent", (cells, "wbc"), lambda count, wbc: 100 * count / wbc) for cells in _CELLS),
    Formula("it_ratio", ("bands", "neutrophils"), lambda b, n, *y: _immature_share(b, n - b, *y), if_reported=_YOUNGER),
)


def with_derived(readings: Readings) -> Readings:
    """`readings` in order, and all that follows from them."""
    readings = in_order(readings)
    edges = readings["measure"].searchsorted(np.arange(len(BY_INDEX) + 1)).tolist()
    charted = {BY_INDEX[i].name: readings[edges[i] : edges[i + 1]] for i in set(readings["measure"].tolist())}
    found = [_course_starts(charted["antibiotic"])] if "antibiotic" in charted else []
    for formula in FORMULAS:
        if all(name in charted for name in formula.inputs) and len(new := _apply(formula, charted)):
            found.append(new)
            old = charted.get(formula.measure)
            charted[formula.measure] = new if old is None else in_order(np.concatenate([old, new]))
    return in_order(np.concatenate([readings, *found])) if found else readings


def _apply(formula: Formula, charted: Mapping[str, Readings]) -> Readings:
    first = charted[formula.inputs[0]]
    if formula.measure in charted:
        measured, there = _beside(first, charted[formula.measure], 0)
        first = first.compress(~there | (measured["known"] > first["known"]))
        if not len(first):
            return first
    result, values = first.copy(), [first["value"]]
    for name in formula.inputs[1:] + formula.if_reported:
        other, there = _beside(first, charted.get(name, first), formula.within_hours)
        there &= name in charted
        values.append(np.where(there, other["value"], 0 if name in formula.if_reported else np.nan))
        result["known"] = np.maximum(result["known"], other["known"] * there)
    with np.errstate(divide="ignore", invalid="ignore"):
        result["value"] = formula.compute(*values)
    result["measure"], result["derived"] = INDEX[formula.measure], 1
    result = rounded(result)
    return result.compress(plausible(result))


def _beside(readings: Readings, others: Readings, hours: float) -> tuple[Readings, np.typing.NDArray[np.bool_]]:
    """For each reading the last of `others` at or before it, and whether that one is at most `hours` older."""
    before = others.take(others["time"].searchsorted(readings["time"], "right") - 1)
    gap = readings["time"] - before["time"]
    return before, (gap >= 0) & (gap <= hours * HOUR)


def _course_starts(doses: Readings) -> Readings:
    last_given: dict[int, int] = {}
    first = []
    for time, until, drug in doses[["time", "until", "note"]].tolist():
        first.append(drug not in last_given or time - last_given[drug] > NEW_COURSE_AFTER_HOURS * HOUR)
        last_given[drug] = until
    starts = doses.compress(first)
    starts["measure"], starts["until"], starts["derived"] = INDEX["antibiotic_start"], starts["time"], 1
    return starts
