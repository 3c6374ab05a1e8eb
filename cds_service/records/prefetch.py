"""What an EHR sends with a hook. It adds to a record, and stands in for a part only where the server cannot."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qs

from msgspec import Raw
from msgspec.structs import replace

from cds_service.fhir_client.client import reported_gap
from cds_service.records import parts
from cds_service.records.parts import Part
from cds_service.records.record import Record
from fhir_mappings import resources as fhir
from fhir_mappings.decoding import Document, NotFhirError, OverLimitError, decode
from fhir_mappings.references import patient_key
from fhir_mappings.times import UnreadableError, seconds
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import HOUR, LOOK_BACK_HOURS

# The keys that discovery asks for. An Epic analyst types in others, so content counts too, under any key.
PART_OF_KEY = {
    "patient": parts.PATIENT,
    "vitals": parts.VITAL_SIGNS,
    "labs": parts.LABORATORY,
    "encounters": parts.ENCOUNTERS,
}
_PART_OF_KIND: dict[type, Part] = {
    fhir.Encounter: parts.ENCOUNTERS,
    fhir.MedicationAdministration: parts.DRUGS,
    fhir.Procedure: parts.PROCEDURES,
    fhir.Condition: parts.CONDITIONS,
    fhir.RelatedPerson: parts.RELATIVES,
}
_PART_OF_MEASURE = {"vital": parts.VITAL_SIGNS, "lab": parts.LABORATORY}


class Sent(NamedTuple):
    """What came under one key."""

    resources: list[fhir.Resource]
    parts: set[Part]
    """Those that it is meant to give."""
    problem: str | None


class Prefetch:
    def __init__(self, raw: Mapping[str, Raw], patient: str, vocabulary: Vocabulary, now: int) -> None:
        """Raises `OverLimitError`. Any other fault costs only the key that it is under."""
        self._patient, self._vocabulary, self._now = patient, vocabulary, now
        self._has_both_keys = {"vitals", "labs"} <= raw.keys()
        self.malformed: list[str] = []
        self._sent = [self._read(key, value) for key, value in raw.items()]
        self.resources = [resource for sent in self._sent for resource in sent.resources]
        self._given = {part for sent in self._sent if not sent.problem for part in sent.parts}

    def stand_in(self, record: Record) -> None:
        """Settles the status of each part that the server has not given."""
        broken = {part: sent.problem for sent in self._sent if sent.problem for part in sent.parts}
        has_observations = {parts.VITAL_SIGNS, parts.LABORATORY} <= self._given - set(broken)
        for key, holding in record.holdings.items():
            part = holding.part
            if holding.subject != record.patient or holding.status == "read":
                continue
            if holding.status == "not offered" and part in broken:
                record.holdings[key] = holding.failed(broken[part])
            elif part in self._given and (holding.status == "not offered" or _stands_alone(part, has_observations)):
                record.holdings[key] = replace(holding, status="read", problem="")
            elif holding.status == "not offered" and part.required:
                record.holdings[key] = holding.failed(f"they are not in the prefetch, and {holding.problem}")
        # A key that failed, and that we cannot place, may have been any of the parts that are lacking.
        if record.not_offered():
            record.prefetch_problem = next((s.problem for s in self._sent if s.problem and not s.parts), None)

    def _read(self, key: str, value: Raw) -> Sent:
        named = {PART_OF_KEY[key]} if key in PART_OF_KEY else set()
        if len(value) == len(b"null") and bytes(value) == b"null":  # CDS Hooks' word for "there is no such data"
            return Sent([], named - {parts.PATIENT}, None)
        try:
            document = decode(value)
        except OverLimitError as error:
            raise OverLimitError(f"prefetch.{key[:100]}: {error}") from None
        except NotFhirError as error:
            self.malformed.append(f"prefetch.{key[:100]}: {error}")
            return Sent([], named, "the EHR sent something other than FHIR for part of the record")
        resources = [resource for resource in document.resources if type(resource) is not fhir.OperationOutcome]
        named |= _parts_searched_for(document)
        problem, shown = self._problem(key, document), self._parts_shown(key, resources)
        if problem:
            return Sent(resources, named | shown, problem)
        # This patient's resources, or an empty Bundle, are the answer to the key's search.
        answers_its_key = any(map(self._is_own, resources)) if resources else document.is_bundle
        return Sent(resources, shown | (named - {parts.PATIENT} if answers_its_key else set()), None)

    def _problem(self, key: str, document: Document) -> str | None:
        if not document.is_bundle:
            failed = any(isinstance(resource, fhir.OperationOutcome) for resource in document.resources)
            return "the EHR failed to send part of the record" if failed else None
        # Other keys may well hold a Bundle whose total counts resources of a kind that we pass over.
        fewer_than_counted = key in PART_OF_KEY and (document.total or 0) > len(document.resources)
        if (document.link("next") or fewer_than_counted) and not self._reaches_back(document):
            return "the EHR sent only the first page of a search"
        return reported_gap(document)

    def _reaches_back(self, document: Document) -> bool:
        """Newest first and past the look-back window: the further pages hold nothing that we need."""
        try:
            observations = (r for r in document.resources if isinstance(r, fhir.Observation))
            times = [seconds(observation.effective_date_time or "") for observation in observations]
        except UnreadableError:
            return False
        descending = len(times) > 1 and times[0] > times[-1] and times == sorted(times, reverse=True)
        return descending and times[-1] < self._now - LOOK_BACK_HOURS * HOUR

    def _parts_shown(self, key: str, resources: list[fhir.Resource]) -> set[Part]:
        shown = set()
        # One Observation of each code and category is enough to tell, and none is needed where the keys do.
        to_sort = [] if self._has_both_keys and key in ("vitals", "labs") else resources
        observations = {(r.code, r.category): r for r in to_sort if type(r) is fhir.Observation}
        for resource in (*observations.values(), *(r for r in resources if type(r) is not fhir.Observation)):
            if isinstance(resource, fhir.Patient):
                shown |= {parts.PATIENT} if self._patient in (resource.id, resource.full_url) else set()
            elif self._is_own(resource):
                part = self._part_of(resource)
                shown |= {part} if part else set()
        return shown

    def _part_of(self, resource: fhir.Resource) -> Part | None:
        if not isinstance(resource, fhir.Observation):
            return _PART_OF_KIND.get(type(resource))
        # A bedside glucose among the vital signs does not show that the laboratory's results were sent.
        if any(coding.code == "vital-signs" for category in resource.category for coding in category.coding):
            return parts.VITAL_SIGNS
        meanings = self._vocabulary.meanings(resource.code)
        return _PART_OF_MEASURE.get(meanings[0].measure.kind) if meanings else None

    def _is_own(self, resource: fhir.Resource) -> bool:
        """A subject that is no Patient's address, such as a `urn:uuid`, is left for the chart to match."""
        key = patient_key(resource.subject.reference) if isinstance(resource, fhir.Clinical) else None
        return key is None or key.id == self._patient


def _parts_searched_for(document: Document) -> set[Part]:
    """A Bundle's `self` link gives its search, which tells what an empty one is empty of."""
    path, _, query = (document.link("self") or "").partition("?")
    asked = parse_qs(query)
    if not path.endswith("/Observation") or "code" in asked:
        return set()
    categories = {token.rpartition("|")[2] for value in asked.get("category", ()) for token in value.split(",")}
    return {part for part in (parts.VITAL_SIGNS, parts.LABORATORY) if not categories or part.category in categories}


def _stands_alone(part: Part, has_observations: bool) -> bool:
    """A server that does not know the patient finds no results for them, and that must not pass for none."""
    return part is parts.PATIENT and has_observations
