"""Finds out why a search no longer gives some resources: they were deleted, or the search came back short.

A server whose index is being rebuilt answers 200 with fewer results or none, but still serves a read by id.
"""

import re
from collections.abc import Sequence

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import RefusedError
from cds_service.records.parts import window_start
from cds_service.records.record import Holding
from fhir_mappings import resources as fhir
from fhir_mappings.references import ID
from fhir_mappings.times import UnreadableError, seconds

MOST_ASKED = 10
# Vendors leave what is withdrawn or resolved out of a search, so a change of status explains an absence too.
_SEARCHED_BY = ("subject", "patient", "status", "code", "category", "clinical_status", "verification_status")


def search_came_short(client: FhirClient, held: Holding, vanished: Sequence[fhir.Resource], anchor: int) -> bool:
    """`anchor` is that of the search. A sample of `vanished` is read by id."""
    expected = [r for r in vanished if re.fullmatch(ID, r.id) and _is_within_search(held, r, anchor)]
    expected.sort(key=lambda resource: resource.id)
    for resource in expected[:: len(expected) // MOST_ASKED + 1]:
        try:
            again = client.read(resource.name)
        except RefusedError as error:
            if error.status == 401:
                raise
            return False  # a server need not offer reads, and then its search is all that there is to go by
        if again is not None and _is_within_search(held, again, anchor) and _is_searched_alike(resource, again):
            return True
    return False


def _is_searched_alike(one: fhir.Resource, other: fhir.Resource) -> bool:
    return all(getattr(one, name, None) == getattr(other, name, None) for name in _SEARCHED_BY)


def _is_within_search(held: Holding, resource: fhir.Resource, anchor: int) -> bool:
    if not held.part.date:
        return True
    period = _period(resource)
    try:
        start = seconds(period.start or period.end or "")
        end = seconds(period.end) if period.end else None
    except UnreadableError:
        return False
    was_from, is_from = window_start(held.part, held.anchor), window_start(held.part, anchor)
    if was_from <= start < is_from:  # Medplum matches a period by its start alone
        return False
    return end is None or end >= is_from


def _period(resource: fhir.Resource) -> fhir.Period:
    moment, period = None, None
    if isinstance(resource, fhir.Observation):
        moment, period = resource.effective_date_time or resource.effective_instant, resource.effective_period
    elif isinstance(resource, fhir.MedicationAdministration):
        moment, period = resource.effective_date_time, resource.effective_period
    elif isinstance(resource, fhir.Procedure):
        moment, period = resource.performed_date_time, resource.performed_period
    elif isinstance(resource, fhir.Encounter):
        period = resource.period
    return period or fhir.Period(moment, moment)
