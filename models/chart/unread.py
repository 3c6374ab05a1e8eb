"""A chart as it stands at the moment of an assessment."""

from dataclasses import replace

import numpy as np

from models.chart.chart import Chart
from models.chart.skips import Skipped

CLOCK_SKEW_SECONDS = 300


def as_of(chart: Chart, moment: int, *, live: bool) -> Chart:
    """`live` says that `moment` came from a clock, which may run a little behind the record's."""
    if chart.readings["known"].max(initial=moment) <= moment:
        return chart
    later = chart.readings["known"] > moment + (CLOCK_SKEW_SECONDS if live else 0)
    sources = dict.fromkeys(chart.readings["source"][later].tolist())
    skipped = [Skipped(chart.source(source), "dated or issued in the future", "future") for source in sources]
    readings = chart.readings.compress(~later)
    for column in ("time", "known"):
        readings[column] = np.minimum(readings[column], moment)
    return replace(chart, readings=readings, skipped=[*chart.skipped, *skipped])
