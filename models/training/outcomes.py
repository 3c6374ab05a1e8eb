"""From a site's charts and the times of sepsis to cases: which moments to judge, and which of them were sick."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, DAY, HOUR, INDEX
from models.chart.readings import STILL_RUNNING, Readings
from models.organisms import only_contaminants
from models.training.cases import Case

BLACKOUT_DAYS = 7
"""After an episode, a patient is neither newly sick nor a fair control."""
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
    return sorted(
        time
        for value, source, note in _of(chart, "blood_culture_growth")[["value", "source", "note"]].tolist()
        if value and (time := drawn.get(source)) is not None
        and not only_contaminants(chart.notes[note])
        and _treated(chart, time, antibiotic_days)
    )  # fmt: skip


def _treated(chart: Chart, drawn: int, days: int) -> bool:
    """Doses from within two days of the culture until its fifth day or so, or until death."""
    reached = drawn
    for start, end in _of(chart, "antibiotic")[["time", "until"]].tolist():
        if start <= reached + _DOSE_LASTS and end >= drawn:
            reached = max(reached, min(end, STILL_RUNNING) + 1)
    died = chart.patient.died
    return (
        not days
        or reached >= drawn + (days - 1) * DAY
        or (reached > drawn and died is not None and died <= reached + _DOSE_LASTS)
    )


def labelled(chart: Chart, onsets: Sequence[int], labelling: Labelling, site: str) -> Case | None:
    """None for a patient with no moment to judge."""
    charted = np.sort(chart.readings["time"][_IS_VITAL[chart.readings["measure"]]])
    if not labelling.every_hours:
        # Results of the same draw follow within hours.
        moments = np.unique(_of(chart, "blood_culture")["time"]) + labelling.hours_after * HOUR
    elif len(charted):
        moments = np.arange(charted[0], charted[-1] + labelling.every_hours * HOUR, labelling.every_hours * HOUR)
        moments = moments[moments - charted[charted.searchsorted(moments, "right") - 1] <= _LONGEST_SILENCE]
    else:
        return None
    days_old = (moments - (chart.patient.born or 0)) / DAY
    if not len(moments := moments[(days_old >= labelling.from_day) & (days_old < labelling.until_day)]):
        return None

    sick, episodes = np.zeros(len(moments)), list[int]()
    for onset in sorted(onsets):
        if not episodes or onset > episodes[-1] + BLACKOUT_DAYS * DAY:
            episodes.append(onset)
            since = moments - onset
            sick[(since >= 0) & (since <= BLACKOUT_DAYS * DAY)] = np.nan
            sick[(since > -labelling.hours_before * HOUR - 1) & (since <= labelling.hours_after * HOUR)] = 1
    first = next((onset for onset in episodes if onset + labelling.hours_after * HOUR >= moments[0]), None)
    # A growth with no time of report is dated at the draw, where it would give the label away.
    readings = chart.readings.copy()
    readings["known"][
        (readings["measure"] == INDEX["blood_culture_growth"]) & (readings["until"] > readings["time"])
    ] += _DAY_TO_GROW
    # Without its sources and skipped values a chart no longer keeps every resource alive.
    light = replace(chart, readings=readings, source=str, skipped=chart.skipped[:200])
    return Case(light, moments, (moments - moments[0]) // HOUR, sick, first, site, simulated=chart.patient.simulated)


def _of(chart: Chart, measure: str) -> Readings:
    return chart.readings.compress(chart.readings["measure"] == INDEX[measure])
