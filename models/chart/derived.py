"""Values that follow from others: mean pressure, absolute counts, I:T ratio, P/F, GCS and antibiotic starts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from models.chart.measures import BY_INDEX, HOUR, INDEX, Values
from models.chart.readings import Readings, in_order, plausible, rounded

NEW_COURSE_AFTER_HOURS = 48
"""A dose starts a course when the same antibiotic was not given for this long. The span is this product's choice."""


class Formula(NamedTuple):
    measure: str
    inputs: tuple[str, ...]
    compute: Callable[..., Values]
    within_hours: float = 0
    """How much older than the first input the others may be. At 0 they are of one specimen or one round."""
    if_reported: tuple[str, ...] = ()
    """Further inputs that a laboratory leaves out when it saw none."""


def _mean_pressure(systolic: Values, diastolic: Values) -> Values:
    return np.where(systolic > diastolic, (systolic + 2 * diastolic) / 3, np.nan)


def _immature_to_total(bands: Values, neutrophils: Values, metamyelocytes: Values, myelocytes: Values) -> Values:
    """A neutrophil count takes in the bands, but not the younger forms."""
    immature = bands + (metamyelocytes + myelocytes)
    mature = neutrophils - bands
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

# In order: a formula may use the result of an earlier one.
FORMULAS = (
    Formula("mean_bp", ("systolic_bp", "diastolic_bp"), _mean_pressure),
    Formula("gcs", ("gcs_eye", "gcs_verbal", "gcs_motor"), lambda eye, verbal, motor: eye + verbal + motor),
    Formula("pf_ratio", ("pao2", "fio2"), lambda pao2, fio2: 100 * pao2 / fio2, within_hours=8),
    *(Formula(cells, (f"{cells}_percent", "wbc"), lambda share, wbc: share * wbc / 100) for cells in _CELLS),
    Formula("neutrophils", ("segmented",), np.add, if_reported=("bands",)),
    *(Formula(f"{cells}_percent", (cells, "wbc"), lambda count, wbc: 100 * count / wbc) for cells in _CELLS),
    Formula("it_ratio", ("bands", "neutrophils"), _immature_to_total, if_reported=("metamyelocytes", "myelocytes")),
)


def with_derived(readings: Readings) -> Readings:
    """`readings` in order, and all that follows from them."""
    readings = in_order(readings)
    edges = readings["measure"].searchsorted(np.arange(len(BY_INDEX) + 1)).tolist()
    charted = {BY_INDEX[i].name: readings[edges[i] : edges[i + 1]] for i in set(readings["measure"].tolist())}
    found = [_course_starts(charted["antibiotic"])] if "antibiotic" in charted else []
    for formula in FORMULAS:
        if not all(name in charted for name in formula.inputs):
            continue
        new = _apply(formula, charted)
        if len(new):
            found.append(new)
            old = charted.get(formula.measure)
            charted[formula.measure] = new if old is None else in_order(np.concatenate([old, new]))
    return in_order(np.concatenate([readings, *found])) if found else readings


def _apply(formula: Formula, charted: Mapping[str, Readings]) -> Readings:
    """A result at the time of each reading of the first input, known once all its inputs are."""
    first = charted[formula.inputs[0]]
    if formula.measure in charted:
        measured, there = _beside(first, charted[formula.measure], 0)
        already_measured = there & (measured["known"] <= first["known"])
        first = first.compress(~already_measured)
        if not len(first):
            return first
    result, values = first.copy(), [first["value"]]
    for name in formula.inputs[1:] + formula.if_reported:
        when_lacking = 0.0 if name in formula.if_reported else np.nan
        if name in charted:
            other, there = _beside(first, charted[name], formula.within_hours)
            values.append(np.where(there, other["value"], when_lacking))
            result["known"] = np.where(there, np.maximum(result["known"], other["known"]), result["known"])
        else:
            values.append(np.full(len(first), when_lacking))
    with np.errstate(divide="ignore", invalid="ignore"):
        result["value"] = formula.compute(*values)
    result["measure"], result["derived"] = INDEX[formula.measure], 1
    result = rounded(result)
    return result.compress(plausible(result))


def _beside(readings: Readings, others: Readings, hours: float) -> tuple[Readings, np.typing.NDArray[np.bool_]]:
    """For each reading the last of `others` at or before it, and whether there is one at most `hours` older."""
    index = others["time"].searchsorted(readings["time"], "right") - 1
    before = others.take(index)
    return before, (index >= 0) & (readings["time"] - before["time"] <= hours * HOUR)


def _course_starts(doses: Readings) -> Readings:
    last_given: dict[int, int] = {}
    starts_course = []
    for time, until, drug in doses[["time", "until", "note"]].tolist():
        starts_course.append(drug not in last_given or time - last_given[drug] > NEW_COURSE_AFTER_HOURS * HOUR)
        last_given[drug] = until
    starts = doses.compress(starts_course)
    starts["measure"], starts["until"], starts["derived"] = INDEX["antibiotic_start"], starts["time"], 1
    return starts
