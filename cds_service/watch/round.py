"""One round: find who is watched, bring their records up to date, assess every one of them, and keep the result."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError
from cds_service.service import Service
from cds_service.store.patients import Watched
from cds_service.watch.mirror import Mirror, Record
from cds_service.watch.roster import Roster, read_roster
from cds_service.watch.write_back import write_back
from fhir_mappings import resources as fhir
from fhir_mappings.charts import merged_into, to_chart
from models.assess import assess
from models.assessment import Assessment
from models.chart.chart import Chart, Patient
from models.chart.measures import DAY
from models.chart.readings import READING
from models.errors import InputError

log = logging.getLogger(__name__)

BATCH = 50
"""Patients to a search. Fifty of the longest ids that FHIR allows keep a URL under 4 KB."""
THREADS = 3
MOST_MERGES = 3

Spread = Callable[[Service, str, Sequence[list[str]]], None]
"""Has `run_batch` called for each batch of a round, and returns when all are done."""


class Tally(NamedTuple):
    assessed: int
    incomplete: int
    """Assessed on a record with a gap, or not reached."""
    unwritten: int
    good: bool
    """The roster was whole, and so were most patients' records."""
    problem: str | None


def in_threads(service: Service, round_id: str, batches: Sequence[list[str]]) -> None:
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(partial(run_batch, service, round_id), batches))


def run_round(service: Service, spread: Spread = in_threads) -> Tally:
    settings, patients, began = service.settings, service.store.patients, time.monotonic()
    client, started, watched = _paced_client(service), service.now(), patients.watched_ids()
    roster = Roster(watched) if settings.roster == "hooks" else read_roster(client, settings, started, watched)
    ids = sorted({*roster.patients, *watched}) if roster.gap else roster.patients
    staying, merges = set(ids), patients.merges()
    for _ in range(MOST_MERGES):
        staying |= {merges[old] for old in staying & set(merges)}
    patients.end_watch(set(watched) - staying, started)
    spread(service, uuid.uuid4().hex, [ids[start : start + BATCH] for start in range(0, len(ids), BATCH)])

    listed = patients.listed()
    assessments = [patient.listing.assessment for patient in listed]
    gaps = [(a.gaps or ["a batch was not finished"])[0] for a in assessments if a.gaps or a.at.timestamp() < started]
    unwritten = sum(p.written_tier != p.listing.assessment.tier for p in listed) if service.writes_back else 0
    problems = (
        [f"the roster is incomplete: {roster.gap}"] * bool(roster.gap)
        + ["a RiskAssessment was not written"] * unwritten
        + gaps
    )
    tally = Tally(
        len(listed), len(gaps), unwritten, not roster.gap and len(gaps) <= len(listed) / 2, next(iter(problems), None)
    )
    service.store.rounds.finish(service.now(), Counter((a.cohort or "", a.tier) for a in assessments), good=tally.good)
    log.log(logging.INFO if tally.good else logging.WARNING, "round of %.1f s: %s", time.monotonic() - began, tally)
    return tally


def run_batch(service: Service, round_id: str, ids: Sequence[str], merges: int = 0) -> None:
    """It may run late, twice, or on another machine. Its result is dated from before it read anything."""
    patients, at = service.store.patients, service.clock()
    now, rows = int(at.timestamp()), patients.load(ids)
    records = {row.id: Record.unpack(row.record) for row in rows}
    _mirror(service, round_id).refresh(records, now)

    charts = {patient: _chart(service, patient, record) for patient, record in records.items()}
    survivors = {patient: survivor for patient, record in records.items() if (survivor := _survivor(record))}
    leaving = {row.id for row in rows if row.id in survivors or _has_left(service, row, charts[row.id], now)}
    staying = [row for row in rows if row.id not in leaving]
    assessments = _assess(service, [charts[row.id] for row in staying], at)
    saved = patients.save_round(assessments, {row.id: records[row.id].pack() for row in staying})
    patients.end_watch(leaving, now, survivors)

    for row, (assessment, _) in zip(staying, saved, strict=True):
        try:
            if assessment and service.writes_back:
                write_back(service, _paced_client(service), row, assessment)
        except FhirError as error:
            log.warning("a RiskAssessment was not written: %s", error)
    if (moved := sorted(set(survivors.values()) - set(ids))) and merges < MOST_MERGES:
        run_batch(service, round_id, moved, merges + 1)


def _paced_client(service: Service) -> FhirClient:
    if service.fhir is None:
        raise InputError("no FHIR server is set: give fhir_url, or SEPSIS_CDS_FHIR_URL")
    rate = service.settings.fhir_requests_per_second
    return service.fhir.paced(partial(service.store.rounds.wait_for_turn, rate)) if rate else service.fhir


@lru_cache(2)
def _mirror(service: Service, round_id: str) -> Mirror:
    """One for each round, so that what a batch learns of the server spares the next."""
    return Mirror(_paced_client(service), service.vocabulary, service.settings.full_read_hours)


def _chart(service: Service, patient: str, record: Record) -> Chart:
    assert service.fhir
    try:
        return to_chart(patient, record.resources(), service.vocabulary, bases=service.fhir.bases, gaps=record.gaps)
    except Exception:
        log.exception("a patient's record could not be read")
        return _faulty(patient)


def _assess(service: Service, charts: Sequence[Chart], at: datetime) -> list[Assessment]:
    try:
        return assess(charts, at, service.cohorts)
    except Exception:
        if len(charts) > 1:
            return [assessment for chart in charts for assessment in _assess(service, [chart], at)]
        log.exception("a patient could not be assessed")
        return assess([_faulty(charts[0].patient.id)], at, service.cohorts)


def _faulty(patient: str) -> Chart:
    return Chart(
        Patient(patient), np.empty(0, READING), gaps=["a fault in the service kept the record from being read"]
    )


def _survivor(record: Record) -> str | None:
    return next((merged_into(r) for r in record.parts.get("patient", ()) if isinstance(r, fhir.Patient)), None)


def _has_left(service: Service, row: Watched, chart: Chart, now: int) -> bool:
    if chart.patient.died is not None and chart.patient.died <= now:
        return True
    if service.settings.roster == "encounters" or chart.gaps or any(stay.end > now for stay in chart.stays):
        return False
    # Whoever was charted, or seen in a hook, after the last discharge is still about. So for a day is anyone with none.
    discharged = max((stay.end for stay in chart.stays), default=None)
    last_sign = max(int(chart.readings["time"][chart.readings["time"] <= now].max(initial=0)), row.seen_at or 0)
    if discharged is None:
        return service.settings.roster == "hooks" and now - (row.seen_at or 0) > DAY
    return last_sign <= discharged or now - last_sign > DAY
