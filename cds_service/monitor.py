"""The one path from a record to a saved assessment: refresh, assess, advance the episode, save."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection

from cds_service import alerts
from cds_service.fhir_client.client import FhirClient
from cds_service.records.needs import former_ids
from cds_service.records.offers import Offers
from cds_service.records.reader import RecordReader
from cds_service.records.record import Record
from cds_service.service import Service
from cds_service.store.database import WAIT_SECONDS
from cds_service.store.listing import VITAL_MEASURES, Listing
from cds_service.store.patients import PatientRow, key_of
from fhir_mappings.charts import to_chart
from models.assess import assess
from models.assessment import TIERS, Assessment
from models.chart.chart import Chart, Patient
from models.chart.measures import INDEX
from models.chart.readings import READING

log = logging.getLogger(__name__)

Saved = Literal["stands", "overtaken", "passed over"]
"""What became of an assessment."""

FAULT = "a fault in the service kept the record from being read"
_IS_VITAL = np.isin(np.arange(len(INDEX)), [INDEX[name] for name in VITAL_MEASURES])


class Look(NamedTuple):
    """One patient, read and assessed."""

    chart: Chart
    assessment: Assessment
    began: int
    """Before anything was read."""

    @property
    def is_faulty(self) -> bool:
        return FAULT in self.assessment.gaps


class Monitor:
    def __init__(self, service: Service, clock: Callable[[], datetime] | None = None) -> None:
        self._service, self._store, self._clock = service, service.store, clock or service.clock

    def now(self) -> int:
        return int(self._clock().timestamp())

    def reader(self, client: FhirClient, threads: Executor) -> RecordReader:
        service = self._service
        offers = Offers(self._store.copies.offers(), hook_token=client.has_hook_token)
        return RecordReader(client, service.vocabulary, offers, threads, self.now, service.settings.full_read_hours)

    def stored_records(self, ids: Sequence[str]) -> list[Record]:
        """Empty for a patient who has no stored copy."""
        return [Record.unpack(*copy) for copy in self._store.copies.load(ids)]

    def chart(self, record: Record, bases: Sequence[str]) -> Chart:
        """`bases` are the addresses that the patient's resources may bear."""
        try:
            return to_chart(
                record.patient,
                record.resources(),
                self._service.vocabulary,
                bases=bases,
                gaps=record.gaps(),
                not_offered=record.not_offered(),
                former_ids=former_ids(record),
            )
        except Exception:
            log.exception("a patient's record could not be read")
            return unread_chart(record.patient, FAULT)

    def assess(self, charts: Sequence[Chart], began: int) -> list[Look]:
        """A patient on whom the models fail is `unknown`, and costs the others nothing."""
        try:
            assessments = assess(charts, self._clock(), self._service.cohorts)
        except Exception:
            if len(charts) > 1:
                return [look for chart in charts for look in self.assess([chart], began)]
            log.exception("a patient could not be assessed")
            unknown = Assessment(
                patient=charts[0].patient.id,
                at=self._clock(),
                tier="unknown",
                reason=FAULT,
                gaps=[FAULT],
                policy=self._service.cohorts[0].policy,
            )
            assessments = [unknown]
        return [Look(chart, assessment, began) for chart, assessment in zip(charts, assessments, strict=True)]

    @contextmanager
    def locked(
        self, server: str, ids: Sequence[str], wait: float = WAIT_SECONDS
    ) -> Iterator[tuple[Connection, list[PatientRow]]]:
        """One transaction, in which no one else changes these patients."""
        with self._store.database.writing(*(key_of(server, patient) for patient in ids), wait=wait) as db:
            yield db, self._store.patients.load(db, server, ids)

    def save(self, db: Connection, row: PatientRow, look: Look, *, by_hook: bool = False) -> Saved:
        """Advances the episode and saves `row`."""
        assessment, patients = look.assessment, self._store.patients
        row.born = look.chart.patient.born or row.born
        if _is_overtaken(row, look, self.now()):
            patients.save(db, row)
            return "overtaken"
        alerts.advance(self._service, db, row, assessment)
        if by_hook and _says_less(row, assessment):
            patients.save(db, row)
            return "passed over"
        row.assessed_at = int(assessment.at.timestamp())
        row.listing = Listing.of(assessment, _charted_since(look.chart), row.listing)
        patients.save(db, row, assessment)
        return "stands"


def unread_chart(patient: str, why: str) -> Chart:
    return Chart(Patient(patient), np.empty(0, READING), gaps=[why])


def _is_overtaken(row: PatientRow, look: Look, now: int) -> bool:
    """Another look ended while this one was under way. Either may have read more, so the higher tier stands.

    A `low` holds nothing back, since this look may have met something that it could not read. Nor does an assessment
    dated in the future, which is from a clock that ran ahead.
    """
    meanwhile = row.assessed_at is not None and look.began < row.assessed_at <= now
    was_low = row.listing is not None and row.listing.assessment.tier == "low"
    return meanwhile and _is_lower(look.assessment, row) and not was_low


def _says_less(row: PatientRow, assessment: Assessment) -> bool:
    """A hook that could not read the whole record takes nothing from the board, unless all it shows is an old `low`."""
    if not (assessment.gaps and row.listing and _is_lower(assessment, row)):
        return False
    return row.watched or row.listing.assessment.tier != "low"


def _is_lower(assessment: Assessment, row: PatientRow) -> bool:
    return row.listing is not None and TIERS.index(assessment.tier) < TIERS.index(row.listing.assessment.tier)


def _charted_since(chart: Chart) -> int | None:
    times = chart.readings["time"][_IS_VITAL[chart.readings["measure"]]]
    return int(times.min()) if len(times) else None
