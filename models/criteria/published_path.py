"""The four paths to sepsis that Gwadry-Sridhar et al. print from their decision tree (HEALTHINF 2009, 90-96)."""

import numpy as np

from models.chart.snapshot import Snapshot
from models.criteria.canadian_icu import criteria, in_words
from models.criteria.rule import Rule
from models.opinion import Opinion, Reasons

YES, NO = 1, 0

PATHS = {
    1: {  # table 3. Its answer on acidosis is lost from the text, so either passes
        "low_platelets": YES,
        "oliguria": NO,
        "hypotension": NO,
        "hypoxia": NO,
        "abnormal_white_count": YES,
        "abnormal_temperature": YES,
        "fast_heart": NO,
    },
    3: {  # table 4
        "abnormal_temperature": YES,
        "purulent_infiltrate": YES,
        "no_growth": YES,
        "lung_infection": NO,
        "hypoxia": YES,
        "hypotension": NO,
        "fast_heart": YES,
    },
    4: {  # table 5
        "abnormal_temperature": NO,
        "abnormal_white_count": YES,
        "lung_infection": YES,
        "hypoxia": YES,
        "hypotension": NO,
        "fast_heart": YES,
    },
    9: {  # table 6
        "fast_breathing": YES,
        "abnormal_white_count": YES,
        "lung_infection": YES,
        "no_growth": YES,
        "hypotension": YES,
        "fast_heart": YES,
    },
}


def published_path(snapshot: Snapshot) -> Opinion:
    """The number of the path whose every answer is known and matches. No patient can match two."""
    answers = criteria(snapshot)
    followed = np.full(len(snapshot), np.nan)
    for number, path in PATHS.items():
        patients_answers = np.array([answers[criterion] for criterion in path]).T
        followed[(patients_answers == list(path.values())).all(axis=1)] = number

    def reasons(row: int) -> Reasons:
        path = PATHS[int(followed[row])]
        return Reasons(met=[in_words(criterion, answer) for criterion, answer in path.items()])

    return Opinion(followed, reasons)


RULE = Rule("published_path", "published tree path", published_path)
