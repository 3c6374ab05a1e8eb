"""The work between hooks: rounds, pages and tidying. Any number may run; the one that holds the lease leads rounds."""

import gc
import logging
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from sqlalchemy.exc import SQLAlchemyError

from cds_service.service import Service
from cds_service.troubles import watch_the_watch
from cds_service.watch.pager import send_pages
from cds_service.watch.round import Spread, in_threads, run_round
from cds_service.watch.tidying import tidy

log = logging.getLogger(__name__)


class _Every(BaseTrigger):  # type: ignore[misc]  # APScheduler publishes no types
    """APScheduler's own interval lists every run that was missed, which after a leap of the clock is millions."""

    def __init__(self, seconds: float) -> None:
        self.interval = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + self.interval


class Scheduler:
    def __init__(self, service: Service, round_seconds: float) -> None:
        self._service, self._round_seconds, self._name = service, round_seconds, uuid.uuid4().hex
        self._leading, self._next_round = False, 0.0
        self._spread: Spread = in_threads
        # By default APScheduler drops a run that starts a second late.
        self._clock = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})

    def start(self) -> None:
        service = self._service
        self._every(1, partial(send_pages, service))
        self._every(3600, partial(tidy, service))
        if service.fhir:
            if service.store.database.is_postgresql:
                from cds_service.watch import jobs  # needs the postgresql extra

                jobs.prepare(service)
                self._spread = jobs.as_jobs
                threading.Thread(target=jobs.work_for_ever, args=(service,), daemon=True).start()
            self._every(2, self._keep_lease)
            self._every(0.25, self._round_if_due)
            self._every(min(self._round_seconds, 60), partial(watch_the_watch, service, service.now()))
        self._clock.start()

    def stop(self, *, wait: bool) -> None:
        self._clock.shutdown(wait)
        with suppress(SQLAlchemyError):
            self._service.store.rounds.lead(self._name, seconds=0)

    def follow_the_clock(self) -> None:
        """APScheduler waits for a time of day, so a clock that is put back would halt everything for as long."""
        now = datetime.now(UTC)
        for job in self._clock.get_jobs():
            if job.next_run_time > now + job.trigger.interval + timedelta(seconds=1):
                job.modify(next_run_time=now)

    def _every(self, seconds: float, job: Callable[[], object]) -> None:
        self._clock.add_job(job, _Every(seconds), next_run_time=datetime.now(UTC))

    def _keep_lease(self) -> None:
        was_leading, leading = self._leading, False
        try:
            leading = self._service.store.rounds.lead(self._name)
        finally:
            if leading and not was_leading:
                log.info("this process now leads the rounds")
                self._next_round = 0
            self._leading = leading

    def _round_if_due(self) -> None:
        if self._leading and time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + self._round_seconds
            run_round(self._service, self._spread)


def work(service: Service, *, for_parent: bool) -> None:
    """Until told to stop or, `for_parent`, until standard input ends with the parent."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    def outlive_no_parent() -> None:
        sys.stdin.read()
        stopping.set()

    if for_parent:
        threading.Thread(target=outlive_no_parent, daemon=True).start()
    gc.freeze()  # a round makes many objects, and no collection need walk through the libraries and models
    scheduler = Scheduler(service, service.settings.round_seconds)
    scheduler.start()
    while not stopping.wait(2):
        scheduler.follow_the_clock()
    scheduler.stop(wait=False)
    os._exit(0)  # every step of a round is a transaction, so there is nothing to wait for
