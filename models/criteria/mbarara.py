"""The three-phase rule of the Mbarara study, for term newborns: 1 maternal, 2 clinical and 2 laboratory signs."""

import numpy as np

from models.chart.snapshot import Snapshot
from models.features.birth import antibiotics_in_labour, fever_in_labour, gestation_weeks
from models.opinion import Opinion, Sign, at_least, at_most, count, deciding, either, tally


def mbarara(now: Snapshot) -> Opinion:
    """How many of the three phases are met. The paper's pseudo-code stops at the first sign, but means a count."""

    def beyond(name: str, measure: str, low: float, high: float) -> Sign:
        return Sign(name, either(at_most(now[measure], low), at_least(now[measure], high)), (measure,))

    maternal = (
        Sign("fever in labour", fever_in_labour(now), ("maternal_temperature", "maternal_fever")),
        Sign("fever in pregnancy", now["fever_in_pregnancy"], ("fever_in_pregnancy",)),
        Sign("long rupture of membranes", at_least(now["rupture_hours"], 18), ("rupture_hours",)),
        Sign("long labour", at_least(now["labour_hours"], 18), ("labour_hours",)),
        Sign("foul liquor", now["foul_liquor"], ("foul_liquor",)),
        Sign("no antibiotics in labour", 1 - antibiotics_in_labour(now), ("maternal_antibiotic",)),
    )
    clinical = (
        beyond("heart rate", "heart_rate", 100, 160),
        beyond("temperature", "temperature", 36.5, 38),
        *(
            Sign(s.replace("_", " "), now[s], (s,))
            for s in ("respiratory_distress", "apnoea", "lethargy", "poor_feeding")
        ),
    )
    laboratory = (
        Sign("CRP", at_least(now["crp"], 10), ("crp",)),
        beyond("white count", "wbc", 5, 30),
        Sign("neutrophils", at_most(now["neutrophils"], 1.75), ("neutrophils",)),
        Sign("platelets", at_most(now["platelets"], 150), ("platelets",)),
    )
    phases = (clinical, laboratory, maternal)
    met = np.array([count(*signs) >= needed for signs, needed in zip(phases, (2, 2, 1), strict=True)])
    total = np.where(gestation_weeks(now) < 37, np.nan, met.sum(axis=0))
    signs = (sign for own, done in zip(phases, met, strict=True) for sign in deciding((total == 2) & ~done, *own))
    return tally(*signs, value=total)
