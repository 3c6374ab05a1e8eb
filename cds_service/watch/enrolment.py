"""Brings the stored roster into line with the server's: who joins the watch, who leaves it, and who was merged."""

import random
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from cds_service import alerts
from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, UnreachableError
from cds_service.monitor import Monitor
from cds_service.records.lookups import read_patient, replacer_of, survivor_of
from cds_service.service import Service
from cds_service.store.patients import PatientRow
from cds_service.watch.roster import Whereabouts, read_roster, whereabouts

SAVED_AT_ONCE = 50
SECONDS_FOR_THE_ABSENT = 30
"""Any who are not seen to by then stay until the next round, so that the assessments can begin."""


class Enrolment(NamedTuple):
    gap: str | None = None
    """Why patients may be missing from the watch, in any number."""
    warning: str | None = None
    """What the operators must be told at once, since the server answers as if all were well."""


def enrol(service: Service, client: FhirClient) -> Enrolment:
    settings, patients = service.settings, service.store.patients
    if settings.roster == "hooks":
        return Enrolment()
    roster, merges, before = read_roster(client, settings, service.now()), patients.merges(), patients.roster()
    listed: dict[str, list[str]] = {}
    for patient, holders in roster.patients.items():
        survivor = merges.get(patient, patient)
        listed[survivor] = sorted({*holders, *listed.get(survivor, ())})
    _save(service, {patient: holders for patient, holders in listed.items() if before.get(patient) != holders})

    warning = roster.warning
    if roster.gap:
        return Enrolment(roster.gap, warning)
    absent, stop_at = Counter[Whereabouts | None](), time.monotonic() + SECONDS_FOR_THE_ABSENT
    unlisted = [patient for patient in before if patient not in listed]
    try:
        for patient in random.sample(unlisted, len(unlisted)):
            if time.monotonic() < stop_at:
                absent[_settle(service, client, patient, before[patient], listed)] += 1
    except UnreachableError as error:
        return Enrolment(str(error), warning)
    if kept := absent["still in"] + absent["cannot tell"]:
        short = f"the roster lacks {kept} whose own Encounter does not say that they have left"
        is_at_fault = absent["still in"] or not listed
        return Enrolment(short if is_at_fault else None, f"{short}. They are still watched; new patients may not be")
    return Enrolment(None, warning)


def _settle(
    service: Service, client: FhirClient, patient: str, rostered_by: list[str], listed: Mapping[str, list[str]]
) -> Whereabouts | None:
    """For a patient whom the roster no longer lists. None if it does, under the id that they were merged into."""
    if survivor := _survivor(client, patient, rostered_by, listed):
        alerts.merge(service, patient, survivor)
        if survivor in listed:
            return None
        patient = survivor
    with service.store.database.reading() as db:
        [row] = service.store.patients.load(db, service.server, [patient])
        merged = service.store.copies.merged_into(db, [patient])[patient]

    by_encounters = service.settings.roster == "encounters"
    found: Whereabouts = "left"
    # A Group or a List may drop whom it likes, but it may also be half written, and must not close an alert for that.
    if by_encounters or row.alert.open_episode:
        found = whereabouts(client, service.settings, [patient, *merged], rostered_by, service.now())
    if not by_encounters and found != "left":
        found = "nearby" if listed else "cannot tell"
    if found == "left" or (found != "still in" and not _is_still_charted(row, service.now())):
        alerts.end_watch(service, service.server, patient, "left")
        return "left"
    return found


def _survivor(client: FhirClient, patient: str, rostered_by: list[str], listed: Mapping[str, list[str]]) -> str | None:
    try:
        resource = read_patient(client, patient)
    except FhirError:
        return None
    if resource:
        return survivor_of(client, resource) or replacer_of(client, patient)
    # Some servers merge by moving everything to the survivor and deleting the old Patient.
    encounters = {name for name in rostered_by if name.startswith("Encounter/")}
    return next((other for other, holders in listed.items() if not encounters.isdisjoint(holders)), None)


def _is_still_charted(row: PatientRow, now: int) -> bool:
    """Or else one whose Encounter was deleted, or never closed, would be watched for ever."""
    if row.listing is None:
        return row.alert.open_episode is not None
    return not alerts.is_a_day_past(row, row.listing.vitals_at or row.listing.trend[0][0], now)


def _save(service: Service, rostered_by: dict[str, list[str]]) -> None:
    ids = list(rostered_by)
    for start in range(0, len(ids), SAVED_AT_ONCE):
        with Monitor(service).locked(service.server, ids[start : start + SAVED_AT_ONCE]) as (db, rows):
            for row in rows:
                row.rostered_by = rostered_by[row.id]
                service.store.patients.save(db, row)
