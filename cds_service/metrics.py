"""Prometheus metrics. Counters are summed over a machine's processes; the rest is read from the shared store."""

import os
from collections import Counter as Tally
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError

from cds_service.store import Store
from cds_service.store.troubles import TroubleKind
from models.assessment import TIERS

HOOK_SECONDS = Histogram("sepsis_cds_hook_seconds", "Time to answer a hook.", ["service", "status"])
FHIR_ERRORS = Counter("sepsis_cds_fhir_errors", "Requests to the FHIR server that failed after their retries.")
AUDIT_GAPS = Counter("sepsis_cds_audit_gaps", "Cards given without being recorded, because the store was down.")
PAGE_FAILURES = Counter("sepsis_cds_page_failures", "Attempts to send a page that failed.")


class FromStore(Collector):
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._clock = store, clock

    def collect(self) -> Iterator[Metric]:
        found: list[Metric] = []
        with suppress(SQLAlchemyError):
            found = list(self._gauges())
        yield GaugeMetricFamily("sepsis_cds_store_up", "Whether the database answers.", bool(found))
        yield from found

    def _gauges(self) -> Iterator[Metric]:
        now = int(self._clock())
        good_at, listed = self._store.rounds.last_good(now), self._store.patients.listed()
        tiers = Tally(patient.listing.assessment.tier for patient in listed)
        yield (by_tier := GaugeMetricFamily("sepsis_cds_patients", "Watched patients.", labels=["tier"]))
        for tier in TIERS:
            by_tier.add_metric([tier], tiers[tier])
        troubles = self._store.troubles.current()
        yield (by_kind := GaugeMetricFamily("sepsis_cds_trouble", "What is wrong with the watch.", labels=["kind"]))
        for kind in get_args(TroubleKind):
            by_kind.add_metric([kind], kind in troubles)
        for name, meaning, value in (
            ("round_age_seconds", "Since the last good round.", now - good_at if good_at else float("inf")),
            ("skipped_inputs", "In the latest assessments.", sum(patient.listing.skipped for patient in listed)),
            ("unanswered_alerts", "Among watched patients.", sum(bool(p.alert.ringing_episode) for p in listed)),
            ("outbox_depth", "Pages that are due and not yet sent.", self._store.outbox.depth(now)),
        ):
            yield GaugeMetricFamily(f"sepsis_cds_{name}", meaning, value)


def exposition(from_store: FromStore) -> bytes:
    counted, stored = REGISTRY, CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(counted := CollectorRegistry())  # type: ignore[no-untyped-call]
    stored.register(from_store)
    return generate_latest(counted) + generate_latest(stored)
