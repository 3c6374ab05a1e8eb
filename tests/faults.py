"""A seeded run of faults against two web processes and two workers, on PostgreSQL and HAPI."""

import json
import random
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import msgspec
import psutil
import requests
from flask import Response, request
from ward import (
    NOW,
    SHOCK,
    WELL,
    Site,
    bundle,
    charted,
    cli,
    command,
    environment,
    free_port,
    hook_call,
    in_card,
    patient,
    prefetch,
    stored,
    until,
)

from cds_service.store import Store
from cds_service.store.patients import key_of
from cds_service.watch.batch import run_batch
from models.pack import SHIPPED

FHIR_FAULTS = {
    "FHIR down": lambda: ("", 503),
    "FHIR slow": lambda: time.sleep(0.4),
    "FHIR hanging": lambda: time.sleep(4) or ("", 504),
    "FHIR rate-limiting": lambda: ("", 429, {"Retry-After": "1"}),
    "FHIR cut off mid-page": lambda: Response(
        iter([b'{"resourceType": "Bundle", "entry": [']), headers={"Content-Length": "999", "Connection": "close"}
    ),
}
FHIR_FAULTS |= {
    "drugs forbidden": lambda: ("", 403) if "Medication" in request.path else None,
    "cultures refused": lambda: ("", 400) if "code" in request.args else None,
    "a web page for Conditions": lambda: "<html>" if "Condition" in request.path else None,
    "Encounter searches empty": lambda: bundle([], total=0) if request.path.endswith("/Encounter") else None,
    "Observation searches empty": lambda: bundle([], total=0) if request.path.endswith("/Observation") else None,
}
FAULTS = [
    *FHIR_FAULTS,
    *("kill web", "kill worker", "kill leader", "restart PostgreSQL", "damaged pack"),
    *("clock ahead", "merge", "old prefetch", "unlisted server", "half-sent requests", "junk"),
]


