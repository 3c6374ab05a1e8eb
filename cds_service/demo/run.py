"""`demo`: the stand-in, the scheduler and the service in one process, on loopback, with nothing left behind."""

import json
import shlex
import signal
import sys
import tempfile
import time
import webbrowser
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import requests
from pydantic import SecretStr
from rich.markdown import Markdown
from rich.panel import Panel

from cds_service.app import create_app
from cds_service.commands.terminal import out, print_ranked, warn
from cds_service.demo.simulation import UNIT, simulate
from cds_service.demo.stand_in import StandIn, serving
from cds_service.logs import start_logging
from cds_service.server import listen
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.site_models import site_cohorts
from cds_service.watch.round import run_round
from cds_service.watch.scheduler import Scheduler
from fhir_mappings.outbound import chart_resources
from models.assessment import Assessment
from models.chart.measures import HOUR
from models.pack import load_packs

HOURS_AHEAD = 240
SPEED = 60
ROUND_SECONDS = 5
REAL_STAYS = 24
_EARLIER_ROUNDS = range(-21, 0, 3)  # hours, so that the board opens with a trend


class Clock:
    """Stands at `hours` from its making until it is started, and then runs at `speed`."""

    def __init__(self, speed: float) -> None:
        self.hours, self._speed, self._made = 0, speed, time.time()
        self._started: float | None = None

    def start(self) -> None:
        self.hours, self._made, self._started = 0, time.time(), time.monotonic()

    def __call__(self) -> datetime:
        run = self._speed * (time.monotonic() - self._started) if self._started else 0
        return datetime.fromtimestamp(self._made + self.hours * HOUR + run, UTC)


def run_demo(port: int, data: Path | None, packs: list[Path]) -> None:
    start_logging(quiet=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    speed = 1 if data else SPEED
    clock = Clock(speed)
    stand_in = StandIn(clock=lambda: clock().timestamp())
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(listen("127.0.0.1", port))
        _admit(stand_in, data, int(clock().timestamp()))
        # Built without the environment, so that the demo can never touch a site's server, database or pager.
        settings = Settings.model_construct(
            fhir_url=stack.enter_context(serving(stand_in.app)) + "/fhir",
            database_url=SecretStr(f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/demo.db"),
            public_url=f"http://127.0.0.1:{listener.getsockname()[1]}",
            round_seconds=ROUND_SECONDS * speed,
            full_read_hours=48,
        )
        cohorts = site_cohorts(settings, load_packs(packs, allow_simulated=True))
        service = Service.start(settings, clock, cohorts=cohorts, open_to_all=True, demo=True)
        for hours in _EARLIER_ROUNDS:
            clock.hours = hours
            run_round(service)
        clock.start()
        run_round(service)
        stack.enter_context(serving(create_app(service), listener))
        (scheduler := Scheduler(service, ROUND_SECONDS)).start()
        stack.callback(scheduler.stop, wait=True)
        _show(service, str(settings.public_url), simulated=data is None)
        while True:
            time.sleep(0.5)  # a signal that another thread receives does not end a longer sleep


def _admit(stand_in: StandIn, data: Path | None, now: int) -> None:
    if data is None:
        charts = [(simulate(plan, now, HOURS_AHEAD), 0) for plan in UNIT]
    else:
        from fhir_mappings.history.data_sets import DataSet, collect  # needs the training extra

        # Each stay is joined a few hours before its end, so that the rest unfolds.
        cases = collect(islice(DataSet(warn=warn).stream([data]), REAL_STAYS), warn)
        charts = [(case.chart, now - int(max(case.moments[0], case.moments[-1] - 6 * HOUR))) for case in cases]
    for chart, shift in charts:
        for appears, resource in chart_resources(chart, shift):
            stand_in.put(resource, appears)


def _show(service: Service, address: str, *, simulated: bool) -> None:
    patients = service.store.patients
    assessments = [found[1] for patient in patients.listed() if (found := patients.find(patient.key))]
    out.print(f"\n{'Three simulated units' if simulated else 'Replayed stays'}, ranked by sepsis risk\n", style="bold")
    print_ranked(assessments, service.cohorts)

    url, patient = f"{address}/cds-services/sepsis-risk", min(assessments, key=Assessment.rank).patient
    call = {
        "hook": "patient-view",
        "hookInstance": "demo",
        "context": {"userId": "Practitioner/1", "patientId": patient},
    }
    with requests.Session() as session:
        session.trust_env = False
        [card] = session.post(url, json=call, timeout=30).json()["cards"]
    out.print(f"\nThe card that an EHR gets for {patient}\n", style="bold")
    out.print(Panel(Markdown(card["detail"]), title=card["summary"], title_align="left", width=min(out.width, 100)))
    out.print("\nAsk for it yourself\n", style="bold")
    out.print(f"curl -s {url} -H 'Content-Type: application/json' -d {shlex.quote(json.dumps(call))}", soft_wrap=True)
    pace = f", where the clock runs {SPEED} times as fast" * simulated
    out.print(f"\nThe FHIR stand-in is at {service.settings.fhir_url}", soft_wrap=True)
    out.print(f"The board is at {address}/board{pace}. Press Ctrl+C to stop.", style="bold", soft_wrap=True)
    if out.is_terminal:
        webbrowser.open(f"{address}/board")
