"""Has the monitor look at some of a round's patients. A batch may run late, twice, or on another machine."""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

from sqlalchemy.exc import DataError

from cds_service import alerts
from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError
from cds_service.fhir_client.transport import deadline
from cds_service.monitor import Look, Monitor
from cds_service.records.lookups import MOST_MERGES, replaced_by_any_of, survivor_of
from cds_service.records.needs import is_unmerged, replaced_by
from cds_service.records.reader import Purpose, RecordReader
from cds_service.records.record import Record
from cds_service.service import Service
from cds_service.store.patients import PatientRow
from cds_service.watch.write_back import write_back
from fhir_mappings.charts import merged_into
from models.chart.chart import Chart
from models.errors import InputError

log = logging.getLogger(__name__)

RESOURCES_AT_ONCE = 30_000
"""How much of a batch is in memory together: all of it with hourly vital signs, one patient with a monitor's."""
SAVE_EVERY_SECONDS = 5
SECONDS_TO_FIND_MERGES = 3
_fetchers = ThreadPoolExecutor(8, "round")


class Refreshed(NamedTuple):
    """What is left of a record once it has been read."""

    chart: Chart
    packed: bytes
    size: int
    has_backlog: bool
    is_whole: bool
    merged: list[str]


def paced_client(service: Service) -> FhirClient:
    if service.fhir is None:
        raise InputError("no FHIR server is set: give fhir_url, or SEPSIS_CDS_FHIR_URL")
    rate = service.settings.fhir_requests_per_second
    return service.fhir.paced(partial(service.store.rounds.wait_for_turn, rate)) if rate else service.fhir


def run_batch(service: Service, round_id: str, purpose: Purpose, ids: Sequence[str]) -> None:
    Batch(service, _reader(service, round_id), purpose).run(ids)


@lru_cache(2)
def _reader(service: Service, round_id: str) -> RecordReader:
    """One for each round, so that what a batch learns of the server spares the next."""
    return Monitor(service).reader(paced_client(service), _fetchers)


