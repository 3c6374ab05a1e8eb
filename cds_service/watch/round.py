"""One round: find who is watched, have every one of them assessed, and say how it went."""

import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from cds_service import troubles
from cds_service.records.reader import Purpose
from cds_service.service import Service
from cds_service.watch.batch import paced_client, run_batch
from cds_service.watch.enrolment import Enrolment, enrol

log = logging.getLogger(__name__)

BATCH = 50
"""Patients to a search. Fifty of the longest ids that FHIR allows keep a URL under 4 KB."""
BATCHES_AT_ONCE = 3
BACKLOGS_AT_ONCE = 2
SHARE_FOR_BACKLOGS = 0.7
"""Of `round_seconds`. Later than that, no more are taken up, so that the next round starts on time."""

Spread = Callable[[Service, str, Purpose, Sequence[list[str]]], None]
"""Has `run_batch` called for each batch of a round, and returns when all are done."""


class Tally(NamedTuple):
    assessed: int
    incomplete: int
    """Assessed on a record with a gap, or not reached."""
    unwritten: int
    good: bool
    """The roster was whole, and so were most patients' records."""
    problem: str | None


def in_threads(service: Service, round_id: str, purpose: Purpose, batches: Sequence[list[str]]) -> None:
    with ThreadPoolExecutor(BATCHES_AT_ONCE) as threads:
        list(threads.map(partial(run_batch, service, round_id, purpose), batches))


def run_round(service: Service, spread: Spread = in_threads) -> Tally:
    began, started, round_id = time.monotonic(), service.now(), uuid.uuid4().hex
    enrolment = enrol(service, paced_client(service))
    ids = sorted(service.store.patients.roster())
    spread(service, round_id, "round", [ids[start : start + BATCH] for start in range(0, len(ids), BATCH)])
    _work_off_backlogs(service, round_id, spread, until=began + SHARE_FOR_BACKLOGS * service.settings.round_seconds)
    tally = _finish(service, enrolment, started)
    log.log(logging.INFO if tally.good else logging.WARNING, "round of %.1f s: %s", time.monotonic() - began, tally)
    return tally


def _work_off_backlogs(service: Service, round_id: str, spread: Spread, until: float) -> None:
    """In turns. Every round gives at least one, however late it is."""
    queue = deque(service.store.copies.with_backlog())
    while queue:
        turn = [queue.popleft() for _ in range(min(BACKLOGS_AT_ONCE, len(queue)))]
        spread(service, round_id, "backlog", [[patient] for patient in turn])
        if time.monotonic() > until:
            return
        queue.extend(set(turn) & set(service.store.copies.with_backlog()))


def _finish(service: Service, enrolment: Enrolment, started: int) -> Tally:
    settings, store, now = service.settings, service.store, service.now()
    listed, rostered = store.patients.listed(), len(store.patients.roster())
    assessments = [patient.listing.assessment for patient in listed]
    gaps = [assessment.gaps[0] for assessment in assessments if assessment.gaps]
    not_reached = sum(a.at.timestamp() < started for a in assessments if not a.gaps) + max(rostered - len(listed), 0)
    gaps += ["a batch was not finished"] * not_reached
    unwritten = sum(p.written_tier != p.listing.assessment.tier for p in listed) if service.writes_back else 0

    # An empty unit is no fault, but a watch that is empty for a known reason is.
    roster_fault = enrolment.gap or (None if rostered else enrolment.warning)
    if roster_fault:
        problem: str | None = f"the roster is incomplete: {roster_fault}"
    else:
        problem = "a RiskAssessment was not written" if unwritten else next(iter(gaps), None)
    good = not roster_fault and len(gaps) <= rostered / 2
    store.rounds.finish(now, Counter((a.cohort or "", a.tier) for a in assessments), good=good)

    # A roster with a gap spoils the round, and rounds that stay spoilt are reported as having stopped.
    if enrolment.warning:
        troubles.report(service, "roster", f"Sepsis monitoring may be leaving patients out: {enrolment.warning}.")
    elif not enrolment.gap:
        troubles.report(service, "roster", None)
    if not enrolment.gap:
        empty = not rostered and settings.roster != "hooks"
        troubles.report(
            service, "empty_watch", troubles.EMPTY_WATCH if empty else None, page_after=settings.stale_after_seconds
        )
    return Tally(len(listed), len(gaps), unwritten, good, problem)
