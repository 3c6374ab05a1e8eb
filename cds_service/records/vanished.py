"""Finds out why a search no longer gives some resources: they were deleted, or the search came back short.

A server whose index is being rebuilt answers 200 with fewer results or none, but still serves a read by id.
"""

import random
import re
from collections.abc import Sequence

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import RefusedError
from cds_service.records.parts import window_start
from cds_service.records.record import Holding
from fhir_mappings import resources as fhir
from fhir_mappings.references import ID
from fhir_mappings.times import UnreadableError, seconds
from models.chart.measures import HOUR

MOST_ASKED = 10
LONGEST_DOUBT_HOURS = 12
# Vendors leave what is withdrawn or resolved out of a search, so a change of status explains an absence too.
_SEARCHED_BY = ("subject", "patient", "status", "code", "category", "clinical_status", "verification_status")


def search_came_short(client: FhirClient, held: Holding, vanished: Sequence[fhir.Resource], anchor: int) -> bool:
    """`anchor` is that of the search. A sample of `vanished` is read by id."""
    expected = [r for r in vanished if re.fullmatch(ID, r.id) and _is_within_search(held, r, anchor)]
    for resource in random.sample(expected, min(len(expected), MOST_ASKED)):
        try:
            again = client.read_or_raise(resource.name)
        except RefusedError as refusal:
            if _leaves_doubt(client, refusal, doubted_for=anchor - held.anchor):
                return True
        else:
            if _is_within_search(held, again, anchor) and _is_searched_alike(resource, again):
                return True
    return False


def _leaves_doubt(client: FhirClient, refusal: RefusedError, doubted_for: int) -> bool:
    if refusal.status == 410:  # deleted
        return False
    if refusal.status == 401 or client.has_hook_token:  # servers hide from a user with a 404 as well as a 403
        return True
    if refusal.status == 403:  # which may be for good, as a scope can allow searches and no reads
        return doubted_for < LONGEST_DOUBT_HOURS * HOUR
    return False  # it is not there, or the server offers no reads and its search is all that there is to go by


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