class Batch:
    def __init__(self, service: Service, reader: RecordReader, purpose: Purpose) -> None:
        self._service, self._monitor, self._reader = service, Monitor(service), reader
        self._purpose: Purpose = purpose
        self._survivors: set[str] = set()

    def run(self, ids: Sequence[str]) -> None:
        if self._purpose == "round":
            self._find_merges_into(ids)
        for group in self._groups(ids):
            self._look_at(group)
        for _ in range(MOST_MERGES):  # a look at a survivor may come upon another merge
            survivors, self._survivors = self._survivors, set()
            for survivor in sorted(survivors):
                self._look_at([survivor])

    def _find_merges_into(self, ids: Sequence[str]) -> None:
        """Of records that were never on the roster, such as an emergency registration."""
        with deadline(SECONDS_TO_FIND_MERGES):
            replaced = replaced_by_any_of(self._reader.client, ids)
            known = self._service.store.patients.merges([patient.id for patient in replaced]) if replaced else {}
            for patient in replaced:
                if patient.id not in known and (survivor := survivor_of(self._reader.client, patient)):
                    alerts.merge(self._service, patient.id, survivor)
                    self._survivors |= {survivor} - set(ids)

    def _groups(self, ids: Sequence[str]) -> Iterator[list[str]]:
        """Short records first. Otherwise in a new order each time, so that no one is always behind a failing one."""
        sizes = self._service.store.copies.sizes(ids)
        group, total = list[str](), 0
        for patient in sorted(random.sample(ids, len(ids)), key=lambda one: sizes.get(one, 0) > RESOURCES_AT_ONCE / 10):
            if group and total + sizes.get(patient, 0) > RESOURCES_AT_ONCE:
                yield group
                group, total = [], 0
            group.append(patient)
            total += sizes.get(patient, 0)
        yield group

    def _look_at(self, ids: Sequence[str]) -> None:
        """Saves as it goes, so that no alert waits for the slowest record."""
        began, save_at = self._monitor.now(), time.monotonic() + SAVE_EVERY_SECONDS
        waiting: list[Refreshed] = []
        for record in self._reader.refresh(self._monitor.stored_records(ids), self._purpose):
            if not self._follow_merges(record):
                waiting.append(self._refreshed(record))
            del record  # or it would stay in memory while the next is read
            if time.monotonic() > save_at or sum(one.size for one in waiting) > RESOURCES_AT_ONCE:
                self._save(waiting, began)
                waiting, save_at = [], time.monotonic() + SAVE_EVERY_SECONDS
        self._save(waiting, began)

    def _refreshed(self, record: Record) -> Refreshed:
        chart = self._monitor.chart(record, self._reader.client.bases)
        return Refreshed(chart, record.pack(), record.size, record.has_backlog, not record.gaps(), record.merged)

    def _follow_merges(self, record: Record) -> bool:
        """Returns whether the patient has gone on under another id."""
        if survivor := survivor_of(self._reader.client, record.patient_resource()):
            alerts.merge(self._service, record.patient, survivor)
            self._survivors.add(survivor)
            return True
        for former in record.merged:
            if is_unmerged(record, former):
                alerts.unmerge(self._service, former)
        own = record.patient_resource()
        for former in set(replaced_by(record, record.patient)) - {record.patient, *record.merged}:
            replaced = record.patient_resource(former)
            agrees = replaced and merged_into(replaced) in (None, record.patient) and not replaced_by(record, former)
            if agrees and own and merged_into(own) is None:
                alerts.merge(self._service, former, record.patient)
                self._survivors.add(record.patient)
        return False

    def _save(self, refreshed: Sequence[Refreshed], began: int) -> None:
        if not refreshed:
            return
        looks = self._monitor.assess([one.chart for one in refreshed], began)
        try:
            self._save_together(refreshed, looks)
        except DataError:  # the database will not take something of one patient's, which must not cost the others
            for one, look in zip(refreshed, looks, strict=True):
                try:
                    self._save_together([one], [look])
                except DataError:
                    log.exception("a patient's assessment could not be saved")

    def _save_together(self, refreshed: Sequence[Refreshed], looks: Sequence[Look]) -> None:
        service, store = self._service, self._service.store
        leaving, standing = [], []
        with self._monitor.locked(service.server, [look.assessment.patient for look in looks]) as (db, rows):
            merged = store.copies.merged_into(db, [row.id for row in rows])
            for row, look, one in zip(rows, looks, refreshed, strict=True):
                if set(merged[row.id]) - set(one.merged):  # whoever merged a record into this one looks at it again
                    continue
                if row.rostered_by is None:  # they left while this batch was waiting or under way
                    continue
                if self._has_left(row, one):
                    leaving.append(row.id)
                    continue
                row.watched = True
                store.copies.save(db, row.key, one.packed, one.size, has_backlog=one.has_backlog)
                if self._monitor.save(db, row, look) == "stands":
                    standing.append((row, look))
            store.copies.save_offers(db, self._reader.offers.news())
        for patient in leaving:
            alerts.end_watch(service, service.server, patient, "left")
        if service.writes_back:
            for row, look in standing:
                self._write_back(row, look)

    def _has_left(self, row: PatientRow, refreshed: Refreshed) -> bool:
        chart, roster, now = refreshed.chart, self._service.settings.roster, self._monitor.now()
        if chart.patient.died is not None and chart.patient.died <= now:
            return True
        if roster == "encounters" or not refreshed.is_whole:  # that roster sees to discharges itself
            return False
        times = chart.readings["time"]
        last_sign = max(int(times[times <= now].max(initial=0)), row.seen_at or 0)
        if any(spell.end > now for spell in chart.spells):
            return False
        discharged = max((spell.end for spell in chart.spells), default=None)
        if discharged is None and roster != "hooks":
            # A member who left long ago has nothing in view any more, not even their discharge.
            return not row.watched and row.listing is not None and not len(times)
        if discharged is None:
            return alerts.is_a_day_past(row, row.seen_at or 0, now)
        # Whoever was charted, or seen in a hook, after the last discharge is still about, for a day.
        return last_sign <= discharged or alerts.is_a_day_past(row, last_sign, now)

    def _write_back(self, row: PatientRow, look: Look) -> None:
        try:
            write_back(self._service, self._reader.client, row, look.assessment)
        except FhirError as error:
            log.warning("a RiskAssessment was not written: %s", error)
