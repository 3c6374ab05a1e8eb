"""From cases to a pack. Everything is fitted inside the cases given, and folds split by patient."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
from scipy.special import expit

from models.chart.measures import BY_INDEX, Values
from models.errors import InputError
from models.estimators.base import PatientNumbers, Sick, log_odds
from models.estimators.committee import no_progress
from models.pack import FEATURE_SETS, Pack
from models.policy.cohorts import COHORTS, with_packs
from models.policy.tiers import cohort_rows
from models.training import feeds, metrics
from models.training.cases import Case, snapshots
from models.training.recipes import OUTLOOK, Recipe
from models.training.replay import replay

FEWEST_TO_FIT = 50
"""Patients with the outcome, and as many without."""
FEWEST_TO_RECALIBRATE = 20
PROBES = 8

Tick = Callable[[], object]


class Sample(NamedTuple):
    inputs: Values
    sick: Sick
    patients: PatientNumbers
    stands_for: Values
    """How many moments of the data each row stands for. Zero, if it is from a plainer feed."""
    current: Sick
    """As [row, measure]."""


def split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Four fifths to develop on and a fifth to judge by. Only the id decides, so a patient stays on one side."""
    developing = [zlib.crc32(case.chart.patient.id.encode()) % 5 > 0 for case in cases]
    return list(compress(cases, developing)), list(compress(cases, np.logical_not(developing)))


def require_events(cases: Sequence[Case], fewest: int, advice: str = "") -> None:
    labels = [case.sick[case.fair] for case in cases]
    if not any(len(sick) for sick in labels):
        raise InputError("the data has no labels: nothing says which patients had the outcome")
    sick, well = (sum(bool((case == label).any()) for case in labels) for label in (1, 0))
    if not sick or not well:
        raise InputError(f"the data has only one class: {'no' if well else 'every'} patient had the outcome")
    if min(sick, well) < fewest:
        raise InputError(
            f"too few events: {sick} patients with the outcome and {well} without; {fewest} of each are needed{advice}"
        )


def fit(recipe: Recipe, cases: Sequence[Case], tick: Tick = no_progress) -> Pack:
    sample = draw_sample(recipe, cases)
    committee = recipe.committee()
    ever_sick = np.array([(case.sick == 1).any() for case in cases])[sample.patients]
    votes = committee.fit_votes(sample.inputs, sample.sick, sample.patients, {OUTLOOK: ever_sick}, tick)
    # The committee learned its odds with only a share of the well moments.
    shift = float(np.log(recipe.well_share))
    unseen_risk = expit(committee.decision(votes) + shift)
    coverage = np.average(sample.current, axis=0, weights=sample.stands_for)

    # Each probe's cells come from all over the data, so it is no patient's row.
    random = np.random.default_rng(0)
    probes = np.array(
        [[float(f"{cell:.2g}") for cell in random.choice(column, PROBES)] for column in sample.inputs.T]
    ).T
    probes = np.column_stack([probes, committee.risk(probes)])
    manifest = msgspec.structs.replace(
        recipe.manifest,
        calibration=(shift, 1.0),
        simulated=any(case.simulated for case in cases),
        coverage={m.name: round(float(share), 3) for m, share in zip(BY_INDEX, coverage, strict=True) if share >= 0.01},
        probes=[[None if np.isnan(cell) else cell for cell in probe] for probe in probes.tolist()],
        **_tier_limits(recipe, unseen_risk, sample.stands_for),
    )
    return Pack.new(manifest, committee)


def recalibrate(recipe: Recipe, pack: Pack, cases: Sequence[Case]) -> Pack:
    """Keeps the pack's ranking of patients, and fits its probabilities and tiers to these."""
    table = metrics.judged(replay(cases, with_packs([pack]), pack.manifest.name))
    risk, sick = table["probability"].to_numpy(), table["sick"].to_numpy() == 1
    intercept, slope = metrics.calibration(risk, sick)
    if not slope > 0.1:
        raise InputError("the pack does not rank these patients better than chance, so recalibrating cannot mend it")
    old_intercept, old_slope = pack.manifest.calibration
    new_risk = expit(intercept + slope * log_odds(risk))
    return pack.revised(
        calibration=(intercept + slope * old_intercept, slope * old_slope),
        simulated=pack.manifest.simulated or any(case.simulated for case in cases),
        **_tier_limits(recipe, new_risk, np.ones(len(new_risk))),
    )


