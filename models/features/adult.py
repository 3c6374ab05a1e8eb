"""The adult committee's inputs. All come from the last 48 hours, and none can tell day 3 of a stay from day 30.

The limits and offsets here only shape inputs for fitting. They are this product's own, and no clinical thresholds.
"""

from collections.abc import Iterator

import numpy as np

from models.chart.measures import Values, quotient
from models.chart.snapshot import Snapshot
from models.criteria.canadian_icu import BEDSIDE, bedside_criteria
from models.criteria.news2 import news2
from models.criteria.sirs import sirs
from models.features.bedside import ROOM_AIR_FIO2, platelets_failing
from models.features.feature_set import Column, FeatureSet, adult_age, for_each
from models.features.insulin import insulin_sensitivity
from models.features.windows import hourly, mean_and_sd, previous
from models.opinion import Rows

HOURS = 48
SUB_MODEL_HOURS = 12
VITAL_SIGNS = ("heart_rate", "respiratory_rate", "temperature", "mean_bp", "systolic_bp", "diastolic_bp", "spo2")
SUB_MODEL_TESTS = ("wbc", "platelets", "glucose", "lactate", "creatinine", "bilirubin", "ph", "paco2", "bicarbonate")

_BEDSIDE_SIGNS = (*VITAL_SIGNS, "fio2")
_HEART_RATE, _FIO2 = _BEDSIDE_SIGNS.index("heart_rate"), _BEDSIDE_SIGNS.index("fio2")
_TIME_ABOVE = {"heart_rate": 100, "respiratory_rate": 22, "temperature": 38, "mean_bp": 65}

# Each list takes in the one before. Of the last few, all that tells is that someone ordered them.
_LABS_BY_CHANGE = ("wbc", "platelets", "haemoglobin", "lactate", "creatinine", "bun", "bilirubin", "aptt")
_LABS_BY_VALUE = (
    *_LABS_BY_CHANGE, "etco2", "glucose", "ph", "paco2", "sao2", "bicarbonate", "base_excess", "potassium",
    "phosphate", "calcium", "ast",
)  # fmt: skip
_LABS_BY_AGE = (*_LABS_BY_VALUE, "chloride", "magnesium", "alp", "troponin", "fibrinogen")

_UNDER_48_HOURS = HOURS - 1e-6  # keeps a value of exactly 48 hours ago out, as the hourly grid does


def _columns(snapshot: Snapshot) -> Iterator[Column]:
    signs = snapshot.within(_BEDSIDE_SIGNS, _UNDER_48_HOURS)
    signs[_FIO2] = _without_room_air(signs[_FIO2])
    labs = snapshot.within(_LABS_BY_AGE, _UNDER_48_HOURS)
    last = dict(zip((*_BEDSIDE_SIGNS, *_LABS_BY_AGE), (*signs, *labs), strict=True))

    trends = dict(_trends(snapshot, signs))
    yield from trends.items()
    yield from _laboratory(snapshot, last)
    yield from _criteria(snapshot)

    yield "temperature:distance", np.abs(last["temperature"] - 36.9)
    yield "wbc:distance", np.abs(np.log(last["wbc"] / 8 + 0.01))
    yield "fever_and_pulse", trends["heart_rate:mean6"] + 10 * trends["temperature:mean6"]
    yield "shock_index", last["heart_rate"] / last["systolic_bp"]
    yield "pulse_pressure", last["systolic_bp"] - last["diastolic_bp"]
    yield "sf_ratio", last["spo2"] / last["fio2"]
    fio2_or_air = np.where(np.isnan(last["fio2"]), ROOM_AIR_FIO2, last["fio2"])
    yield "rox_index", last["spo2"] / fio2_or_air / last["respiratory_rate"]
    yield "bun_to_creatinine", last["bun"] / last["creatinine"]
    yield "sirs", sirs(snapshot).value
    yield "news2", news2(snapshot).value
    yield "insulin_sensitivity", insulin_sensitivity(snapshot).value

    yield "age", adult_age(snapshot)
    yield "male", snapshot.male
    surgical, medical = snapshot.in_ward("surgical_icu"), snapshot.in_ward("medical_icu")
    yield "surgical_icu", np.where(surgical | medical, surgical, np.nan)
    yield "hours_in_unit", np.minimum(np.floor(snapshot.hours_in_unit), 24)
    yield "log_hours_before_icu", np.log(snapshot.hours_before_icu + 0.01)


