"""Findings that need attention even when no one has recorded a suspicion of infection. This product's policy."""

import numpy as np

from models.chart.snapshot import Snapshot, once
from models.criteria.ema import ema_signs, infant_hypotension
from models.criteria.paediatric_sirs import paediatric_signs
from models.criteria.phoenix import phoenix, phoenix_organs, phoenix_signs
from models.criteria.sirs import sirs, sirs_signs
from models.opinion import Opinion, Sign, above, all_of, at_least, below, either, tally

NEWLY_POSITIVE_HOURS = 24


def flag(*signs: Sign) -> Opinion:
    """1 where every sign is met."""
    return tally(*signs, value=all_of(*(sign.points for sign in signs)))


@once
def adult_shock(now: Snapshot) -> Opinion:
    temperature, white_count, *_ = sirs_signs(now)
    hypotension = either(below(now["mean_bp"], 65), below(now["systolic_bp"], 90))
    return flag(
        Sign("hypotension", hypotension, ("mean_bp", "systolic_bp")),
        Sign("lactate", above(now["lactate"], 2), ("lactate",)),
        Sign("temperature or white count", either(temperature.points, white_count.points), ("temperature", "wbc")),
        Sign("SIRS", at_least(sirs(now).value, 2), ("heart_rate", "respiratory_rate")),
    )


@once
def neutropenic_fever(now: Snapshot) -> Opinion:
    # Neutrophils are white cells, so a white count under the limit settles it without a differential.
    neutropenia = either(below(now["neutrophils"], 0.5), below(now["wbc"], 0.5))
    return flag(
        Sign("neutropenia", neutropenia, ("neutrophils", "wbc")),
        Sign("fever", at_least(now["temperature"], 38), ("temperature",)),
    )


@once
def positive_blood_culture(now: Snapshot) -> Opinion:
    growth = now.highest("blood_culture_growth", NEWLY_POSITIVE_HOURS)
    return flag(Sign("blood culture positive", growth, ("blood_culture_growth",)))


def child_shock(now: Snapshot) -> Opinion:
    temperature, white_count, *_ = paediatric_signs(now)
    inflamed = Sign(
        "temperature or white count", either(temperature.points, white_count.points), ("temperature", "wbc")
    )
    failing = at_least(phoenix(now).value, 2), at_least(phoenix_organs(now)["circulation"], 1)
    return tally(*phoenix_signs(now)[:3], inflamed, *phoenix_signs(now)[3:], value=all_of(inflamed.points, *failing))


def fever_under_60_days(now: Snapshot) -> Opinion:
    return flag(Sign("fever", at_least(now["temperature"], 38) * (now.age_days < 60), ("temperature",)))


def infant_shock(now: Snapshot) -> Opinion:
    """The EMA criteria count the whole circulation as one sign, so a collapse alone would not reach them."""
    return flag(
        Sign("hypotension", infant_hypotension(now), ("mean_bp", "vasoactive")),
        Sign("two laboratory signs", at_least(ema_signs(now).laboratory, 2), ("crp", "wbc", "platelets", "lactate")),
    )


def child_hypotension(now: Snapshot) -> Opinion:
    """By the limits of Pediatric Advanced Life Support. Phoenix needs a mean pressure, and one point is not enough."""
    lowest = np.minimum(70 + 2 * np.floor(now.age_years), 90)
    low = either(below(now["systolic_bp"], lowest), np.sign(phoenix_signs(now)[0].points))
    return flag(Sign("hypotension", low, ("systolic_bp", "mean_bp")))
