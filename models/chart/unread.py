"""A chart as it stands at the moment of an assessment, with a gap wherever a newer decisive value could not be read.

Without that gap, normal values from hours ago would give `low` while the record holds later ones that show shock.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, HOUR, INDEX, MEASURES
from models.chart.readings import STILL_RUNNING, Reading
from models.chart.skips import CLOCK_SKEW_SECONDS, SkipKind, Skipped, UnreadValue

DECISIVE_MEASURES = {
    "heart_rate": "heart rate",
    "respiratory_rate": "respiratory rate",
    "temperature": "temperature",
    "systolic_bp": "blood pressure",
    "diastolic_bp": "blood pressure",
    "mean_bp": "blood pressure",
    "spo2": "SpO2",
    "lactate": "lactate",
    "wbc": "white count",
    "neutrophils": "neutrophil count",
    "neutrophils_percent": "neutrophil count",
    "blood_culture_growth": "blood-culture result",
    "vasoactive": "vasoactive drug",
    "maternal_temperature": "temperature of the mother",
}
"""Each with the words that a gap has for it."""
_ONE_OF_SEVERAL = "entry"
_NEWBORN_HOURS = 96
"""For so long the mother's temperature in labour can decide a tier."""

# Gaps reach logs, so they hold these words and none of the record's.
_CAUSES: dict[SkipKind, str] = {
    "future": "dated in the future",
    "time": "charted without a clear time or time zone",
    "status": "charted with an unknown status",
    "invalid": "not valid FHIR",
    "unknown unit": "in an unknown unit",
    "no unit": "charted without a unit",
    "unreadable value": "charted in a form that is not understood",
    "implausible": "outside the plausible range",
}


def as_of(chart: Chart, moment: int, *, live: bool) -> Chart:
    """`live` says that `moment` came from a clock, which may run a little behind the record's.

    Otherwise it is a moment in the past, which cannot miss what reached the record after it.
    """
    chart = _without_the_future(chart, moment, live=live)
    unread = [value for value in chart.unread if live or value.when.earliest <= moment]
    if gaps := _gaps(chart, unread, moment):
        return replace(chart, gaps=list(dict.fromkeys([*chart.gaps, *gaps])))
    return chart


def _without_the_future(chart: Chart, moment: int, *, live: bool) -> Chart:
    if chart.readings["known"].max(initial=moment) <= moment:
        return chart
    later = chart.readings["known"] > (moment + CLOCK_SKEW_SECONDS if live else moment)
    skipped: dict[int, Skipped] = {}
    unread = list(chart.unread)
    # A value that is only derived from these has no entry of its own. A resource is listed once, by its first measure.
    for reading in map(Reading._make, chart.readings.compress(later & (chart.readings["derived"] == 0)).tolist()):
        name, when = BY_INDEX[reading.measure].name, chart.window_of(reading)
        if live:
            unread.append(UnreadValue((name,), "future", when))
        if reading.source not in skipped:
            resource, reason = chart.source(reading.source), "dated or issued in the future"
            skipped[reading.source] = Skipped(resource, reason, "future", name, time=when.latest_time())
    readings = chart.readings.compress(~later)
    for column in ("time", "known"):
        readings[column] = np.minimum(readings[column], moment)
    return replace(chart, readings=readings, skipped=[*chart.skipped, *skipped.values()], unread=unread)


def _gaps(chart: Chart, unread: Sequence[UnreadValue], moment: int) -> list[str]:
    """One for each cause."""
    measures = {name for value in unread for name in value.measures if name in DECISIVE_MEASURES}
    newest_read = {name: _newest_read(chart, name) for name in measures}

    def may_be_newest(name: str, latest: int) -> bool:
        if name == "maternal_temperature":  # it is her highest that counts, not her newest
            return latest >= moment - _NEWBORN_HOURS * HOUR
        return latest > newest_read[name] and latest >= moment - MEASURES[name].shelf_hours * HOUR

    missed: dict[SkipKind, set[str]] = defaultdict(set)
    for value in unread:
        if any(may_be_newest(name, value.when.latest) for name in value.measures if name in DECISIVE_MEASURES):
            missed[value.kind].add(
                DECISIVE_MEASURES[value.measures[0]] if len(value.measures) == 1 else _ONE_OF_SEVERAL
            )
    return [_worded(missed[kind], cause) for kind, cause in _CAUSES.items() if kind in missed]


def _newest_read(chart: Chart, measure: str) -> int:
    readings = chart.readings.compress(chart.readings["measure"] == INDEX[measure])
    if measure == "blood_culture_growth":  # a sterile bottle, however new, says nothing of another one
        readings = readings.compress(readings["value"] > 0)
    # A drug that is being given is current until it ends. One that is paused says nothing of what came after.
    times = np.where(readings["value"] > 0, readings["until"], readings["time"])
    if chart.stored_at:
        stored = [chart.stored_at.get(source, STILL_RUNNING) for source in readings["source"].tolist()]
        times = np.minimum(times, stored)
    return int(times.max(initial=-STILL_RUNNING))


def _worded(missed: set[str], cause: str) -> str:
    *others, last = (
        words for words in dict.fromkeys([*DECISIVE_MEASURES.values(), _ONE_OF_SEVERAL]) if words in missed
    )
    if others:
        return f"a newer {', '.join(others)} and {last} could not be read: they are {cause}"
    return f"a newer {last} could not be read: it is {cause}"
