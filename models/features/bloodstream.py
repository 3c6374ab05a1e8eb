"""Today against 72 hours earlier, lines, feeding and growth.

The inputs follow table 2 of "A machine learning model for the early diagnosis of bloodstream infection in
patients admitted to the pediatric intensive care unit".
"""

from collections.abc import Iterator
from functools import lru_cache
from math import isnan

import numpy as np
from pygrowup import Observation
from pygrowup.exceptions import PyGrowUpException

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.features.feature_set import Column, FeatureSet, for_each
from models.features.windows import hourly, mean_and_sd
from models.opinion import Rows, below, outside

VITALS = ("heart_rate", "respiratory_rate", "temperature", "systolic_bp", "diastolic_bp", "spo2")
# The paper's table 1, in our units.
REFERENCE_RANGES = {
    "crp": (0, 5), "wbc": (6.6, 15.6), "myelocytes": (0, 0), "metamyelocytes": (0, 0), "bands": (0, 0.4),
    "neutrophils": (1.5, 7.4), "lymphocytes": (3.2, 11.2), "platelets": (240, 550),
}  # fmt: skip
LYMPHOPENIA = 1  # ×10⁹/L; the paper's table 2

_LABS = tuple(REFERENCE_RANGES)
_HOURS = 96


def _columns(snapshot: Snapshot) -> Iterator[Column]:
    grid = hourly(snapshot, VITALS, _HOURS)
    today, earlier = _of_a_day(grid[:24]), _of_a_day(grid[72:])
    for statistic in today:
        yield from for_each(VITALS, statistic, today[statistic])
    for statistic in today:
        yield from for_each(VITALS, f"change_of_{statistic}", today[statistic] - earlier[statistic])

    labs = snapshot.current(_LABS)
    yield from for_each(_LABS, "last", labs)
    yield from for_each(_LABS, "change72", labs - _earlier_labs(snapshot))
    for lab, (low, high) in REFERENCE_RANGES.items():
        yield f"{lab}:distance_from_range", outside(snapshot[lab], low, high)  # a yes or a no, as in the paper
    yield "lymphopenia", below(snapshot["lymphocytes"], LYMPHOPENIA)

    yield "line_days", _days_with(snapshot, "central_line")
    yield "has_line", _yes_or_no(snapshot.ongoing("central_line") == 1)
    yield "parenteral_nutrition_days", _days_with(snapshot, "parenteral_nutrition")
    yield "has_parenteral_nutrition", _yes_or_no(snapshot.ongoing("parenteral_nutrition") == 1)

    kilograms, metres = snapshot["weight"], snapshot["height"] / 100
    yield "under_one_year", _yes_or_no(snapshot.age_years <= 1)
    yield "weight_kg", kilograms
    yield "height_m", metres
    yield "weight_z", _z_scores(snapshot, "wfa", kilograms)
    yield "bmi_z", _z_scores(snapshot, "bmifa", kilograms / metres**2)


def _of_a_day(grid: Values) -> dict[str, Values]:
    [mean], [sd] = mean_and_sd(grid, [(0, 24)])
    return {"mean24": mean, "sd24": sd, "min24": np.fmin.reduce(grid), "max24": np.fmax.reduce(grid)}


def _earlier_labs(snapshot: Snapshot) -> Values:
    """Blood is not drawn on the hour, so the earlier result is the newest that is two to four days old."""
    older = hourly(snapshot, _LABS, _HOURS)[48:]
    newest_hour = (~np.isnan(older)).argmax(axis=0, keepdims=True)
    earlier: Values = np.take_along_axis(older, newest_hour, axis=0)[0]
    return earlier


def _days_with(snapshot: Snapshot, treatment: str) -> Values:
    """Completed days. 0 where it is not on record."""
    return np.nan_to_num(snapshot.hours_running(treatment), nan=0) // 24


def _yes_or_no(rows: Rows) -> Values:
    """Never unknown: these inputs tell "on record" from "not on record"."""
    return rows.astype(float)


def _z_scores(snapshot: Snapshot, growth_chart: str, values: Values) -> Values:
    scores = np.full(len(snapshot), np.nan)
    children = zip(snapshot.male.tolist(), snapshot.age_days.tolist(), values.tolist(), strict=True)
    for row, (male, days, value) in enumerate(children):
        if not (isnan(male) or isnan(days) or isnan(value)):
            scores[row] = _who_z_score(growth_chart, bool(male), max(int(days), 1), value)
    return scores


@lru_cache(4096)
def _who_z_score(growth_chart: str, male: bool, days: int, value: float) -> float:
    """`growth_chart` is pygrowup's name for it. NaN outside the WHO tables, which end at 10 years for weight."""
    try:
        child = Observation(Observation.MALE if male else Observation.FEMALE, days)
        return float(getattr(child, growth_chart)(value))
    except PyGrowUpException:
        return np.nan


def _has_pulse_and_temperature(snapshot: Snapshot) -> Rows:
    return np.asarray(snapshot.has(("heart_rate", "temperature"), 24).all(axis=0))


BLOODSTREAM = FeatureSet(_columns, enough=_has_pulse_and_temperature)
