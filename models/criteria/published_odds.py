"""The logistic regression of Gwadry-Sridhar et al. (HEALTHINF 2009, 90-96).

The paper prints no usable intercept, so its odds ratios rank patients but give no probability.
"""

import numpy as np

from models.chart.snapshot import Snapshot
from models.criteria.canadian_icu import criteria
from models.criteria.rule import Rule
from models.opinion import Opinion

# Table 1, column Exp(B).
ODDS_RATIOS = {
    "fast_heart": 16.933,
    "hypotension": 9.963,
    "abnormal_temperature": 8.246,
    "abnormal_white_count": 6.281,
    "fast_breathing": 8.866,
    "hypoxia": 12.305,
    "oliguria": 3.166,
    "acidosis": 1.242,
    "low_platelets": 5.665,
    "no_growth": 0.103,
    "blood_culture_growth": 2.311,
    "abdominal_culture_growth": 1.872,
    "lung_culture_growth": 0.932,
    "urine_culture_growth": 1.450,
    "other_culture_growth": 0.869,
    "anaerobic_growth": 0.317,
    "gram_negative_growth": 0.679,
    "gram_positive_growth": 0.533,
    "yeast_growth": 0.492,
    "abdominal_infection": 15.027,
    "blood_infection": 3.574,
    "lung_infection": 10.360,
    "other_infection": 8.492,
    "urinary_infection": 7.280,
    "purulent_infiltrate": 2.756,
}
_LOG_RATIOS = np.log(list(ODDS_RATIOS.values()))


def published_odds(snapshot: Snapshot) -> Opinion:
    """The log of the product of the odds ratios of the criteria that are met."""
    by_name = criteria(snapshot)
    answers = np.array([by_name[criterion] for criterion in ODDS_RATIOS])
    sum_of_those_met = np.dot(_LOG_RATIOS, answers == 1)
    nothing_known = np.isnan(answers).all(axis=0)
    return Opinion(np.where(nothing_known, np.nan, sum_of_those_met))


RULE = Rule("published_odds", "published odds (log)", published_odds)
