"""Bedside facts that several rules share."""

from collections import defaultdict

import numpy as np

from models.chart.measures import MEASURES, Values
from models.chart.snapshot import Snapshot, once
from models.opinion import Sign, above, at_least, at_most, below, either

URINE_HOURS = 6
SHORTEST_URINE_HOURS = 2


@once
def suspected_infection(now: Snapshot) -> Sign:
    """A blood culture drawn or a systemic antibiotic started in the last 72 hours."""
    suspected = either(now["blood_culture"], now["antibiotic_start"])
    return Sign("suspected infection", suspected, ("blood_culture", "antibiotic_start"))


@once
def on_ventilator(now: Snapshot) -> Values:
    return now.ongoing("ventilation")


@once
def on_respiratory_support(now: Snapshot) -> Values:
    return either(on_ventilator(now), now.ongoing("noninvasive_ventilation"))


@once
def on_oxygen(now: Snapshot) -> Values:
    return either(above(now["fio2"], 21), above(now["oxygen_flow"], 0), on_respiratory_support(now))


@once
def on_vasoactive(now: Snapshot) -> Values:
    return now.ongoing("vasoactive")


@once
def vasoactive_drugs(now: Snapshot) -> dict[int, set[str]]:
    """For each row that is given any, their names."""
    seen, drugs = now.history("vasoactive"), defaultdict(set)
    given = (seen.hours_ago <= MEASURES["vasoactive"].shelf_hours) & (seen.value > 0)
    for row, note in zip(seen.row[given].tolist(), now.readings["note"][seen.reading[given]].tolist(), strict=True):
        drugs[row].add(now.charts[now.chart[row]].notes[note] or "vasoactive")
    return drugs


def vasoactive_count(now: Snapshot) -> Values:
    counts = np.zeros(len(now))
    for row, drugs in vasoactive_drugs(now).items():
        counts[row] = len(drugs)
    return counts


@once
def altered_mind(now: Snapshot) -> Values:
    return either(now["not_alert"], below(now["gcs"], 15))


def platelets_failing(now: Snapshot, hours: float = 72) -> Values:
    """Under 80 ×10⁹/L, or halved within `hours`."""
    return either(below(now["platelets"], 80), at_most(now["platelets"], now.highest("platelets", hours) / 2))


@once
def urine_ml_per_kg_hour(now: Snapshot) -> Values:
    rate = either(urine_rate(now, URINE_HOURS, SHORTEST_URINE_HOURS), now.highest("hourly_urine", URINE_HOURS))
    return np.where(np.isnan(rate), now["daily_urine"] / 24, rate) / now["weight"]


@once
def urine_ml_per_day(now: Snapshot) -> Values:
    return either(now["daily_urine"], 24 * urine_rate(now, 26, 20))


def urine_rate(now: Snapshot, hours: float, shortest: float) -> Values:
    """In mL/h. A volume is charted with no interval, so the first in the window only starts the clock."""
    seen, first, last = now.history("urine"), np.full(len(now), np.nan), np.full(len(now), np.nan)
    if not len(seen.row):
        return first
    recent = seen.hours_ago <= hours
    np.fmax.at(first, seen.row[recent], seen.hours_ago[recent])
    np.fmin.at(last, seen.row[recent], seen.hours_ago[recent])
    volume = np.bincount(seen.row, seen.value * (seen.hours_ago < first[seen.row]), len(now))
    return volume / np.where(at_least(first - last, shortest) == 1, first - last, np.nan)
