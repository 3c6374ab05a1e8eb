"""Bedside facts that several rules share."""

from collections import defaultdict

import numpy as np

from models.chart.measures import MEASURES, Values, quotient
from models.chart.snapshot import Snapshot, once
from models.opinion import Sign, above, at_most, below, either

ROOM_AIR_FIO2 = 21  # %
FULL_GCS = 15
LOW_PLATELETS = 80  # ×10⁹/L; Gwadry-Sridhar et al., HEALTHINF 2009
URINE_HOURS = 6
SHORTEST_URINE_HOURS = 2
"""A rate of urine is taken over the last 6 hours, of which 2 must be charted. Both are this product's choice."""


@once
def suspected_infection(snapshot: Snapshot) -> Sign:
    """A blood culture drawn or a systemic antibiotic started in the last 72 hours."""
    suspected = either(snapshot["blood_culture"], snapshot["antibiotic_start"])
    return Sign("suspected infection", suspected, ("blood_culture", "antibiotic_start"))


@once
def on_ventilator(snapshot: Snapshot) -> Values:
    return snapshot.ongoing("ventilation")


@once
def on_respiratory_support(snapshot: Snapshot) -> Values:
    return either(on_ventilator(snapshot), snapshot.ongoing("noninvasive_ventilation"))


@once
def on_oxygen(snapshot: Snapshot) -> Values:
    return either(
        above(snapshot["fio2"], ROOM_AIR_FIO2), above(snapshot["oxygen_flow"], 0), on_respiratory_support(snapshot)
    )


@once
def on_vasoactive(snapshot: Snapshot) -> Values:
    return snapshot.ongoing("vasoactive")


@once
def vasoactive_drugs(snapshot: Snapshot) -> dict[int, set[str]]:
    """For each row that is given any, their names."""
    seen, drugs = snapshot.history("vasoactive"), defaultdict(set)
    given = (seen.hours_ago <= MEASURES["vasoactive"].shelf_hours) & (seen.value > 0)
    notes = snapshot.readings["note"][seen.reading[given]]
    for row, note in zip(seen.row[given].tolist(), notes.tolist(), strict=True):
        chart = snapshot.charts[snapshot.chart[row]]
        drugs[row].add(chart.notes[note] or "vasoactive")
    return drugs


def vasoactive_count(snapshot: Snapshot) -> Values:
    counts = np.zeros(len(snapshot))
    for row, drugs in vasoactive_drugs(snapshot).items():
        counts[row] = len(drugs)
    return counts


@once
def altered_mind(snapshot: Snapshot) -> Values:
    return either(snapshot["not_alert"], below(snapshot["gcs"], FULL_GCS))


def platelets_failing(snapshot: Snapshot, hours: float = 72) -> Values:
    """Low, or halved within `hours`. Gwadry-Sridhar et al. look back three days."""
    platelets, highest = snapshot["platelets"], snapshot.highest("platelets", hours)
    return either(below(platelets, LOW_PLATELETS), at_most(platelets, highest / 2))


@once
def urine_ml_per_kg_hour(snapshot: Snapshot) -> Values:
    """The highest recent rate on the chart, or failing that the day's mean."""
    from_volumes = urine_rate(snapshot, URINE_HOURS, SHORTEST_URINE_HOURS)
    recent = either(from_volumes, snapshot.highest("hourly_urine", URINE_HOURS))
    ml_per_hour = np.where(np.isnan(recent), snapshot["daily_urine"] / 24, recent)
    return ml_per_hour / snapshot["weight"]


@once
def urine_ml_per_day(snapshot: Snapshot) -> Values:
    """Volumes are seldom charted exactly a day apart, so a span of 20 to 26 hours is scaled to one."""
    return either(snapshot["daily_urine"], 24 * urine_rate(snapshot, hours=26, shortest=20))


def urine_rate(snapshot: Snapshot, hours: float, shortest: float) -> Values:
    """In mL/h, from the volumes of the last `hours`. Unknown unless they span `shortest` hours.

    A volume is charted with no interval, so the first in the window only starts the clock.
    """
    seen = snapshot.history("urine")
    if not len(seen.row):
        return np.full(len(snapshot), np.nan)
    recent = seen.hours_ago <= hours
    first_hours_ago, last_hours_ago = np.full((2, len(snapshot)), np.nan)
    np.fmax.at(first_hours_ago, seen.row[recent], seen.hours_ago[recent])
    np.fmin.at(last_hours_ago, seen.row[recent], seen.hours_ago[recent])
    after_first = seen.hours_ago < first_hours_ago[seen.row]
    volume = np.bincount(seen.row[after_first], seen.value[after_first], len(snapshot))
    span = first_hours_ago - last_hours_ago
    return np.where(span >= shortest, quotient(volume, span), np.nan)
