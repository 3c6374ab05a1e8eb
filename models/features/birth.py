"""Gestation and postmenstrual age."""

import numpy as np

from models.chart.measures import WEEK, Values
from models.chart.snapshot import Snapshot, once
from models.opinion import at_least, either


@once
def gestation_weeks(now: Snapshot) -> Values:
    """At birth. Failing the fixed figure, the gestational age noted nearest to the birth, carried forward to it."""
    weeks, seen = now["gestation"].copy(), now.history("gestational_age")
    if len(seen.row):
        hours_before_birth = seen.hours_ago - 24 * now.age_days[seen.row]
        nearest_last = np.argsort(-np.abs(hours_before_birth), kind="stable")
        noted = dict(zip(seen.row[nearest_last].tolist(), nearest_last.tolist(), strict=True))
        rows, pairs = list(noted), list(noted.values())
        carried = seen.value[pairs] + np.maximum(hours_before_birth[pairs], 0) * 3600 / WEEK
        timely = hours_before_birth[pairs] > -72  # noted later, it may as well be the postmenstrual age
        weeks[rows] = np.where(np.isnan(weeks[rows]) & (carried <= 46) & timely, carried, weeks[rows])
    return np.floor(weeks * 7 + 0.05) / 7  # completed days


@once
def postmenstrual_weeks(now: Snapshot) -> Values:
    return gestation_weeks(now) + now.age_days / 7


def fever_in_labour(now: Snapshot) -> Values:
    return either(now["maternal_fever"], at_least(now["maternal_temperature"], 38))


def antibiotics_in_labour(now: Snapshot) -> Values:
    timed = np.sign(either(now["gbs_antibiotic_hours"], now["broad_antibiotic_hours"]))
    return either(now["maternal_antibiotic"], timed)