class FaultRun:
    def __init__(self, unit, postgresql, pager, folder, seed):
        self.unit, self.postgresql, self.pager, self.folder = unit, postgresql, pager, folder
        self.random, self.database = random.Random(seed), postgresql.new_database()
        self.store = Store(self.database, unit.settings["fhir_url"])
        self.ports, self.processes = {"web1": free_port(), "web2": free_port()}, {}
        self.ill, self.acknowledged, self.survivors = [], set(), {}
        # Summer time begins half a minute from now.
        change = datetime.now(UTC) + timedelta(seconds=30)
        day = change.timetuple().tm_yday - 1
        self.environment = environment(
            fhir_url=unit.settings["fhir_url"],
            locations=f'["Location/{unit.name}"]',
            database_url=self.database,
            page_url=pager.url,
            public_url="http://localhost",
            round_seconds=3,
            hook_deadline_seconds=2,
            workers=1,
        ) | {"TZ": f"WIN0SUM,{day}/{change:%H:%M:%S},{(day + 100) % 365}"}

    def run(self, faults):
        """A patient falls ill as each fault begins."""
        faults = self.random.sample(faults, len(faults))
        self.unit.put([resource for number in range(len(faults) + 2) for resource in self.unit.admit(number)])
        try:
            for name in (*self.ports, "worker1", "worker2"):
                self._start(name)
            self._wait_for_a_good_round()
            for number, fault in enumerate(faults):
                self.ill.append(f"{self.unit.name}-{number}")
                self.unit.put(charted(SHOCK, 0.2, self.ill[-1]))
                time.sleep(self.random.random())
                self._supervise()
                self._suffer(fault)
            self._wait_for_a_good_round()
            until(lambda: self.store.outbox.depth(int(time.time())) == 0, 90)
        finally:
            for process in self.processes.values():
                process.terminate()
            exits = [process.wait(60) for process in self.processes.values()]
        assert set(exits) <= {0, -signal.SIGTERM}, exits  # one that is still starting has no handler yet
        self._check()

    def _suffer(self, fault):
        if fault in FHIR_FAULTS:
            self.unit.before = FHIR_FAULTS[fault]
            assert fault == "FHIR slow" or self._tier(f"{self.unit.name}-{len(self.ill)}") != "low", fault
            self._use_the_hooks()
            time.sleep(1)
            self.unit.before = lambda: None
        elif fault == "clock ahead":
            ahead = Site(**self.unit.settings, database_url=self.database)
            ahead.hours = 366 * 24
            run_batch(ahead.service, "ahead", "round", list(self.store.patients.roster()))
            ahead.store.database.engine.dispose()
            self._use_the_hooks()
        elif fault == "merge":
            self._merge()
        elif fault == "old prefetch":
            assert self._tier(self.ill[-1], prefetch=prefetch(WELL, self.ill[-1], hours=2)) != "low"
        elif fault == "unlisted server":
            sent = {"prefetch": prefetch(SHOCK, self.ill[-1]), "fhirServer": "https://front.example/fhir"}
            self._wait_until_paged(self.ill[-1])
            until(
                lambda: (
                    self._tier(self.ill[-1], **sent) == "high" and "unlisted_server" in self.store.troubles.current()
                )
            )
        elif fault == "half-sent requests":
            with ExitStack() as connections:
                for port in list(self.ports.values()) * 20:
                    with suppress(ConnectionError):
                        half = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
                        half.sendall(b"POST /cds-services/sepsis-risk HTTP/1.1\r\nHost: localhost\r\n")
                self._use_the_hooks()
        elif fault == "junk":
            junk = {"resourceType": "Bundle", "entry": [{"resource": 1}] * 500_000}
            reply = self._post("sepsis-risk", hook_call(self.ill[-1], prefetch={"labs": junk}))
            assert reply is None or reply.status_code == 400
        elif fault == "restart PostgreSQL":
            self.postgresql.control("stop")
            try:
                assert self._tier("with-prefetch", prefetch=prefetch(SHOCK, "with-prefetch")) == "high"
                self._use_the_hooks()
            finally:
                self.postgresql.control("start")
        elif fault == "damaged pack":
            pack = shutil.copytree(SHIPPED / "young-infant", self.folder / "pack", dirs_exist_ok=True)
            (pack / "model.skops").write_bytes(b"damaged")
            assert "not a usable pack" in cli("worker", packs=f'["{pack}"]', database_url=self.database).stderr
        else:
            kind = fault.removeprefix("kill ")
            name = self._leader() if kind == "leader" else f"{kind}{self.random.randint(1, 2)}"
            for process in (*psutil.Process(self.processes[name].pid).children(), self.processes[name]):
                process.kill()
            self.processes[name].wait()
            self._start(name)
            self._use_the_hooks()

    def _merge(self):
        """Once the patient rings, and with their resources left under the old id."""
        old, new = self.ill[-1], f"{self.ill[-1]}-new"
        self._wait_until_paged(old)
        self.unit.put(
            [patient(new), patient(old, link=[{"type": "replaced-by", "other": {"reference": f"Patient/{new}"}}])]
        )
        self.survivors[new] = old
        until(lambda: self._supervise() or new in stored(self.store), 120)

    def _wait_until_paged(self, id):
        key = key_of(self.unit.settings["fhir_url"], id)
        until(lambda: self._supervise() or any(key in page["message"] for page in self.pager.pages), 120)

    def _use_the_hooks(self):
        assert self._tier(self.ill[-1]) != "low"
        reply = self._post("sepsis-alert", hook_call(self.random.choice(self.ill)))
        for card in reply.json()["cards"] if reply is not None and reply.ok else ():
            item = {"card": card["uuid"], "outcome": "accepted", "outcomeTimestamp": datetime.now(UTC).isoformat()}
            if self._post("sepsis-alert/feedback", {"feedback": [item]}):
                self.acknowledged.add(card["uuid"])

    def _tier(self, id, **fields):
        reply = self._post("sepsis-risk", hook_call(id, **fields))
        assert reply is None or reply.status_code in (200, 412)
        return in_card(reply.json()["cards"][0])["tier"] if reply else None

    def _post(self, path, body):
        for port in self.random.sample(list(self.ports.values()), 2):
            with suppress(requests.ConnectionError):
                return requests.post(f"http://127.0.0.1:{port}/cds-services/{path}", json=body, timeout=60)
        return None

    def _start(self, name):
        arguments = ["serve", "--port", self.ports[name]] if name in self.ports else ["worker"]
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command(*arguments, "--no-auth"), stdout=log, stderr=log, env=self.environment
            )

    def _supervise(self):
        """A process that starts while the database is down exits and says so. Start it again, as systemd would."""
        for name, process in self.processes.items():
            if process.poll() is not None:
                assert "the database cannot be opened" in (self.folder / f"{name}.log").read_text().splitlines()[-1]
                self._start(name)

    def _leader(self):
        logs = {name: (self.folder / f"{name}.log").read_text().splitlines() for name in self.processes}
        return max((line, name) for name, lines in logs.items() for line in lines if "now leads" in line)[1]

    def _wait_for_a_good_round(self):
        since = time.time() + 1

        def all_fresh():
            self._supervise()
            found = stored(self.store).values()
            return found and all(since < one.at.timestamp() <= time.time() and not one.gaps for one in found)

        until(all_fresh, 120)
        for port in self.ports.values():
            until(lambda port=port: requests.get(f"http://127.0.0.1:{port}/readyz", timeout=30).ok)

    def _check(self):
        undisturbed = Site(
            **self.unit.settings, database_url=f"sqlite:///{self.folder}/calm.db", hook_deadline_seconds=20
        )
        assert undisturbed.poll().keys() == stored(self.store).keys()
        for id, found in stored(self.store).items():
            undisturbed.hours = (found.at - NOW) / timedelta(hours=1) + 1e-6
            assert in_card(undisturbed.card(id)) == json.loads(msgspec.json.encode(found))
            assert (found.tier == "high") == (self.survivors.get(id, id) in self.ill)
        events = [event for event in self.store.events.since(0) if event.server == self.unit.settings["fhir_url"]]
        assert not [event for event in events if event.action in ("left", "recovered", "lapsed")]
        assert self.acknowledged
        assert self.acknowledged <= {event.detail["card"] for event in events if event.action == "answered"}
        assert Counter(event.patient for event in events if event.action == "opened") == Counter(self.ill)
        paged = " ".join(page["message"] for page in self.pager.pages)
        assert all(key_of(self.unit.settings["fhir_url"], id) in paged for id in self.ill)
        assert not any(key_of("https://front.example/fhir", id) in paged for id in self.ill)
        assert self.unit.name not in "".join(log.read_text() for log in self.folder.glob("*.log"))
