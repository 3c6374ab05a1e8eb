"""The three-phase rule of the Mbarara study, for term newborns (doi:10.21203/rs.3.rs-1353776/v3, tables 5 to 8).

The paper's pseudo-code returns at the first sign that it finds, but the step after that shows that it means a count.
"""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.features.birth import antibiotics_in_labour, fever_in_labour, gestation_weeks
from models.opinion import Opinion, Sign, at_least, at_most, count, deciding, either, opposite, tally

TERM_WEEKS = 37  # the study took no younger infant


def mbarara(snapshot: Snapshot) -> Opinion:
    """How many of the three phases are met. The paper's sepsis is all three."""
    clinical, laboratory, maternal = _clinical(snapshot), _laboratory(snapshot), _maternal(snapshot)
    clinical_met = count(*clinical) >= 2
    laboratory_met = count(*laboratory) >= 2
    maternal_met = count(*maternal) >= 1
    phases_met = np.count_nonzero([clinical_met, laboratory_met, maternal_met], axis=0)
    value = np.where(gestation_weeks(snapshot) < TERM_WEEKS, np.nan, phases_met)

    # With one phase to go, a card asks for what that phase lacks.
    one_to_go = value == 2
    return tally(
        *deciding(one_to_go & ~clinical_met, *clinical),
        *deciding(one_to_go & ~laboratory_met, *laboratory),
        *deciding(one_to_go & ~maternal_met, *maternal),
        value=value,
    )


def _maternal(snapshot: Snapshot) -> list[Sign]:
    """Table 5. It asks about antibiotics in the four hours before birth; here any in labour count."""
    return [
        Sign("fever in labour", fever_in_labour(snapshot), ("maternal_temperature", "maternal_fever")),
        Sign("fever in pregnancy", snapshot["fever_in_pregnancy"], ("fever_in_pregnancy",)),
        Sign("long rupture of membranes", at_least(snapshot["rupture_hours"], 18), ("rupture_hours",)),
        Sign("long labour", at_least(snapshot["labour_hours"], 18), ("labour_hours",)),
        Sign("foul liquor", snapshot["foul_liquor"], ("foul_liquor",)),
        Sign("no antibiotics in labour", opposite(antibiotics_in_labour(snapshot)), ("maternal_antibiotic",)),
    ]


def _clinical(snapshot: Snapshot) -> list[Sign]:
    """Table 6."""
    return [
        Sign("heart rate", _at_or_beyond(snapshot["heart_rate"], 100, 160), ("heart_rate",)),
        Sign("temperature", _at_or_beyond(snapshot["temperature"], 36.5, 38), ("temperature",)),
        Sign("respiratory distress", snapshot["respiratory_distress"], ("respiratory_distress",)),
        Sign("apnoea", snapshot["apnoea"], ("apnoea",)),
        Sign("lethargy", snapshot["lethargy"], ("lethargy",)),
        Sign("poor feeding", snapshot["poor_feeding"], ("poor_feeding",)),
    ]


def _laboratory(snapshot: Snapshot) -> list[Sign]:
    """Table 7, with its counts turned into ×10⁹/L."""
    return [
        Sign("CRP", at_least(snapshot["crp"], 10), ("crp",)),
        Sign("white count", _at_or_beyond(snapshot["wbc"], 5, 30), ("wbc",)),
        Sign("neutrophils", at_most(snapshot["neutrophils"], 1.75), ("neutrophils",)),
        Sign("platelets", at_most(snapshot["platelets"], 150), ("platelets",)),
    ]


def _at_or_beyond(values: Values, low: float, high: float) -> Values:
    return either(at_most(values, low), at_least(values, high))


RULE = Rule("mbarara", "Mbarara rule", mbarara, suffix=" of 3 phases")
