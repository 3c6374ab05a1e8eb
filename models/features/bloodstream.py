"""The inputs of the PICU bloodstream-infection paper: today against 72 hours earlier, lines, feeding and growth."""

from functools import lru_cache

import numpy as np
from pygrowup import Observation
from pygrowup.exceptions import PyGrowUpException

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.features.feature_set import FeatureSet
from models.features.windows import hourly, mean_and_sd
from models.opinion import below, outside

VITALS = ("heart_rate", "respiratory_rate", "temperature", "systolic_bp", "diastolic_bp", "spo2")
# The paper's reference ranges, in our units.
RANGES = {
    "crp": (0, 5), "wbc": (6.6, 15.6), "myelocytes": (0, 0), "metamyelocytes": (0, 0), "bands": (0, 0.4),
    "neutrophils": (1.5, 7.4), "lymphocytes": (3.2, 11.2), "platelets": (240, 550),
}  # fmt: skip
_STATISTICS = ("mean24", "sd24", "min24", "max24")
_LOW, _HIGH = np.array(list(RANGES.values())).T[:, :, None]


def _compute(now: Snapshot) -> Values:
    grid = hourly(now, VITALS, 96)
    mean, sd = mean_and_sd(grid, ((0, 24), (72, 96)))
    today, earlier = (
        np.vstack([mean[day], sd[day], np.fmin.reduce(hours), np.fmax.reduce(hours)])
        for day, hours in enumerate((grid[:24], grid[72:]))
    )
    labs = now.current(list(RANGES))
    # Blood is not drawn on the hour, so the earlier result is the newest that is two to four days old.
    older = hourly(now, list(RANGES), 96)[48:]
    labs_earlier = np.take_along_axis(older, np.isnan(older).argmin(axis=0)[None], 0)[0]
    weight, metres = now["weight"], now["height"] / 100
    children = zip(
        now.male.tolist(), now.age_days.tolist(), weight.tolist(), (weight / metres**2).tolist(), strict=True
    )
    growth = np.array([(_z("wfa", male, days, kg), _z("bmifa", male, days, bmi)) for male, days, kg, bmi in children]).T
    return np.vstack([
        today, today - earlier, labs, labs - labs_earlier, outside(labs, _LOW, _HIGH), below(now["lymphocytes"], 1),
        np.nan_to_num(now.hours_running("central_line")) // 24, now.ongoing("central_line") == 1,
        np.nan_to_num(now.hours_running("parenteral_nutrition")) // 24, now.ongoing("parenteral_nutrition") == 1,
        now.age_years <= 1, weight, metres, growth,
    ])  # fmt: skip


def _z(chart: str, male: float, days: float, value: float) -> float:
    return np.nan if np.isnan(male + days + value) else _who_z(chart, bool(male), max(int(days), 1), value)


@lru_cache(4096)
def _who_z(chart: str, male: bool, days: int, value: float) -> float:
    """NaN outside the WHO tables, which end at 10 years for weight."""
    try:
        return float(getattr(Observation(Observation.MALE if male else Observation.FEMALE, days), chart)(value))
    except PyGrowUpException:
        return np.nan


BLOODSTREAM = FeatureSet(
    (
        *(f"{vital}:{statistic}" for statistic in _STATISTICS for vital in VITALS),
        *(f"{vital}:change_of_{statistic}" for statistic in _STATISTICS for vital in VITALS),
        *(f"{lab}:{statistic}" for statistic in ("last", "change72", "distance_from_range") for lab in RANGES),
        "lymphopenia",
        *("line_days", "has_line", "parenteral_nutrition_days", "has_parenteral_nutrition"),
        *("under_one_year", "weight_kg", "height_m", "weight_z", "bmi_z"),
    ),
    _compute,
    enough=lambda now: ~np.isnan(now.within(("heart_rate", "temperature"), 24).sum(axis=0)),
)