def with_tier_mix(pack: Pack, table: pd.DataFrame) -> Pack:
    mix = {str(tier): round(share, 3) for tier, share in table["tier"].value_counts(normalize=True, sort=False).items()}
    return pack.revised(tier_mix=mix)


def _tier_limits(recipe: Recipe, risk: Values, weights: Values) -> dict[str, float]:
    limits = {}
    for tier, percentile in zip(("intermediate", "high"), recipe.tier_percentiles, strict=False):
        limit = float(np.quantile(risk, percentile, weights=weights, method="inverted_cdf"))
        # Where many risks are equal, a limit that falls among them must not take them all in.
        if np.average(risk >= limit * 0.999, weights=weights) > 1.5 * (1 - percentile):
            limit *= 1.001
        limits[tier] = float(f"{limit:.5g}")
    return limits


def draw_sample(recipe: Recipe, cases: Sequence[Case]) -> Sample:
    features, parts = FEATURE_SETS[recipe.manifest.feature_set], []
    numbers = {case.chart.patient.id: number for number, case in enumerate(cases)}
    chances = _chances(recipe, cases)
    for as_charted in (True, False):
        for batch, snapshot in snapshots(_drawn(recipe, cases, chances, as_charted)):
            in_cohort = np.zeros(len(snapshot), bool)
            for cohort, members in cohort_rows(snapshot, COHORTS):
                if cohort.name in recipe.manifest.cohorts:
                    in_cohort |= members
            chance = np.concatenate([_chance(case, chances) for case in batch])
            part = Sample(
                features.compute(snapshot).T,
                np.concatenate([case.sick for case in batch]) == 1,
                np.array([numbers[case.chart.patient.id] for case in batch])[snapshot.chart],
                1 / chance if as_charted else np.zeros(len(snapshot)),
                ~np.isnan(snapshot.current([measure.name for measure in BY_INDEX]).T),
            )
            covered = in_cohort & features.covers(snapshot)
            parts.append([field[covered] for field in part])
    sample = Sample(*map(np.concatenate, zip(*parts, strict=True)))
    if len(set(sample.patients[sample.sick])) < FEWEST_TO_FIT // 2:
        raise InputError(
            f"too few events among patients whom this recipe covers ({', '.join(recipe.manifest.cohorts)})"
        )
    return sample


def _chances(recipe: Recipe, cases: Sequence[Case]) -> Values:
    """That a moment is drawn, as [is fair, is sick].

    Late in a record the sick are far commoner, which would teach the model a clock. There they are thinned to the same
    odds as in the fair hours, and so teach it that a long stay is no sign.
    """
    fair = np.concatenate([case.fair for case in cases])
    sick = np.concatenate([case.sick for case in cases])
    fair_odds, late_odds = _odds(sick[fair]), _odds(sick[~fair])
    return np.array([[recipe.well_share, min(1, fair_odds / late_odds)], [recipe.well_share, 1]])


def _odds(sick: Values) -> float:
    """With one more of each class, so that there are always some."""
    return float(((sick == 1).sum() + 1) / ((sick == 0).sum() + 1))


def _drawn(recipe: Recipe, cases: Sequence[Case], chances: Values, as_charted: bool) -> Iterator[Case]:
    random = np.random.default_rng(1 if as_charted else 0)
    for case in cases:
        if as_charted or random.random() < recipe.plainer_feeds:
            kept = ~np.isnan(case.sick) & (random.random(len(case.sick)) < _chance(case, chances))
            drawn = replace(case, moments=case.moments[kept], hours=case.hours[kept], sick=case.sick[kept])
            yield drawn if as_charted else feeds.plainer(drawn, random)


def _chance(case: Case, chances: Values) -> Values:
    return np.asarray(chances[case.fair.astype(int), (case.sick == 1).astype(int)])
