"""The sepsis score, 0 to 4, of Parente et al., "A fast and accurate diagnostic test for severe sepsis", Appendix A.

1 is SIRS with infection, 2 adds a failing organ, 3 a vasoactive drug, and 4 a dose above 0.2 µg/kg/min. The paper
also asks for fluid resuscitation from 2 on, which no record states reliably, so it is taken as given.
"""

import numpy as np

from models.chart.snapshot import Snapshot, once
from models.criteria.sirs import sirs_signs
from models.features.bedside import (
    on_vasoactive,
    on_ventilator,
    platelets_failing,
    suspected_infection,
    urine_ml_per_kg_hour,
)
from models.opinion import Opinion, Sign, above, at_least, below, count, either, tally


@once
def sepsis_score(now: Snapshot) -> Opinion:
    temperature, white_count, heart_rate, breathing = sirs_signs(now)
    white_count = white_count._replace(
        points=either(white_count.points, above(now["immature_granulocytes_percent"], 10))
    )
    breathing = breathing._replace(points=either(breathing.points, on_ventilator(now)))
    inflamed = at_least(count(temperature, white_count, heart_rate, breathing), 2)
    infection, vasoactive = suspected_infection(now), on_vasoactive(now)
    organs = (
        Sign("circulation", either(below(now["mean_bp"], 60), vasoactive), ("vasoactive", "mean_bp")),
        Sign("lungs", below(now["pf_ratio"], np.where(now["lung_infection"] == 1, 200, 250)), ("pf_ratio",)),
        Sign("urine output", below(urine_ml_per_kg_hour(now), 0.5), ("urine", "hourly_urine", "daily_urine")),
        Sign("platelets", platelets_failing(now), ("platelets",)),
    )
    high_dose = above(either(now.ongoing("norepinephrine"), now.ongoing("epinephrine")), 0.2)
    steps = np.array([inflamed * infection.points, either(*(organ.points for organ in organs)), vasoactive, high_dose])
    score = np.where(np.isnan(inflamed), np.nan, (steps == 1).cumprod(axis=0).sum(axis=0))
    return tally(*organs, infection, Sign("SIRS", inflamed, ("temperature", "wbc", "heart_rate")), value=score)
