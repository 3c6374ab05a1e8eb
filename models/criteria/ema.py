"""The European Medicines Agency's 2010 signs of neonatal sepsis: six clinical, and six from the laboratory.

The signs and their limits are second-hand, from table 1 of doi:10.1186/s12887-018-1236-2 (BMC Pediatrics 2018). The
sign called alertness has not been checked against a source.
"""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.features.bedside import on_vasoactive, urine_ml_per_kg_hour
from models.features.birth import postmenstrual_weeks
from models.opinion import (
    Opinion,
    Sign,
    above,
    at_least,
    below,
    count,
    counted,
    deciding,
    either,
    known_or,
    needing,
    outside,
    tally,
)

# The agency names these signs without a number, so the limits are this product's own.
SLOWEST_HEART_RATE, FASTEST_HEART_RATE = 100, 180
FASTEST_RESPIRATORY_RATE = 60
LONGEST_REFILL_SECONDS = 3
UNSTABLE_BY_CELSIUS, UNSTABLE_WITHIN_HOURS = 1.5, 12
RISE_IN_FIO2, RISING_SUPPORT_WITHIN_HOURS = 15, 24
GLUCOSE_TWICE_WITHIN_HOURS = 24
# The mean pressure in mmHg should reach the postmenstrual age in weeks, up to term.
MEAN_PRESSURE_AT_TERM, MEAN_PRESSURE_WITHOUT_GESTATION = 40, 30


def ema(snapshot: Snapshot) -> Opinion:
    """How many signs there are, of both kinds together."""
    at_bedside, in_blood = clinical_count(snapshot), laboratory_count(snapshot)
    # A card asks for the lacking signs of one kind when they could complete two of each.
    ask_for_clinical = (in_blood >= 2) | ((in_blood >= 1) & (at_bedside == 1))
    ask_for_laboratory = (at_bedside >= 2) | (in_blood == 1)
    clinical = deciding(ask_for_clinical, *_clinical_signs(snapshot))
    laboratory = deciding(ask_for_laboratory, *_laboratory_signs(snapshot))
    # Taken in turns, so that the card's few findings show both kinds.
    in_turns = [sign for pair in zip(clinical, laboratory, strict=True) for sign in pair]
    return tally(*in_turns)


@once
def clinical_count(snapshot: Snapshot) -> Values:
    return count(*_clinical_signs(snapshot))


@once
def laboratory_count(snapshot: Snapshot) -> Values:
    return count(*_laboratory_signs(snapshot))


@once
def _clinical_signs(snapshot: Snapshot) -> list[Sign]:
    feeding = either(snapshot["poor_feeding"], snapshot["abdominal_distension"])
    alertness = either(snapshot["lethargy"], snapshot["irritability"], snapshot["hypotonia"])
    return [
        _temperature(snapshot),
        _circulation(snapshot),
        _breathing(snapshot),
        Sign("skin", snapshot["petechiae"], ("petechiae",)),
        Sign("feeding", feeding, ("poor_feeding", "abdominal_distension")),
        Sign("alertness", alertness, ("lethargy", "irritability", "hypotonia")),
    ]


@once
def _laboratory_signs(snapshot: Snapshot) -> list[Sign]:
    inflammation = either(above(snapshot["crp"], 15), at_least(snapshot["procalcitonin"], 2))
    acidosis = either(below(snapshot["base_excess"], -10), above(snapshot["lactate"], 2))
    return [
        Sign("white count", outside(snapshot["wbc"], 4, 20), ("wbc",)),
        Sign("CRP or procalcitonin", inflammation, ("crp", "procalcitonin")),
        Sign("I:T ratio", at_least(snapshot["it_ratio"], 0.2), ("it_ratio",)),
        Sign("platelets", below(snapshot["platelets"], 100), ("platelets",)),
        Sign("acidosis", acidosis, ("lactate", "base_excess")),
        _glucose(snapshot),
    ]


def _temperature(snapshot: Snapshot) -> Sign:
    highest = snapshot.highest("temperature", UNSTABLE_WITHIN_HOURS)
    lowest = snapshot.lowest("temperature", UNSTABLE_WITHIN_HOURS)
    unstable = needing(snapshot["temperature"], above(highest - lowest, UNSTABLE_BY_CELSIUS))
    return Sign("temperature", either(outside(snapshot["temperature"], 36, 38.5), unstable), ("temperature",))


def _circulation(snapshot: Snapshot) -> Sign:
    # A well baby may pass no urine on the first day.
    oliguria = counted(below(urine_ml_per_kg_hour(snapshot), 1), only_if=snapshot.age_days > 1)
    unstable = either(
        outside(snapshot["heart_rate"], SLOWEST_HEART_RATE, FASTEST_HEART_RATE),
        infant_hypotension(snapshot),
        oliguria,
        above(snapshot["capillary_refill"], LONGEST_REFILL_SECONDS),
        snapshot["poor_perfusion"],
    )
    return Sign("circulation", unstable, ("heart_rate", "mean_bp", "vasoactive", "capillary_refill", "poor_perfusion"))


@once
def infant_hypotension(snapshot: Snapshot) -> Values:
    """A low mean pressure for the postmenstrual age, or a drug given for one."""
    for_age = np.minimum(np.floor(postmenstrual_weeks(snapshot)), MEAN_PRESSURE_AT_TERM)
    lowest = known_or(for_age, MEAN_PRESSURE_WITHOUT_GESTATION)
    return either(below(snapshot["mean_bp"], lowest), on_vasoactive(snapshot))


def _breathing(snapshot: Snapshot) -> Sign:
    rise_in_fio2 = snapshot["fio2"] - snapshot.lowest("fio2", RISING_SUPPORT_WITHIN_HOURS)
    hours_supported = np.fmin(snapshot.hours_running("ventilation"), snapshot.hours_running("noninvasive_ventilation"))
    begun_after_first_hour = snapshot.age_days - hours_supported / 24 > 1 / 24  # support from birth is no rise
    unstable = either(
        snapshot["apnoea"],
        snapshot["respiratory_distress"],
        above(snapshot["respiratory_rate"], FASTEST_RESPIRATORY_RATE),
        at_least(rise_in_fio2, RISE_IN_FIO2),
        counted(below(hours_supported, RISING_SUPPORT_WITHIN_HOURS), only_if=begun_after_first_hour),
    )
    return Sign("breathing", unstable, ("respiratory_rate", "apnoea", "respiratory_distress"))


def _glucose(snapshot: Snapshot) -> Sign:
    """Under 2.5 or over 10 mmol/L, seen twice."""
    seen = snapshot.history("glucose")
    abnormal = (outside(seen.value, 2.5, 10) == 1) & (seen.hours_ago <= GLUCOSE_TWICE_WITHIN_HOURS)
    times_abnormal = np.bincount(seen.row[abnormal], minlength=len(snapshot)).astype(float)
    return Sign("glucose", at_least(needing(snapshot["glucose"], times_abnormal), 2), ("glucose",))


RULE = Rule("ema", "EMA signs", ema, counts={"clinical": clinical_count, "laboratory": laboratory_count})
