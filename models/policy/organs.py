"""Which of a patient's organs are failing, by the score and the points that the policy names."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.criteria.phoenix import phoenix_organs
from models.criteria.sofa import organ_points
from models.features.bedside import on_ventilator
from models.opinion import Rows, below


def _infant_organs(snapshot: Snapshot) -> dict[str, Values]:
    """This product's own: a point for invasive ventilation, and one for the EMA's sign of low platelets."""
    return {"lungs": on_ventilator(snapshot), "platelets": below(snapshot["platelets"], 100)}


_SCORES: dict[str, Callable[[Snapshot], dict[str, Values]]] = {
    "infant": _infant_organs,
    "phoenix": phoenix_organs,
    "sofa": organ_points,
}


class FailingOrgans(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    score: str
    from_points: Annotated[int, msgspec.Meta(ge=1)] = msgspec.field(name="from")

    def __post_init__(self) -> None:
        if self.score not in _SCORES:
            raise ValueError(f"'{self.score}' is not one of the scores {', '.join(_SCORES)}")

    def __call__(self, snapshot: Snapshot) -> dict[str, Rows]:
        return {organ: points >= self.from_points for organ, points in _SCORES[self.score](snapshot).items()}
