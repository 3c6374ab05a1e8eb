"""Insulin sensitivity from glucose, insulin and feed, by the integral method on the ICING model.

The model is that of Lin et al., Comput Methods Programs Biomed 2011;102:192, and the method that of Hann et al., Open
Med Inform J 2008;2:92. The constants are an adult's, as used by the ICING2 simulator. Time is in minutes.
"""

from math import log
from typing import NamedTuple

import numpy as np

from models.chart.measures import HOUR, Values
from models.chart.readings import Readings, Times
from models.chart.snapshot import Snapshot, once
from models.opinion import Opinion, Rows

STEP_MINUTES = 5
STEPS_AN_HOUR = 60 // STEP_MINUTES
MODELLED_HOURS = 14
"""The first of these only let insulin and the gut settle."""
REPORTED_HOURS = 6
LONGEST_GLUCOSE_GAP_HOURS = 4.5
BOUNDS = (1e-5, 5e-3)

# Each under its symbol in the model's equations.
_GLUCOSE_CLEARANCE = 0.006  # pG, 1/min: removal without insulin
_GLUCOSE_OUTPUT = 1.16  # EGP, mmol/min: the body's own
_BRAIN_UPTAKE = 0.3  # CNS, mmol/min
_GLUCOSE_VOLUME = 13.3  # VG, L
_ACTION_SATURATION = 1 / 65  # aG, L/mU
_LIVER_SATURATION = 0.0017  # aI, L/mU
_KIDNEY_CLEARANCE = 0.0542  # nK, 1/min
_LIVER_CLEARANCE = 0.1578  # nL, 1/min
_DIFFUSION = 0.006  # nI, 1/min: between plasma and tissue
_TISSUE_BREAKDOWN = 0.006  # nC, 1/min
_FIRST_PASS = 0.67  # xL: the share of secreted insulin that the liver takes
_INSULIN_VOLUME = 4.0  # VI, L
_STOMACH_EMPTYING = log(2) / 20  # d1, 1/min
_GUT_ABSORPTION = log(2) / 100  # d2, 1/min
_MOST_ABSORBED = 6.11  # Pmax, mmol/min

_MILLIUNITS_A_MINUTE = 1000 / 60  # in 1 U/h
_MILLIMOLES_A_MINUTE = 1000 / 180.16 / 60  # in 1 g/h of glucose
_SETTLING_STEPS, _SETTLING_MINUTES = 30, 1e6


def hourly_sensitivity(glucose: Values, insulin: Values, enteral: Values, intravenous: Values) -> Values:
    """In L/(mU·min), by hour. Glucose (mmol/L) is given at the edges of the steps, rates (U/h, g/h) within them."""
    level = (glucose[1:] + glucose[:-1]) / 2
    secreted = np.clip(14.9 * level - 49.9, 16.7, 266.7)  # u_en, mU/min, of someone without diabetes
    action = _insulin_action((insulin * _MILLIUNITS_A_MINUTE + (1 - _FIRST_PASS) * secreted) / _INSULIN_VOLUME)
    appearing = _absorbed(enteral * _MILLIMOLES_A_MINUTE) + intravenous * _MILLIMOLES_A_MINUTE
    net_output = _GLUCOSE_OUTPUT - _BRAIN_UPTAKE
    rise_without_insulin = (appearing + net_output) / _GLUCOSE_VOLUME - _GLUCOSE_CLEARANCE * level
    removed = _by_hour(rise_without_insulin * STEP_MINUTES - np.diff(glucose)).sum(axis=1)
    exposure = _by_hour(level * action * STEP_MINUTES).sum(axis=1)
    return np.asarray(np.clip(removed / exposure, *BOUNDS))


def _by_hour(steps: Values) -> Values:
    return steps.reshape(-1, STEPS_AN_HOUR)


