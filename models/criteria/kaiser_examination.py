"""The Kaiser calculator's examination of a newborn, as far as the chart shows it: well, equivocal or ill.

The definitions are second-hand, from table 1 of doi:10.3389/fped.2022.882416 (Front Pediatr 2022). That table prints
"over" for each limit; here a value at the limit counts too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from models.chart.measures import INDEX, Values
from models.chart.snapshot import Indices, Snapshot
from models.features.bedside import on_respiratory_support, on_vasoactive
from models.opinion import Rows, Sign, highest_of

WELL, EQUIVOCAL, ILL = 0, 1, 2
"""The measure `newborn_examination` uses the same numbers."""

# This product's own: how far back a sign is followed, and how long a baby is taken to be in the delivery room.
EXAMINED_HOURS = 12
DELIVERY_ROOM_HOURS = 0.5

_SHOWN_FOR_ILLNESS = (
    "noninvasive_ventilation",
    "ventilation",
    "vasoactive",
    "seizure",
    "apgar_5",
    "fio2",
    "oxygen_flow",
    "newborn_examination",
)


class Examination(NamedTuple):
    grade: Indices
    signs: list[Sign]
    """Their points only set the order on a card: illness, then lasting signs, then the mother's risk factors."""


def examination(snapshot: Snapshot) -> Examination:
    """The worse of what was recorded and what the chart shows."""
    hours_abnormal = _hours_abnormal(snapshot)
    hours = np.array(list(hours_abnormal.values()))
    one_for_4_hours = (hours >= 4).any(axis=0)
    two_for_2_hours = (hours >= 2).sum(axis=0) >= 2

    from_chart = np.full(len(snapshot), WELL, float)
    from_chart[one_for_4_hours | two_for_2_hours] = EQUIVOCAL
    from_chart[_clinical_illness(snapshot)] = ILL
    grade = highest_of(from_chart, snapshot["newborn_examination"]).astype(np.int64)

    illness = Sign("clinical illness", np.where(grade == ILL, 3.0, 0.0), _SHOWN_FOR_ILLNESS)
    lasting = [
        Sign(f"lasting {measure.replace('_', ' ')}", np.where(lasted >= 2, 2.0, 0.0), (measure,))
        for measure, lasted in hours_abnormal.items()
    ]
    return Examination(grade, [illness, *lasting])


def _clinical_illness(snapshot: Snapshot) -> Rows:
    supported: Rows = (on_respiratory_support(snapshot) == 1) | (on_vasoactive(snapshot) == 1)
    left_delivery_room = snapshot.age_days > DELIVERY_ROOM_HOURS / 24
    encephalopathy: Rows = (snapshot["seizure"] == 1) | (snapshot["apgar_5"] < 5)
    hours_on_oxygen = highest_of(
        _hours_lasted(snapshot, "fio2", lambda percent: percent > 21),
        _hours_lasted(snapshot, "oxygen_flow", lambda flow: flow > 0),
    )
    return (supported & left_delivery_room) | encephalopathy | (hours_on_oxygen >= 2)


def _hours_abnormal(snapshot: Snapshot) -> dict[str, Values]:
    """For each sign of an equivocal examination, how long it has lasted."""
    abnormal: dict[str, Callable[[Values], Rows]] = {
        "heart_rate": lambda rate: rate >= 160,
        "respiratory_rate": lambda rate: rate >= 60,
        "temperature": lambda celsius: (celsius >= 38) | (celsius < 36.4),  # 100.4 °F and 97.5 °F
        "respiratory_distress": lambda present: present == 1,
    }
    return {measure: _hours_lasted(snapshot, measure, test) for measure, test in abnormal.items()}


def _hours_lasted(snapshot: Snapshot, measure: str, is_abnormal: Callable[[Values], Rows]) -> Values:
    """From the first abnormal value of the examined hours to the newest, if that is abnormal too.

    The calculator lets a sign come and go. This product asks that it is there in half the values since the first.
    """
    seen = snapshot.history(measure)
    abnormal = is_abnormal(seen.value) & (seen.hours_ago <= EXAMINED_HOURS)
    hours_since_first = np.full(len(snapshot), np.nan)
    np.fmax.at(hours_since_first, seen.row[abnormal], seen.hours_ago[abnormal])

    since_first = seen.hours_ago <= hours_since_first[seen.row]
    times_seen = np.bincount(seen.row[since_first], minlength=len(snapshot))
    times_abnormal = np.bincount(seen.row[abnormal], minlength=len(snapshot))
    lasting = is_abnormal(snapshot[measure]) & (2 * times_abnormal >= times_seen)
    hours_since_newest = snapshot.hours_old[INDEX[measure]]
    return np.where(lasting, hours_since_first - hours_since_newest, np.nan)
