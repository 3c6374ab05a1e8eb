"""The sepsis score of Parente et al., "A fast and accurate diagnostic test for severe sepsis using kernel classifiers".

The tables are those of its appendix A. From a score of 2 the paper also asks for fluid resuscitation. No record states
that reliably, so it is taken as given.
"""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.criteria.sirs import sirs_signs
from models.features.bedside import (
    on_vasoactive,
    on_ventilator,
    platelets_failing,
    suspected_infection,
    urine_ml_per_kg_hour,
)
from models.opinion import Opinion, Sign, above, at_least, below, either, highest_of, needing, tally, total

HIGH_DOSE = 0.2  # µg/kg/min. Table 3 prints mg, which no patient is given


def sepsis_score(snapshot: Snapshot) -> Opinion:
    """From 0 to 4, by table 3."""
    has_sirs = at_least(_sirs_points(snapshot), 2)
    infection = suspected_infection(snapshot)
    organs = _failing_organs(snapshot)
    dose = highest_of(snapshot.ongoing("norepinephrine"), snapshot.ongoing("epinephrine"))

    sepsis = (has_sirs == 1) & (infection.points == 1)
    severe_sepsis = sepsis & (either(*(organ.points for organ in organs)) == 1)
    septic_shock = severe_sepsis & (on_vasoactive(snapshot) == 1)
    refractory_shock = septic_shock & (dose > HIGH_DOSE)

    score = np.zeros(len(snapshot))
    score[sepsis] = 1
    score[severe_sepsis] = 2
    score[septic_shock] = 3
    score[refractory_shock] = 4
    sirs = Sign("SIRS", has_sirs, ("temperature", "wbc", "heart_rate"))
    return tally(*organs, infection, sirs, value=needing(has_sirs, score))


def _sirs_points(snapshot: Snapshot) -> Values:
    """Table 1. The caption of figure 4 adds ventilation."""
    signs = sirs_signs(snapshot)
    return total(
        signs.temperature.points,
        either(signs.white_count.points, above(snapshot["immature_granulocytes_percent"], 10)),
        signs.heart_rate.points,
        either(signs.breathing.points, on_ventilator(snapshot)),
    )


def _failing_organs(snapshot: Snapshot) -> list[Sign]:
    """Table 2."""
    circulation = either(below(snapshot["mean_bp"], 60), on_vasoactive(snapshot))
    lowest_pf_ratio = np.where(snapshot["lung_infection"] == 1, 200, 250)
    return [
        Sign("circulation", circulation, ("vasoactive", "mean_bp")),
        Sign("lungs", below(snapshot["pf_ratio"], lowest_pf_ratio), ("pf_ratio",)),
        Sign("urine output", below(urine_ml_per_kg_hour(snapshot), 0.5), ("urine", "hourly_urine", "daily_urine")),
        Sign("platelets", platelets_failing(snapshot), ("platelets",)),
    ]


RULE = Rule("sepsis_score", "sepsis score", sepsis_score)