def _insulin_action(inflow: Values) -> Values:
    """Effective interstitial insulin in the middle of each step, by implicit half steps from a steady state."""
    settling = [(_SETTLING_MINUTES, inflow[0])] * _SETTLING_STEPS
    half_steps = [(STEP_MINUTES / 2, rate) for rate in inflow.repeat(2).tolist()]
    plasma = tissue = 0.0
    action = []
    for minutes, rate in settling + half_steps:
        lost = _KIDNEY_CLEARANCE + _LIVER_CLEARANCE / (1 + _LIVER_SATURATION * plasma) + _DIFFUSION
        plasma = (plasma + minutes * (rate + _DIFFUSION * tissue)) / (1 + minutes * lost)
        lost = _DIFFUSION + _TISSUE_BREAKDOWN / (1 + _ACTION_SATURATION * tissue)
        tissue = (tissue + minutes * _DIFFUSION * plasma) / (1 + minutes * lost)
        action.append(tissue / (1 + _ACTION_SATURATION * tissue))
    return np.array(action[_SETTLING_STEPS::2])


def _absorbed(feed: Values) -> Values:
    """Glucose from the gut in the middle of each step, by half steps from a steady state."""
    stomach, gut, minutes = feed[0] / _STOMACH_EMPTYING, feed[0] / _GUT_ABSORPTION, STEP_MINUTES / 2
    absorbed = []
    for rate in feed.repeat(2).tolist():
        stomach = (stomach + minutes * rate) / (1 + minutes * _STOMACH_EMPTYING)
        gut += minutes * (_STOMACH_EMPTYING * stomach - min(_GUT_ABSORPTION * gut, _MOST_ABSORBED))
        absorbed.append(min(_GUT_ABSORPTION * gut, _MOST_ABSORBED))
    return np.array(absorbed[::2])


@once
def insulin_sensitivity(snapshot: Snapshot) -> Opinion:
    """The median over the last hours, as meter noise swamps a single one.

    An hour counts only between two glucose readings, and with both insulin and feed on record throughout: leaving
    out a feed makes a well patient look septic.
    """
    sensitivity = np.full(len(snapshot), np.nan)
    infusion_on_record = ~np.isnan(snapshot.highest("insulin", REPORTED_HOURS))
    if infusion_on_record.any():
        injected = snapshot.highest("insulin_dose", MODELLED_HOURS) > 0
        fed_unmeasured = snapshot.highest("unmeasured_feed", MODELLED_HOURS) > 0
        for row in np.flatnonzero(infusion_on_record & ~injected & ~fed_unmeasured).tolist():
            sensitivity[row] = _recent_median(snapshot, row)
    return Opinion(sensitivity)


def _recent_median(snapshot: Snapshot, row: int) -> float:
    glucose, longest_gap = snapshot.seen_by("glucose", row), LONGEST_GLUCOSE_GAP_HOURS * HOUR
    if len(glucose) < 2 or snapshot.at[row] - glucose["time"][-1] > longest_gap:
        return np.nan
    step = 60 * STEP_MINUTES
    edges = glucose["time"][-1] + step * np.arange(-MODELLED_HOURS * STEPS_AN_HOUR, 1)
    middles = edges[1:] - step // 2
    insulin = _infusion(snapshot.seen_by("insulin", row), middles)
    enteral = _infusion(snapshot.seen_by("enteral_glucose", row), middles)
    intravenous = _infusion(snapshot.seen_by("iv_glucose", row), middles)

    gap_before_reading = np.diff(glucose["time"], prepend=-np.inf)
    between_readings = gap_before_reading[glucose["time"].searchsorted(middles)] <= longest_gap
    known = between_readings & insulin.on_record & (enteral.on_record | intravenous.on_record)
    hour_counts = known.reshape(-1, STEPS_AN_HOUR).all(axis=1)[-REPORTED_HOURS:]
    if not hour_counts.any():
        return np.nan
    levels = np.interp(edges, glucose["time"], glucose["value"])
    hourly = hourly_sensitivity(levels, insulin.rate, enteral.rate, intravenous.rate)[-REPORTED_HOURS:]
    return float(np.median(hourly[hour_counts]))


class _Infusion(NamedTuple):
    rate: Values
    on_record: Rows


def _infusion(given: Readings, times: Times) -> _Infusion:
    """At each of `times`. Infusions that run together add up."""
    running = (given["time"] <= times[:, None]) & (times[:, None] < given["until"])
    return _Infusion(running @ given["value"], np.asarray(running.any(axis=1)))
