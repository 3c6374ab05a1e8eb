"""From each model's opinion to the patient's tier, for all rows of a snapshot at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.assessment import HIGH, INTERMEDIATE, LOW, UNKNOWN
from models.chart.measures import Values
from models.chart.snapshot import Indices, Snapshot
from models.opinion import Opinion, Rows
from models.policy.cohorts import Cohort, Limit

NEEDED_FOR_LOW = "a heart rate and two of respiratory rate, temperature, pressure and SpO2 from the last 8 hours"
_VITALS = ("heart_rate", "respiratory_rate", "temperature", "spo2", "systolic_bp", "mean_bp")


class Verdict(NamedTuple):
    """A cohort's models on a snapshot. It holds only for the rows in `members`."""

    cohort: Cohort
    members: Rows
    opinions: Sequence[Opinion]
    model_tiers: Indices
    """As [model, row]. UNKNOWN where a model gives none."""
    tier: Indices
    contributing: Indices
    probability: Values
    """That of the cohort's first fitted model that sets tiers."""


def judge(now: Snapshot, cohorts: Sequence[Cohort]) -> list[Verdict]:
    """A verdict for each cohort that has rows here."""
    vitals = ~np.isnan(now.current(_VITALS))
    enough = vitals[0] & (vitals[1:4].sum(axis=0) + vitals[4:].any(axis=0) >= 2)
    sound = enough & np.array([not chart.gaps for chart in now.charts])[now.chart]
    return [
        _verdict(now, cohort, members, sound, vitals.sum(axis=0) > 0) for cohort, members in cohort_rows(now, cohorts)
    ]


def cohort_rows(now: Snapshot, cohorts: Sequence[Cohort]) -> Iterator[tuple[Cohort, Rows]]:
    """A row belongs to the first cohort that includes it."""
    open_rows = (now.age_days > -1 / 24) & ~now.dead  # a birth may be dated a few minutes ahead of our clock
    for cohort in cohorts:
        if (members := open_rows & cohort.includes(now)).any():
            open_rows = open_rows & ~members
            yield cohort, members


def _verdict(now: Snapshot, cohort: Cohort, members: Rows, sound: Rows, any_vital: Rows) -> Verdict:
    opinions = [model.judge(now) for model in cohort.models]
    tiers = np.full((len(opinions), len(now)), UNKNOWN)
    probability = np.full(len(now), np.nan)
    for model, opinion, tier in zip(cohort.models, opinions, tiers, strict=True):
        if model.high is None and model.intermediate is None:
            continue
        if not model.red_flag:
            tier[sound & ~np.isnan(opinion.value)] = LOW
        # A fitted model gives a value for the emptiest of charts, so a thin one must not set a tier by itself.
        tier[_reached(model.intermediate, now, opinion) & (sound if model.pack else True)] = INTERMEDIATE
        tier[_reached(model.high, now, opinion) & (any_vital if model.pack else True)] = HIGH
        if model.pack:
            probability = np.where(np.isnan(probability), opinion.value, probability)
    return Verdict(cohort, members, opinions, tiers, tiers.max(axis=0), tiers.argmax(axis=0), probability)


def _reached(limit: Limit, now: Snapshot, opinion: Opinion) -> Rows:
    return limit(now) if callable(limit) else opinion.value >= (np.inf if limit is None else limit)
