"""From a site's charts and the times of sepsis to cases: which moments to judge, and which of them were sick."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, DAY, HOUR, INDEX
from models.chart.readings import STILL_RUNNING, Readings, Times
from models.organisms import only_contaminants
from models.training.cases import Case

BLACKOUT_DAYS = 7
"""After an onset, a patient is neither newly sick nor a fair control. The paper on late onset leaves out a week."""
_LONGEST_SILENCE = 24 * HOUR
_DOSE_LASTS = 48 * HOUR
_IS_VITAL = np.array([measure.kind in ("vital", "monitor") for measure in BY_INDEX])
_DAY_TO_GROW = 24 * HOUR


class Labelling(NamedTuple):
    every_hours: int
    """0 judges a patient only when a blood culture is drawn, by that culture."""
    hours_before: int
    hours_after: int
    """With `hours_before`, the window around an onset in which a moment is sick."""
    antibiotic_days: int = 0
    """How long a course must follow a culture for it to count as sepsis."""
    from_day: float = 0
    until_day: float = np.inf
    """Of life."""


def proven_infections(chart: Chart, antibiotic_days: int) -> list[int]:
    """When each blood culture was drawn that grew no mere contaminant and was followed by such a course."""
    drawn = {source: time for time, source in _of(chart, "blood_culture")[["time", "source"]].tolist()}
    onsets = []
    for grew, source, note in _of(chart, "blood_culture_growth")[["value", "source", "note"]].tolist():
        pathogen = grew and not only_contaminants(chart.notes[note])
        if pathogen and source in drawn and _treated(chart, drawn[source], antibiotic_days):
            onsets.append(drawn[source])
    return sorted(onsets)


def _treated(chart: Chart, drawn: int, days: int) -> bool:
    """Doses from within two days of the culture until the last of `days`, or until death."""
    if not days:
        return True
    reached = drawn
    for start, end in _of(chart, "antibiotic")[["time", "until"]].tolist():
        if start <= reached + _DOSE_LASTS and end >= drawn:
            reached = max(reached, min(end, STILL_RUNNING) + 1)
    died = chart.patient.died
    died_on_treatment = reached > drawn and died is not None and died <= reached + _DOSE_LASTS
    return reached >= drawn + (days - 1) * DAY or died_on_treatment


def labelled(chart: Chart, onsets: Sequence[int], labelling: Labelling, site: str) -> Case | None:
    """None for a patient with no moment to judge."""
    moments = _moments(chart, labelling)
    if not len(moments):
        return None
    before, after = labelling.hours_before * HOUR, labelling.hours_after * HOUR
    sick, counted = np.zeros(len(moments)), list[int]()
    for onset in sorted(onsets):
        if not counted or onset > counted[-1] + BLACKOUT_DAYS * DAY:
            counted.append(onset)
            sick[(moments >= onset) & (moments <= onset + BLACKOUT_DAYS * DAY)] = np.nan
            sick[(moments >= onset - before) & (moments <= onset + after)] = 1
    first = next((onset for onset in counted if onset + after >= moments[0]), None)

    # A growth with no time of report is dated at the draw, where it would give the label away.
    readings = chart.readings.copy()
    undated_growth = (readings["measure"] == INDEX["blood_culture_growth"]) & (readings["until"] > readings["time"])
    readings["known"][undated_growth] += _DAY_TO_GROW
    # Without its sources and skipped values a chart no longer keeps every resource alive.
    light = replace(chart, readings=readings, source=str, skipped=chart.skipped[:200])
    return Case(light, moments, (moments - moments[0]) // HOUR, sick, first, site, simulated=chart.patient.simulated)


def _moments(chart: Chart, labelling: Labelling) -> Times:
    charted = np.sort(chart.readings["time"][_IS_VITAL[chart.readings["measure"]]])
    if not labelling.every_hours:
        # Results of the same draw follow within hours.
        moments = np.unique(_of(chart, "blood_culture")["time"]) + labelling.hours_after * HOUR
    elif len(charted):
        moments = np.arange(charted[0], charted[-1] + labelling.every_hours * HOUR, labelling.every_hours * HOUR)
        last_charted = charted[charted.searchsorted(moments, "right") - 1]
        moments = moments[moments - last_charted <= _LONGEST_SILENCE]
    else:
        moments = np.zeros(0, np.int64)
    days_old = (moments - (chart.patient.born or 0)) / DAY
    of_age: Times = moments[(days_old >= labelling.from_day) & (days_old < labelling.until_day)]
    return of_age


def _of(chart: Chart, measure: str) -> Readings:
    return chart.readings.compress(chart.readings["measure"] == INDEX[measure])
