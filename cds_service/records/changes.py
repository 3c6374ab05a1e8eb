"""Brings holdings up to date by asking only for what has changed.

One search asks what changed for many patients, and a second counts what did not. If that count is not the number that
we hold, something was deleted or committed late, and halving the list finds for whom.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from cds_service.fhir_client.client import FhirClient, Query, reported_gap
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.records import parts
from cds_service.records.parts import Part
from cds_service.records.record import Holding, by_identity, identity, later_of
from fhir_mappings import resources as fhir
from fhir_mappings.references import patient_key
from fhir_mappings.times import instant
from fhir_mappings.vocabulary import Vocabulary

OVERLAP_SECONDS = 420
"""HAPI dates a change from the start of its transaction, and its clock may be five minutes behind ours."""
MOST_PAGES_OF_CHANGES = 100
"""More changes than that are quicker read whole, newest first."""
_UNSETTLED = ("registered", "preliminary", "in-progress", "on-hold", "unknown")


class Update(NamedTuple):
    holding: Holding
    current: bool
    """The server's count agrees, so the holding is as a whole read would leave it."""


class _CannotAskError(FhirError):
    """The server ignores a parameter that this way of asking rests on."""


class Changes:
    def __init__(self, client: FhirClient, vocabulary: Vocabulary) -> None:
        self._client, self._vocabulary = client, vocabulary

    def can_ask(self, part: Part, patients: int) -> bool:
        searched_by_subject = part.way == "search" and part is not parts.RELATIVES
        return searched_by_subject and not self._client.refuses(_manner(part, patients))

    def catch_up(self, holdings: Sequence[Holding], now: int) -> dict[str, Update]:
        """By subject. The holdings are of one part and one anchor. Raises if the server cannot say."""
        try:
            return self._catch_up({holding.subject: holding for holding in holdings}, now)
        except FhirError as error:
            self._learn_from(error, holdings[0].part, len(holdings))
            raise

    def _learn_from(self, error: FhirError, part: Part, patients: int) -> None:
        if isinstance(error, _CannotAskError) or (isinstance(error, RefusedError) and error.status == 400):
            self._client.note_refusal(_manner(part, patients))

    def _catch_up(self, holdings: Mapping[str, Holding], now: int) -> dict[str, Update]:
        first = next(iter(holdings.values()))
        since = instant(min(holding.read_at for holding in holdings.values()) - OVERLAP_SECONDS)
        changed = self._search(first, list(holdings), {"_lastUpdated": f"ge{since}"})
        changed_of = _by_subject(changed, holdings)
        if any(not (resource.meta and resource.meta.last_updated) for resource in changed):
            raise _CannotAskError("the FHIR server does not date its changes")

        changed_names, changed_ids = {identity(resource) for resource in changed}, {r.id for r in changed}
        unchanged = {
            subject: [r for r in holding.resources if r.id not in changed_ids] if changed else holding.resources
            for subject, holding in holdings.items()
        }
        again, agreeing = {}, set()
        try:
            again = self._unsettled_again(first, unchanged)
            agreeing = self._agreeing(first, {subject: len(held) for subject, held in unchanged.items()}, since)
        except FhirError as error:  # the changes are still worth having: they may be alarming
            self._learn_from(error, first.part, len(holdings))

        updates = {}
        for subject, holding in holdings.items():
            kept = [later_of(r, again.get(identity(r), r)) for r in unchanged[subject]] if again else unchanged[subject]
            before = {r.id: r for r in holding.resources if r.id in changed_ids} if changed_of[subject] else {}
            changes = [later_of(before.get(resource.id), resource) for resource in changed_of[subject]]
            holding = replace(holding, resources=kept + changes)
            if holding.backlog:
                unconfirmed = holding.backlog.unconfirmed - changed_names
                holding = replace(holding, backlog=replace(holding.backlog, unconfirmed=unconfirmed))
            if subject in agreeing:
                holding = replace(holding, status="read", problem="", read_at=now)
            updates[subject] = Update(holding, subject in agreeing)
        return updates

    def _unsettled_again(self, like: Holding, held: Mapping[str, list[fhir.Resource]]) -> dict[str, fhir.Resource]:
        """An update in place may show long after its `lastUpdated`, and no count reveals it. So we ask by id."""
        resources: Iterable[fhir.Resource] = chain.from_iterable(held.values())
        if like.part is not parts.OLDER_RESULTS:  # a quick sieve, since there may be tens of thousands
            resources = [r for r in resources if getattr(r, "status", "") in _UNSETTLED]
        ids = [resource.id for resource in resources if self._is_unsettled(like.part, resource)]
        found = []
        for some in parts.comma_lists(ids, parts.IDS_PER_SEARCH):
            found += self._search(like, list(held), {"_id": some})
        return by_identity(found)

    def _is_unsettled(self, part: Part, resource: fhir.Resource) -> bool:
        if type(resource) is not fhir.Observation:
            return (
                isinstance(resource, fhir.MedicationAdministration | fhir.Procedure) and resource.status in _UNSETTLED
            )
        if resource.status in _UNSETTLED:
            # Only results are worth it: a monitor may call every vital sign preliminary.
            meanings = self._vocabulary.meanings(resource.code) or []
            return any(meaning.measure.kind in ("lab", "finding") for meaning in meanings)
        # Laboratories add an organism to a culture that they had called final.
        return part is parts.OLDER_RESULTS and resource.value_quantity is None

    def _agreeing(self, like: Holding, unchanged: Mapping[str, int], since: str) -> set[str]:
        """The subjects for whom the server counts as many unchanged resources as we hold."""
        subjects = list(unchanged)
        if self._count(like, subjects, since) == sum(unchanged.values()):
            return set(subjects)
        # Down to pairs only. A server that mishandles lists counts right for one patient, whose changes it left out.
        if len(subjects) < 4:
            return set()
        halves = subjects[: len(subjects) // 2], subjects[len(subjects) // 2 :]
        return set().union(*(self._agreeing(like, {s: unchanged[s] for s in half}, since) for half in halves))

    def _count(self, like: Holding, subjects: Sequence[str], before: str) -> int:
        total = 0
        for query in self._queries(like, subjects, {"_lastUpdated": f"lt{before}", "_summary": "count"}):
            page = self._client.first_page(like.part.kind, query)
            if gap := reported_gap(page):
                raise FhirError(gap)
            if page.total is None:
                raise _CannotAskError("the FHIR server does not count")
            total += page.total
        return total

    def _search(self, like: Holding, subjects: Sequence[str], also: Query) -> list[fhir.Resource]:
        resources = []
        for query in self._queries(like, subjects, also):
            found = self._client.search(like.part.kind, query, stop=lambda _, pages: pages >= MOST_PAGES_OF_CHANGES)
            if found.gap:
                raise FhirError(found.gap)
            resources += found.resources
        return list(by_identity(resources).values())

    def _queries(self, like: Holding, subjects: Sequence[str], also: Query) -> list[Query]:
        return [query | also for query in parts.queries(like.part, subjects, like.anchor, self._vocabulary)]


def _manner(part: Part, patients: int) -> str:
    return f"changes to {part.kind} for {'one patient' if patients == 1 else 'several'}"


def _by_subject(resources: Sequence[fhir.Resource], asked: Mapping[str, Holding]) -> dict[str, list[fhir.Resource]]:
    by_subject = defaultdict(list)
    for resource in resources:
        key = patient_key(resource.subject.reference if isinstance(resource, fhir.Clinical) else resource.name)
        if key is None or key.id not in asked:
            raise FhirError("the FHIR server sent a change that is about none of the patients asked for")
        by_subject[key.id].append(resource)
    return by_subject
