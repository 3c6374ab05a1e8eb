"""The inputs of the three models for infants."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.features.birth import antibiotics_in_labour, fever_in_labour, gestation_weeks
from models.features.feature_set import Column, FeatureSet, for_each
from models.features.heart_rate_characteristics import Characteristics
from models.opinion import Rows, either

_VITALS = ("temperature", "heart_rate", "respiratory_rate")


def _has_vitals(snapshot: Snapshot) -> Rows:
    return np.asarray(~np.isnan(snapshot.current(_VITALS)).any(axis=0))


_TERM_WEEKS = 37
_LOW_BIRTH_WEIGHT_KG = 2.5
_YOUNG_UNDER_DAYS = 91


def _young_infant_columns(snapshot: Snapshot) -> Iterator[Column]:
    yield from for_each(_VITALS, "last", snapshot.current(_VITALS))
    # Fever and cold both raise the risk, which one straight line cannot show.
    yield "temperature:distance_above", np.maximum(snapshot["temperature"] - 37, 0)
    yield "temperature:distance_below", np.maximum(36.5 - snapshot["temperature"], 0)
    days = np.floor(snapshot.age_days)
    yield "age_days", days
    yield "weight_kg", snapshot["weight"]
    usual_kg = 3.3 + 0.03 * days  # a term infant weighs about 3.3 kg at birth and gains about 30 g a day
    yield "weight_for_age", snapshot["weight"] / usual_kg


def _young_and_not_preterm(snapshot: Snapshot) -> Rows:
    known_preterm = gestation_weeks(snapshot) < _TERM_WEEKS
    return (snapshot.age_days < _YOUNG_UNDER_DAYS) & ~known_preterm


def _has_vitals_and_is_probably_term(snapshot: Snapshot) -> Rows:
    small = np.fmin(snapshot["birth_weight"], snapshot["weight"]) < _LOW_BIRTH_WEIGHT_KG
    may_be_preterm = small & np.isnan(gestation_weeks(snapshot))
    return _has_vitals(snapshot) & ~may_be_preterm


YOUNG_INFANT = FeatureSet(_young_infant_columns, enough=_has_vitals_and_is_probably_term, covers=_young_and_not_preterm)

_EARLY_ONSET_MEASURES = (
    *_VITALS, "wbc", "neutrophils", "platelets", "crp", "rupture_hours", "labour_hours", "foul_liquor",
    "fever_in_pregnancy",
)  # fmt: skip
_EARLY_ONSET_SIGNS = ("respiratory_distress", "apnoea", "lethargy", "poor_feeding", "irritability")


def _early_onset_columns(snapshot: Snapshot) -> Iterator[Column]:
    yield from for_each(_EARLY_ONSET_MEASURES, "last", snapshot.current(_EARLY_ONSET_MEASURES))
    # Signs are charted when present, so these classifiers learn "charted" against "not charted".
    yield from for_each(_EARLY_ONSET_SIGNS, "last", snapshot.current(_EARLY_ONSET_SIGNS) == 1)
    yield "fever_in_labour", fever_in_labour(snapshot)
    yield "antibiotics_in_labour", antibiotics_in_labour(snapshot)
    yield "gestation_weeks", gestation_weeks(snapshot)
    yield "weight_kg", either(snapshot["birth_weight"], snapshot["weight"])  # the higher, where there are both
    yield "age_days", np.floor(snapshot.age_days)
    yield "male", snapshot.male


EARLY_ONSET = FeatureSet(_early_onset_columns, enough=_has_vitals)

# From "Nearest neighbor and logistic regression analyses of clinical and heart rate characteristics in the early
# diagnosis of neonatal sepsis", which studies infants from day 7, and holds a result valid for 12 hours.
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
_LATE_FROM_DAY = 7


def _late_onset_columns(snapshot: Snapshot) -> Iterator[Column]:
    yield "birth_weight_kg", snapshot["birth_weight"]
    yield "age_days", snapshot.age_days
    for measure in Characteristics._fields:
        yield f"{measure}:over12", snapshot.mean(measure, SUMMARY_HOURS)
    for test, measures in LATE_ONSET_TESTS.items():
        yield f"{test}:last12", _newest_of(snapshot, measures)


def _newest_of(snapshot: Snapshot, measures: Sequence[str]) -> Values:
    newest = np.nan_to_num(snapshot.hours_since(measures), nan=np.inf).argmin(axis=0)
    values: Values = snapshot.within(measures, SUMMARY_HOURS)[newest, np.arange(len(snapshot))]
    return values


LATE_ONSET = FeatureSet(
    _late_onset_columns,
    enough=lambda snapshot: ~np.isnan(snapshot["birth_weight"]),
    covers=lambda snapshot: snapshot.age_days >= _LATE_FROM_DAY,
)
