"""Resources that break FHIR's rules. Each is skipped, with what its remains tell of the value that is lost."""

from collections.abc import Sequence
from typing import NamedTuple

from fhir_mappings import statuses
from fhir_mappings.decoding import UNKNOWN_KIND
from fhir_mappings.draft import Draft
from fhir_mappings.medications import Products
from fhir_mappings.readers import medication_administration, observation
from fhir_mappings.resources import MedicationAdministration, Observation, Unreadable
from fhir_mappings.times import UnreadableError
from models.chart.measures import MEASURES
from models.chart.skips import ANY_TIME, Window
from models.chart.unread import DECISIVE_MEASURES

_DECISIVE_VITALS = [name for name in DECISIVE_MEASURES if MEASURES[name].kind == "vital"]
_OBSERVED = [name for name in DECISIVE_MEASURES if MEASURES[name].kind not in ("drug", "birth")]


class _Loss(NamedTuple):
    when: Window
    measure: str = ""
    hides: Sequence[str] = ()


def read_unreadable(draft: Draft, resources: Sequence[tuple[int, Unreadable]]) -> None:
    products = Products(draft)
    for source, resource in resources:
        if isinstance(resource.remains, Observation):
            loss = _of_observation(draft, source, resource.remains)
        elif isinstance(resource.remains, MedicationAdministration):
            loss = _of_administration(draft, source, resource.remains, resource.status, products)
        else:
            may_be_anything = resource.kind in (UNKNOWN_KIND, "Observation", "MedicationAdministration")
            loss = _Loss(
                ANY_TIME.no_later_than(draft.stored(source)),
                hides=[*_OBSERVED, "vasoactive"] if may_be_anything else [],
            )
        problem = UnreadableError(f"not valid FHIR: {resource.problem}", "invalid")
        hides = () if resource.status in statuses.WITHOUT_VALUE else loss.hides
        draft.skip(source, problem, loss.measure, loss.when, hides=hides)


def _of_observation(draft: Draft, source: int, remains: Observation) -> _Loss:
    codes = [part.code for part in remains.parts()]
    measures = [name for code in codes if (name := observation.measure_of(draft, code))]
    measure = measures[0] if measures else ""
    when = observation.window_of(draft, source, measure, observation.effective_time(draft, remains), remains.issued)
    if all(code.coding or code.text for code in codes):
        return _Loss(when, measure, list(dict.fromkeys(measures)))
    return _Loss(when, measure, _DECISIVE_VITALS if observation.has_category(remains, "vital-signs") else _OBSERVED)


def _of_administration(
    draft: Draft, source: int, remains: MedicationAdministration, status: str, products: Products
) -> _Loss:
    product = products.given_in(remains)
    measure = medication_administration.measure_of(product, remains.dosage)
    when = medication_administration.window_of(draft, source, remains, status)
    return _Loss(when, measure, [measure if product.words or product.code else "vasoactive"])
