"""Who is to be watched, as the FHIR server has it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from cds_service.fhir_client.client import FhirClient, Query
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.settings import Settings
from fhir_mappings import resources as fhir
from fhir_mappings.references import ID, patient_key, relative
from fhir_mappings.times import UnreadableError, seconds
from models.chart.measures import DAY

Whereabouts = Literal["still in", "nearby", "left", "cannot tell"]
"""`still in` should have been on the roster. `nearby` does not match it, but has not gone either."""
_OUTPATIENT = ("AMB", "EMER", "FLD", "HH", "VR")


class Roster(NamedTuple):
    patients: dict[str, list[str]]
    """Each with what puts them on it: their Encounters, or the Group or List."""
    gap: str | None = None
    """Why it may lack anyone at all. Then no one leaves the watch."""
    warning: str | None = None
    """Whom it leaves out, although the server answered."""


def read_roster(client: FhirClient, settings: Settings, now: float) -> Roster:
    try:
        if settings.roster == "encounters":
            return _inpatients(client, settings, now)
        return _members(client, settings, now)
    except FhirError as error:
        cannot_list = isinstance(error, RefusedError) and error.status == 400
        hint = "; if it cannot list a ward, set roster to a Group, a List or hooks" if cannot_list else ""
        return Roster({}, f"{error}{hint}")


def whereabouts(
    client: FhirClient, settings: Settings, ids: Sequence[str], rostered_by: Sequence[str], now: float
) -> Whereabouts:
    """Of a patient whom the roster lacks, by their own Encounters: a search can come back short without a word.

    `ids` are all that the patient goes by, the current one first.
    """
    names = [name for name in rostered_by if re.fullmatch(f"Encounter/{ID}", name)]
    own, deleted = list[fhir.Encounter](), 0
    for name in names:
        try:
            own += _about(ids, [client.read_or_raise(name)])
        except UnreachableError:
            raise
        except FhirError as error:
            if isinstance(error, RefusedError) and error.status == 410:  # a 404 could as well be a fault
                deleted += 1
    # A server need not offer reads, and a transfer may have ended one Encounter and begun another.
    if not any(_is_wanted(encounter, settings, now) for encounter in own):
        with suppress(FhirError):
            was_read = {encounter.name for encounter in own}  # which is surer than a search
            searched = _about(ids, client.search("Encounter", {"patient": ids[0]}).resources)
            found = [one for one in searched if one.name not in was_read]
            own += [one for one in found if not names or one.name in names or _is_wanted(one, settings, now)]
    if any(_is_wanted(encounter, settings, now) for encounter in own):
        return "still in"
    if any(_is_nearby(encounter, settings, now) for encounter in own):
        return "nearby"
    accounted_for = len({encounter.name for encounter in own}) + deleted
    return "left" if accounted_for >= max(len(names), 1) else "cannot tell"


def _inpatients(client: FhirClient, settings: Settings, now: float) -> Roster:
    query: Query = {"status": "in-progress"}
    if settings.locations:
        query["location"] = ",".join(settings.locations)
    by_class: Query = {"class": ",".join(settings.encounter_classes)} if settings.encounter_classes else {}
    found = client.search("Encounter", query | by_class)
    # An Encounter that we cannot read still matched the search.
    matches = [
        resource
        for resource in found.resources
        if isinstance(resource, fhir.Unreadable)
        or (isinstance(resource, fhir.Encounter) and _is_wanted(resource, settings, now))
    ]
    if by_class and not matches and not found.gap:
        return Roster({}, warning=_wrong_classes(client, settings, query))
    return _roster(client, ((match.subject.reference, match.name) for match in matches), found.gap)


def _wrong_classes(client: FhirClient, settings: Settings, query: Query) -> str | None:
    """For a roster that is empty while the server has inpatients."""
    try:
        page = client.first_page("Encounter", query | {"_count": "100"})
    except RefusedError:
        return None
    classes = {r.kind.code for r in page.resources if isinstance(r, fhir.Encounter) and r.status == "in-progress"}
    # Clinics go on while the wards are empty.
    others = sorted(re.sub(r"[^\w-]", "", name)[:20] for name in classes - {*settings.encounter_classes, *_OUTPATIENT})
    if not others:
        return None
    return f"encounter_classes matches none of the Encounters in progress ({', '.join(others)})"


def _is_wanted(encounter: fhir.Encounter, settings: Settings, now: float) -> bool:
    """A server may ignore a parameter, and `location` also matches the wards that a patient has left."""
    if encounter.status != "in-progress":
        return False
    if settings.encounter_classes and encounter.kind.code not in settings.encounter_classes:
        return False
    here = [p for p in encounter.location if p.status in ("", "active") and not _is_over(p.period, now)]
    return not settings.locations or any(relative(place.location.reference) in settings.locations for place in here)


def _is_nearby(encounter: fhir.Encounter, settings: Settings, now: float) -> bool:
    """It has not ended, and does not say that the patient is now somewhere that we do not watch."""
    if encounter.status in ("finished", "cancelled", "entered-in-error", "planned"):
        return False
    if settings.encounter_classes and encounter.kind.code and encounter.kind.code not in settings.encounter_classes:
        return False
    places = [place for place in encounter.location if place.location.reference]
    if not settings.locations or not places:
        return True
    # A bed is kept for a patient who has gone for a scan.
    ours = [place for place in places if relative(place.location.reference) in settings.locations]
    return any(place.status != "completed" and not _is_over(place.period, now) for place in ours)


def _members(client: FhirClient, settings: Settings, now: float) -> Roster:
    roster = client.read(settings.roster)
    if not isinstance(roster, fhir.Group | fhir.List):
        raise FhirError(f"the FHIR server has no readable {settings.roster}")
    members = roster.member if isinstance(roster, fhir.Group) else roster.entry
    current = [member for member in members if not (member.inactive or member.deleted or _is_over(member.period, now))]
    return _roster(client, (((member.entity or member.item).reference, settings.roster) for member in current), None)


def _roster(client: FhirClient, entries: Iterable[tuple[str, str]], gap: str | None) -> Roster:
    """Each entry is a reference to a patient, and the name of what holds it."""
    patients, unusable, foreign = defaultdict(set), 0, 0
    for reference, holder in entries:
        key = patient_key(reference)
        if key is None:
            unusable += 1
        elif key.base in (None, *client.bases):
            patients[key.id].add(holder)
        else:
            foreign += 1
    counts = {
        "name no Patient by an id that can be used": unusable,
        "name a Patient at another address; if that is this server's too, add it to fhir_aliases": foreign,
    }
    warning = "; ".join(f"{count} of the roster's entries {what}" for what, count in counts.items() if count)
    return Roster({patient: sorted(holders) for patient, holders in patients.items()}, gap, warning or None)


def _about(ids: Collection[str], resources: Iterable[fhir.Resource]) -> list[fhir.Encounter]:
    encounters = (resource for resource in resources if isinstance(resource, fhir.Encounter))
    return [one for one in encounters if (key := patient_key(one.subject.reference)) and key.id in ids]


def _is_over(period: fhir.Period, now: float) -> bool:
    if period.end is None:
        return False
    try:
        end = seconds(period.end)
    except UnreadableError:
        return False
    # A period that ends on a day lasts through that day.
    return (end if "T" in period.end else end + DAY) <= now
