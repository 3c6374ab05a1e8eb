"""Gestation, postmenstrual age, and facts about labour."""

import numpy as np

from models.chart.measures import HOUR, MEASURES, WEEK, Values
from models.chart.snapshot import Snapshot, once
from models.opinion import above, at_least, either

FEVER_IN_LABOUR = 38  # °C; the Mbarara study records only a yes or a no, so this limit is our own
_LATEST_NOTE_HOURS = 72
"""A gestational age noted longer after the birth may as well be the postmenstrual age."""
_ROUNDING_DAYS = 0.05  # weeks are kept to three decimals, so a whole number of days can fall just short


@once
def gestation_weeks(snapshot: Snapshot) -> Values:
    """At birth, in completed days. The fixed figure, or failing that one worked out from a gestational age."""
    weeks = snapshot["gestation"]
    if len(snapshot.history("gestational_age").row):
        weeks = np.where(np.isnan(weeks), _from_gestational_age(snapshot), weeks)
    return np.floor(weeks * 7 + _ROUNDING_DAYS) / 7


def _from_gestational_age(snapshot: Snapshot) -> Values:
    """The one noted nearest to the birth. If that was before the birth, it is carried forward to it."""
    seen = snapshot.history("gestational_age")
    hours_before_birth = seen.hours_ago - 24 * snapshot.age_days[seen.row]
    at_birth = seen.value + np.maximum(hours_before_birth, 0) * HOUR / WEEK
    usable = (hours_before_birth > -_LATEST_NOTE_HOURS) & (at_birth <= MEASURES["gestation"].highest)

    weeks = np.full(len(snapshot), np.nan)
    farthest_first = np.argsort(-np.abs(hours_before_birth), kind="stable")
    for pair in farthest_first.tolist():
        weeks[seen.row[pair]] = at_birth[pair] if usable[pair] else np.nan
    return weeks


@once
def postmenstrual_weeks(snapshot: Snapshot) -> Values:
    return gestation_weeks(snapshot) + snapshot.age_days / 7


def fever_in_labour(snapshot: Snapshot) -> Values:
    return either(snapshot["maternal_fever"], at_least(snapshot["maternal_temperature"], FEVER_IN_LABOUR))


def antibiotics_in_labour(snapshot: Snapshot) -> Values:
    hours_before_birth = either(snapshot["gbs_antibiotic_hours"], snapshot["broad_antibiotic_hours"])
    return either(snapshot["maternal_antibiotic"], above(hours_before_birth, 0))
