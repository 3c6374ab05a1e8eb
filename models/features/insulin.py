"""Insulin sensitivity from glucose, insulin and feed, by the integral method on the ICING model.

The model is that of Lin et al., Comput Methods Programs Biomed 2011;102:192, and the method that of Hann et al., Open
Med Inform J 2008;2:92. The constants are an adult's, as used by the ICING2 simulator. Time is in minutes.
"""

from math import log

import numpy as np

from models.chart.measures import HOUR, Values
from models.chart.snapshot import Snapshot, once
from models.opinion import Opinion

STEP_MINUTES = 5
STEPS_AN_HOUR = 60 // STEP_MINUTES
MODELLED_HOURS = 14
"""The first of these only let insulin and the gut settle."""
REPORTED_HOURS = 6
LONGEST_GLUCOSE_GAP_HOURS = 4.5
BOUNDS = (1e-5, 5e-3)

_CLEARANCE, _NET_OUTPUT, _GLUCOSE_VOLUME = 0.006, 1.16 - 0.3, 13.3  # pG; EGP - CNS; VG
_ACTION_SATURATION, _LIVER_SATURATION = 1 / 65, 0.0017  # aG, aI
_KIDNEY, _LIVER, _DIFFUSION, _FIRST_PASS, _INSULIN_VOLUME = 0.0542, 0.1578, 0.006, 0.67, 4.0  # nK, nL, nI = nC, xL, VI
_STOMACH, _GUT, _MOST_ABSORBED = log(2) / 20, log(2) / 100, 6.11  # d1, d2, Pmax
_MILLIUNITS_A_MINUTE, _MILLIMOLES_A_MINUTE = 1000 / 60, 1000 / 180.16 / 60  # for 1 U/h, and for 1 g/h


def hourly_sensitivity(glucose: Values, insulin: Values, enteral: Values, intravenous: Values) -> Values:
    """In L/(mU·min), by hour. Glucose (mmol/L) is given at the edges of the steps, rates (U/h, g/h) within them."""
    level = (glucose[1:] + glucose[:-1]) / 2
    secreted = np.clip(14.9 * level - 49.9, 16.7, 266.7)
    action = _insulin_action((insulin * _MILLIUNITS_A_MINUTE + (1 - _FIRST_PASS) * secreted) / _INSULIN_VOLUME)
    appearing = _absorbed(enteral * _MILLIMOLES_A_MINUTE) + intravenous * _MILLIMOLES_A_MINUTE
    without_insulin = (appearing + _NET_OUTPUT) / _GLUCOSE_VOLUME - _CLEARANCE * level
    removed = (without_insulin * STEP_MINUTES - np.diff(glucose)).reshape(-1, STEPS_AN_HOUR).sum(axis=1)
    exposure = (level * action * STEP_MINUTES).reshape(-1, STEPS_AN_HOUR).sum(axis=1)
    return np.asarray(np.clip(removed / exposure, *BOUNDS))


def _insulin_action(inflow: Values) -> Values:
    """Effective interstitial insulin in the middle of each step. Implicit steps, from a steady state."""
    plasma = tissue = 0.0
    action = []
    for minutes, rate in [(1e6, inflow[0])] * 30 + [(STEP_MINUTES / 2, rate) for rate in inflow.repeat(2).tolist()]:
        lost = _KIDNEY + _LIVER / (1 + _LIVER_SATURATION * plasma) + _DIFFUSION
        plasma = (plasma + minutes * (rate + _DIFFUSION * tissue)) / (1 + minutes * lost)
        lost = _DIFFUSION + _DIFFUSION / (1 + _ACTION_SATURATION * tissue)
        tissue = (tissue + minutes * _DIFFUSION * plasma) / (1 + minutes * lost)
        action.append(tissue / (1 + _ACTION_SATURATION * tissue))
    return np.array(action[30::2])


def _absorbed(feed: Values) -> Values:
    stomach, gut, minutes = feed[0] / _STOMACH, feed[0] / _GUT, STEP_MINUTES / 2
    absorbed = []
    for rate in feed.repeat(2).tolist():
        stomach = (stomach + minutes * rate) / (1 + minutes * _STOMACH)
        gut += minutes * (_STOMACH * stomach - min(_GUT * gut, _MOST_ABSORBED))
        absorbed.append(min(_GUT * gut, _MOST_ABSORBED))
    return np.array(absorbed[::2])


@once
def insulin_sensitivity(now: Snapshot) -> Opinion:
    """The median over the last hours, as meter noise swamps a single one.

    An hour counts only between two glucose readings, and with both insulin and feed on record throughout: leaving
    out a feed makes a well patient look septic.
    """
    sensitivity = np.full(len(now), np.nan)
    infused = now.highest("insulin", REPORTED_HOURS) >= 0
    if infused.any():
        unmodelled = (now.highest("insulin_dose", MODELLED_HOURS) > 0) | (
            now.highest("unmeasured_feed", MODELLED_HOURS) > 0
        )
        for row in (infused & ~unmodelled).nonzero()[0].tolist():
            sensitivity[row] = _recent_median(now, row)
    return Opinion(sensitivity)


def _recent_median(now: Snapshot, row: int) -> float:
    readings = now.seen_by("glucose", row)
    if len(readings) < 2 or (end := readings["time"][-1]) < now.at[row] - LONGEST_GLUCOSE_GAP_HOURS * HOUR:
        return np.nan
    edges = end + 60 * STEP_MINUTES * np.arange(-MODELLED_HOURS * STEPS_AN_HOUR, 1)
    middles = edges[1:] - 30 * STEP_MINUTES
    rates, recorded = [], []
    for measure in ("insulin", "enteral_glucose", "iv_glucose"):
        given = now.seen_by(measure, row)
        running = (given["time"] <= middles[:, None]) & (middles[:, None] < given["until"])
        rates.append(running @ given["value"])
        recorded.append(running.any(axis=1))
    gaps = np.diff(readings["time"], prepend=-(2**50))[readings["time"].searchsorted(middles)]
    known = recorded[0] & (recorded[1] | recorded[2]) & (gaps <= LONGEST_GLUCOSE_GAP_HOURS * HOUR)
    counts = known.reshape(-1, STEPS_AN_HOUR).all(axis=1)[-REPORTED_HOURS:]
    hourly = hourly_sensitivity(np.interp(edges, readings["time"], readings["value"]), *rates)
    return float(np.median(hourly[-REPORTED_HOURS:][counts])) if counts.any() else np.nan
