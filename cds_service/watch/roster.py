"""Who is to be watched."""

from collections.abc import Sequence
from typing import NamedTuple

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.settings import Settings
from fhir_mappings import resources as fhir
from fhir_mappings.references import patient_key, relative
from fhir_mappings.times import UnreadableError, seconds
from models.chart.measures import DAY

_ASKED_SINGLY = 10


class Roster(NamedTuple):
    patients: list[str]
    gap: str | None = None
    """Why it may lack someone. Then no one leaves the watch for being absent from it."""


def read_roster(client: FhirClient, settings: Settings, now: float, watched: Sequence[str] = ()) -> Roster:
    try:
        references, gap = (_inpatients if settings.roster == "encounters" else _members)(client, settings, now)
        # A unit does empty, but an index that is being rebuilt gives the same answer.
        for patient in watched[:_ASKED_SINGLY] if settings.roster == "encounters" and not references else ():
            if _inpatients(client, settings, now, patient).patients:
                return Roster([], "the search for inpatients came back empty, although some are still in")
    except RefusedError as error:
        hint = "; if it cannot list a ward, set roster to a Group, a List or hooks" * (error.status == 400)
        return Roster([], f"{error}{hint}")
    except FhirError as error:
        return Roster([], str(error))
    keys = [key for reference in references if (key := patient_key(reference))]
    if any(key.base not in (None, *client.bases) for key in keys):
        gap = "it names patients at another address; if that is this server's too, add it to fhir_aliases"
    return Roster(sorted({key.id for key in keys if key.base in (None, *client.bases)}), gap)


def _inpatients(client: FhirClient, settings: Settings, now: float, patient: str = "") -> Roster:
    classes, locations = settings.encounter_classes, settings.locations
    query = {"status": "in-progress", "class": ",".join(classes), "location": ",".join(locations), "patient": patient}
    found = client.search("Encounter", {name: value for name, value in query.items() if value})

    def wanted(encounter: fhir.Encounter) -> bool:
        """A server may ignore a parameter, and `location` also matches the wards that a patient has left."""
        here = {
            relative(place.location.reference)
            for place in encounter.location
            if place.status in ("", "active") and not _over(place.period, now)
        }
        return (
            encounter.status == "in-progress"
            and (not classes or encounter.kind.code in classes)
            and (not locations or not here.isdisjoint(locations))
        )

    # An Encounter that we cannot read still matched the search.
    matches = [
        r for r in found.resources if isinstance(r, fhir.Unreadable) or (isinstance(r, fhir.Encounter) and wanted(r))
    ]
    return Roster([match.subject.reference for match in matches], found.gap)


def _members(client: FhirClient, settings: Settings, now: float) -> Roster:
    roster = client.read(settings.roster)
    if not isinstance(roster, fhir.Group | fhir.List):
        raise FhirError(f"the FHIR server has no readable {settings.roster}")
    members = roster.member if isinstance(roster, fhir.Group) else roster.entry
    return Roster(
        [(m.entity or m.item).reference for m in members if not (m.inactive or m.deleted or _over(m.period, now))]
    )


def _over(period: fhir.Period, now: float) -> bool:
    try:
        # A period that ends on a day lasts through that day.
        return period.end is not None and seconds(period.end) + DAY * ("T" not in period.end) <= now
    except UnreadableError:
        return False
