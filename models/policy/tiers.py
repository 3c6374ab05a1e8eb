"""From each model's opinion to the patient's tier, for all rows of a snapshot at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.assessment import HIGH, INTERMEDIATE, LOW, UNKNOWN
from models.chart.measures import Values
from models.chart.snapshot import Indices, Snapshot
from models.opinion import Opinion, Rows, known_or
from models.policy.cohorts import Cohort, Model
from models.policy.limits import Limit

NEEDED_FOR_LOW = "a heart rate and two of respiratory rate, temperature, pressure and SpO2 from the last 8 hours"
_VITALS_FOR_LOW = ("heart_rate", "respiratory_rate", "temperature", "spo2", "systolic_bp", "mean_bp")
_EARLIEST_AGE_DAYS = -1 / 24  # a birth may be dated a few minutes ahead of our clock


class Verdict(NamedTuple):
    """A cohort's models on a snapshot. It holds only for the rows in `members`."""

    cohort: Cohort
    members: Rows
    opinions: Sequence[Opinion]
    model_tiers: Indices
    """As [model, row]. UNKNOWN where a model gives none."""
    tier: Indices
    contributing: Indices
    """The index of the first model to give the tier."""
    probability: Values
    """That of the cohort's first fitted model that sets tiers."""


class _Charted(NamedTuple):
    """How much each row has to go on."""

    any_vital_sign: Rows
    enough_for_low: Rows


def judge(snapshot: Snapshot, cohorts: Sequence[Cohort]) -> list[Verdict]:
    """A verdict for each cohort that has rows here."""
    charted = _charted(snapshot)
    return [_verdict(snapshot, cohort, members, charted) for cohort, members in cohort_rows(snapshot, cohorts)]


def cohort_rows(snapshot: Snapshot, cohorts: Sequence[Cohort]) -> Iterator[tuple[Cohort, Rows]]:
    """The row of a living patient of known age belongs to the first cohort that includes it."""
    unplaced = (snapshot.age_days > _EARLIEST_AGE_DAYS) & ~snapshot.dead
    for cohort in cohorts:
        if not unplaced.any():
            return
        members = unplaced & cohort.ages.include(snapshot)
        if members.any():
            unplaced = unplaced & ~members
            yield cohort, members


def _charted(snapshot: Snapshot) -> _Charted:
    is_current = ~np.isnan(snapshot.current(_VITALS_FOR_LOW))
    heart_rate, respiratory_rate, temperature, spo2, systolic, mean = is_current
    other_signs = np.array([respiratory_rate, temperature, spo2, systolic | mean]).sum(axis=0)
    without_gaps = np.array([not chart.gaps for chart in snapshot.charts])[snapshot.chart]
    return _Charted(
        any_vital_sign=np.logical_or.reduce(is_current),
        enough_for_low=heart_rate & (other_signs >= 2) & without_gaps,
    )


def _verdict(snapshot: Snapshot, cohort: Cohort, members: Rows, charted: _Charted) -> Verdict:
    opinions = [model.judge(snapshot) for model in cohort.models]
    model_tiers = np.full((len(opinions), len(snapshot)), UNKNOWN)
    probability = np.full(len(snapshot), np.nan)
    for index, (model, opinion) in enumerate(zip(cohort.models, opinions, strict=True)):
        if model.sets_tiers:
            model_tiers[index] = _model_tier(model, opinion, snapshot, charted)
            if model.fitted:
                probability = known_or(probability, opinion.value)
    return Verdict(
        cohort=cohort,
        members=members,
        opinions=opinions,
        model_tiers=model_tiers,
        tier=model_tiers.max(axis=0),
        contributing=model_tiers.argmax(axis=0),
        probability=probability,
    )


def _model_tier(model: Model, opinion: Opinion, snapshot: Snapshot, charted: _Charted) -> Indices:
    """A fitted model gives a value for the emptiest of charts, so for each tier it needs enough to go on."""
    tier = np.full(len(snapshot), UNKNOWN)
    if not model.red_flag:  # a flag that is not raised says nothing of health
        tier[charted.enough_for_low & ~np.isnan(opinion.value)] = LOW
    if model.intermediate is not None:
        reached = _reached(model.intermediate, snapshot, opinion)
        if model.fitted:
            reached = reached & charted.enough_for_low
        tier[reached] = INTERMEDIATE
    if model.high is not None:
        reached = _reached(model.high, snapshot, opinion)
        if model.fitted:
            reached = reached & charted.any_vital_sign
        tier[reached] = HIGH
    return tier


def _reached(limit: Limit | float, snapshot: Snapshot, opinion: Opinion) -> Rows:
    return limit.reached(snapshot, opinion) if isinstance(limit, Limit) else opinion.value >= limit
