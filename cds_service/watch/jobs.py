"""On PostgreSQL a round's batches are Procrastinate jobs, which any process on any machine may take."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Sequence
from typing import Any

import procrastinate
from procrastinate.jobs import Status
from procrastinate.schema import SchemaManager
from sqlalchemy import text

from cds_service.records.reader import Purpose
from cds_service.service import Service
from cds_service.watch.batch import run_batch
from cds_service.watch.round import BATCHES_AT_ONCE

log = logging.getLogger(__name__)

# Jobs live for one round. With a schema for each version of the library, its tables never need migrating.
SCHEMA = f"jobs_{procrastinate.__version__.replace('.', '_')}"
STALLED_AFTER_SECONDS = 10
LONGEST_BATCH_SECONDS = 600


def prepare(service: Service) -> None:
    with service.store.database.writing("migration") as db:
        if not db.scalar(text("SELECT to_regnamespace(:name)"), {"name": SCHEMA}):
            db.exec_driver_sql(f"CREATE SCHEMA {SCHEMA}; SET LOCAL search_path TO {SCHEMA}")
            db.connection.cursor().execute(SchemaManager.get_schema())


def as_jobs(service: Service, round_id: str, purpose: Purpose, batches: Sequence[list[str]]) -> None:
    asyncio.run(_lead(service, round_id, purpose, batches))


def work_for_ever(service: Service) -> None:
    while True:
        try:
            asyncio.run(_work(service))
        except Exception:
            log.exception("the job queue failed, and will be opened again")
        time.sleep(2)


def _app(service: Service) -> procrastinate.App:
    address = service.store.database.url.set(drivername="postgresql").render_as_string(hide_password=False)
    options = {"options": f"-c search_path={SCHEMA}", "connect_timeout": 2}
    app = procrastinate.App(
        connector=procrastinate.PsycopgConnector(conninfo=address, kwargs=options, min_size=1, max_size=4, timeout=5)
    )

    @app.task(name="batch", queue=_queue(service))
    def batch(round_id: str, purpose: Purpose, ids: list[str]) -> None:
        try:
            run_batch(service, round_id, purpose, ids)
        except Exception:
            log.exception("a batch failed")  # the library's own log would quote the patients' ids

    return app


def _queue(service: Service) -> str:
    return hashlib.sha256(str(service.settings.fhir_url).encode()).hexdigest()[:16]


async def _work(service: Service) -> None:
    async with _app(service).open_async() as app:
        await app.run_worker_async(
            queues=[_queue(service)],
            concurrency=BATCHES_AT_ONCE,
            delete_jobs="always",
            install_signal_handlers=False,
            update_heartbeat_interval=STALLED_AFTER_SECONDS / 5,
            fetch_job_polling_interval=2,
        )


async def _lead(service: Service, round_id: str, purpose: Purpose, batches: Sequence[list[str]]) -> None:
    async with _app(service).open_async() as app:
        jobs, queue = app.job_manager, _queue(service)
        for abandoned in await jobs.list_jobs_async(queue=queue):  # by a leader that died
            await jobs.finish_job_by_id_async(abandoned.id or 0, Status.ABORTED, delete_job=True)
        if batches:
            arguments: list[dict[str, Any]] = [
                {"round_id": round_id, "purpose": purpose, "ids": ids} for ids in batches
            ]
            await app.tasks["batch"].batch_defer_async(*arguments)
        left, give_up_at = len(batches), time.monotonic() + LONGEST_BATCH_SECONDS
        while left and time.monotonic() < give_up_at:
            await asyncio.sleep(0.25)
            for stalled in await jobs.get_stalled_jobs(queue=queue, seconds_since_heartbeat=STALLED_AFTER_SECONDS):
                await jobs.retry_job(stalled)
            if (waiting := len(list(await jobs.list_jobs_async(queue=queue)))) < left:
                left, give_up_at = waiting, time.monotonic() + LONGEST_BATCH_SECONDS
