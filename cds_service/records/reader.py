"""Brings records up to date with the FHIR server. It never raises: a fault becomes the status of a part."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Literal

from msgspec.structs import replace

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, RefusedError, UnreachableError
from cds_service.fhir_client.transport import TOO_SLOW, deadline, time_to_deadline
from cds_service.records import lookups, parts
from cds_service.records.changes import Changes, Update
from cds_service.records.needs import Need, needs_of
from cds_service.records.offers import Offers
from cds_service.records.parts import Part
from cds_service.records.record import Holding, Record
from cds_service.records.searches import WholeSearch
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import HOUR

log = logging.getLogger(__name__)

Purpose = Literal["hook", "round", "backlog"]
"""A hook is in a hurry. A round sees everyone first, and then comes back to those with a backlog."""

SECONDS_FOR_ONE_RECORD = 120
SECONDS_FOR_A_FIRST_LOOK = 5
SECONDS_FOR_A_LONG_READ = 45
LONG_PART = 2000
"""Resources. Such a part is kept up to date by its changes even while it is being read whole."""
CLOCKS_DIFFER_BY_SECONDS = 60
OUTAGE_AFTER_PATIENTS = 6
TRIED_IN_AN_OUTAGE = 0.05
_EPIC_MERGED = "4107"


class RecordReader:
    """For one hook or one round. What it learns of the server from one patient spares the next."""

    def __init__(
        self,
        client: FhirClient,
        vocabulary: Vocabulary,
        offers: Offers,
        threads: Executor,
        clock: Callable[[], int],
        full_read_hours: int,
    ) -> None:
        self.client, self.offers = client, offers
        self._vocabulary, self._threads, self._clock = vocabulary, threads, clock
        self._full_read_hours = full_read_hours
        self._changes = Changes(client, vocabulary)
        self._refused: set[str] = set()
        self._unreached: dict[str, list[str]] = defaultdict(list)
        """For each part, why it could not be reached for each of the last patients in a row."""

    def refresh(self, records: list[Record], purpose: Purpose) -> Iterator[Record]:
        """Yields each record as soon as it is done, and takes it out of `records`, so that it can be let go."""
        current = self._catch_up_together(records) if len(records) > 1 else {}
        while records:
            record = records.pop(0)
            with deadline(SECONDS_FOR_ONE_RECORD):
                self._complete(record, current.get(record.patient, set()), purpose)
            yield record

    def _catch_up_together(self, records: Sequence[Record]) -> dict[str, set[str]]:
        """For each patient, the keys of the holdings that a search for many patients has brought up to date."""
        now = self._clock()
        alike: dict[tuple[str, int], dict[str, Record]] = defaultdict(dict)
        for record in records:
            for held in record.holdings.values():
                if held.status == "read" and self._can_catch_up(held, now) and not self._is_due(held, now):
                    alike[held.part_name, held.anchor].setdefault(held.subject, record)

        current, doubted = defaultdict[str, set[str]](set), set[str]()
        for (name, _), owners in alike.items():
            part = parts.PARTS[name]
            if len(owners) == 1 or not self._changes.can_ask(part, len(owners)) or self._outage(part):
                continue
            try:
                with deadline(SECONDS_FOR_ONE_RECORD):
                    updates = self._changes.catch_up([r.holding(part, subject) for subject, r in owners.items()], now)
            except UnreachableError:
                break
            except FhirError:
                continue
            for subject, record in owners.items():
                if updates[subject].current:
                    record.holdings[updates[subject].holding.key] = updates[subject].holding
                    current[record.patient].add(updates[subject].holding.key)
                else:
                    doubted.add(record.patient)
        # A list of patients that the server got wrong for one part may be as wrong, unseen, for an empty one.
        return {patient: keys for patient, keys in current.items() if patient not in doubted}

    def _complete(self, record: Record, current: set[str], purpose: Purpose) -> None:
        """In waves, each of all the parts that are known to be needed, since one part points to the next."""
        now, met = self._clock(), set[Need]()
        while True:
            needs = needs_of(record, now)
            wave = {n: record.holding(n.part, n.subject) for n in needs if n not in met and n.key not in current}
            if not wave:
                break
            met.update(wave)
            jobs = {
                need: self._threads.submit(copy_context().run, self._read, need, held, now, purpose)
                for need, held in wave.items()
            }
            wait(jobs.values(), time_to_deadline() + 0.2)
            record.holdings |= {need.key: self._outcome(jobs[need], need, held, now) for need, held in wave.items()}
        record.holdings = {need.key: record.holdings[need.key] for need in needs}
        if not self.client.has_hook_token:  # what a user may not see, the watch still keeps up to date
            _drop_what_cannot_be_kept_current(record)

    def _outcome(self, job: Future[Holding], need: Need, held: Holding, now: int) -> Holding:
        try:
            if not job.done():
                job.cancel()
                raise UnreachableError(TOO_SLOW)
            holding = job.result()
        except UnreachableError as error:
            self._unreached[need.part.name].append(str(error))
            holding = held.failed(error)
        except RefusedError as refusal:
            holding = self._after_refusal(need, held, refusal, now)
        except FhirError as error:
            holding = held.failed(error)
        except Exception:
            log.exception("the part '%s' of a record could not be read", need.part.name)
            return held.failed("a fault in the service")
        else:
            self._unreached.pop(need.part.name, None)
            answered = holding.status == "read" and need.part is not parts.UNDATED
            if answered or len(holding.resources) > len(held.resources):
                self.offers.note_given(need.part)
        if holding.status == "failed":
            log.warning("the part '%s' of a record could not be read: %s", need.part.name, holding.problem)
        return holding

    def _after_refusal(self, need: Need, held: Holding, refusal: RefusedError, now: int) -> Holding:
        if need.of_merged_record and (refusal.status in (404, 410) or _EPIC_MERGED in refusal.codes):
            return replace(held, status="read", problem="", read_at=0)  # the server has moved them to the survivor
        if self.offers.is_failure(need.part, refusal, now):
            return replace(held.failed(refusal), refused=held.refused or refusal.status != 401)
        if self.client.has_hook_token and held.status == "failed" and held.problem:
            return held  # the watch could not read it either
        self._refused.add(need.part.name)
        return replace(held, status="not offered", problem=str(refusal), read_at=0, backlog=None, refused=True)

    def _read(self, need: Need, held: Holding, now: int, purpose: Purpose) -> Holding:
        part = need.part
        if held.status == "not offered" and part.name in self._refused and not self.offers.was_given_now(part):
            return held
        # In an outage, waiting for each patient in turn would keep all of them from turning `unknown`.
        if (outage := self._outage(part)) and random.random() > TRIED_IN_AN_OUTAGE:
            raise UnreachableError(outage)
        if part is parts.PATIENT:
            patient = lookups.read_patient(self.client, need.subject)
            if patient is None and not need.of_merged_record:
                raise FhirError("the FHIR server has no such patient")
            return Holding(part.name, need.subject, "read", "", [patient] if patient else [], now - now % HOUR, now)
        if part.way == "read":
            afresh = not held.anchor or (purpose != "hook" and self._is_due(held, now))
            return lookups.read_named(self.client, need, held, now, afresh=afresh)
        if part.way == "link":
            return lookups.read_linked(self.client, need, held)
        if part is parts.UNDATED and not self.offers.was_ever_given(part):
            return self._try_undated(held, now, purpose)
        return self._search(held, now, purpose)

    def _try_undated(self, held: Holding, now: int, purpose: Purpose) -> Holding:
        """Few servers take `:missing`, and few have undated results. Until one has given some, a fault is no gap."""
        if not self.client.refuses(held.part_name):
            with suppress(FhirError):
                if (found := self._search(held, now, purpose)).status == "read":
                    return found
            self.client.note_refusal(held.part_name)
        return Holding(held.part_name, held.subject, "read")

    def _search(self, held: Holding, now: int, purpose: Purpose) -> Holding:
        """By its changes where that is enough, and otherwise whole."""
        due = purpose != "hook" and self._is_due(held, now)
        is_long = len(held.resources) > LONG_PART or held.backlog is not None
        update = self._catch_up_alone(held, now) if is_long or (held.part.large and not due) else None
        if update is None:
            return self._search_whole(held, now, _seconds_allowed(purpose, held))
        if update.current and not due:
            return replace(update.holding, backlog=None)
        # A part that is current keeps no one waiting: in a round, its whole read is left for the backlog.
        seconds = 0 if update.current and purpose == "round" else _seconds_allowed(purpose, held)
        try:
            whole = self._search_whole(update.holding, now, seconds)
        except FhirError as error:
            return update.holding.failed(error)  # with the changes that did come
        return replace(whole, status="read", problem="") if update.current and whole.backlog else whole

    def _search_whole(self, held: Holding, now: int, seconds_allowed: float) -> Holding:
        return WholeSearch(self.client, self._vocabulary, held, now).read(seconds_allowed)

    def _catch_up_alone(self, held: Holding, now: int) -> Update | None:
        if not (self._can_catch_up(held, now) and self._changes.can_ask(held.part, 1)):
            return None
        try:
            return self._changes.catch_up([held], now)[held.subject]
        except UnreachableError:
            raise
        except FhirError:
            return None

    def _can_catch_up(self, held: Holding, now: int) -> bool:
        """A time of reading that is still to come is from a clock that ran ahead, and would hide every change."""
        return self._full_read_hours > 0 and 0 < held.read_at <= now + CLOCKS_DIFFER_BY_SECONDS

    def _is_due(self, held: Holding, now: int) -> bool:
        """For a whole read."""
        return not now - self._full_read_hours * HOUR < held.anchor <= now + CLOCKS_DIFFER_BY_SECONDS

    def _outage(self, part: Part) -> str | None:
        reasons = self._unreached.get(part.name, [])
        return reasons[-1] if len(reasons) >= OUTAGE_AFTER_PATIENTS else None


def _seconds_allowed(purpose: Purpose, held: Holding) -> float:
    """For the older stretches of a long part."""
    if purpose == "hook":
        return 0.8 * time_to_deadline()
    return SECONDS_FOR_A_FIRST_LOOK if purpose == "round" and not held.resources else SECONDS_FOR_A_LONG_READ


def _drop_what_cannot_be_kept_current(record: Record) -> None:
    """What was held of a part that is no longer offered would stand for ever, corrected or not."""
    for key, held in record.holdings.items():
        if held.status != "not offered" or not held.resources:
            continue
        by_category = [record.holding(part, held.subject).status for part in (parts.VITAL_SIGNS, parts.LABORATORY)]
        if held.part is not parts.OBSERVATIONS or by_category == ["read", "read"]:
            record.holdings[key] = replace(held, resources=[])


def without_a_server(record: Record, why: str, now: int) -> None:
    """With no one to ask, no part is offered."""
    while wave := [need for need in needs_of(record, now) if need.key not in record.holdings]:
        record.holdings |= {need.key: Holding(need.part.name, need.subject, "not offered", why) for need in wave}
