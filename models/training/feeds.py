"""A stay as a plainer feed would have shown it. Training sees these too, so that risks stay calibrated on a ward."""

from dataclasses import replace

import numpy as np

from models.chart.chart import Spell
from models.chart.measures import BY_INDEX, HOUR
from models.training.cases import Case

_IS_VITAL = np.array([measure.kind == "vital" for measure in BY_INDEX])


def with_vitals_every(case: Case, hours: int, offset: int = 0) -> Case:
    """Keeps each vital sign's first reading in each stretch of `hours`."""
    readings = case.chart.readings
    stretch = (readings["time"] // HOUR + offset) // hours
    first = np.ones(len(readings), bool)
    first[1:] = (np.diff(stretch) != 0) | (np.diff(readings["measure"]) != 0)
    kept = readings.compress(first | ~_IS_VITAL[readings["measure"]])
    return replace(case, chart=replace(case.chart, readings=kept))


def without_encounter(case: Case) -> Case:
    return replace(case, chart=replace(case.chart, spells=()))


def without_ward(case: Case) -> Case:
    """An Encounter that gives only the hospital admission."""
    return replace(
        case, chart=replace(case.chart, spells=[Spell(s.admitted, s.admitted, s.end) for s in case.chart.spells])
    )


def plainer(case: Case, random: np.random.Generator) -> Case:
    """Plainer in at least one way: in how often vital signs are charted, or in what the Encounter says."""
    thinned = random.random() < 0.5
    encounter = ("whole", "no ward", "none")[random.integers(3)]
    if thinned:
        case = with_vitals_every(case, int(random.choice([2, 4, 4, 6])), int(random.integers(6)))
    if thinned and encounter == "whole":
        return case
    return without_ward(case) if encounter == "no ward" else without_encounter(case)
