"""The inputs of the three models for infants."""

import numpy as np

from models.chart.measures import INDEX, Values
from models.chart.snapshot import Snapshot
from models.features.birth import antibiotics_in_labour, fever_in_labour, gestation_weeks
from models.features.feature_set import FeatureSet
from models.features.heart_rate_characteristics import Characteristics
from models.opinion import Rows, either

_VITALS = ("temperature", "heart_rate", "respiratory_rate")


def _has_vitals(now: Snapshot) -> Rows:
    return np.asarray(~np.isnan(now.current(_VITALS)).any(axis=0))


def _young_infant(now: Snapshot) -> Values:
    temperature, *_ = vitals = now.current(_VITALS)
    days, weight = np.floor(now.age_days), now["weight"]
    # A term infant weighs about 3.3 kg at birth and gains about 30 g a day.
    return np.vstack(
        [
            vitals,
            np.maximum(temperature - 37, 0),
            np.maximum(36.5 - temperature, 0),
            days,
            weight,
            weight / (3.3 + 0.03 * days),
        ]
    )


def _probably_term(now: Snapshot) -> Rows:
    small = np.fmin(now["birth_weight"], now["weight"]) < 2.5
    return _has_vitals(now) & ~(np.isnan(gestation_weeks(now)) & small)


YOUNG_INFANT = FeatureSet(
    (
        *(f"{vital}:last" for vital in _VITALS),
        "temperature:distance_above",
        "temperature:distance_below",
        "age_days",
        "weight_kg",
        "weight_for_age",
    ),
    _young_infant,
    enough=_probably_term,
    covers=lambda now: (now.age_days < 91) & ~(gestation_weeks(now) < 37),
)

_EARLY_ONSET = (
    *_VITALS, "wbc", "neutrophils", "platelets", "crp", "rupture_hours", "labour_hours", "foul_liquor",
    "fever_in_pregnancy", "respiratory_distress", "apnoea", "lethargy", "poor_feeding", "irritability",
)  # fmt: skip


def _early_onset(now: Snapshot) -> Values:
    weight = either(now["birth_weight"], now["weight"])
    facts = [
        fever_in_labour(now),
        antibiotics_in_labour(now),
        gestation_weeks(now),
        weight,
        np.floor(now.age_days),
        now.male,
    ]
    values = now.current(_EARLY_ONSET)
    # Signs are charted when present, so these classifiers learn "charted" against "not charted".
    values[-5:] = values[-5:] == 1
    return np.vstack([values, *facts])


EARLY_ONSET = FeatureSet(
    (
        *(f"{measure}:last" for measure in _EARLY_ONSET),
        "fever_in_labour",
        "antibiotics_in_labour",
        "gestation_weeks",
        "weight_kg",
        "age_days",
        "male",
    ),
    _early_onset,
    enough=_has_vitals,
)

SUMMARY_HOURS = 12
LATE_ONSET_TESTS = {
    "wbc": ("wbc",),
    "it_ratio": ("it_ratio",),
    "platelets": ("platelets",),
    "glucose": ("glucose",),
    # An infant's gases are as often capillary as arterial, and the paper does not tell them apart.
    "paco2": ("paco2", "blood_pco2", "venous_pco2"),
    "ph": ("ph", "blood_ph", "venous_ph"),
    "bicarbonate": ("bicarbonate",),
}


def _late_onset(now: Snapshot) -> Values:
    tests = []
    for measures in LATE_ONSET_TESTS.values():
        newest = np.nan_to_num(now.hours_old[[INDEX[measure] for measure in measures]], nan=np.inf).argmin(axis=0)
        tests.append(now.within(measures, SUMMARY_HOURS)[newest, np.arange(len(now))])
    heart = [now.mean(measure, SUMMARY_HOURS) for measure in Characteristics._fields]
    return np.vstack([now["birth_weight"], now.age_days, *heart, *tests])


LATE_ONSET = FeatureSet(
    (
        "birth_weight_kg",
        "age_days",
        *(f"{measure}:over12" for measure in Characteristics._fields),
        *(f"{test}:last12" for test in LATE_ONSET_TESTS),
    ),
    _late_onset,
    enough=lambda now: ~np.isnan(now["birth_weight"]),
    covers=lambda now: now.age_days >= 7,
)
