"""Keeps a copy of each watched patient's recent record in step with the server.

Where the server allows it, one search asks what changed for many patients, and a second counts what did not. If that
count is not the number that we hold, something was deleted or committed late, and halving the batch finds for whom.
"""

import logging
import random
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from cds_service.fhir_client import searches
from cds_service.fhir_client.client import FhirClient, Found
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.fhir_client.searches import DRUGS, MOTHER, NEWBORN_MOTHER, PARTS, Part
from cds_service.fhir_client.transport import deadline
from fhir_mappings import resources as fhir
from fhir_mappings.references import patient_key
from fhir_mappings.times import instant
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import HOUR

log = logging.getLogger(__name__)

OVERLAP_SECONDS = 420
"""HAPI dates a change from the start of its transaction, and its clock may be five minutes behind ours."""
SECONDS_FOR_ONE_READ = 60
OUTAGE_AFTER_PATIENTS = 6
TRIED_IN_AN_OUTAGE = 0.05


class Record(msgspec.Struct):
    parts: dict[str, list[fhir.Resource]] = {}
    """By name, of those that the server offers."""
    anchor: int = 0
    """The hour of the last whole read. Searches look back from it, so that they keep matching what we hold."""
    read_at: int = 0
    gaps: list[str] = []

    @classmethod
    def unpack(cls, packed: bytes | None) -> "Record":
        """A copy that cannot be read is fetched again."""
        with suppress(zlib.error, msgspec.DecodeError):
            return _decode(zlib.decompress(packed or b""))
        return cls()

    def pack(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    def resources(self) -> list[fhir.Resource]:
        return [resource for part in self.parts.values() for resource in part]


_decode = msgspec.msgpack.Decoder(Record).decode


class Mirror:
    """For one round."""

    def __init__(self, client: FhirClient, vocabulary: Vocabulary, full_read_hours: int) -> None:
        self._client, self._vocabulary, self._full_read_hours = client, vocabulary, full_read_hours
        self._changes_refused = False
        self._failures: list[str] = []

    def refresh(self, records: Mapping[str, Record], now: int) -> None:
        """Never raises: a record that could not be brought up to date keeps what it had, and gains a gap."""
        by_anchor: dict[int, dict[str, Record]] = defaultdict(dict)
        for patient, record in records.items():
            if record.anchor > now - self._full_read_hours * HOUR and not record.gaps and record.read_at <= now:
                by_anchor[record.anchor][patient] = record
        current = {patient for group in by_anchor.values() for patient in self._catch_up(group)}
        # In a new order each time, so that no one is always behind the same failing patients.
        for patient, record in random.sample(list(records.items()), len(records)):
            if patient not in current:
                self._read_whole(patient, record, now)
            elif searches.applies(NEWBORN_MOTHER, record.parts.get(searches.PATIENT.name, ()), patient, now):
                self._read_part(MOTHER, patient, record, now)  # it is another patient's, and is read whole each time
            record.read_at = now

    def _read_whole(self, patient: str, record: Record, now: int) -> None:
        """In an outage, waiting for each patient in turn would keep all of them from turning `unknown`."""
        record.anchor, record.gaps = now - now % HOUR, []
        if len(self._failures) >= OUTAGE_AFTER_PATIENTS and random.random() > TRIED_IN_AN_OUTAGE:
            record.gaps = self._failures[-1:]
            return
        with deadline(SECONDS_FOR_ONE_READ):
            reached = all(self._read_part(part, patient, record, now) for part in PARTS)
        self._failures = [] if reached else [*self._failures[-OUTAGE_AFTER_PATIENTS:], record.gaps[-1]]

    def _read_part(self, part: Part, patient: str, record: Record, now: int) -> bool:
        """Returns whether the server could be reached."""
        if not searches.applies(part, record.parts.get(searches.PATIENT.name, ()), patient, now):
            record.parts.pop(part.name, None)
            return True
        found, reached = None, True
        try:
            found = searches.fetch(self._client, part, patient, record.anchor, self._vocabulary)
        except FhirError as error:
            if not (part.optional and isinstance(error, RefusedError) and error.status == 403):
                log.warning("a round could not fetch a patient's %s: %s", part.name, error)
                found, reached = Found([], str(error)), not isinstance(error, UnreachableError)
        except Exception:
            log.exception("a round could not fetch a patient's %s", part.name)
            found = Found([], "a fault in the service kept the record from being read")
        held = record.parts.get(part.name)
        if found is None and held is not None:
            found = Found([], f"the FHIR server no longer gives the {part.name}")
        if found and found.gap:
            record.gaps = [*(gap for gap in record.gaps if gap != found.gap), found.gap]
            if kept := searches.joined([Found(held or []), found]).resources:
                record.parts[part.name] = kept
        elif found:
            record.parts[part.name] = found.resources
        return reached

    def _catch_up(self, records: Mapping[str, Record]) -> set[str]:
        """The patients who are now up to date."""
        current = set(records)
        since = instant(min(record.read_at for record in records.values()) - OVERLAP_SECONDS)
        try:
            with deadline(SECONDS_FOR_ONE_READ):
                for part in (part for part in PARTS if part is not MOTHER):
                    if self._changes_refused or len(self._failures) >= OUTAGE_AFTER_PATIENTS:
                        return set()
                    if offered := {patient: r for patient, r in records.items() if part.name in r.parts}:
                        current -= self._catch_up_part(part, offered, since)
                    if not part.under_days and (refused := sorted(set(records) - set(offered))):
                        current -= self._offered_after_all(part, refused, records[refused[0]].anchor)
        except FhirError as error:
            self._changes_refused = isinstance(error, RefusedError)
            return set()
        return current

    def _offered_after_all(self, part: Part, patients: Sequence[str], anchor: int) -> set[str]:
        with suppress(RefusedError):
            self._client.first_page(
                part.kind, {**searches.queries(part, patients, anchor, self._vocabulary)[0], "_summary": "count"}
            )
            return set(patients)
        return set()

    def _catch_up_part(self, part: Part, records: Mapping[str, Record], since: str) -> set[str]:
        """The patients whose copy differs from the server by more than the changes."""
        anchor = next(iter(records.values())).anchor

        def asked(patients: Sequence[str], last_updated: str) -> list[dict[str, str]]:
            queries = searches.queries(part, patients, anchor, self._vocabulary)
            return [{**query, "_lastUpdated": last_updated + since} for query in queries]

        changes = searches.joined(self._client.search(part.kind, query) for query in asked(list(records), "ge"))
        if changes.gap:
            raise FhirError(changes.gap)
        changed, by_patient = {resource.name for resource in changes.resources}, defaultdict(list)
        for resource in changes.resources:
            key = patient_key(resource.subject.reference if isinstance(resource, fhir.Clinical) else resource.name)
            if not (key and key.id in records and resource.meta and resource.meta.last_updated):
                raise FhirError("the server ignored part of the search")
            by_patient[key.id].append(resource)

        unchanged = {}
        for patient, record in records.items():
            held = record.parts[part.name]
            held = [resource for resource in held if resource.name not in changed] if changed else held
            unchanged[patient] = sum(type(resource) is not fhir.Medication for resource in held)
            record.parts[part.name] = held = held + by_patient[patient]
            if part is DRUGS and by_patient[patient]:
                held += searches.medications(self._client, held).resources

        def differing(patients: Sequence[str]) -> set[str]:
            counts = [
                self._client.first_page(part.kind, {**q, "_summary": "count"}).total for q in asked(patients, "lt")
            ]
            if None in counts:
                raise RefusedError(200)
            if sum(filter(None, counts)) == sum(unchanged[patient] for patient in patients):
                return set()
            half = len(patients) // 2
            # If neither half accounts for it, the server cannot be trusted with a list of patients.
            return (differing(patients[:half]) | differing(patients[half:]) if half else set()) or set(patients)

        return differing(list(records))
