"""The adult committee's inputs. All come from the last 48 hours, and none can tell day 3 of a stay from day 30."""

import numpy as np
from numpy.typing import NDArray

from models.chart.measures import INDEX, Values
from models.chart.snapshot import Snapshot
from models.criteria.canadian_icu import BEDSIDE, bedside_criteria
from models.criteria.news2 import news2
from models.criteria.sirs import sirs
from models.features.bedside import platelets_failing
from models.features.feature_set import FeatureSet
from models.features.insulin import insulin_sensitivity
from models.features.windows import hourly, mean_and_sd, previous

HOURS = 48
SUB_MODEL_HOURS = 12
VITALS = ("heart_rate", "respiratory_rate", "temperature", "mean_bp", "systolic_bp", "diastolic_bp", "spo2", "fio2")
# Each list takes in the one before. Of the last few, all that tells is that someone ordered them.
_CHANGING = ("wbc", "platelets", "haemoglobin", "lactate", "creatinine", "bun", "bilirubin", "aptt")
_VALUED = (
    *_CHANGING, "etco2", "glucose", "ph", "paco2", "sao2", "bicarbonate", "base_excess", "potassium", "phosphate",
    "calcium", "ast",
)  # fmt: skip
LABS = (*_VALUED, "chloride", "magnesium", "alp", "troponin", "fibrinogen")
SUB_MODEL_TESTS = ("wbc", "platelets", "glucose", "lactate", "creatinine", "bilirubin", "ph", "paco2", "bicarbonate")

_OF_VITALS = (
    "last",
    "mean6",
    "mean24",
    "mean48",
    "sd6",
    "sd24",
    "min6",
    "max6",
    "min24",
    "max24",
    "change24",
    "change6",
)
_LAB_ROWS = [INDEX[lab] for lab in LABS]
_LIMITS = np.array([100, 22, 38, 65])[:, None]  # of the first four vital signs
_WITHIN = HOURS - 1e-6  # keeps a value of exactly 48 hours ago out, as the hourly grid does


def _compute(now: Snapshot) -> Values:
    grid, last = hourly(now, VITALS, HOURS), now.within(VITALS, _WITHIN)
    # Where the model was fitted, FiO2 was charted only for patients given oxygen. Room air must not look like that.
    grid[:, -1][grid[:, -1] <= 21] = np.nan
    last[-1][last[-1] <= 21] = np.nan
    mean, sd = mean_and_sd(grid, ((0, 6), (0, 24), (0, HOURS), (6, HOURS)))
    extremes = [extreme.reduce(grid[:hours]) for hours in (6, 24) for extreme in (np.fmin, np.fmax)]
    # How closely each sign is watched, as against the heart rate, is the same on an hourly and a four-hourly chart.
    charted = (grid[:24] == grid[:24]).sum(axis=0)
    attention = charted[1:] / np.maximum(charted[0], 1)
    time_above = (grid[:24, :4] > _LIMITS).sum(axis=0) / np.where(charted[:4], charted[:4], np.nan)
    heart_rate, breathing, temperature, _, systolic, diastolic, spo2, fio2 = last

    labs = now.within(LABS, _WITHIN)
    wbc, _, _, _, creatinine, bun = labs[:6]
    return np.vstack([
        last, *mean[:3], *sd[:2], *extremes, last - mean[1], mean[0] - mean[3], attention, time_above,
        labs[: len(_VALUED)], labs[: len(_CHANGING)] - previous(now, _CHANGING, HOURS),
        np.floor(now.hours_old[_LAB_ROWS]) + 0 * labs, np.floor(now.hours_old[INDEX["fio2"]]) + 0 * fio2,
        np.log1p(now.within(SUB_MODEL_TESTS, SUB_MODEL_HOURS)), bedside_criteria(now)[:-1],
        platelets_failing(now, _WITHIN),  # the last criterion, which as published looks back three days
        np.abs(temperature - 36.9), np.abs(np.log(wbc / 8 + 0.01)), mean[0, 0] + 10 * mean[0, 2],
        heart_rate / systolic, systolic - diastolic, spo2 / fio2, spo2 / np.fmax(fio2, 21) / breathing,
        bun / creatinine, sirs(now).value, news2(now).value, insulin_sensitivity(now).value,
        np.minimum(np.floor(now.age_years), 90), now.male,
        np.where(now.ward_kind < 2, now.ward_kind, np.nan), np.minimum(np.floor(now.hours_in_unit), 24),
        np.log(now.hours_before_icu + 0.01),
    ])  # fmt: skip


def _enough(now: Snapshot) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(now.within(VITALS[:-1], HOURS)).all(axis=0))


ADULT = FeatureSet(
    (
        *(f"{vital}:{statistic}" for statistic in _OF_VITALS for vital in VITALS),
        *(f"{vital}:attention" for vital in VITALS[1:]),
        *(f"{vital}:time_above" for vital in VITALS[:4]),
        *(f"{lab}:last" for lab in _VALUED),
        *(f"{lab}:change" for lab in _CHANGING),
        *(f"{measure}:hours_old" for measure in (*LABS, "fio2")),
        *(f"{test}:log12" for test in SUB_MODEL_TESTS),
        *BEDSIDE,
        *("temperature:distance", "wbc:distance", "fever_and_pulse"),
        *("shock_index", "pulse_pressure", "sf_ratio", "rox_index", "bun_to_creatinine"),
        *("sirs", "news2", "insulin_sensitivity"),
        *("age", "male", "surgical_icu", "hours_in_unit", "log_hours_before_icu"),
    ),
    _compute,
    _enough,
)
