"""The European Medicines Agency's 2010 signs of neonatal sepsis.

The agency names some signs without a number. Those limits are this product's, and are marked below.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.features.bedside import on_vasoactive, urine_ml_per_kg_hour
from models.features.birth import postmenstrual_weeks
from models.opinion import Opinion, Sign, above, at_least, below, count, deciding, either, outside, tally

HEART_RATE, RESPIRATORY_RATE, REFILL_SECONDS = (100, 180), 60, 3  # ours
UNSTABLE_BY_CELSIUS, RISE_IN_FIO2 = 1.5, 15  # ours: within 12 hours, and within 24
LOWEST_MEAN_PRESSURE = 30  # ours, where the gestation is unknown; else the postmenstrual age in weeks, up to 40
_GLUCOSE_HOURS = 24


class EmaSigns(NamedTuple):
    clinical: Values
    laboratory: Values
    opinion: Opinion


def ema(now: Snapshot) -> Opinion:
    return ema_signs(now).opinion


@once
def infant_hypotension(now: Snapshot) -> Values:
    """Or a drug given for it."""
    weeks = postmenstrual_weeks(now)
    lowest = np.where(np.isnan(weeks), LOWEST_MEAN_PRESSURE, np.minimum(np.floor(weeks), 40))
    return either(below(now["mean_bp"], lowest), on_vasoactive(now))


@once
def ema_signs(now: Snapshot) -> EmaSigns:
    swing = now.highest("temperature", 12) - now.lowest("temperature", 12) + 0 * now["temperature"]
    circulation = either(
        outside(now["heart_rate"], *HEART_RATE),
        infant_hypotension(now),
        below(urine_ml_per_kg_hour(now), 1) * (now.age_days > 1),  # a well baby may pass none on the first day
        above(now["capillary_refill"], REFILL_SECONDS),
        now["poor_perfusion"],
    )
    support_hours = np.fmin(now.hours_running("ventilation"), now.hours_running("noninvasive_ventilation"))
    breathing = either(
        now["apnoea"],
        now["respiratory_distress"],
        above(now["respiratory_rate"], RESPIRATORY_RATE),
        at_least(now["fio2"] - now.lowest("fio2", 24), RISE_IN_FIO2),
        below(support_hours, 24) * (now.age_days - support_hours / 24 > 1 / 24),  # not support given from birth
    )
    clinical: Sequence[Sign] = (
        Sign(
            "temperature",
            either(outside(now["temperature"], 36, 38.5), above(swing, UNSTABLE_BY_CELSIUS)),
            ("temperature",),
        ),
        Sign("circulation", circulation, ("heart_rate", "mean_bp", "vasoactive", "capillary_refill", "poor_perfusion")),
        Sign("breathing", breathing, ("respiratory_rate", "apnoea", "respiratory_distress")),
        Sign("skin", now["petechiae"], ("petechiae",)),
        Sign(
            "feeding",
            either(now["poor_feeding"], now["abdominal_distension"]),
            ("poor_feeding", "abdominal_distension"),
        ),
        Sign(
            "alertness",
            either(now["lethargy"], now["irritability"], now["hypotonia"]),
            ("lethargy", "irritability", "hypotonia"),
        ),
    )
    laboratory: Sequence[Sign] = (
        Sign("white count", outside(now["wbc"], 4, 20), ("wbc",)),
        Sign(
            "CRP or procalcitonin",
            either(above(now["crp"], 15), at_least(now["procalcitonin"], 2)),
            ("crp", "procalcitonin"),
        ),
        Sign("I:T ratio", at_least(now["it_ratio"], 0.2), ("it_ratio",)),
        Sign("platelets", below(now["platelets"], 100), ("platelets",)),
        Sign("acidosis", either(below(now["base_excess"], -10), above(now["lactate"], 2)), ("lactate", "base_excess")),
        Sign("glucose", _glucose_twice(now), ("glucose",)),
    )
    at_bedside, in_blood = count(*clinical), count(*laboratory)
    clinical = deciding((at_bedside == 1) & (in_blood >= 1) | (in_blood >= 2), *clinical)
    laboratory = deciding((at_bedside >= 2) | (in_blood == 1), *laboratory)
    # Taken in turns, so that the card's few findings show both kinds.
    return EmaSigns(at_bedside, in_blood, tally(*chain.from_iterable(zip(clinical, laboratory, strict=True))))


def _glucose_twice(now: Snapshot) -> Values:
    seen = now.history("glucose")
    abnormal = outside(seen.value, 2.5, 10) * (seen.hours_ago <= _GLUCOSE_HOURS)
    return at_least(np.bincount(seen.row, abnormal, len(now)) + 0 * now["glucose"], 2)
