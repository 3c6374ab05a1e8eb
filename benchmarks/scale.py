"""The service under load: python -m benchmarks.scale [rounds] [monitors] [tidying]. Given MINUTES, a soak.

The FHIR server here makes up four days of vital signs on request, in a process of its own: hourly for `rounds`, and by
the minute for `monitors`. Our time is the processor time of the process that runs the round.
"""

import gc
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
import requests
from monitor_feed import MonitorFeed
from ward import command, environment, running

from benchmarks.speed import call
from cds_service.app import create_app
from cds_service.demo.stand_in import serving
from cds_service.logs import start_logging
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.watch.round import run_round
from cds_service.watch.tidying import tidy


def _serve(patients, every_seconds, page_size, ahead, address):
    start_logging(quiet=True)
    with serving(MonitorFeed(patients, every_seconds, page_size, lambda: time.time() + ahead.value).app) as url:
        address.put(f"{url}/fhir")
        time.sleep(86_400)


@contextmanager
def census(patients, every_seconds=3600, page_size=1000):
    ahead, address = multiprocessing.Value("i", 0), multiprocessing.Queue()
    server = multiprocessing.Process(target=_serve, args=(patients, every_seconds, page_size, ahead, address))
    server.start()
    try:
        yield address.get(), ahead
    finally:
        server.terminate()


def _one_round(url, database, ahead):
    service = Service.start(
        Settings(fhir_url=url, database_url=database), lambda: datetime.fromtimestamp(time.time() + ahead, UTC)
    )
    gc.freeze()  # as the scheduler does
    began = time.process_time()
    tally = run_round(service)
    assert (tally.good, tally.incomplete) == (True, 0), tally
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def callers(url, duration, pause):
    """Sixteen, each waiting up to `pause` seconds between calls. Gives each call's milliseconds."""
    bodies, end = [json.dumps(call("adult", 200)).encode() for _ in range(64)], time.monotonic() + duration

    def caller(seed):
        session, random, taken = requests.Session(), np.random.default_rng(seed), []
        session.trust_env = False
        while time.monotonic() < end:
            time.sleep(pause * random.random())
            began = time.perf_counter()
            session.post(
                f"{url}/cds-services/sepsis-risk", data=bodies[random.integers(64)], timeout=60
            ).raise_for_status()
            taken.append(1000 * (time.perf_counter() - began))
        return taken

    with ThreadPoolExecutor(16) as threads:
        return np.concatenate(list(threads.map(caller, range(16))))


def _first_and_steady_round(folder, name, url, ahead, later=()):
    database = folder / f"{name}.db"
    for which, offset in (("first", -300), ("steady", 0), *later):
        ahead.value = offset
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            own, peak = fresh.submit(_one_round, url, f"sqlite:///{database}", ahead.value).result()
        print(f"{name}, {which} round: {own:5.1f} s of our own, {peak:4.0f} MB", flush=True)
    print(f"{name}, database: {database.stat().st_size / 2**20:.0f} MB")
    return f"sqlite:///{database}"


def monitors(folder):
    with census(30, every_seconds=60) as (url, ahead):
        _first_and_steady_round(folder, "30 on monitors", url, ahead, [("whole read in a later", 7 * 3600)])


def rounds(folder):
    with census(500) as (url, ahead):
        _first_and_steady_round(folder, "500 patients", url, ahead)
    with census(5000) as (url, ahead):
        database = _first_and_steady_round(folder, "5000 patients", url, ahead)
        # The round reads the census; the hooks bring their own data, so that no time is the server's.
        with running(command("serve", "--no-auth"), folder / "log", env=environment(database_url=database)) as (
            _,
            address,
        ):
            polling = subprocess.Popen(command("poll"), env=environment(database_url=database, fhir_url=url))
            time.sleep(8)
            taken = callers(address, 12, 0)
            assert polling.poll() is None, "the round ended too soon"
            polling.wait()
    print(
        f"16 callers without a pause, during a round: {len(taken) / 12:.0f} a second, p99 {np.percentile(taken, 99):.0f} ms"
    )


def tidying(folder, events=200_000):
    """Hooks while half of a long audit is deleted, against the same hooks before."""
    service = Service.start(Settings(database_url=f"sqlite:///{folder}/audit.db"), open_to_all=True)
    web, body = create_app(service).test_client(), json.dumps(call("adult", 200))

    def hook():
        began = time.perf_counter()
        assert web.post("/cds-services/sepsis-risk", data=body).status_code == 200
        return 1000 * (time.perf_counter() - began)

    before = [hook() for _ in range(500)]
    with service.store.database.writing() as db:
        db.exec_driver_sql(
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {events}) "
            f"INSERT INTO events SELECT lower(hex(randomblob(18))), at - ({events} - i) * {730 * 86_400 // events}, server, patient || (i % 5000), "
            "action, who, detail, episode, ring, assessment FROM n, (SELECT * FROM events WHERE action = 'shown' LIMIT 1)"
        )
    print(f"{(folder / 'audit.db').stat().st_size / events:.0f} bytes an event, indexes included")
    with ThreadPoolExecutor(1) as thread:
        job, during = thread.submit(tidy, service), []
        while not job.done():
            during.append(hook())
    print(f"the slowest hook: {max(before):.0f} ms before, {max(during):.0f} ms of {len(during)} during the tidying")


def soak(folder, minutes):
    with census(100) as (url, _):
        settings = environment(fhir_url=url, database_url=f"sqlite:///{folder}/soak.db", round_seconds=10)
        with running(command("serve", "--no-auth"), folder / "log", "/readyz", env=settings) as (process, address):
            for step in range(1, 11):
                calls = len(callers(address, 6 * minutes, 8))
                sizes = [f"{child.memory_info().rss / 2**20:.0f}" for child in psutil.Process(process.pid).children()]
                print(
                    f"minute {step * minutes / 10:4.1f}: {calls} hooks, MB in each process: {' '.join(sizes)}",
                    flush=True,
                )


if __name__ == "__main__":
    jobs = {"rounds": rounds, "monitors": monitors, "tidying": tidying}
    for asked in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            if asked in jobs:
                jobs[asked](Path(scratch))
            else:
                soak(Path(scratch), float(asked))