def _without_room_air(fio2: Values) -> Values:
    """Where the model was fitted, FiO2 was charted only for patients given oxygen. Room air must not look like that."""
    return np.where(fio2 > ROOM_AIR_FIO2, fio2, np.nan)


def _trends(snapshot: Snapshot, last: Values) -> Iterator[Column]:
    """Of the bedside signs, whose newest values are `last`. A number in a name is how many hours it looks back."""
    signs = _BEDSIDE_SIGNS
    grid = hourly(snapshot, signs, HOURS)
    grid[:, _FIO2] = _without_room_air(grid[:, _FIO2])
    means, sds = mean_and_sd(grid, ((0, 6), (0, 24), (0, HOURS), (6, HOURS)))
    mean6, mean24, mean48, mean_before_6 = means
    sd6, sd24, _, _ = sds

    yield from for_each(signs, "last", last)
    yield from for_each(signs, "mean6", mean6)
    yield from for_each(signs, "mean24", mean24)
    yield from for_each(signs, "mean48", mean48)
    yield from for_each(signs, "sd6", sd6)
    yield from for_each(signs, "sd24", sd24)
    yield from for_each(signs, "min6", np.fmin.reduce(grid[:6]))
    yield from for_each(signs, "max6", np.fmax.reduce(grid[:6]))
    yield from for_each(signs, "min24", np.fmin.reduce(grid[:24]))
    yield from for_each(signs, "max24", np.fmax.reduce(grid[:24]))
    yield from for_each(signs, "change24", last - mean24)
    yield from for_each(signs, "change6", mean6 - mean_before_6)

    # How closely each sign is watched, as against the heart rate, is the same on an hourly and a four-hourly chart.
    hours_charted = (~np.isnan(grid[:24])).sum(axis=0)
    attention = hours_charted / np.maximum(hours_charted[_HEART_RATE], 1)
    yield from (column for column in for_each(signs, "attention", attention) if column[0] != "heart_rate:attention")

    limited = [signs.index(sign) for sign in _TIME_ABOVE]
    limits = np.array([[limit] for limit in _TIME_ABOVE.values()])
    hours_above = (grid[:24].take(limited, axis=1) > limits).sum(axis=0)
    yield from for_each(tuple(_TIME_ABOVE), "time_above", quotient(hours_above, hours_charted[limited]))


def _laboratory(snapshot: Snapshot, last: dict[str, Values]) -> Iterator[Column]:
    for lab in _LABS_BY_VALUE:
        yield f"{lab}:last", last[lab]
    for lab, before in zip(_LABS_BY_CHANGE, previous(snapshot, _LABS_BY_CHANGE, HOURS), strict=True):
        yield f"{lab}:change", last[lab] - before

    ordered = (*_LABS_BY_AGE, "fio2")
    lacking = np.isnan([last[measure] for measure in ordered])
    yield from for_each(ordered, "hours_old", np.where(lacking, np.nan, np.floor(snapshot.hours_since(ordered))))
    yield from for_each(SUB_MODEL_TESTS, "log12", np.log1p(snapshot.within(SUB_MODEL_TESTS, SUB_MODEL_HOURS)))


def _criteria(snapshot: Snapshot) -> Iterator[Column]:
    """The bedside criteria of Gwadry-Sridhar et al., each under its own name."""
    criteria = dict(zip(BEDSIDE, bedside_criteria(snapshot), strict=True))
    criteria["low_platelets"] = platelets_failing(snapshot, _UNDER_48_HOURS)  # as published, it looks back three days
    yield from criteria.items()


def _has_a_vital_sign(snapshot: Snapshot) -> Rows:
    return np.asarray(snapshot.has(VITAL_SIGNS, HOURS).any(axis=0))


ADULT = FeatureSet(_columns, enough=_has_a_vital_sign)
