"""A stay as a plainer feed would have shown it. Training sees these too, so that risks stay calibrated on a ward."""

from dataclasses import replace

import numpy as np

from models.chart.chart import Stay
from models.chart.measures import BY_INDEX, HOUR
from models.training.cases import Case

_IS_VITAL = np.array([measure.kind == "vital" for measure in BY_INDEX])


def with_vitals_every(case: Case, hours: int, offset: int = 0) -> Case:
    """Keeps each vital sign's first reading in each stretch of `hours`."""
    readings = case.chart.readings
    stretch = (readings["time"] // HOUR + offset) // hours
    first = np.r_[True, (np.diff(stretch) != 0) | (np.diff(readings["measure"]) != 0)][: len(readings)]
    return replace(case, chart=replace(case.chart, readings=readings.compress(first | ~_IS_VITAL[readings["measure"]])))


def without_encounter(case: Case) -> Case:
    return replace(case, chart=replace(case.chart, stays=()))


def without_ward(case: Case) -> Case:
    """An Encounter that gives only the hospital admission."""
    return replace(
        case, chart=replace(case.chart, stays=[Stay(s.admitted, s.admitted, s.end) for s in case.chart.stays])
    )


def plainer(case: Case, random: np.random.Generator) -> Case:
    thin, keep = random.random() < 0.5, random.integers(3)
    if thin:
        case = with_vitals_every(case, int(random.choice([2, 4, 4, 6])), int(random.integers(6)))
    return case if thin and keep == 0 else without_ward(case) if keep == 1 else without_encounter(case)
